package native

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// A translator rewrites a kernel as Values. An instruction that is wider than a register becomes several.
type translator struct {
	builder
	machine Machine
	pieces  [][]*Value   // of each instruction, by ID; they have equal numbers of lanes
	tables  [][][]*Value // pieces for each of the rounds that are written side by side; the first is for all else too
	params  []*Value
	locals  []int // where each is in the scratch memory
}

// translate returns the values of a kernel, and how much scratch memory it needs.
func translate(k *ir.Kernel, isa ISA, values *arena) (body []*Value, scratch int) {
	t := &translator{
		builder: builder{isa: isa, values: values, open: []*block{{}}, leaves: map[Operation]*Value{}},
		machine: isa.Machine(), pieces: make([][]*Value, k.NumVals), params: make([]*Value, len(k.Params)),
	}
	t.tables, scratch = [][][]*Value{t.pieces}, localsOffset
	for _, local := range k.Locals {
		t.locals = append(t.locals, scratch)
		scratch += roundUp(local.Size*local.Elem.Size(), Alignment)
	}
	t.body(k.Body)
	return prune(t.open[0].body), scratch
}

func (t *translator) argument(number uint64) *Value {
	return t.pure(Operation{Op: argument, Type: addressType, Bits: number})
}

func (t *translator) body(body []*ir.Instr) {
	for _, in := range body {
		switch in.Op {
		case ir.Tasks:
			t.loop(in, t.argument(firstArgument), t.argument(endArgument))
		case ir.Loop:
			t.loop(in, t.part(in.Args[0], 0, 1), t.part(in.Args[1], 0, 1))
		default:
			typ, pieces := t.pieceType(in), []*Value(nil)
			for first := 0; first < in.Lanes; first += typ.Lanes {
				pieces = append(pieces, t.piece(in, first, typ))
			}
			t.pieces[in.ID] = pieces
		}
	}
}

// pieceType returns the type of the pieces in which an instruction is done.
func (t *translator) pieceType(in *ir.Instr) Type {
	typ := Type{Kind: in.Kind, Lanes: in.Lanes}
	if in.Kind == ir.Bool {
		typ = typ.withKind(ir.I32).condition()
		switch in.Op {
		case ir.Less, ir.LessEq, ir.Equal:
			typ = typ.withKind(in.Args[0].Kind).condition()
		case ir.And, ir.Or, ir.Xor:
			typ = t.pieces[Either(in.Args[0].Op == ir.Const, in.Args[1], in.Args[0]).ID][0].withLanes(in.Lanes)
		}
	}
	size := typ.Kind.Size()
	for _, arg := range in.Args {
		if arg.Lanes > 1 {
			size = max(size, arg.Kind.Size())
		}
	}
	return typ.withLanes(min(in.Lanes, t.machine.VectorBytes/size))
}

// piece writes the lanes of an instruction from first on.
func (t *translator) piece(in *ir.Instr, first int, typ Type) *Value {
	switch in.Op {
	case ir.Const:
		return t.constant(typ, in.Bits)
	case ir.Ramp:
		return t.ramp(first, typ.Lanes)
	case ir.Splat:
		if in.Kind == ir.Bool {
			return t.operand(in.Args[0], 0, typ)
		}
		return t.splat(t.part(in.Args[0], 0, 1), typ.Lanes)
	case ir.Extract:
		return t.operand(in.Args[0], int(in.Bits)+first, typ)
	case ir.Join:
		return t.join(typ, first, func(lane int) *Value { return t.part(in.Args[lane], 0, 1) })
	case ir.Zip:
		from := int(in.Bits) + first/2
		start := from - from%typ.Lanes
		return t.zip(t.operand(in.Args[0], start, typ), t.operand(in.Args[1], start, typ), from-start)
	case ir.Load, ir.Store, ir.Prefetch:
		return t.access(in).lanes(first, typ)
	case ir.Select:
		if zero := in.Args[2]; zero.Op == ir.Const && zero.Bits == 0 && isZeroUnless(in.Args[1], in.Args[0]) {
			return t.operand(in.Args[1], first, typ)
		}
	case ir.Var, ir.Get:
		return t.here(in.Op, typ, t.operand(in.Args[0], first, typ))
	case ir.Set:
		return t.here(in.Op, typ, t.operand(in.Args[0], first, typ), t.operand(in.Args[1], first, typ))
	}
	o := Operation{Op: in.Op, Type: typ, Bits: in.Bits}
	for i, arg := range in.Args {
		o.Args[i] = t.operand(arg, first, typ)
	}
	return t.put(o)
}

// isZeroUnless reports whether x is plainly 0 wherever a condition is false, as a load of padding is.
func isZeroUnless(x, condition *ir.Instr) bool {
	for x.Op == ir.Select && x.Args[2].Op == ir.Const && x.Args[2].Bits == 0 {
		x = x.Args[1]
	}
	return x.Op == ir.Load && len(x.Args) > 1 && implies(x.Args[1], condition, 6)
}

// implies reports whether a condition is one of those that must hold for a mask to, looking so many operands deep.
func implies(mask, condition *ir.Instr, depth int) bool {
	return mask == condition || depth > 0 && (mask.Op == ir.And || mask.Op == ir.Splat) &&
		slices.ContainsFunc(mask.Args, func(arg *ir.Instr) bool { return implies(arg, condition, depth-1) })
}

// part returns some lanes of an instruction that is not a Bool.
func (t *translator) part(in *ir.Instr, first, lanes int) *Value {
	return t.operand(in, first, Type{Kind: in.Kind, Lanes: lanes})
}

// operand returns as many lanes of an instruction as the type of its user has. A Bool comes as the condition for that type.
func (t *translator) operand(in *ir.Instr, first int, user Type) *Value {
	pieces := t.pieces[in.ID]
	v := pieces[0]
	switch each := v.Lanes; {
	case in.Lanes == 1:
	case user.Lanes > each:
		half := user.withLanes(user.Lanes / 2)
		return t.concat(t.operand(in, first, half), t.operand(in, first+half.Lanes, half))
	case v.Mask && user.Lanes == 1:
		v = t.flag(pieces[first/each], first%each)
	default:
		v = t.extract(pieces[first/each], first%each, user.Lanes)
	}
	if in.Kind == ir.Bool {
		return t.asCondition(v, user.condition())
	}
	return v
}
