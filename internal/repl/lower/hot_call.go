package lower

import (
	"reflect"

	"github.com/tinyrepl/tinyrepl/internal/repl/rt"
	"github.com/tinyrepl/tinyrepl/internal/repl/typed"
	"golang.org/x/tools/go/ssa"
)

func (h *hot) call(in *ssa.Call, next ssa.Instruction) {
	if name := builtinName(in); name != "" {
		h.builtin(in, name, next)
		return
	}
	call := typed.Call{Results: h.all(in), Args: h.operands(in.Call.Args), Site: h.here(), Polls: !h.beforeDefer}
	callee := h.scriptCallee(in)
	if callee != nil && callee.Origin() != nil && callee.Origin().String() == "cmp.Compare" {
		h.emit(typed.Compute("cmp", call.Results[0], call.Args[0], call.Args[1], nil))
		return
	}
	h.Calls = true
	if callee != nil {
		h.do(call.Script(h.target(callee)))
		return
	}
	call.Slow = h.slow(in)
	switch fn, named := in.Call.Value.(*ssa.Function); {
	case in.Call.IsInvoke():
		h.do(call.Invoke(h.Builder, h.register(in.Call.Value), in.Call.Method.Id()))
	case !named:
		h.do(call.Value(h.Builder, h.register(in.Call.Value)))
	case h.compiled(fn).indirect:
		h.do(call.Slow)
	default:
		h.do(call.Compiled(h.Builder, h.compiled(fn).value, h.compiled(fn).mindsBoxes))
	}
}

func (h *hot) builtin(in *ssa.Call, name string, next ssa.Instruction) {
	args := h.operands(in.Call.Args)
	switch {
	case name == "recover":
		h.do(h.Recover(h.register(in)))
	case name == "ssa:deferstack":
		h.emit(typed.Move(h.register(in), h.deferStack()))
	case name == "ssa:wrapnilchk":
		h.emit(typed.Address(h.register(in), typed.Pointee(args[0], h.slow(in))))
	case name == "len" && (args[0].Type.Kind() == reflect.Slice || args[0].Type.Kind() == reflect.String):
		if _, isBinary := next.(*ssa.BinOp); isBinary && onlyUser(in, next) {
			h.registers[in], h.folded = []rt.Register{typed.Len(args[0])}, true
		} else {
			h.emit(typed.Move(h.register(in), typed.Len(args[0])))
		}
	case name == "len" && args[0].Type.Kind() == reflect.Map:
		h.do(typed.MapLen(h.register(in), args[0]))
	case name == "cap" && args[0].Type.Kind() == reflect.Slice:
		h.emit(typed.Move(h.register(in), typed.Cap(args[0])))
	case name == "append":
		h.do(typed.Append(h.register(in), args[0], args[1], h.here()))
	case name == "copy":
		h.do(typed.Copy(h.register(in), args[0], args[1]))
	case name == "delete":
		h.do(typed.Delete(args[0], args[1], h.here(), h.slow(in)))
	case (name == "min" || name == "max") && len(args) > 1:
		best := args[0]
		for _, arg := range args[1:] {
			h.emit(typed.Compute(name, h.register(in), best, arg, nil))
			best = h.register(in)
		}
	default:
		h.do(h.slow(in))
	}
}

func (h *hot) deferStack() rt.Register {
	if h.defers.Storage == nil {
		h.defers = h.Constant(reflect.Zero(defersType))
	}
	return h.defers
}

func (h *hot) deferCall(in *ssa.Defer) {
	stack := h.deferStack()
	if in.DeferStack != nil {
		stack = h.register(in.DeferStack)
	}
	op, args := h.deferOp(in)
	h.do(typed.Apply(op, nil, append([]rt.Register{stack}, h.operands(args)...)))
	if !h.beforeDefer {
		h.emit(rt.Instr{Op: rt.Yield})
	}
}

func (h *hot) closure(in *ssa.MakeClosure) {
	if len(in.Bindings) == 1 && h.valueType(in.Bindings[0]).Kind() != reflect.Pointer { // the receiver of a method value
		h.do(h.slow(in))
	} else {
		h.do(typed.MakeClosure(h.register(in), h.target(in.Fn.(*ssa.Function)), h.operands(in.Bindings)))
	}
}
