package llama

import (
	"cmp"
	"math"

	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/nn"
)

// RoPE says how positions are encoded, and how that is stretched to a longer context than the model began with.
type RoPE struct {
	Theta           float64 `json:"rope_theta"` // 10,000 by default
	Type            string  `json:"rope_type"`  // "default" or "", "linear", "dynamic", "llama3" or "yarn"
	Factor          float64 `json:"factor"`
	OriginalContext int     `json:"original_max_position_embeddings"`

	LowTurns  float64 `json:"low_freq_factor"` // for llama3
	HighTurns float64 `json:"high_freq_factor"`

	BetaSlow        float64 `json:"beta_slow"` // for yarn
	BetaFast        float64 `json:"beta_fast"`
	AttentionFactor float64 `json:"attention_factor"`

	exact       bool      // whether yarn's ramp may begin and end between two pairs
	gain        float64   // on queries and keys whatever the type, unless it is 0
	interleaved bool      // as GGUF orders the rows of queries and keys
	divisors    []float64 // of the frequencies, as GGUF stores llama3's
}

// sharpening returns yarn's factor on queries and keys, which grows with the stretch at a rate.
func (r RoPE) sharpening(rate float64) float64 { return 1 + 0.1*rate*math.Log(max(r.Factor, 1)) }

// build returns the encoding for heads of dim features, and the scale of the attention scores.
func (r RoPE) build(dim, context int) (rotary *nn.Rotary, scale float64) {
	var opts []nn.Option
	if r.interleaved {
		opts = append(opts, nn.Interleaved())
	}
	theta, original := cmp.Or(r.Theta, 10000), float64(cmp.Or(r.OriginalContext, context))
	rotary, scale = nn.NewRotary(dim, theta, opts...), 1/math.Sqrt(float64(dim))

	// stretched says how far pair i is slowed, from not at all to by the whole factor.
	var stretched func(i int) float64
	switch r.Type {
	case "", "default", "dynamic": // the last differs only beyond the context
		r.Factor, stretched = 1, func(int) float64 { return 0 }
	case "linear":
		stretched = func(int) float64 { return 1 }
	case "llama3":
		loading.Require(r.LowTurns < r.HighTurns, "low_freq_factor %v is not below high_freq_factor %v", r.LowTurns, r.HighTurns)
		stretched = func(i int) float64 {
			turns := original * rotary.Frequencies[i] / (2 * math.Pi)
			return (r.HighTurns - turns) / (r.HighTurns - r.LowTurns)
		}
	case "yarn":
		pair := func(turns float64) float64 {
			return float64(dim) / 2 * math.Log(original/(2*math.Pi*turns)) / math.Log(theta)
		}
		first, last := max(pair(cmp.Or(r.BetaFast, 32)), 0), min(pair(cmp.Or(r.BetaSlow, 1)), float64(dim-1))
		if !r.exact {
			first, last = math.Floor(first), math.Ceil(last)
		}
		stretched = func(i int) float64 { return (float64(i) - first) / cmp.Or(last-first, 0.001) }
		scale *= math.Pow(cmp.Or(r.AttentionFactor, r.sharpening(1)), 2)
	}
	loading.Require(stretched != nil, "the RoPE scaling %q is not supported", r.Type)
	loading.Require(r.Factor > 0, "the RoPE scaling %q needs a factor", r.Type)
	loading.Require(r.divisors == nil || len(r.divisors) == dim/2, "%d RoPE factors do not fit heads of %d", len(r.divisors), dim)
	for i := range rotary.Frequencies {
		share := min(max(stretched(i), 0), 1)
		if rotary.Frequencies[i] *= 1 - share + share/r.Factor; r.divisors != nil {
			rotary.Frequencies[i] /= r.divisors[i]
		}
	}
	return rotary, scale * math.Pow(cmp.Or(r.gain, 1), 2)
}
