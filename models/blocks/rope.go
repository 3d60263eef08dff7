package blocks

import (
	"cmp"
	"math"

	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/nn"
)

// RoPE says how positions are encoded, and how that is stretched to a longer context than the model began with.
type RoPE struct {
	Theta           float64 `json:"rope_theta"` // 10,000 by default
	Type            string  `json:"rope_type"`  // "default" or "", "linear", "dynamic", "llama3", "yarn" or "longrope"
	Factor          float64 `json:"factor"`
	OriginalContext int     `json:"original_max_position_embeddings"`
	AttentionFactor float64 `json:"attention_factor"` // on the features that are turned; yarn and longrope have a default

	LowTurns  float64 `json:"low_freq_factor"` // for llama3
	HighTurns float64 `json:"high_freq_factor"`

	BetaSlow float64 `json:"beta_slow"` // for yarn
	BetaFast float64 `json:"beta_fast"`
	Exact    bool    `json:"-"` // whether its ramp may begin and end between two pairs

	Short []float64 `json:"short_factor"` // for longrope: the divisors of the frequencies up to the original context
	Long  []float64 `json:"long_factor"`  // and those for a longer sequence

	Features    int       `json:"-"` // how many of a head's are turned; 0 is all
	Interleaved bool      `json:"-"` // as GGUF orders the rows of Llama's queries and keys
	Gain        float64   `json:"-"` // one more factor on the features whatever the type, unless it is 0
	Divisors    []float64 `json:"-"` // of the frequencies whatever the type, as GGUF stores llama3's
}

// Install gives attentions with heads of dim features one encoding, for a model of that context. It panics if the settings make no sense.
func (r RoPE) Install(dim, context int, attentions ...*Attention) {
	r.Features, r.OriginalContext, r.Theta = cmp.Or(r.Features, dim), cmp.Or(r.OriginalContext, context), cmp.Or(r.Theta, 10000)
	loading.Require(r.Features <= dim, "RoPE cannot turn %d features of heads of %d", r.Features, dim)
	if r.Type != "longrope" {
		rotary := r.rotary(r.Divisors)
		for _, a := range attentions {
			a.Rotary, a.LongRotary = rotary, nil
		}
		return
	}
	loading.Require(r.Short != nil && r.Long != nil, "the RoPE scaling %q needs short_factor and long_factor", r.Type)
	r.Factor = cmp.Or(r.Factor, float64(context)/float64(r.OriginalContext))
	short, long := r.rotary(r.Short), r.rotary(r.Long)
	for _, a := range attentions {
		a.Rotary, a.LongRotary, a.ShortContext = short, long, r.OriginalContext
	}
}

func (r RoPE) rotary(divisors []float64) *nn.Rotary {
	var opts []nn.Option
	if r.Interleaved {
		opts = append(opts, nn.Interleaved())
	}
	rotary, original, gain := nn.NewRotary(r.Features, r.Theta, opts...), float64(r.OriginalContext), 1.0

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
			return float64(r.Features) / 2 * math.Log(original/(2*math.Pi*turns)) / math.Log(r.Theta)
		}
		first, last := max(pair(cmp.Or(r.BetaFast, 32)), 0), min(pair(cmp.Or(r.BetaSlow, 1)), float64(r.Features-1))
		if !r.Exact {
			first, last = math.Floor(first), math.Ceil(last)
		}
		stretched = func(i int) float64 { return (float64(i) - first) / cmp.Or(last-first, 0.001) }
		gain = cmp.Or(r.AttentionFactor, 1+0.1*math.Log(max(r.Factor, 1)))
	case "longrope":
		stretched = func(int) float64 { return 0 }
		gain = cmp.Or(r.AttentionFactor, math.Sqrt(1+math.Log(max(r.Factor, 1))/math.Log(original)))
	}
	loading.Require(stretched != nil, "the RoPE scaling %q is not supported", r.Type)
	loading.Require(r.Factor > 0, "the RoPE scaling %q needs a factor", r.Type)
	loading.Require(divisors == nil || len(divisors) == r.Features/2, "%d RoPE factors do not fit %d features", len(divisors), r.Features)
	for i := range rotary.Frequencies {
		share := min(max(stretched(i), 0), 1)
		if rotary.Frequencies[i] *= 1 - share + share/r.Factor; divisors != nil {
			rotary.Frequencies[i] /= divisors[i]
		}
	}
	rotary.Gain = gain * cmp.Or(r.Gain, 1)
	return rotary
}
