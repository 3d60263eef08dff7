package saving

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/internal/quant"
	"github.com/tinyrepl/tinyrepl/internal/walk"
	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/peft"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// LoadLoRA gives the Network an adapter of peft, named as for [hub.Open], as trainable adapters of its layers.
// It is the way back from [Model.SaveLoRA]. After an error nothing has changed.
func (m Model) LoadLoRA(name string) error {
	r, err := hub.Open(name)
	if err != nil {
		return err
	}
	a, err := peft.Read(r)
	if err != nil {
		return err
	}
	m, k, err := m.running()
	if err != nil {
		return err
	}
	if failure := tensor.Try(func() { err = m.attach(a, k.ModelType) }); failure != nil || err != nil {
		return fmt.Errorf("%s does not fit the model: %w", name, cmp.Or(failure, err))
	}
	return nil
}

func (m Model) attach(a *peft.Adapter, modelType peft.ModelType) error {
	own, holders := map[string]walk.Found[tensor.Tensor]{}, map[*tensor.Tensor]int{}
	for _, t := range walk.Find[tensor.Tensor](m.Network) {
		if strings.Contains(t.Name, ".lora_") {
			return fmt.Errorf("%s is an adapter already; call nn.MergeLoRA first", t.Name)
		}
		own[m.name(t.Name)], holders[t.Value] = t, holders[t.Value]+1
	}
	find, linears := modelType.Finder(slices.Collect(maps.Keys(own))), map[string]*nn.Linear{}
	for _, l := range walk.Find[nn.Linear](m.Network) {
		linears[m.name(within(l.Name, "weight"))] = l.Value
	}
	delete(linears, "")

	updates := map[*nn.Linear]peft.Update{}
	for _, module := range slices.Sorted(maps.Keys(a.Updates)) {
		l, u := linears[find(module+".weight")], a.Updates[module]
		if l == nil || l.Weight == nil {
			return fmt.Errorf("it adapts %s, and there is no such linear layer", module)
		}
		if shape := append([]int{u.B.Dim(0)}, u.A.Shape()[1:]...); !slices.Equal(shape, quant.Shape(l.Weight)) {
			return fmt.Errorf("its update of %s is %s, and the weight is %s", module, tensor.Shape(shape), tensor.Shape(quant.Shape(l.Weight)))
		}
		updates[l] = peft.Update{A: u.A.Realize(), B: u.B.Realize(), Scale: u.Scale}
	}
	targets, values := map[string]*tensor.Tensor{}, state.Dict{}
	for _, name := range a.Whole.Names() {
		const advice = "load the adapter's folder as a model"
		t := own[find(name)]
		switch {
		case find(name) == "":
			return fmt.Errorf("it has %s, which the model lacks; %s", name, advice)
		case quant.IsPacked(t.Value) || holders[t.Value] > 1 && a.Copies(name):
			return fmt.Errorf("it replaces %s, which is quantised or tied; %s", name, advice)
		}
		targets[name], values[name] = t.Value, m.oriented(t.Name, a.Whole[name])
	}
	if len(targets) > 0 {
		if err := state.Apply(targets, values, state.KeepDType()); err != nil {
			return err
		}
	}
	nn.Freeze(m.Network)
	for l, u := range updates {
		l.SetLoRA(u.A, u.B, u.Scale)
	}
	for name, t := range targets {
		if a.Copies(name) && t.IsParameter() {
			t.SetRequiresGrad(true)
		}
	}
	return nil
}
