package tensor

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
)

const spreadFile = "testdata/spread.json.gz"

// A plant is a NaN or an infinity in one element of an input, or of the gradient that reaches the first result.
type plant struct {
	Input, At int // Input is -1 for that gradient, whose At is taken modulo its size
	Value     string
}

var (
	// For these rows PyTorch is no guide. Its factorisations mix all elements, it refuses a probability or a quantile of NaN, and LogCumSumExp drops a gradient of NaN.
	// Its gradient of a padded grid_sample crashes on a point that is NaN.
	unplanted = regexp.MustCompile(`qr|svd|newton_schulz|binary_cross_entropy\(|logcumsumexp|quantile\(b|"border"|"reflection"`)
	// In these it multiplies by zeros that are no part of the definition, so we may have fewer NaN. Its zeta function is NaN at infinity.
	contained = regexp.MustCompile(`prod|amax|amin|conv_transpose|interpolate|attention|F.cross_entropy|zeta|polygamma`)
)

// plantedQuestions returns the first ordinary case of each row that has a gradient, with its plants.
func plantedQuestions() (qs []question) {
	for _, family := range opTable {
		for _, r := range family.rows {
			cases := r.questions()
			i := slices.IndexFunc(cases, func(q question) bool {
				return q.Order > 0 && !strings.Contains(q.name, ":odd") && Try(func() { q.call() }) == nil
			})
			if i >= 0 && family.name != "create" && family.name != "types" && !unplanted.MatchString(r.torch) {
				cases[i].Order, cases[i].Plants = 1, cases[i].plants()
				qs = append(qs, cases[i])
			}
		}
	}
	return qs
}

// plants returns some for each input, at both of its ends and between.
func (q question) plants() (plants []plant) {
	for i := -1; i < len(q.Inputs); i++ {
		size, values := graph.Count(q.Inputs[max(i, 0)].Shape), []string{"nan", "inf", "-inf"}
		if size == 0 || i >= 0 && !q.Inputs[i].dtype().IsFloat() {
			continue
		}
		if strings.HasPrefix(q.Torch, "attention") && (i == 0 || i == 1) {
			values = values[:1] // PyTorch takes scores that are all -Inf for a row that is masked
		}
		for _, value := range values {
			for _, at := range slices.Compact([]int{0, size / 3, size / 2, size - 1}) {
				plants = append(plants, plant{i, at, value})
			}
		}
	}
	return plants
}

// spread marks with an x each element of the results, and then of the gradients, that a plant leaves not finite.
func (q question) spread(p plant) (words []string) {
	var weigh func(weights []float64)
	if q.Inputs = slices.Clone(q.Inputs); p.Input < 0 {
		weigh = func(weights []float64) { weights[p.At%len(weights)] = mustParse(p.Value) }
	} else {
		a := &q.Inputs[p.Input]
		a.Data = slices.Clone(a.Data)
		a.dtype().Put(a.Data, p.At, a.dtype().FromFloat(mustParse(p.Value)))
	}
	results, wanted := q.call()
	all := slices.Concat(results, gradients(results, wanted, weigh))
	Realize(all...)
	for _, y := range all {
		word := []byte(strings.Repeat(".", y.Size()))
		for i, x := range y.Float64s() {
			if math.IsNaN(x - x) {
				word[i] = 'x'
			}
		}
		words = append(words, string(word))
	}
	return words
}

// compareSpread leaves out the gradient of the planted element itself, on which PyTorch's own kernels differ.
func (q question) compareSpread(p plant, got, want []string) error {
	own := len(got)
	for _, a := range q.Inputs[max(p.Input, 0):] {
		if a.Grad && p.Input >= 0 && q.Inputs[p.Input].Grad {
			own--
		}
	}
	for i, word := range got {
		for j := range word {
			if word[j] != want[i][j] && (i != own || j != p.At) && (word[j] == 'x' || !contained.MatchString(q.Torch)) {
				return fmt.Errorf("with %+v, array %d is %s, want %s", p, i, word, want[i])
			}
		}
	}
	return nil
}

func TestANaNOrAnInfinityGoesNoFurtherThanInPyTorch(t *testing.T) {
	questions := plantedQuestions()
	if *recordWith != "" {
		record(t, spreadFile, questions)
	}
	answers := loadAnswers(t, spreadFile)
	devices.Use(t, "native") // so that it skips without machine code
	devices.Use(t, "cpu")
	for _, q := range questions {
		want := answers[q.key()].Spreads
		if len(want) != len(q.Plants) {
			t.Errorf("%s: no answer is recorded; run with -record", q.name)
			continue
		}
		for i, p := range q.Plants {
			if err := q.compareSpread(p, q.spread(p), want[i]); err != nil {
				t.Errorf("%s: %v", q.name, err)
				break
			}
		}
	}
}

// Each case has a NaN in a query, a key, a value and a gradient of the result, which only some of the others meet.
func TestNoNaNCrossesAMaskOfAttention(t *testing.T) {
	for _, c := range []struct {
		name                 string
		heads, queries, keys int
		sees                 func(query, key int) bool
		opts                 []Option
	}{
		{"causal", 2, 7, 7, func(q, k int) bool { return k <= q }, []Option{Causal()}},
		{"tiles", 4, 45, 45, func(q, k int) bool { return k <= q }, []Option{Causal()}},
		{"chain", 8, 192, 192, func(q, k int) bool { return k <= q }, []Option{Causal()}},
		{"mask", 2, 33, 40, func(q, k int) bool { return (q+k)%3 != 0 }, nil},
		{"cache", 2, 20, 70, func(q, k int) bool { return k <= q+30 }, []Option{Causal(), KeyLength(50)}},
		{"one query", 2, 1, 70, func(_, k int) bool { return k < 20 }, []Option{Causal(), KeyLength(20)}},
		{"masked cache", 2, 1, 70, func(_, k int) bool { return k < 50 && k != 35 }, []Option{KeyLength(50), Mask(Arange(70).Ne(35).Realize())}},
	} {
		t.Run(c.name, func(t *testing.T) {
			devices.NeedSpeed(t)
			var seen []bool
			for i := range c.queries * c.keys {
				seen = append(seen, c.sees(i/c.keys, i%c.keys))
			}
			sees := New(seen, c.queries, c.keys)
			if c.opts == nil {
				c.opts = []Option{Mask(sees)}
			}
			// y, dq, dk and dv, for q, k, v and dy.
			attend := func(in []*Tensor) []*Tensor {
				q, k, v := in[0].Detach().SetRequiresGrad(true), in[1].Detach().SetRequiresGrad(true), in[2].Detach().SetRequiresGrad(true)
				y := Attention(q, k, v, c.opts...).Realize()
				return append([]*Tensor{y}, VJP(y, in[3], q, k, v)...)
			}
			Seed(1)
			clean := []*Tensor{Randn(c.heads, c.queries, 24), Randn(c.heads/2, c.keys, 24), Randn(c.heads/2, c.keys, 24), Randn(c.heads, c.queries, 24)}
			want := attend(clean)
			for i, name := range []string{"q", "k", "v", "dy"} {
				in, at := slices.Clone(clean), clean[i].Dim(1)/2
				in[i] = in[i].Put(math.NaN(), all, at).Realize()
				queries := Arange(c.queries).Eq(at)
				if name == "k" || name == "v" {
					queries = sees.Index(all, at)
				}
				keys := sees.And(queries.Unsqueeze(1)).Any(0)
				spoilt := []*Tensor{queries.And(name != "dy"), queries, keys, keys.And(name != "v")}
				for j, got := range attend(in) {
					if !Where(spoilt[j].Unsqueeze(1), got.IsNaN(), got.IsClose(want[j], 1e-4, 1e-4)).All().Bools()[0] {
						t.Errorf("a NaN in %s is misplaced in array %d", name, j)
					}
				}
			}
		})
	}
}

func TestZerosOutsideADefinitionMakeNoNaN(t *testing.T) {
	nan, inf := float32(math.NaN()), float32(math.Inf(1))
	gradient := func(x *Tensor, op func(*Tensor) *Tensor, g ...float32) *Tensor {
		y := op(x)
		return VJP(y, New(g).Reshape(y.Shape()...), x)[0]
	}
	for name, c := range map[string]struct {
		got  *Tensor
		want string
	}{
		"Interpolate": {New([]float32{nan, 1, inf}).Interpolate([]int{5}, "cubic", AlignCorners()), "[NaN NaN 1 NaN +Inf]"},
		"Max":         {gradient(parameter(1, 3, 2), func(x *Tensor) *Tensor { return x.Max(0) }, inf), "[0 +Inf 0]"},
		"CumProd":     {gradient(parameter(2, inf, 3), func(x *Tensor) *Tensor { return x.CumProd(0) }, 1, 1, 1), "[+Inf 8 +Inf]"},
		"NLLLoss":     {New([]float32{-1, -2}).NLLLoss(New(1), Weight(New([]float32{nan, 3}))), "[2]"},
		"CrossEntropy": {gradient(parameter(-inf, -inf, 0, 0), func(x *Tensor) *Tensor {
			return x.Reshape(2, 2).CrossEntropy(New([]int{-100, 1}))
		}, 1), "[0 0 0.5 -0.5]"},
	} {
		if got := fmt.Sprint(c.got.Float32s()); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
