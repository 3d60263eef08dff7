package distributions_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mathext"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/tinyrepl/tinyrepl/distributions"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/tensor"
)

const draws = 20000

// kolmogorov fails if samples stray further from cdf than one set in a thousand would. before is the chance of less than x.
func kolmogorov(t *testing.T, name string, samples []float64, before, cdf func(x float64) float64) {
	t.Helper()
	slices.Sort(samples)
	n, worst := float64(len(samples)), 0.0
	for i, x := range samples {
		if i == 0 || x != samples[i-1] {
			worst = max(worst, math.Abs(before(x)-float64(i)/n))
		}
		if i == len(samples)-1 || x != samples[i+1] {
			worst = max(worst, math.Abs(cdf(x)-float64(i+1)/n))
		}
	}
	if !(worst*math.Sqrt(n) < 1.95) {
		t.Errorf("%s: the Kolmogorov-Smirnov distance is %v", name, worst)
	}
}

// meanIs fails if the mean along the first axis of x is over 4.5 standard errors from want.
func meanIs(t *testing.T, name string, x, want T) {
	t.Helper()
	x = x.Cast(tensor.Float64)
	if !x.Mean(0).Sub(want).Abs().Le(x.Std(0).Mul(4.5 / math.Sqrt(float64(x.Dim(0)))).Add(1e-6)).All().Bools()[0] {
		t.Errorf("%s: got %v, want %v", name, x.Mean(0).Float64s(), want.Float64s())
	}
}

func TestSamplesFollowTheirLaws(t *testing.T) {
	type law interface{ CDF(x float64) float64 }
	for _, dtype := range []tensor.DType{tensor.Float32, tensor.Float64} {
		tensor.Seed(1)
		x := func(value any) T { return tensor.NewAs(dtype, value) }
		check := func(d D, want law) {
			name, before := fmt.Sprintf("%v %T%+[2]v", dtype, want), want.CDF
			if !d.HasRSample() {
				before = func(x float64) float64 { return want.CDF(x - 1) }
			}
			kolmogorov(t, name, d.Sample(draws).Float64s(), before, want.CDF)
		}
		check(distributions.Normal(x(1), 2), distuv.Normal{Mu: 1, Sigma: 2})
		check(distributions.LogNormal(x(1), 0.5), distuv.LogNormal{Mu: 1, Sigma: 0.5})
		check(distributions.Uniform(x(-1), 3), distuv.Uniform{Min: -1, Max: 3})
		check(distributions.Exponential(x(3)), distuv.Exponential{Rate: 3})
		check(distributions.Laplace(x(1), 2), distuv.Laplace{Mu: 1, Scale: 2})
		check(distributions.Bernoulli(x(0.3)), distuv.Bernoulli{P: 0.3})
		check(distributions.BernoulliLogits(x(math.Log(3))), distuv.Bernoulli{P: 0.75})
		for _, a := range []float64{0.1, 0.9, 1, 3.5, 100, 1e6} {
			check(distributions.Gamma(x(a), 2), distuv.Gamma{Alpha: a, Beta: 2})
			check(distributions.Beta(x(a), 2.5*max(a, 1)), distuv.Beta{Alpha: a, Beta: 2.5 * max(a, 1)})
			check(distributions.StudentT(x(5*a), 1, 2), distuv.StudentsT{Nu: 5 * a, Mu: 1, Sigma: 2})
		}
		for _, rate := range []float64{0.01, 1, 9.99, 10, 23.5, 1000, 4e6} {
			check(distributions.Poisson(x(rate)), distuv.Poisson{Lambda: rate})
		}
		third := distuv.Beta{Alpha: 0.25, Beta: 5}
		kolmogorov(t, "Dirichlet", distributions.Dirichlet(x([]float64{1, 4, 0.25})).Sample(draws).Narrow(1, 2, 1).Float64s(), third.CDF, third.CDF)

		weights := []float64{0, 3, 1, 0, 0.01, 6, 0}
		cdf := distuv.NewCategorical(weights, nil).CDF
		for name, samples := range map[string]T{
			"many of one": distributions.Categorical(x(weights)).Sample(draws),
			"one of many": distributions.CategoricalLogits(x(weights).Log().Add(1000).Expand(draws, -1)).Sample(),
		} {
			kolmogorov(t, name, samples.Float64s(), func(k float64) float64 { return cdf(k - 1) }, cdf)
			if counts := samples.Bincount(tensor.Length(7)).Ints(); counts[0]+counts[3]+counts[6] > 0 {
				t.Errorf("%s: impossible categories are among %v", name, counts)
			}
		}
	}
}

// Each element of a batch has its own mean and variance, and its entropy is the mean of -LogProb.
func TestSamplesHaveTheirMoments(t *testing.T) {
	tensor.Seed(2)
	seen := map[string]bool{}
	for _, r := range records(t) {
		if r.Results["Mean"] == nil || seen[r.Name] {
			continue
		}
		seen[r.Name] = true
		d, parameters := r.build(tensor.Float32)
		if r.Name == "StudentT" { // which needs a fourth moment
			d = distributions.StudentT(parameters[0].Add(8), parameters[1], parameters[2])
		}
		x := d.Sample(draws / 4).Realize()
		if want := slices.Concat([]int{draws / 4}, r.Batch, r.Event); !slices.Equal(x.Shape(), want) || x.RequiresGrad() {
			t.Fatalf("%s: a sample has history, or shape %v and not %v", r.Name, x.Shape(), want)
		}
		if r.Name == "BernoulliLogits" { // one of which is too rare to be seen
			continue
		}
		meanIs(t, r.Name+" entropy", d.LogProb(x).Neg(), d.Entropy())
		if x.DType().IsFloat() {
			meanIs(t, r.Name+" mean", x, d.Mean())
			meanIs(t, r.Name+" variance", x.Sub(d.Mean()).Square(), d.Stddev().Square())
		}
	}
}

func TestPoissonEntropy(t *testing.T) {
	rates := []float64{0, 1e-3, 2, 49.9, 50, 700}
	for i, got := range distributions.Poisson(tensor.NewAs(tensor.Float64, rates)).Entropy().Float64s() {
		want := 0.0
		for k := 0.0; k < 2000 && rates[i] > 0; k++ {
			log := distuv.Poisson{Lambda: rates[i]}.LogProb(k)
			want -= math.Exp(log) * log
		}
		if !(math.Abs(got-want) < 1e-9) {
			t.Errorf("at %v: got %v, want %v", rates[i], got, want)
		}
	}
}

// The gradient of a sample keeps its quantile: it is -(∂F/∂a) / f.
func TestGammaGradientIsImplicit(t *testing.T) {
	tensor.Seed(3)
	for dtype, tolerance := range map[tensor.DType]float64{tensor.Float32: 1e-4, tensor.Float64: 1e-6} {
		a := tensor.NewAs(dtype, []float64{0.01, 0.1, 0.5, 1, 2, 7, 19.5, 30, 1000}).Repeat(500).Realize().SetRequiresGrad(true)
		z := distributions.Gamma(a, 1).RSample()
		as, zs := a.Float64s(), z.Float64s()
		for i, got := range tensor.Gradient(z.Sum(), a)[0].Float64s() {
			a, z := as[i], zs[i]
			h, cdf := 1e-5*min(a, math.Sqrt(a)), mathext.GammaIncReg
			if z > a {
				cdf = func(a, z float64) float64 { return -mathext.GammaIncRegComp(a, z) }
			}
			want := (cdf(a-h, z) - cdf(a+h, z)) / (2 * h) / distuv.Gamma{Alpha: a, Beta: 1}.Prob(z)
			if z > 1e-30 && !(math.Abs(got-want) <= tolerance*want) || math.IsNaN(got) {
				t.Fatalf("%v at a = %v and z = %v: got %v, want %v", dtype, a, z, got, want)
			}
		}
	}
}

// On average, the gradient of the square of a sample is that of the second moment.
func TestRSampleHasUnbiasedGradients(t *testing.T) {
	tensor.Seed(4)
	for name, values := range map[string][]any{
		"Normal": {1, 2}, "LogNormal": {0, 0.25}, "Uniform": {-1, 2}, "Exponential": {2}, "Laplace": {1, 2}, "Gamma": {0.5, 2},
		"Beta": {0.5, 3}, "StudentT": {12, 1, 2}, "Dirichlet": {[]float64{0.25, 1, 4}},
	} {
		var single, many []T
		for _, v := range values {
			x := tensor.NewAs(tensor.Float32, v)
			many = append(many, x.Expand(slices.Concat([]int{draws / 2}, x.Shape())...).Realize().SetRequiresGrad(true))
			single = append(single, x.SetRequiresGrad(true))
		}
		d := builders[name](single)
		want := tensor.Gradient(d.Variance().Add(d.Mean().Square()).Sum(), single...)
		for i, got := range tensor.Gradient(builders[name](many).RSample().Square().Sum(), many...) {
			meanIs(t, name, got, want[i])
		}
	}
}

func TestExtremeSamplesStayInTheSupport(t *testing.T) {
	tensor.Seed(5)
	for _, dtype := range []tensor.DType{tensor.Float16, tensor.BFloat16, tensor.Float32} {
		a := tensor.NewAs(dtype, []float64{1e-4, 1e-3, 1e-2}).SetRequiresGrad(true)
		for _, d := range []D{distributions.Gamma(a, 1), distributions.Beta(a, a), distributions.Dirichlet(a), distributions.Uniform(a, 1)} {
			x := d.RSample(2000)
			if x.DType() != dtype || !d.LogProb(x).IsFinite().All().Bools()[0] || tensor.Gradient(x.Cast(tensor.Float32).Mean(), a)[0].IsNaN().Any().Bools()[0] {
				t.Errorf("%v of %v: a sample is of %v, or its density or gradient is not finite", d, dtype, x.DType())
			}
		}
	}
	if got := distributions.Poisson(0).Sample(1000).Max().Item(); got != 0 {
		t.Errorf("a rate of 0 gave %v", got)
	}
}

func TestJittedDrawsArePlainDraws(t *testing.T) {
	seen := map[string]bool{}
	for _, r := range records(t) {
		if seen[r.Name] {
			continue
		}
		seen[r.Name] = true
		outside, parameters := r.build(tensor.Float32)
		step := func(p []T) []T {
			d := builders[r.Name](p)
			x := d.Sample()
			if d.HasRSample() {
				x = d.RSample()
			}
			if r.Name == "Squashed" {
				x, _ = distributions.Transformed(d, distributions.Affine(0.25, 0.5)).RSampleWithLogProb()
			}
			score := d.LogProb(x)
			return append(tensor.Gradient(score.Sum(), p[0]), x, score, outside.Sample(2))
		}
		run := func(step func([]T) []T) (results []T) {
			tensor.Seed(6)
			for range 3 {
				results = append(results, step(parameters)...)
			}
			return results
		}
		want := run(step)
		for _, jitted := range []func([]T) []T{jit.New(step), jit.New(step, jit.Frozen())} {
			for i, got := range run(jitted) {
				if !got.AllClose(want[i], 1e-3, 1e-4) {
					t.Errorf("%s, result %d: got %v, want %v", r.Name, i, got, want[i])
				}
			}
		}
	}
}
