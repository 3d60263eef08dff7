package tensor

import (
	"math"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

func (t *Tensor) scan(op string, in domain, axis int, fn func(x *graph.Node, axis int) *graph.Node) *Tensor {
	return t.apply(op, in, func(x *graph.Node) *graph.Node { return fn(along(op, x, axis)).Reshape(x.Shape) })
}

// CumSum returns the running sums along axis. Bools and integers are added as Int64.
func (t *Tensor) CumSum(axis int) *Tensor {
	return t.scan("CumSum", totals, axis, func(x *graph.Node, axis int) *graph.Node { return x.Scan(graph.Add, axis) })
}

// CumProd returns the running products along axis. Bools and integers are multiplied as Int64.
func (t *Tensor) CumProd(axis int) *Tensor {
	return t.scan("CumProd", totals, axis, func(x *graph.Node, axis int) *graph.Node { return x.Scan(graph.Mul, axis) })
}

// CumMax returns the running maxima along axis, and the latest Int64 position of each. NaN wins.
func (t *Tensor) CumMax(axis int) (values, indices *Tensor) {
	return t.runningExtreme("CumMax", graph.Max, axis)
}

// CumMin returns the running minima along axis, and the latest Int64 position of each. NaN wins.
func (t *Tensor) CumMin(axis int) (values, indices *Tensor) {
	return t.runningExtreme("CumMin", graph.Min, axis)
}

func (t *Tensor) runningExtreme(op string, fn graph.Op, axis int) (values, indices *Tensor) {
	whole := t.node(op)
	x, axis := along(op, asNumber(whole), axis)
	y := x.Pinned().Scan(fn, axis)
	latest := masked(attains(x, x.Scan(fn, axis)), positions(x, axis, graph.IndexType(x.Shape[axis])), 0).Scan(graph.Max, axis)
	return wrap(y.Cast(whole.DType).Reshape(whole.Shape)), wrap(latest.Cast(graph.Int64).Reshape(whole.Shape))
}

// LogCumSumExp returns log(cumsum(exp(t))) along axis, without overflow or underflow.
func (t *Tensor) LogCumSumExp(axis int) *Tensor {
	return t.scan("LogCumSumExp", reals, axis, func(x *graph.Node, axis int) *graph.Node {
		// No one shift suits every prefix, so each is shifted by its own peak, held finite.
		largest := math.MaxFloat32
		if x.DType == graph.Float64 {
			largest = math.MaxFloat64
		}
		peak := minimum(maximum(x.Detach().Scan(graph.Max, axis), x.Like(-largest)), x.Like(largest))
		mass := exp(x.Sub(peak))
		for reach := 1; reach < x.Shape[axis]; reach *= 2 { // each round doubles how far back an element reaches
			rescale := exp(peak.Pad(axis, reach, -reach, x.DType.Lowest()).Sub(peak))
			mass = mass.Add(mass.Pad(axis, reach, -reach, 0).Mul(rescale))
		}
		return log(mass).Add(peak)
	})
}
