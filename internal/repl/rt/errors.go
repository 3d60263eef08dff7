package rt

import (
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
)

// plain returns b in the form that it takes in an any or an error.
func (b Box) plain() any {
	if methods := b.Type.methods.Load(); methods != nil && methods.wrap != nil {
		return methods.wrap(b)
	}
	return b
}

// wrapper returns what plain does to a Box that has these methods, or nil. Compiled code asks an any
// whether it is an error, so a Box that is one must say so.
func wrapper(methods methodSet) func(Box) any {
	switch isError := includes[func() string](methods, "Error"); {
	case !isError && includes[func() slog.Value](methods, "LogValue"):
		return func(b Box) any { return logValuer{b} }
	case !isError:
		return nil
	case includes[func() []error](methods, "Unwrap"):
		return func(b Box) any { return joinBox{errorBox{b}} }
	case includes[func() bool](methods, "Timeout") && includes[func() bool](methods, "Temporary"):
		return func(b Box) any { return netErrorBox{errorBox{b}} }
	}
	return func(b Box) any { return errorBox{b} }
}

type errorBox struct{ Box }

func (e errorBox) Error() (text string) {
	Call(e.Box, "Error", nil, &text)
	return text
}

func (e errorBox) Unwrap() (err error) {
	if has[func() error](e.Type, "Unwrap") {
		Call(e.Box, "Unwrap", nil, &err)
	}
	return err
}

func (e errorBox) Is(target error) (is bool) {
	if has[func(error) bool](e.Type, "Is") {
		Call(e.Box, "Is", []any{&target}, &is)
	}
	return is
}

func (e errorBox) As(target any) (ok bool) {
	if t := reflect.TypeOf(target); t != nil && t.Kind() == reflect.Pointer && e.Type.hasAllOf(t.Elem()) {
		refuse(fmt.Errorf("errors.As from %s to %s is not supported", e.Type.Name, t.Elem()))
	}
	if has[func(any) bool](e.Type, "As") {
		Call(e.Box, "As", []any{&target}, &ok)
	}
	return ok
}

// hasAllOf reports whether iface is an interface, and t has methods with the names of all of its.
func (t *Type) hasAllOf(iface reflect.Type) bool {
	return iface.Kind() == reflect.Interface && iface.NumMethod() > 0 &&
		!slices.ContainsFunc(slices.Collect(iface.Methods()), func(m reflect.Method) bool { return t.Method(m.Name) == nil })
}

// Timeout is what os.IsTimeout and a url.Error ask for.
func (e errorBox) Timeout() bool {
	return has[func() bool](e.Type, "Timeout") && call1[bool](e.Box, "Timeout")
}

type netErrorBox struct{ errorBox }

func (e netErrorBox) Temporary() bool { return call1[bool](e.Box, "Temporary") }

type joinBox struct{ errorBox }

func (e joinBox) Unwrap() (errs []error) {
	Call(e.Box, "Unwrap", nil, &errs)
	return errs
}

// inTree reports whether err, or an error that it wraps, matches.
func inTree(err any, match func(any) bool) bool {
	if err == nil {
		return false
	}
	if match(err) {
		return true
	}
	switch err := err.(type) {
	case interface{ Unwrap() error }:
		return inTree(err.Unwrap(), match)
	case interface{ Unwrap() []error }:
		return slices.ContainsFunc(err.Unwrap(), func(e error) bool { return inTree(e, match) })
	}
	return false
}

func errorsIs(err, target error) bool {
	b, boxed := AsBox(target)
	if !boxed {
		return errors.Is(err, target)
	}
	return inTree(err, func(e any) bool {
		custom, ok := e.(interface{ Is(error) bool })
		return b.Type.Reflect.Comparable() && Equal(e, target) || ok && custom.Is(target)
	})
}

func errorsAs(err error, target any) bool {
	b, boxed := AsBox(target)
	if !boxed || b.Type.Reflect.Kind() != reflect.Pointer {
		return errors.As(err, Unbox(target))
	}
	return inTree(err, func(e any) bool {
		if v, ok := b.Type.Elem.assert(e); ok {
			reflect.ValueOf(b.IValue).Elem().Set(v)
			return true
		}
		custom, ok := e.(interface{ As(any) bool })
		return ok && custom.As(target)
	})
}

// runtimeError is a runtime.Error with the text that compiled code would give.
type runtimeError string

func (e runtimeError) Error() string { return string(e) }
func (e runtimeError) RuntimeError() {}

const (
	errNil    = runtimeError("runtime error: invalid memory address or nil pointer dereference")
	errDivide = runtimeError("runtime error: integer divide by zero")
	errShift  = runtimeError("runtime error: negative shift amount")
)
