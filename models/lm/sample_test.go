package lm

import (
	"math"
	"slices"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func TestSamplingFollowsTheProbabilities(t *testing.T) {
	const draws = 20_000
	logits := tensor.New([]float32{0.15, 0.5, 0, 0.05, 0.3}).Log().Float32s()
	for name, c := range map[string]struct {
		opts []Option
		want []float64
	}{
		"greedy":     {nil, []float64{0, 1, 0, 0, 0}},
		"plain":      {[]Option{Temperature(1)}, []float64{0.15, 0.5, 0, 0.05, 0.3}},
		"cool":       {[]Option{Temperature(0.5)}, []float64{0.0616, 0.6849, 0, 0.0068, 0.2466}},
		"top 2":      {[]Option{Temperature(1), TopK(2)}, []float64{0, 0.625, 0, 0, 0.375}},
		"top 85%":    {[]Option{Temperature(1), TopP(0.85)}, []float64{0.1579, 0.5263, 0, 0, 0.3158}},
		"top 0%":     {[]Option{Temperature(1), TopP(0)}, []float64{0, 1, 0, 0, 0}},
		"k, then p":  {[]Option{Temperature(1), TopK(2), TopP(0.6)}, []float64{0, 1, 0, 0, 0}},
		"min 25%":    {[]Option{Temperature(1), MinP(0.25), Seed(7)}, []float64{0.1579, 0.5263, 0, 0, 0.3158}},
		"near zero":  {[]Option{Temperature(1e-9), TopK(4)}, []float64{0, 1, 0, 0, 0}},
		"k too high": {[]Option{Temperature(1), TopK(99)}, []float64{0.15, 0.5, 0, 0.05, 0.3}},
	} {
		tensor.Seed(1)
		choose, shares := configure(advice{}, c.opts).sampler(), make([]float64, len(logits))
		for range draws {
			shares[must(choose(logits))] += 1.0 / draws
		}
		expect.Close(t, name, shares, c.want, 0.015)
	}
	_, err := configure(advice{}, nil).sampler()([]float32{1, float32(math.NaN())})
	wantError(t, err, "not finite")
	expect.Error(t, "Temperature: -1 is not", func() { Temperature(-1) })
	expect.Error(t, "TopP: 2 is not", func() { TopP(2) })
}

func TestPenaltiesBiasesAndLogProbabilities(t *testing.T) {
	chosen := func(opts ...Option) (tokens []Token) {
		q := must(newSequence([]int{0, 0}, configure(advice{}, append(opts, Tokens(5))), func(t Token) Finish {
			tokens = append(tokens, t)
			return 0
		}))
		for q.finish == 0 {
			must(0, q.advance([]float32{3, 2.25, 0, 1}))
		}
		return tokens
	}
	for name, c := range map[string]struct {
		option Option
		want   []int
	}{
		"presence":  {PresencePenalty(1), []int{0, 1, 0, 0, 0}},
		"frequency": {FrequencyPenalty(0.9), []int{0, 1, 0, 1, 0}},
		"bias":      {LogitBias(map[int]float64{0: math.Inf(-1), 2: 2.5}), []int{2, 2, 2, 2, 2}},
	} {
		if got := chosen(c.option); !slices.EqualFunc(got, c.want, func(t Token, id int) bool { return t.ID == id }) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
	got, want := chosen(LogProbs(2), LogitBias(map[int]float64{3: 9}))[0], tensor.New([]float32{3, 2.25, 0, 1}).LogSoftmax(0).Float64s()
	expect.Close(t, "the log probabilities", []float64{got.LogProb, got.Top[0].LogProb, got.Top[1].LogProb}, []float64{want[3], want[0], want[1]}, 1e-6)
}
