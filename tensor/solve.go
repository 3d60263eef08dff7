package tensor

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/host/linalg"
	"github.com/tinyrepl/tinyrepl/internal/host/simd"
)

// Cholesky returns, for each symmetric matrix in the last two axes, the lower triangular l for which l lᵀ is that matrix.
// It reads only the lower triangle. Computing it panics if a matrix is not positive definite.
func (t *Tensor) Cholesky() *Tensor {
	const op = "Cholesky"
	return t.formula(op, floats, func(a *graph.Node) *graph.Node {
		n := needSquare(op, a)
		u := onHost(op, choleskyRoutine, []int{n, n}, len(a.Shape)-2, nil, transposed(a))
		// The gradient follows Murray, "Differentiation of the Cholesky decomposition". It is symmetric.
		return withGradient(transposed(u), a, func(g, l *graph.Node) *graph.Node {
			p := chain(transposed(l), triangle(op, g, 0, false))
			p = times(above(offDiagonal(p), 0).Where(transposed(p), p), 0.5)
			for range 2 {
				p = transposed(solveTriangular(op, transposed(l), p, true, false))
			}
			return p
		})
	})
}

var choleskyRoutine = inEachType(true, runCholesky[float32], runCholesky[float64])

func runCholesky[T simd.Float](u graph.Array, operands []graph.Array, _ []int) error {
	copy(u.Bytes, operands[0].Bytes)
	return linalg.Cholesky(graph.Elements[T](u), u.Shape[0])
}

// Solve returns the x for which t x is b, for each square matrix in the last two axes of t. b is matrices, whose leading axes broadcast
// with those of t; or it is vectors, if it has one axis or the shape of t without its last. Computing x panics if a matrix is singular,
// which as in PyTorch means that elimination comes to a pivot of exactly zero.
func (t *Tensor) Solve(b *Tensor) *Tensor {
	const op = "Solve"
	return composed(graph.KeyOf(op), func() *Tensor {
		return t.system(op, b, true, func(a, b *graph.Node) *graph.Node { return solve(op, a, factorLU(op, a), b, false) })
	}, t, b)
}

// Upper makes [Tensor.SolveTriangular] read the upper triangle instead of the lower.
func Upper() Option { return Option{"Upper", func(s *settings) { s.upper = true }} }

// UnitTriangular makes [Tensor.SolveTriangular] take the diagonal for ones, whatever it holds.
func UnitTriangular() Option {
	return Option{"UnitTriangular", func(s *settings) { s.unitTriangular = true }}
}

// SolveTriangular is [Tensor.Solve] for the lower triangles of t, and reads no more of it. b is matrices, or one vector.
// It takes [Upper] and [UnitTriangular]. Computing it panics if there is a zero on a diagonal.
func (t *Tensor) SolveTriangular(b *Tensor, opts ...Option) *Tensor {
	const op = "SolveTriangular"
	s := configure(op, opts, "Upper", "UnitTriangular")
	return t.system(op, b, false, func(a, b *graph.Node) *graph.Node { return solveTriangular(op, a, b, s.upper, s.unitTriangular) })
}

// CholeskySolve returns the x for which a x is t, given the l that [Tensor.Cholesky] made of a. t is matrices, or one vector.
// It reads only the lower triangles of l, and computing it panics if there is a zero on a diagonal.
func (t *Tensor) CholeskySolve(l *Tensor) *Tensor {
	const op = "CholeskySolve"
	return l.system(op, t, false, func(l, b *graph.Node) *graph.Node {
		return solveTriangular(op, transposed(l), solveTriangular(op, l, b, false, false), true, false)
	})
}

// Inverse returns the inverse of each square matrix in the last two axes. Computing it panics if one is singular.
// To multiply by an inverse, [Tensor.Solve] is faster and more accurate.
func (t *Tensor) Inverse() *Tensor {
	const op = "Inverse"
	return t.formula(op, floats, func(a *graph.Node) *graph.Node { return inverse(op, a, factorLU(op, a)) })
}

// needSquare returns the size of the matrices in the last two axes.
func needSquare(op string, a *graph.Node) int {
	needRank(op, a, 2)
	n := a.Shape[len(a.Shape)-1]
	if a.Shape[len(a.Shape)-2] != n {
		panic(graph.Errorf(op, "needs square matrices in the last two axes, not shape %s", graph.Tuple(a.Shape)))
	}
	return n
}

// system checks the equations t x = right, and has fn solve them as matrices of one rank.
func (t *Tensor) system(op string, right *Tensor, takesVectors bool, fn func(a, b *graph.Node) *graph.Node) *Tensor {
	a, b := t.node(op), right.node(op)
	d := unify(op, floats, &a, &b)
	n, given := needSquare(op, a), b.Shape
	needRank(op, b, 1)
	isVectors := len(given) == 1 || takesVectors && slices.Equal(given, a.Shape[:len(a.Shape)-1])
	if isVectors {
		b = unsqueeze(b, len(given))
	}
	if rows := b.Shape[len(b.Shape)-2]; rows != n {
		panic(graph.Errorf(op, "a right side of shape %s does not fit matrices of shape %s: %d is not %d", graph.Tuple(given), graph.Tuple(a.Shape), rows, n))
	}
	if _, ok := commonShape(a.Shape[:len(a.Shape)-2], b.Shape[:len(b.Shape)-2]); !ok {
		panic(graph.Errorf(op, "the leading axes of shapes %s and %s do not broadcast", graph.Tuple(a.Shape), graph.Tuple(given)))
	}
	rank := max(len(a.Shape), len(b.Shape))
	x := fn(withRank(a, rank), withRank(b, rank))
	if isVectors {
		x = squeeze(x, rank-1)
	}
	return wrap(x.Cast(d))
}

// solved gives x, which is a⁻¹ b, its history. back multiplies by the transpose of that inverse, and
// ofMatrix returns the gradient of a, given that of the matrix that was inverted.
func solved(x, a, b *graph.Node, back, ofMatrix func(g *graph.Node) *graph.Node) *graph.Node {
	return x.Custom(func(g, x *graph.Node) []*graph.Node {
		g = back(g)
		return []*graph.Node{summedTo(ofMatrix(neg(chain(g, transposed(x)))), a.Shape), summedTo(g, b.Shape)}
	}, a, b)
}

// summedTo adds up the axes along which a shape of the same rank was broadcast to that of g.
func summedTo(g *graph.Node, shape []int) *graph.Node {
	return sum(g, slices.DeleteFunc(graph.Axes(len(shape)), func(axis int) bool { return shape[axis] != 1 }))
}

func solveTriangular(op string, a, b *graph.Node, upper, unit bool) *graph.Node {
	batchAxes, offset := len(a.Shape)-2, -asParam(unit)
	if upper {
		offset = -offset
	}
	return solved(onHost(op, triangularRoutine, b.Shape[batchAxes:], batchAxes, []int{asParam(upper), asParam(unit)}, a, b), a, b,
		func(g *graph.Node) *graph.Node { return solveTriangular(op, transposed(a), g, !upper, unit) },
		func(g *graph.Node) *graph.Node { return triangle(op, g, offset, upper) })
}

var triangularRoutine = inEachType(true, runTriangular[float32], runTriangular[float64])

func runTriangular[T simd.Float](x graph.Array, operands []graph.Array, params []int) error {
	copy(x.Bytes, operands[1].Bytes)
	return linalg.SolveTriangular(graph.Elements[T](operands[0]), graph.Elements[T](x), x.Shape[0], x.Shape[1], params[0] == 1, params[1] == 1)
}

// factorLU returns the Data of a linalg.LU for each matrix.
func factorLU(op string, a *graph.Node) *graph.Node {
	n := needSquare(op, a)
	return onHost(op, luRoutine, []int{n + 1, n}, len(a.Shape)-2, nil, a)
}

func asLU[T simd.Float](lu graph.Array) linalg.LU[T] {
	return linalg.LU[T]{Data: graph.Elements[T](lu), N: lu.Shape[1]}
}

var luRoutine = inEachType(false, runLU[float32], runLU[float64])

func runLU[T simd.Float](lu graph.Array, operands []graph.Array, _ []int) error {
	asLU[T](lu).Factor(graph.Elements[T](operands[0]))
	return nil
}

// solve returns b times, from the left, the inverse of a or of its transpose, given the factors of a.
func solve(op string, a, lu, b *graph.Node, transpose bool) *graph.Node {
	batchAxes, ofMatrix := len(a.Shape)-2, func(g *graph.Node) *graph.Node { return g }
	if transpose {
		ofMatrix = transposed
	}
	return solved(onHost(op, solveRoutine, b.Shape[batchAxes:], batchAxes, []int{asParam(transpose)}, lu, b), a, b,
		func(g *graph.Node) *graph.Node { return solve(op, a, lu, g, !transpose) }, ofMatrix)
}

var solveRoutine = inEachType(true, runSolve[float32], runSolve[float64])

func runSolve[T simd.Float](x graph.Array, operands []graph.Array, params []int) error {
	copy(x.Bytes, operands[1].Bytes)
	return asLU[T](operands[0]).Solve(graph.Elements[T](x), x.Shape[1], params[0] == 1)
}

func inverse(op string, a, lu *graph.Node) *graph.Node {
	identity := equals(offDiagonal(graph.NewConst(a.DType, a.Shape[len(a.Shape)-2:], a.Device, 0)), 0).Cast(a.DType)
	return withGradient(solve(op, a.Detach(), lu, withRank(identity, len(a.Shape)), false), a, func(g, y *graph.Node) *graph.Node {
		return neg(chain(transposed(y), g, transposed(y)))
	})
}
