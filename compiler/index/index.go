// Package index is the integer arithmetic of positions: sums of multiples of variables, quotients,
// remainders and minimums. Expressions are kept in a simplest form, with the range of their values.
// Multiples, divisors and bounds are sizes, so they may be open.
package index

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/tinyrepl/tinyrepl/compiler/size"
)

// A Var takes the values from 0 to Size-1.
type Var struct {
	Size size.Size
	// A variable that stands for data has its definition, and the loop variables which that depends on.
	Def  any
	Deps []*Var

	id   int64
	atom Atom
	term [1]Term // its own expression
}

var varCount atomic.Int64

// NewVar returns a variable with a fixed number of values.
func NewVar(count int) *Var { return Over(size.Of(count)) }

// Over returns a variable with a number of values that may be open.
func Over(count size.Size) *Var {
	v := &Var{Size: count, id: varCount.Add(1)}
	v.atom, v.term[0] = Atom{Var: v, hi: count.Plus(-1)}, Term{&v.atom, one}
	return v
}

// NewVars returns a variable for each axis of a shape.
func NewVars(shape []size.Size) []*Var {
	vars := make([]*Var, len(shape))
	for i, count := range shape {
		vars[i] = Over(count)
	}
	return vars
}

var one = size.Of(1)

// Expr returns the variable as an expression.
func (v *Var) Expr() Expr {
	if v.Size.Is(1) && v.Def == nil {
		return Const(0)
	}
	return Expr{Terms: v.term[:]}
}

func (v *Var) String() string { return fmt.Sprint("i", v.id) }

// A Kind says what an atom is.
type Kind uint8

// The kinds. X is never negative under Quotient and Remainder.
const (
	Variable  Kind = iota
	Quotient       // X / C
	Remainder      // X % C
	Minimum        // min(X, C)
)

// An Atom is what sums are made of.
type Atom struct {
	Kind   Kind
	Var    *Var
	X      Expr
	C      size.Size
	lo, hi size.Size
}

func (a *Atom) expr() Expr { return Expr{Terms: []Term{{a, one}}} }

// A Term is a multiple of an atom.
type Term struct {
	*Atom
	Times size.Size
}

// An Expr is a sum of terms, in a fixed order and each with a different atom, and a constant. It is never changed.
type Expr struct {
	Terms []Term
	Const size.Size
}

// Const returns a constant.
func Const(c int) Expr { return Of(size.Of(c)) }

// Of returns a size as an expression.
func Of(c size.Size) Expr { return Expr{Const: c} }

// Exprs returns each variable as an expression.
func Exprs(vars []*Var) []Expr {
	exprs := make([]Expr, len(vars))
	for i, v := range vars {
		exprs[i] = v.Expr()
	}
	return exprs
}

// Range returns bounds, both inclusive, on the values of e.
func (e Expr) Range() (lo, hi size.Size) {
	lo, hi = e.Const, e.Const
	for _, t := range e.Terms {
		least, most := t.Times.Mul(t.lo), t.Times.Mul(t.hi)
		switch {
		case t.Times.Least() >= 0:
		case t.Times.Most() <= 0:
			least, most = most, least
		default:
			least, most = size.Of(min(least.Least(), most.Least())), size.Of(max(least.Most(), most.Most()))
		}
		lo, hi = lo.Add(least), hi.Add(most)
	}
	return lo, hi
}

// Within reports whether e is sure to lie in [0, end).
func (e Expr) Within(end size.Size) bool {
	lo, hi := e.Range()
	return lo.Least() >= 0 && hi.Below(end)
}

// Equal reports whether two expressions have the same form.
func (e Expr) Equal(f Expr) bool { return compare(e, f) == 0 }

func compare(e, f Expr) int {
	if order := size.Compare(e.Const, f.Const); order != 0 {
		return order
	}
	return slices.CompareFunc(e.Terms, f.Terms, func(a, b Term) int {
		return cmp.Or(compareAtoms(a.Atom, b.Atom), size.Compare(a.Times, b.Times))
	})
}

func compareAtoms(a, b *Atom) int {
	switch {
	case a == b:
		return 0
	case a.Kind != b.Kind:
		return cmp.Compare(a.Kind, b.Kind)
	case a.Kind == Variable:
		return cmp.Compare(a.Var.id, b.Var.id)
	}
	return cmp.Or(size.Compare(a.C, b.C), compare(a.X, b.X))
}

// Atoms calls visit for every atom in e, however deep.
func (e Expr) Atoms(visit func(*Atom)) {
	for _, t := range e.Terms {
		visit(t.Atom)
		t.X.Atoms(visit)
	}
}

// Mentions reports whether the atom depends on v.
func (a *Atom) Mentions(v *Var) bool {
	if a.Kind == Variable {
		return a.Var == v || slices.Contains(a.Var.Deps, v)
	}
	return a.X.Mentions(v)
}

// Mentions reports whether e depends on v.
func (e Expr) Mentions(v *Var) bool {
	return slices.ContainsFunc(e.Terms, func(t Term) bool { return t.Mentions(v) })
}

// Stride returns how far e moves when v goes up by 1. If that varies, even is false, and the stride is a rough one.
func (e Expr) Stride(v *Var) (stride size.Size, even bool) {
	even = true
	for _, t := range e.Terms {
		switch {
		case t.Var == v:
			stride = stride.Add(t.Times)
		case t.Mentions(v):
			stride, even = size.Of(max(stride.Typical(), t.Times.Magnitude().Typical())), false
		}
	}
	return stride, even
}

// Subst replaces each variable by what value returns for it.
func (e Expr) Subst(value func(*Var) Expr) Expr {
	sum := Of(e.Const)
	for _, t := range e.Terms {
		var x Expr
		switch t.Kind {
		case Variable:
			x = value(t.Var)
		case Quotient:
			x, _ = t.X.Subst(value).DivMod(t.C)
		case Remainder:
			_, x = t.X.Subst(value).DivMod(t.C)
		case Minimum:
			x = t.X.Subst(value).Min(t.C)
		}
		sum = sum.merge(x, t.Times)
	}
	return sum.rejoin()
}

// AppendKey appends bytes that are the same only for expressions of the same form.
func AppendKey(key []byte, exprs ...Expr) []byte {
	for _, e := range exprs {
		key = binary.AppendVarint(e.Const.AppendKey(key), int64(len(e.Terms)))
		for _, t := range e.Terms {
			if key = t.Times.AppendKey(append(key, byte(t.Kind))); t.Kind == Variable {
				key = binary.AppendVarint(key, t.Var.id)
			} else {
				key = AppendKey(t.C.AppendKey(key), t.X)
			}
		}
	}
	return key
}

func (e Expr) String() string {
	var parts []string
	for _, t := range e.Terms {
		var part string
		if t.Kind == Variable {
			part = t.Var.String()
		} else {
			part = fmt.Sprintf("%s(%v, %v)", [...]string{Quotient: "div", Remainder: "mod", Minimum: "min"}[t.Kind], t.X, t.C)
		}
		if !t.Times.Is(1) {
			part = fmt.Sprint(t.Times, "*", part)
		}
		parts = append(parts, part)
	}
	if !e.Const.Is(0) || parts == nil {
		parts = append(parts, fmt.Sprint(e.Const))
	}
	return strings.Join(parts, "+")
}
