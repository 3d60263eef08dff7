package lm

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/tinyrepl/tinyrepl/internal/vfs"
	"github.com/tinyrepl/tinyrepl/internal/walk"
	"github.com/tinyrepl/tinyrepl/models/internal/peft"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// AddLoRA calls [nn.AddLoRA] with an alpha of twice the rank on every linear layer but lm_head.
// It returns the new weights by name, which are all that needs training and saving.
func (m *Model) AddLoRA(rank int) map[string]*tensor.Tensor {
	var layers []string
	for _, l := range walk.Find[nn.Linear](m.Network) {
		if l.Name != "lm_head" {
			layers = append(layers, l.Name)
		}
	}
	nn.AddLoRA(m.Network, rank, float64(2*rank), layers...)
	adapters := map[string]*tensor.Tensor{}
	for _, t := range walk.Find[tensor.Tensor](m.Network) {
		if t.Value.RequiresGrad() {
			adapters[t.Name] = t.Value
		}
	}
	return adapters
}

// baseNote names the note that holds a model's fingerprint.
const baseNote = "base"

// LoRANotes returns the notes with which a state.Checkpoint of adapters tells [Model.LoadLoRA] what model they are for.
func (m *Model) LoRANotes() map[string]string { return map[string]string{baseNote: m.fingerprint()} }

// fingerprint tells models of one shape apart by their norms and biases, which quantising leaves alone.
// It rounds them as a copy of the model in BFloat16 would.
func (m *Model) fingerprint() string {
	hash := sha256.New()
	fmt.Fprint(hash, m.interleaved)
	for _, t := range walk.Find[tensor.Tensor](m.Network) {
		if t.Value.Rank() == 1 {
			fmt.Fprint(hash, t.Value.Detach().Cast(tensor.BFloat16).Float32s())
		}
	}
	return fmt.Sprintf("%.8x", hash.Sum(nil))
}

// SaveLoRA writes the model's adapters as a folder that peft, [Load] and [Model.LoadLoRA] read. The model must come from Load,
// and not from a GGUF file. A module whose own weights have changed is written whole, as one of peft's modules_to_save.
func (m *Model) SaveLoRA(folder string) error {
	s, err := m.saved()
	if err != nil {
		return fmt.Errorf("cannot save %s: %w", folder, err)
	}
	return s.SaveLoRA(folder)
}

// LoadLoRA gives the model trainable adapters, and freezes the rest. They are those of peft, named as for [hub.Open], or those of
// [Model.AddLoRA] in a state.Checkpoint whose Model they were. If that has the [Model.LoRANotes] of another model, it is an error, and nothing changes.
func (m *Model) LoadLoRA(name string) error {
	if filepath.Base(name) == peft.WeightsFile {
		name = filepath.Dir(name)
	}
	_, absent := vfs.Stat(name)
	if _, err := vfs.Stat(filepath.Join(name, peft.ConfigFile)); err != nil && (absent == nil || filepath.Ext(name) == ".safetensors") {
		return m.loadCheckpoint(name)
	}
	s, err := m.saved()
	if err == nil && m.source.IsGGUF() {
		err = errors.New("a GGUF file may order the rows of its weights otherwise than peft does; load the model from safetensors, and quantise that")
	}
	if err != nil {
		return fmt.Errorf("cannot load %s: %w", name, err)
	}
	return s.LoadLoRA(name)
}

func (m *Model) loadCheckpoint(path string) error {
	f, err := state.Open(path, state.Prefix("model"))
	if err != nil {
		return err
	}
	saved := f.Tensors
	if base, noted := f.Metadata["notes."+baseNote]; noted {
		var own string
		if err := tensor.Try(func() { own = m.fingerprint() }); err != nil {
			return err
		}
		if base != own {
			return fmt.Errorf("%s adapts %v, and this model has other weights, or has them in another order",
				path, cmp.Or(f.Metadata["notes.model"], "another model"))
		}
	}
	for name, t := range saved {
		if strings.HasSuffix(name, ".lora_A.weight") {
			var adapters map[string]*tensor.Tensor
			if err := tensor.Try(func() { adapters = m.AddLoRA(t.Dim(0)) }); err != nil {
				return err
			}
			return state.Apply(adapters, saved)
		}
	}
	return fmt.Errorf("%s holds no LoRA weights", path)
}
