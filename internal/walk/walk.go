// Package walk looks inside Go values, unexported fields included, for the tensors and other things
// that they hold. It sees through the boxes in which the REPL's interpreter keeps values.
package walk

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unsafe"
)

// root returns an addressable value that holds x.
func root(x any) reflect.Value { return reflect.ValueOf(&x).Elem() }

// addressable returns v, or a copy of it whose address can be taken.
func addressable(v reflect.Value) reflect.Value {
	if v.CanAddr() {
		return v
	}
	c := reflect.New(v.Type()).Elem()
	c.Set(v)
	return c
}

// field returns a field of an addressable struct, readable and settable even if it is not exported.
func field(v reflect.Value, i int) reflect.Value {
	f := v.Field(i)
	return reflect.NewAt(f.Type(), unsafe.Pointer(f.UnsafeAddr())).Elem()
}

// parts calls visit with each value directly inside the addressable v, and its name; a pointer's
// target or an embedded field has none. Map entries come in the order of their keys.
func parts(v reflect.Value, visit func(name func() string, part reflect.Value)) {
	unnamed := func() string { return "" }
	switch t := v.Type(); v.Kind() {
	case reflect.Pointer, reflect.Interface:
		if !v.IsNil() {
			visit(unnamed, addressable(v.Elem()))
		}
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			visit(func() string { return strconv.Itoa(i) }, v.Index(i))
		}
	case reflect.Map:
		for _, key := range sortedKeys(v) {
			if value := v.MapIndex(key); value.IsValid() { // a NaN key finds nothing
				visit(func() string { return fmt.Sprint(key) }, addressable(value))
			}
		}
	case reflect.Struct:
		if isBox(t) {
			visit(unnamed, field(v, 0))
			return
		}
		if isMachinery(t) {
			return
		}
		for i := range v.NumField() {
			visit(func() string { return fieldName(v, i) }, field(v, i))
		}
	}
}

func sortedKeys(m reflect.Value) []reflect.Value {
	keys := m.MapKeys()
	slices.SortFunc(keys, compareKeys)
	return keys
}

// compareKeys orders two keys of one map. It does not go by how they print, since different keys
// may print alike, and printing a tensor computes it.
func compareKeys(a, b reflect.Value) (order int) {
	switch kind := a.Kind(); {
	case a.CanInt():
		return cmp.Compare(a.Int(), b.Int())
	case a.CanUint():
		return cmp.Compare(a.Uint(), b.Uint())
	case a.CanFloat():
		return cmp.Compare(a.Float(), b.Float())
	case kind == reflect.Pointer, kind == reflect.Chan, kind == reflect.UnsafePointer:
		return cmp.Compare(a.Pointer(), b.Pointer())
	case kind == reflect.Struct:
		for i := 0; i < a.NumField() && order == 0; i++ {
			order = compareKeys(a.Field(i), b.Field(i))
		}
	case kind == reflect.Array:
		for i := 0; i < a.Len() && order == 0; i++ {
			order = compareKeys(a.Index(i), b.Index(i))
		}
	case kind == reflect.Interface:
		if a.IsNil() || b.IsNil() || a.Elem().Type() != b.Elem().Type() {
			return cmp.Compare(typeName(a), typeName(b))
		}
		return compareKeys(a.Elem(), b.Elem())
	case kind == reflect.String:
		return cmp.Compare(a.String(), b.String())
	default:
		return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b))
	}
	return order
}

// typeName names the type in an interface. The address sets apart types of one name.
func typeName(v reflect.Value) string {
	if v.IsNil() {
		return ""
	}
	return fmt.Sprintf("%v %[1]p", v.Elem().Type())
}

// interpreter is the run time of the REPL. A script's value travels in an interface as one of its
// boxes: a struct of the value and a pointer to its type.
const interpreter = "github.com/tinyrepl/tinyrepl/internal/repl/rt"

func isBox(t reflect.Type) bool { return t.Name() == "Box" && t.PkgPath() == interpreter }

// Inside this package's Tensor lie its graph, and through that the devices.
const tensors = "github.com/tinyrepl/tinyrepl/tensor"

// isMachinery reports whether a struct holds no data of a model, and may be changing under another goroutine.
func isMachinery(t reflect.Type) bool {
	top, _, _ := strings.Cut(t.PkgPath(), "/")
	switch top {
	case "bufio", "context", "log", "net", "os", "reflect", "runtime", "testing":
		return true
	}
	return t.PkgPath() == "sync" || t.PkgPath() == tensors && t.Name() == "Tensor" || t.PkgPath() == interpreter && t.Name() == "Type"
}

// isPlain reports whether values of a type can lead nowhere.
func isPlain(t reflect.Type) bool {
	return t.Kind() <= reflect.Complex128 || t.Kind() == reflect.String
}

// holdsPlain reports whether v is a slice, array or map of plain values.
func holdsPlain(v reflect.Value) bool {
	kind := v.Kind()
	return (kind == reflect.Slice || kind == reflect.Array || kind == reflect.Map) && isPlain(v.Type().Elem())
}

// A visit identifies what a pointer, map or slice refers to, in order to notice sharing and cycles.
type visit struct {
	address unsafe.Pointer
	length  int
	typ     reflect.Type
}

func visitOf(v reflect.Value) (at visit, refers bool) {
	switch v.Kind() {
	case reflect.Pointer, reflect.Map:
		return visit{v.UnsafePointer(), 0, v.Type()}, !v.IsNil()
	case reflect.Slice:
		return visit{v.UnsafePointer(), v.Len(), v.Type()}, v.Len() > 0
	}
	return at, false
}
