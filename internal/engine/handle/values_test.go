package handle_test

import (
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/enginetest"
	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

type tensors = []*tensor.Tensor

func TestAssignChangesOneHandle(t *testing.T) {
	for _, realized := range []bool{false, true} {
		x, twin := tensor.Ones(2), tensor.Ones(2)
		view, same, detached, earlier := x.Narrow(0, 0, 1), x.Reshape(2), x.Detach(), x.Mul(3)
		if realized {
			tensor.Realize(x, twin, view, same, detached)
		}
		x.Assign(x.Add(4))
		expect.Values(t, "x", x, 5, 5)
		expect.Values(t, "the others", tensor.Cat(0, twin, view, same, detached, earlier), 1, 1, 1, 1, 1, 1, 1, 3, 3)
		same.Assign(tensor.Zeros(2)).Realize()
		expect.Values(t, "x after an Assign to its view", x, 5, 5)
	}
}

func TestAssignTakesTheValueOfThatMoment(t *testing.T) {
	a, b := enginetest.Vector(1, 2), enginetest.Vector(3, 4)
	old := a.Detach()
	a.Assign(b)
	b.Assign(old.Flip(0))
	expect.Values(t, "a and b", tensor.Cat(0, a, b), 3, 4, 2, 1)
}

func TestAssignDetachesAndKeepsTheForm(t *testing.T) {
	source := enginetest.Weight(2)
	w, plain := tensor.NewAs(tensor.Float64, []int{0, 0}).To("cpu:1").SetRequiresGrad(true), enginetest.Vector(0)
	w.Assign(source.Mul(3))
	tensor.NoGrad(func() { plain.Assign(source) })
	if w.DType() != tensor.Float64 || w.Device() != "cpu:1" || !w.RequiresGrad() || plain.RequiresGrad() {
		t.Errorf("w is %v on %s; requiring gradients: w %v, plain %v", w.DType(), w.Device(), w.RequiresGrad(), plain.RequiresGrad())
	}
	w.Square().Sum().Backward()
	expect.Values(t, "the gradient", w.Grad(), 12, 12)
	if source.Grad() != nil {
		t.Error("a gradient went through Assign")
	}
	expect.Error(t, "Assign", func() { plain.Assign(enginetest.Vector(1, 2)) })
}

func TestAssignMakesNoParameterOfAResult(t *testing.T) {
	for name, wrap := range enginetest.Modes {
		loss := enginetest.Weight(2).Square()
		wrap(func(x, y *tensor.Tensor) *tensor.Tensor { return x.Assign(x.Add(y)) })(loss, enginetest.Vector(1))
		expect.Values(t, name, loss, 5)
		expect.Error(t, "no gradient passes through Assign", loss.Backward)
	}
	model := map[string]*tensor.Tensor{"last": enginetest.Weight(2).Square()}
	if err := state.Apply(model, state.Dict{"last": enginetest.Vector(1)}); err != nil || model["last"].RequiresGrad() {
		t.Errorf("loading a result gave %v and the error %v", model, err)
	}
}

func TestWhatIsReadAfterStepIsOfTheOldWeights(t *testing.T) {
	w := enginetest.Weight(1, 2)
	opt, logits := optim.NewSGD(tensors{w}, 1), w.Mul(2)
	logits.Square().Sum().Backward()
	opt.Step()
	expect.Values(t, "the weights", w, -7, -14)
	expect.Values(t, "the logits", logits, 2, 4)
	expect.Values(t, "the gradient", w.Grad(), 8, 16)
}

func TestDataIsCopiedInAndOut(t *testing.T) {
	data := []float32{1, 2}
	x := tensor.New(data)
	data[0] = 9
	x.Float32s()[1] = 9
	expect.Values(t, "x", x, 1, 2)
}

func TestNothingRunsUntilItIsRead(t *testing.T) {
	var loss *tensor.Tensor
	w := enginetest.Weight(1, 2).Realize()
	if work := expect.Work(func() {
		loss = w.Mul(tensor.Rand(2)).Sum()
		loss.Backward()
		w.Assign(w.Sub(w.Grad()))
	}); work.Runs != 0 {
		t.Errorf("building a graph did %+v", work)
	}
	if work := expect.Work(func() { loss.Item() }); work.Runs == 0 {
		t.Error("reading ran nothing")
	}
}

func TestMistakesFailAtTheCall(t *testing.T) {
	x := tensor.Zeros(2, 3)
	expect.Error(t, "MatMul: shapes (2, 3) and (2, 3)", func() { x.MatMul(x) })
	expect.Error(t, "cpu:1", func() { x.Add(x.To("cpu:1")) })
	expect.Error(t, "float32", func() { x.And(x) })
	if tensor.SetDefaultDevice("abacus") == nil {
		t.Error("there is no such device")
	}
}

func TestFailuresAtRealizationAreErrors(t *testing.T) {
	picked := enginetest.Vector(1, 2).Gather(0, tensor.New([]int{1 << 40}))
	for range 2 {
		expect.Error(t, "index 1099511627776 is out of range", func() { picked.Realize() })
	}
	expect.Error(t, "4 TiB", func() { tensor.Ones(1<<20, 1<<20).Realize() })
	expect.Values(t, "afterwards", enginetest.Vector(1, 2).Gather(0, tensor.New([]int{1})), 2)
}

func TestAGraphMayBeOfAnyDepth(t *testing.T) {
	w := enginetest.Weight(1)
	y := w
	for range 100_000 {
		y = y.Reshape(1) // a new name each time
	}
	y.Mul(3).Backward()
	expect.Values(t, "the gradient", w.Grad(), 3)
	expect.Values(t, "the value", y, 1)
}

func TestReadingAPartStoresTheSumsUnderIt(t *testing.T) {
	for name, part := range map[string]func(x *tensor.Tensor) *tensor.Tensor{
		"a slice":  func(x *tensor.Tensor) *tensor.Tensor { return x.Index(0, 1) },
		"a gather": func(x *tensor.Tensor) *tensor.Tensor { return x.Index(tensor.New([]int{0})) },
		"a pool":   func(x *tensor.Tensor) *tensor.Tensor { return x.MaxPool2d(2) },
	} {
		sums := expect.Wave(0, 1, 4, 4, 30).Sum(-1)
		part(sums.Tanh()).Float64s()
		if work := expect.Work(func() { sums.Realize() }); work.Runs != 0 {
			t.Errorf("after reading %s, they could come out otherwise", name)
		}
	}
}
