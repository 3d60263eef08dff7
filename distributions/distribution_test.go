package distributions_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/distributions"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func vector(values ...float64) T { return tensor.New(values) }

func failsWith(t *testing.T, want string, fn func()) {
	t.Helper()
	if err := tensor.Try(fn); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

func TestMistakesPanicAtTheCall(t *testing.T) {
	normal, coin := distributions.Normal(vector(0, 0), 1), distributions.Bernoulli(0.5)
	for want, fn := range map[string]func(){
		"Normal: scale must be above 0, but is 0":   func() { distributions.Normal(0, 0) },
		"scale must be above 0, but is 1e-60":       func() { distributions.Normal(0, 1e-60) },
		"Normal: loc is nil":                        func() { distributions.Normal(T(nil), 1) },
		"scale has shape (3,), which does not":      func() { distributions.Normal(vector(0, 0), vector(1, 1, 1)) },
		"parameters are on cpu and on cpu:1":        func() { distributions.Normal(vector(0).To("cpu"), vector(1).To("cpu:1")) },
		"low must be below high, but they are 1":    func() { distributions.Uniform(1, 1) },
		"probs must be a vector":                    func() { distributions.Categorical(0.5) },
		"not shape (2, 0)":                          func() { distributions.Dirichlet(tensor.Ones(2, 0)) },
		"a value of shape (3,) does not fit Normal": func() { normal.LogProb(vector(1, 2, 3)) },
		"shape () does not fit Independent Normal":  func() { distributions.Independent(normal, 1).LogProb(0) },
		"cannot draw a shape of (-1,)":              func() { normal.Sample(-1) },
		"Bernoulli, which is discrete":              func() { coin.RSample() },
		"has shape (3, 3), but loc has 2":           func() { distributions.MultivariateNormal(vector(0, 0), tensor.Eye(3)) },
		"cannot take 2 axes":                        func() { distributions.Independent(normal, 2) },
		"Transformed: needs a density":              func() { distributions.Transformed(coin, distributions.Exp()) },
		"a transform makes shape (2, 2) of (2,)":    func() { distributions.Transformed(normal, distributions.Affine(tensor.Ones(2, 2), 1)).Sample() },
		"to mix more axes, use Independent":         func() { distributions.Transformed(normal, shear{}).LogProb(0) },
		"no formula for Normal and Bernoulli":       func() { distributions.KL(normal, coin) },
		"has 2 categories, and the other 1": func() {
			distributions.KL(distributions.Categorical(vector(1, 1)), distributions.Categorical(vector(1)))
		},
	} {
		failsWith(t, want, fn)
	}
}

func TestInvalidElementsFailWhenComputed(t *testing.T) {
	nan, inf := math.NaN(), math.Inf(1)
	for _, c := range []struct {
		want      string
		good, bad T
		fn        func(x T) T
	}{
		{"Normal: scale must be above 0", vector(1, 2), vector(1, 0), func(x T) T { return distributions.Normal(0, x).Sample() }},
		{"Normal: scale must be above 0", vector(1), vector(nan), func(x T) T { return distributions.Normal(0, x).Mean() }},
		{"Normal: loc must not be NaN", vector(1), vector(nan), func(x T) T { return distributions.Normal(x, 1).Entropy() }},
		{"Normal: a value must not be NaN", vector(1), vector(nan), func(x T) T { return distributions.Normal(0, 1).LogProb(x) }},
		{"low must be below high", vector(0), vector(1), func(x T) T { return distributions.Uniform(x, 1).Sample() }},
		{"from low to high", vector(1), vector(1.5), func(x T) T { return distributions.Uniform(0, 1).LogProb(x) }},
		{"LogNormal: a value must be above 0", vector(1), vector(0), func(x T) T { return distributions.LogNormal(0, 1).LogProb(x) }},
		{"Exponential: a value must be 0 or more", vector(0), vector(-1), func(x T) T { return distributions.Exponential(1).LogProb(x) }},
		{"concentration must be above 0", vector(1), vector(-1), func(x T) T { return distributions.Gamma(x, 1).Sample() }},
		{"Beta: a value must be from 0 to 1", vector(1), vector(1.1), func(x T) T { return distributions.Beta(1, 1).LogProb(x) }},
		{"add up to 1", vector(0.5, 0.5), vector(0.5, 0.501), func(x T) T { return distributions.Dirichlet(vector(1, 2)).LogProb(x) }},
		{"rate must be 0 or more", vector(0), vector(-1), func(x T) T { return distributions.Poisson(x).Sample() }},
		{"Poisson: a value must be a whole", vector(2), vector(2.5), func(x T) T { return distributions.Poisson(1).LogProb(x) }},
		{"probs must be from 0 to 1", vector(1), vector(1.5), func(x T) T { return distributions.Bernoulli(x).Sample() }},
		{"must be 0 or 1", vector(1), vector(0.5), func(x T) T { return distributions.Bernoulli(0.5).LogProb(x) }},
		{"not all 0", vector(0, 1), vector(0, 0), func(x T) T { return distributions.Categorical(x).Sample() }},
		{"probs must be finite and 0 or more", vector(0, 1), vector(-1, 2), func(x T) T { return distributions.Categorical(x).LogProb(1) }},
		{"logits must not be NaN", vector(-inf, 1), vector(nan, 1), func(x T) T { return distributions.CategoricalLogits(x).Sample() }},
		{"nor all -Inf", vector(-inf, 1), vector(-inf, -inf), func(x T) T { return distributions.CategoricalLogits(x).Entropy() }},
		{"index 2 is out of range", tensor.New(1), tensor.New(2), func(x T) T { return distributions.Categorical(vector(1, 1)).LogProb(x) }},
		{"Categorical: a value must be a whole", vector(0, 1), vector(0, -1), func(x T) T { return distributions.Categorical(vector(1, 1)).LogProb(x) }},
		{"covariance must be symmetric", vector(2, 1, 1, 2), vector(2, 0, 1, 2), func(x T) T { return distributions.MultivariateNormal(vector(0, 0), x.Reshape(2, 2)).Sample() }},
		{"positive definite", vector(2, 1, 1, 2), vector(1, 2, 2, 1), func(x T) T { return distributions.MultivariateNormal(vector(0, 0), x.Reshape(2, 2)).Mean() }},
		{"scaleTril must be lower", vector(2, 0, 1, 2), vector(2, 1, 1, 2), func(x T) T { return distributions.MultivariateNormalTril(vector(0, 0), x.Reshape(2, 2)).Entropy() }},
		{"df must be above 0", vector(1), vector(0), func(x T) T { return distributions.StudentT(x, 0, 1).LogProb(0) }},
		{"Laplace: scale", vector(1), vector(0), func(x T) T { return distributions.KL(distributions.Laplace(0, x), distributions.Beta(1, 1)) }},
		{"use RSampleWithLogProb", vector(0.5), vector(1), func(x T) T {
			return distributions.Transformed(distributions.Normal(0, 1), distributions.Tanh()).LogProb(x)
		}},
		{"Normal: scale must be above 0", vector(1), vector(-1), func(x T) T { // only the gradient is read
			x = x.Detach().SetRequiresGrad(true)
			return tensor.Gradient(distributions.Normal(0, x).LogProb(1).Sum(), x)[0]
		}},
	} {
		pending := c.fn(c.bad) // which does not wait for the check
		failsWith(t, c.want, func() { pending.Realize() })
		for _, fn := range []func(T) T{jit.New(c.fn), jit.New(c.fn, jit.Frozen())} {
			fn(c.good).Realize()
			fn(c.good).Realize()
			failsWith(t, c.want, func() { fn(c.bad).Realize() })
		}
	}
}

// shear doubles the first of two elements, and adds its square to the second.
type shear struct{}

func (shear) Forward(x T) T {
	p := x.Unbind(-1)
	return tensor.Stack(-1, p[0].Mul(2), p[1].Add(p[0].Square()))
}

func (shear) Inverse(y T) T {
	p := y.Unbind(-1)
	return tensor.Stack(-1, p[0].Div(2), p[1].Sub(p[0].Div(2).Square()))
}

func (shear) LogAbsDetJacobian(x, _ T) T { return tensor.FullLike(x.Sum(-1), math.Ln2) }

func TestRSampleWithLogProb(t *testing.T) {
	tensor.Seed(1)
	loc := tensor.NewAs(tensor.Float64, [][]float64{{0, 0.5}, {-1, 0.25}, {1, 1}}).SetRequiresGrad(true)
	for _, d := range []D{
		distributions.Gamma(loc.Add(2), 1),
		distributions.Independent(distributions.Transformed(distributions.Normal(loc, 0.5), distributions.Tanh(), distributions.Affine(loc, 2)), 1),
		distributions.Transformed(diagonal(loc, 0.5), shear{}, distributions.Sigmoid()),
	} {
		x, got := d.RSampleWithLogProb(5)
		want := d.LogProb(x)
		if !slices.Equal(got.Shape(), want.Shape()) || !got.AllClose(want, 1e-9, 1e-9) ||
			!tensor.Gradient(got.Sum(), loc)[0].AllClose(tensor.Gradient(want.Sum(), loc)[0], 1e-9, 1e-9) {
			t.Errorf("%v: got %v, want %v, or their gradients differ", d, got, want)
		}
	}
	// Far out, log(1 - tanh²x) is log 4 - 2x.
	x, got := distributions.Transformed(distributions.Normal(30, 0.01), distributions.Tanh()).RSampleWithLogProb(1000)
	if want := 60 - math.Log(4) - distributions.Normal(0, 0.01).Entropy().Item(); x.Min().Item() != 1 || math.Abs(got.Mean().Item()-want) > 0.1 {
		t.Errorf("a saturated sample has a log density of %v, want %v", got.Mean().Item(), want)
	}
}

func TestShapesOfSamples(t *testing.T) {
	for _, r := range records(t) {
		d, _ := r.build(tensor.Float32)
		for _, shape := range [][]int{nil, {1}, {4, 1}, {0}} {
			x := d.Sample(shape...)
			if !slices.Equal(x.Shape(), slices.Concat(shape, r.Batch, r.Event)) || !slices.Equal(d.LogProb(x).Shape(), slices.Concat(shape, r.Batch)) {
				t.Errorf("%v drew %v for %v, with a density of %v", d, x.Shape(), shape, d.LogProb(x).Shape())
			}
		}
	}
}

func TestADistributionFollowsItsTensors(t *testing.T) {
	loc := tensor.New(1.0).To("cpu:1")
	d := distributions.Gamma(loc, 2)
	mean := jit.New(d.Mean)
	before := mean().Item()
	loc.Assign(tensor.New(4.0))
	if after := mean().Item(); before != 0.5 || after != 2 || d.Mean().Item() != 2 || d.Sample().Realize().Device() != "cpu:1" {
		t.Errorf("the mean went from %v to %v, and samples are on %s", before, after, d.Sample().Device())
	}
}

func Example() {
	logits := tensor.New([]float32{0, 0, 0, 0}).SetRequiresGrad(true)
	policy := distributions.CategoricalLogits(logits)
	policy.LogProb(2).Backward()
	fmt.Printf("%.3f %v\n", policy.Entropy().Item(), logits.Grad().Float32s())
	// Output: 1.386 [-0.25 -0.25 0.75 -0.25]
}
