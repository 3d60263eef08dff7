package lower

import (
	"go/constant"
	"go/token"
	"go/types"
	"reflect"
	"slices"

	"github.com/tinyrepl/tinyrepl/internal/repl/rt"
	"golang.org/x/tools/go/ssa"
)

// operation returns the Op that does the work of an instruction by reflection, and the values that it takes.
// There is one for all but arithmetic, loads, stores and branches.
func (b *body) operation(instr ssa.Instruction) (op rt.Op, args []ssa.Value) {
	list := func(values ...ssa.Value) []ssa.Value { return values }
	switch in := instr.(type) {
	case *ssa.Panic:
		return b.located(rt.Panic), list(in.X)
	case *ssa.Call:
		return b.callOp(&in.Call)
	case *ssa.Go:
		op, args = b.callOp(&in.Call)
		return rt.Go(op), args
	case *ssa.MakeClosure:
		return b.target(in.Fn.(*ssa.Function)).Bind(b.valueType(in)), in.Bindings
	case *ssa.BinOp:
		return b.located(rt.Compare(in.Op == token.EQL)), list(in.X, in.Y)

	case *ssa.Convert:
		return rt.Convert(b.valueType(in)), list(in.X)
	case *ssa.SliceToArrayPointer:
		return b.located(rt.Convert(b.valueType(in))), list(in.X)
	case *ssa.ChangeType:
		return b.changeOp(in), list(in.X)
	case *ssa.ChangeInterface:
		return b.changeOp(in), list(in.X)
	case *ssa.MakeInterface:
		return rt.MakeInterface(b.boxing(in)), list(in.X)
	case *ssa.TypeAssert:
		return b.located(rt.Assert(b.describe(in.X.Type()), b.describe(in.AssertedType), in.CommaOk)), list(in.X)

	case *ssa.MakeSlice:
		return b.located(rt.MakeSlice(b.valueType(in))), list(in.Len, in.Cap)
	case *ssa.Slice:
		if capacity := madeCapacity(in.X); capacity != nil {
			return b.located(rt.MakeSlice(b.valueType(in))), list(in.High, capacity)
		}
		args = slices.DeleteFunc(list(in.X, in.Low, in.High, in.Max), func(v ssa.Value) bool { return v == nil })
		return b.located(rt.Slice([3]bool{in.Low != nil, in.High != nil, in.Max != nil})), args
	case *ssa.MakeMap:
		return rt.MakeMap(b.valueType(in)), nil
	case *ssa.MapUpdate:
		return b.located(rt.Update), list(in.Map, in.Key, in.Value)
	case *ssa.Lookup:
		return b.located(pick(rt.Lookup, []int{0, 1}[:len(b.valueTypes(in))]...)), list(in.X, in.Index)

	case *ssa.MakeChan:
		return b.located(rt.MakeChan(b.valueType(in))), list(in.Size)
	case *ssa.UnOp:
		return pick(rt.Select([]reflect.SelectDir{reflect.SelectRecv}, true), []int{2, 1}[:len(b.valueTypes(in))]...), list(in.X)
	case *ssa.Send:
		return b.located(pick(rt.Select([]reflect.SelectDir{reflect.SelectSend}, true))), list(in.Chan, in.X)
	case *ssa.Select:
		var dirs []reflect.SelectDir
		for _, state := range in.States {
			if state.Dir == types.SendOnly {
				dirs, args = append(dirs, reflect.SelectSend), append(args, state.Chan, state.Send)
			} else {
				dirs, args = append(dirs, reflect.SelectRecv), append(args, state.Chan)
			}
		}
		return b.located(rt.Select(dirs, in.Blocking)), args
	}
	refuse("%s", instr)
	return nil, nil
}

// pick returns op with only some of its results.
func pick(op rt.Op, indices ...int) rt.Op {
	return func(args []reflect.Value) (picked []reflect.Value) {
		results := op(args)
		for _, i := range indices {
			picked = append(picked, results[i])
		}
		return picked
	}
}

// madeCapacity returns c if v is the array by which SSA spells make([]T, n, c) as new([c]T)[:n], which would panic in other words.
func madeCapacity(v ssa.Value) ssa.Value {
	array, ok := v.(*ssa.Alloc)
	if !ok || array.Comment != "makeslice" || len(*array.Referrers()) != 1 {
		return nil
	}
	if slice, ok := (*array.Referrers())[0].(*ssa.Slice); ok && slice.Pos() == array.Pos() { // and not a variable of that name
		return intConstant(array.Type().(*types.Pointer).Elem().(*types.Array).Len())
	}
	return nil
}

func intConstant(n int64) ssa.Value { return ssa.NewConst(constant.MakeInt64(n), types.Typ[types.Int]) }

func (c *compiler) changeOp(to ssa.Value) rt.Op {
	if types.IsInterface(to.Type()) {
		return rt.ChangeInterface(c.describe(to.Type()))
	}
	return rt.Reinterpret(c.valueType(to))
}

// boxing returns the two types of a conversion to an interface.
func (c *compiler) boxing(in *ssa.MakeInterface) (from, to *rt.Type) {
	from, to = c.dynamicType(in.X.Type()), c.describe(in.Type())
	if !from.Exact && to.Proxy == nil && to.Reflect.NumMethod() > 0 && to.Name != "error" {
		refuse("implementing %s", to.Name)
	}
	return from, to
}

// deferOp returns the Op of a defer statement. It takes the stack of deferred calls, and then args.
func (b *body) deferOp(in *ssa.Defer) (op rt.Op, args []ssa.Value) {
	op, args = b.callOp(&in.Call)
	callee := in.Call.StaticCallee()
	op = rt.Defer(op, callee == nil || !b.isCompiledFunc(callee))
	if !in.Call.IsInvoke() {
		return op, args
	}
	push, fail := op, b.located(rt.FailNil)
	return func(args []reflect.Value) []reflect.Value {
		if args[1].IsNil() {
			fail(nil)
		}
		return push(args)
	}, args
}

// fixedValue returns the value of an operand that is not computed.
func (c *compiler) fixedValue(v ssa.Value) reflect.Value {
	switch v := v.(type) {
	case *ssa.Const:
		return constantValue(v, c.valueType(v))
	case *ssa.Global:
		return c.address(v)
	case *ssa.Function:
		t := c.reflectType(withoutReceiver(v.Signature))
		if !c.isCompiledFunc(v) {
			return c.target(v).Bind(t)(nil)[0]
		} else if f := c.compiled(v); f.value.Type() == t && !f.mindsBoxes && !f.indirect {
			return f.value
		}
		return reflect.MakeFunc(t, c.compiled(v).op)
	}
	return reflect.Value{}
}

// constantValue returns c as a variable, since yaegi takes any other basic value for untyped.
func constantValue(c *ssa.Const, t reflect.Type) reflect.Value {
	v := reflect.New(t).Elem()
	switch {
	case c.Value == nil:
	case v.CanInt():
		v.SetInt(c.Int64())
	case v.CanUint():
		v.SetUint(c.Uint64())
	case v.CanFloat():
		v.SetFloat(c.Float64())
	case v.CanComplex():
		v.SetComplex(c.Complex128())
	default:
		v.Set(reflect.ValueOf(constant.Val(c.Value)).Convert(t))
	}
	return v
}
