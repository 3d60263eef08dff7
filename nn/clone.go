package nn

import (
	"reflect"

	"github.com/tinyrepl/tinyrepl/internal/walk"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Clone returns a deep copy of model, of the same type, with tensors of its own that have no gradients yet, and without hooks.
// Tied weights stay tied, and frozen ones frozen. No elements are copied until one of the two models changes.
//
// Functions cannot be copied: a closure in the copy, such as a [Func], still uses whatever it captured from the original.
func Clone(model any) any {
	if model == nil {
		panic(tensor.Errorf("Clone", "the model is nil"))
	}
	copies := map[*tensor.Tensor]*tensor.Tensor{}
	clone := walk.Rebuild(reflect.ValueOf(model), func(t *tensor.Tensor) *tensor.Tensor {
		if copies[t] == nil {
			copies[t] = inRoleOf(t, t)
		}
		return copies[t]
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

// inRoleOf returns value as a new tensor, which is trainable, frozen or a buffer as t is.
func inRoleOf(t, value *tensor.Tensor) *tensor.Tensor {
	value = value.Detach()
	if t.IsParameter() && value.DType().IsFloat() {
		value.SetRequiresGrad(true).SetRequiresGrad(isTrainable(t)) // so that Unfreeze knows it
	}
	return value
}
