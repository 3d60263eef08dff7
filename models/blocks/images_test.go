package blocks_test

import (
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/models/blocks"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func TestDropPathDropsWholeSamples(t *testing.T) {
	tensor.Seed(1)
	l, x := &blocks.DropPath{Rate: 0.75}, tensor.Ones(1000, 2, 3)
	y := l.Forward(x).Realize()
	expect.Values(t, "the values", tensor.Stack(0, y.Min(), y.Max(), y.Var(1, 2).Max()), 0, 4, 0)
	expect.Close(t, "the mean", y.Mean().Float64s(), []float64{1}, 0.2)
	nn.Eval(l)
	expect.Values(t, "the least in evaluation", l.Forward(x).Min(), 1)
}
