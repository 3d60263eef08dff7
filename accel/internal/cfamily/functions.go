package cfamily

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

var mathNames = map[ir.Op]string{ir.Sqrt: "sqrt", ir.Floor: "floor", ir.Round: "rint", ir.MulAdd: "fma"}

// function returns the name of a function for an op that has no operator.
func (p *printer) function(op ir.Op, t ir.Type) string {
	params, operand := []string{"a"}, t
	switch op {
	case ir.Widen:
		operand.Kind = ir.U32
	case ir.Min, ir.Max:
		params = []string{"a", "b"}
	case ir.MulAdd:
		params = []string{"a", "b", "c"}
	case ir.PairMulAdd:
		name, word := fmt.Sprint(op, "_", t), p.typ(ir.Type{Kind: ir.U32, Lanes: t.Lanes})
		return p.define(name, func() string {
			return p.inline(p.typ(t), name, fmt.Sprintf("%s a, %[1]s b, %s c", word, p.typ(t)), p.Functions[Operation{op, t}])
		})
	}
	name := fmt.Sprint(op, "_", t)
	return p.define(name, func() string {
		typ, body := p.typ(t), p.Functions[Operation{op, t}]
		comparison := map[ir.Op]string{ir.Min: "a < b", ir.Max: "a > b"}[op]
		switch {
		case body != "":
		case comparison != "" && t.Lanes > 1:
			body = "r = " + p.blend(t, comparison, "a", "b") + ";"
		case comparison != "":
			body = "r = " + comparison + " ? a : b;"
		case t.Lanes > 1:
			scalar := p.function(op, ir.Type{Kind: t.Kind, Lanes: 1})
			body = fmt.Sprintf("for (int i = 0; i < %d; i++) r[i] = %s(%s[i]);", t.Lanes, scalar, strings.Join(params, "[i], "))
		default:
			body = fmt.Sprintf("r = "+p.Math[t.Kind]+"(%s);", mathNames[op], strings.Join(params, ", "))
		}
		return p.inline(typ, name, p.typ(operand)+" "+strings.Join(params, ", "+typ+" "), body)
	})
}

// narrow returns the name of a function for a Narrow of scalars.
func (p *printer) narrow(to ir.Input) string {
	name := []string{ir.Float16: "narrow_f16", ir.BFloat16: "narrow_bf16"}[to]
	return p.define(name, func() string { return p.inline("unsigned", name, "float a, float b", p.Narrow[to]) })
}

// dot returns the name of a function for a Dot.
func (p *printer) dot(in *ir.Instr) string {
	kind := ir.SmallDots
	if in.Bits == 0 {
		kind = ir.SignedDots
	} else if in.Bits > math.MaxInt8 {
		kind = ir.UnsignedDots
	}
	name, sum, word := fmt.Sprint("dot", kind, "_", in.Type), p.typ(in.Type), p.typ(in.Args[0].Type)
	return p.define(name, func() string {
		first := word
		if kind == ir.SignedDots {
			first = sum
		}
		byBytes := fmt.Sprintf("r = c; for (int i = 0; i < 32; i += 8) r += (%s)((%s)(a << i) >> 24) * ((%[1]s)(b << i) >> 24);", sum, first)
		return p.inline(sum, name, fmt.Sprintf("%s a, %[1]s b, %s c", word, sum), cmp.Or(p.Dots[DotOf{kind, in.Lanes}], byBytes))
	})
}

// maskedLoad returns the name of a function that loads some lanes of a vector, or "" if the dialect has none.
func (p *printer) maskedLoad(t ir.Type) string {
	if p.MaskedLoads[t] == "" {
		return ""
	}
	name := fmt.Sprint("load_", t)
	return p.define(name, func() string {
		return p.inline(p.typ(t), name, "const void *p, "+p.typ(maskType(t))+" m", p.MaskedLoads[t])
	})
}

// wideningLoad returns the name of a function that loads narrow elements, or "" if the dialect has none.
func (p *printer) wideningLoad(t ir.Type) string {
	if p.WideningLoads[t] == "" {
		return ""
	}
	name := fmt.Sprint("widen_", t)
	return p.define(name, func() string {
		return p.inline(p.typ(ir.Type{Kind: t.Kind.Wide(), Lanes: t.Lanes}), name, "const void *p", p.WideningLoads[t])
	})
}

// zip returns the name of a function that interleaves two vectors from a lane on.
func (p *printer) zip(t ir.Type, first int) string {
	name := fmt.Sprint("zip", first, "_", t)
	return p.define(name, func() string {
		order := make([]string, t.Lanes)
		for i := range order {
			order[i] = fmt.Sprint(i%2*t.Lanes + first + i/2)
		}
		body := fmt.Sprintf("\n#ifdef __clang__\n\tr = __builtin_shufflevector(a, b, %s);\n#else\n\tr = __builtin_shuffle(a, b, (%s){%[1]s});\n#endif\n",
			strings.Join(order, ","), p.typ(maskType(t)))
		return p.inline(p.typ(t), name, p.typ(t)+" a, "+p.typ(t)+" b", body)
	})
}

func (p *printer) matrixMulAdd(in *ir.Instr) {
	a, b, sums := in.Matrices()
	var params, args []string
	for i, operands := range [][]*ir.Instr{a, b, sums} {
		for j, operand := range operands {
			params, args = append(params, fmt.Sprint([]string{"unsigned a", "unsigned b", p.Private + "float &c"}[i], j)), append(args, name(operand))
		}
	}
	p.line("%s(%s);", p.define(in.Unit.Name, func() string {
		return fmt.Sprintf("%s void %s(%s) {\n\t%s\n}\n", p.Inline, in.Unit.Name, strings.Join(params, ", "), p.Matrices[in.Unit.Name])
	}), strings.Join(args, ", "))
}

func (p *printer) inline(typ, name, params, body string) string {
	return fmt.Sprintf("%s %s %s(%s) { %[2]s r; %[5]s return r; }\n", p.Inline, typ, name, params, body)
}
