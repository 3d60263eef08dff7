package lower

import (
	"cmp"
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

// variable returns an index expression for a value of the kernel that is sure to lie in [0, bound).
func (l *lowerer) variable(value *ir.Instr, bound size.Size) index.Expr {
	v := index.Over(bound)
	l.values[v] = value
	return v.Expr()
}

// lane returns an index expression for the number of each lane.
func (l *lowerer) lane(lanes int) index.Expr { return l.variable(l.Ramp(lanes), size.Of(lanes)) }

func (l *lowerer) inFirstLane(v *index.Var) index.Expr {
	if l.values[v].Op == ir.Ramp {
		return index.Const(0)
	}
	return v.Expr()
}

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
	if lo, hi := e.Range(); (l.lanesOf(e) > 1 || l.Target.Threads > 0) && lo.Least() > math.MinInt32 && hi.Most() < math.MaxInt32 {
		kind = ir.I32
	}
	terms := make([]*ir.Instr, len(e.Terms))
	for i, t := range e.Terms {
		terms[i] = l.withSize(ir.Mul, l.Convert(l.atom(t.Atom), kind), t.Times)
	}
	// Terms from outer loops go first, so that their sum is computed out there. The constant goes
	// last, so that neighbouring addresses differ in nothing else.
	slices.SortStableFunc(terms, func(a, b *ir.Instr) int { return cmp.Compare(a.Depth(), b.Depth()) })
	sum := l.Int(kind, 0)
	_, constant := e.Const.Parts()
	if e.Const.IsOpen() {
		sum = l.size(kind, e.Const.Plus(-constant))
	}
	for _, term := range terms {
		sum = l.Do(ir.Add, sum, term)
	}
	return l.with(ir.Add, sum, constant)
}

// withSize returns an op of x and a size.
func (l *lowerer) withSize(op ir.Op, x *ir.Instr, s size.Size) *ir.Instr {
	if s.IsOpen() && op != ir.Mul && x.Kind.Size() == 4 && s.Most() >= math.MaxInt32 {
		s = s.Min(size.Of(math.MaxInt32)) // which no index of this kind reaches
	}
	return l.Do(op, x, l.size(x.Kind, s))
}

// size computes a size from the program's symbols. The builder does that once, outside every loop.
func (l *lowerer) size(kind ir.Kind, s size.Size) *ir.Instr {
	terms, constant := s.Parts()
	if len(terms) == 0 {
		return l.Int(kind, constant)
	}
	sum := l.Int(ir.I64, constant)
	for _, t := range terms {
		product := l.Int(ir.I64, t.Times)
		for _, a := range t.Factors {
			product = l.Do(ir.Mul, l.sizeAtom(a), product)
		}
		sum = l.Do(ir.Add, product, sum)
	}
	return l.Convert(sum, kind)
}

func (l *lowerer) sizeAtom(a *size.Atom) *ir.Instr {
	switch a.Kind {
	case size.Quotient:
		return l.Bitcast(l.withSize(ir.Div, l.unsigned(l.size(ir.I64, a.X)), a.Y), ir.I64)
	case size.Minimum:
		return l.withSize(ir.Min, l.size(ir.I64, a.X), a.Y)
	}
	if l.buffers[l.symbols] == nil {
		l.buffers[l.symbols], l.params = l.Declare(ir.Buffer{Elem: ir.I64, Size: l.symbols.Size().Fixed()}), append(l.params, l.symbols)
	}
	// The bound changes nothing, but tells a back end how long the kernel may take.
	return l.with(ir.Min, l.Load(l.address(l.buffers[l.symbols], index.Const(a.Number))), a.Most())
}

func (l *lowerer) atom(a *index.Atom) *ir.Instr {
	switch a.Kind {
	case index.Variable:
		return l.values[a.Var]
	case index.Minimum:
		return l.withSize(ir.Min, l.index(a.X), a.C)
	}
	x, op := l.index(a.X), ir.Div
	if a.Kind == index.Remainder {
		op = ir.Rem
	}
	return l.Bitcast(l.withSize(op, l.unsigned(x), a.C), x.Kind) // which is cheaper than signed division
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
	rest := index.Of(e.Const)
	for _, t := range e.Terms {
		if t.Kind == index.Variable && l.values[t.Var].Op == ir.Ramp && !t.Times.IsOpen() {
			a.Stride += t.Times.Fixed()
		} else {
			rest.Terms = append(rest.Terms, t)
		}
	}
	if l.lanesOf(rest) > 1 {
		rest, a.Stride = e, 0
	}
	_, offset := rest.Div(a.Lanes)
	a.Index, a.Aligned = l.index(rest), a.Lanes > 1 && offset.Equal(index.Const(0))
	return a
}
