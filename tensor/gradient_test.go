package tensor

import "testing"

func parameter(values ...float32) *Tensor { return New(values).SetRequiresGrad(true) }

func TestBackwardAccumulates(t *testing.T) {
	x := parameter(1, 2)
	if x.Grad() != nil {
		t.Fatal("there is a gradient before Backward")
	}
	x.Square().Sum().Backward()
	first := x.Grad()
	x.Sum().Backward()
	equal(t, x.Grad().Float32s(), 3, 5)
	equal(t, first.Float32s(), 2, 4)

	x.SetGrad(New([]float32{10, 20}))
	x.Sum().Backward()
	equal(t, x.Grad().Float32s(), 11, 21)
	if x.SetGrad(nil); x.Grad() != nil {
		t.Error("SetGrad(nil) left a gradient")
	}
}

func TestGradientsNest(t *testing.T) {
	x := parameter(2)
	y := x.Pow(4)
	for _, want := range []float32{32, 48, 48, 24, 0, 0} {
		y = Gradient(y, x)[0]
		equal(t, y.Float32s(), want)
	}
	if x.Grad() != nil {
		t.Error("Gradient changed Grad")
	}
}

func TestVJP(t *testing.T) {
	x, unused := parameter(1, 2), parameter(3)
	h := x.Mul(3)
	grads := VJP(h.Square(), New([]float32{1, -1}), x, h, unused)
	equal(t, grads[0].Float32s(), 18, -36)
	equal(t, grads[1].Float32s(), 6, -12)
	equal(t, grads[2].Float32s(), 0)
}

func TestNoGrad(t *testing.T) {
	x := parameter(1)
	y := x.Square()
	NoGrad(func() {
		equal(t, []bool{x.RequiresGrad(), x.Square().RequiresGrad()}, true, false)
		failsWith(t, "Backward: cannot differentiate inside NoGrad", y.Backward)
	})
	equal(t, []bool{x.Square().RequiresGrad(), x.SetRequiresGrad(false).Square().RequiresGrad()}, true, false)
}

func TestCustomRuleSeesTheInputsAsTheyWere(t *testing.T) {
	w := parameter(3)
	x := w.Mul(1)
	y := x.Floor().WithGradient(func(g, out *Tensor, in []*Tensor) []*Tensor { return []*Tensor{g.Mul(in[0]).Add(out)} }, x)
	x.Assign(New(100))
	y.Backward()
	equal(t, w.Grad().Float32s(), 6)
}

func TestCustomRuleIsChecked(t *testing.T) {
	x := parameter(1, 2)
	returning := func(grads ...*Tensor) *Tensor {
		return x.Sum().WithGradient(func(_, _ *Tensor, _ []*Tensor) []*Tensor { return grads }, x)
	}
	failsWith(t, "WithGradient: the rule returned 0 gradients for 1 inputs", returning().Backward)
	failsWith(t, "WithGradient: the gradient is float32 (), but its tensor is float32 (2,)", returning(Ones()).Backward)
	equal(t, Gradient(returning(nil), x)[0].Float32s(), 0, 0)
}
