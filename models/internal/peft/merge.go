package peft

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

var wordEmbedding = regexp.MustCompile(`(^|\.)(embed_tokens|wte|word_embeddings|embed_in|shared)\.weight$`)

// Merge changes the checkpoint of a base into that of the adapted model. Updated weights become Float32.
func (a *Adapter) Merge(weights state.Dict, modelType ModelType) error {
	find := modelType.Finder(weights.Names())
	for _, name := range a.Whole.Names() {
		theirs := find(name)
		if theirs == "" {
			theirs = name
		} else if err := a.keepTiedHead(weights, name, theirs); err != nil {
			return err
		}
		weights[theirs] = a.Whole[name]
	}
	find = modelType.Finder(weights.Names())
	for _, module := range slices.Sorted(maps.Keys(a.Updates)) {
		u, name := a.Updates[module], find(module+".weight")
		if name == "" {
			return fmt.Errorf("it adapts %s, for which its base has no weight of that name", module)
		}
		weight, transposed := weights[name], modelType == "gpt2" && strings.Contains(module, ".c_") // a Conv1D
		if transposed {
			weight = weight.T()
		}
		shape := append([]int{u.B.Dim(0)}, u.A.Shape()[1:]...)
		if !slices.Equal(shape, weight.Shape()) {
			return fmt.Errorf("its update of %s is %s, and its base's weight is %s", module, tensor.Shape(shape), tensor.Shape(weight.Shape()))
		}
		if weight = weight.Add(u.Product().Reshape(shape...)); transposed {
			weight = weight.T()
		}
		weights[name] = weight.Realize()
	}
	return nil
}

// Product returns Scale·B·A as a Float32 matrix.
func (u Update) Product() *tensor.Tensor {
	matrix := func(t *tensor.Tensor) *tensor.Tensor { return t.Detach().Cast(tensor.Float32).Reshape(t.Dim(0), -1) }
	return matrix(u.B).MatMul(matrix(u.A)).Mul(u.Scale)
}

// keepTiedHead leaves a language model's head as it was when an adapter has its own copy of the embedding, as peft does.
func (a *Adapter) keepTiedHead(weights state.Dict, name, theirs string) error {
	const head = "lm_head.weight"
	switch {
	case !wordEmbedding.MatchString(name) || !a.Copies(name) || Heads[a.Task] != "" || a.Task == "FEATURE_EXTRACTION":
	case a.Task != "CAUSAL_LM":
		return fmt.Errorf("modules_to_save has the embedding %s, which is not supported for the task_type %q", name, a.Task)
	case weights[head] == nil && weights["embed_out.weight"] == nil:
		weights[head] = weights[theirs]
	}
	return nil
}

// Copies reports whether a tensor is in one of modules_to_save, and so is no longer tied to any other.
func (a *Adapter) Copies(name string) bool {
	return slices.ContainsFunc(a.WholeModules, func(module string) bool { return strings.Contains(name, module+".") })
}
