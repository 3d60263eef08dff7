package typed

import (
	"reflect"

	"github.com/tinyrepl/tinyrepl/internal/repl/rt"
)

// Convert is z = T(x), or nil for a conversion that has no step.
func Convert(z, x register) step {
	to, from := z.Type.Kind(), x.Type.Kind()
	switch {
	case to == reflect.Uintptr && from == reflect.UnsafePointer:
		return between[uintptr, uintptr](z.Offset, x.Offset)
	case to == reflect.UnsafePointer || from == reflect.UnsafePointer:
		return unary(z, x, func(p pointer) pointer { return p })
	case from == reflect.String && to == reflect.Slice && z.Type.Elem().Size() == 1:
		return unary(z, x, func(s string) []byte { return []byte(s) })
	case from == reflect.String && to == reflect.Slice:
		return unary(z, x, func(s string) []rune { return []rune(s) })
	case to == reflect.String && from == reflect.Slice && x.Type.Elem().Size() == 1:
		return unary(z, x, func(b []byte) string { return string(b) })
	case to == reflect.String && from == reflect.Slice:
		return unary(z, x, func(r []rune) string { return string(r) })
	case to == reflect.String && from == reflect.Int32:
		return unary(z, x, func(r rune) string { return string(r) })
	case to == reflect.String && from == reflect.Uint8:
		return unary(z, x, func(b byte) string { return string(rune(b)) })
	case kinds[from].convert != nil:
		return kinds[from].convert(to, z.Offset, x.Offset)
	}
	return nil
}

func unary[Z, X any](z, x register, fn func(X) Z) step {
	return func(f *frame) { *rt.At[Z](f, z.Offset) = fn(*rt.At[X](f, x.Offset)) }
}

func fromReal[X realNumber](to reflect.Kind, z, x uintptr) step {
	conversions := [...]func(z, x uintptr) step{
		reflect.Int: between[int, X], reflect.Int8: between[int8, X], reflect.Int16: between[int16, X],
		reflect.Int32: between[int32, X], reflect.Int64: between[int64, X], reflect.Uintptr: between[uintptr, X],
		reflect.Uint: between[uint, X], reflect.Uint8: between[uint8, X], reflect.Uint16: between[uint16, X],
		reflect.Uint32: between[uint32, X], reflect.Uint64: between[uint64, X],
		reflect.Float32: between[float32, X], reflect.Float64: between[float64, X],
	}
	if int(to) >= len(conversions) {
		return nil
	}
	return conversions[to](z, x)
}

//go:noinline
func between[Z, X realNumber](z, x uintptr) step {
	return func(f *frame) { *rt.At[Z](f, z) = Z(*rt.At[X](f, x)) }
}
