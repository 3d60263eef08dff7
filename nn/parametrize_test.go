package nn_test

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// trainer returns a step of two passes, as in train_parametrized of testdata/record_layers.py.
func trainer(l nn.Layer, seed *tensor.Tensor) func(a, b *tensor.Tensor) *tensor.Tensor {
	opt := optim.NewSGD(nn.Parameters(l), 0.05)
	return func(a, b *tensor.Tensor) *tensor.Tensor {
		opt.ZeroGrad()
		y := l.Forward(a).Sub(l.Forward(b))
		y.Mul(seed).Sum().Backward()
		opt.Step()
		return y
	}
}

func TestParametrizationsAgreeWithPyTorch(t *testing.T) {
	recorded := expect.Recorded[recording](t, "parametrized.json")
	for name, build := range map[string]func() nn.Layer{
		"spectral Linear":               func() nn.Layer { return nn.NewLinear(5, 3).SpectralNorm() },
		"spectral Conv2d":               func() nn.Layer { return nn.NewConv2d(2, 3, 2).SpectralNorm(nn.PowerIterations(2)) },
		"spectral ConvTranspose1d":      func() nn.Layer { return nn.NewConvTranspose1d(2, 3, 2).SpectralNorm() },
		"weight-normed Linear":          func() nn.Layer { return nn.NewLinear(5, 3).WeightNorm(nn.Dim(-1)) },
		"weight-normed Conv1d":          func() nn.Layer { return nn.NewConv1d(2, 3, 2).WeightNorm(nn.Dim(2)) },
		"weight-normed ConvTranspose2d": func() nn.Layer { return nn.NewConvTranspose2d(2, 3, 2).WeightNorm() },
	} {
		t.Run(name, func(t *testing.T) {
			want, l := recorded[name], build()
			input := func(phase int) *tensor.Tensor { return expect.Wave(phase, want.Inputs[0]...) }
			check := func(name string, got *tensor.Tensor) {
				t.Helper()
				expect.Close(t, name, got.Float64s(), want.Answers[name].Data, 2e-5)
			}
			weights, seed := state.Dict{}, expect.Wave(20, want.Answers["output 0"].Shape...)
			for i, name := range slices.Sorted(maps.Keys(want.State)) {
				weights[name] = expect.Wave(i, want.State[name]...)
			}
			if err := state.Apply(l, weights); err != nil {
				t.Fatal(err)
			}
			check("output 0", trainer(l, seed)(input(10), input(15)))

			path, resumed := filepath.Join(t.TempDir(), "run"), build()
			if err := (&state.Checkpoint{Model: l}).Save(path); err != nil {
				t.Fatal(err)
			}
			if err := (&state.Checkpoint{Model: resumed}).Restore(path); err != nil {
				t.Fatal(err)
			}
			step := jit.New(trainer(resumed, seed), jit.Frozen())
			for i := 1; i < 3; i++ {
				check(fmt.Sprint("output ", i), step(input(10+i), input(15+i)))
			}
			nn.Eval(resumed)
			check("evaluated", resumed.Forward(input(10)))
			for name, x := range named(resumed) {
				check(name, x)
			}
			nn.Train(resumed)
			nn.RemoveParametrizations(resumed)
			check("removed", nn.NamedParameters(resumed)["weight"])
		})
	}
}

func TestParametrizationsStartFromTheWeight(t *testing.T) {
	tensor.Seed(1)
	weight := func() *tensor.Tensor { return tensor.New([][]float32{{0, 4, 0}, {1, 0, 0}}).SetRequiresGrad(true) }
	expect.Values(t, "over the singular value", nn.WeightOf((&nn.Linear{Weight: weight()}).SpectralNorm()), 0, 1, 0, 0.25, 0, 0)
	l := (&nn.Linear{Weight: weight()}).WeightNorm(nn.Dim(-2))
	expect.Values(t, "the same", nn.WeightOf(l), 0, 4, 0, 1, 0, 0)
	expect.Values(t, "the lengths", nn.NamedParameters(l)["parametrizations.weight.original0"], 4, 1)
}

func TestRemovalKeepsTheParameterUnlessItIsTied(t *testing.T) {
	own, tied := tensor.New([][]float32{{4}}).SetRequiresGrad(true), tensor.New([][]float32{{4}}).SetRequiresGrad(true)
	layers := []*nn.Linear{(&nn.Linear{Weight: own}).SpectralNorm(), (&nn.Linear{Weight: tied}).SpectralNorm(), {Weight: tied}}
	nn.RemoveParametrizations(layers)
	expect.Values(t, "the weights", tensor.Cat(0, own, layers[1].Weight, tied), 1, 1, 4)
	if params := nn.Parameters(layers); len(params) != 3 || params[0] != own {
		t.Errorf("the parameters are\n%s", nn.Summary(layers))
	}
}

func TestParametrizationMisuse(t *testing.T) {
	l, adapted, given := nn.NewLinear(32, 2).WeightNorm(), nn.NewLinear(2, 2), nn.NewLinear(2, 2).WeightNorm()
	nn.AddLoRA(adapted, 1, 1)
	given.Weight = tensor.Eye(2)
	for text, fn := range map[string]func(){
		"a SpectralNorm already":        func() { l.SpectralNorm() },
		"AddLoRA: a Linear layer has":   func() { nn.AddLoRA(l, 1, 1) },
		"Quantize: a Linear layer has":  func() { nn.Quantize(l, 8) },
		"MergeLoRA first":               func() { adapted.WeightNorm() },
		"has no axis 2":                 func() { nn.NewLinear(2, 2).SpectralNorm(nn.Dim(2)) },
		"1 power iteration or more":     func() { nn.NewLinear(2, 2).SpectralNorm(nn.PowerIterations(0)) },
		"no layer of the *nn.Linear":    func() { nn.RemoveParametrizations(adapted) },
		"which it would not use":        func() { given.Forward(tensor.Ones(2)) },
		"linear or convolutional layer": func() { nn.WeightOf(nn.NewDropout(0)) },
	} {
		expect.Error(t, text, fn)
	}
}
