package rt

import (
	"fmt"
	"reflect"
	"strings"
)

// unwantedInside returns the test for the boxes that the function treats differently from their contents, or nil.
func (c Crossing) unwantedInside() func(Box) bool {
	switch {
	case c.Package == "encoding/json" && (c.Func == "Unmarshal" || c.Func == "Decode"): // it fills what a pointer points to
		return func(b Box) bool { return b.Type.Reflect.Kind() == reflect.Pointer }
	case c.Package == "reflect" && c.Func == "ValueOf", strings.HasSuffix(c.Package, "/template"):
		return func(Box) bool { return true }
	}
	return nil
}

// checkNested returns an error if the function would meet such a box inside v, where it cannot be taken off.
func (c Crossing) checkNested(v any) error {
	s := search{seen: map[place]bool{}, match: c.unwantedInside()}
	if s.match == nil {
		return nil
	}
	if t := s.in(reflect.ValueOf(v)); t != nil {
		return fmt.Errorf("passing %s inside an interface value to package %s is not supported", t.Name, c.Package)
	}
	return nil
}

// search looks for a box that matches.
type search struct {
	match func(Box) bool
	seen  map[place]bool
}

// place identifies what a pointer, a map or a slice refers to.
type place struct {
	of      reflect.Type
	address uintptr
	length  int
}

// in returns the type of the first such box that exported names lead to from v, or nil.
func (s search) in(v reflect.Value) *Type {
	if !v.IsValid() || !v.CanInterface() || !s.firstVisit(v) {
		return nil
	}
	switch v.Kind() {
	case reflect.Interface:
		if b, ok := AsBox(v.Interface()); ok && s.match(b) {
			return b.Type
		} else if !ok {
			return s.in(v.Elem())
		}
	case reflect.Pointer:
		return s.in(v.Elem())
	case reflect.Struct:
		for i := range v.NumField() {
			if t := s.in(v.Field(i)); t != nil {
				return t
			}
		}
	case reflect.Slice, reflect.Array, reflect.Map:
		if v.Type().Elem().Kind() <= reflect.Complex128 { // numbers
			return nil
		}
		for _, elem := range v.Seq2() {
			if t := s.in(elem); t != nil {
				return t
			}
		}
	}
	return nil
}

func (s search) firstVisit(v reflect.Value) bool {
	var p place
	switch v.Kind() {
	case reflect.Pointer, reflect.Map:
		p = place{v.Type(), v.Pointer(), 0}
	case reflect.Slice:
		p = place{v.Type(), v.Pointer(), v.Len()}
	default:
		return true
	}
	seen := s.seen[p]
	s.seen[p] = true
	return !seen
}
