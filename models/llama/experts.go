package llama

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/blocks"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Experts describes the mixtures that take the place of MLPs, as in Mixtral. With a Count of 0 there are none.
type Experts struct {
	Count      int     `json:"num_local_experts"`
	Chosen     int     `json:"num_experts_per_tok"`
	Size       int     `json:"moe_intermediate_size"` // the inner width of each; that of the MLP by default
	Normalized bool    `json:"norm_topk_prob"`
	Jitter     float64 `json:"router_jitter_noise"`
	Dense      []int   `json:"mlp_only_layers"` // which keep their MLP

	apart bool // the gates are in a tensor of their own, as in GGUF
}

var expertsNames = blocks.Names{
	"Router": "gate", "Activation": "experts.act_fn",
	"Gate": "experts.gate_proj", "Up": "experts.up_proj", "GateUp": "experts.gate_up_proj", "Down": "experts.down_proj",
}

func (e Experts) isIn(layer int) bool { return e.Count != 0 && !slices.Contains(e.Dense, layer) }

func (e Experts) build(width int, activation string) *blocks.Experts {
	loading.Require(0 < e.Chosen && e.Chosen <= e.Count, "cannot choose %d of %d experts", e.Chosen, e.Count)
	linear := func(in, out int) *nn.GroupedLinear {
		return &nn.GroupedLinear{Weight: loading.Normal(0.02, e.Count, out, in)}
	}
	b := &blocks.Experts{
		Names: expertsNames, Chosen: e.Chosen, Normalized: e.Normalized, Jitter: e.Jitter,
		Router: &blocks.Router{Weight: loading.Normal(0.02, e.Count, width)}, Activation: blocks.NewActivation(activation), Down: linear(e.Size, width),
	}
	if e.apart {
		b.Gate, b.Up = linear(width, e.Size), linear(width, e.Size)
	} else {
		b.GateUp = linear(width, 2*e.Size)
	}
	return b
}

// stackExperts joins the matrices that a checkpoint has for each expert, as transformers does in loading it.
// Where one is lacking it leaves them all, for the error that lists what does not fit.
func stackExperts(weights state.Dict, count int) {
	for _, name := range weights.Names() {
		layer, is := strings.CutSuffix(name, ".0.down_proj.weight")
		if !is {
			continue
		}
		for whole, kinds := range map[string][]string{"gate_up_proj": {"gate_proj", "up_proj"}, "down_proj": {"down_proj"}} {
			var names []string
			var parts []*tensor.Tensor
			for i := range min(count, len(weights)) {
				for _, kind := range kinds {
					name := fmt.Sprintf("%s.%d.%s.weight", layer, i, kind)
					names, parts = append(names, name), append(parts, weights[name])
				}
			}
			if stacked := loading.Stacked(parts, len(kinds)); stacked != nil {
				weights[layer+"."+whole] = stacked
				for _, name := range names {
					delete(weights, name)
				}
			}
		}
	}
}
