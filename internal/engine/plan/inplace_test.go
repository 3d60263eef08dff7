package plan_test

import (
	"math"
	"slices"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
	"github.com/tinyrepl/tinyrepl/internal/testenv/enginetest"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func trainer(model nn.Layer, x *tensor.Tensor) func() {
	opt := optim.NewAdam(nn.Parameters(model), 0.01)
	return func() {
		opt.ZeroGrad()
		model.Forward(x).Sub(1).Square().Mean().Backward()
		opt.Step()
	}
}

// Odd sizes make the last tile of a kernel overlap the one before, which must not update a weight twice.
func TestAStepInPlaceGivesWhatAPlainOneDoes(t *testing.T) {
	devices.Each(t, func(t *testing.T) {
		for _, width := range []int{32, 37} {
			var models [2]nn.Layer
			for i := range models {
				tensor.Seed(1)
				models[i] = nn.Sequential{nn.NewLinear(width, 53), nn.Tanh(), nn.NewLinear(53, width), nn.Tanh(), nn.NewLinear(width, width)}
				step := trainer(models[i], tensor.Randn(9, width).Realize())
				if i == 1 {
					step = jit.New(step)
				}
				for range 4 {
					step()
				}
			}
			for i, w := range nn.Parameters(models[0]) {
				if miss := w.Sub(nn.Parameters(models[1])[i]).Abs().Max().Item(); !(miss < 1e-4) {
					t.Errorf("at width %d, parameter %d is off by %v", width, i, miss)
				}
			}
		}
	})
}

func TestAnOptimizersStateIsHeldOnce(t *testing.T) {
	m := enginetest.NewMeter(t, 1<<30)
	model := nn.NewLinear(512, 509)
	nn.To(model, m.Name)
	step := jit.New(trainer(model, tensor.Randn(8, 512).To(m.Name).Realize()))
	step()
	step()
	accel.Trim(m.Name)
	if step(); m.Held > 5*mebibyte+mebibyte/2 {
		t.Errorf("%d bytes are held for a weight of one MiB, its packed copy, its gradient and Adam's two moments", m.Held)
	}
}

func TestAValueThatIsReadOutOfPlaceIsNotOverwritten(t *testing.T) {
	for name, next := range map[string]func(x *tensor.Tensor) *tensor.Tensor{
		"transposed": func(x *tensor.Tensor) *tensor.Tensor { return x.Add(x.T()) },
		"shifted":    func(x *tensor.Tensor) *tensor.Tensor { return x.Sub(x.Flip(0)).Add(x) },
		"summed":     func(x *tensor.Tensor) *tensor.Tensor { return x.Add(x.MatMul(x).Sign()) },
		"by rows":    func(x *tensor.Tensor) *tensor.Tensor { return x.Sub(x.MaxKeep(1)).Neg() },
	} {
		want := tensor.Arange(40*40).Mod(7).Cast(tensor.Float32).Reshape(40, 40).Realize()
		x := want.Add(0).Realize()
		step := jit.New(func() { x.Assign(next(x)) })
		for range 4 {
			step()
			want = next(want).Realize()
		}
		if miss := x.Sub(want).Abs().Max().Item(); miss != 0 {
			t.Errorf("%s: off by %v", name, miss)
		}
	}
}

// A NaN that a mask hides makes a kernel do its stores again, the slow way. It must not read what it has stored.
func TestAnUpdateThatFallsBackIsMadeOnce(t *testing.T) {
	const length, width = 64, 300
	devices.Use(t, "cuda-standin")
	values := slices.Repeat([]float32{1}, length*width)
	values[(length-1)*width] = float32(math.NaN())
	q, v := tensor.Ones(1, 1, length, 8).Realize(), tensor.New(values, 1, 1, length, width).Realize()
	total := tensor.Zeros(1, 1, length, width).Realize()
	step := jit.New(func(q, v *tensor.Tensor) { total.Assign(total.Add(tensor.Attention(q, q, v, tensor.Causal()))) })
	for range 2 {
		step(q, v)
	}
	for i, x := range total.Float64s()[:(length-1)*width] {
		if !(math.Abs(x-2) < 1e-4) {
			t.Fatalf("element %d is %v, want 2", i, x)
		}
	}
}
