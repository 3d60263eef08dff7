package size_test

import (
	"math/rand/v2"
	"testing"

	"github.com/tinyrepl/tinyrepl/compiler/size"
)

var n, m = size.NewSymbol(0, 2, 5, 12), size.NewSymbol(1, 0, 3, 7)

type formula struct {
	size.Size
	value func(n, m int) int
}

func floorDiv(a, b int) int { return (a - (a%b+b)%b) / b }

func draw(r *rand.Rand, depth int) formula {
	c := r.IntN(9) + 1
	if depth == 0 {
		return []formula{{n, func(n, _ int) int { return n }}, {m, func(_, m int) int { return m }}, {size.Of(c - 4), func(_, _ int) int { return c - 4 }}}[r.IntN(3)]
	}
	a, b := draw(r, depth-1), draw(r, r.IntN(depth))
	switch r.IntN(6) {
	case 0:
		return formula{a.Add(b.Size), func(n, m int) int { return a.value(n, m) + b.value(n, m) }}
	case 1:
		return formula{a.Sub(b.Size), func(n, m int) int { return a.value(n, m) - b.value(n, m) }}
	case 2:
		return formula{a.Mul(b.Size), func(n, m int) int { return a.value(n, m) * b.value(n, m) }}
	case 3:
		return formula{a.Times(c), func(n, m int) int { return a.value(n, m) * c }}
	case 4:
		return formula{a.Min(b.Size), func(n, m int) int { return min(a.value(n, m), b.value(n, m)) }}
	}
	return formula{a.Div(c), func(n, m int) int { return floorDiv(a.value(n, m), c) }}
}

func TestWhatIsSaidOfASizeHoldsOverItsRange(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		f, g := draw(r, 4), draw(r, 2)
		least, most, atMost, factor := f.Least(), f.Most(), f.AtMost(g.Size), max(f.Factor(), 1)
		quotient, rest := f.Size, size.Of(0)
		if !g.Is(0) {
			quotient, rest = f.Split(g.Size)
			if exact, ok := f.Mul(g.Size).Over(g.Size); !ok || !exact.Equal(f.Size) {
				t.Fatalf("%v times %v over that is %v, %v", f, g, exact, ok)
			}
		}
		for i := range 11 * 8 {
			at := []int{2 + i/8, i % 8}
			want, other := f.value(at[0], at[1]), g.value(at[0], at[1])
			if f.At(at) != want || want < least || want > most || want%factor != 0 || atMost && want > other ||
				!g.Is(0) && quotient.At(at)*other+rest.At(at) != want || f.Typical() != f.value(5, 3) {
				t.Fatalf("%v at %v is %d, not %d; it lies from %d to %d, beside %v", f.Size, at, f.At(at), want, least, most, g.Size)
			}
		}
	}
}

func TestWhatACompilerNeedsToKnowIsKnown(t *testing.T) {
	n := size.NewSymbol(0, 16, 60, 256)
	windows := n.Plus(-3).Div(2).Plus(1)
	for i, c := range [][2]size.Size{
		{n, n.Mul(n)},
		{windows.Plus(-1).Times(2).Plus(3), n},
		{windows.Plus(-2).Div(2).Plus(1).Times(2), windows},
		{n, n.CeilDiv(6).Times(6)},
		{n.CeilDiv(6).Plus(-1).Times(6), n.Plus(-1)},
		{m.Times(9).Min(n.Plus(-4)).Plus(4), n},
		{windows.Mul(n).Times(2), n.Mul(n)},
	} {
		if !c[0].AtMost(c[1]) {
			t.Errorf("%d: %v is not known to be at most %v", i, c[0], c[1])
		}
	}
	if last := n.Times(96).Plus(-1).Div(96); !last.Equal(n.Plus(-1)) {
		t.Errorf("the last row is %v", last)
	}
}
