package nn

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/tinyrepl/tinyrepl/internal/fault"
	"github.com/tinyrepl/tinyrepl/internal/walk"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Parameters returns the tensors in model that require gradients, each once, in the order of fields,
// elements and sorted map keys. Results that a model has kept from a forward pass are left out.
func Parameters(model any) []*tensor.Tensor {
	params := trainable(walk.All[tensor.Tensor](model))
	tensor.Register(params, len(walk.All[Func](model)) > 0)
	return params
}

func trainable(all []*tensor.Tensor) []*tensor.Tensor {
	return slices.DeleteFunc(all, func(t *tensor.Tensor) bool { return !isTrainable(t) })
}

func isTrainable(t *tensor.Tensor) bool { return t.RequiresGrad() && t.IsLeaf() }

// NamedParameters returns the parameters of model, frozen ones too, under the names that state.Of gives them.
// They are the model's own tensors and no snapshot, so they can be frozen, assigned or put in an optimizer's group.
// A tied weight is listed once, under its first name.
func NamedParameters(model any) map[string]*tensor.Tensor {
	named, seen := map[string]*tensor.Tensor{}, map[*tensor.Tensor]bool{}
	for _, found := range walk.Find[tensor.Tensor](model) {
		if seen[found.Value] || !found.Value.IsParameter() {
			continue
		}
		if named[found.Name] != nil {
			panic(tensor.Errorf("NamedParameters", "two tensors are named %q; give the field of one a `state:\"name\"` tag", found.Name))
		}
		named[found.Name], seen[found.Value] = found.Value, true
	}
	tensor.Register(slices.Collect(maps.Values(named)), false)
	return named
}

// A Mode, as a field of any layer, says whether that layer is training. Its zero value is training.
type Mode struct{ evaluating tensor.Switch }

// Training reports whether the layer is in training mode.
func (m *Mode) Training() bool { return !m.evaluating.On() }

// Train puts every Mode in model into training mode, which is that of a new layer.
func Train(model any) { setMode("Train", model, true) }

// Eval puts every Mode in model into evaluation mode. It does not turn gradients off: tensor.NoGrad does.
func Eval(model any) { setMode("Eval", model, false) }

func setMode(op string, model any, training bool) {
	for _, m := range walk.All[Mode](model) {
		m.evaluating.Set(!training)
	}
	for _, m := range walk.All[Mode](model) {
		if m.Training() != training {
			panic(tensor.Errorf(op, "a layer with a Mode is held by value in an interface or a map, where it cannot be changed; hold a pointer to it"))
		}
	}
}

// Freeze makes the parameters of model stop requiring gradients, and removes those that they have.
// It panics if it is given only what stands for parameters, such as a snapshot or a slice of one.
func Freeze(model any) {
	for _, p := range trainable(ownTensors("Freeze", model)) {
		p.SetGrad(nil)
		p.SetRequiresGrad(false)
	}
}

// Unfreeze makes each tensor in model that once required gradients require them again, unless [Quantize] has packed it.
// It panics as [Freeze] does.
func Unfreeze(model any) {
	for _, t := range ownTensors("Unfreeze", model) {
		if t.IsParameter() && t.DType().IsFloat() {
			t.SetRequiresGrad(true)
		}
	}
}

// ownTensors returns the tensors in model, for an op that changes parameters. A model may keep snapshots
// and results beside its parameters, but in a bare list or map each tensor is meant.
func ownTensors(op string, model any) []*tensor.Tensor {
	all := walk.All[tensor.Tensor](model)
	t := reflect.TypeOf(model)
	isList := t != nil && (t.Kind() == reflect.Slice || t.Kind() == reflect.Map) && t.Elem() == reflect.TypeFor[*tensor.Tensor]()
	isBare := isList || t == reflect.TypeFor[*tensor.Tensor]()
	hasParameter := slices.ContainsFunc(all, func(t *tensor.Tensor) bool { return t.IsParameter() })
	for _, t := range all {
		switch {
		case t.IsSnapshot() && (isBare || !hasParameter):
			panic(fault.OnSnapshot(op))
		case isBare && !hasParameter:
			panic(tensor.Errorf(op, "a tensor of shape %s is no parameter, so this would change nothing; "+
				"a copy or a part of one does not stand for it, and nn.NamedParameters has the model's own", shapeOf(t)))
		}
	}
	return all
}

// To moves every tensor in model to a device, such as "cuda:1", or copies it to each of a group, such as
// "cuda:0,cuda:1". Tied weights stay tied.
func To(model any, device string) {
	convert(model, func(t *tensor.Tensor) *tensor.Tensor { return t.To(device) })
}

// Cast converts every floating-point tensor in model to dtype, which is a floating-point type too.
func Cast(model any, dtype tensor.DType) {
	if !dtype.IsFloat() {
		panic(tensor.Errorf("Cast", "a model needs a floating-point type, not %v", dtype))
	}
	convert(model, func(t *tensor.Tensor) *tensor.Tensor {
		if !t.DType().IsFloat() {
			return t
		}
		return t.Cast(dtype)
	})
}

// convert changes each tensor in model, and its gradient, in place.
func convert(model any, change func(*tensor.Tensor) *tensor.Tensor) {
	all := walk.All[tensor.Tensor](model)
	if len(all) == 0 {
		change(tensor.Zeros()) // which panics if there is no such device
	}
	for _, t := range all {
		t.Convert(change)
	}
}

// Summary returns a table of the tensors in model's state dict, and their totals. It computes nothing.
// [LayerSummary] has a row for each layer, with the shape of its output.
func Summary(model any) string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "name\tshape\tdtype\tdevice\telements\tkind")
	firstName := map[*tensor.Tensor]string{}
	for _, found := range walk.Find[tensor.Tensor](model) {
		t, kind := found.Value, "buffer"
		if name, tied := firstName[t]; tied {
			kind = "tied to " + name
		} else {
			firstName[t] = found.Name
			if isTrainable(t) {
				kind = "trainable"
			} else if t.IsParameter() {
				kind = "frozen"
			}
		}
		place := t.Device()
		if s := t.Sharding(); s.Groups > 0 {
			place += fmt.Sprint(" by axis ", s.Axis)
		}
		fmt.Fprintf(table, "%s\t%s\t%v\t%s\t%s\t%s\n", found.Name, shapeOf(t), t.DType(), place, grouped(t.Size()), kind)
	}
	_ = table.Flush() // a Builder does not fail
	return text.String() + countOf(model).String()
}

// grouped writes n with commas between the thousands.
func grouped(n int) string {
	if n < 1000 {
		return fmt.Sprint(n)
	}
	return fmt.Sprintf("%s,%03d", grouped(n/1000), n%1000)
}
