package tensor

import (
	"math"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/host/linalg"
	"github.com/tinyrepl/tinyrepl/internal/host/simd"
)

// Det returns the determinant of each square matrix in the last two axes. Its gradient is
// the matrix of cofactors, of a singular matrix too, but computing a second one of that panics.
func (t *Tensor) Det() *Tensor {
	const op = "Det"
	return t.formula(op, floats, func(a *graph.Node) *graph.Node {
		lu := factorLU(op, a)
		det, _, _ := determinant(op, lu)
		return withGradient(det, a, func(g, _ *graph.Node) *graph.Node { return byMatrix(g, a).Mul(cofactors(op, a, lu)) })
	})
}

// SlogDet returns the sign of each determinant and the log of its magnitude, which does not overflow.
// For a singular matrix they are 0 and -Inf, and computing their gradient panics.
func (t *Tensor) SlogDet() (sign, logAbs *Tensor) {
	const op = "SlogDet"
	a := t.node(op)
	d := floats(op, a.DType)
	s, l := slogDet(op, a.Cast(working(d)))
	return wrap(s.Cast(d)), wrap(l.Cast(d))
}

// LogDet returns the log of each determinant, which is NaN if that is negative. See [Tensor.SlogDet].
func (t *Tensor) LogDet() *Tensor {
	const op = "LogDet"
	return t.formula(op, floats, func(a *graph.Node) *graph.Node {
		sign, logAbs := slogDet(op, a)
		return below(sign, 0).Where(sign.Like(math.NaN()), logAbs)
	})
}

func slogDet(op string, a *graph.Node) (sign, logAbs *graph.Node) {
	lu := factorLU(op, a)
	_, sign, logAbs = determinant(op, lu)
	return sign, withGradient(logAbs, a, func(g, _ *graph.Node) *graph.Node { return byMatrix(g, a).Mul(transposed(inverse(op, a, lu))) })
}

// byMatrix spreads a number over each of some matrices.
func byMatrix(numbers, matrices *graph.Node) *graph.Node {
	return numbers.Reshape(spliced(matrices.Shape, len(numbers.Shape), len(matrices.Shape), 1, 1)).Expand(matrices.Shape)
}

func determinant(op string, lu *graph.Node) (det, sign, logAbs *graph.Node) {
	axis := len(lu.Shape) - 2
	all := onHost(op, determinantRoutine, []int{3}, axis, nil, lu)
	return itemAt(all, axis, 0), itemAt(all, axis, 1), itemAt(all, axis, 2)
}

var determinantRoutine = inEachType(false, runDeterminant[float32], runDeterminant[float64])

func runDeterminant[T simd.Float](result graph.Array, operands []graph.Array, _ []int) error {
	fraction, power := asLU[T](operands[0]).Det()
	sign := fraction
	if math.Abs(fraction) > 0 {
		sign = math.Copysign(1, fraction)
	}
	copy(graph.Elements[T](result), []T{T(math.Ldexp(fraction, power)), T(sign), T(math.Log(2*math.Abs(fraction)) + float64(power-1)*math.Ln2)})
	return nil
}

// cofactors returns det(a) a⁻ᵀ, given the factors of a.
func cofactors(op string, a, lu *graph.Node) *graph.Node {
	axis := len(a.Shape) - 2
	return withGradient(onHost(op, cofactorRoutine, a.Shape[axis:], axis, []int{0}, a), a, func(g, c *graph.Node) *graph.Node {
		back := transposed(inverse(op, a, lu))
		return total(g.Mul(c), []int{axis, axis + 1}).Mul(back).Sub(chain(back, transposed(g), c))
	})
}

var cofactorRoutine = inFloat64(true, func(a []float64, n, _, _ int) ([]float64, error) {
	c := make([]float64, n*n)
	return c, linalg.Cofactors(c, a, n)
})
