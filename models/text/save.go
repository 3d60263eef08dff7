package text

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/encoder"
	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/encoders"
	"github.com/tinyrepl/tinyrepl/models/internal/saving"
	"github.com/tinyrepl/tinyrepl/models/sentence"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Save writes a folder that [Load] and transformers read, with files for sentence-transformers if the model has no head or its modules need them.
// LoRA adapters are merged into the weights that it writes. After an error the folder is as it was.
func (m *Model) Save(folder string) error {
	s, err := m.savedWithModules()
	if err != nil {
		return fmt.Errorf("cannot save %s: %w", folder, err)
	}
	return s.Save(folder)
}

// SaveLoRA writes the adapters of nn.AddLoRA as a folder that peft and [Load] read. A head, and any other module whose own weights
// have changed, is written whole, as one of peft's modules_to_save. The files for sentence-transformers are those of [Model.Save].
func (m *Model) SaveLoRA(folder string) error {
	s, err := m.savedWithModules()
	if err != nil {
		return fmt.Errorf("cannot save %s: %w", folder, err)
	}
	return s.SaveLoRA(folder)
}

// LoadLoRA gives the model an adapter of peft, named as for [hub.Open], to train further or to use on quantised weights, and freezes the rest.
// The model needs the adapter's kind of head: see [LoadWithHead]. Unless its head is new, it also takes any files for sentence-transformers
// that the adapter has. To use an adapter, just [Load] it.
func (m *Model) LoadLoRA(name string) error {
	s, err := m.saved()
	modules, unread := m.modulesWith(name)
	if err = cmp.Or(err, unread); err != nil {
		return fmt.Errorf("cannot load %s: %w", name, err)
	}
	if err := s.LoadLoRA(name); err != nil {
		return err
	}
	activation, _ := modules.CrossEncoder()
	m.Modules, m.activation = modules, cmp.Or(activation, m.activation)
	return nil
}

// modulesWith returns those that the model is to have with an adapter.
func (m *Model) modulesWith(adapter string) (*sentence.Modules, error) {
	r, err := hub.Open(adapter)
	if err != nil || m.fresh {
		return m.Modules, err
	}
	if _, err := r.File("modules.json"); errors.Is(err, fs.ErrNotExist) {
		return m.Modules, nil
	}
	modules, err := sentence.Read(r, m.Network.Encoder)
	if err != nil {
		return nil, err
	}
	return modules, tensor.Try(func() { nn.To(modules, m.Network.Encoder.Info().Device) })
}

func (m *Model) savedWithModules() (saving.Model, error) {
	s, err := m.saved()
	if err == nil && (!m.IsPlain() || m.Task == "") {
		s.Files, s.Parts, err = m.Files(m.Network.Encoder)
	}
	return s, err
}

// saved says how the model differs from its source.
func (m *Model) saved() (saving.Model, error) {
	s, err := encoders.Saving(m.source, m.Network)
	if limit, _ := m.Tokenizer.MaxLength(); limit != m.longest() {
		s.JSON = map[string]saving.Edits{"tokenizer_config.json": {"model_max_length": m.longest()}}
	}
	s.Config = m.config()
	return s, err
}

// config returns how config.json differs from that of the source.
func (m *Model) config() saving.Edits {
	edits := saving.Edits{"architectures": []string{m.class + "For" + string(m.Task)}}
	if m.Task == "" {
		edits["architectures"] = []string{m.class + "Model"}
	}
	if m.fresh {
		for _, key := range strings.Fields("id2label label2id num_labels problem_type sentence_transformers sbert_ce_default_activation_function") {
			edits[key] = nil
		}
		if m.Task == encoder.Masks {
			edits["tie_word_embeddings"] = true
		}
	}
	if m.Labels == nil {
		return edits
	}
	maps.Copy(edits, saving.Edits{}.Labels(m.Labels))
	switch {
	case m.Regression:
		edits["problem_type"] = regression
	case m.MultiLabel:
		edits["problem_type"] = multiLabel
	default:
		edits["problem_type"] = nil
	}
	return edits
}
