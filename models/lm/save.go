package lm

import (
	"errors"
	"fmt"
	"strings"

	"github.com/tinyrepl/tinyrepl/internal/quant"
	"github.com/tinyrepl/tinyrepl/models/gemma"
	"github.com/tinyrepl/tinyrepl/models/gpt2"
	"github.com/tinyrepl/tinyrepl/models/internal/saving"
	"github.com/tinyrepl/tinyrepl/models/llama"
	"github.com/tinyrepl/tinyrepl/models/neox"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Save writes the model and its tokenizer as a folder that transformers and [Load] read. Adapters are merged and
// quantised weights widened there. The model must come from Load, and not from a GGUF file. After an error the folder is as it was.
func (m *Model) Save(folder string) error {
	s, err := m.saved()
	if err != nil {
		return fmt.Errorf("cannot save %s: %w", folder, err)
	}
	return s.Save(folder)
}

// saved says how the model differs from what transformers stores.
func (m *Model) saved() (s saving.Model, err error) {
	if m.source == nil {
		return s, errors.New("only a model from Load has the config and the tokenizer's files that go with its weights; state.Save writes those alone")
	}
	s = saving.Model{Source: m.source, Network: m.Network, Task: "CAUSAL_LM"}
	switch n := m.Network.(type) {
	case *Seq2Seq:
		s.Task = "SEQ_2_SEQ_LM"
	case *gpt2.Model:
		s.Transposed = func(name string) bool { return strings.Contains(name, ".c_") }
		s.Name = prefixed("transformer.", "lm_head.")
		s.Config = saving.Edits{"architectures": []string{"GPT2LMHeadModel"}}
	case *neox.Model:
		s.Name = strings.NewReplacer("lm_head.", "embed_out.").Replace
	case *gemma.Model:
		if m.architecture == "gemma3" {
			s.Name = func(name string) string { return "language_model." + name }
			s.Extra, err = m.imageWeights()
		}
	case *llama.Model:
		err = tensor.Try(func() { s.Name, s.Extra = splitExperts(n, m.architecture == "mixtral") })
	}
	return s, err
}

// prefixed returns a function that puts a prefix before all names but those that begin otherwise.
func prefixed(prefix, except string) func(string) string {
	return func(name string) string {
		if strings.HasPrefix(name, except) {
			return name
		}
		return prefix + name
	}
}

// imageWeights returns those that were left in the checkpoint of a Gemma 3 that sees images.
func (m *Model) imageWeights() (state.Dict, error) {
	f, err := m.source.Weights(state.Rename(func(name string) string {
		if strings.Contains(name, "language_model.") || strings.HasPrefix(name, "lm_head.") {
			return ""
		}
		return strings.TrimPrefix(name, "model.")
	}))
	if err != nil {
		return nil, err
	}
	return f.Tensors, nil
}

// splitExperts returns a checkpoint's names for a network's weights, and in place of its stacks of experts their matrices.
func splitExperts(network *llama.Model, isMixtral bool) (rename func(string) string, matrices state.Dict) {
	spell := strings.NewReplacer().Replace
	if isMixtral {
		spell = strings.NewReplacer(".mlp.", ".block_sparse_moe.", ".gate_proj.", ".w1.", ".up_proj.", ".w3.", ".down_proj.", ".w2.").Replace
	}
	kinds, matrices := map[string][]string{"gate_up_proj": {"gate_proj", "up_proj"}, "down_proj": {"down_proj"}}, state.Dict{}
	for name, stack := range state.Of(network) {
		if layer, whole, is := strings.Cut(name, ".experts."); is && kinds[whole] != nil {
			for i, expert := range quant.Unpack(stack).Unbind(0) {
				for j, part := range expert.Chunk(0, len(kinds[whole])) {
					matrices[spell(fmt.Sprintf("%s.experts.%d.%s.weight", layer, i, kinds[whole][j]))] = part
				}
			}
		}
	}
	return func(name string) string {
		if _, whole, _ := strings.Cut(name, ".experts."); kinds[whole] != nil {
			return ""
		}
		return spell(name)
	}, matrices
}
