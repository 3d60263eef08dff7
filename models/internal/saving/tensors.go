package saving

import (
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/tinyrepl/tinyrepl/internal/quant"
	"github.com/tinyrepl/tinyrepl/internal/walk"
	"github.com/tinyrepl/tinyrepl/models/internal/peft"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// tensors returns what the file of weights is to hold.
func (m Model) tensors() (state.Dict, error) {
	weights := state.Of(m.Network)
	m.untie(weights)
	for name, t := range weights {
		weights[name] = quant.Unpack(t)
	}
	for _, l := range walk.Find[nn.Linear](m.Network) {
		if a, b, scale := l.Value.LoRA(); a != nil {
			update := peft.Update{A: a, B: b, Scale: scale}.Product()
			weights[within(l.Name, "weight")] = nn.WeightOf(l.Value).Detach().Add(update)
			delete(weights, within(l.Name, "lora_A.weight"))
			delete(weights, within(l.Name, "lora_B.weight"))
		}
	}
	named := state.Dict{}
	maps.Copy(named, m.Extra)
	own := map[string]string{}
	for _, name := range weights.Names() {
		theirs := m.name(name)
		if other, taken := own[theirs]; taken {
			return nil, fmt.Errorf("both %s and %s would be saved as %s", other, name, theirs)
		}
		if theirs != "" {
			named[theirs], own[theirs] = m.oriented(name, weights[name]), name
		}
	}
	if len(named) == 0 {
		return nil, errors.New("the model holds no tensors")
	}
	return named, nil
}

// untie removes all names but one of each weight that an Embedding shares. The library ties them again.
func (m Model) untie(weights state.Dict) {
	kept := map[*tensor.Tensor]string{}
	for _, e := range walk.Find[nn.Embedding](m.Network) {
		if name := within(e.Name, "weight"); kept[e.Value.Weight] == "" && m.name(name) != "" {
			kept[e.Value.Weight] = name
		}
	}
	for _, t := range walk.Find[tensor.Tensor](m.Network) {
		if name := kept[t.Value]; name != "" && name != t.Name {
			delete(weights, t.Name)
		}
	}
}

func (m Model) name(ours string) string {
	if m.Name == nil {
		return ours
	}
	return m.Name(ours)
}

func (m Model) transposed(name string) bool { return m.Transposed != nil && m.Transposed(name) }

// oriented returns the tensor of that name as the library stores it.
func (m Model) oriented(name string, t *tensor.Tensor) *tensor.Tensor {
	if t.Rank() == 2 && m.transposed(name) {
		return t.T()
	}
	return t
}

func within(layer, name string) string { return strings.TrimPrefix(layer+"."+name, ".") }

// dtypeOf returns PyTorch's name for the type that transformers is to load the tensors as: one that holds them all.
func dtypeOf(weights state.Dict) string {
	found := map[tensor.DType]bool{}
	for _, t := range weights {
		if t.DType().IsFloat() {
			found[t.DType()] = true
		}
	}
	switch {
	case found[tensor.Float64]:
		return "float64"
	case len(found) == 1 && found[tensor.BFloat16]:
		return "bfloat16"
	case len(found) == 1 && found[tensor.Float16]:
		return "float16"
	}
	return "float32"
}
