// Package wgsl prints scalarized kernels in WebGPU's shading language, with the 64-bit integers that wgpu adds to it.
package wgsl

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

type printer struct {
	text   strings.Builder
	indent string
	tasks  int
}

// Print prints a kernel whose floats are F32, and in which a MulAdd may be rounded twice. It must be launched
// in one dimension, and any number of groups does all its tasks.
//
// Each parameter has the binding of its index, which is as Bound gives it.
func Print(k *ir.Kernel) string {
	p := &printer{tasks: k.Tasks}
	for _, b := range k.Params {
		p.line("@group(0) @binding(%d) var<storage, read_write> %v: array<%s>;", b.Index, b, element(b))
	}
	for _, b := range k.Locals {
		p.line("var<workgroup> %v: array<%v, %d>;", b, b.Elem.Wide(), b.Size)
	}
	p.line("@compute @workgroup_size(%d)", k.Threads)
	p.line("fn main(@builtin(workgroup_id) group: vec3u, @builtin(num_workgroups) groups: vec3u, @builtin(local_invocation_index) thread: u32) {")
	p.indent = "\t"
	p.line("let zero = groups.y - 1u;")
	for _, b := range k.Params {
		p.line("let start_%v = arrayLength(&%[1]v) %% %du;", b, Alignment/b.Elem.Wide().Size())
	}
	p.body(k.Body)
	return p.text.String() + "}\n"
}

func (p *printer) line(format string, args ...any) {
	p.text.WriteString(p.indent)
	fmt.Fprintf(&p.text, format+"\n", args...)
}

func name(in *ir.Instr) string { return "v" + strconv.Itoa(in.ID) }

func (p *printer) body(body []*ir.Instr) {
	for _, in := range body {
		switch in.Op {
		case ir.Tasks:
			p.loop(in, "group.x", literal(in.Kind, uint64(p.tasks)), "groups.x")
		case ir.Loop:
			p.loop(in, name(in.Args[0]), name(in.Args[1]), "1")
		case ir.Barrier:
			p.line("storageBarrier(); workgroupBarrier();")
		case ir.Var:
			p.line("var %s = %s;", name(in), name(in.Args[0]))
		case ir.Set:
			p.line("%s = %s;", name(in.Args[0]), name(in.Args[1]))
		case ir.Load:
			p.load(in)
		case ir.Store:
			p.store(in)
		default:
			p.line("let %s = %s;", name(in), expression(in))
		}
	}
}

func (p *printer) loop(in *ir.Instr, start, end, step string) {
	p.line("for (var %s = %v(%s); %[1]s < %[4]s; %[1]s += %[2]v(%[5]s)) {", name(in), in.Kind, start, end, step)
	p.indent += "\t"
	p.body(in.Body)
	p.indent = p.indent[1:]
	p.line("}")
}

// hidden returns a float with the given bits, of which the shader's compiler can know nothing.
// WGSL lets it reorder arithmetic, and assume that there is no NaN and no infinity.
func hidden(bits string) string { return "bitcast<f32>(" + bits + " + zero)" }

func bitsOf(x string) string { return "bitcast<u32>(" + x + ")" }

// forms spell ops. A, B and C stand for the operands, and KIND for that of the result.
var forms = map[ir.Op]string{
	ir.Get: "A", ir.Thread: "i32(thread)", ir.Bitcast: "bitcast<KIND>(A)",
	ir.Sqrt: "sqrt(A)", ir.Floor: "floor(A)", ir.Round: "round(A)", ir.MulAdd: "fma(A, B, C)",
	ir.Add: "A + B", ir.Sub: "A - B", ir.Mul: "A * B", ir.Div: "A / B", ir.Rem: "A - A / B * B",
	ir.And: "A & B", ir.Or: "A | B", ir.Xor: "A ^ B", ir.Shl: "A << u32(B)", ir.Shr: "A >> u32(B)",
	ir.Min: "select(B, A, A < B)", ir.Max: "select(B, A, B < A)", ir.Select: "select(C, B, A)",
	ir.Less: "A < B", ir.LessEq: "A <= B", ir.Equal: "A == B",
}

func expression(in *ir.Instr) string {
	args := make([]string, max(len(in.Args), 3))
	for i, arg := range in.Args {
		args[i] = name(arg)
	}
	twice := len(in.Args) == 2 && in.Args[0] == in.Args[1] && in.Args[0].Kind == ir.F32
	switch {
	case in.Op == ir.Const:
		return literal(in.Kind, in.Bits)
	case in.Op == ir.Join:
		return vector(args[:in.Lanes])
	case in.Op == ir.Extract:
		return fmt.Sprintf("%s[%d]", args[0], in.Bits)
	case in.Op == ir.Convert && in.Kind == ir.F32:
		return hidden(bitsOf(convert(args[0], in.Args[0].Kind, in.Kind)))
	case in.Op == ir.Convert:
		return convert(args[0], in.Args[0].Kind, in.Kind)
	case in.Op == ir.Xor && in.Kind == ir.Bool:
		return args[0] + " != " + args[1]
	case in.Op == ir.Equal && twice:
		return "(" + bitsOf(args[0]) + " & 0x7fffffffu) <= 0x7f800000u"
	case twice:
		args[1] = hidden(bitsOf(args[1]))
	}
	text := strings.NewReplacer("KIND", in.Kind.String(), "A", args[0], "B", args[1], "C", args[2]).Replace(forms[in.Op])
	inSum := in.Op == ir.MulAdd && in.Args[2].Op != ir.Const // whose speed matters more than its order
	if in.Kind == ir.F32 && (ir.Add <= in.Op && in.Op <= ir.Div || in.Op == ir.MulAdd && !inSum) {
		return hidden(bitsOf(text))
	}
	return text
}

func vector(lanes []string) string {
	if len(lanes) == 1 {
		return lanes[0]
	}
	return fmt.Sprintf("vec%d(%s)", len(lanes), strings.Join(lanes, ", "))
}

// convert widens an integer before it changes its sign, as C does.
func convert(x string, from, to ir.Kind) string {
	if from.Size() < to.Size() && !from.IsFloat() && from.IsSigned() != to.IsSigned() {
		x = convert(x, from, map[ir.Kind]ir.Kind{ir.I32: ir.I64, ir.U32: ir.U64}[from])
	}
	return fmt.Sprintf("%v(%s)", to, x)
}

func literal(kind ir.Kind, bits uint64) string {
	switch kind {
	case ir.Bool:
		return strconv.FormatBool(bits != 0)
	case ir.I32:
		return fmt.Sprintf("i32(%d)", int32(bits))
	case ir.I64:
		if bits >= 1<<63 {
			return "bitcast<i64>(" + literal(ir.U64, bits) + ")"
		}
		return fmt.Sprint(bits, "li")
	case ir.U64:
		return fmt.Sprint(bits, "lu")
	case ir.F32:
		return hidden(fmt.Sprintf("%#xu", bits))
	}
	return fmt.Sprint(bits, "u")
}
