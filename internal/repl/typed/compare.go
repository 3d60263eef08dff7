package typed

import (
	"reflect"
	"slices"

	"github.com/tinyrepl/tinyrepl/internal/repl/rt"
)

// A Test is a condition, on which a block may branch.
type Test = func(*frame) bool

// Keep stores the outcome of a test.
func Keep(to register, test Test) step {
	offset := to.Offset
	return func(f *frame) { *rt.At[bool](f, offset) = test(f) }
}

// IsNil is x == nil if want is true, and x != nil otherwise. Whatever can be nil is so when its first word is.
func IsNil(want bool, x register) Test {
	offset := x.Offset
	return func(f *frame) bool { return (*rt.At[uintptr](f, offset) == 0) == want }
}

// Compare is x op y. site is where it panics, as interfaces do that hold what cannot be compared.
func Compare(op string, x, y register, site int) Test {
	want := op == "=="
	switch kind := x.Type.Kind(); kind {
	case reflect.Pointer, reflect.UnsafePointer, reflect.Chan:
		return equality[pointer](op, x.Offset, y.Offset)
	case reflect.Interface, reflect.Struct, reflect.Array:
		if kind != reflect.Interface {
			y.Storage = x.Storage // one is assignable to the other
		}
		return func(f *frame) bool {
			f.Site = site
			return rt.Equal(x.Borrow(x.In(f)), y.Borrow(y.In(f))) == want
		}
	}
	return kinds[x.Type.Kind()].compare(op, x.Offset, y.Offset)
}

func order[T ordered](op string, x, y uintptr) Test {
	switch op {
	case "<":
		return func(f *frame) bool { return *rt.At[T](f, x) < *rt.At[T](f, y) }
	case "<=":
		return func(f *frame) bool { return *rt.At[T](f, x) <= *rt.At[T](f, y) }
	case ">":
		return order[T]("<", y, x)
	case ">=":
		return order[T]("<=", y, x)
	}
	return equality[T](op, x, y)
}

//go:noinline
func equality[T comparable](op string, x, y uintptr) Test {
	if op == "==" {
		return func(f *frame) bool { return *rt.At[T](f, x) == *rt.At[T](f, y) }
	}
	return func(f *frame) bool { return *rt.At[T](f, x) != *rt.At[T](f, y) }
}

// holdsInterface reports whether comparing or hashing a value of the type t may panic.
func holdsInterface(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Array:
		return holdsInterface(t.Elem())
	case reflect.Struct:
		return slices.ContainsFunc(slices.Collect(t.Fields()), func(f reflect.StructField) bool { return holdsInterface(f.Type) })
	}
	return t.Kind() == reflect.Interface
}
