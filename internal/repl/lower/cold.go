package lower

import (
	"fmt"
	"go/types"
	"io"
	"reflect"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/internal/repl/rt"
	"github.com/traefik/yaegi/interp"
	"golang.org/x/tools/go/ssa"
)

// cold is a function on its way to yaegi. It has no loop and no free variables, and is never a deferred function.
//
// If it defers calls, the printed body also takes the stack of those and the variables of its results, which outlive a panic.
type cold struct {
	body
	name  string
	value reflect.Value // holds the callable function once it is linked

	text    strings.Builder
	regs    registers
	results []*ssa.Alloc
}

// cold returns the form of fn that yaegi runs, and queues it for printing.
func (c *compiler) cold(fn *ssa.Function) *cold {
	if c.colds[fn] == nil {
		t := c.reflectType(Flatten(fn.Signature))
		f := &cold{body: body{compiler: c, ssa: fn, from: c.pos}, name: fmt.Sprint("F", len(c.colds)), value: reflect.New(t).Elem()}
		c.colds[fn], c.queue = f, append(c.queue, f.print)
	}
	return c.colds[fn]
}

// load compiles the printed functions with yaegi. Each is a file of its own, since
// a panic makes yaegi search the whole file of each frame that it passes.
func (c *compiler) load() error {
	if len(c.texts) == 0 {
		return nil
	}
	i := interp.New(interp.Options{Stderr: io.Discard}) // it reports every panic there, also recovered ones
	if err := i.Use(interp.Exports{"h/h": c.symbols}); err != nil {
		return err
	}
	for _, text := range slices.Insert(c.texts, 0, `import "h"`) {
		if _, err := i.Eval("package main\n" + text); err != nil {
			return fmt.Errorf("yaegi rejects its lowered form: %w", err)
		}
	}
	compiled := i.Symbols("main")["main"]
	for _, f := range c.colds {
		f.link(compiled[f.name])
	}
	return nil
}

// link fills f.value, given what yaegi made of the printed text. Deferred calls run after the body,
// and may change the results.
func (f *cold) link(body reflect.Value) {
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

// print writes the function's source.
func (f *cold) print() {
	f.pos = f.from
	f.at(f.ssa.Pos())
	f.regs = newRegisters(f.compiler)
	var params, results []string
	param := func(v ssa.Value) {
		f.regs.names[v] = fmt.Sprint("p", len(params))
		params = append(params, f.regs.names[v]+" "+f.typeName(f.reflectType(v.Type())))
	}
	for _, v := range f.ssa.Params {
		param(v)
	}
	if f.protected() {
		params = append(params, "defers "+f.typeName(defersType))
		for _, result := range f.ssa.Recover.Instrs[len(f.ssa.Recover.Instrs)-1].(*ssa.Return).Results {
			f.results = append(f.results, result.(*ssa.UnOp).X.(*ssa.Alloc))
			param(f.results[len(f.results)-1])
		}
	}
	for t := range f.value.Type().Outs() {
		results = append(results, f.typeName(t))
	}
	around := statements(f.ssa.Syntax())
	blocks, _ := order(f.ssa)
	for _, block := range blocks {
		f.block(block, readLate(block, around))
	}
	f.texts = append(f.texts, fmt.Sprintf("func %s(%s) (%s) {\n%s%s}\n", f.name, strings.Join(params, ", "), strings.Join(results, ", "), &f.regs, &f.text))
}

func (f *cold) line(format string, args ...any) { fmt.Fprintf(&f.text, format+"\n", args...) }

func (f *cold) block(b *ssa.BasicBlock, instrs []ssa.Instruction) {
	if len(b.Preds) > 0 {
		f.line("L%d:", b.Index)
	}
	f.regs.plan(instrs)
	f.each(instrs, func(i int, instr, next ssa.Instruction) {
		f.instruction(instr, next)
		f.regs.release(i)
	})
}

// jump follows the nth edge out of a block.
func (f *cold) jump(from *ssa.BasicBlock, n int) {
	for phi, value := range phis(from, n) {
		f.line("%s = %s", f.regs.of(phi), f.operand(value))
	}
	f.line("goto L%d", from.Succs[n].Index)
}

// operand returns the expression for a value.
func (f *cold) operand(v ssa.Value) string {
	if _, isConstant := v.(*ssa.Const); isConstant {
		if _, basic := v.Type().Underlying().(*types.Basic); !basic || f.valueType(v).Kind() == reflect.Pointer {
			return f.regs.zero(f.valueType(v))
		}
	}
	if value := f.fixedValue(v); value.IsValid() {
		return f.export(value)
	}
	return f.regs.of(v)
}

// variable is operand, but never a constant, which yaegi would fold by its own rules.
func (f *cold) variable(v ssa.Value) string {
	if _, constant := v.(*ssa.Const); !constant {
		return f.operand(v)
	}
	name := f.regs.scratch(f.reflectType(v.Type()))
	f.line("%s = %s", name, f.operand(v))
	return name
}

// export returns the expression by which printed code refers to v.
func (c *compiler) export(v reflect.Value) string {
	name := fmt.Sprint("V", len(c.symbols))
	c.symbols[name] = v
	return "h." + name
}

// typeName returns the expression by which printed code refers to t.
func (c *compiler) typeName(t reflect.Type) string {
	if t.Name() != "" && t.PkgPath() == "" && t.Kind() != reflect.Interface {
		return t.Name()
	}
	if c.types[t] == "" {
		c.types[t] = c.export(reflect.Zero(reflect.PointerTo(t)))
	}
	return c.types[t]
}
