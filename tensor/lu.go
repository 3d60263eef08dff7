package tensor

import (
	"fmt"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// LUFactor factors each square matrix in the last two axes, for [Tensor.LUSolve]. With its rows swapped, it is a unit lower triangle
// times an upper one, and lu holds both. pivots has for each row in turn the Int32 number, from 1, of that with which it was swapped.
// A singular matrix leaves a zero on the diagonal, and then computing a gradient panics.
func (t *Tensor) LUFactor() (lu, pivots *Tensor) {
	const op = "LUFactor"
	a := t.node(op)
	d := floats(op, a.DType)
	a = a.Cast(working(d))
	all, rows := factorLU(op, a), len(a.Shape)-2
	swaps := plus(itemAt(all, rows, a.Shape[rows]), 1).Cast(graph.Int32)
	both := withGradient(all.Slice(rows, 0, a.Shape[rows], 1), a, func(g, lu *graph.Node) *graph.Node {
		ofLower, ofUpper := triangle(op, g, -1, false), triangle(op, g, 0, true)
		ofLower = ofLower.Add(chain(transposed(triangle(op, lu, -1, false)), ofLower))
		inside := above(offDiagonal(g), -1).Where(chain(ofUpper, transposed(triangle(op, lu, 0, true))), ofLower)
		inside = transposed(solveTriangular(op, lu, transposed(inside), true, false))
		return swapRows(op, solveTriangular(op, transposed(lu), inside, true, true), swaps, true)
	})
	return wrap(both.Cast(d)), wrap(swaps)
}

// Adjoint makes [Tensor.LUSolve] solve for the transpose of the matrix that was factored.
func Adjoint() Option { return Option{"Adjoint", func(s *settings) { s.adjoint = true }} }

// LUSolve is [Tensor.Solve] for the matrices of which t and pivots are the [Tensor.LUFactor]. b is matrices, or one vector. It takes [Adjoint].
func (t *Tensor) LUSolve(pivots, b *Tensor, opts ...Option) *Tensor {
	const op = "LUSolve"
	s, swaps := configure(op, opts, "Adjoint"), pivots.node(op)
	return t.system(op, b, false, func(lu, b *graph.Node) *graph.Node {
		sameDevice(op, lu, swaps)
		if shape := t.Shape(); !swaps.DType.IsInt() || !slices.Equal(swaps.Shape, shape[:len(shape)-1]) {
			panic(graph.Errorf(op, "%v pivots of shape %s do not fit factors of shape %s", swaps.DType, graph.Tuple(swaps.Shape), graph.Tuple(shape)))
		}
		if swaps = withRank(swaps, len(lu.Shape)-1); s.adjoint {
			lu = transposed(lu)
			return swapRows(op, solveTriangular(op, lu, solveTriangular(op, lu, b, false, false), true, true), swaps, true)
		}
		return solveTriangular(op, lu, solveTriangular(op, lu, swapRows(op, b, swaps, false), false, true), true, false)
	})
}

// swapRows does to the rows of x what some pivots say, or undoes it.
func swapRows(op string, x, pivots *graph.Node, undo bool) *graph.Node {
	rows := len(x.Shape) - 2
	order := unsqueeze(onHost(op, orderRoutine, pivots.Shape[rows:], rows, []int{asParam(undo)}, pivots.Cast(graph.Int64)), rows+1)
	shape := broadcast(op, x.Shape, order.Shape)
	return x.Expand(shape).Gather(rows, order.Expand(shape))
}

var orderRoutine = &graph.Routine{Fails: true, Run: func(result graph.Array, operands []graph.Array, params []int) error {
	order, pivots := graph.Elements[int64](result), graph.Elements[int64](operands[0])
	for i, pivot := range pivots {
		if order[i] = int64(i); pivot < 1 || pivot > int64(len(order)) {
			return fmt.Errorf("pivot %d is not from 1 to %d", pivot, len(order))
		}
	}
	each := slices.All(pivots)
	if params[0] == 1 {
		each = slices.Backward(pivots)
	}
	for i, pivot := range each {
		order[i], order[pivot-1] = order[pivot-1], order[i]
	}
	return nil
}}
