// Package saving writes a model as a folder that its own library loads: transformers, timm, diffusers or sentence-transformers.
//
// A task's model keeps the *hub.Repo that it was read from, and says how it differs from that:
//
//	func (m *Model) Save(folder string) error {
//		return saving.Model{
//			Source:  m.source,
//			Network: m.Network,
//			Name:    func(name string) string { return "bert." + name },
//			Config:  saving.Edits{"architectures": []string{"BertForSequenceClassification"}}.Labels(m.Labels),
//		}.Save(folder)
//	}
package saving

import (
	"cmp"
	"errors"
	"fmt"
	"path"

	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/peft"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A Model says what to write. Only Network is needed.
type Model struct {
	// Source gives config.json, and the files of the tokenizer, the processor and generation.
	// It is nil for a model that was not loaded, whose Config is then the whole file.
	Source *hub.Repo

	// Network holds the tensors. Adapters are merged and packed weights widened, both in Float32, without changing it.
	// A weight that is tied to an Embedding is written once, under the name of the first such Embedding.
	Network any
	// Name returns the library's name for a tensor of Network, or "" to leave it out. If it is nil, the names are the same.
	Name func(name string) string
	// Transposed reports whether the library stores the matrix of that name in Network as (in, out), as GPT-2 does.
	Transposed func(name string) bool
	// Extra has more tensors, under the library's names: those that it needs and Network lacks.
	Extra state.Dict
	// Weights is the file for all these, by default model.safetensors. config.json lies beside it, also in a subfolder.
	Weights string

	// Config changes config.json. Its dtype, if it is one of transformers, follows the tensors.
	Config Edits
	// JSON changes other files, by their paths. One that Source lacks is made.
	JSON map[string]Edits
	// Files has the whole of further JSON files, by their paths.
	Files map[string]any
	// Copy lists more files of Source, such as modules.json. Those that it lacks are passed over.
	Copy []string
	// Task is the task_type of an adapter for a language model: CAUSAL_LM or SEQ_2_SEQ_LM. Other models' classes tell theirs.
	Task string
	// Parts has more networks, by the paths of their files, such as 2_Dense/model.safetensors.
	Parts map[string]any
}

// Save writes the folder, which may exist, and may be the Source. After an error it is as it was.
//
// It replaces the files that it writes and keeps all others. One that would change what the folder loads as, such as the
// adapter_config.json or the tokenizer of another model, gets the suffix .previous.
func (m Model) Save(folder string) error {
	var files contents
	var err error
	if failure := tensor.Try(func() { files, err = m.contents() }); failure != nil || err != nil {
		return fmt.Errorf("cannot save %s: %w", folder, cmp.Or(failure, err))
	}
	return files.write(folder, append([]string{peft.ConfigFile, "modules.json"}, companions...))
}

func (m Model) contents() (contents, error) {
	if m.Source != nil && m.Source.IsGGUF() {
		return nil, errors.New("a model from a GGUF file has no config.json or tokenizer files to go with its weights; load it from safetensors")
	}
	weights, err := m.tensors()
	if err != nil {
		return nil, err
	}
	files, err := m.copies()
	if err != nil {
		return nil, err
	}
	weightsFile := cmp.Or(m.Weights, "model.safetensors")
	files.addTensors(weightsFile, weights)

	configFile := path.Join(path.Dir(weightsFile), "config.json")
	config, err := m.edited(configFile, m.Config, true)
	if err != nil {
		return nil, err
	}
	if config["model_type"] != nil {
		config["dtype"] = dtypeOf(weights)
		if config["torch_dtype"] != nil { // its name before transformers 4.56
			config["torch_dtype"] = config["dtype"]
		}
		delete(config, "transformers_weights") // which may name the index of the source's shards
	}
	files.addJSON(configFile, config)
	return files, m.addOthers(files)
}

// addOthers adds those of m.Parts, m.Files and m.JSON.
func (m Model) addOthers(files contents) error {
	for file, network := range m.Parts {
		part, err := Model{Network: network}.tensors()
		if err != nil {
			return err
		}
		files.addTensors(file, part)
	}
	for file, value := range m.Files {
		files.addJSON(file, value)
	}
	for file, edits := range m.JSON {
		object, err := m.edited(file, edits, false)
		if err != nil {
			return err
		}
		files.addJSON(file, object)
	}
	return nil
}
