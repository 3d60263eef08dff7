package randomgo

import "strings"

// operation returns an operator or a built-in function applied to scalars of type t, or "".
func (g *generator) operation(t *typ, depth int) string {
	switch n := g.IntN(10); {
	case t == boolType && n < 7:
		return g.comparison(depth)
	case n == 0 && t.is(ordered):
		return sprintf("%s(%s, %s)", g.word("min max"), g.expr(t, depth), g.operands([]*typ{t, t}[g.IntN(2):], depth))
	case t.is(text) && n < 5:
		return g.slicing(t)
	case t.is(text):
		return sprintf("clip(%s + %s)", g.operand(t, depth), g.expr(t, depth))
	case t.is(boolean):
		return sprintf("(%s%s %s %s)", g.word("! !!"), g.expr(t, depth), g.word("&& ||"), g.operand(t, depth))
	case n == 1 && t.is(integer):
		return "(" + g.word("- ^") + g.expr(t, depth) + ")"
	case n == 1:
		return "(-" + g.expr(t, depth) + ")"
	case n < 4 && t.is(float): // The conversion keeps the product from fusing with a sum.
		return sprintf("%s(%s * %s)", t, g.operand(t, depth), g.expr(t, depth))
	case n < 4 && t.is(cmplx): // The partial products are exact, so fusing changes nothing.
		return sprintf("(%s * id(%s(%s)))", g.expr(t, depth), t, g.word("1i 1-1i -1+1i"))
	case n == 4:
		return sprintf("(%s %s %s)", g.operand(t, depth), g.word("+ -"), g.expr(t, depth))
	}
	op, y := g.operator(t, depth)
	return sprintf("(%s %s %s)", g.expr(t, depth), op, y)
}

// operator returns an arithmetic operator for a number of type t, and its right operand.
func (g *generator) operator(t *typ, depth int) (op, y string) {
	if op = g.word("+ - /"); t.is(integer) {
		op = g.word("+ - * * / % & | ^ &^ << >>")
	}
	switch {
	case op == "<<" || op == ">>":
		if g.oneIn(4) {
			return op, g.word("0 1 3 7 8 15 31 32 63 64 70")
		}
		count := g.typeOf(integer)
		if count.is(unsigned) && g.oneIn(3) || g.wild && g.takeRisk() {
			return op, g.expr(count, depth)
		}
		return op, "(" + g.expr(count, depth) + g.word("&7 &31 &127") + ")"
	case op != "/" && op != "%":
		return op, g.operand(t, depth)
	case !t.is(integer) || g.wild && g.takeRisk():
		return op, g.expr(t, depth)
	case g.oneIn(3):
		return op, g.word("1 2 3 8 10 127")
	}
	return op, "(" + g.expr(t, depth) + "|1)"
}

func (g *generator) comparison(depth int) string {
	switch t := g.someType(); {
	case t.is(ordered):
		return sprintf("(%s %s %s)", g.expr(t, depth), g.word("== != < <= > >="), g.operand(t, depth))
	case t.comparable() && (!t.holds(empty) || g.takeRisk()):
		return sprintf("(%s %s %s)", g.expr(t, depth), g.word("== !="), g.operand(t, depth))
	case !t.is(array | structure):
		return sprintf("(%s %s nil)", g.expr(t, depth), g.word("== !="))
	}
	return ""
}

// conversion returns a scalar of type t that comes of a value of another type, or "".
func (g *generator) conversion(t *typ, depth int) string {
	from := g.someType()
	x := func() string { return g.expr(from, depth) }
	switch {
	case from.is(shape|empty) && (from.is(empty) || t.base != nil) && g.wild && g.takeRisk():
		return sprintf("%s.(%s)", x(), t)
	case from.kind == t.kind, from.is(integer) && t.is(integer|float):
		return sprintf("%s(%s)", t, x())
	case from.is(float) && t.is(signed):
		return sprintf("%s(within(%s, -0x1p%d, 0x1.fp%d))", t, x(), t.bits-1, t.bits-2)
	case from.is(float) && t.is(unsigned):
		return sprintf("%s(within(%s, 0, 0x1.fp%d))", t, x(), t.bits-1)
	case from.is(float) && t.is(cmplx):
		return sprintf("%s(complex(%s, %s))", t, x(), x())
	case from.is(cmplx) && t.is(float):
		return sprintf("%s(%s(%s))", t, g.word("real imag"), x())
	case from.is(text) && t.is(integer) && g.takeRisk():
		s := g.expr(from, 0)
		return sprintf("%s(%s[%s])", t, s, g.index(s, from))
	case from.is(text|slice|mapping) && t.is(integer):
		return sprintf("%s(len(%s))", t, x())
	case from.is(integer) && t.is(text):
		return sprintf("%s(rune(%s))", t, x())
	case t.is(text) && (from.name == "[]uint8" || from.name == "[]int32"):
		return sprintf("%s(%s)", t, x())
	}
	return ""
}

// library holds compiled functions that return one value and never panic.
var library = parseSignatures(`
	math.Abs float64 : float64; math.Sqrt float64 : float64; math.Floor float64 : float64; math.Mod float64 float64 : float64
	math.FMA float64 float64 float64 : float64; math.IsNaN float64 : bool; math.IsInf float64 int : bool
	bits.OnesCount8 uint8 : int; bits.Len uint : int; bits.TrailingZeros64 uint64 : int; bits.Reverse16 uint16 : uint16
	bits.RotateLeft8 uint8 int : uint8; bits.RotateLeft32 uint32 int : uint32; bits.ReverseBytes64 uint64 : uint64
	strings.Index string string : int; strings.IndexByte string uint8 : int; strings.ContainsRune string int32 : bool
	strings.ToUpper string : string; strings.Replace string string string int : string; strconv.Itoa int : string
	strconv.FormatBool bool : string; strconv.QuoteRune int32 : string; utf8.RuneLen int32 : int; utf8.ValidString string : bool`)

// libraryProcedures holds compiled functions that return several values or may panic.
var libraryProcedures = parseSignatures(`
	math.Modf float64 : float64 float64; math.Frexp float64 : float64 int; bits.Mul64 uint64 uint64 : uint64 uint64
	bits.Div64 uint64 uint64 uint64 : uint64 uint64; strings.Cut string string : string string bool
	utf8.DecodeRuneInString string : int32 int`)

func parseSignatures(table string) []variable {
	return each(strings.FieldsFunc(table, func(r rune) bool { return r == ';' || r == '\n' }), func(entry string) variable {
		head, results, _ := strings.Cut(entry, ":")
		words := strings.Fields(head)
		return variable{name: words[0], typ: &typ{kind: function, params: each(words[1:], basic), results: each(strings.Fields(results), basic)}}
	})
}

// libraryCall returns a call of a compiled function, directly or through a func value, or "".
func (g *generator) libraryCall(t *typ, depth int) string {
	f := pick(g, filter(library, func(f variable) bool { return f.typ.results[0] == t }))
	if f.typ == nil {
		return ""
	}
	call := sprintf(g.word("%s(%s) %s(%s) id(%s)(%s)"), f.name, g.operands(f.typ.params, depth))
	if t.is(text) {
		return "clip(" + call + ")"
	}
	return call
}
