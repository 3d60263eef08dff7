package typed

import (
	"reflect"
	"slices"
	"unsafe"

	"github.com/tinyrepl/tinyrepl/internal/repl/rt"
)

// A Place is where a load or a store goes: a register, what a pointer points to, or an element. A field only adds to its offset.
type Place struct {
	base, offset        uintptr // base is the register of the pointer, or 0 for the frame itself
	index, length, size uintptr // of an element: two registers, and its size
	fail                step    // for a nil pointer, or an index out of range
}

// Variable returns the place that a register is.
func Variable(r register) Place { return Place{offset: r.Offset} }

// Pointee is *p.
func Pointee(p register, fail step) Place { return Place{base: p.Offset, fail: fail} }

// Element is x[index], where x is a string, a slice, or a pointer to an array that is not nil. index and length are ints.
func Element(x, index, length register, size uintptr, fail step) Place {
	return Place{base: x.Offset, index: index.Offset, length: length.Offset, size: size, fail: fail}
}

// Field returns the part of p at an offset.
func (p Place) Field(offset uintptr) Place {
	p.offset += offset
	return p
}

// IsVariable reports whether p lies in the frame.
func (p Place) IsVariable() bool { return p.base == 0 }

// As returns a place in the frame as a register of the type t, which may be read but not written.
func (p Place) As(t reflect.Type) register {
	return register{Offset: p.offset, Storage: rt.StorageOf(t)}
}

// Len returns the length of a string or a slice, as a part of it.
func Len(r register) register { return Variable(r).Field(rt.Word).As(intType) }

// Cap returns the capacity of a slice, as a part of it.
func Cap(r register) register { return Variable(r).Field(2 * rt.Word).As(intType) }

// Address is to = &p, where p is not a variable.
func Address(to register, p Place) step {
	z, base, offset, index, length, size, fail := to.Offset, p.base, p.offset, p.index, p.length, p.size, p.fail
	if index == 0 {
		return func(f *frame) {
			if *rt.At[pointer](f, base) == nil {
				fail(f)
			}
			*rt.At[pointer](f, z) = unsafe.Add(*rt.At[pointer](f, base), offset)
		}
	}
	return func(f *frame) {
		if *rt.At[uintptr](f, index) >= *rt.At[uintptr](f, length) {
			fail(f)
		}
		*rt.At[pointer](f, z) = unsafe.Add(*rt.At[pointer](f, base), *rt.At[uintptr](f, index)*size+offset)
	}
}

// address is what the step of Address computes.
func (p *Place) address(f *frame) pointer {
	if p.base == 0 {
		return unsafe.Add(pointer(f), p.offset)
	}
	base := *rt.At[pointer](f, p.base)
	if p.index == 0 {
		if base == nil {
			p.fail(f)
		}
		return unsafe.Add(base, p.offset)
	}
	if *rt.At[uintptr](f, p.index) >= *rt.At[uintptr](f, p.length) {
		p.fail(f)
	}
	return unsafe.Add(base, *rt.At[uintptr](f, p.index)*p.size+p.offset)
}

// A shape is a type whose values Go moves just as it does those of others with the same size and pointers.
type shape struct {
	*rt.Storage
	load, store func(r uintptr, p Place) step
}

func shapeFor[T any]() shape { return shape{rt.StorageOf(reflect.TypeFor[T]()), load[T], store[T]} }

var shapes = []shape{
	shapeFor[uint64](), shapeFor[pointer](), shapeFor[uint8](), shapeFor[uint16](), shapeFor[uint32](),
	shapeFor[string](), shapeFor[[]byte](), shapeFor[any](), shapeFor[[2]uint64](), shapeFor[[3]uint64](), shapeFor[[4]uint64](),
}

func alike(a, b *rt.Storage) bool { return a.Size == b.Size && slices.Equal(a.Pointers, b.Pointers) }

func shapeOf(r register) (shape, bool) {
	i := slices.IndexFunc(shapes, func(s shape) bool { return alike(s.Storage, r.Storage) })
	return shapes[max(i, 0)], i >= 0
}

// Move is to = from.
func Move(to, from register) step { return Load(to, Variable(from)) }

// MoveLast is to = from at the end of a block, where a word needs no step. Nothing else there may read to.
func MoveLast(b *rt.Block, to, from register) {
	if to.Size <= rt.Word && to.Pointers == nil {
		b.Moves = append(b.Moves, rt.Move{To: to.Offset, From: from.Offset})
	} else {
		b.Steps = append(b.Steps, Move(to, from))
	}
}

// Load is to = p.
func Load(to register, p Place) step {
	if s, ok := shapeOf(to); ok {
		return s.load(to.Offset, p)
	}
	return func(f *frame) { to.Copy(to.In(f), p.address(f)) }
}

// Store is p = from.
func Store(p Place, from register) step {
	if s, ok := shapeOf(from); ok {
		return s.store(from.Offset, p)
	}
	return func(f *frame) { from.Copy(p.address(f), from.In(f)) }
}

func load[T any](r uintptr, p Place) step {
	base, offset, index, length, size, fail := p.base, p.offset, p.index, p.length, p.size, p.fail
	switch {
	case base == 0:
		return func(f *frame) { *rt.At[T](f, r) = *rt.At[T](f, offset) }
	case index == 0:
		return func(f *frame) {
			if *rt.At[pointer](f, base) == nil {
				fail(f)
			}
			*rt.At[T](f, r) = *(*T)(unsafe.Add(*rt.At[pointer](f, base), offset))
		}
	}
	return func(f *frame) {
		if *rt.At[uintptr](f, index) >= *rt.At[uintptr](f, length) {
			fail(f)
		}
		*rt.At[T](f, r) = *(*T)(unsafe.Add(*rt.At[pointer](f, base), *rt.At[uintptr](f, index)*size+offset))
	}
}

func store[T any](r uintptr, p Place) step {
	base, offset, index, length, size, fail := p.base, p.offset, p.index, p.length, p.size, p.fail
	switch {
	case base == 0:
		return load[T](offset, Place{offset: r})
	case index == 0:
		return func(f *frame) {
			if *rt.At[pointer](f, base) == nil {
				fail(f)
			}
			*(*T)(unsafe.Add(*rt.At[pointer](f, base), offset)) = *rt.At[T](f, r)
		}
	}
	return func(f *frame) {
		if *rt.At[uintptr](f, index) >= *rt.At[uintptr](f, length) {
			fail(f)
		}
		*(*T)(unsafe.Add(*rt.At[pointer](f, base), *rt.At[uintptr](f, index)*size+offset)) = *rt.At[T](f, r)
	}
}

// Clear zeroes a register.
func Clear(r register) step { return func(f *frame) { r.Clear(r.In(f)) } }

// Allocate is to = new(t).
func Allocate(to register, t reflect.Type) step {
	z := to.Offset
	return func(f *frame) { *rt.At[pointer](f, z) = reflect.New(t).UnsafePointer() }
}
