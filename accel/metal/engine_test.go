package metal_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/accel/internal/gpu/gputest"
	"github.com/tinyrepl/tinyrepl/accel/metal"
	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/internal/testenv/standin"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// use makes a new device of the stand-in the default, with something failing from the start.
func use(t *testing.T, failing string) *gputest.Watch {
	path, name := standin.Metal.Path(t), fmt.Sprint("metal", rand.Int()) // the engine never forgets a device
	watch := gputest.NewWatch(t, path)
	watch.Fail(failing)
	accel.Register(name, func(int) (accel.Device, error) { return metal.BackEnd(path).Open(1) })
	devices.Use(t, name)
	return watch
}

func TestAFailureLosesOnlyWhatDependsOnIt(t *testing.T) {
	watch := use(t, "")
	x, row := tensor.New([]float32{1, 2, 3}).Realize(), tensor.New([]int64{1}).Realize()
	twice := func(x *tensor.Tensor) *tensor.Tensor { return x.CumSum(0).Mul(2) }
	before := twice(x).Realize()

	watch.Fail("work")
	lost := twice(x)
	expect.Error(t, "the GPU failed: refused", func() { lost.Realize() })
	watch.Fail("")

	for name, y := range map[string]*tensor.Tensor{
		"itself": lost, "what is computed from it": twice(lost), "what is partly written over": lost.Scatter(0, row, x.Narrow(0, 0, 1)),
	} {
		for range 2 {
			if err := tensor.Try(func() { y.Float32s() }); err == nil || !strings.Contains(err.Error(), "the GPU failed: refused") {
				t.Errorf("reading %s gives the error %v", name, err)
			}
		}
	}
	expect.Values(t, "an earlier result", before, 2, 6, 12)
	runtime.GC() // so that the lost memory is used again
	for range 8 {
		expect.Values(t, "a later result", twice(x).Realize(), 2, 6, 12)
		expect.Values(t, "new data", tensor.New([]float32{4, 5, 6}).Realize(), 4, 5, 6)
	}
}

func TestWhatAJITDerivesFromWeightsIsDerivedAgainAfterAFailure(t *testing.T) {
	watch := use(t, "")
	weights, x := tensor.Ones(2048).Realize(), tensor.Ones(2048).Realize()
	f := jit.New(func(x *tensor.Tensor) *tensor.Tensor { return x.Mul(weights.CumSum(0)).Max() })
	for range 3 {
		f(x).Realize()
	}
	weights.Assign(tensor.Ones(2048).Mul(2))
	weights.Realize()
	watch.Fail("work")
	expect.Error(t, "the GPU failed", func() { f(x).Item() })
	watch.Fail("")
	for range 3 {
		expect.Values(t, "the next result", f(x), 4096)
		runtime.GC()
	}
}

func TestIntermediatesMayPassTheLargestBuffer(t *testing.T) {
	use(t, "large buffers") // so that one holds 1 MiB
	compute := func(x *tensor.Tensor) float64 {
		a := x.CumSum(1) // each of these takes 600 KiB
		b := a.Flip(1).CumSum(1)
		c := b.Flip(1).CumSum(1)
		return c.Flip(1).Sub(b).Add(a).Max().Item()
	}
	x := tensor.New(slices.Repeat([]int64{1, 2, 3}, 100*256), 300, 256)
	if got, want := compute(x), compute(x.To("cpu")); got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestNoKernelHasMoreBuffersThanMetalAllows(t *testing.T) {
	use(t, "")
	sum := func(terms int, first, second float32) *tensor.Tensor {
		total := tensor.New([]float32{first, second}).Realize()
		for range terms - 1 {
			total = total.Add(tensor.New([]float32{first, second}).Realize())
		}
		return total
	}
	expect.Values(t, "a choice among 36 tensors", tensor.Where(sum(6, 1, -1).Gt(sum(6, 0, 0)), sum(12, 1, 2), sum(12, 3, 4)), 12, 48)
}
