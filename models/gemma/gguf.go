package gemma

import (
	"cmp"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/blocks"
	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/decoder"
	"github.com/tinyrepl/tinyrepl/models/internal/keys"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// metadata is what a Gemma's GGUF file has besides a decoder.GGUF.
type metadata struct {
	Eps        float64        `json:"attention.layer_norm_rms_epsilon"`
	Window     int            `json:"attention.sliding_window"`
	Pattern    keys.List[any] `json:"attention.sliding_window_pattern"` // a period, or whether each layer has the window
	LocalTheta float64        `json:"rope.freq_base_swa"`
	ScoreCap   float64        `json:"attn_logit_softcapping"`
	LogitCap   float64        `json:"final_logit_softcapping"`
}

var ggufNames = []string{
	"post_attention_norm.", "post_attention_layernorm.", "ffn_norm.", "pre_feedforward_layernorm.", "post_ffw_norm.", "post_feedforward_layernorm.",
}

func readGGUF(r *hub.Repo) (c Config, _ state.Dict, _ error) {
	g, err := decoder.ReadGGUF(r, []string{"gemma2", "gemma3"}, ggufNames, decoder.LlamaNames)
	if err != nil {
		return c, nil, err
	}
	// The file does not say by what the scores are divided. llama.cpp knows the 27B models, which differ in that, by their depth.
	m, table, local, deepest := metadata{Pattern: []any{6.0}}, keys.Table{Idle: "attn_logit_softcapping"}, blocks.RoPE{Gain: g.RoPE.Gain}, 62
	if g.Architecture == "gemma2" {
		m, table, local, deepest = metadata{Window: 4096, Pattern: []any{2.0}, ScoreCap: 50, LogitCap: 30}, keys.Table{}, g.RoPE, 46
	}
	if err := cmp.Or(g.Metadata.Decode(&m, table), g.WholeHeads()); err != nil {
		return c, nil, err
	}
	local.Theta = cmp.Or(m.LocalTheta, local.Theta)
	c = Config{
		Vocabulary: g.Vocabulary, Context: g.Context, Width: g.Width, Inner: g.Inner, Layers: g.Layers, Heads: g.Heads, KeyHeads: g.KeyHeads, HeadDim: g.HeadDim,
		RoPE: g.RoPE, LocalRoPE: local, QKNorm: g.Architecture == "gemma3", Untied: g.Weights["lm_head.weight"] != nil,
		Eps: m.Eps, ScoreCap: m.ScoreCap, LogitCap: m.LogitCap,
	}
	if g.Layers == deepest && g.Heads > 0 {
		c.QueryDim = float64(g.Width / g.Heads)
	}
	if c.Windows, err = m.windows(g); err != nil {
		return c, nil, err
	}
	err = tensor.Try(func() {
		for name, w := range g.Weights {
			if strings.HasSuffix(name, "norm.weight") { // which the file has with the 1 added
				g.Weights[name] = w.Cast(tensor.Float32).Sub(1)
			}
		}
	})
	return c, g.Weights, err
}

func (m *metadata) windows(g *decoder.GGUF) ([]int, error) {
	if len(m.Pattern) == 1 {
		if period, is := m.Pattern[0].(float64); is {
			return decoder.Windows(g.Metadata, nil, g.Layers, m.Window, func(i int) bool { return int(period) == 0 || (i+1)%int(period) != 0 })
		}
	}
	if len(m.Pattern) != g.Layers {
		return nil, g.Metadata.Errorf("attention.sliding_window_pattern has %d entries for %d layers", len(m.Pattern), g.Layers)
	}
	return decoder.Windows(g.Metadata, nil, g.Layers, m.Window, func(i int) bool { return m.Pattern[i] != false && m.Pattern[i] != 0.0 })
}
