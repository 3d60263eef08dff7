package index

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/tinyrepl/tinyrepl/compiler/size"
	"github.com/tinyrepl/tinyrepl/internal/testenv"
)

// A place gives the variables and the one symbol their values.
type place struct {
	vars    map[*Var]int
	symbols []int
}

// A formula is an expression, and a plain way to compute it.
type formula struct {
	expr  Expr
	value func(at place) int
}

var (
	n     = size.NewSymbol(0, 2, 3, 5)
	fixed = size.List(1, 2, 3, 4, 6, 8, 12, 24)
	mixed = append(size.List(1, 2, 3, 6), n, n.Times(2), n.Plus(-1), n.Mul(n), n.Plus(3).Div(2))
)

func floorMod(x, c int) int { return (x%c + c) % c }

func drawFormula(t *rapid.T, vars []*Var, sizes []size.Size, depth int) formula {
	if depth == 0 {
		v := rapid.SampledFrom(vars).Draw(t, "variable")
		return formula{v.Expr(), func(at place) int { return at.vars[v] }}
	}
	f, c, sign := drawFormula(t, vars, sizes, depth-1), rapid.SampledFrom(sizes).Draw(t, "size"), rapid.SampledFrom([]int{1, 1, -1}).Draw(t, "sign")
	quotient, remainder := f.expr.DivMod(c)
	then := func(e Expr, op func(x, c int) int) formula {
		return formula{e, func(at place) int { return op(f.value(at), c.At(at.symbols)) }}
	}
	switch rapid.IntRange(0, 6).Draw(t, "op") {
	case 0:
		return then(f.expr.Shift(c.Times(sign)), func(x, c int) int { return x + sign*c })
	case 1:
		return then(quotient, func(x, c int) int { return (x - floorMod(x, c)) / c })
	case 2:
		return then(remainder, floorMod)
	case 3:
		return then(f.expr.Min(c), func(x, c int) int { return min(x, c) })
	case 4:
		return then(Dot(f.expr.Digits(append(size.List(5, 2), c))[1:], []size.Size{c, one}), func(x, c int) int { return floorMod(x, 2*c) })
	}
	g := drawFormula(t, vars, sizes, rapid.IntRange(0, depth-1).Draw(t, "depth"))
	return formula{f.expr.Scale(c.Times(sign)).Add(g.expr), func(at place) int { return f.value(at)*sign*c.At(at.symbols) + g.value(at) }}
}

func eval(t *rapid.T, e Expr, at place) int {
	sum := e.Const.At(at.symbols)
	for _, term := range e.Terms {
		x := eval(t, term.X, at)
		if x < 0 && term.Kind != Minimum {
			t.Fatalf("%v divides %d", e, x)
		}
		switch c := term.C.At(at.symbols); term.Kind {
		case Variable:
			x = at.vars[term.Var]
		case Quotient:
			x /= c
		case Remainder:
			x %= c
		case Minimum:
			x = min(x, c)
		}
		sum += term.Times.At(at.symbols) * x
	}
	return sum
}

func TestSimplifiedFormsAgreeWithBruteForce(t *testing.T) {
	testenv.Property(t, func(t *rapid.T) {
		for i := range 20 {
			a, b, sizes, symbols := NewVar(rapid.IntRange(1, 30).Draw(t, "a")), NewVar(rapid.IntRange(1, 8).Draw(t, "b")), fixed, []int{3}
			if i%2 == 1 {
				a, sizes, symbols = Over(rapid.SampledFrom(mixed).Draw(t, "open")), mixed, []int{2, 3, 4, 5}
			}
			f := drawFormula(t, []*Var{a, b}, sizes, rapid.IntRange(1, 7-2*(i%2)).Draw(t, "depth"))
			// Substituting for a a remainder of another formula must be the same as computing that first.
			inner := drawFormula(t, []*Var{a, b}, sizes, 2)
			_, replacement := inner.expr.DivMod(a.Size)
			composed := f.expr.Subst(func(v *Var) Expr { return map[*Var]Expr{a: replacement, b: b.Expr()}[v] })
			lo, hi := f.expr.Range()
			for _, symbol := range symbols {
				values, width := []int{symbol}, b.Size.Fixed()
				for i := range a.Size.At(values) * width {
					at := place{map[*Var]int{a: i / width, b: i % width}, values}
					if got, want := eval(t, f.expr, at), f.value(at); got != want || got < lo.At(values) || got > hi.At(values) {
						t.Fatalf("%v in [%v, %v] is %d at %v, not %d", f.expr, lo, hi, got, at, want)
					}
					within := place{map[*Var]int{a: floorMod(inner.value(at), a.Size.At(values)), b: at.vars[b]}, values}
					if got, want := eval(t, composed, at), f.value(within); got != want {
						t.Fatalf("%v is %d at %v, not %d", composed, got, at, want)
					}
				}
			}
		}
	})
}

func TestDigitsRejoin(t *testing.T) {
	testenv.Property(t, func(t *rapid.T) {
		shape := size.List(rapid.SliceOfN(rapid.IntRange(2, 24), 2, 5).Draw(t, "shape")...)
		for i := range rapid.IntRange(0, 2).Draw(t, "open") {
			shape[rapid.IntRange(0, len(shape)-1).Draw(t, "axis")] = size.NewSymbol(i, 16, 50, 128).Plus(-2 * i)
		}
		count, lanes := size.Product(shape), rapid.SampledFrom([]int{1, 2, 4}).Draw(t, "lanes")
		flat := Over(count.CeilDiv(lanes)).Expr().Times(lanes).Min(count.Plus(-lanes)).Add(NewVar(lanes).Expr())
		if again := Dot(flat.Digits(shape), size.Strides(shape)); !again.Equal(flat) {
			t.Fatalf("%v came back as %v", flat, again)
		}
	})
}
