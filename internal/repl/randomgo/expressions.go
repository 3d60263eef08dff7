package randomgo

import "strings"

// expr returns an expression of exactly the type t, nested about depth deep. It has no side effects, and it is
// never constant, since the compiler refuses constants that overflow.
func (g *generator) expr(t *typ, depth int) string {
	for range 3 {
		var x string
		switch n := g.IntN(12); {
		case n == 0, depth <= 0 && n < 3:
			return g.literal(t, depth)
		case depth <= 0, n < 3:
			x = g.path(t, false)
		case n == 3:
			x = g.libraryCall(t, depth-1)
		case t.is(scalar) && n < 6:
			x = g.conversion(t, depth-1)
		case t.is(scalar):
			x = g.operation(t, depth-1)
		default:
			x = g.derived(t, depth-1)
		}
		if x != "" {
			return x
		}
	}
	return g.literal(t, depth)
}

// operand is like expr, but may be constant.
func (g *generator) operand(t *typ, depth int) string {
	if t.is(scalar) && g.oneIn(4) {
		return sprintf("%s(%s)", t, g.constant(t))
	}
	return g.expr(t, depth)
}

func (g *generator) operands(types []*typ, depth int) string {
	return commas(each(types, func(t *typ) string { return g.operand(t, depth) }))
}

func (g *generator) constant(t *typ) string {
	switch {
	case t.is(integer) && g.oneIn(2):
		return g.word("0 1 1 2 3 4 5 7 8 16 31 32 63 64 100")
	case t.is(signed):
		return sprintf("%d", pick(g, []int64{-1 << 63, 1<<63 - 1, -1, int64(g.Uint64())})>>(64-t.bits))
	case t.is(unsigned):
		return sprintf("%d", pick(g, []uint64{1 << 63, 1<<64 - 1, g.Uint64()})>>(64-t.bits))
	case t.is(float):
		return g.word("0 1 -1 0.1 2.5 -7.75 100.9 16777217 1e10 1e19 3e38 -3e38 1e-45")
	case t.is(cmplx):
		return g.word("0 1 2i 1.5-2i -0.1+3i 1e200+1e-200i")
	case t.is(boolean):
		return g.word("true false")
	}
	return g.word(`"" "a" "Go" "abcabc" "-12" "héllo" "世界" "a\xffb" "\x00" "a,b\x20c" "\U0001F600!"`)
}

// literal returns a new value.
func (g *generator) literal(t *typ, depth int) string {
	elems := func(n int) string { return commas(times(n, func() string { return g.operand(t.elem, depth-1) })) }
	switch {
	case t.is(float) && g.oneIn(5):
		return sprintf("%s(math.%s)", t, g.word("NaN() Inf(1) Inf(-1) Copysign(0,-1)"))
	case t.is(scalar):
		return sprintf("id(%s(%s))", t, g.constant(t))
	case t.is(structure):
		return sprintf("(%s{%s})", t, g.operands(t.fields, depth-1))
	case t.is(array):
		return sprintf("(%s{%s})", t, elems(max(t.length-g.IntN(2), 0)))
	case g.oneIn(12), g.wild && g.oneIn(3):
		return sprintf("(%s)(nil)", t)
	case t.is(pointer) && t.elem.is(structure|array):
		return "(&" + g.literal(t.elem, depth-1) + ")"
	case t.is(pointer):
		return "ptr(" + elems(1) + ")"
	case t.is(slice):
		return sprintf("(%s{%s})", t, elems(1+g.IntN(4)))
	case t.is(mapping): // Which of two equal keys wins is unspecified, so they share a value.
		return sprintf("(%s{%s: %[4]s, %[3]s: %[4]s})", t, g.key(t), g.key(t), elems(1))
	case t.is(function):
		return g.funcValue(t, depth)
	}
	dynamic := g.dynamicType(t)
	return sprintf("%s(%s)", t, g.operand(dynamic, depth-1))
}

// dynamicType picks a type that an interface may hold. fmt prints all of these without an address.
func (g *generator) dynamicType(t *typ) *typ {
	if t.is(shape) || g.oneIn(2) {
		return pick(g, g.shapes)
	}
	return pick(g, filter(g.types, (*typ).plain))
}

// derived returns a composite value that comes of another, or "".
func (g *generator) derived(t *typ, depth int) string {
	switch n := g.IntN(5); {
	case t.is(pointer) && n < 3:
		if x := g.path(t.elem, true); x != "" {
			return "(&" + x + ")"
		}
	case t.is(slice) && n == 0:
		if g.wild && g.takeRisk() {
			return sprintf("make(%s, %s%%5, %s%%9)", t, g.expr(g.typeOf(integer), 0), g.expr(g.typeOf(integer), 0))
		}
		return sprintf("make(%s, 1+%s&3, %d)", t, g.expr(g.typeOf(integer), 0), 3+g.IntN(4))
	case t.is(slice) && n == 1 && (t.name == "[]uint8" || t.name == "[]int32"):
		return sprintf("trim(%s(%s))", t, g.expr(g.typeOf(text), depth))
	case t.is(slice) && n == 1:
		if a := g.typeOf(array); a.elem == t.elem {
			if x := g.path(a, true); x != "" {
				return x + "[:]"
			}
		}
	case t.is(slice):
		return g.slicing(t)
	case t.is(mapping) && n == 0:
		return sprintf("make(%s)", t)
	case t.is(shape) && g.wild && g.takeRisk():
		return g.expr(g.typeOf(empty), 0) + ".(Shape)"
	case t.is(empty) && n == 0:
		return "any(" + g.expr(g.typeOf(shape), depth) + ")"
	case n == 4:
		return g.literal(t, depth+1)
	}
	return ""
}

// slicing slices a string or a slice.
func (g *generator) slicing(t *typ) string {
	wild := g.wild && g.takeRisk()
	x, forms := g.expr(t, 0), "[L:] [:H] [L:H]"
	low, high, limit := "len("+x+")/3", "(len("+x+")+1)/2", "len("+x+")"
	if wild {
		low, high, limit = g.wildIndex(), g.wildIndex(), g.wildIndex()
	}
	if t.is(slice) {
		forms += " [L:H:M] [:H:M] [:C]"
	}
	return x + strings.NewReplacer("L", low, "H", high, "M", limit, "C", "cap("+x+")").Replace(g.word(forms))
}
