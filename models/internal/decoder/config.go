// Package decoder reads what the language models have in common in their files: RoPE, windows, and GGUF's metadata and names.
package decoder

import (
	"cmp"
	"math"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/blocks"
	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/keys"
	"github.com/tinyrepl/tinyrepl/state"
)

// A RoPEFile is the settings of RoPE in a config.json. Start it with [NewRoPEFile].
type RoPEFile struct {
	blocks.RoPE
	OldType   string  `json:"type"`
	Part      float64 `json:"partial_rotary_factor"`
	MScale    float64 `json:"mscale"`
	MScaleAll float64 `json:"mscale_all_dim"`
	Truncate  bool    `json:"truncate"`
}

// NewRoPEFile returns the settings with the defaults that older files have at their top.
func NewRoPEFile(theta, part float64) *RoPEFile {
	return &RoPEFile{RoPE: blocks.RoPE{Theta: theta}, Part: part, Truncate: true}
}

// WholeHeads refuses to turn only a part of each head, for an architecture in which transformers cannot.
var WholeHeads = keys.Table{Only: map[string]string{"partial_rotary_factor": "1"}}

// Read changes the settings by the object under the first of the names that the file has.
func (r *RoPEFile) Read(file keys.File, table keys.Table, names ...string) error {
	object, err := file.Object(names...)
	return cmp.Or(err, object.Decode(r, table, keys.Table{Only: map[string]string{"full_attention": "", "sliding_attention": ""}}))
}

// For returns what the settings mean for heads of dim features, and a model of that context.
func (r *RoPEFile) For(dim, context int) blocks.RoPE {
	rope := r.RoPE
	rope.Type, rope.Exact = cmp.Or(r.Type, r.OldType), !r.Truncate
	if r.Part != 1 {
		rope.Features = cmp.Or(int(float64(dim)*r.Part), -1) // since 0 would be all
	}
	if rope.Type != "yarn" {
		return rope
	}
	if r.Factor == 0 && r.OriginalContext > 0 {
		rope.Factor = float64(context) / float64(r.OriginalContext)
	}
	if stretch := 0.1 * math.Log(max(rope.Factor, 1)); r.AttentionFactor == 0 && r.MScale != 0 && r.MScaleAll != 0 {
		rope.AttentionFactor = (1 + r.MScale*stretch) / (1 + r.MScaleAll*stretch)
	}
	return rope
}

// Windows returns how far each layer sees, or 0 for all the way. Where a config has no layer_types, slides says which have the window.
func Windows(config keys.File, types []string, layers, window int, slides func(layer int) bool) (windows []int, err error) {
	if types != nil && len(types) != layers {
		return nil, config.Errorf("layer_types has %d entries for %d layers", len(types), layers)
	}
	for i := range layers {
		switch {
		case types == nil && slides(i), types != nil && types[i] == "sliding_attention":
			windows = append(windows, window)
		case types == nil, types[i] == "full_attention":
			windows = append(windows, 0)
		default:
			return nil, config.Errorf("%q in layer_types is not supported", types[i])
		}
	}
	return windows, nil
}

// Weights returns those of a folder, under the names that rename gives them. It leaves out the frequencies that old versions of transformers saved.
func Weights(r *hub.Repo, rename func(name string) string) (state.Dict, error) {
	f, err := r.Weights(state.Rename(func(name string) string {
		if strings.HasSuffix(name, ".rotary_emb.inv_freq") {
			return ""
		}
		return rename(name)
	}))
	if err != nil {
		return nil, err
	}
	return f.Tensors, nil
}
