package nn

import (
	"reflect"

	"github.com/tinyrepl/tinyrepl/internal/walk"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Clone returns a deep copy of model, of the same type, with tensors of its own that have no gradients yet, and without hooks.
// Tied weights stay tied, and frozen ones frozen. No elements are copied until one of the two models changes.
//
// Functions cannot be copied, so a closure in the copy still has whatever it captured. A [Func], or another function of that signature,
// panics there if it uses a tensor or a [Mode] of the original. Give such a layer a type of its own, with fields for what it calls.
func Clone(model any) any {
	if model == nil {
		panic(tensor.Errorf("Clone", "the model is nil"))
	}
	copies := map[*tensor.Tensor]*tensor.Tensor{}
	var originals map[any]bool
	clone := walk.RebuildWithFuncs(reflect.ValueOf(model), func(t *tensor.Tensor) *tensor.Tensor {
		if copies[t] == nil {
			copies[t] = inRoleOf(t, t)
		}
		return copies[t]
	}, func(f reflect.Value) {
		if funcType := reflect.TypeFor[Func](); f.CanConvert(funcType) && f.Type() != reflect.TypeFor[weightless]() && !isBarred(f) {
			if originals == nil {
				originals = stateOf(model)
			}
			f.Set(reflect.ValueOf(barred{f.Convert(funcType).Interface().(Func), originals}.call).Convert(f.Type()))
		}
	}).Interface()
	for _, hooks := range walk.All[Hooks](clone) {
		hooks.setList(nil) // which nothing could remove later
	}
	for _, place := range places(clone) {
		if w, wrapped := place.Value.Interface().(*wrapper); wrapped && place.Value.Type() == layerType && place.Set != nil {
			place.Set(reflect.ValueOf(w.Layer))
		}
	}
	return clone
}

// stateOf returns the set of the tensors and switches in model.
func stateOf(model any) map[any]bool {
	held := map[any]bool{}
	for _, t := range walk.All[tensor.Tensor](model) {
		held[t] = true
	}
	for _, s := range walk.All[tensor.Switch](model) {
		held[s] = true
	}
	return held
}

// A barred function is one in a clone, which may not use the state of the original.
type barred struct {
	f         Func
	originals map[any]bool
}

func (b barred) call(x *tensor.Tensor) (y *tensor.Tensor) {
	tensor.Guard(func(used any) {
		if b.originals[used] && used != any(x) {
			panic(tensor.Errorf("Clone", "a function in a copy of a model, such as an nn.Func in an average, uses a layer or a tensor of the original, "+
				"since a closure cannot be copied; build the model anew and load the copy's state into it, or use a struct with a Forward method"))
		}
	}, func() { y = b.f(x) })
	return y
}

// isBarred reports whether f is barred already. Barring it again would have each generation of clones keep all the earlier ones.
func isBarred(f reflect.Value) bool { return f.Pointer() == reflect.ValueOf(barred{}.call).Pointer() }

// inRoleOf returns value as a new tensor, which is trainable, frozen or a buffer as t is.
func inRoleOf(t, value *tensor.Tensor) *tensor.Tensor {
	value = value.Detach()
	if t.IsParameter() && value.DType().IsFloat() {
		value.SetRequiresGrad(true).SetRequiresGrad(isTrainable(t)) // so that Unfreeze knows it
	}
	return value
}
