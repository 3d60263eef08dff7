package tensor

import (
	"math"
	"slices"
	"testing"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
)

// distance returns the greatest gap between a distribution function and that of the draws. Of 10,000
// fair draws, it exceeds 0.02 once in 1,500 times.
func distance(draws []float64, cdf func(float64) float64) (gap float64) {
	slices.Sort(draws)
	for i, x := range draws {
		if i+1 == len(draws) || draws[i+1] != x {
			gap = max(gap, math.Abs(cdf(x)-float64(i+1)/float64(len(draws))))
		}
	}
	return gap
}

func TestDistributions(t *testing.T) {
	flat := func(low, high float64) func(float64) float64 {
		return func(x float64) float64 { return (x - low) / (high - low) }
	}
	bell := func(mean, std float64) func(float64) float64 {
		return func(x float64) float64 { return math.Erfc((mean-x)/std/math.Sqrt2) / 2 }
	}
	steps := func(cdf ...float64) func(float64) float64 { return func(x float64) float64 { return cdf[int(x)] } }
	const n = 10000
	Seed(1)
	weights := New([]float32{0, 1, 0, 3, 4, 0})
	for name, c := range map[string]struct {
		draws *Tensor
		cdf   func(float64) float64
	}{
		"Rand":           {Rand(n), flat(0, 1)},
		"RandLike":       {RandLike(Zeros(n).Cast(Float64)), flat(0, 1)},
		"Uniform":        {Uniform(-2, 5, n), flat(-2, 5)},
		"ScaledUniform":  {ScaledUniform(100, 100), flat(-0.01, 0.01)},
		"KaimingUniform": {KaimingUniform(math.Sqrt(5), 100, 25, 4), flat(-0.1, 0.1)},
		"XavierUniform":  {XavierUniform(50, 100, 2), flat(-math.Sqrt(0.02), math.Sqrt(0.02))},
		"Randn":          {Randn(n), bell(0, 1)},
		"RandnLike":      {RandnLike(Zeros(n).Cast(Float16)), bell(0, 1)},
		"Normal":         {Normal(3, 0.5, n), bell(3, 0.5)},
		"KaimingNormal":  {KaimingNormal(0, 200, 50), bell(0, 0.2)},
		"XavierNormal":   {XavierNormal(100, 100), bell(0, 0.1)},
		"RandInt":        {RandInt(-2, 3, n), flat(-3, 2)},
		"widest RandInt": {RandInt(math.MinInt, math.MaxInt, n), flat(math.MinInt, math.MaxInt)},
		"Bernoulli":      {Full(0.3, n).Bernoulli(), steps(0.7, 1)},
		"Dropout":        {Full(0.75, n).Dropout(0.25), steps(0.25, 1)},
		"Multinomial":    {weights.Multinomial(n, true), steps(-1, 0.125, -1, 0.5, 1, -1)},
		"first draw":     {weights.Expand(n, 6).Multinomial(1, false), steps(-1, 0.125, -1, 0.5, 1, -1)},
		"second draw":    {weights.Expand(n, 6).Multinomial(2, false).Index(Ellipsis(), 1), steps(-1, 0.2, -1, 0.6286, 1, -1)},
	} {
		if gap := distance(c.draws.Float64s(), c.cdf); !(gap < 0.02) {
			t.Errorf("%s is %v from its distribution", name, gap)
		}
	}
}

func TestSmallFloatsStayBelowOne(t *testing.T) {
	Seed(1)
	equal(t, RandLike(Zeros(10000).Cast(BFloat16)).Max().Float64s(), 255./256)
}

func TestRandPerm(t *testing.T) {
	Seed(1)
	order := RandPerm(100).Ints()
	if slices.IsSorted(order) {
		t.Error("nothing was shuffled")
	}
	equal(t, slices.Sorted(slices.Values(order)), graph.Axes(100)...)
}

func TestSeedGivesTheSameNumbersEverywhere(t *testing.T) {
	var want []float64
	for i := range uint64(37) {
		want = append(want, float64(uint32(graph.Threefry(graph.Threefry(7, 1), i))>>8)/(1<<24))
	}
	devices.Each(t, func(t *testing.T) {
		Seed(7)
		first, second := Rand(37), Rand(37)
		equal(t, second.Float64s(), want...) // the order of the calls decides, not that of the reads
		if slices.Equal(first.Float64s(), want) {
			t.Error("two draws are the same")
		}
	})
}

func TestDropoutGradientHasTheSameMask(t *testing.T) {
	x := Ones(100).SetRequiresGrad(true)
	y := x.Dropout(0.5)
	values := y.Float32s()
	y.Sum().Backward()
	equal(t, x.Grad().Float32s(), values...)
}
