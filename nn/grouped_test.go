package nn_test

import (
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func TestAGroupedLinearIsTheLinearThatEachGroupPicks(t *testing.T) {
	weight, which := expect.Wave(0, 3, 16, 64).Cast(tensor.Float32).Realize(), []int{2, 0}
	for _, bits := range []int{0, 4} {
		grouped, layers := &nn.GroupedLinear{Weight: weight.Detach()}, []*nn.Linear{{Weight: weight.Index(2)}, {Weight: weight.Index(0)}}
		if bits != 0 {
			nn.Quantize([]any{grouped, layers}, bits)
		}
		for _, rows := range []int{1, 3} {
			x := expect.Wave(1, 2, rows, 64).Cast(tensor.Float32)
			want := tensor.Stack(0, layers[0].Forward(x.Index(0)), layers[1].Forward(x.Index(1)))
			expect.Values(t, "the products", grouped.Forward(x, tensor.New(which)), want.Float64s()...)
		}
		expect.Error(t, "a map for each group", func() { grouped.Forward(tensor.Zeros(3, 1, 64), tensor.New(which)) })
		expect.Error(t, "out of range", func() { grouped.Forward(tensor.Zeros(1, 1, 64).Realize(), tensor.New([]int{3})).Realize() })
	}
}

func TestAQuantisedGroupGetsTheSameAmongMany(t *testing.T) {
	grouped := &nn.GroupedLinear{Weight: expect.Wave(0, 3, 16, 64).Cast(tensor.Float32).Realize()}
	nn.Quantize(grouped, 8)
	which, x := tensor.Arange(70).Mod(3).Realize(), expect.Wave(1, 70, 2, 64).Cast(tensor.Float32).Realize().SetRequiresGrad(true)
	among, few := grouped.Forward(x, which).Narrow(0, 65, 3), grouped.Forward(x.Narrow(0, 65, 3), which.Narrow(0, 65, 3))
	expect.Values(t, "the products", among, few.Float64s()...)
	expect.Values(t, "the gradient", tensor.Gradient(among.Sum(), x)[0], tensor.Gradient(few.Sum(), x)[0].Float64s()...)
	expect.Error(t, "out of range", func() { grouped.Forward(x, which.Add(1)).Realize() })
}
