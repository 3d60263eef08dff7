package tensor

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// A routineFunc computes one item of a batch on the host. See graph.Routine.
type routineFunc = func(result graph.Array, operands []graph.Array, params []int) error

// onHost returns what a routine makes of some sources, which start with so many batch axes. It has the type of the first, and no history.
func onHost(op string, r *graph.Routine, shape []int, batchAxes int, params []int, src ...*graph.Node) *graph.Node {
	y := graph.Call{Routine: r, Name: op}.Of(src[0].DType, shape, batchAxes, params, src...)
	checkShape(op, y.Shape)
	return y
}

// inEachType returns a routine that has code for float32 and for float64.
func inEachType(fails bool, single, double routineFunc) *graph.Routine {
	return &graph.Routine{Fails: fails, Run: func(result graph.Array, operands []graph.Array, params []int) error {
		if result.DType == graph.Float32 {
			return single(result, operands, params)
		}
		return double(result, operands, params)
	}}
}

// inFloat64 returns a routine of one m×n matrix and one param that computes in float64, whatever the type.
func inFloat64(fails bool, fn func(a []float64, m, n, param int) ([]float64, error)) *graph.Routine {
	return &graph.Routine{Fails: fails, Run: func(result graph.Array, operands []graph.Array, params []int) error {
		x := operands[0]
		a := make([]float64, graph.Count(x.Shape))
		convert(bytesOf(a), graph.Float64, x.Bytes, x.DType)
		values, err := fn(a, x.Shape[0], x.Shape[1], params[0])
		if err == nil {
			convert(result.Bytes, result.DType, bytesOf(values), graph.Float64)
		}
		return err
	}}
}

// asParam returns a bool as the param of a routine.
func asParam(is bool) int { return int(graph.BoolBits(is)) }

// itemAt returns element i of an axis, without that axis.
func itemAt(x *graph.Node, axis, i int) *graph.Node {
	return x.Slice(axis, i, 1, 1).Reshape(slices.Delete(slices.Clone(x.Shape), axis, axis+1))
}
