package index

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/testenv"
)

// A formula is an expression, and a plain way to compute it.
type formula struct {
	expr  Expr
	value func(at map[*Var]int) int
}

func floorMod(x, c int) int { return (x%c + c) % c }

func drawFormula(t *rapid.T, vars []*Var, depth int) formula {
	if depth == 0 {
		v := rapid.SampledFrom(vars).Draw(t, "variable")
		return formula{v.Expr(), func(at map[*Var]int) int { return at[v] }}
	}
	f, c := drawFormula(t, vars, depth-1), rapid.SampledFrom([]int{1, 2, 3, 4, 6, 8, 12, 24}).Draw(t, "constant")
	signed := c * rapid.SampledFrom([]int{1, 1, -1}).Draw(t, "sign")
	quotient, remainder := f.expr.DivMod(c)
	then := func(e Expr, op func(x int) int) formula {
		return formula{e, func(at map[*Var]int) int { return op(f.value(at)) }}
	}
	switch rapid.IntRange(0, 6).Draw(t, "op") {
	case 0:
		return then(f.expr.Plus(signed), func(x int) int { return x + signed })
	case 1:
		return then(quotient, func(x int) int { return (x - floorMod(x, c)) / c })
	case 2:
		return then(remainder, func(x int) int { return floorMod(x, c) })
	case 3:
		return then(f.expr.Min(c), func(x int) int { return min(x, c) })
	case 4:
		return then(Dot(f.expr.Digits([]int{5, 2, c})[1:], []int{c, 1}), func(x int) int { return floorMod(x, 2*c) })
	}
	g := drawFormula(t, vars, rapid.IntRange(0, depth-1).Draw(t, "depth"))
	return formula{f.expr.Times(signed).Add(g.expr), func(at map[*Var]int) int { return f.value(at)*signed + g.value(at) }}
}

func eval(t *rapid.T, e Expr, at map[*Var]int) int {
	sum := e.Const
	for _, term := range e.Terms {
		x := eval(t, term.X, at)
		if x < 0 && term.Kind != Minimum {
			t.Fatalf("%v divides %d", e, x)
		}
		switch term.Kind {
		case Variable:
			x = at[term.Var]
		case Quotient:
			x /= term.C
		case Remainder:
			x %= term.C
		case Minimum:
			x = min(x, term.C)
		}
		sum += term.Times * x
	}
	return sum
}

func TestSimplifiedFormsAgreeWithBruteForce(t *testing.T) {
	testenv.Property(t, func(t *rapid.T) {
		for range 20 {
			a, b := NewVar(rapid.IntRange(1, 30).Draw(t, "a")), NewVar(rapid.IntRange(1, 8).Draw(t, "b"))
			f := drawFormula(t, []*Var{a, b}, rapid.IntRange(1, 7).Draw(t, "depth"))
			// Substituting for a a remainder of another formula must be the same as computing that first.
			inner := drawFormula(t, []*Var{a, b}, 2)
			_, replacement := inner.expr.DivMod(a.Size)
			composed := f.expr.Subst(func(v *Var) Expr { return map[*Var]Expr{a: replacement, b: b.Expr()}[v] })
			lo, hi := f.expr.Range()
			for i := range a.Size * b.Size {
				at := map[*Var]int{a: i / b.Size, b: i % b.Size}
				if got, want := eval(t, f.expr, at), f.value(at); got != want || got < lo || got > hi {
					t.Fatalf("%v in [%d, %d] is %d at %v, not %d", f.expr, lo, hi, got, at, want)
				}
				if got, want := eval(t, composed, at), f.value(map[*Var]int{a: floorMod(inner.value(at), a.Size), b: at[b]}); got != want {
					t.Fatalf("%v is %d at %v, not %d", composed, got, at, want)
				}
			}
		}
	})
}

func TestDigitsRejoin(t *testing.T) {
	testenv.Property(t, func(t *rapid.T) {
		shape := rapid.SliceOfN(rapid.IntRange(2, 24), 2, 5).Draw(t, "shape")
		size, lanes := graph.Count(shape), rapid.SampledFrom([]int{1, 2, 4}).Draw(t, "lanes")
		flat := NewVar((size + lanes - 1) / lanes).Expr().Times(lanes).Min(size - lanes).Add(NewVar(lanes).Expr())
		if again := Dot(flat.Digits(shape), graph.Strides(shape)); !again.Equal(flat) {
			t.Fatalf("%v came back as %v", flat, again)
		}
	})
}
