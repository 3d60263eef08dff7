package typed

import (
	"reflect"
	"slices"

	"github.com/tinyrepl/tinyrepl/internal/repl/rt"
)

// A Place is where a load or a store goes: an element, or a part of the frame. A field only adds to its offset.
type Place struct{ at rt.Instr } // as rt.Address has it; in the frame there is only an Offset

// Variable returns the place that a register is.
func Variable(r register) Place { return Place{rt.Instr{Offset: r.Offset}} }

// Element is x[index], where x is a string, a slice, or a pointer to an array that is not nil. index and length are ints.
func Element(x, index, length register, size uintptr, fail step) Place {
	return Place{rt.Instr{X: x.Offset, Y: index.Offset, Length: length.Offset, Size: size, Step: fail}}
}

// Pointee is *p. That is p[0] with the address for a length, so that one check serves for nil too.
func Pointee(p register, fail step) Place { return Element(p, register{Offset: rt.Zero}, p, 0, fail) }

// Field returns the part of p at an offset.
func (p Place) Field(offset uintptr) Place {
	p.at.Offset += offset
	return p
}

// IsVariable reports whether p lies in the frame.
func (p Place) IsVariable() bool { return p.at.X == 0 }

// As returns a place in the frame as a register of the type t, which may be read but not written.
func (p Place) As(t reflect.Type) register {
	return register{Offset: p.at.Offset, Storage: rt.StorageOf(t)}
}

// Len returns the length of a string or a slice, as a part of it.
func Len(r register) register { return Variable(r).Field(rt.Word).As(intType) }

// Cap returns the capacity of a slice, as a part of it.
func Cap(r register) register { return Variable(r).Field(2 * rt.Word).As(intType) }

func (p Place) with(op rt.Opcode, z register) rt.Instr {
	p.at.Op, p.at.Z = op, z.Offset
	return p.at
}

// Address is to = &p, where p is not a variable.
func Address(to register, p Place) rt.Instr { return p.with(rt.Address, to) }

func (p *Place) address(f *frame) pointer {
	if !p.at.InRange(f) {
		p.at.Step(f)
	}
	return p.at.Element(f)
}

// A shape is a type whose values Go moves just as it does those of others with the same size and pointers.
type shape struct {
	*rt.Storage
	move, load, store rt.Opcode
	copy              func(to, from pointer) // where there are no opcodes
}

func storageFor[T any]() *rt.Storage { return rt.StorageOf(reflect.TypeFor[T]()) }

func copied[T any]() shape {
	return shape{Storage: storageFor[T](), copy: func(to, from pointer) { *(*T)(to) = *(*T)(from) }}
}

var shapes = []shape{
	{storageFor[int64](), rt.MoveInt, rt.LoadInt, rt.StoreInt, nil},
	{storageFor[*byte](), rt.MovePointer, rt.LoadPointer, rt.StorePointer, nil},
	{storageFor[byte](), rt.MoveByte, rt.LoadByte, rt.StoreByte, nil},
	{storageFor[string](), rt.MoveString, rt.LoadString, rt.StoreString, nil},
	{storageFor[[]byte](), rt.MoveSlice, rt.LoadSlice, rt.StoreSlice, nil},
	copied[int32](), copied[any](), copied[[2]int64](), copied[[3]int64](), copied[[4]int64](),
}

func alike(a, b *rt.Storage) bool { return a.Size == b.Size && slices.Equal(a.Pointers, b.Pointers) }

func shapeOf(r register) shape {
	if i := slices.IndexFunc(shapes, func(s shape) bool { return alike(s.Storage, r.Storage) }); i >= 0 {
		return shapes[i]
	}
	return shape{copy: r.Copy}
}

// Move is to = from.
func Move(to, from register) rt.Instr {
	s := shapeOf(to)
	if move := s.copy; move != nil {
		return Do(func(f *frame) { move(to.In(f), from.In(f)) })
	}
	return rt.Instr{Op: s.move, Z: to.Offset, X: from.Offset}
}

// Load is to = p.
func Load(to register, p Place) rt.Instr {
	switch s := shapeOf(to); {
	case p.IsVariable():
		return Move(to, p.As(to.Type))
	case s.copy == nil:
		return p.with(s.load, to)
	default:
		return Do(func(f *frame) { s.copy(to.In(f), p.address(f)) })
	}
}

// Store is p = from.
func Store(p Place, from register) rt.Instr {
	switch s := shapeOf(from); {
	case p.IsVariable():
		return Move(p.As(from.Type), from)
	case s.copy == nil:
		return p.with(s.store, from)
	default:
		return Do(func(f *frame) { s.copy(p.address(f), from.In(f)) })
	}
}

// Clear zeroes a register.
func Clear(r register) step { return func(f *frame) { r.Clear(r.In(f)) } }

// Drop lets go of what some registers point to.
func Drop(dead []register) step {
	return func(f *frame) {
		for _, r := range dead {
			r.Clear(r.In(f))
		}
	}
}

// Allocate is to = new(t).
func Allocate(to register, t reflect.Type) step {
	z, allocate := to.Offset, rt.Allocator(t)
	return func(f *frame) { *rt.At[pointer](f, z) = allocate() }
}
