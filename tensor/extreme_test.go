package tensor

import (
	"math"
	"testing"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// A sum may round differently when another plan computes it again. A factor whose last bit moves stands in for that.
func TestAnExtremeThatWasReadIsFoundAgain(t *testing.T) {
	alone := func(y *Tensor) (values, indices *Tensor) { return y, nil }
	for name, c := range map[string]struct {
		op       func(x *Tensor) (values, indices *Tensor)
		gradient []float32
		indices  []int
	}{
		"Max":       {func(x *Tensor) (_, _ *Tensor) { return alone(x.Max()) }, []float32{0, 0, 1, 0}, nil},
		"Min":       {func(x *Tensor) (_, _ *Tensor) { return alone(x.Min()) }, []float32{1, 0, 0, 0}, nil},
		"MaxPool1d": {func(x *Tensor) (_, _ *Tensor) { return alone(x.Reshape(1, 4).MaxPool1d(2)) }, []float32{0, 1, 1, 0}, nil},
		"CumMax":    {func(x *Tensor) (_, _ *Tensor) { return x.CumMax(0) }, []float32{1, 1, 2, 0}, []int{0, 1, 2, 2}},
		"MaxPool2dWithIndices": {
			func(x *Tensor) (_, _ *Tensor) { return x.Reshape(1, 2, 2).MaxPool2dWithIndices(2) }, []float32{0, 0, 1, 0}, []int{2},
		},
		"ScatterReduce": {
			func(x *Tensor) (_, _ *Tensor) {
				return alone(Zeros(2).ScatterReduce(0, New([]int{0, 0, 1, 1}), x, "amax"))
			}, []float32{0, 1, 1, 0}, nil,
		},
	} {
		t.Run(name, func(t *testing.T) {
			x := parameter(1, 2, 4, 3)
			factor := graph.NewScalar(graph.Float32, x.Shape(), x.Device(), uint64(math.Float32bits(1)))
			values, indices := c.op(x.Mul(wrap(factor)))
			values.Realize()
			factor.Bits++
			if indices != nil {
				equal(t, indices.Ints(), c.indices...)
			}
			equal(t, Gradient(values.Sum(), x)[0].Round().Float32s(), c.gradient...)
		})
	}
}

func TestAnElementThatWasPickedAndReadEqualsItself(t *testing.T) {
	values := func(values, _ *Tensor) *Tensor { return values }
	for name, pick := range map[string]func(x *Tensor) *Tensor{
		"Max":    func(x *Tensor) *Tensor { return x.Max() },
		"Min":    func(x *Tensor) *Tensor { return x.Neg().MinKeep(0).Neg() },
		"TopK":   func(x *Tensor) *Tensor { return values(x.TopK(1, 0)) },
		"Sort":   func(x *Tensor) *Tensor { return values(x.Sort(0)).Index(-1) },
		"CumMax": func(x *Tensor) *Tensor { return values(x.CumMax(0)).Index(-1) },
	} {
		t.Run(name, func(t *testing.T) {
			terms := New([]float32{1, 0, 4, 0, 2, 0}, 3, 2)
			factor := graph.NewScalar(graph.Float32, terms.Shape(), terms.Device(), uint64(math.Float32bits(1)))
			x := terms.Mul(wrap(factor)).Sum(1).Mul(2)
			greatest := pick(x).Realize()
			factor.Bits++
			equal(t, x.Eq(greatest).Bools(), false, true, false)
		})
	}
}
