package compiler_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Sums of small whole numbers are exact in any order, so a GPU's layouts must change no bit.
func TestConvolutionsInEveryLayoutOfAGPU(t *testing.T) {
	devices.Use(t, "interp")
	for seed := range *graphs / 3 {
		var name string
		results := func(device string) (values []float32) {
			g := &generator{Rand: rand.New(rand.NewPCG(uint64(seed), 0))}
			dtype, groups := choose(g, tensor.Float32, tensor.Float32, tensor.Float16), choose(g, 1, 1, 1, 2)
			var leaves []*tensor.Tensor
			data := func(shape ...int) *tensor.Tensor {
				elements := make([]float32, tensor.Zeros(shape...).Size())
				for i := range elements {
					elements[i] = float32(g.IntN(3) - 1)
				}
				x := tensor.NewAs(dtype, elements, shape...).To(device).Realize()
				x.SetRequiresGrad(true)
				leaves, name = append(leaves, x), fmt.Sprint(name, " ", shape)
				return x
			}
			channels := func() int { return groups * choose(g, 1, 3, 4, 8, 12) }
			name = fmt.Sprint("seed ", seed, " on ", device, ", ", dtype)
			x := data(choose(g, 1, 2, 4), channels(), choose(g, 4, 5), choose(g, 3, 8))
			for range 2 {
				size, dilation := choose(g, 1, 2, 3, 3), choose(g, 1, 1, 2)
				options := []tensor.Option{tensor.Groups(groups), tensor.Stride(choose(g, 1, 1, 2)), tensor.Dilation(dilation), tensor.Padding(size / 2 * dilation)}
				x = x.Conv2d(data(channels(), x.Shape()[1]/groups, size, size), nil, options...).Clamp(-1, 1)
			}
			all := append(tensor.Gradient(x.Sum(), leaves...), x)
			tensor.Realize(all...)
			for _, y := range all {
				values = append(values, y.Float32s()...)
			}
			return values
		}
		if !slices.Equal(results("interp"), results([]string{"warps", "barriers", "exact"}[seed%3])) {
			t.Error(name, "differs from the CPU")
		}
	}
}

// In Float64 the sums are exact, and with fewer channels the phases are not taken apart.
func TestPhasesOfAStridedGradientAgreeWithItsChannelsOneByOne(t *testing.T) {
	whole := func(shape ...int) *tensor.Tensor {
		return tensor.RandInt(-3, 4, shape...).Cast(tensor.Float64).Realize()
	}
	for _, c := range [][4]int{{3, 1, 0, 4}, {3, 1, 1, 5}, {3, 0, 1, 6}, {5, 2, 0, 7}, {7, 3, 1, 1}, {3, 1, 1, 9}, {3, 1, 1, 11}, {3, 1, 1, 12}} {
		kernel, opts := c[0], []tensor.Option{tensor.Stride(2), tensor.Padding(c[1]), tensor.OutputPadding(c[2])}
		y, w := whole(2, 32, c[3], 3), whole(32, 32, kernel, kernel)
		got := y.ConvTranspose2d(w, nil, opts...)
		for _, first := range []int{0, 16} {
			if want := y.ConvTranspose2d(w.Narrow(1, first, 16), nil, opts...); !slices.Equal(got.Narrow(1, first, 16).Float64s(), want.Float64s()) {
				t.Errorf("kernel, padding, output padding and height %v: the channels from %d differ", c, first)
			}
		}
	}
}
