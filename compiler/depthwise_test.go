package compiler_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	"github.com/tinyrepl/tinyrepl/internal/engine/plan"
	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// The sums of these whole numbers are exact in any order. The heights come to share a plan.
func TestDepthwiseConvolutionsAgreeWhereverTheChannelsLie(t *testing.T) {
	devices.Use(t, "wide")
	whole := func(shape ...int) *tensor.Tensor {
		return tensor.RandInt(-3, 4, shape...).Cast(tensor.Float32).Realize()
	}
	for _, c := range [][4]int{{40, 7, 1, 9}, {3, 5, 1, 4}, {17, 5, 2, 8}, {17, 5, 2, 10}, {17, 5, 2, 12}, {17, 5, 2, 14}} {
		last, w := whole(2, c[3], 6, c[0]), whole(c[0], 1, c[1], c[1]).SetRequiresGrad(true)
		results := func(x *tensor.Tensor) []float32 {
			y := x.Conv2d(w, nil, tensor.Groups(c[0]), tensor.Stride(c[2]), tensor.Padding(c[1]/2))
			return append(tensor.Gradient(y.Square().Sum(), w)[0].Float32s(), y.Float32s()...)
		}
		if first := tensor.New(last.MoveAxis(3, 1).Float32s(), 2, c[0], c[3], 6); !slices.Equal(results(last.MoveAxis(3, 1)), results(first)) {
			t.Errorf("channels, kernel, stride and height %v: the results differ", c)
		}
	}
	y := whole(1, 9, 9, 32).MoveAxis(3, 1).Conv2d(whole(32, 1, 7, 7), nil, tensor.Groups(32))
	if text := plan.Describe((*handle.Var)(y).Load()); strings.Count(text, "kernel ") != 2 {
		t.Errorf("the weights are not copied first:\n%s", text)
	}
}
