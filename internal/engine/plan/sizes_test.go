package plan_test

import (
	"fmt"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
	"github.com/tinyrepl/tinyrepl/internal/testenv/enginetest"
	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// varying has programs whose input has a size n. Each makes its weights, and returns a shape and a function.
var varying = map[string]func() (shape func(n int) []int, fn func(*tensor.Tensor) *tensor.Tensor){
	"batch": func() (func(int) []int, func(*tensor.Tensor) *tensor.Tensor) {
		return func(n int) []int { return []int{n, 9} }, nn.Sequential{nn.NewLinear(9, 17), nn.NewBatchNorm(17), nn.Tanh(), nn.NewLinear(17, 3)}.Forward
	},
	"length": func() (func(int) []int, func(*tensor.Tensor) *tensor.Tensor) {
		return func(n int) []int { return []int{2, n, 8} }, nn.NewMultiheadAttention(8, 2, nn.BatchFirst(), nn.Causal()).Forward
	},
	"height": func() (func(int) []int, func(*tensor.Tensor) *tensor.Tensor) {
		return func(n int) []int { return []int{1, 2, n, 6} }, nn.Sequential{nn.NewConv2d(2, 3, 3, nn.Padding(1)), nn.Tanh(), nn.NewConv2d(3, 2, 3)}.Forward
	},
	"offset": func() (func(int) []int, func(*tensor.Tensor) *tensor.Tensor) {
		table := expect.Wave(1, 80, 5).Realize()
		return func(n int) []int { return []int{n, 5} }, func(x *tensor.Tensor) *tensor.Tensor {
			return tensor.Cat(0, x.Mul(table.Narrow(0, 80-x.Dim(0), x.Dim(0))), table.Narrow(0, x.Dim(0), 3)).CumSum(0)
		}
	},
}

// atSizes returns the results and gradients of a program at each size, and how many plans each took.
func atSizes(name string, jitted bool, sizes ...int) (values [][]float64, plans []int64) {
	tensor.Seed(1)
	shape, fn := varying[name]()
	call := func(x *tensor.Tensor) *tensor.Tensor {
		x = x.Detach().SetRequiresGrad(true)
		y := fn(x)
		y.Square().Mean().Backward()
		return tensor.Cat(0, y.Reshape(-1), x.Grad().Reshape(-1)).Detach()
	}
	if jitted {
		call = jit.New(call)
	}
	for _, n := range sizes {
		x := expect.Wave(n, shape(n)...).Realize()
		plans = append(plans, expect.Work(func() { values = append(values, call(x).Float64s()) }).Plans)
	}
	return values, plans
}

func TestANewSizeNeedsNoNewPlan(t *testing.T) {
	sizes := []int{20, 23, 27, 30, 25, 16, 17, 33, 47, 64}
	const warm = 5
	want := map[string][][]float64{}
	for name := range varying {
		for i, n := range sizes {
			devices.Use(t, fmt.Sprint("cpu:", 1+i)) // which has seen no other size
			values, _ := atSizes(name, false, n)
			want[name] = append(want[name], values[0])
		}
	}
	check := func(t *testing.T, name string, jitted bool) {
		values, plans := atSizes(name, jitted, sizes...)
		for i, n := range sizes {
			what := fmt.Sprintf("%s %d, jitted %v", name, n, jitted)
			if expect.Close(t, what, values[i], want[name][i], 1e-4); i >= warm && plans[i] > 0 {
				t.Errorf("%s took %d plans, of %v", what, plans[i], plans)
			}
		}
	}
	devices.Use(t, "native")
	for name := range varying {
		check(t, name, false)
		check(t, name, true)
	}
	// The other back ends are slow to compile or to run, so they get all the programs only when they are named.
	names := []string{"offset", "batch", "length", "height"}
	some := func(t *testing.T) {
		for _, name := range names[:len(devices.Sample(1, len(names)))] {
			check(t, name, true)
		}
	}
	devices.EachGPU(t, some)
	names = names[:1]
	devices.Each(t, some)
}

// A run that is resumed at the smaller last batch meets the two sizes in the other order.
func TestTwoSizesRoundAlikeInEitherOrder(t *testing.T) {
	devices.NeedSpeed(t)
	devices.Use(t, "cpu:21")
	one, _ := atSizes("batch", true, 700, 700, 300, 700, 300)
	devices.Use(t, "cpu:22")
	other, _ := atSizes("batch", true, 300, 700, 700, 300)
	expect.Close(t, "the full batch", one[3], other[2], 0)
	expect.Close(t, "the last batch", one[4], other[3], 0)
}

func TestMemoryIsFlatOverManySizes(t *testing.T) {
	devices.NeedSpeed(t)
	w := expect.Wave(0, 16, 16).Realize()
	step := jit.New(func(x *tensor.Tensor) *tensor.Tensor { return x.MatMul(w).Softmax(0).Sum() })
	held := func(from int) (objects int, bytes int64) {
		for n := from; n < from+1500; n++ {
			step(tensor.New(make([]float32, n*16), n, 16)).Item()
		}
		return enginetest.LiveObjects(), accel.Memory(device.Default()).InUse
	}
	objects, bytes := held(500)
	laterObjects, laterBytes := held(2000)
	if laterObjects > objects+objects/4 || laterBytes > bytes+64<<10 {
		t.Errorf("%d objects and %d bytes of tensors grew to %d and %d", objects, bytes, laterObjects, laterBytes)
	}
}
