package compiler_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A convCase relates an image x, square taps w and responses y. If it is transposed, y is the input and x the result.
type convCase struct {
	batch, in, out, size, kernel, stride, padding, dilation, groups int
	transposed                                                      bool
}

func (c convCase) shapes() [3][]int {
	count := (c.size+2*c.padding-(c.kernel-1)*c.dilation-1)/c.stride + 1
	return [3][]int{{c.batch, c.in, c.size, c.size}, {c.out, c.in / c.groups, c.kernel, c.kernel}, {c.batch, c.out, count, count}}
}

// ours returns what each of x, w and y gets from the other two: one is the result, and two are gradients.
func (c convCase) ours(data [3][]float32) []*tensor.Tensor {
	shapes := c.shapes()
	leaf := func(i int) *tensor.Tensor { return tensor.New(data[i], shapes[i]...).SetRequiresGrad(true) }
	x, w, y := leaf(0), leaf(1), leaf(2)
	opts := []tensor.Option{tensor.Stride(c.stride), tensor.Padding(c.padding), tensor.Dilation(c.dilation), tensor.Groups(c.groups)}
	if !c.transposed {
		result := x.Conv2d(w, nil, opts...)
		return append(tensor.VJP(result, y, x, w), result)
	}
	extra := c.size + 2*c.padding - (c.kernel-1)*c.dilation - 1 - (y.Dim(2)-1)*c.stride
	result := y.ConvTranspose2d(w, nil, append(opts, tensor.OutputPadding(extra))...)
	return append([]*tensor.Tensor{result}, tensor.VJP(result, x, w, y)...)
}

// defined is ours by the definition. A convolution's padding is zeros, and that of its transpose is not there.
func (c convCase) defined(data [3][]float32) (sums [3][]float64) {
	for i := range sums {
		sums[i] = make([]float64, len(data[i]))
	}
	count, ins, taps := c.shapes()[2][2], c.in/c.groups, c.kernel*c.kernel
	for k, y := range data[2] {
		batch, out := k/count/count/c.out, k/count/count%c.out
		for tap := range taps {
			row, column := k/count%count*c.stride+tap/c.kernel*c.dilation-c.padding, k%count*c.stride+tap%c.kernel*c.dilation-c.padding
			inside := min(row, column) >= 0 && max(row, column) < c.size
			for in := 0; in < ins && (inside || !c.transposed); in++ {
				x, j := float32(0), (out*ins+in)*taps+tap
				if i := ((batch*c.in+out/(c.out/c.groups)*ins+in)*c.size+row)*c.size + column; inside {
					x = data[0][i]
					sums[0][i] += float64(data[1][j] * y)
				}
				sums[1][j] += float64(x * y)
				sums[2][k] += float64(x * data[1][j])
			}
		}
	}
	return sums
}

// check plants a NaN and infinities in each of x, w and y in turn.
func (c convCase) check(t *testing.T) (code string) {
	random := rand.New(rand.NewPCG(1, 2))
	var clean [3][]float32
	for i, shape := range c.shapes() {
		for range graph.Count(shape) {
			clean[i] = append(clean[i], float32(random.NormFloat64()))
		}
	}
	for planted, name := range []string{"x", "w", "y"} {
		data, size := clean, len(clean[planted])
		data[planted] = slices.Clone(data[planted])
		for at, value := range map[int]float64{0: math.NaN(), size/2 + 1: math.Inf(1), size - 1: math.Inf(-1)} {
			data[planted][at] = float32(value)
		}
		ours, defined := c.ours(data), c.defined(data)
		for i, result := range ours {
			if planted == 0 {
				code += codeOf(result)
			}
			tolerance := 2e-4 * math.Sqrt(float64(len(data[2])*len(data[1])/c.out/len(data[i])+1))
			for j, got := range result.Float64s() {
				if want := defined[i][j]; !(math.Abs(got-want) <= tolerance || got == want || math.IsNaN(got) && math.IsNaN(want)) {
					t.Errorf("planted in %s: element %d of result %d is %v, not %v", name, j, i, got, want)
					break
				}
			}
		}
	}
	return code
}

var paddedCases = []convCase{
	{1, 4, 4, 17, 3, 2, 0, 1, 1, true}, {2, 3, 17, 12, 4, 2, 1, 1, 1, true}, {1, 16, 30, 4, 3, 1, 1, 1, 1, true}, {2, 4, 6, 13, 3, 3, 2, 2, 2, true},
	{2, 16, 8, 9, 3, 2, 1, 1, 1, false}, {1, 3, 3, 21, 3, 1, 1, 1, 3, false}, {1, 2, 2, 23, 5, 2, 2, 1, 2, false}, {1, 5, 3, 11, 2, 2, 0, 3, 1, false},
}

func TestPaddingSpreadsNoNaN(t *testing.T) {
	devices.Each(t, func(t *testing.T) {
		cases := paddedCases
		if device.Default() == "c" {
			cases = cases[:1] // each takes the compiler half a second
		}
		for _, c := range cases {
			t.Run(fmt.Sprint(c), func(t *testing.T) { c.check(t) })
		}
	})
}

func TestPaddingSpreadsNoNaNOnGPUs(t *testing.T) {
	devices.EachGPU(t, func(t *testing.T) {
		for _, i := range devices.Sample(1, len(paddedCases)) {
			t.Run(fmt.Sprint(paddedCases[i]), func(t *testing.T) { paddedCases[i].check(t) })
		}
	})
}

func TestWinogradIsFiniteWhereThePlainSumIs(t *testing.T) {
	devices.Use(t, "native") // so that it skips without machine code
	devices.Use(t, "cpu")
	for _, c := range []convCase{
		{2, 64, 64, 21, 3, 1, 1, 1, 1, false}, {1, 32, 48, 19, 5, 1, 0, 1, 1, false}, {2, 64, 64, 16, 3, 1, 1, 1, 1, true},
		{40, 64, 64, 5, 3, 1, 0, 1, 1, false}, // with three results along each axis, this has the form of a gradient
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			if !byWinograd.MatchString(c.check(t)) {
				t.Error("not by Winograd's method")
			}
		})
	}
}
