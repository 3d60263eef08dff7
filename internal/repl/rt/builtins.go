package rt

import (
	"fmt"
	"os"
	"reflect"
	"strings"
	"unsafe"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// Builtin returns the built-in function of this name, or nil. It gives its result the type result.
func Builtin(name string, result reflect.Type) Op {
	fn, ok := builtins[name]
	if !ok {
		return nil
	}
	return func(args []reflect.Value) []reflect.Value {
		v := fn(args)
		if result == nil {
			return nil
		}
		return one(v.Convert(result))
	}
}

var builtins = map[string]func(args []reflect.Value) reflect.Value{
	"len":  func(a []reflect.Value) reflect.Value { return reflect.ValueOf(a[0].Len()) },
	"cap":  func(a []reflect.Value) reflect.Value { return reflect.ValueOf(a[0].Cap()) },
	"copy": func(a []reflect.Value) reflect.Value { return reflect.ValueOf(reflect.Copy(a[0], a[1])) },
	"real": func(a []reflect.Value) reflect.Value { return reflect.ValueOf(real(a[0].Complex())) },
	"imag": func(a []reflect.Value) reflect.Value { return reflect.ValueOf(imag(a[0].Complex())) },
	"min":  func(a []reflect.Value) reflect.Value { return extreme(a, false) },
	"max":  func(a []reflect.Value) reflect.Value { return extreme(a, true) },
	"complex": func(a []reflect.Value) reflect.Value {
		return reflect.ValueOf(complex(a[0].Float(), a[1].Float()))
	},
	"append": func(a []reflect.Value) reflect.Value {
		if a[1].Kind() == reflect.String {
			return reflect.AppendSlice(a[0], reflect.ValueOf([]byte(a[1].String())))
		}
		return reflect.AppendSlice(a[0], a[1])
	},
	"Add": func(a []reflect.Value) reflect.Value {
		return reflect.ValueOf(unsafe.Add(a[0].UnsafePointer(), integer(a[1])))
	},
	"Slice": func(a []reflect.Value) reflect.Value {
		return reflect.SliceAt(a[0].Type().Elem(), a[0].UnsafePointer(), integer(a[1]))
	},
	"SliceData": func(a []reflect.Value) reflect.Value { return reflect.NewAt(a[0].Type().Elem(), a[0].UnsafePointer()) },
	"String": func(a []reflect.Value) reflect.Value {
		return reflect.ValueOf(unsafe.String((*byte)(a[0].UnsafePointer()), integer(a[1])))
	},
	"StringData": func(a []reflect.Value) reflect.Value { return reflect.ValueOf(unsafe.StringData(a[0].String())) },
	"Sizeof":     func(a []reflect.Value) reflect.Value { return reflect.ValueOf(a[0].Type().Size()) },
	"Alignof":    func(a []reflect.Value) reflect.Value { return reflect.ValueOf(a[0].Type().Align()) },

	"clear":   statement(func(a []reflect.Value) { empty(a[0]) }),
	"close":   statement(func(a []reflect.Value) { a[0].Close() }),
	"delete":  statement(func(a []reflect.Value) { setElement(a[0], a[1], reflect.Value{}) }),
	"panic":   statement(func(a []reflect.Value) { Panic(a) }),
	"print":   statement(func(a []reflect.Value) { fmt.Fprint(os.Stderr, printed(a, "")) }),
	"println": statement(func(a []reflect.Value) { fmt.Fprintln(os.Stderr, printed(a, " ")) }),
	"recover": statement(func([]reflect.Value) {}), // only `defer recover()` comes here, and it recovers nothing
	"ssa:wrapnilchk": func(a []reflect.Value) reflect.Value {
		if a[0].IsNil() {
			short := a[1].String()[strings.LastIndexByte(a[1].String(), '.')+1:]
			panic(runtimeError(fmt.Sprintf("value method %s.%s called using nil *%s pointer", a[1], a[2], short)))
		}
		return a[0]
	},
}

func statement(fn func([]reflect.Value)) func([]reflect.Value) reflect.Value {
	return func(args []reflect.Value) reflect.Value {
		fn(args)
		return reflect.Value{}
	}
}

func extreme(args []reflect.Value, greatest bool) reflect.Value {
	best := args[0]
	for _, v := range args[1:] {
		switch {
		case v.CanFloat() && greatest:
			best = reflect.ValueOf(max(best.Float(), v.Float()))
		case v.CanFloat():
			best = reflect.ValueOf(min(best.Float(), v.Float()))
		case compare(v, best) > 0 == greatest:
			best = v
		}
	}
	return best
}

// printed formats values as print and println do, but gives a tensor's values in place of its address.
func printed(args []reflect.Value, separator string) string {
	words := make([]string, len(args))
	for i, v := range args {
		switch v.Kind() {
		case reflect.Pointer, reflect.Map, reflect.Chan, reflect.Func:
			words[i] = fmt.Sprintf("%#x", v.Pointer())
			if t, ok := reflect.TypeAssert[*tensor.Tensor](v); ok {
				words[i] = t.String()
			}
		case reflect.Slice:
			words[i] = fmt.Sprintf("[%d/%d]%#x", v.Len(), v.Cap(), v.Pointer())
		case reflect.Interface:
			words[i] = "(0x0,0x0)"
			if !v.IsNil() {
				words[i] = fmt.Sprintf("(%p,%p)", v.Elem().Type(), &args[i])
			}
		default:
			words[i] = fmt.Sprint(withoutMethods(v))
		}
	}
	return strings.Join(words, separator)
}
