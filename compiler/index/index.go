// Package index is the integer arithmetic of positions: sums of multiples of variables, quotients,
// remainders and minimums. Expressions are kept in a simplest form, with the range of their values.
package index

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
)

// A Var takes the values from 0 to Size-1.
type Var struct {
	Size int
	// A variable that stands for data has its definition, and the loop variables which that depends on.
	Def  any
	Deps []*Var

	id   int64
	atom Atom
	term [1]Term // its own expression
}

var varCount atomic.Int64

// NewVar returns a variable.
func NewVar(size int) *Var {
	v := &Var{Size: size, id: varCount.Add(1)}
	v.atom, v.term[0] = Atom{Var: v, hi: size - 1}, Term{&v.atom, 1}
	return v
}

// NewVars returns a variable for each axis of a shape.
func NewVars(shape []int) []*Var {
	vars := make([]*Var, len(shape))
	for i, size := range shape {
		vars[i] = NewVar(size)
	}
	return vars
}

// Expr returns the variable as an expression.
func (v *Var) Expr() Expr {
	if v.Size == 1 && v.Def == nil {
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
	C      int
	lo, hi int
}

func (a *Atom) expr() Expr { return Expr{Terms: []Term{{a, 1}}} }

// A Term is a multiple of an atom.
type Term struct {
	*Atom
	Times int
}

// An Expr is a sum of terms, in a fixed order and each with a different atom, and a constant. It is never changed.
type Expr struct {
	Terms []Term
	Const int
}

// Const returns a constant.
func Const(c int) Expr { return Expr{Const: c} }

// Exprs returns each variable as an expression.
func Exprs(vars []*Var) []Expr {
	exprs := make([]Expr, len(vars))
	for i, v := range vars {
		exprs[i] = v.Expr()
	}
	return exprs
}

// Range returns bounds, both inclusive, on the values of e.
func (e Expr) Range() (lo, hi int) {
	lo, hi = e.Const, e.Const
	for _, t := range e.Terms {
		lo += min(t.Times*t.lo, t.Times*t.hi)
		hi += max(t.Times*t.lo, t.Times*t.hi)
	}
	return lo, hi
}

// Within reports whether e is sure to lie in [0, size).
func (e Expr) Within(size int) bool {
	lo, hi := e.Range()
	return lo >= 0 && hi < size
}

// Equal reports whether two expressions have the same form.
func (e Expr) Equal(f Expr) bool { return compare(e, f) == 0 }

func compare(e, f Expr) int {
	if e.Const != f.Const {
		return cmp.Compare(e.Const, f.Const)
	}
	return slices.CompareFunc(e.Terms, f.Terms, func(a, b Term) int {
		return cmp.Or(compareAtoms(a.Atom, b.Atom), cmp.Compare(a.Times, b.Times))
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
	return cmp.Or(cmp.Compare(a.C, b.C), compare(a.X, b.X))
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
func (e Expr) Stride(v *Var) (stride int, even bool) {
	even = true
	for _, t := range e.Terms {
		switch {
		case t.Var == v:
			stride += t.Times
		case t.Mentions(v):
			stride, even = max(stride, t.Times, -t.Times), false
		}
	}
	return stride, even
}

// Subst replaces each variable by what value returns for it.
func (e Expr) Subst(value func(*Var) Expr) Expr {
	sum := Const(e.Const)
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
		key = binary.AppendVarint(binary.AppendVarint(key, int64(e.Const)), int64(len(e.Terms)))
		for _, t := range e.Terms {
			if key = binary.AppendVarint(append(key, byte(t.Kind)), int64(t.Times)); t.Kind == Variable {
				key = binary.AppendVarint(key, t.Var.id)
			} else {
				key = AppendKey(binary.AppendVarint(key, int64(t.C)), t.X)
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
			part = fmt.Sprintf("%s(%v, %d)", [...]string{Quotient: "div", Remainder: "mod", Minimum: "min"}[t.Kind], t.X, t.C)
		}
		if t.Times != 1 {
			part = fmt.Sprint(t.Times, "*", part)
		}
		parts = append(parts, part)
	}
	if e.Const != 0 || parts == nil {
		parts = append(parts, fmt.Sprint(e.Const))
	}
	return strings.Join(parts, "+")
}
