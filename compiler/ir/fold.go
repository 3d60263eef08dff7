package ir

import "math/bits"

// fold returns the result of an op on integers if it needs no instruction, or nil.
func (b *Builder) fold(op Op, args []*Instr) *Instr {
	x, y := args[0], args[len(args)-1]
	switch {
	case op == Equal && x == y && !x.Kind.IsFloat():
		return b.Bits(Bool, 1)
	case len(args) != 2 || y.Op != Const || y.Lanes > 1 || x.Kind.IsFloat():
	case x.Op == Const && x.Lanes == 1:
		return b.constant(op, x, y)
	case op == And && x.Kind != Bool && bits.TrailingZeros64(^y.Bits) >= significant(x, 8):
		return x
	}
	return nil
}

// constant returns the result of an op on two integer constants, or nil.
func (b *Builder) constant(op Op, x, y *Instr) *Instr {
	truth := func(holds bool) *Instr {
		if holds {
			return b.Bits(Bool, 1)
		}
		return b.Bits(Bool, 0)
	}
	natural := (x.Bits|y.Bits)>>(8*x.Kind.Size()-1) == 0 // so that signs play no part
	switch {
	case op == Add:
		return b.Bits(x.Kind, x.Bits+y.Bits)
	case op == Mul:
		return b.Bits(x.Kind, x.Bits*y.Bits)
	case op == And:
		return b.Bits(x.Kind, x.Bits&y.Bits)
	case op == Equal:
		return truth(x.Bits == y.Bits)
	case op == Less && natural:
		return truth(x.Bits < y.Bits)
	}
	return nil
}

// significant returns how many of an integer's lowest bits may be set, looking so many operands deep.
func significant(x *Instr, depth int) int {
	all := 8 * x.Kind.Size()
	of := func(arg int) int { return significant(x.Args[arg], depth-1) }
	switch {
	case depth == 0 || x.Kind.IsFloat():
	case x.Op == Const:
		return bits.Len64(x.Bits)
	case x.Op == Load && !x.Elem().IsSigned():
		return 8 * x.Elem().Size()
	case x.Op == Splat, x.Op == Bitcast, x.Op == Convert && x.Args[0].Kind.Size() == x.Kind.Size():
		return of(0)
	case x.Op == And:
		return min(of(0), of(1))
	case x.Op == Or, x.Op == Xor:
		return max(of(0), of(1))
	case x.Op == Shl && x.Args[1].Op == Const:
		return min(of(0)+int(x.Args[1].Bits), all)
	case x.Op == Shr && x.Args[1].Op == Const:
		if before := of(0); before < all || !x.Kind.IsSigned() {
			return max(before-int(x.Args[1].Bits), 0)
		}
	}
	return all
}
