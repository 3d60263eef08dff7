package lower

import (
	"cmp"
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// variable returns an index expression for a value of the kernel that is sure to lie in [0, size).
func (l *lowerer) variable(value *ir.Instr, size int) index.Expr {
	v := index.NewVar(size)
	l.values[v] = value
	return v.Expr()
}

// lane returns an index expression for the number of each lane.
func (l *lowerer) lane(lanes int) index.Expr { return l.variable(l.Ramp(lanes), lanes) }

// lanesOf returns how many lanes an expression has.
func (l *lowerer) lanesOf(e index.Expr) int {
	lanes := 1
	e.Atoms(func(a *index.Atom) {
		if a.Kind == index.Variable {
			lanes = max(lanes, l.values[a.Var].Lanes)
		}
	})
	return lanes
}

// index computes an expression: as an I64, or as an I32 if it fits and is a vector or on a GPU.
func (l *lowerer) index(e index.Expr) *ir.Instr {
	kind := ir.I64
	if lo, hi := e.Range(); (l.lanesOf(e) > 1 || l.Target.Threads > 0) && lo > math.MinInt32 && hi < math.MaxInt32 {
		kind = ir.I32
	}
	terms := make([]*ir.Instr, len(e.Terms))
	for i, t := range e.Terms {
		terms[i] = l.with(ir.Mul, l.Convert(l.atom(t.Atom), kind), t.Times)
	}
	// Terms from outer loops go first, so that their sum is computed out there. The constant goes
	// last, so that neighbouring addresses differ in nothing else.
	slices.SortStableFunc(terms, func(a, b *ir.Instr) int { return cmp.Compare(a.Depth(), b.Depth()) })
	sum := l.Int(kind, 0)
	for _, term := range terms {
		sum = l.Do(ir.Add, sum, term)
	}
	return l.with(ir.Add, sum, e.Const)
}

func (l *lowerer) atom(a *index.Atom) *ir.Instr {
	switch a.Kind {
	case index.Variable:
		return l.values[a.Var]
	case index.Minimum:
		return l.with(ir.Min, l.index(a.X), a.C)
	}
	x, op := l.index(a.X), ir.Div
	if a.Kind == index.Remainder {
		op = ir.Rem
	}
	return l.Bitcast(l.with(op, l.unsigned(x), a.C), x.Kind) // which is cheaper than signed division
}

func (l *lowerer) unsigned(x *ir.Instr) *ir.Instr {
	if x.Kind == ir.I32 {
		return l.Bitcast(x, ir.U32)
	}
	return l.Bitcast(x, ir.U64)
}

// address returns the address of an element, with a scalar index if its lanes are evenly spaced.
func (l *lowerer) address(buffer *ir.Buffer, e index.Expr) ir.Address {
	a := ir.Address{Buffer: buffer, Lanes: l.lanesOf(e)}
	rest := index.Const(e.Const)
	for _, t := range e.Terms {
		if t.Kind == index.Variable && l.values[t.Var].Op == ir.Ramp {
			a.Stride += t.Times
		} else {
			rest.Terms = append(rest.Terms, t)
		}
	}
	if l.lanesOf(rest) > 1 {
		rest, a.Stride = e, 0
	}
	_, offset := rest.DivMod(a.Lanes)
	a.Index, a.Aligned = l.index(rest), a.Lanes > 1 && offset.Equal(index.Const(0))
	return a
}
