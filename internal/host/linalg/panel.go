package linalg

import (
	"math"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// panel writes the elimination of the first few columns of c, with partial pivoting. Each row of those is one vector.
// It swaps the whole rows of the matrix, which are a, and notes each swap in the row b, as the number of the row plus depth.
// All three lie in the buffer of c.
func (t *tiler) panel() {
	bitsKind, magnitudeBits := ir.I64, uint64(math.MaxInt64)
	if t.Kind == ir.F32 {
		bitsKind, magnitudeBits = ir.I32, math.MaxInt32
	}
	next := func(i *ir.Instr) *ir.Instr { return t.Do(ir.Add, i, t.N(1)) }
	lane := func(i *ir.Instr) *ir.Instr { return t.Convert(i, ir.I32) }
	element := func(i, j *ir.Instr) *ir.Instr {
		return t.Load(ir.Address{Buffer: t.c.buffer, Index: t.Step(t.Do(ir.Add, t.c.start, j), i, t.c.down), Lanes: 1})
	}
	row := func(i *ir.Instr) ir.Address {
		at := ir.Address{Buffer: t.c.buffer, Index: t.Step(t.c.start, i, t.c.down), Lanes: leaf, Stride: 1}
		if t.edge {
			at.Mask = t.Do(ir.Less, t.Ramp(leaf), lane(t.columns))
		}
		return at
	}

	// Magnitudes are compared as bits, by which a NaN is the greatest.
	most, best := t.Var(t.Int(bitsKind, 0)), t.Var(t.N(0))
	consider := func(i, x *ir.Instr) {
		magnitude := t.Do(ir.And, t.Bitcast(x, bitsKind), t.Bits(bitsKind, magnitudeBits))
		t.Set(best, t.Do(ir.Select, t.Do(ir.Less, t.Get(most), magnitude), i, t.Get(best)))
		t.Set(most, t.Do(ir.Max, t.Get(most), magnitude))
	}
	t.Loop(t.N(0), t.rows, func(i *ir.Instr) { consider(i, element(i, t.N(0))) })

	t.Loop(t.N(0), t.columns, func(j *ir.Instr) {
		chosen := t.Get(best)
		t.Store(ir.Address{Buffer: t.c.buffer, Index: t.Do(ir.Add, t.b.start, j), Lanes: 1}, t.Convert(t.Do(ir.Add, chosen, t.depth), t.Kind))
		t.swapRows(j, chosen)
		t.Set(most, t.Int(bitsKind, 0))
		t.Set(best, next(j))

		following := t.Do(ir.Min, next(j), t.Do(ir.Sub, t.columns, t.N(1)))
		pivot, top, topFollowing := element(j, j), t.Load(row(j)), element(j, following)
		pivot = t.Do(ir.Select, t.Do(ir.Equal, pivot, t.Float(t.Kind, 0)), t.Float(t.Kind, 1), pivot) // then all below it are zero too
		isLater, isOwn := t.Do(ir.Less, lane(j), t.Ramp(leaf)), t.Do(ir.Equal, lane(j), t.Ramp(leaf))
		top, topFollowing = t.Negate(top), t.Negate(topFollowing)
		t.Loop(next(j), t.rows, func(i *ir.Instr) {
			factor, x := t.Do(ir.Div, element(i, j), pivot), t.Load(row(i))
			consider(i, t.Do(ir.MulAdd, factor, topFollowing, element(i, following)))
			t.Store(row(i), t.Do(ir.Select, isLater, t.Do(ir.MulAdd, factor, top, x), t.Do(ir.Select, isOwn, factor, x)))
		})
	})
}

// swapRows writes the exchange of two whole rows of a square matrix, counted from the first of a.
func (t *tiler) swapRows(i, j *ir.Instr) {
	swap := func(left *ir.Instr, lanes int) {
		at := func(row *ir.Instr) ir.Address {
			return ir.Address{Buffer: t.c.buffer, Index: t.Step(t.Do(ir.Add, t.a.start, left), row, t.a.down), Lanes: lanes, Stride: 1}
		}
		x, y := t.Load(at(i)), t.Load(at(j))
		t.Store(at(i), y)
		t.Store(at(j), x)
	}
	vectors := t.Do(ir.Div, t.a.down, t.N(t.Lanes))
	t.Loop(t.N(0), vectors, func(v *ir.Instr) { swap(t.Do(ir.Mul, v, t.N(t.Lanes)), t.Lanes) })
	t.Loop(t.Do(ir.Mul, vectors, t.N(t.Lanes)), t.a.down, func(column *ir.Instr) { swap(column, 1) })
}
