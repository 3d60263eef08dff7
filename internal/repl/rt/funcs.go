package rt

import (
	"reflect"
	"unsafe"
)

// A script's function values are real ones, since compiled code calls them too. Each is a method of its Closure, taken as a value:
// one of those below, or else Call inside reflect.MakeFunc. ClosureOf finds the way back, so that scripts call each other directly.

// callbacks has the methods for the types that compiled code calls back most, as when it sorts.
var callbacks = []func(*Closure) any{
	func(c *Closure) any { return c.Call },
	func(c *Closure) any { return c.action },
	func(c *Closure) any { return c.less },
	func(c *Closure) any { return c.acceptsInt },
	func(c *Closure) any { return c.acceptsRune },
	func(c *Closure) any { return c.acceptsString },
	func(c *Closure) any { return c.mapRune },
}

func (c *Closure) acceptsInt(i int) bool       { return callWith[bool](c, i) }
func (c *Closure) acceptsRune(r rune) bool     { return callWith[bool](c, r) }
func (c *Closure) acceptsString(s string) bool { return callWith[bool](c, s) }
func (c *Closure) mapRune(r rune) rune         { return callWith[rune](c, r) }
func (c *Closure) less(i, j int) bool          { return callWith[bool](c, [2]int{i, j}) }

func (c *Closure) action() {
	f := c.enter()
	f.start()
	f.Pop()
}

// callWith calls a function of one result. args are laid out as its parameters are.
func callWith[R, A any](c *Closure, args A) R {
	f := c.enter()
	*At[A](f, FirstRegister) = args
	f.start()
	result := *At[R](f, f.fn.Results[0].Offset)
	f.Pop()
	return result
}

// FuncMaker returns the function that makes a value of the function type t from a Closure.
func FuncMaker(t reflect.Type) func(*Closure) unsafe.Pointer {
	for _, method := range callbacks[1:] {
		if reflect.TypeOf(method(nil)) == t {
			return func(c *Closure) unsafe.Pointer { return split(method(c)).data }
		}
	}
	return func(c *Closure) unsafe.Pointer {
		return split(reflect.MakeFunc(t, callbacks[0](c).(Op)).Interface()).data
	}
}

// A methodValue is what a function value points to. Other functions share only its first word.
type methodValue struct {
	code     uintptr
	receiver *Closure
}

var (
	callbackCode     []uintptr
	madeCode, madeOp uintptr // of a result of reflect.MakeFunc: its code, and the offset of its Op
)

// init learns how function values are laid out. What it does not recognise is called as compiled code is.
func init() {
	c := new(Closure)
	for _, method := range callbacks {
		if value := (*methodValue)(split(method(c)).data); value.receiver == c {
			callbackCode = append(callbackCode, value.code)
		}
	}
	op := c.Call
	made := split(reflect.MakeFunc(reflect.TypeFor[func()](), op).Interface()).data
	for offset := Word; madeCode == 0 && offset < 8*Word; offset += Word {
		if *(*uintptr)(unsafe.Add(made, offset)) == uintptr(split(op).data) {
			madeCode, madeOp = *(*uintptr)(made), offset
		}
	}
}

// ClosureOf returns the Closure from which a function value was made, or nil. fn is not nil.
func ClosureOf(fn unsafe.Pointer) *Closure {
	if *(*uintptr)(fn) == madeCode {
		fn = *(*unsafe.Pointer)(unsafe.Add(fn, madeOp))
	}
	for _, code := range callbackCode {
		if *(*uintptr)(fn) == code {
			return (*methodValue)(fn).receiver
		}
	}
	return nil
}
