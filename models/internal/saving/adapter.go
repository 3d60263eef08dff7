package saving

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/internal/vfs"
	"github.com/tinyrepl/tinyrepl/internal/walk"
	"github.com/tinyrepl/tinyrepl/models/internal/peft"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// SaveLoRA writes the adapters of nn.AddLoRA as a folder that peft loads onto the Source, and [hub.Open] as a model.
// Any module that the Source lacks, or has other values for, is written whole, as one of peft's modules_to_save.
func (m Model) SaveLoRA(folder string) error {
	var files contents
	var err error
	if _, isModel := os.Stat(filepath.Join(folder, "config.json")); isModel == nil {
		err = errors.New("it holds a whole model, which would load with the adapter from then on; name another folder")
	} else if failure := tensor.Try(func() { files, err = m.adapterContents() }); failure != nil {
		err = failure
	}
	if err != nil {
		return fmt.Errorf("cannot save %s: %w", folder, err)
	}
	return files.write(folder, append([]string{"modules.json"}, companions...))
}

func (m Model) adapterContents() (contents, error) {
	switch {
	case m.Source == nil || m.Source.IsGGUF():
		return nil, errors.New("peft needs a base that transformers loads, and this model is from a GGUF file or from none")
	case m.Source.IsAdapter():
		return nil, fmt.Errorf("%s is an adapter, and peft cannot put one on another; load its base and call LoadLoRA, or Save the whole model", m.Source)
	}
	running, kind, err := m.running()
	if err != nil {
		return nil, err
	}
	a, err := running.adapter(kind)
	if err != nil {
		return nil, err
	}
	a.Base, a.Revision, _ = strings.Cut(m.Source.String(), "@")
	if vfs.IsMounted(a.Base) {
		a.Base = "" // since in another process that path may be another model's
	} else if _, err := os.Stat(m.Source.String()); err == nil {
		if a.Base, err = filepath.Abs(m.Source.String()); err != nil {
			return nil, err
		}
		a.Revision = ""
	}
	config, err := m.edited("config.json", m.Config, true)
	if err != nil {
		return nil, err
	}
	changed := map[string]any{}
	for key := range m.Config {
		changed[key] = config[key]
	}
	edits, err := json.Marshal(changed)
	if err != nil {
		return nil, err
	}
	files := contents{}
	if len(m.JSON)+len(m.Files) > 0 { // Python then takes the tokenizer from here, and without its files makes one that knows no word
		if files, err = m.copies(); err != nil {
			return nil, err
		}
	}
	files[peft.WeightsFile] = func(path string) error {
		return state.Save(path, a.Tensors(), state.Metadata(map[string]string{"format": "pt", peft.EditsNote: string(edits)}))
	}
	files.addJSON(peft.ConfigFile, a.Config)
	return files, m.addOthers(files)
}

// A kind is what a config.json says of a model's class.
type kind struct {
	ModelType     peft.ModelType `json:"model_type"`
	Architectures []string
}

// running returns m with the names of a running model of transformers, which are those of an adapter.
func (m Model) running() (Model, kind, error) {
	var k kind
	config, err := m.edited("config.json", m.Config, true)
	if err != nil {
		return m, k, err
	}
	text, err := json.Marshal(config)
	if err == nil {
		err = json.Unmarshal(text, &k)
	}
	running := m
	running.Name = func(name string) string { return k.ModelType.Running(m.name(name)) }
	return running, k, err
}

// adapter returns how the network differs from its source.
func (m Model) adapter(k kind) (*peft.Adapter, error) {
	updates, fanIn := map[string]peft.Update{}, false
	for _, l := range walk.Find[nn.Linear](m.Network) {
		name := within(l.Name, "weight")
		if a, b, scale := l.Value.LoRA(); a != nil && m.name(name) != "" {
			updates[strings.TrimSuffix(m.name(name), ".weight")], fanIn = peft.Update{A: a, B: b, Scale: scale}, fanIn || m.transposed(name)
		}
	}
	class := append(k.Architectures, "")[0]
	task := cmp.Or(m.Task, peft.TaskOf(class))
	modules, err := m.changedModules(k.ModelType, peft.Heads[task] != "")
	if err != nil {
		return nil, err
	}
	isWhole := func(name string) bool {
		return slices.ContainsFunc(modules, func(module string) bool { return strings.HasPrefix(name+".", module+".") })
	}
	if maps.DeleteFunc(updates, func(module string, _ peft.Update) bool { return isWhole(module) }); len(updates) == 0 {
		return nil, errors.New("the model has no LoRA adapter on weights that are still those of its source; call nn.AddLoRA, or Save the whole model")
	}
	a := &peft.Adapter{Config: peft.NewConfig(updates), Updates: updates}
	if a.Task, a.FanInFanOut, a.WholeModules = task, fanIn, modules; task == "" && class != "" {
		a.AutoMapping = map[string]string{"base_model_class": class, "parent_library": "transformers"}
	}
	if a.Whole, err = m.tensors(); err != nil {
		return nil, err
	}
	if tied := m.tiedTo(isWhole); tied != "" {
		return nil, fmt.Errorf("the embedding %s has changed, and peft would untie it from the head; Save the whole model", tied)
	}
	maps.DeleteFunc(a.Whole, func(name string, _ *tensor.Tensor) bool { return !isWhole(name) })
	return a, nil
}

// tiedTo returns the name of a chosen embedding whose weight is also that of a Linear, or "".
func (m Model) tiedTo(chosen func(name string) bool) string {
	for _, e := range walk.Find[nn.Embedding](m.Network) {
		shares := func(l *nn.Linear) bool { return l.Weight == e.Value.Weight }
		if name := m.name(within(e.Name, "weight")); chosen(name) && slices.ContainsFunc(walk.All[nn.Linear](m.Network), shares) {
			return name
		}
	}
	return ""
}

// changedModules returns the library's names for the outermost modules with a tensor that is not the source's, and perhaps for the heads.
// A packed weight has not been trained, and so counts as the source's.
func (m Model) changedModules(t peft.ModelType, withHeads bool) (modules []string, err error) {
	base, err := m.Source.Weights()
	if err != nil {
		return nil, err
	}
	find, weights := t.Finder(base.Tensors.Names()), state.Of(m.Network)
	m.untie(weights)
	for _, name := range weights.Names() {
		theirs, w := m.name(name), weights[name]
		head := peft.HeadOf(theirs)
		if theirs == "" || strings.Contains(name, ".lora_") || !w.DType().IsFloat() && head == "" {
			continue
		}
		if !withHeads || head == "" {
			if same(m.oriented(name, w), base.Tensors[find(theirs)]) {
				delete(base.Tensors, find(theirs)) // so that its memory is freed
				continue
			}
		}
		module := cmp.Or(head, theirs[:max(strings.LastIndex(theirs, "."), 0)])
		if module == "" {
			return nil, fmt.Errorf("%s has changed, and is in no module that peft could keep; Save the whole model", theirs)
		}
		modules = append(modules, module)
	}
	slices.Sort(modules)
	all := slices.Compact(modules)
	return slices.DeleteFunc(slices.Clone(all), func(inner string) bool {
		return slices.ContainsFunc(all, func(outer string) bool { return strings.HasPrefix(inner, outer+".") })
	}), nil
}

func same(t, base *tensor.Tensor) bool {
	return base != nil && slices.Equal(t.Shape(), base.Shape()) && t.Eq(base.Cast(t.DType()).To(t.Device())).All().Item() != 0
}
