package lm

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/oracle"
	"github.com/tinyrepl/tinyrepl/models/llama"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

var decoders = []string{"gpt2", "llama", "mistral", "qwen2", "qwen3", "qwen3_moe", "qwen3_mixed", "mixtral", "phi3", "gemma2", "gemma3_text", "gemma3", "gpt_neox"}

// bare returns a model without its tokenizer, which the tiny checkpoints lack.
func bare(path string) *Model {
	r := must(hub.Open(path))
	network, architecture, err := readNetwork(r)
	return must(&Model{Network: network, source: r, architecture: architecture}, err)
}

// recorded returns the ids of a tiny checkpoint's first row, and what transformers gives for them.
func recorded(t *testing.T, name, output string) (ids []int, y *tensor.Tensor) {
	return oracle.Recorded(t, "testdata/"+name, "input")["ids"].Index(0).Ints(), oracle.Recorded(t, "testdata/"+name, "output")[output].Index(0)
}

func wantLogits(t *testing.T, what string, session *Session, ids []int, want *tensor.Tensor) {
	t.Helper()
	expect.Close(t, what, tensor.New(must(session.Logits(ids))).Float64s(), want.Index(len(ids)-1).Float64s(), 1e-4)
}

func TestDecodersAgreeWithTransformers(t *testing.T) {
	for _, name := range decoders {
		network := bare("testdata/" + name).Network
		oracle.Agrees(t, "testdata/"+name, network, 1e-4, func(in state.Dict) state.Dict {
			states := network.(interface {
				States(ids *tensor.Tensor) []*tensor.Tensor
			}).States(in["ids"])
			outputs := state.Dict{"logits": network.Head(states[len(states)-1]), "states": tensor.Stack(1, states...).Index(0).Narrow(1, 8, 1).Squeeze(1)}
			if name == "phi3" {
				outputs["short"] = network.Forward(in["ids"].Narrow(1, 0, 6))
			}
			return outputs
		})
	}
}

func TestGGUFFilesGiveTheLogitsOfTheirCheckpointsThroughTheCache(t *testing.T) {
	for _, name := range []string{"qwen3", "qwen3_moe", "mixtral", "phi3", "gemma2", "gemma3_text", "gpt_neox"} {
		ids, want := recorded(t, name, "logits")
		session := NewSession(bare("testdata/" + name + ".gguf"))
		wantLogits(t, name+"'s prompt", session, ids[:8], want)
		wantLogits(t, name+"'s next token", session, ids, want)
	}
}

func TestLongRoPEFollowsTheLength(t *testing.T) {
	ids, long := recorded(t, "phi3", "logits")
	_, short := recorded(t, "phi3", "short")
	session := NewSession(bare("testdata/phi3"))
	wantLogits(t, "within the original context", session, ids[:6], short)
	wantLogits(t, "beyond it", session, ids[:7], long)
	wantLogits(t, "within it again", session, ids[:5], short)
	_, err := session.Sample(ids[:5], Beams(2))
	wantError(t, err, "positions change")
	must(session.Sample(ids, Beams(2), Tokens(2)))
}

func TestSavingWritesTheCheckpointThatWasLoaded(t *testing.T) {
	for _, name := range decoders {
		folder := filepath.Join(t.TempDir(), name)
		if err := bare("testdata/" + name).Save(folder); err != nil {
			t.Fatal(err)
		}
		got, want := must(state.Load(folder)), must(state.Load("testdata/"+name))
		if !slices.Equal(got.Names(), want.Names()) {
			t.Fatalf("%s: wrote %v, want %v", name, got.Names(), want.Names())
		}
		if !maps.EqualFunc(got, want, func(a, b *tensor.Tensor) bool {
			return a.DType() == b.DType() && slices.Equal(a.Shape(), b.Shape()) && slices.Equal(a.Float32s(), b.Float32s())
		}) {
			t.Errorf("%s: the weights differ", name)
		}
		bare(folder)
	}
	wantError(t, bare("testdata/mixtral.gguf").Save(t.TempDir()), "GGUF")
	wantError(t, (&Model{Network: bare("testdata/llama")}).Save(t.TempDir()), "only a model from Load")
}

func TestExpertsAreQuantisedAndSharded(t *testing.T) {
	ids, want := recorded(t, "mixtral", "logits")
	m := bare("testdata/mixtral").Network.(*llama.Model)
	nn.Quantize(m.Layers[0].MLP, 8) // which holds these weights exactly
	for name, w := range state.Of(m.Layers[0].MLP) {
		if (w.DType() == tensor.Uint8) != strings.HasPrefix(name, "experts.") {
			t.Errorf("%s is %v", name, w.DType())
		}
	}
	m.Shard("cpu:0,cpu:1")
	wantLogits(t, "the logits", NewSession(m), ids, want)
}

func TestFusedProjectionsAndNormalisedHeadsAreSharded(t *testing.T) {
	for _, name := range []string{"phi3", "qwen3"} {
		ids, want := recorded(t, name, "logits")
		m := bare("testdata/" + name).Network.(*llama.Model)
		m.Shard("cpu:0,cpu:1")
		wantLogits(t, name, NewSession(m), ids, want)
	}
}

func TestConfigsOfDecodersThatAreRefused(t *testing.T) {
	for _, c := range []struct{ name, keys, want string }{
		{"mixtral", `"num_experts_per_tok": 5`, "cannot choose 5 of 4 experts"},
		{"mixtral", `"num_local_experts": 5`, "missing"},
		{"qwen3_moe", `"decoder_sparse_step": 0`, "decoder_sparse_step"},
		{"qwen3", `"layer_types": ["full_attention", "linear_attention"]`, `"linear_attention" in layer_types`},
		{"phi3", `"partial_rotary_factor": 1`, "3 RoPE factors do not fit 8 features"},
		{"gemma3_text", `"use_bidirectional_attention": true`, "use_bidirectional_attention"},
		{"gemma3_text", `"rope_parameters": {"rope_theta": 5}`, "rope_theta is not supported"},
		{"gemma2", `"sliding_window": null`, "sliding_window"},
		{"gpt_neox", `"rotary_pct": 2`, "cannot turn 16 features"},
		{"gpt_neox", `"num_attention_heads": 0`, "0 heads"},
	} {
		_, _, err := readNetwork(must(hub.Open(oracle.With(t, "testdata/"+c.name, `{"config.json": {`+c.keys+`}}`))))
		wantError(t, err, c.want)
	}
}
