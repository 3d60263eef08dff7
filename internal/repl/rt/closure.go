package rt

import (
	"reflect"
	"sync/atomic"
	"unsafe"
)

// A Closure is a [Function] with the addresses of its free variables.
type Closure struct {
	fn   atomic.Pointer[Function]
	free []unsafe.Pointer
}

// Define gives c its function.
func (c *Closure) Define(fn *Function) { c.fn.Store(fn) }

// Become gives c the function of another. All that refer to c call that one from then on.
func (c *Closure) Become(other *Closure) { c.fn.Store(other.fn.Load()) }

// With returns c's function with free variables.
func (c *Closure) With(free []unsafe.Pointer) *Closure {
	if len(free) == 0 {
		return c
	}
	bound := &Closure{free: free}
	bound.fn.Store(c.fn.Load())
	return bound
}

// Bind returns the Op that makes a function of the type t from c. It takes the free variables:
// each is a pointer, but for the receiver of a method value, which is copied.
func (c *Closure) Bind(t reflect.Type) Op {
	asFunc := FuncMaker(t)
	return func(args []reflect.Value) []reflect.Value {
		free := make([]unsafe.Pointer, len(args))
		for i, arg := range args {
			if arg.Kind() != reflect.Pointer {
				arg = Variable(arg).Addr()
			}
			free[i] = arg.UnsafePointer()
		}
		return one(reflect.ValueOf(eface{recordOf(t), asFunc(c.With(free))}.join()))
	}
}

// enter starts a call from outside: from compiled code, from yaegi or from a go statement.
// The caller sets the parameters, starts the frame, takes the results and pops it.
func (c *Closure) enter() *Frame { return current().push(c) }

func (f *Frame) start() { f.during(f.Run) }

// during calls run. If that panics, f is dropped, and all the frames above it.
func (f *Frame) during(run func()) {
	returned, inFlight := false, f.g.sites // yaegi prints the value of a panic that passes it
	defer func() {
		if !returned {
			f.g.unwind(f.link)
		}
	}()
	run()
	if returned = true; inFlight != nil {
		f.g.sites = inFlight
	}
}

// Call is the Op that calls c.
func (c *Closure) Call(args []reflect.Value) []reflect.Value {
	f := c.enter()
	for i, param := range f.fn.Params {
		param.View(param.In(f)).Set(args[i])
	}
	f.start()
	results := make([]reflect.Value, len(f.fn.Results))
	for i, result := range f.fn.Results {
		results[i] = result.Value(f)
	}
	f.Pop()
	return results
}

// Value returns a copy of what r holds in a frame.
func (r Register) Value(f *Frame) reflect.Value {
	if r.isInterface {
		return Variable(r.View(r.In(f)))
	}
	return reflect.ValueOf(r.Pack(r.In(f)))
}

// Variable returns a new variable that holds v.
func Variable(v reflect.Value) reflect.Value {
	variable := reflect.New(v.Type()).Elem()
	variable.Set(v)
	return variable
}

// Call calls a method of b. The arguments and the results are given as pointers.
func Call(b Box, name string, args []any, results ...any) {
	f := current().pushMethod(b, name)
	for i, param := range f.fn.Params[1:] {
		param.Copy(param.In(f), split(args[i]).data)
	}
	f.start()
	for i, result := range f.fn.Results {
		result.Copy(split(results[i]).data, result.In(f))
	}
	f.Pop()
}
