package handle_test

import (
	"iter"
	"slices"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/enginetest"
	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func TestGradientsNest(t *testing.T) {
	x := enginetest.Weight(2)
	first := tensor.Gradient(x.Mul(x).Mul(x), x)[0]
	second := tensor.Gradient(first, x)[0]
	expect.Values(t, "the derivatives of a cube", tensor.Cat(0, first, second), 12, 12)
	second.Backward()
	expect.Values(t, "the third", x.Grad(), 6)
}

func TestGradientsBelongToHandles(t *testing.T) {
	shared := tensor.Ones(1)
	a, b := shared.Detach().SetRequiresGrad(true), shared.Detach().SetRequiresGrad(true)
	alias := a.Reshape(1)
	y := a.Mul(2).Add(b.Mul(3)).Add(alias.Mul(10))
	expect.Values(t, "of a and its alias", tensor.Cat(0, tensor.Gradient(y, a, alias)...), 12, 10)
	y.Backward()
	expect.Values(t, "of a and b", tensor.Cat(0, a.Grad(), b.Grad()), 12, 3)
	if shared.RequiresGrad() || shared.Grad() != nil || alias.Grad() != nil {
		t.Error("a gradient arrived at another handle")
	}
}

func TestAHandleGathersTheGradientsOfAllItsForms(t *testing.T) {
	w := enginetest.Weight(2)
	before := w.Square()
	y := before.Add(w.SetRequiresGrad(false).SetRequiresGrad(true).Mul(10))
	expect.Values(t, "Gradient", tensor.Gradient(y, w)[0], 14)
	y.Backward()
	expect.Values(t, "Grad", w.Grad(), 14)
}

func TestHistoryOutlivesRealization(t *testing.T) {
	w := enginetest.Weight(1, 2).Realize()
	hidden := w.Mul(3).Realize()
	loss := hidden.Square().Sum()
	expect.Values(t, "the loss", loss, 45)
	loss.Backward()
	expect.Values(t, "the gradient", w.Grad(), 18, 36)
	loss.Backward()
	expect.Values(t, "twice", w.Grad(), 36, 72)
}

func TestAWeightFrozenSinceTheForwardPassGetsNoGradient(t *testing.T) {
	w := enginetest.Weight(1)
	loss := w.Mul(2)
	w.SetRequiresGrad(false)
	if loss.Backward(); w.Grad() != nil {
		t.Error("it got one")
	}
}

func TestNoGradRecordsNothingAndEnds(t *testing.T) {
	w := enginetest.Weight(1)
	var inside *tensor.Tensor
	expect.Error(t, "Dim", func() {
		tensor.NoGrad(func() {
			tensor.NoGrad(func() {})
			inside = w.Mul(2)
			w.Assign(inside)
			w.Dim(5)
		})
	})
	if inside.RequiresGrad() || !w.Mul(2).RequiresGrad() {
		t.Errorf("history inside: %v; after a panic: %v", inside.RequiresGrad(), w.Mul(2).RequiresGrad())
	}
}

func TestNoGradMayPullFromAnIterator(t *testing.T) {
	next, stop := iter.Pull(slices.Values(tensors{enginetest.Weight(1)}))
	defer stop()
	tensor.NoGrad(func() {
		if w, _ := next(); w.Mul(2).RequiresGrad() {
			t.Error("the scope was lost")
		}
	})
}
