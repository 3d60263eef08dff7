package lower

import (
	"fmt"
	"go/constant"
	"go/token"
	"go/types"
	"reflect"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/internal/repl/rt"
	"golang.org/x/tools/go/ssa"
)

// function is an SSA function on its way to yaegi.
//
// It takes its free variables, then its parameters. If it defers calls, the printed body also takes
// the stack of those and the variables of its results, which outlive a panic.
type function struct {
	*compiler
	ssa   *ssa.Function
	index int           // in the queue
	from  token.Pos     // where it was first mentioned
	value reflect.Value // holds the callable function once it is linked

	body    strings.Builder
	regs    registers
	order   map[*ssa.BasicBlock]int
	results []*ssa.Alloc

	beforeDefer bool // of the instruction that is being printed
}

// function returns the lowered form of fn, and queues it for printing.
func (c *compiler) function(fn *ssa.Function) *function {
	if c.funcs[fn] == nil {
		var params []reflect.Type
		for _, v := range fn.FreeVars {
			params = append(params, c.reflectType(v.Type()))
		}
		params = append(params, c.reflectTypes(Flatten(fn.Signature).Params())...)
		t := reflect.FuncOf(params, c.reflectTypes(fn.Signature.Results()), false)
		c.funcs[fn] = &function{compiler: c, ssa: fn, index: len(c.queue), from: c.pos, value: reflect.New(t).Elem()}
		c.queue = append(c.queue, c.funcs[fn])
	}
	return c.funcs[fn]
}

func (f *function) name() string { return fmt.Sprint("F", f.index) }

// sharesDefers reports whether the function's deferred calls wait for the end of the cell.
func (f *function) sharesDefers() bool {
	return f.Defers != nil && f.ssa.Parent() == nil && strings.HasPrefix(f.ssa.Name(), "init#")
}

func (f *function) protected() bool { return f.ssa.Recover != nil && !f.sharesDefers() }

// link fills f.value, given what yaegi made of the printed text. Deferred calls run after the body,
// and may change the results.
func (f *function) link(body reflect.Value) {
	if !f.protected() {
		f.value.Set(body)
		return
	}
	resultTypes := slices.Collect(f.value.Type().Outs())
	f.value.Set(reflect.MakeFunc(f.value.Type(), func(args []reflect.Value) (results []reflect.Value) {
		defers := new(rt.Defers)
		args = append(slices.Clip(args), reflect.ValueOf(defers))
		for _, t := range resultTypes {
			args = append(args, reflect.New(t))
			results = append(results, args[len(args)-1].Elem())
		}
		defers.Protect(func() { body.Call(args) })
		return results
	}))
}

// print returns the function's source.
func (f *function) print() string {
	f.pos = f.from
	f.at(f.ssa.Pos())
	f.regs = newRegisters(f.compiler)
	var params, results []string
	param := func(v ssa.Value) {
		f.regs.names[v] = fmt.Sprint("p", len(params))
		params = append(params, f.regs.names[v]+" "+f.typeName(f.reflectType(v.Type())))
	}
	for _, v := range f.ssa.FreeVars {
		param(v)
	}
	for _, v := range f.ssa.Params {
		param(v)
	}
	if f.protected() {
		params = append(params, "defers "+f.typeName(reflect.TypeFor[*rt.Defers]()))
		for _, result := range f.ssa.Recover.Instrs[len(f.ssa.Recover.Instrs)-1].(*ssa.Return).Results {
			f.results = append(f.results, result.(*ssa.UnOp).X.(*ssa.Alloc))
			param(f.results[len(f.results)-1])
		}
	}
	for t := range f.value.Type().Outs() {
		results = append(results, f.typeName(t))
	}
	f.prologue()
	around := statements(f.ssa.Syntax())
	for _, block := range f.blocks() {
		f.block(block, readLate(block, around))
	}
	return fmt.Sprintf("func %s(%s) (%s) {\n%s%s}\n", f.name(), strings.Join(params, ", "), strings.Join(results, ", "), &f.regs, &f.body)
}

func (f *function) line(format string, args ...any) { fmt.Fprintf(&f.body, format+"\n", args...) }

// at notes the position that is being lowered, if it lies in the user's code.
func (f *function) at(pos token.Pos) {
	if pos.IsValid() && !f.isTwin(f.ssa) {
		f.pos = pos
	}
}

func (c *compiler) isTwin(fn *ssa.Function) bool {
	for fn.Parent() != nil {
		fn = fn.Parent()
	}
	return fn.Object() != nil && c.host.Owns(fn.Object().Pkg())
}

// site returns the position at which a panic of the current instruction is reported.
func (f *function) site() token.Position {
	if f.isTwin(f.ssa) {
		return token.Position{}
	}
	return f.host.Fset.Position(f.pos)
}

func (f *function) prologue() {
	if callsRecover(f.ssa) {
		f.regs.declare("claimed", reflect.TypeFor[*rt.Defers]())
		f.line("claimed = %s()", f.export(reflect.ValueOf(rt.Claim)))
	}
	if !anyCall(f.ssa, func(call *ssa.CallCommon) bool { _, builtin := call.Value.(*ssa.Builtin); return !builtin }) {
		return
	}
	enter := f.export(reflect.ValueOf(rt.Enter(f.site(), f.ssa.Syntax() == nil)))
	if f.protected() || callsRecover(f.ssa) {
		f.line("%s()", enter)
		return
	}
	var args, results []string
	for i := range f.value.Type().NumIn() {
		args = append(args, fmt.Sprint("p", i))
	}
	for t := range f.value.Type().Outs() {
		results = append(results, f.regs.scratch(t))
	}
	f.line("if %s() {", enter)
	f.assignCall(results, slices.Collect(f.value.Type().Outs()), f.export(reflect.MakeFunc(f.value.Type(), rt.Unwind(f.value.Call))), strings.Join(args, ", "))
	f.line("return %s\n}", strings.Join(results, ", "))
}

func anyCall(fn *ssa.Function, match func(*ssa.CallCommon) bool) bool {
	return slices.ContainsFunc(fn.Blocks, func(b *ssa.BasicBlock) bool {
		return slices.ContainsFunc(b.Instrs, func(instr ssa.Instruction) bool {
			call, ok := instr.(*ssa.Call)
			return ok && match(&call.Call)
		})
	})
}

func callsRecover(fn *ssa.Function) bool {
	return anyCall(fn, func(call *ssa.CallCommon) bool {
		builtin, ok := call.Value.(*ssa.Builtin)
		return ok && builtin.Name() == "recover"
	})
}

// blocks returns the blocks in reverse postorder, in which every loop has an edge that leads back.
func (f *function) blocks() (list []*ssa.BasicBlock) {
	f.order = map[*ssa.BasicBlock]int{}
	var visit func(b *ssa.BasicBlock)
	visit = func(b *ssa.BasicBlock) {
		if _, seen := f.order[b]; !seen {
			f.order[b] = 0
			for _, next := range slices.Backward(b.Succs) {
				visit(next)
			}
			list = append(list, b)
		}
	}
	visit(f.ssa.Blocks[0])
	slices.Reverse(list)
	for i, b := range list {
		f.order[b] = i
	}
	return list
}

func (f *function) block(b *ssa.BasicBlock, instrs []ssa.Instruction) {
	if len(b.Preds) > 0 {
		f.line("L%d:", b.Index)
	}
	f.regs.plan(instrs)
	for i, instr := range instrs {
		f.at(instr.Pos())
		f.beforeDefer = leadsToDefer(instrs[i+1:])
		f.instruction(instr, instrs[min(i+1, len(instrs)-1)])
		f.regs.release(i)
	}
}

// leadsToDefer reports whether a defer statement comes before any call.
// Ctrl-C waits for such a one, or it would part mu.Lock() from defer mu.Unlock().
func leadsToDefer(instrs []ssa.Instruction) bool {
	for _, instr := range instrs {
		switch instr.(type) {
		case *ssa.Defer:
			return true
		case *ssa.Call:
			return false
		}
	}
	return false
}

// poll prints a place where the code can be stopped.
func (f *function) poll() { f.line("%s()", f.export(reflect.ValueOf(rt.Poll))) }

// jump follows the nth edge out of a block. The target's phis all take their values at once.
func (f *function) jump(from *ssa.BasicBlock, n int) {
	to := from.Succs[n]
	edge := slices.Index(to.Preds, from)
	if n == 1 && from.Succs[0] == to {
		edge += 1 + slices.Index(to.Preds[edge+1:], from)
	}
	var assignments []string
	for _, instr := range to.Instrs {
		phi, ok := instr.(*ssa.Phi)
		if !ok || phi.Edges[edge] == phi {
			continue
		}
		source := f.operand(phi.Edges[edge])
		if other, ok := phi.Edges[edge].(*ssa.Phi); ok && other.Block() == to {
			source = f.copyOf(other)
		}
		assignments = append(assignments, f.regs.of(phi)+" = "+source)
	}
	for _, assignment := range assignments {
		f.line("%s", assignment)
	}
	if f.order[to] <= f.order[from] {
		f.poll()
	}
	f.line("goto L%d", to.Index)
}

// operand returns the expression for a value.
func (f *function) operand(v ssa.Value) string {
	switch v := v.(type) {
	case *ssa.Const:
		t := f.reflectType(v.Type())
		if _, basic := v.Type().Underlying().(*types.Basic); !basic || t.Kind() == reflect.Pointer {
			return f.regs.zero(t)
		}
		return f.export(constantValue(v, t))
	case *ssa.Global:
		return f.export(f.address(v))
	case *ssa.Function:
		return f.export(reflect.MakeFunc(f.reflectType(withoutReceiver(v.Signature)), f.callee(v)))
	}
	return f.regs.of(v)
}

// variable is operand, but never a constant, which yaegi would fold by its own rules.
func (f *function) variable(v ssa.Value) string {
	if _, constant := v.(*ssa.Const); constant {
		return f.copyOf(v)
	}
	return f.operand(v)
}

func (f *function) copyOf(v ssa.Value) string {
	name := f.regs.scratch(f.reflectType(v.Type()))
	f.line("%s = %s", name, f.operand(v))
	return name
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
