package walk

import (
	"reflect"
	"slices"
	"strings"
)

// A Place is a field, an element or a map's entry inside a value, or what a pointer or an interface there holds.
type Place struct {
	Name  string        // as in [Find]
	Value reflect.Value // addressable, but a copy unless InPlace
	Outer *Place        // what it is a part of, or nil

	InPlace bool                // a change through its address reaches the value that was searched
	Set     func(reflect.Value) // nil if it cannot be changed
}

// Places lists the places in x that [Find] searches, each before its parts. It does not look inside those that are leaves.
func Places(x any, isLeaf func(reflect.Type) bool) (all []*Place) {
	open := map[visit]bool{}
	var search func(outer *Place)
	search = func(outer *Place) {
		v := outer.Value
		at, refers := visitOf(v)
		if holdsPlain(v) || isLeaf(v.Type()) || refers && open[at] {
			return
		}
		open[at] = refers
		defer delete(open, at)
		var keys []reflect.Value
		if v.Kind() == reflect.Map {
			keys = slices.DeleteFunc(sortedKeys(v), func(key reflect.Value) bool { return !v.MapIndex(key).IsValid() })
		}
		parts(v, func(name func() string, part reflect.Value) {
			p := &Place{Name: strings.Trim(outer.Name+"."+name(), "."), Value: part, Outer: outer}
			switch v.Kind() {
			case reflect.Pointer, reflect.Slice:
				p.InPlace = true
			case reflect.Struct, reflect.Array:
				p.InPlace = outer.InPlace
			case reflect.Map:
				key := keys[0]
				keys, p.Set = keys[1:], func(value reflect.Value) { v.SetMapIndex(key, value) }
			}
			if p.InPlace {
				p.Set = part.Set
			}
			if name() != hidden && !isPlain(part.Type()) {
				all = append(all, p)
				search(p)
			}
		})
	}
	search(&Place{Value: root(x)})
	return all
}

// Unbox returns the value that the REPL's interpreter has boxed in x, and the name of its type. For any other x it returns x and "".
func Unbox(x any) (value any, typeName string) {
	v := reflect.ValueOf(x)
	if v.Kind() == reflect.Struct && v.NumField() == 1 && v.Type().Field(0).Anonymous && isBox(v.Field(0).Type()) {
		v = v.Field(0) // of a proxy
	}
	if !v.IsValid() || !isBox(v.Type()) {
		return x, ""
	}
	return v.Field(0).Interface(), v.Field(1).Elem().FieldByName("Name").String()
}
