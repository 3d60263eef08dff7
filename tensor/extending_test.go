// These tests use the names that one needs for a layer, an optimizer or a data loader of one's own.
package tensor_test

import (
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/enginetest"
	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func TestAnOptimizerOfOnesOwn(t *testing.T) {
	for name, wrap := range enginetest.Modes {
		w, steps, idle, rules := enginetest.Weight(4), tensor.New(0), enginetest.Vector(7), 0
		step := wrap(func(_, _ *tensor.Tensor) *tensor.Tensor {
			w.SetGrad(nil)
			loss := w.Square().Sum()
			loss.Backward()
			tensor.Update("Descend", "descent", []*tensor.Tensor{w, steps, idle}, func() []*tensor.Tensor {
				rules++
				return []*tensor.Tensor{w.Sub(w.Grad().Mul(0.25)), steps.Add(1), nil}
			})
			return loss
		})
		for _, want := range []float64{16, 4, 1} {
			if loss := step(nil, nil); !loss.IsRealized() || loss.Item() != want {
				t.Errorf("%s: the loss is %v, want %v from the step's own plan", name, loss, want)
			}
		}
		expect.Values(t, name, tensor.Cat(0, w, steps.Reshape(1), idle), 0.5, 3, 7)
		if want := map[string]int{"plain": 3, "jitted": 1, "frozen": 1}[name]; rules != want || !w.IsLeaf() || !w.RequiresGrad() {
			t.Errorf("%s: the rule ran %d times, want %d; the weight is a leaf: %v", name, rules, want, w.IsLeaf())
		}
	}
}

func TestAnUpdateMustFitItsTensor(t *testing.T) {
	x := enginetest.Vector(1, 2)
	update := func(values ...*tensor.Tensor) func() {
		return func() { tensor.Update("Step", nil, []*tensor.Tensor{x}, func() []*tensor.Tensor { return values }) }
	}
	expect.Error(t, "Step: the rule returned 0 values for 1 tensors", update())
	expect.Error(t, "Step: the new value is float32 (3,), but its tensor is float32 (2,)", update(tensor.Ones(3)))
	expect.Error(t, "Step: a tensor or the rule is nil", func() { tensor.Update("Step", nil, []*tensor.Tensor{nil}, nil) })
	expect.Error(t, "WithUpdate: the new value is bool", func() {
		tensor.Ones(1).WithUpdate(x, func(old *tensor.Tensor) *tensor.Tensor { return old.Gt(0) }).Realize()
	})
	expect.Values(t, "the tensor", x, 1, 2)
}

func TestWithUpdateHappensOnce(t *testing.T) {
	count := tensor.New(0)
	counted := func() *tensor.Tensor {
		return tensor.Ones(2).WithUpdate(count, func(old *tensor.Tensor) *tensor.Tensor { return old.Add(1) })
	}
	y := counted()
	expect.Values(t, "the value", y.Add(y), 2, 2)
	expect.Values(t, "the value again", y, 1, 1)
	counted()
	expect.Values(t, "the count", count, 2)
}

func TestConvertKeepsWhatATensorIs(t *testing.T) {
	wide := func(x *tensor.Tensor) *tensor.Tensor { return x.Cast(tensor.Float64) }
	w := enginetest.Weight(3)
	w.Square().Convert(wide).Backward()
	before := w.Version()
	if w.Realize().Version() != before || w.Convert(wide).Version() == before {
		t.Error("the version should change with the value alone")
	}
	if !w.IsLeaf() || !w.RequiresGrad() || w.Grad().DType() != tensor.Float64 {
		t.Errorf("the weight is %v, and its gradient %v", w, w.Grad())
	}
	expect.Values(t, "the gradient", w.Grad(), 6)
	w.SetGrad(nil)
	if w.Convert(func(x *tensor.Tensor) *tensor.Tensor { return x.Cast(tensor.Int8) }); w.RequiresGrad() || !w.IsParameter() {
		t.Error("integers should be a frozen parameter")
	}
}

func TestRetainStoresWhatLiesOnTheWay(t *testing.T) {
	x := expect.Wave(0, 5)
	retained, other := x.Exp().Retain(), x.Sin()
	if retained.Add(other).Realize(); !retained.IsRealized() || other.IsRealized() {
		t.Errorf("stored: the retained tensor %v, the other %v", retained.IsRealized(), other.IsRealized())
	}
}

func TestMemoizeRunsOnceForEachKey(t *testing.T) {
	type scaling struct{ by float64 }
	by, builds := 0.0, 0
	scale := jit.New(func(x *tensor.Tensor) *tensor.Tensor {
		return tensor.Memoize(scaling{by}, func() []*tensor.Tensor {
			builds++
			return []*tensor.Tensor{x.Mul(by)}
		}, x, nil)[0]
	})
	for i, factor := range []float64{2, 2, 3, 2, 3} {
		by = factor
		expect.Values(t, "the product", scale(enginetest.Vector(float32(i))), factor*float64(i))
	}
	if builds != 2 {
		t.Errorf("two keys took %d builds", builds)
	}
}

func TestKeysFollowTheRandomState(t *testing.T) {
	seed, drawn := tensor.RandomState()
	key, x := tensor.DrawKey(), tensor.Rand(1).Item()
	tensor.SetRandomState(seed, drawn)
	if tensor.DrawKey() != key || tensor.Rand(1).Item() != x || tensor.DrawKey() == key || key.FoldIn(0) == key.FoldIn(1) {
		t.Error("keys should repeat with the state, and only then")
	}
	expect.Error(t, "DrawKey: cannot draw a key inside a jitted function", func() { jit.New(tensor.DrawKey)() })
}

func TestReshardKeepsGroupsWhole(t *testing.T) {
	want := tensor.Sharding{Devices: "cpu,cpu:1", Axis: 1, Groups: 3}
	x := tensor.Arange(6).Reshape(1, 6).Reshard(want)
	if got := x.Sharding(); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	expect.Values(t, "the elements", x, 0, 1, 2, 3, 4, 5)
	expect.Error(t, "Reshard: axis 1 of shape (1, 6) is not 4 equal groups", func() { x.Reshard(tensor.Sharding{Devices: want.Devices, Axis: 1, Groups: 4}) })
}

func TestWhatAModelKnowsOfATensor(t *testing.T) {
	w := enginetest.Weight(1)
	if copied := state.Of(map[string]*tensor.Tensor{"w": w})["w"]; !copied.IsSnapshot() || w.IsSnapshot() || w.Exp().IsLeaf() || w.Exp().IsParameter() {
		t.Error("a parameter, its snapshot and its result are mixed up")
	}
	hidden := enginetest.Weight(2)
	step := func() {
		y := w.Mul(hidden)
		tensor.RegisterClosure(y, w)
		y.Backward()
		tensor.Update("Step", nil, []*tensor.Tensor{w}, func() []*tensor.Tensor { return []*tensor.Tensor{nil} })
	}
	expect.Error(t, "Register: a tensor is nil", func() { tensor.Register([]*tensor.Tensor{nil}, false) })
	tensor.Register([]*tensor.Tensor{w}, true)
	expect.Error(t, "would not be trained", step)
	tensor.Register([]*tensor.Tensor{hidden}, false)
	step()
}

func TestAFrozenFunctionFollowsASwitchAndAReset(t *testing.T) {
	var doubling tensor.Switch
	offset := 0
	fn := jit.New(func(x *tensor.Tensor) *tensor.Tensor {
		if !jit.Tracing() {
			t.Error("it is not being traced")
		}
		if doubling.On() {
			x = x.Mul(2)
		}
		return x.Add(offset)
	}, jit.Frozen())
	x := enginetest.Vector(3)
	expect.Values(t, "off", fn(x), 3)
	doubling.Set(true)
	expect.Values(t, "on", fn(x), 6)
	offset = 1
	expect.Values(t, "with another Go value", fn(x), 6)
	jit.Reset()
	expect.Values(t, "after a reset", fn(x), 7)
}

func TestErrorsOfOnesOwn(t *testing.T) {
	x := tensor.Zeros(2, 3)
	expect.Error(t, "Mix: shape (2, 3) has 6 elements on "+tensor.DefaultDevice(), func() {
		panic(tensor.Errorf("Mix", "shape %s has %d elements on %s", tensor.Shape(x.Shape()), tensor.Shape(x.Shape()).Size(), x.Device()))
	})
}
