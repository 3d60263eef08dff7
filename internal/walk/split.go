package walk

import (
	"encoding/binary"
	"hash/maphash"
	"reflect"
	"unsafe"
)

// Split takes values apart into the Ts that they hold, each once, and a key for everything else.
// Two lists of values have the same key if they differ in nothing but which Ts those are.
// Functions and channels count by their address; byAddress says whether the key holds one.
func Split[T any](values []reflect.Value) (found []*T, key string, byAddress bool) {
	s := splitter[T]{key: make([]byte, 0, 64)}
	for _, v := range values {
		s.add(nil, addressable(v))
	}
	return s.found, string(s.key), s.byAddress
}

type splitter[T any] struct {
	found     []*T
	key       []byte
	byAddress bool
	seen      map[visit]int
}

func (s *splitter[T]) number(n int) { s.key = binary.AppendVarint(s.key, int64(n)) }

// repeats notes that the walk has come to a place, and reports whether it was there before.
func (s *splitter[T]) repeats(at visit) bool {
	if s.seen == nil {
		s.seen = map[visit]int{}
	}
	earlier := s.seen[at]
	if s.number(earlier); earlier == 0 {
		s.seen[at] = len(s.seen) + 1
	}
	return earlier != 0
}

func (s *splitter[T]) add(_ func() string, v reflect.Value) {
	address := v.Addr().UnsafePointer()
	switch kind := v.Kind(); {
	case v.Type() == reflect.TypeFor[T]():
		if !s.repeats(visit{address: address}) {
			s.found = append(s.found, (*T)(address))
		}
		return
	case v.Type() == reflect.TypeFor[Names]():
		s.key = binary.LittleEndian.AppendUint64(s.key, (*Names)(address).hash())
		return
	case kind == reflect.String:
		s.number(v.Len())
		s.key = append(s.key, v.String()...)
		return
	case isPlain(v.Type()), kind == reflect.Func, kind == reflect.Chan, kind == reflect.UnsafePointer:
		s.byAddress = s.byAddress || !isPlain(v.Type())
		s.key = append(s.key, unsafe.Slice((*byte)(address), v.Type().Size())...)
		return
	case kind == reflect.Struct:
		if isBox(v.Type()) {
			s.number(int(v.Field(1).Pointer()))
		}
	case kind == reflect.Array:
	case v.IsNil():
		s.number(-1)
		return
	case kind == reflect.Interface:
		s.addType(v.Elem().Type())
	case kind == reflect.Pointer:
		s.number(0)
	default:
		s.number(v.Len())
	}
	if at, refers := visitOf(v); refers && v.Type() != reflect.TypeFor[*T]() && s.repeats(at) {
		return
	}
	if v.Kind() == reflect.Map {
		for _, key := range sortedKeys(v) {
			s.add(nil, addressable(key))
		}
	}
	parts(v, s.add)
}

var seed = maphash.MakeSeed()

// hash spares Split the sorting of the names, of which a model has some for each block, at each call.
func (n Names) hash() (sum uint64) {
	for field, name := range n {
		sum += maphash.Comparable(seed, [2]string{field, name})
	}
	return sum
}

func (s *splitter[T]) addType(t reflect.Type) { s.number(int(reflect.ValueOf(t).Pointer())) }

// Rebuild returns a deep copy of v in which each pointer to a T is what replace makes of it.
func Rebuild[T any](v reflect.Value, replace func(*T) *T) reflect.Value {
	return (&rebuilder[T]{replace: replace}).copyOf(v)
}

// RebuildWithFuncs is [Rebuild] that also calls edit with each function in the copy that is not nil, which it may set.
func RebuildWithFuncs[T any](v reflect.Value, replace func(*T) *T, edit func(reflect.Value)) reflect.Value {
	return (&rebuilder[T]{replace: replace, edit: edit}).copyOf(v)
}

type rebuilder[T any] struct {
	replace func(*T) *T
	edit    func(reflect.Value) // may be nil
	copies  map[visit]reflect.Value
}

func (r *rebuilder[T]) copyOf(v reflect.Value) reflect.Value {
	c := reflect.New(v.Type()).Elem()
	c.Set(v)
	r.deepen(c)
	return c
}

// deepen replaces whatever the addressable v refers to by a copy.
func (r *rebuilder[T]) deepen(v reflect.Value) {
	at, refers := visitOf(v)
	if c, copied := r.copies[at]; copied && refers {
		v.Set(c)
		return
	}
	old := reflect.ValueOf(v.Interface())
	become := func(c reflect.Value) {
		if r.copies == nil {
			r.copies = map[visit]reflect.Value{}
		}
		r.copies[at] = c
		v.Set(c)
	}
	switch t := v.Type(); {
	case refers && t == reflect.TypeFor[*T]():
		v.Set(reflect.ValueOf(r.replace(old.Interface().(*T))))
	case t.Kind() == reflect.Func && r.edit != nil && !v.IsNil():
		r.edit(v)
	case t == reflect.TypeFor[error]():
		// An error is compared by identity.
	case refers && t.Kind() == reflect.Pointer && !isMachinery(t.Elem()):
		become(reflect.New(t.Elem()))
		v.Elem().Set(old.Elem())
		r.deepen(v.Elem())
	case refers && t.Kind() == reflect.Map:
		become(reflect.MakeMap(t))
		for key, value := range old.Seq2() {
			v.SetMapIndex(key, r.copyOf(value))
		}
	case refers && t.Kind() == reflect.Slice:
		become(reflect.MakeSlice(t, old.Len(), old.Len()))
		reflect.Copy(v, old)
		fallthrough
	case t.Kind() == reflect.Array:
		for i := 0; i < v.Len() && !holdsPlain(v); i++ {
			r.deepen(v.Index(i))
		}
	case t.Kind() == reflect.Interface && !v.IsNil():
		v.Set(r.copyOf(old))
	case t.Kind() == reflect.Struct && !isMachinery(t):
		for i := range v.NumField() {
			r.deepen(field(v, i))
		}
	}
}
