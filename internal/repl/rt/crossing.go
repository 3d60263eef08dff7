package rt

import (
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A Crossing is how boxes are passed to the parameters of type any of one compiled function.
// Code that prints or stores values gets the boxes. Code that reflects on values gets their contents.
type Crossing struct {
	Package, Func string // a path, and a name without its receiver
}

const module = "github.com/tinyrepl/tinyrepl/"

func (c Crossing) keepsBoxes() bool {
	switch c.Package {
	case "fmt":
		return !strings.Contains(strings.ToLower(c.Func), "scan")
	case "reflect":
		return c.Func == "DeepEqual"
	case "log", "log/slog", "errors", "context", "sync", "sync/atomic":
		return true
	case module + "nn":
		return c.Func == "Clone"
	}
	return strings.HasPrefix(c.Package, "container/")
}

// Check returns an error if the function could tell the contents of a box of type t from the real thing.
func (c Crossing) Check(t *Type) error {
	var visible func(*Type) bool
	switch {
	case t.Exact || c.keepsBoxes():
		return nil
	case c.Package == "reflect":
		visible = func(*Type) bool { return true }
	case strings.HasSuffix(c.Package, "/template"):
		visible = (*Type).HasMethods
	case c.Package == "encoding/json":
		visible = func(t *Type) bool {
			for _, m := range t.methodSet() {
				if name := m.Name; strings.HasPrefix(name, "Marshal") || strings.HasPrefix(name, "Unmarshal") || name == "IsZero" {
					return true
				}
			}
			return slices.ContainsFunc(t.Fields, func(f Field) bool { return f.Embedded && f.Type.Exact })
		}
	default:
		return nil
	}
	if part := t.find(visible, map[*Type]bool{}); part != nil {
		return fmt.Errorf("passing %s to package %s is not supported", part.Name, c.Package)
	}
	return nil
}

// find returns a declared type, t or a part of it, that matches.
func (t *Type) find(match func(*Type) bool, seen map[*Type]bool) *Type {
	if t == nil || t.Exact || seen[t] {
		return nil
	}
	if seen[t] = true; match(t) {
		return t
	}
	parts := []*Type{t.Key, t.Elem}
	for _, f := range t.Fields {
		parts = append(parts, f.Type)
	}
	for _, part := range parts {
		if found := part.find(match, seen); found != nil {
			return found
		}
	}
	return nil
}

// MarshalJSON encodes a Box that lies inside another value.
func (b Box) MarshalJSON() ([]byte, error) {
	if err := (Crossing{Package: "encoding/json"}).Check(b.Type); err != nil {
		return nil, err
	}
	return json.Marshal(b.IValue)
}

var (
	anyType  = reflect.TypeFor[any]()
	anysType = reflect.TypeFor[[]any]()
)

// Call returns the Op that calls fn, the compiled function.
func (c Crossing) Call(fn reflect.Value) Op { return c.refuseUnseen(c.prepared(fn)) }

// Minds reports what the function, which has the type t, needs of a caller that does not use Call: that
// no argument is a Box, nor an element of one that is a []any; or that it uses Call after all.
func (c Crossing) Minds(t reflect.Type) (boxes, always bool) {
	prepares := c.preparation(t) != nil
	return prepares || c.sought() != nil, prepares && c.unwantedInside() != nil
}

// prepared returns the Op that gives fn its arguments of type any in the form that it needs.
func (c Crossing) prepared(fn reflect.Value) Op {
	call, prepare := Apply(fn), c.preparation(fn.Type())
	if prepare == nil {
		return call
	}
	return func(args []reflect.Value) []reflect.Value {
		args = slices.Clone(args)
		prepare(args)
		return call(args)
	}
}

func (c Crossing) preparation(t reflect.Type) func(args []reflect.Value) {
	switch prints := (c.Package == "fmt" || c.Package == "log") && t.IsVariadic(); {
	case !slices.ContainsFunc(slices.Collect(t.Ins()), func(in reflect.Type) bool { return in == anyType || in == anysType }):
	case c == Crossing{module + "optim", "NewAveragedModel"}:
		return prepareModel
	case !c.keepsBoxes():
		return c.unboxAll
	case prints && strings.HasSuffix(c.Func, "f"):
		return prepareFormat
	case prints && !strings.HasSuffix(c.Func, "ln"):
		return prepareStrings
	}
	return nil
}

func (c Crossing) unboxAll(args []reflect.Value) {
	unbox := func(b Box) any {
		if err := c.Check(b.Type); err != nil {
			refuse(err)
		}
		return b.IValue
	}
	for i, arg := range args {
		if arg.Type() == anysType {
			args[i] = replaceBoxes(arg, unbox)
		} else if arg.Type() == anyType {
			if err := c.checkNested(Unbox(arg.Interface())); err != nil {
				refuse(err)
			}
			if b, ok := AsBox(arg.Interface()); ok {
				args[i] = reflect.ValueOf(unbox(b))
			}
		}
	}
}

// replaceBoxes returns the []any list, or a copy of it in which each Box is replaced.
func replaceBoxes(list reflect.Value, replace func(Box) any) reflect.Value {
	values := slices.Clone(list.Interface().([]any))
	for i, v := range values {
		if b, ok := AsBox(v); ok {
			values[i], list = replace(b), reflect.ValueOf(values)
		}
	}
	return list
}

// prepareStrings lets Print see which operands are strings, since it puts no space beside those.
func prepareStrings(args []reflect.Value) {
	args[len(args)-1] = replaceBoxes(args[len(args)-1], func(b Box) any {
		if b.Type.Reflect.Kind() == reflect.String {
			return fmt.Sprint(b)
		}
		return b
	})
}

var (
	directive = regexp.MustCompile(`%[-+# 0]*(?:\[\d+\]|[*.\d])*.`)
	operand   = regexp.MustCompile(`\[\d+\]|\*`)
)

// prepareFormat changes the verbs %T and %p where their operand is a Box.
func prepareFormat(args []reflect.Value) {
	last := len(args) - 1
	values := slices.Clone(args[last].Interface().([]any))
	if !strings.ContainsAny(args[last-1].String(), "Tp*") || !slices.ContainsFunc(values, func(v any) bool { _, ok := AsBox(v); return ok }) {
		return
	}
	next := 0
	format := directive.ReplaceAllStringFunc(args[last-1].String(), func(d string) string {
		for _, o := range operand.FindAllString(d, -1) {
			if index, err := strconv.Atoi(strings.Trim(o, "[]")); err == nil {
				next = max(index-1, 0)
			} else if next++; next <= len(values) { // a width
				values[next-1] = Unbox(values[next-1])
			}
		}
		verb := d[len(d)-1]
		if verb == '%' || next >= len(values) {
			return d
		}
		_, boxed := AsBox(values[next])
		switch next++; {
		case boxed && verb == 'T':
			return d[:len(d)-1] + string(verbType)
		case boxed && verb == 'p':
			return d[:len(d)-1] + string(verbPointer)
		}
		return d
	})
	args[last-1], args[last] = reflect.ValueOf(format), reflect.ValueOf(values)
}
