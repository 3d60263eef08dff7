package jit

import (
	"reflect"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	"github.com/tinyrepl/tinyrepl/internal/engine/trace"
	"github.com/tinyrepl/tinyrepl/internal/walk"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Frozen promises that the function does the same whenever it has arguments of the same kind, so that
// calls can skip its Go code. A Go variable that it captures then keeps its first value.
//
// Calls are of one kind if they agree in shapes, dtypes, devices, the values of other arguments, train and eval modes,
// and which gradients are present. The Go code runs for the first call of a kind, and once more when an argument is first another tensor.
// Tensors that it captures are still read at each call. It panics if it changes a Go value inside its arguments.
func Frozen() Option { return Option{frozen: true} }

func frozen(call caller) caller {
	var captures trace.Frozen
	return func(args []reflect.Value) []reflect.Value {
		before := argumentFrame(args)
		traced, tensors := captures.Call(before, func() trace.Frame {
			results := call(args)
			if after := argumentFrame(args); after.Key != before.Key || !slices.Equal(after.Tensors, before.Tensors) {
				panic(graph.Errorf("jit", "the frozen function changed a Go value inside its arguments, which later calls would not do; "+
					"return the new value, or leave out jit.Frozen"))
			}
			return resultFrame(results)
		})
		r := traced.(results)
		return rebuilt(r.values, func(v *handle.Var) *handle.Var { return tensors[r.number[v]] })
	}
}

func argumentFrame(args []reflect.Value) trace.Frame {
	tensors, key, byAddress := walk.Split[tensor.Tensor](args)
	frame := trace.Frame{Tensors: handles(tensors), Key: key}
	frame.Switches = func() (switches []*handle.Switch) {
		for _, arg := range args {
			switches = append(switches, walk.All[handle.Switch](arg.Interface())...)
		}
		return switches
	}
	if byAddress {
		frame.Values = slices.Clone(args)
	}
	return frame
}

// results is what a traced function returned, with blanks in place of its tensors.
type results struct {
	values []reflect.Value
	number map[*handle.Var]int // of each tensor in them
}

func resultFrame(values []reflect.Value) trace.Frame {
	tensors, key, _ := walk.Split[tensor.Tensor](values)
	vars := handles(tensors)
	r, blanks := results{number: map[*handle.Var]int{}}, map[*handle.Var]*handle.Var{}
	for i, v := range vars {
		blanks[v] = new(handle.Var)
		r.number[blanks[v]] = i
	}
	r.values = rebuilt(values, func(v *handle.Var) *handle.Var { return blanks[v] })
	return trace.Frame{Tensors: vars, Key: key, Values: r}
}
