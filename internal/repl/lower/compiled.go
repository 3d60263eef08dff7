package lower

import (
	"go/types"
	"reflect"

	"github.com/tinyrepl/tinyrepl/internal/repl/host"
	"github.com/tinyrepl/tinyrepl/internal/repl/rt"
	"golang.org/x/tools/go/ssa"
)

// A compiledFunc is a function or a method that is compiled into the command.
type compiledFunc struct {
	value      reflect.Value
	op         rt.Op
	mindsBoxes bool // a call that gives it one must go through op
	indirect   bool // any call must
}

func (c *compiler) isCompiledFunc(fn *ssa.Function) bool {
	return fn.Blocks == nil && fn.Object() != nil && (c.host.Owns(fn.Object().Pkg()) || c.provided[fn.Object()].IsValid())
}

// compiledValue returns the value of a compiled function. A method takes its receiver first.
func (c *compiler) compiledValue(fn *ssa.Function) (value reflect.Value) {
	obj := fn.Object().(*types.Func)
	if standIn, ok := rt.StandIn(obj.FullName()); ok {
		value = reflect.ValueOf(standIn)
	} else if recv := fn.Signature.Recv(); recv != nil {
		method, _ := c.reflectType(recv.Type()).MethodByName(obj.Name())
		value = method.Func
	} else {
		value = host.Value(obj)
	}
	if !value.IsValid() {
		refuse("%s", obj.FullName())
	}
	return value
}

func crossing(fn *ssa.Function) rt.Crossing {
	return rt.Crossing{Package: fn.Object().Pkg().Path(), Func: fn.Object().Name()}
}

func (c *compiler) compiled(fn *ssa.Function) *compiledFunc {
	if c.compileds[fn] == nil {
		if value := c.provided[fn.Object()]; value.IsValid() {
			c.compileds[fn] = &compiledFunc{value: value, op: rt.Apply(value)}
		} else {
			c.compileds[fn] = c.lookUp(fn)
		}
	}
	return c.compileds[fn]
}

func (c *compiler) lookUp(fn *ssa.Function) *compiledFunc {
	f := &compiledFunc{value: c.compiledValue(fn)}
	t := f.value.Type()
	f.mindsBoxes, f.indirect = crossing(fn).Minds(t)
	differ := func(a, b reflect.Type) bool {
		return a != b && (a.Kind() == reflect.Interface || b.Kind() == reflect.Interface)
	}
	for i, param := range c.reflectTypes(Flatten(fn.Signature).Params()) {
		if !param.AssignableTo(t.In(i)) {
			refuse("parameter %d of %s", i+1, fn)
		}
		f.indirect = f.indirect || differ(param, t.In(i))
	}
	var erased []int // the results of a generic function that come as any
	for i, result := range c.reflectTypes(fn.Signature.Results()) {
		if t.Out(i) == anyType && result != anyType && fn.Origin() != nil {
			erased = append(erased, i)
		} else if !t.Out(i).AssignableTo(result) {
			refuse("the result of %s", fn)
		}
		f.indirect = f.indirect || differ(result, t.Out(i))
	}
	call := crossing(fn).Call(f.value)
	f.op = func(args []reflect.Value) []reflect.Value {
		results := call(args)
		for _, i := range erased {
			results[i] = results[i].Elem()
		}
		return results
	}
	return f
}

// checkCrossing refuses the arguments that a compiled function would see differently from Go's.
// Those whose types are not known yet are checked when the call is made.
func (c *compiler) checkCrossing(fn *ssa.Function, args []ssa.Value) {
	if c.Imported {
		return
	}
	for _, arg := range args {
		if boxing, ok := arg.(*ssa.MakeInterface); ok && c.valueType(boxing) == anyType {
			pos, t := c.pos, c.describe(boxing.X.Type())
			c.checks = append(c.checks, func() {
				if err := crossing(fn).Check(t); err != nil {
					c.pos = pos
					panic(refusal(err.Error()))
				}
			})
		}
	}
}
