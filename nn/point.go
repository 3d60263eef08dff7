package nn

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/tinyrepl/tinyrepl/internal/walk"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A point is a place in a model where hooks can be attached: a Hooks, a Sequential, or a variable of the type Layer.
type point struct {
	name     string
	layer    any // nil for a point inside a layer
	identity any // the same for each name of a shared layer

	open func() (hooks *Hooks, release func()) // release, if any, is for when the last hook has gone
}

var (
	hooksType   = reflect.TypeFor[Hooks]()
	layerType   = reflect.TypeFor[Layer]()
	wrapperType = reflect.TypeFor[wrapper]()
)

func places(model any) []*walk.Place { return walk.Places(model, isLeaf) }

func isLeaf(t reflect.Type) bool { return t == hooksType || t == reflect.TypeFor[*tensor.Tensor]() }

// points lists those of a model in the order of its fields, with one for each name.
func points(model any) (all []point) {
	found, order := map[string]point{}, []string(nil)
	for _, place := range places(model) {
		order = append(order, place.Name)
		if p, is := pointAt(place); is {
			found[p.name] = meant(found[p.name], p)
		}
	}
	for _, name := range order {
		if p, is := found[name]; is {
			all = append(all, p)
			delete(found, name)
		}
	}
	return all
}

func pointAt(place *walk.Place) (p point, is bool) {
	switch t := place.Value.Type(); {
	case place.Outer.Value.Type() == wrapperType: // whose variable is the point
	case t == hooksType && place.InPlace:
		return fieldPoint(place), true
	case t == reflect.TypeFor[Sequential]() && place.Value.Len() > 0:
		return sequencePoint(place), true
	case t == layerType && place.Set != nil && !place.Value.IsNil() && place.Name != "":
		if s, isSequence := place.Value.Interface().(Sequential); !isSequence || len(s) == 0 {
			return variablePoint(place), true
		}
	}
	return p, false
}

// meant returns the point that a name stands for, of two that have it. If one layer embeds another, that is the outer.
func meant(first, second point) point {
	switch identity := first.identity.(type) {
	case nil:
		return second
	case *wrapper:
		if bare, _ := walk.Unbox(first.layer); reflect.TypeOf(bare).Kind() == reflect.Pointer && bare == second.layer {
			second.layer = first.layer // which has Hooks of its own, and needs no wrapper
			return second
		}
	case *Hooks:
		if slices.Contains(walk.All[Hooks](second.layer), identity) {
			return second
		}
	case sequenceKey:
		if _, isField := second.identity.(*Hooks); isField {
			return second
		}
	}
	return first
}

func fieldPoint(place *walk.Place) point {
	hooks := place.Value.Addr().Interface().(*Hooks)
	p := point{name: place.Name, identity: hooks, open: func() (*Hooks, func()) { return hooks, nil }}
	if own := strings.TrimPrefix(place.Name[len(place.Outer.Name):], "."); own == "" || own == "hooks" {
		p.name, p.layer = place.Outer.Name, place.Outer.Value.Addr().Interface()
	}
	return p
}

// A Sequential has no field for its hooks, so sequences has the *Hooks of each sequenceKey.
var sequences sync.Map

type sequenceKey struct {
	first  *Layer
	length int
}

// hooks returns those that are attached to s, or nil.
func (s Sequential) hooks() *Hooks {
	if len(s) == 0 || attaching.count.Load() == 0 {
		return nil
	}
	held, _ := sequences.Load(sequenceKey{&s[0], len(s)})
	hooks, _ := held.(*Hooks)
	return hooks
}

func sequencePoint(place *walk.Place) point {
	s := place.Value.Interface().(Sequential)
	key := sequenceKey{&s[0], len(s)}
	return point{name: place.Name, layer: s, identity: key, open: func() (*Hooks, func()) {
		hooks, _ := sequences.LoadOrStore(key, new(Hooks))
		return hooks.(*Hooks), func() { sequences.Delete(key) }
	}}
}

// A wrapper stands in for a layer that has no Hooks, while it has hooks.
type wrapper struct {
	Layer `state:""`
	hooks Hooks
}

func (w *wrapper) Forward(x *tensor.Tensor) *tensor.Tensor { return w.hooks.Call(x, w.Layer.Forward) }

func variablePoint(place *walk.Place) point {
	w, wrapped := place.Value.Interface().(*wrapper)
	if !wrapped {
		w = &wrapper{Layer: place.Value.Interface().(Layer)}
	}
	return point{name: place.Name, layer: w.Layer, identity: w, open: func() (*Hooks, func()) {
		if other, ok := place.Value.Interface().(*wrapper); ok {
			w = other // the variable has another name, by which it was wrapped meanwhile
		}
		place.Set(reflect.ValueOf(w))
		return &w.hooks, func() {
			if !place.InPlace || place.Value.Interface() == any(w) { // unless it has been given another layer
				place.Set(reflect.ValueOf(w.Layer))
			}
		}
	}}
}

// LayerNames returns the names by which hooks can be attached to the layers in model, which are as in state.Of.
// They are those of this package's layers, of anything that is held as a [Layer], and of whatever has [Hooks].
// If model is one of this package's layers, its own name is "".
func LayerNames(model any) (names []string) {
	for _, p := range points(model) {
		names = append(names, p.name)
	}
	return names
}

// pointsNamed returns the points that a name stands for, and panics if there is none.
func pointsNamed(op string, model any, name string) []point {
	parts := strings.Split(name, ".")
	named := slices.DeleteFunc(points(model), func(p point) bool {
		return !slices.EqualFunc(parts, strings.Split(p.name, "."), func(want, part string) bool { return want == part || want == "*" && part != "" })
	})
	if len(named) > 0 {
		return named
	}
	if slices.ContainsFunc(places(model), func(p *walk.Place) bool { return p.Name == name && p.Value.Kind() == reflect.Struct }) {
		panic(tensor.Errorf(op, "%q cannot take a hook; hold it as an nn.Layer, or by pointer with a field of nn.Hooks that it calls; %s", name, listed(LayerNames(model))))
	}
	panic(tensor.Errorf(op, "no layer is named %q; %s", name, listed(LayerNames(model))))
}

// listed describes names for an error. Those that differ only in their last number are written as one, such as h.{0..11}.mlp.
func listed(names []string) string {
	type pattern struct{ before, after string }
	var patterns []pattern
	numbers := map[pattern][]string{}
	for _, name := range names {
		p, number, parts := pattern{before: name}, "", strings.Split(name, ".")
		for i, part := range parts {
			if part != "" && strings.Trim(part, "0123456789") == "" {
				before := strings.Join(append(slices.Clone(parts[:i]), ""), ".")
				p, number = pattern{before, name[len(before)+len(part):]}, part
			}
		}
		if numbers[p] = append(numbers[p], number); len(numbers[p]) == 1 {
			patterns = append(patterns, p)
		}
	}
	var texts []string
	for _, p := range patterns {
		all := numbers[p]
		number := strings.Join(all, ",")
		if last := fmt.Sprint(len(all) - 1); len(all) > 2 && all[len(all)-1] == last {
			number = "0.." + last
		}
		if len(all) > 1 {
			number = "{" + number + "}"
		}
		if text := p.before + number + p.after; text != "" {
			texts = append(texts, text)
		} else {
			texts = append(texts, `""`)
		}
	}
	if texts == nil {
		return "the model has no layers"
	}
	return "the layers are " + strings.Join(texts, ", ")
}
