package lower

import (
	"go/token"
	"go/types"
	"reflect"

	"github.com/tinyrepl/tinyrepl/internal/repl/rt"
	"github.com/tinyrepl/tinyrepl/internal/repl/typed"
	"golang.org/x/tools/go/ssa"
)

// instruction emits the steps of one instruction. It may leave its work to be folded into the next.
func (h *hot) instruction(instr, next ssa.Instruction) {
	switch in := instr.(type) {
	case *ssa.Phi, *ssa.Extract, *ssa.RunDefers: // a frame runs its deferred calls when it ends

	case *ssa.Jump:
		h.current.Then = h.edge(in.Block(), 0)
	case *ssa.If:
		h.current.Branch(h.register(in.Cond), h.edge(in.Block(), 0), h.edge(in.Block(), 1))
	case *ssa.Return:
		for i, v := range in.Results {
			h.emit(typed.Move(h.Results[i], h.register(v)))
		}

	case *ssa.Call:
		h.call(in, next)
	case *ssa.Defer:
		h.deferCall(in)
	case *ssa.MakeClosure:
		h.closure(in)

	case *ssa.BinOp:
		h.binary(in)
	case *ssa.UnOp:
		h.unary(in)

	default:
		if !h.memory(instr, next) && !h.conversion(instr) && !h.container(instr) {
			h.do(h.slow(instr))
		}
	}
}

// slow returns the step that does the work of an instruction by reflection.
func (h *hot) slow(instr ssa.Instruction) rt.Step {
	var results []rt.Register
	if v, ok := instr.(ssa.Value); ok {
		results = h.all(v)
	}
	op, args := h.operation(instr)
	return typed.Apply(op, results, h.operands(args))
}

// fail returns the step that panics by op.
func (h *hot) fail(op rt.Op, args ...rt.Register) rt.Step {
	return typed.Apply(h.located(op), nil, args)
}

func (h *hot) here() int { return h.Site(h.site()) }

// withOk returns the registers of a value that may come with a second, boolean one.
func (h *hot) withOk(v ssa.Value) (value, ok rt.Register) {
	list := h.all(v)
	if len(list) == 1 {
		return list[0], h.Spare()
	}
	return list[0], list[1]
}

func (h *hot) binary(in *ssa.BinOp) {
	switch in.Op {
	case token.EQL, token.NEQ, token.LSS, token.LEQ, token.GTR, token.GEQ:
		h.emit(h.comparison(in))
	case token.SHL, token.SHR:
		var fail rt.Step
		if reflect.Zero(h.valueType(in.Y)).CanInt() {
			fail = h.fail(rt.FailShift)
		}
		h.emit(typed.Compute(in.Op.String(), h.register(in), h.register(in.X), h.wide(in.Y, reflect.TypeFor[int64]()), fail))
	case token.QUO, token.REM:
		h.emit(typed.Compute(in.Op.String(), h.register(in), h.register(in.X), h.register(in.Y), h.fail(rt.FailDivide)))
	default:
		h.emit(typed.Compute(in.Op.String(), h.register(in), h.register(in.X), h.register(in.Y), nil))
	}
}

func (h *hot) comparison(in *ssa.BinOp) rt.Instr {
	switch {
	case isNil(in.Y):
		return typed.IsNil(in.Op.String(), h.register(in), h.register(in.X))
	case isNil(in.X):
		return typed.IsNil(in.Op.String(), h.register(in), h.register(in.Y))
	}
	return typed.Compare(in.Op.String(), h.register(in), h.register(in.X), h.register(in.Y), h.here())
}

func (h *hot) unary(in *ssa.UnOp) {
	switch in.Op {
	case token.MUL:
		h.load(in)
	case token.ARROW:
		value, ok := h.withOk(in)
		h.do(typed.Receive(value, ok, h.register(in.X), h.slow(in)))
	default:
		h.emit(typed.Compute(in.Op.String()+"x", h.register(in), h.register(in.X), rt.Register{}, nil))
	}
}

// conversion emits an instruction that changes a value's type, and reports whether it has.
func (h *hot) conversion(instr ssa.Instruction) bool {
	var step rt.Step
	switch in := instr.(type) {
	case *ssa.Convert:
		if !h.isTwin(h.ssa) {
			refuseInsides(in.X.Type(), in.Type())
			refuseInsides(in.Type(), in.X.Type())
		}
		step = typed.Convert(h.register(in), h.register(in.X))
	case *ssa.ChangeType, *ssa.ChangeInterface:
		to, x := in.(ssa.Value), *in.Operands(nil)[0]
		if !types.IsInterface(to.Type()) || h.valueType(to) == h.valueType(x) {
			h.emit(typed.Move(h.register(to), h.register(x)))
			return true
		}
		step = typed.ChangeInterface(h.register(to), h.register(x), h.describe(to.Type()))
	case *ssa.MakeInterface:
		from, to := h.boxing(in)
		step = typed.MakeInterface(h.register(in), h.register(in.X), to, from)
	case *ssa.TypeAssert:
		var fail rt.Step
		if !in.CommaOk {
			fail = h.slow(in)
		}
		value, ok := h.withOk(in)
		step = typed.Assert(value, ok, h.register(in.X), h.describe(in.AssertedType), fail)
	}
	if step != nil {
		h.do(step)
	}
	return step != nil
}

// refuseInsides refuses a conversion by which unsafe code would see how a script's interfaces and functions are stored.
func refuseInsides(a, b types.Type) {
	if pointer, ok := a.Underlying().(*types.Pointer); ok && b.Underlying() == types.Typ[types.UnsafePointer] {
		switch pointer.Elem().Underlying().(type) {
		case *types.Interface, *types.Signature:
			refuse("an unsafe.Pointer to %s", pointer.Elem())
		}
	}
}

// container emits an operation on a slice, a string, a map or a channel, and reports whether it has.
func (h *hot) container(instr ssa.Instruction) bool {
	switch in := instr.(type) {
	case *ssa.MakeSlice:
		h.do(typed.MakeSlice(h.register(in), h.wide(in.Len, intType), h.wide(in.Cap, intType), h.slow(in)))
	case *ssa.Slice:
		h.slice(in)
	case *ssa.Lookup:
		element, found := h.withOk(in)
		h.do(typed.Lookup(element, found, h.register(in.X), h.register(in.Index), h.here(), h.slow(in)))
	case *ssa.MapUpdate:
		h.do(typed.Update(h.register(in.Map), h.register(in.Key), h.register(in.Value), h.here(), h.slow(in)))
	case *ssa.Send:
		h.do(typed.Send(h.register(in.Chan), h.register(in.X), h.here(), h.slow(in)))
	case *ssa.Select:
		if in.Blocking || len(in.States) != 1 || in.States[0].Dir != types.RecvOnly {
			return false
		}
		results := h.all(in)
		h.do(typed.TryReceive(results[0], results[1], results[2], h.register(in.States[0].Chan)))
	case *ssa.Range:
		h.do(typed.Range(h.register(in), h.register(in.X)))
	case *ssa.Next:
		results := h.all(in)
		h.do(typed.Next(results[0], results[1], results[2], h.register(in.Iter), h.here()))
	default:
		return false
	}
	return true
}

func (h *hot) slice(in *ssa.Slice) {
	if capacity := madeCapacity(in.X); capacity != nil {
		h.do(typed.MakeSlice(h.register(in), h.wide(in.High, intType), h.register(capacity), h.slow(in)))
		return
	}
	x, length := h.sequence(in.X)
	capacity := length
	if x.Type.Kind() == reflect.Slice {
		capacity = typed.Cap(x)
	}
	bounds := []rt.Register{h.register(intConstant(0)), length, capacity}
	for i, bound := range []ssa.Value{in.Low, in.High, in.Max} {
		if bound != nil {
			bounds[i] = h.wide(bound, intType)
		}
	}
	h.do(typed.Slice(h.register(in), x, bounds[0], bounds[1], bounds[2], capacity, h.slow(in)))
}
