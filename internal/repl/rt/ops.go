package rt

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"unsafe"
)

// Op is an operation in the form that reflect.MakeFunc takes. Variadic arguments come as a slice.
type Op = func(args []reflect.Value) []reflect.Value

func one(v reflect.Value) []reflect.Value { return []reflect.Value{v} }

// Apply returns the Op that calls fn.
func Apply(fn reflect.Value) Op {
	if fn.Type().IsVariadic() {
		return fn.CallSlice
	}
	if t := fn.Type(); t.NumIn() == 1 && t.NumOut() == 0 && t.In(0).Kind() == reflect.Pointer { // as in defer mu.Unlock()
		value := split(fn.Interface()).data
		return func(args []reflect.Value) []reflect.Value {
			(*(*func(unsafe.Pointer))(unsafe.Pointer(&value)))(args[0].UnsafePointer())
			return nil
		}
	}
	return fn.Call
}

// CallValue calls its first argument, a function of the type t, with the others.
func CallValue(t reflect.Type) Op {
	return func(args []reflect.Value) []reflect.Value {
		if args[0].IsNil() {
			panic(errNil)
		}
		return Apply(reinterpret(args[0], t))(args[1:])
	}
}

// Reinterpret converts between two representations of one underlying type.
func Reinterpret(to reflect.Type) Op {
	return func(args []reflect.Value) []reflect.Value { return one(reinterpret(args[0], to)) }
}

func reinterpret(v reflect.Value, to reflect.Type) reflect.Value {
	if v.Type() == to {
		return v
	}
	return reflect.NewAt(to, Variable(v).Addr().UnsafePointer()).Elem()
}

// Convert is a conversion to or from a string, from an integer to a float32, or from a slice to
// a pointer to an array.
func Convert(to reflect.Type) Op {
	return func(args []reflect.Value) []reflect.Value {
		switch {
		case to.Kind() == reflect.Float32 && args[0].CanInt(): // reflect would round twice
			return one(reflect.ValueOf(float32(args[0].Int())).Convert(to))
		case to.Kind() == reflect.Float32:
			return one(reflect.ValueOf(float32(args[0].Uint())).Convert(to))
		case to.Kind() == reflect.Pointer && args[0].Len() < to.Elem().Len():
			panic(runtimeError(fmt.Sprintf("runtime error: cannot convert slice with length %d to array or pointer to array with length %d",
				args[0].Len(), to.Elem().Len())))
		}
		return one(args[0].Convert(to))
	}
}

// FailNil panics as a use of a nil pointer does.
func FailNil([]reflect.Value) []reflect.Value { panic(errNil) }

// FailDivide panics as a division by zero does.
func FailDivide([]reflect.Value) []reflect.Value { panic(errDivide) }

// FailShift panics as a shift by a negative count does.
func FailShift([]reflect.Value) []reflect.Value { panic(errShift) }

// FailIndex panics as an index out of range does. It takes the index and the length.
func FailIndex(args []reflect.Value) []reflect.Value {
	if args[0].CanInt() && args[0].Int() < 0 {
		panic(runtimeError(fmt.Sprintf("runtime error: index out of range [%d]", args[0].Int())))
	}
	panic(runtimeError(fmt.Sprintf("runtime error: index out of range [%v] with length %v", withoutMethods(args[0]), args[1])))
}

// Panic panics with its argument.
func Panic(args []reflect.Value) []reflect.Value { panic(args[0].Interface()) }

// integer returns an index or a size of any integer type.
func integer(v reflect.Value) int {
	if v.CanInt() {
		return int(v.Int())
	}
	return int(min(v.Uint(), math.MaxInt))
}

// Slice is x[low:high:max]. It takes x and those of the three bounds that are given.
func Slice(given [3]bool) Op {
	return func(args []reflect.Value) []reflect.Value {
		x := args[0]
		if x.Kind() == reflect.Pointer {
			if x.IsNil() {
				panic(errNil)
			}
			x = x.Elem()
		}
		room, kind := x.Len(), "length"
		if x.Kind() == reflect.Slice {
			room, kind = x.Cap(), "capacity"
		}
		bounds := []reflect.Value{reflect.ValueOf(0), reflect.ValueOf(x.Len()), reflect.ValueOf(room)}
		for i, ok := range given {
			if ok {
				args = args[1:]
				bounds[i] = args[0]
			}
		}
		if !given[2] {
			bounds = bounds[:2]
		}
		checkBounds(bounds, room, kind)
		if given[2] {
			return one(x.Slice3(integer(bounds[0]), integer(bounds[1]), integer(bounds[2])))
		}
		return one(x.Slice(integer(bounds[0]), integer(bounds[1])))
	}
}

// checkBounds panics at the last bound that is negative or greater than the next, and shows those two.
func checkBounds(bounds []reflect.Value, room int, kind string) {
	limit, shown, suffix := room, make([]string, len(bounds)), ""
	for i, bound := range slices.Backward(bounds) {
		n := integer(bound)
		switch {
		case 0 <= n && n <= limit:
			limit = n
			continue
		case n < 0:
		case i == len(bounds)-1:
			suffix = fmt.Sprintf(" with %s %d", kind, room)
		default:
			shown[i+1] = fmt.Sprint(limit)
		}
		shown[i] = fmt.Sprint(withoutMethods(bound))
		panic(runtimeError(fmt.Sprintf("runtime error: slice bounds out of range [%s]%s", strings.Join(shown, ":"), suffix)))
	}
}

// maxAlloc is the most bytes that Go's allocator considers.
const maxAlloc = 1 << 48

// MakeSlice is make(t, length, capacity).
func MakeSlice(t reflect.Type) Op {
	limit := uint(math.MaxInt)
	if size := t.Elem().Size(); size > 0 {
		limit = uint(maxAlloc / size)
	}
	return func(args []reflect.Value) []reflect.Value {
		length, capacity := integer(args[0]), integer(args[1])
		if uint(length) > limit {
			panic(runtimeError("runtime error: makeslice: len out of range"))
		}
		if uint(capacity) > limit || capacity < length {
			panic(runtimeError("runtime error: makeslice: cap out of range"))
		}
		return one(reflect.MakeSlice(t, length, capacity))
	}
}
