package sentence

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/keys"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// poolings map states (batch, time, width), and which of them count, (batch, time, 1), to (batch, width).
var poolings = map[string]func(states, counted *tensor.Tensor) *tensor.Tensor{
	"cls": func(states, counted *tensor.Tensor) *tensor.Tensor {
		return sum(states, counted.And(counted.CumSum(1).Eq(1)))
	},
	"lasttoken": func(states, counted *tensor.Tensor) *tensor.Tensor {
		return sum(states, counted.And(counted.CumSum(1).Eq(counted.SumKeep(1))))
	},
	"max": func(states, counted *tensor.Tensor) *tensor.Tensor {
		return tensor.Where(counted, states, math.Inf(-1)).Max(1)
	},
	"mean": func(states, counted *tensor.Tensor) *tensor.Tensor {
		return sum(states, counted).Div(total(1, counted))
	},
	"mean_sqrt_len_tokens": func(states, counted *tensor.Tensor) *tensor.Tensor {
		return sum(states, counted).Div(total(1, counted).Sqrt())
	},
	"weightedmean": func(states, counted *tensor.Tensor) *tensor.Tensor {
		weights := places(states).Add(1)
		return sum(states.Mul(weights), counted).Div(total(weights, counted))
	},
}

func sum(x any, counted *tensor.Tensor) *tensor.Tensor { return tensor.Where(counted, x, 0).Sum(1) }

// total is a sum to divide by: where nothing counts, it is 1.
func total(weights any, counted *tensor.Tensor) *tensor.Tensor {
	return sum(weights, counted).Maximum(1).Cast(tensor.Float32)
}

// places returns 0, 1, 2 and so on, as (time, 1).
func places(states *tensor.Tensor) *tensor.Tensor {
	return tensor.Arange(states.Dim(1)).To(states.Device()).Unsqueeze(1)
}

// checkModes returns an error unless each word is a mode of pooling.
func checkModes(modes string) error {
	for mode := range strings.SplitSeq(modes, " ") {
		if poolings[mode] == nil {
			return fmt.Errorf("the pooling %q is none of %s", mode, strings.Join(slices.Sorted(maps.Keys(poolings)), ", "))
		}
	}
	return nil
}

// pool returns a vector of each row of states, from those that are present but for the first few.
func pool(modes string, states, present *tensor.Tensor, skipped int) *tensor.Tensor {
	if err := checkModes(modes); err != nil {
		panic(tensor.Errorf("Embed", "%v", err))
	}
	counted := present.Unsqueeze(2)
	if skipped > 0 {
		counted = counted.And(places(states).Ge(skipped))
	}
	var vectors []*tensor.Tensor
	for mode := range strings.SplitSeq(modes, " ") {
		vectors = append(vectors, poolings[mode](states, counted))
	}
	return tensor.Cat(1, vectors...)
}

// poolingFile is the config.json of a Pooling. Older ones have a switch for each mode.
type poolingFile struct {
	Modes         keys.List[string] `json:"pooling_mode"`
	IncludePrompt bool              `json:"include_prompt"`

	First    bool `json:"pooling_mode_cls_token"`
	Max      bool `json:"pooling_mode_max_tokens"`
	Mean     bool `json:"pooling_mode_mean_tokens"`
	Root     bool `json:"pooling_mode_mean_sqrt_len_tokens"`
	Weighted bool `json:"pooling_mode_weightedmean_tokens"`
	Last     bool `json:"pooling_mode_lasttoken"`
}

var poolingKeys = keys.Table{Idle: "embedding_dimension word_embedding_dimension"}

func (m *Modules) readPooling(r *hub.Repo) error {
	file, err := keys.Read(r, "config.json")
	p := poolingFile{IncludePrompt: true}
	if err := cmp.Or(err, file.Decode(&p, poolingKeys)); err != nil {
		return err
	}
	if p.Modes == nil {
		modes := []string{"cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"}
		for i, on := range []bool{p.First, p.Max, p.Mean, p.Root, p.Weighted, p.Last} {
			if on {
				p.Modes = append(p.Modes, modes[i])
			}
		}
	}
	m.Pooling, m.SkipPrompt, m.pools = cmp.Or(strings.Join(p.Modes, " "), "mean"), !p.IncludePrompt, true
	if err := checkModes(m.Pooling); err != nil {
		return file.Errorf("%w", err)
	}
	return nil
}
