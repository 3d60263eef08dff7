// Package peft reads and writes LoRA adapters as Hugging Face's library of that name does, and merges them into checkpoints.
// It knows tensors only by transformers' names, so it serves every architecture.
package peft

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/tinyrepl/tinyrepl/internal/vfs"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// The files of an adapter.
const ConfigFile, WeightsFile = "adapter_config.json", "adapter_model.safetensors"

const (
	prefix           = "base_model.model."
	suffixA, suffixB = ".lora_A.weight", ".lora_B.weight"
	baseLayer        = ".base_layer."

	// EditsNote is our own metadata of the weights: JSON for the keys of the base's config.json that a new head changes, such as id2label.
	EditsNote = "tinyrepl.config"
)

// An Adapter is what changes a base model.
type Adapter struct {
	Config
	Updates map[string]Update // by the name of the module
	Whole   state.Dict        // tensors that replace those of the base, or that it lacks
	Edits   string            // see EditsNote
}

// An Update adds Scale·B·A to a weight. A is (rank, in) and B is (out, rank), each with a kernel's axes after those for a convolution.
type Update struct {
	A, B  *tensor.Tensor
	Scale float64
}

// Files finds an adapter's files, as a hub.Repo does.
type Files interface {
	fmt.Stringer
	File(name string) (path string, err error)
}

// Origin returns the name of an adapter's base for hub.Open, whatever else its config says.
func Origin(files Files) (string, error) {
	var c struct {
		Base     string `json:"base_model_name_or_path"`
		Revision string `json:"revision"`
	}
	text, err := readConfig(files)
	if err != nil {
		return "", err
	}
	if err := json.Unmarshal(text, &c); err != nil || c.Base == "" {
		return "", fmt.Errorf("%s: %s names no base_model_name_or_path", files, ConfigFile)
	}
	if _, err := vfs.Stat(c.Base); err != nil && c.Revision != "" {
		return c.Base + "@" + c.Revision, nil
	}
	return c.Base, nil
}

func readConfig(files Files) ([]byte, error) {
	path, err := files.File(ConfigFile)
	if err != nil {
		return nil, err
	}
	text, err := vfs.ReadFile(path)
	return bytes.TrimPrefix(text, []byte("\ufeff")), err
}

// Read returns an adapter, or an error that names what in it is not supported.
func Read(files Files) (*Adapter, error) {
	text, err := readConfig(files)
	if err != nil {
		return nil, err
	}
	a := &Adapter{Updates: map[string]Update{}, Whole: state.Dict{}}
	if a.Config, err = parse(text); err != nil {
		return nil, fmt.Errorf("%s: %s: %w", files, ConfigFile, err)
	}
	path, err := files.File(WeightsFile)
	if err != nil {
		var older error
		if path, older = files.File("adapter_model.bin"); older != nil {
			return nil, err
		}
	}
	f, err := state.Open(path, state.Rename(func(name string) string { return strings.TrimPrefix(name, prefix) }))
	if err != nil {
		return nil, err
	}
	a.Edits, _ = f.Metadata[EditsNote].(string)
	if err := a.sort(f.Tensors); err != nil {
		return nil, fmt.Errorf("%s: %w", files, err)
	}
	return a, nil
}

// sort divides a file's tensors into Updates and Whole.
func (a *Adapter) sort(tensors state.Dict) error {
	for _, name := range tensors.Names() {
		module, isA := strings.CutSuffix(name, suffixA)
		switch {
		case isA:
			down, up := tensors[name], tensors[module+suffixB]
			if up == nil || down.Rank() < 2 || up.Rank() < 2 || down.Size() == 0 || up.Size() != up.Dim(0)*down.Dim(0) {
				return fmt.Errorf("%s has no lora_B that fits it", name)
			}
			if chosen, err := a.adapts(module); err != nil {
				return err
			} else if !chosen {
				continue
			}
			scale, err := a.scale(module, down.Dim(0))
			if err != nil {
				return err
			}
			a.Updates[module] = Update{down, up, scale}
		case strings.HasSuffix(name, suffixB) && tensors[strings.TrimSuffix(name, suffixB)+suffixA] != nil:
		case strings.Contains(name, ".lora_"):
			return fmt.Errorf("%s is not supported: only the lora_A and lora_B of linear layers and convolutions are", name)
		default:
			a.Whole[strings.Replace(name, baseLayer, ".", 1)] = tensors[name]
		}
	}
	if len(a.Updates) == 0 {
		return errors.New("it has no LoRA weights for its target_modules")
	}
	return nil
}

// Tensors returns what the adapter's file of weights holds. No module may have both an update and whole tensors.
func (a *Adapter) Tensors() state.Dict {
	tensors := state.Dict{}
	for module, u := range a.Updates {
		tensors[prefix+module+suffixA], tensors[prefix+module+suffixB] = u.A, u.B
	}
	for name, t := range a.Whole {
		tensors[prefix+name] = t
	}
	return tensors
}
