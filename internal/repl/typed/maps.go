package typed

import (
	"reflect"

	"github.com/tinyrepl/tinyrepl/internal/repl/rt"
)

// An access is m[key], which is read into element and found, or else written from element.
type access struct {
	m, key, element, found register
	site                   int
	slow                   step
}

// Lookup is element, found = m[key].
func Lookup(element, found, m, key register, site int, slow step) step {
	return access{m, key, element, found, site, slow}.step(rt.Reading)
}

// Update is m[key] = element.
func Update(m, key, element register, site int, slow step) step {
	return access{m: m, key: key, element: element, site: site, slow: slow}.step(rt.Writing)
}

// step treats the map as a compiled one, if there is one that hashes its keys and lays out its entries the same.
func (a access) step(kind uintptr) step {
	switch k := a.key.Type.Kind(); {
	case holdsInterface(a.key.Type):
		return a.slow
	case k == reflect.String:
		return withKey[string](a, kind)
	case k == reflect.Pointer:
		return withKey[*byte](a, kind)
	case k > reflect.Uintptr:
	case a.key.Size == 8:
		return withKey[uint64](a, kind)
	case a.key.Size == 4:
		return withKey[uint32](a, kind)
	case a.key.Size == 1:
		return withKey[uint8](a, kind)
	}
	return a.reflected(kind)
}

func withKey[K comparable](a access, kind uintptr) step {
	for _, choose := range []func(access, uintptr) step{
		compiled[K, uint64], compiled[K, uint32], compiled[K, uint8], compiled[K, struct{}], compiled[K, string], compiled[K, []byte], compiled[K, *byte],
	} {
		if s := choose(a, kind); s != nil {
			return s
		}
	}
	return a.reflected(kind)
}

// compiled returns the step of an access to a map[K]E, or nil if the element is not like E.
func compiled[K comparable, E any](a access, kind uintptr) step {
	if like := storageFor[E](); !alike(like, a.element.Storage) || like.Type.Align() != a.element.Type.Align() {
		return nil
	}
	m, key, element, found, site, slow := a.m.Offset, a.key.Offset, a.element.Offset, a.found.Offset, a.site, a.slow
	if kind == rt.Reading {
		return func(f *frame) {
			f.Site = site
			use := rt.Use(*rt.At[pointer](f, m), rt.Reading)
			*rt.At[E](f, element), *rt.At[bool](f, found) = (*rt.At[map[K]E](f, m))[*rt.At[K](f, key)]
			use.End()
		}
	}
	return func(f *frame) {
		if f.Site = site; *rt.At[pointer](f, m) == nil {
			slow(f)
		}
		use := rt.Use(*rt.At[pointer](f, m), rt.Writing)
		(*rt.At[map[K]E](f, m))[*rt.At[K](f, key)] = *rt.At[E](f, element)
		use.End()
	}
}

// borrow returns what a register holds, to be read at once. It is not an interface.
func borrow(r register, f *frame) reflect.Value { return reflect.ValueOf(r.Borrow(r.In(f))) }

func (a access) reflected(kind uintptr) step {
	if kind == rt.Writing {
		return func(f *frame) {
			if f.Site = a.site; *rt.At[pointer](f, a.m.Offset) == nil {
				a.slow(f)
			}
			use := rt.Use(*rt.At[pointer](f, a.m.Offset), rt.Writing)
			borrow(a.m, f).SetMapIndex(borrow(a.key, f), a.element.View(a.element.In(f)))
			use.End()
		}
	}
	return func(f *frame) {
		f.Site = a.site
		use := rt.Use(*rt.At[pointer](f, a.m.Offset), rt.Reading)
		element := borrow(a.m, f).MapIndex(borrow(a.key, f))
		use.End()
		if *rt.At[bool](f, a.found.Offset) = element.IsValid(); element.IsValid() {
			a.element.View(a.element.In(f)).Set(element)
		} else {
			a.element.Clear(a.element.In(f))
		}
	}
}

// Delete is delete(m, key).
func Delete(m, key register, site int, slow step) step {
	if holdsInterface(key.Type) {
		return slow
	}
	return func(f *frame) {
		f.Site = site
		use := rt.Use(*rt.At[pointer](f, m.Offset), rt.Writing)
		borrow(m, f).SetMapIndex(borrow(key, f), reflect.Value{})
		use.End()
	}
}

// MapLen is to = len(m).
func MapLen(to, m register) step {
	return func(f *frame) { *rt.At[int](f, to.Offset) = borrow(m, f).Len() }
}
