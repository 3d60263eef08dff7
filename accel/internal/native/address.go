package native

import (
	"cmp"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// A linear is an I64 as a sum of multiples of values.
type linear struct {
	terms    []term
	constant int64
	opened   int // how many operations were taken apart
}

type term struct {
	*Value
	times int64
}

// maxOpened stops a sum that uses its parts many times over from being written out in full.
const maxOpened = 64

func (l *linear) add(v *Value, times int64) {
	x, y := v.Args[0], v.Args[1]
	l.opened++
	switch open := l.opened < maxOpened; {
	case v.Op == ir.Const:
		l.constant += times * v.Int()
	case open && (v.Op == ir.Add || v.Op == ir.Sub):
		l.add(x, times)
		l.add(y, Either(v.Op == ir.Add, times, -times))
	case open && v.Op == ir.Mul && y.Op == ir.Const:
		l.add(x, times*y.Int())
	case open && v.Op == ir.Shl && y.Op == ir.Const:
		l.add(x, times<<y.Bits)
	default:
		if i := slices.IndexFunc(l.terms, func(t term) bool { return t.Value == v }); i >= 0 {
			l.terms[i].times += times
		} else {
			l.terms = append(l.terms, term{v, times})
		}
	}
}

// A stream is a pointer that an innermost loop moves along, instead of multiplying its counter.
type stream struct {
	base              *Value
	step              int64
	variable, pointer *Value
}

// maxStreams is how many pointers a loop steps where addresses can have an index, which the others share.
const maxStreams = 4

// address gives an access the address of an element of a buffer. The terms from outer loops are summed out there, and
// the constant goes in the offset, so that neighbouring accesses need no more registers than one.
func (t *translator) address(o *Operation, buffer *ir.Buffer, element linear, hasIndex bool) {
	size := int64(buffer.Elem.Size())
	base, offset := t.buffer(buffer)
	slices.SortFunc(element.terms, func(a, b term) int { return cmp.Or(a.depth-b.depth, a.number-b.number) })
	inner := element.terms
	for ; len(inner) > 0 && inner[0].depth < t.depth(); inner = inner[1:] {
		base = t.do(ir.Add, base, t.with(ir.Mul, inner[0].Value, inner[0].times*size))
	}
	if offset += element.constant * size; max(offset, -offset) > t.machine.MaxOffset {
		base, offset = t.with(ir.Add, base, offset), 0
	}
	o.Args[BaseArg], o.Bits, o.Scale = base, uint64(offset), uint8(size)
	if len(inner) == 0 {
		return
	}
	if pointer := t.stream(base, inner, size); pointer != nil {
		o.Args[BaseArg] = pointer
		return
	}
	index := t.constant(addressType, 0)
	for _, term := range inner {
		index = t.do(ir.Add, index, t.with(ir.Mul, term.Value, term.times))
	}
	if t.machine.Indexed && !hasIndex {
		o.Args[IndexArg] = index
	} else {
		o.Args[BaseArg] = t.do(ir.Add, base, t.with(ir.Mul, index, size))
	}
}

// buffer returns a pointer, and how far from it a buffer starts.
func (t *translator) buffer(b *ir.Buffer) (pointer *Value, offset int64) {
	if b.Local {
		return t.argument(scratchArgument), int64(t.locals[b.Index])
	}
	if t.params[b.Index] == nil {
		t.params[b.Index] = t.at(0, Operation{
			Op: ir.Load, Type: addressType, Elem: ir.I64, Args: [4]*Value{t.argument(pointersArgument)}, Bits: uint64(8 * b.Index),
		})
	}
	return t.params[b.Index], 0
}

// stream returns a pointer that the open loop keeps at base plus the terms, or nil if it does not.
func (t *translator) stream(base *Value, terms []term, size int64) *Value {
	loop, step := t.open[t.depth()], terms[0].times*size
	if !loop.innermost || len(terms) > 1 || terms[0].Value != loop.counter {
		return nil
	}
	if i := slices.IndexFunc(loop.streams, func(s stream) bool { return s.base == base && s.step == step }); i >= 0 {
		return loop.streams[i].pointer
	}
	if t.machine.Indexed && len(loop.streams) == maxStreams {
		return nil
	}
	variable := t.at(t.depth()-1, operation(ir.Var, addressType, t.do(ir.Add, base, t.with(ir.Mul, loop.start, step))))
	pointer := t.here(ir.Get, addressType, variable)
	loop.streams = append(loop.streams, stream{base, step, variable, pointer})
	return pointer
}
