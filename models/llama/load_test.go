package llama

import (
	"math"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/models/blocks"
	"github.com/tinyrepl/tinyrepl/models/internal/oracle"
	"github.com/tinyrepl/tinyrepl/tensor"
)

const gguf = "../lm/testdata/qwen2.gguf"

func TestNoKeyIsPassedOver(t *testing.T) {
	for name, family := range families {
		oracle.Covers(t, name, &configFile{}, family.keys()...)
	}
}

func TestMetadataThatIsRefused(t *testing.T) {
	for want, metadata := range map[string]map[string]any{
		"rotating part of a head":   {"qwen2.attention.key_length": uint32(8), "qwen2.rope.dimension_count": uint32(4)},
		"attention.causal is false": {"qwen2.attention.causal": false},
		"expert_count is 8":         {"qwen2.expert_count": uint32(8)},
		`type is "adapter"`:         {"general.type": "adapter"},
		`"longrope"`:                {"qwen2.rope.scaling.type": "longrope"},
		"factor cannot be true":     {"qwen2.rope.scaling.factor": true},
	} {
		if _, err := Load(oracle.WithMetadata(t, gguf, metadata)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want one with %s", err, want)
		}
	}
}

func TestTheAttentionFactorOfGGUFScalesQueriesAndKeys(t *testing.T) {
	plain, err := Load(gguf)
	if err != nil {
		t.Fatal(err)
	}
	scaled, err := Load(oracle.WithMetadata(t, gguf, map[string]any{
		"qwen2.rope.scaling.attn_factor": float32(2), "qwen2.rope.scaling.type": "linear", "qwen2.use_parallel_residual": true,
	}))
	if err != nil {
		t.Fatal(err)
	}
	for _, l := range plain.Layers {
		l.Attention.(*blocks.Attention).Scale = 4 / math.Sqrt(8)
	}
	ids := tensor.New([][]int{{3, 1, 4, 1, 5}})
	expect.Close(t, "the logits", scaled.Forward(ids).Float64s(), plain.Forward(ids).Float64s(), 1e-6)
}
