package encoders

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/encoder"
	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/keys"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/models/internal/saving"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Keys are those of config.json that no encoder obeys by itself.
var Keys = []keys.Table{keys.Transformers, keys.Encoder, {
	Idle: "bos_token_id eos_token_id tie_word_embeddings", // the last is read with the head
	Only: map[string]string{"is_decoder": "false"},
}}

// A Head says which head a pretrained encoder is to have.
type Head struct {
	Task    encoder.Task
	Outputs int
	Untied  bool // one for masks has weights of its own
	Fresh   bool // it is trainable, with a random Output, and random also where the checkpoint has nothing for it
}

var (
	oldNames = strings.NewReplacer(".gamma", ".weight", ".beta", ".bias")
	inLayer  = regexp.MustCompile(`\blayers?\.\d+\.`)
)

// Load gives an encoder with random weights those of a checkpoint, and returns it under a head, frozen and in evaluation mode.
// If the checkpoint has nothing of a head that is not Fresh, the model has none. Tensors of other heads are passed over.
func Load(r *hub.Repo, e encoder.Encoder, h Head) (*encoder.Model, error) {
	f, err := r.Weights(state.Rename(oldNames.Replace))
	if err != nil {
		return nil, err
	}
	m := encoder.New(e, nil)
	if h.Task != "" {
		if err := tensor.Try(func() { m = encoder.New(e, e.NewHead(h.Task, h.Outputs)) }); err != nil {
			return nil, fmt.Errorf("%s: %w", r, err)
		}
		if !h.Fresh && !hasHead(f.Tensors, m) {
			m = encoder.New(e, nil)
		}
	}
	weights := named(f.Tensors, m)
	if h.Fresh && m.Head != nil {
		for name, t := range state.Of(m.Head) {
			output := strings.HasPrefix(name, outputName(m)+".")
			if h.Task == encoder.Masks && name == outputName(m)+".weight" {
				delete(weights, name) // it is that of the words
			} else if weights[name] == nil || output {
				weights[name] = t
			}
		}
	}
	construct := func(tied bool) *encoder.Model {
		if m.Head != nil && h.Task == encoder.Masks && !tied {
			output := m.Head.Output.(*nn.Linear)
			output.Weight = loading.Normal(0.02, output.Weight.Shape()...)
		}
		return m
	}
	if _, err := loading.BuildTied(r.String(), h.Task == encoder.Masks && !h.Untied, construct, weights); err != nil {
		return nil, err
	}
	if h.Fresh && m.Head != nil {
		nn.Unfreeze(m.Head)
	}
	return m, nil
}

func outputName(m *encoder.Model) string { return cmp.Or(m.Head.Names["Output"], "output") }

// hasHead reports whether a checkpoint has any tensor of a model's head. BERT's pooler, which its encoder has too, does not count.
func hasHead(file state.Dict, m *encoder.Model) bool {
	for name := range state.Of(m.Head) {
		if file[name] != nil && !strings.HasPrefix(name, m.Encoder.Info().Name+".") {
			return true
		}
	}
	return false
}

// named returns a checkpoint's tensors under a model's names. Either may have the encoder's name before those of its tensors.
// Of those that the model lacks it keeps the ones within a layer, which show that the config does not fit.
func named(file state.Dict, m *encoder.Model) state.Dict {
	weights, own, prefix := state.Dict{}, state.Of(m), m.Encoder.Info().Name+"."
	for _, name := range file.Names() {
		switch bare := strings.TrimPrefix(name, prefix); {
		case own[name] != nil:
			weights[name] = file[name]
		case own[bare] != nil:
			weights[bare] = file[name]
		case own[prefix+name] != nil:
			weights[prefix+name] = file[name]
		case inLayer.MatchString(name):
			weights[name] = file[name]
		}
	}
	if bias, alias := biasNames(m); weights[bias] == nil && file[alias] != nil {
		weights[bias] = file[alias]
	}
	return weights
}

// biasNames returns the two names that the last bias of a head for masks has in BERT and RoBERTa, or none.
func biasNames(m *encoder.Model) (bias, alias string) {
	if m.Head == nil || !strings.HasSuffix(outputName(m), ".decoder") {
		return "", ""
	}
	return outputName(m) + ".bias", strings.TrimSuffix(outputName(m), "decoder") + "bias"
}

// Saving returns how to write a model that came from a repository. It adds the tensors that transformers expects and the model
// has no use for: a bias under a second name, or the pooler of an encoder without a head.
func Saving(r *hub.Repo, m *encoder.Model) (saving.Model, error) {
	s := saving.Model{Source: r, Network: m, Extra: state.Dict{}}
	if bias, alias := biasNames(m); alias != "" {
		s.Extra[alias] = state.Of(m.Head)[bias]
	}
	if m.Head == nil {
		f, err := r.Weights(state.Rename(func(name string) string { return strings.TrimPrefix(name, m.Encoder.Info().Name+".") }))
		if err != nil {
			return s, err
		}
		s.Extra = f.Tensors
	}
	maps.DeleteFunc(s.Extra, func(name string, t *tensor.Tensor) bool {
		return t == nil || m.Head == nil && !strings.HasPrefix(name, "pooler.")
	})
	return s, nil
}

// Construct returns the encoder that a model's config describes, with random weights.
func Construct[C, E any](r *hub.Repo, read func(*hub.Repo) (C, error), construct func(C) E) (e E, err error) {
	config, err := read(r)
	if err != nil {
		return e, err
	}
	if err := tensor.Try(func() { e = construct(config) }); err != nil {
		return e, fmt.Errorf("%s: %w", r, err)
	}
	return e, nil
}
