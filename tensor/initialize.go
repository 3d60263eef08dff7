package tensor

import (
	"math"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// fans returns how many inputs and outputs a weight of shape (out, in, kernel...) joins to each unit.
func fans(op string, shape []int) (in, out float64) {
	if len(checkShape(op, shape)) < 2 {
		panic(graph.Errorf(op, "needs a shape of (out, in, ...), not %s", graph.Tuple(shape)))
	}
	field := graph.Count(shape[2:])
	return float64(max(shape[1]*field, 1)), float64(shape[0] * field)
}

func kaimingStd(op string, slope float64, shape []int) float64 {
	in, _ := fans(op, shape)
	return math.Sqrt(2 / (1 + slope*slope) / in)
}

func xavierStd(op string, shape []int) float64 {
	in, out := fans(op, shape)
	return math.Sqrt(2 / (in + out))
}

func uniformWithStd(std float64, shape []int) *Tensor {
	return Uniform(-math.Sqrt(3)*std, math.Sqrt(3)*std, shape...)
}

// KaimingUniform draws a weight of shape (out, in, ...) that keeps the variance of a signal through
// a leaky ReLU of the given slope: 0 for a plain ReLU.
func KaimingUniform(slope float64, shape ...int) *Tensor {
	return uniformWithStd(kaimingStd("KaimingUniform", slope, shape), shape)
}

// KaimingNormal is [KaimingUniform] with a normal distribution.
func KaimingNormal(slope float64, shape ...int) *Tensor {
	return Normal(0, kaimingStd("KaimingNormal", slope, shape), shape...)
}

// XavierUniform draws a weight of shape (out, in, ...) with a variance of 2 / (fan in + fan out). It is also named after Glorot.
func XavierUniform(shape ...int) *Tensor {
	return uniformWithStd(xavierStd("XavierUniform", shape), shape)
}

// XavierNormal is [XavierUniform] with a normal distribution.
func XavierNormal(shape ...int) *Tensor { return Normal(0, xavierStd("XavierNormal", shape), shape...) }

// ScaledUniform draws n elements uniformly from between -1/sqrt(n) and 1/sqrt(n).
func ScaledUniform(shape ...int) *Tensor {
	bound := 1 / math.Sqrt(float64(max(graph.Count(checkShape("ScaledUniform", shape)), 1)))
	return Uniform(-bound, bound, shape...)
}
