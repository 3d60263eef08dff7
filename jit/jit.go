// Package jit speeds up functions of tensors that are called again and again, such as a training step.
//
// A plain loop already reuses compiled plans, but it builds and walks its graph each time round.
// A jitted function only checks that it does what it did before, and then runs one plan for all of it.
package jit

import (
	"reflect"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	"github.com/tinyrepl/tinyrepl/internal/engine/trace"
	"github.com/tinyrepl/tinyrepl/internal/walk"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// An Option changes how [New] treats a function.
type Option struct{ frozen bool }

// New returns a function that does what fn does, as one plan.
//
// Each call runs the Go code of fn, on tensors that have no values yet, and computes them when fn returns.
// A Go number or data that has changed is an argument of the plan. Other ops get a plan of their own,
// and so do the first three shapes; others that are near them share the third's.
// Tensors count as arguments and results wherever they are, in slices, maps and structs too.
// Random numbers advance as they would without the JIT. Results belong to the caller, and cannot be differentiated.
//
// Reading a tensor's elements inside fn panics. So does using a tensor that fn made, unless fn
// returned it or left it inside one of its arguments.
func New[F any](fn F, opts ...Option) F {
	function := reflect.ValueOf(fn)
	if function.Kind() != reflect.Func || function.IsNil() {
		panic(graph.Errorf("jit.New", "needs a function, not %T(%v)", fn, fn))
	}
	plain, wrap := caller(function.Call), checked
	if function.Type().IsVariadic() {
		plain = function.CallSlice
	}
	for _, opt := range opts {
		if opt.frozen {
			wrap = frozen
		}
	}
	jitted := wrap(plain)
	return reflect.MakeFunc(function.Type(), func(args []reflect.Value) []reflect.Value {
		if handle.Tracing() || handle.Stepping() || handle.CurrentMode().Inline {
			return plain(args) // it becomes part of the caller's trace, loop or transform
		}
		if handle.DetectingAnomalies() {
			return unjitted(plain, args)
		}
		return jitted(args)
	}).Interface().(F)
}

// Tracing reports whether the caller is inside a jitted function, where tensors have no values yet.
func Tracing() bool { return handle.Tracing() }

// Exporting reports whether the caller is being traced by onnx.Export. Code that picks the fastest of several ways for each size
// should then take one that suits all, so that the size can be left open.
func Exporting() bool { return handle.Exporting() }

// Reset makes every jitted function forget its traces. Call it after changing Go values that a [Frozen] one
// captures, such as the layers of a model. Plans that are still cached are not compiled again.
func Reset() { handle.DropCaptures() }

type caller func(args []reflect.Value) (results []reflect.Value)

// unjitted makes a plain call, whose ops know their lines, and computes its results.
func unjitted(call caller, args []reflect.Value) []reflect.Value {
	results := call(args)
	var all []*tensor.Tensor
	for _, v := range handlesIn(results) {
		all = append(all, (*tensor.Tensor)(v))
	}
	tensor.Realize(all...)
	return results
}

func checked(call caller) caller {
	var jit trace.Checked
	return func(args []reflect.Value) (results []reflect.Value) {
		copies := jit.Call(func() (returned, inArguments []*handle.Var) {
			results = call(args)
			return handlesIn(results), handlesIn(args)
		}, func() []*handle.Var { return handlesIn(args) })
		if copies == nil {
			return results
		}
		return rebuilt(results, func(v *handle.Var) *handle.Var {
			if c := copies[v]; c != nil {
				return c
			}
			return v
		})
	}
}

// handlesIn lists the tensors that values hold.
func handlesIn(values []reflect.Value) (vars []*handle.Var) {
	for _, v := range values {
		if t, ok := reflect.TypeAssert[*tensor.Tensor](v); !ok {
			vars = append(vars, handles(walk.All[tensor.Tensor](v.Interface()))...)
		} else if t != nil {
			vars = append(vars, (*handle.Var)(t))
		}
	}
	return vars
}

// rebuilt returns a deep copy of values that holds other tensors.
func rebuilt(values []reflect.Value, replace func(*handle.Var) *handle.Var) []reflect.Value {
	copies := make([]reflect.Value, len(values))
	for i, v := range values {
		copies[i] = walk.Rebuild(v, func(t *tensor.Tensor) *tensor.Tensor { return (*tensor.Tensor)(replace((*handle.Var)(t))) })
	}
	return copies
}

func handles(tensors []*tensor.Tensor) []*handle.Var {
	vars := make([]*handle.Var, len(tensors))
	for i, t := range tensors {
		vars[i] = (*handle.Var)(t)
	}
	return vars
}
