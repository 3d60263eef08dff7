package ir

import (
	"fmt"
	"slices"
)

// Verify checks that each value is in scope where it is used, and that the types are as the ops require.
func (k *Kernel) Verify() error { return verify(k.Body, map[*Instr]bool{}) }

func verify(body []*Instr, inScope map[*Instr]bool) error {
	for _, in := range body {
		if slices.ContainsFunc(in.Args, func(arg *Instr) bool { return !inScope[arg] }) {
			return fmt.Errorf("v%d uses a value that is out of scope", in.ID)
		}
		if !wellTyped(in) {
			return fmt.Errorf("v%d has the wrong types", in.ID)
		}
		inScope[in] = true
		if err := verify(in.Body, inScope); err != nil {
			return err
		}
		inScope[in] = in.Body == nil
	}
	for _, in := range body {
		delete(inScope, in)
	}
	return nil
}

func wellTyped(in *Instr) bool {
	all := func(args []*Instr, t Type) bool {
		return !slices.ContainsFunc(args, func(arg *Instr) bool { return arg.Type != t })
	}
	fits := func(arg *Instr, kinds ...Kind) bool {
		return slices.Contains(kinds, arg.Kind) && (arg.Lanes == 1 || arg.Lanes == in.Lanes)
	}
	address := func(args []*Instr) bool {
		return in.Kind == in.Elem().Wide() && fits(args[0], I32, I64) && (len(args) == 1 || fits(args[1], Bool))
	}
	switch args := in.Args; in.Op {
	case Splat, Join:
		return all(args, Type{in.Kind, 1})
	case Extract:
		return args[0].Kind == in.Kind && int(in.Bits)+in.Lanes <= args[0].Lanes
	case Convert, Bitcast:
		return in.Kind != Bool && args[0].Kind != Bool && (in.Op == Convert || in.Kind.Size() == args[0].Kind.Size())
	case Widen:
		return in.Kind == F32 && all(args, Type{U32, in.Lanes})
	case Narrow:
		return in.Kind == U32 && Input(in.Bits).PerWord() == 2 && all(args, Type{F32, in.Lanes})
	case Exp2:
		return in.Kind == F32 && all(args, in.Type)
	case LoadMatrices:
		return in.Buffer.Local && slices.Contains([]int{1, 2, 4}, in.Lanes) && all(args, Type{I32, 1})
	case CopyAsync:
		return in.Into.Local && !in.Buffer.Local && slices.Contains([]uint64{4, 8, 16}, in.Bits) &&
			fits(args[0], I32) && fits(args[1], I32, I64) && all(args[2:], Type{Bool, 1})
	case Sqrt, Floor, Round, MulAdd:
		return in.Kind.IsFloat() && all(args, in.Type)
	case Dot, PairMulAdd:
		return in.Kind == map[Op]Kind{Dot: I32, PairMulAdd: F32}[in.Op] && all(args[:2], Type{U32, in.Lanes}) && all(args[2:], in.Type)
	case Add, Sub, Mul, Div, Min, Max:
		return in.Kind != Bool && all(args, in.Type)
	case Rem, Shl, Shr:
		return in.Kind != Bool && !in.Kind.IsFloat() && all(args, in.Type)
	case And, Or, Xor:
		return !in.Kind.IsFloat() && all(args, in.Type)
	case Less, LessEq, Equal:
		return args[0].Kind != Bool && all(args, Type{args[0].Kind, in.Lanes})
	case Select:
		return fits(args[0], Bool) && all(args[1:], in.Type)
	case Load, Prefetch:
		return address(args)
	case Store:
		return in.Buffer.Written && args[0].Type == in.Type && address(args[1:])
	case MatrixMulAdd:
		a, b, sums := in.Matrices()
		return all(slices.Concat(a, b), Type{U32, 1}) && all(sums, in.Type) && len(sums) == in.Unit.C.Values()
	case Get, Set:
		return args[0].Op == Var && all(args, in.Type)
	}
	return all(in.Args, in.Type)
}
