package nn

import (
	"reflect"
	"slices"

	"github.com/tinyrepl/tinyrepl/internal/walk"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// GetSubmodule returns the part of model that has a dotted name, as in state.Of: a layer, a block or a list of them.
// It is the model's own, for a type assertion or for a function such as [Freeze]. It panics if there is no such part.
func GetSubmodule(model any, name string) any {
	place := submodule("GetSubmodule", model, name)
	if place.Value.Kind() == reflect.Struct && place.InPlace {
		return place.Value.Addr().Interface()
	}
	if w, ok := place.Value.Interface().(*wrapper); ok {
		return w.Layer
	}
	return place.Value.Interface()
}

// SetSubmodule puts layer in place of the part of model that has a dotted name. An optimizer that was made before does not train it.
// It panics if that place cannot hold the layer's type, or if the old part has hooks, which would then never run.
func SetSubmodule(model any, name string, layer Layer) {
	const op = "SetSubmodule"
	if layer == nil {
		panic(tensor.Errorf(op, "the layer is nil"))
	}
	place, value := submodule(op, model, name), reflect.ValueOf(layer)
	if bare, _ := walk.Unbox(layer); place.Value.Kind() != reflect.Interface {
		value = reflect.ValueOf(bare)
	}
	switch want := place.Value.Type(); {
	case name == "":
		panic(tensor.Errorf(op, "cannot replace the model itself"))
	case !value.Type().AssignableTo(want):
		panic(tensor.Errorf(op, "%q is a %v, and cannot hold a %T; to compute something else there, return it from a hook of RegisterForwardHook", name, want, layer))
	case place.Set == nil:
		panic(tensor.Errorf(op, "%q is in a struct that is held by value, where it cannot be changed; hold a pointer to that", name))
	case HasHooks(place.Value.Interface()):
		panic(tensor.Errorf(op, "%q has hooks, which the new layer would not run; remove them first", name))
	}
	place.Set(value)
	jit.Reset()
}

// submodule returns the outermost place that has a name, and is neither a tensor nor Hooks.
func submodule(op string, model any, name string) *walk.Place {
	all := slices.DeleteFunc(places(model), func(p *walk.Place) bool { return isLeaf(p.Value.Type()) })
	if i := slices.IndexFunc(all, func(p *walk.Place) bool { return p.Name == name }); i >= 0 {
		return all[i]
	}
	var names []string
	for _, p := range points(model) {
		if p.layer != nil {
			names = append(names, p.name)
		}
	}
	panic(tensor.Errorf(op, "no part of the model is named %q; %s", name, listed(names)))
}
