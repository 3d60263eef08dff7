package typed

import (
	"reflect"
	"slices"

	"github.com/tinyrepl/tinyrepl/internal/repl/rt"
)

type test = func(*frame) bool

// IsNil is z = x == nil if op is "==", and otherwise its opposite. Whatever can be nil is so when its first word is.
func IsNil(op string, z, x register) rt.Instr {
	return Compare(op, z, Variable(x).As(wordType), register{Offset: rt.Zero}, 0)
}

// Compare is z = x op y. site is where it panics, as interfaces do that hold what cannot be compared.
func Compare(op string, z, x, y register, site int) rt.Instr {
	if op[0] == '>' {
		op, x, y = "<"+op[1:], y, x
	}
	in, kind := rt.Instr{Op: rt.Holds, Z: z.Offset, X: x.Offset, Y: y.Offset}, x.Type.Kind()
	isWord := x.Size == rt.Word && kind <= reflect.Uintptr || kind == reflect.Pointer || kind == reflect.UnsafePointer || kind == reflect.Chan
	isInt := x.Size == 8 && kind <= reflect.Int64
	switch {
	case isWord && op == "==":
		in.Op = rt.SameWord
	case isWord && op == "!=":
		in.Op = rt.OtherWord
	case isInt && op == "<":
		in.Op = rt.LessInt
	case isInt && op == "<=":
		in.Op = rt.LessOrEqualInt
	case kind == reflect.Interface || kind == reflect.Struct || kind == reflect.Array:
		if kind != reflect.Interface {
			y.Storage = x.Storage // one is assignable to the other
		}
		want := op == "=="
		in.Test = func(f *frame) bool {
			f.Site = site
			return rt.Equal(x.Borrow(x.In(f)), y.Borrow(y.In(f))) == want
		}
	default:
		in.Test = kinds[kind].compare(op, x.Offset, y.Offset)
	}
	return in
}

func order[T ordered](op string, x, y uintptr) test {
	switch op {
	case "<":
		return func(f *frame) bool { return *rt.At[T](f, x) < *rt.At[T](f, y) }
	case "<=":
		return func(f *frame) bool { return *rt.At[T](f, x) <= *rt.At[T](f, y) }
	}
	return equality[T](op, x, y)
}

//go:noinline
func equality[T comparable](op string, x, y uintptr) test {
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
