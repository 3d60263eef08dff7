package distributions_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/tinyrepl/tinyrepl/distributions"
	"github.com/tinyrepl/tinyrepl/tensor"
)

type (
	T = *tensor.Tensor
	D = *distributions.Distribution
)

func one(fn func(a any) D) func([]T) D    { return func(p []T) D { return fn(p[0]) } }
func two(fn func(a, b any) D) func([]T) D { return func(p []T) D { return fn(p[0], p[1]) } }

func diagonal(loc, scale any) D {
	return distributions.Independent(distributions.Normal(loc, scale), 1)
}

// builders has the families of testdata/record.py.
var builders = map[string]func(p []T) D{
	"Normal": two(distributions.Normal), "LogNormal": two(distributions.LogNormal), "Uniform": two(distributions.Uniform),
	"Exponential": one(distributions.Exponential), "Laplace": two(distributions.Laplace), "Gamma": two(distributions.Gamma),
	"Beta": two(distributions.Beta), "Dirichlet": one(distributions.Dirichlet), "Poisson": one(distributions.Poisson),
	"Bernoulli": one(distributions.Bernoulli), "BernoulliLogits": one(distributions.BernoulliLogits),
	"Categorical": one(distributions.Categorical), "CategoricalLogits": one(distributions.CategoricalLogits),
	"Diagonal":                    two(diagonal),
	"StudentT":                    func(p []T) D { return distributions.StudentT(p[0], p[1], p[2]) },
	"Pareto":                      func(p []T) D { return distributions.Transformed(distributions.Exponential(p[0]), distributions.Exp()) },
	"MultivariateNormal":          func(p []T) D { return distributions.MultivariateNormal(p[0], p[1].Add(p[1].T()).Div(2)) },
	"MultivariateNormalPrecision": func(p []T) D { return distributions.MultivariateNormalPrecision(p[0], p[1].Add(p[1].T()).Div(2)) },
	"MultivariateNormalTril":      two(distributions.MultivariateNormalTril),
	"Logistic": func(p []T) D {
		return distributions.Transformed(distributions.Laplace(p[0], p[1]), distributions.Sigmoid())
	},
	"Squashed": func(p []T) D {
		return distributions.Transformed(diagonal(p[0], p[1]), distributions.Tanh(), distributions.Affine(0.5, -2))
	},
}

type array struct {
	Shape []int
	Data  []string
}

func (a array) values() []float64 {
	values := make([]float64, len(a.Data))
	for i, text := range a.Data {
		var err error
		if values[i], err = strconv.ParseFloat(text, 64); err != nil {
			panic(err)
		}
	}
	return values
}

func (a array) leaf(dtype tensor.DType) T {
	return tensor.NewAs(dtype, a.values()).Reshape(a.Shape...).Realize().SetRequiresGrad(true)
}

// A record is a distribution, and PyTorch's answers. Each is a result followed by its gradients, or nil if PyTorch has none.
type record struct {
	Name         string
	Parameters   []array
	Value        array
	Batch, Event []int
	Results      map[string][]array
	KL           [][]array // to each record
}

func (r record) build(dtype tensor.DType) (d D, parameters []T) {
	for _, a := range r.Parameters {
		parameters = append(parameters, a.leaf(dtype))
	}
	return builders[r.Name](parameters), parameters
}

func records(t *testing.T) (all []record) {
	data, err := os.ReadFile("testdata/answers.json.gz")
	must(t, err)
	r, err := gzip.NewReader(bytes.NewReader(data))
	must(t, err)
	must(t, json.NewDecoder(r).Decode(&all))
	return all
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// compare checks y, and if it is finite, the gradients of a weighted sum of it.
func compare(t *testing.T, name string, y T, inputs []T, want []array) {
	t.Helper()
	tolerance := map[tensor.DType]float64{tensor.Float32: 5e-5, tensor.Float64: 1e-7}[inputs[0].DType()]
	got := []T{y}
	if len(want) > 1 && !slices.ContainsFunc(want[0].values(), func(x float64) bool { return math.IsNaN(x - x) }) {
		got = append(got, tensor.VJP(y, tensor.Arange(1, y.Size()+1).Cast(y.DType()).Reshape(y.Shape()...), inputs...)...)
	}
	tensor.Realize(got...)
	for i, g := range got {
		same := slices.EqualFunc(g.Float64s(), want[i].values(), func(ours, theirs float64) bool {
			if math.IsNaN(theirs - theirs) {
				return i > 0 || ours == theirs || math.IsNaN(ours) && math.IsNaN(theirs)
			}
			return math.Abs(ours-theirs) <= tolerance*max(1, math.Abs(theirs))
		})
		if !same || !slices.Equal(g.Shape(), want[i].Shape) || g.DType() != inputs[0].DType() {
			t.Errorf("%s, array %d: got %v %v %v, want %v", name, i, g.DType(), g.Shape(), g.Float64s(), want[i])
		}
	}
}

func TestFormulasAgreeWithPyTorch(t *testing.T) {
	for i, r := range records(t) {
		for _, dtype := range []tensor.DType{tensor.Float32, tensor.Float64} {
			if dtype == tensor.Float32 && (r.Name == "Bernoulli" || r.Name == "Categorical") && slices.Contains(r.Parameters[0].values(), 0) {
				continue // the logarithm of a chance of 0 depends on the type
			}
			d, parameters := r.build(dtype)
			name, value := fmt.Sprint(i, " ", r.Name, " ", dtype), r.Value.leaf(dtype)
			if !slices.Equal(d.BatchShape(), r.Batch) || !slices.Equal(d.EventShape(), r.Event) {
				t.Errorf("%s: got %v, want %v and %v", name, d, r.Batch, r.Event)
			}
			compare(t, name+" LogProb", d.LogProb(value), append(slices.Clip(parameters), value), r.Results["LogProb"])
			for method, fn := range map[string]func() T{"Entropy": d.Entropy, "Mean": d.Mean, "Variance": d.Variance} {
				if want := r.Results[method]; want != nil {
					compare(t, name+" "+method, fn(), parameters, want)
				} else if r.Name != "Poisson" && tensor.Try(func() { fn() }) == nil {
					t.Errorf("%s has a %s", name, method)
				}
			}
		}
	}
}

func TestKLAgreesWithPyTorch(t *testing.T) {
	all := records(t)
	for i, r := range all {
		for j, want := range r.KL {
			p, ofP := r.build(tensor.Float64)
			q, ofQ := all[j].build(tensor.Float64)
			name := fmt.Sprintf("KL(%d %s, %d %s)", i, r.Name, j, all[j].Name)
			var y T
			switch err := tensor.Try(func() { y = distributions.KL(p, q) }); {
			case i == j && err == nil:
				if !y.AllClose(0, 0, 1e-12) {
					t.Errorf("%s is %v", name, y)
				}
			case (err == nil) != (want != nil):
				t.Errorf("%s: our error is %v, and PyTorch has %v", name, err, want)
			case err == nil:
				compare(t, name, y.Expand(2, 3), slices.Concat(ofP, ofQ), want)
			}
		}
	}
}
