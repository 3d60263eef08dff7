package native

import (
	"sync"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// A Type fits one register. There is no Bool: a condition is a scalar I32 that is 0 or 1, or else a
// mask. A mask has the kind I32 or I64, and goes with values whose lanes have that size.
// What a register holds beyond a type's lanes is unspecified.
type Type struct {
	Kind  ir.Kind
	Mask  bool
	Lanes int
}

var (
	flagType    = Type{Kind: ir.I32, Lanes: 1}
	addressType = Type{Kind: ir.I64, Lanes: 1}
)

// Bytes is the size of all the lanes.
func (t Type) Bytes() int { return t.Lanes * t.Kind.Size() }

// General reports whether the type lives in a general register.
func (t Type) General() bool { return t.Lanes == 1 && !t.Mask && !t.Kind.IsFloat() }

// Wide reports whether a lane has 64 bits.
func (t Type) Wide() bool { return t.Kind.Size() == 8 }

func (t Type) withLanes(lanes int) Type { return Type{t.Kind, t.Mask, lanes} }

func (t Type) withKind(kind ir.Kind) Type { return Type{Kind: kind, Lanes: t.Lanes} }

// condition is the type that comparing values of type t gives, and that selecting among them takes.
func (t Type) condition() Type {
	if t.General() {
		return flagType
	}
	return Type{t.signed(), true, t.Lanes}
}

func (t Type) signed() ir.Kind   { return Either(t.Wide(), ir.I64, ir.I32) }
func (t Type) unsigned() ir.Kind { return Either(t.Wide(), ir.U64, ir.U32) }
func (t Type) float() ir.Kind    { return Either(t.Wide(), ir.F64, ir.F32) }

// Either returns x if the condition holds, and otherwise y.
func Either[T any](condition bool, x, y T) T {
	if condition {
		return x
	}
	return y
}

// The ops beyond the IR's. Of those, Join is gone, and an Extract gives either a half or one lane of at most 16 bytes.
// A Ramp starts at Bits, and a Convert may change the size of a mask's lanes.
const (
	Concat    ir.Op = 128 + iota // two halves
	Insert                       // Args[1], of at most 16 bytes, with the scalar Args[0] in lane Bits; for lane 0 there is no Args[1]
	Unzip                        // the even lanes of Args[0], then the odd ones of Args[1]; like Reverse, of 16 bytes or more in 32-bit lanes
	Reverse                      //
	MulHigh                      // the upper half of an unsigned product with a Const
	Pairs                        // for each two bytes of Args[0], which are unsigned, the 16-bit sum of their products with the signed ones of Args[1]
	AddShorts                    // adds 16-bit halves of lanes; Bits, here and for Pairs, bounds their magnitude
	SumHalves                    // for each lane, the sum of its signed halves times those of Args[1]
	Compare                      // tells the next branch whether the signed scalar Args[0] is less than Args[1]
	argument                     // number Bits of the function
)

// The Args of a Load or Store, whose address is base + index*Scale + Bits.
const (
	BaseArg  = iota
	IndexArg // or nil; a vector makes a Load a gather
	MaskArg  // or nil; a vector
	ValueArg // of a Store
)

// An Operation is what a Value computes.
type Operation struct {
	Op    ir.Op
	Elem  ir.Kind // in memory
	Scale uint8
	Type
	Args [4]*Value
	Bits uint64
}

// IsComparison reports whether the op is Less, LessEq or Equal.
func (o *Operation) IsComparison() bool {
	return o.Op == ir.Less || o.Op == ir.LessEq || o.Op == ir.Equal
}

// A Value is an operation at its place in a kernel.
type Value struct {
	Operation
	body    []*Value // of a Loop, which first branches past it on the last Compare if Bits is 1
	depth   int      // how many loops enclose it
	number  int      // in the order of making
	uses    int
	left    int // uses that are yet to be selected
	changes int // for a Load: how many stores and loops were selected before it
	reg     Reg

	users, nextUser *Value // a list of the pure values whose newest operand it is
}

// Int returns a Const's lane as a signed number.
func (v *Value) Int() int64 {
	if v.Wide() {
		return int64(v.Bits)
	}
	return int64(int32(v.Bits))
}

func (v *Value) is(bits uint64) bool { return v.Op == ir.Const && v.Bits == bits }

// A builder writes values, each pure one once and as far out as it can go.
type builder struct {
	isa    ISA
	open   []*block
	leaves map[Operation]*Value // the values without operands
	values *arena
}

// An arena holds the values of one kernel after another. Garbage would take a fifth of the time of a program's first step.
type arena struct {
	chunks []*[chunkValues]Value
	count  int
}

const chunkValues = 256

var arenas = sync.Pool{New: func() any { return new(arena) }}

func (a *arena) add(v Value) *Value {
	if a.count == len(a.chunks)*chunkValues {
		a.chunks = append(a.chunks, new([chunkValues]Value))
	}
	place := &a.chunks[a.count/chunkValues][a.count%chunkValues]
	a.count++
	*place, place.number = v, a.count
	return place
}

// A block is the kernel's body, or that of a loop around the place of writing.
type block struct {
	body           []*Value
	start, counter *Value
	innermost      bool
	streams        []stream
}

func (b *builder) depth() int { return len(b.open) - 1 }

// at appends an operation to the open block of the given depth.
func (b *builder) at(depth int, o Operation) *Value {
	v := b.values.add(Value{Operation: o, depth: depth})
	b.open[depth].body = append(b.open[depth].body, v)
	return v
}

func (b *builder) here(op ir.Op, t Type, args ...*Value) *Value {
	return b.at(b.depth(), operation(op, t, args...))
}

// pure looks for an operation among those whose newest operand is the same, which is quicker than a map of them all.
func (b *builder) pure(o Operation) *Value {
	var newest *Value
	depth := 0
	for _, arg := range o.Args {
		if arg != nil {
			if depth = max(depth, arg.depth); newest == nil || arg.number > newest.number {
				newest = arg
			}
		}
	}
	if newest == nil {
		if b.leaves[o] == nil {
			b.leaves[o] = b.at(0, o)
		}
		return b.leaves[o]
	}
	for user := newest.users; user != nil; user = user.nextUser {
		if user.Args == o.Args && user.Operation == o {
			return user
		}
	}
	v := b.at(depth, o)
	v.nextUser, newest.users = newest.users, v
	return v
}

func operation(op ir.Op, t Type, args ...*Value) Operation {
	o := Operation{Op: op, Type: t}
	copy(o.Args[:], args)
	return o
}

func (b *builder) constant(t Type, bits uint64) *Value {
	if t.Mask && bits != 0 {
		bits = ^uint64(0)
	}
	return b.pure(Operation{Op: ir.Const, Type: t, Bits: Either(t.Wide(), bits, uint64(uint32(bits)))})
}

// prune drops the values that nothing needs, and counts the uses of the others.
func prune(body []*Value) []*Value {
	start := len(body)
	for i := len(body) - 1; i >= 0; i-- {
		v := body[i]
		if v.uses == 0 && v.Op != ir.Store && v.Op != ir.Prefetch && v.Op != ir.Set && v.Op != ir.Loop && v.Op != Compare {
			continue
		}
		v.body, v.left = prune(v.body), v.uses
		for _, arg := range v.Args {
			if arg != nil {
				arg.uses++
			}
		}
		start--
		body[start] = v
	}
	return body[start:]
}
