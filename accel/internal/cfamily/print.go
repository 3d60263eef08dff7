// Package cfamily prints kernels as source for a compiler of the C family.
package cfamily

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// A Source is a printed kernel that has no name yet.
type Source struct {
	Prelude    []string // the definitions that it needs, in order; kernels that share one have the same text for it
	Head, Body string   // what comes before the function's name, and after it
	Scratch    int      // the bytes of the local buffers that are not on the stack, or in static shared memory
}

// Function returns the kernel's function under a name.
func (s Source) Function(name string) string { return s.Head + name + s.Body }

// File returns a file that holds kernels under the given names.
func File(names []string, sources []Source) string {
	var prelude []string
	var functions strings.Builder
	for i, s := range sources {
		for _, definition := range s.Prelude {
			if !slices.Contains(prelude, definition) {
				prelude = append(prelude, definition)
			}
		}
		functions.WriteString(s.Function(names[i]))
	}
	return strings.Join(prelude, "") + functions.String()
}

type printer struct {
	Dialect
	text    strings.Builder
	indent  string
	tasks   int
	prelude []string
	defined map[string]bool
}

// Print prints a kernel. Each instruction becomes a statement, so the compiler has only to allocate registers.
func Print(k *ir.Kernel, d Dialect) Source {
	p := &printer{Dialect: d, defined: map[string]bool{}, indent: "\t"}
	p.Shuffle = strings.ReplaceAll(d.Shuffle, "WARP", fmt.Sprintf("%#xu", uint64(1)<<min(k.Threads, 32)-1))
	if d.Header != "" {
		p.prelude = []string{d.Header}
	}
	each := func(format string, b *ir.Buffer) string {
		return strings.NewReplacer("TYPE", p.scalar(b.Elem), "NAME", b.String(), "INDEX", strconv.Itoa(b.Index), "SIZE", strconv.Itoa(b.Size),
			"UNSHARED ", map[bool]string{false: "restrict "}[b.Shared], "CONST ", map[bool]string{false: "const "}[b.Written], "RESTRICT ", map[bool]string{false: d.Restrict}[b.Written]).Replace(format)
	}
	var params []string
	for _, b := range k.Params {
		if p.isImage(b) {
			params = append(params, each(d.Images.Param, b))
		} else if d.Param != "" {
			params = append(params, each(d.Param, b))
		}
	}
	if d.LastParams != "" {
		params = append(params, d.LastParams)
	}
	p.text.WriteString("(" + strings.Join(params, ", ") + ") {\n")
	for _, b := range k.Params {
		if d.Unpack != "" && !p.isImage(b) {
			p.line("%s", each(d.Unpack, b))
		}
	}
	stack, scratch := 0, 0
	for _, b := range k.Locals {
		if bytes := (b.Size*b.Elem.Size() + 63) &^ 63; d.Scratch != "" && stack+bytes > d.LocalBytes {
			p.define("scratch", func() string { return d.ScratchHeader })
			p.line("%s", strings.ReplaceAll(each(d.Scratch, b), "OFFSET", strconv.Itoa(scratch)))
			scratch += bytes
		} else {
			p.line("%s", each(d.Local, b))
			stack += bytes
		}
	}
	p.tasks = k.Tasks
	p.body(k.Body)
	p.text.WriteString("}\n")
	if scratch > 0 || holdsTile(k) {
		d.Head = cmp.Or(d.TiledHead, d.Head)
	}
	return Source{p.prelude, strings.ReplaceAll(d.Head, "THREADS", strconv.Itoa(k.Threads)), p.text.String(), scratch}
}

// holdsTile reports whether a kernel's threads share memory, and each keeps many sums in registers.
func holdsTile(k *ir.Kernel) bool {
	const many = 16
	sums := 0
	ir.Walk(k.Body, func(in *ir.Instr) {
		if in.Op == ir.Var {
			sums++
		}
	})
	return len(k.Locals) > 0 && sums >= many
}

func (p *printer) line(format string, args ...any) {
	p.text.WriteString(p.indent)
	fmt.Fprintf(&p.text, format+"\n", args...)
}

// define adds a definition to the prelude, unless the name has one, and returns the name.
func (p *printer) define(name string, definition func() string) string {
	if !p.defined[name] {
		p.defined[name] = true
		text := definition() // which may define others first
		p.prelude = append(p.prelude, text)
	}
	return name
}

// A scalar Bool is 0 or 1. A vector of them has 32-bit lanes of all zeros or all ones.
var scalars = [...]string{
	ir.Bool: "int", ir.I32: "int", ir.U32: "unsigned", ir.F32: "float",
	ir.F64: "double", ir.I8: "signed char", ir.U8: "unsigned char", ir.I16: "short", ir.U16: "unsigned short",
}

func (p *printer) scalar(kind ir.Kind) string {
	switch kind {
	case ir.I64:
		return p.Long
	case ir.U64:
		return "unsigned " + p.Long
	case ir.F64:
		if p.Double != "" {
			p.define("double", func() string { return p.Double })
		}
	}
	return scalars[kind]
}

func (p *printer) typ(t ir.Type) string {
	switch {
	case t.Lanes == 1:
		return p.scalar(t.Kind)
	case p.Join != "":
		return fmt.Sprint(map[ir.Kind]string{ir.I32: "int", ir.U32: "uint", ir.F32: "float"}[t.Kind], t.Lanes)
	}
	return p.define(t.String(), func() string {
		return fmt.Sprintf("typedef %s %v __attribute__((vector_size(%d), aligned(%d), may_alias));\n",
			p.scalar(t.Kind), t, t.Lanes*t.Kind.Size(), t.Kind.Size())
	})
}

// maskType is the type that comparing two values of type t gives in C.
func maskType(t ir.Type) ir.Type {
	if t.Kind.Size() == 8 {
		return ir.Type{Kind: ir.I64, Lanes: t.Lanes}
	}
	return ir.Type{Kind: ir.Bool, Lanes: t.Lanes}
}

func name(in *ir.Instr) string { return "v" + strconv.Itoa(in.ID) }

// lane returns a lane of a value, which may be a scalar.
func lane(in *ir.Instr, i any) string {
	if in.Lanes == 1 {
		return name(in)
	}
	return fmt.Sprintf("%s[%v]", name(in), i)
}

// list returns a value of type t, given each lane.
func (p *printer) list(t ir.Type, each func(i int) string) string {
	if t.Lanes == 1 {
		return each(0)
	}
	lanes := make([]string, t.Lanes)
	for i := range lanes {
		lanes[i] = each(i)
	}
	return "(" + p.typ(t) + "){" + strings.Join(lanes, ",") + "}"
}

func (p *printer) body(body []*ir.Instr) {
	for _, in := range body {
		switch in.Op {
		case ir.Tasks:
			if p.Thread != "" && p.TaskStep == strconv.Itoa(p.tasks) { // each group has one, and a loop would only take registers
				p.line("%s %s = %s;", p.typ(in.Type), name(in), p.FirstTask)
				p.body(in.Body)
				continue
			}
			p.loop(in, p.FirstTask, strings.ReplaceAll(p.EndTask, "TASKS", strconv.Itoa(p.tasks)), p.TaskStep)
		case ir.Loop:
			p.loop(in, name(in.Args[0]), name(in.Args[1]), "1")
		case ir.Barrier:
			p.line("%s;", p.Barrier)
		case ir.MatrixMulAdd:
			p.matrixMulAdd(in)
		case ir.LoadMatrices:
			p.loadMatrices(in)
		case ir.CopyAsync:
			p.copyAsync(in)
		case ir.KeepOrder: // which only AMD's targets have
			p.line("__builtin_amdgcn_sched_barrier(0);")
		case ir.CommitCopies:
			p.line(`asm volatile("cp.async.commit_group;" ::: "memory");`)
		case ir.AwaitCopies:
			p.line(`asm volatile("cp.async.wait_group %d;" ::: "memory");`, in.Bits)
		case ir.Set:
			p.line("%s = %s;", name(in.Args[0]), name(in.Args[1]))
		case ir.Load:
			p.load(in)
		case ir.Dot:
			p.line("%s %s = %s(%s, %s, %s);", p.typ(in.Type), name(in), p.dot(in), name(in.Args[0]), name(in.Args[1]), name(in.Args[2]))
		case ir.Prefetch:
			p.line("__builtin_prefetch(%v + %s, 0, 2);", in.Buffer, name(in.Args[0]))
		case ir.Store:
			p.store(in)
		default:
			p.line("%s %s = %s;", p.typ(in.Type), name(in), p.expression(in))
		}
	}
}

func (p *printer) loop(in *ir.Instr, start, end, step string) {
	p.line("for (%s %s = %s; %[2]s < %[4]s; %[2]s += %[5]s) {", p.typ(in.Type), name(in), start, end, step)
	p.indent += "\t"
	p.body(in.Body)
	p.indent = p.indent[1:]
	p.line("}")
}

var operators = map[ir.Op]string{
	ir.Add: "+", ir.Sub: "-", ir.Mul: "*", ir.Div: "/", ir.Rem: "%", ir.And: "&", ir.Or: "|", ir.Xor: "^",
	ir.Shl: "<<", ir.Shr: ">>", ir.Less: "<", ir.LessEq: "<=", ir.Equal: "==",
}

func (p *printer) expression(in *ir.Instr) string {
	args := make([]string, len(in.Args))
	for i, arg := range in.Args {
		args[i] = name(arg)
	}
	switch in.Op {
	case ir.Const, ir.Splat:
		each := p.literal(in.Kind, in.Bits)
		if in.Op == ir.Splat {
			each = args[0]
		}
		if in.Kind == ir.Bool && in.Lanes > 1 {
			each = "-" + each
		}
		return p.list(in.Type, func(int) string { return each })
	case ir.Ramp:
		return p.list(in.Type, strconv.Itoa)
	case ir.Thread:
		return p.Thread
	case ir.Shuffle:
		return fmt.Sprintf(p.Shuffle, args[0], in.Bits)
	case ir.Join:
		return fmt.Sprintf(p.Join, p.typ(in.Type), strings.Join(args, ", "))
	case ir.Extract:
		if p.Join != "" {
			return p.extract(in.Args[0], int(in.Bits))
		}
		if in.Kind == ir.Bool && in.Lanes == 1 {
			return "-" + lane(in.Args[0], in.Bits)
		}
		return p.list(in.Type, func(i int) string { return lane(in.Args[0], int(in.Bits)+i) })
	case ir.Zip:
		return fmt.Sprintf("%s(%s, %s)", p.zip(in.Type, int(in.Bits)), args[0], args[1])
	case ir.Narrow:
		return fmt.Sprintf("%s(%s, %s)", p.narrow(ir.Input(in.Bits)), args[0], args[1])
	case ir.Var, ir.Get:
		return args[0]
	case ir.Convert:
		return p.convert(args[0], in.Args[0].Type, in.Type)
	case ir.Bitcast:
		if in.Lanes > 1 || in.Kind.IsFloat() == in.Args[0].Kind.IsFloat() {
			return "(" + p.typ(in.Type) + ")" + args[0]
		}
		return p.bitcast(args[0], in.Args[0].Kind, in.Kind)
	case ir.Less, ir.LessEq, ir.Equal:
		comparison := args[0] + " " + operators[in.Op] + " " + args[1]
		if in.Lanes == 1 {
			return comparison
		}
		return p.convert(comparison, maskType(in.Args[0].Type), in.Type)
	case ir.Select:
		if in.Args[0].Lanes == 1 {
			return args[0] + " ? " + args[1] + " : " + args[2]
		}
		return p.blend(in.Type, p.convert(args[0], in.Args[0].Type, maskType(in.Type)), args[1], args[2])
	}
	if operator, ok := operators[in.Op]; ok {
		if wraps := in.Op == ir.Add || in.Op == ir.Sub || in.Op == ir.Mul || in.Op == ir.Shl; wraps && in.Kind.IsSigned() && !p.SignedWraps {
			return fmt.Sprintf("(%s)((unsigned %[1]s)%s %s (unsigned %[1]s)%[4]s)", p.typ(in.Type), args[0], operator, args[1])
		}
		return args[0] + " " + operator + " " + args[1]
	}
	return p.function(in.Op, in.Type) + "(" + strings.Join(args, ", ") + ")"
}

func (p *printer) convert(x string, from, to ir.Type) string {
	switch {
	case from == to:
		return x
	case to.Lanes == 1:
		return "(" + p.typ(to) + ")" + x
	}
	return "__builtin_convertvector(" + x + ", " + p.typ(to) + ")"
}

// bitcast returns the bits of a scalar as another kind, one of the two being a float.
func (p *printer) bitcast(x string, from, to ir.Kind) string {
	name := fmt.Sprint(from, "_as_", to)
	return p.define(name, func() string {
		return p.inline(p.scalar(to), name, p.scalar(from)+" a", strings.NewReplacer("FROM", p.scalar(from), "TO", p.scalar(to)).Replace(p.Bitcast))
	}) + "(" + x + ")"
}

// blend returns the lanes of x where a mask as wide as they are is set, and those of y elsewhere.
func (p *printer) blend(t ir.Type, mask, x, y string) string {
	return fmt.Sprintf("(%s)((%[2]s)(%[3]s) & (%[2]s)%[4]s | ~(%[2]s)(%[3]s) & (%[2]s)%[5]s)", p.typ(t), p.typ(maskType(t)), mask, x, y)
}

func (p *printer) literal(kind ir.Kind, bits uint64) string {
	x, suffix := math.Float64frombits(bits), ""
	switch kind {
	case ir.Bool, ir.I32:
		return fmt.Sprint(int32(bits))
	case ir.U32:
		return fmt.Sprint(bits, "u")
	case ir.I64, ir.U64:
		if bits < 1<<31 {
			return fmt.Sprint(bits)
		}
		return fmt.Sprintf("(%s)%#xu", p.scalar(kind), bits)
	case ir.F32:
		x, suffix = float64(math.Float32frombits(uint32(bits))), "f"
	}
	if math.IsNaN(x) || math.IsInf(x, 0) {
		unsigned := map[ir.Kind]ir.Kind{ir.F32: ir.U32, ir.F64: ir.U64}[kind]
		return p.bitcast(p.literal(unsigned, bits), unsigned, kind)
	}
	return strconv.FormatFloat(x, 'e', -1, 8*kind.Size()) + suffix
}
