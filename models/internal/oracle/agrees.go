package oracle

import (
	"math"
	"slices"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/internal/walk"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Recorded returns the "input", "output" or "gradient" tensors that record in testdata/tiny.py wrote beside a tiny model's folder.
func Recorded(t *testing.T, folder, kind string) state.Dict {
	t.Helper()
	d, err := state.Load(folder+".answers.safetensors", state.Prefix(kind))
	if err != nil && kind != "input" { // of which there may be none
		t.Fatal(err)
	}
	return d
}

// Agrees compares a model that was loaded from a folder with its library, in the outputs that run makes of the
// recorded inputs, and in the gradient of every parameter. It leaves the model in Float32, unfrozen and with gradients.
func Agrees(t *testing.T, folder string, model any, tolerance float64, run func(inputs state.Dict) (outputs state.Dict)) {
	t.Helper()
	nn.Cast(model, tensor.Float32)
	nn.Unfreeze(model)
	got, want := run(Recorded(t, folder, "input")), Recorded(t, folder, "output")
	if !slices.Equal(got.Names(), want.Names()) {
		t.Fatalf("%s: the outputs are %v, and the library's %v", folder, got.Names(), want.Names())
	}
	loss, results := tensor.Zeros(), []*tensor.Tensor(nil)
	for i, name := range got.Names() {
		y := got[name]
		if !slices.Equal(y.Shape(), want[name].Shape()) {
			t.Fatalf("%s: %s is %v, and the library's %v", folder, name, y.Shape(), want[name].Shape())
		}
		loss, results = loss.Add(y.Mul(expect.Wave(i, y.Shape()...).Cast(tensor.Float32)).Sum()), append(results, y)
	}
	loss.Backward()
	for _, p := range nn.Parameters(model) {
		if p.Grad() != nil {
			results = append(results, p.Grad())
		}
	}
	tensor.Realize(results...)
	for _, name := range got.Names() {
		expect.Close(t, folder+": "+name, got[name].Float64s(), want[name].Float64s(), tolerance)
	}
	compareGradients(t, folder, model, tolerance)
}

func compareGradients(t *testing.T, folder string, model any, tolerance float64) {
	t.Helper()
	wanted, largest := Recorded(t, folder, "gradient"), 0.0
	for _, digest := range wanted {
		largest = max(largest, digest.Float64s()[0])
	}
	if largest == 0 {
		t.Fatalf("%s: the library's gradients are all zero", folder)
	}
	compare := func(name string, p *tensor.Tensor, want []float64) {
		got := digest(p.Grad())
		for i := range got {
			// A gradient that should be zero, such as that of the keys' bias, is the rounding of larger numbers.
			if !(math.Abs(got[i]-want[i]) <= tolerance*(want[0]+largest/100)) {
				t.Errorf("%s: the gradient of %s has the digest %.6g, and the library's %.6g", folder, name, got, want)
				return
			}
		}
	}
	compared := map[*tensor.Tensor]bool{}
	for _, held := range walk.Find[tensor.Tensor](model) {
		if want := wanted[held.Name]; want != nil {
			compare(held.Name, held.Value, want.Float64s())
			compared[held.Value] = true
			delete(wanted, held.Name)
		}
	}
	for name, p := range nn.NamedParameters(model) {
		if !compared[p] {
			compare(name, p, digest(nil))
		}
	}
	if len(wanted) > 0 {
		t.Errorf("%s: the library has gradients for %v, which the model lacks", folder, wanted.Names())
	}
}

// digest returns the length of a gradient, and its products with four waves. nil is a gradient of zeros.
func digest(gradient *tensor.Tensor) []float64 {
	d := make([]float64, 5)
	if gradient == nil {
		return d
	}
	for i, g := range gradient.Float64s() {
		d[0] += g * g
		for phase, x := 1, float64(i); phase < len(d); phase++ {
			d[phase] += g * math.Sin(0.37*float64(phase)*x*x+x+float64(phase))
		}
	}
	d[0] = math.Sqrt(d[0])
	return d
}
