package randomgo

import (
	"slices"
	"strings"
)

// statements returns at most n statements, and fewer once the budget is spent.
func (g *generator) statements(n int) string {
	var list []string
	for len(list) < n && (len(list) == 0 || g.budget > 0) {
		g.risk, g.wild = g.oneIn(2), false
		g.budget--
		s := ""
		for s == "" {
			s = g.statement()
		}
		list = append(list, s)
	}
	return lines(list...)
}

// block returns statements that have a scope of their own.
func (g *generator) block() string {
	defer g.enter()()
	return g.statements(1 + g.IntN(2))
}

// statement returns a statement and those that print its effect, or "".
func (g *generator) statement() string {
	switch n := g.IntN(32); {
	case n < 10 || g.nesting > 3 || g.budget <= 0:
		return g.simple()
	case n < 14:
		f := g.callee()
		return g.keep(g.call(f), f.typ.results...)
	case n < 18:
		return g.hazard()
	case n < 24:
		return g.loop()
	case n < 26:
		return sprintf("if (%s) %s else %s", g.expr(boolType, 2), braces(g.block()), braces(g.block()))
	case n == 26:
		t := g.typeOf(scalar)
		tag, cases := g.expr(t, 1), sprintf("%s, %s", g.operand(t, 0), g.expr(t, 0))
		return sprintf("switch (%s) %s", tag, braces("case "+cases+":", g.block(), g.word("fallthrough break"), "default:", g.block()))
	case n == 27:
		return g.typeSwitch()
	case n == 28:
		return g.deferral()
	case n == 29:
		return g.jump()
	}
	t := g.signature(4, 3)
	closure := g.keep("func"+g.function(t, 3), t)
	g.risk = false
	return lines(closure, g.keep(g.call(g.locals[len(g.locals)-1]), t.results...))
}

// keep defines variables for the values of x, and prints them.
func (g *generator) keep(x string, types ...*typ) string {
	if len(types) == 0 {
		return x
	}
	vars := g.define(types...)
	return lines(names(vars)+" := "+x, g.show(vars...))
}

// simple returns a statement that has no others in it, or "".
func (g *generator) simple() string {
	t := g.someType()
	if v := pick(g, g.locals); g.oneIn(2) && slices.Contains(g.types, v.typ) {
		t = v.typ
	}
	switch n := g.IntN(10); {
	case n < 3:
		return g.keep(g.expr(t, 3), t)
	case n == 3 && !g.wild:
		g.risk = false // A panic could leave part of the assignment done.
		u := g.someType()
		a, b, c := g.place(t), g.place(t), g.place(u)
		swap := sprintf("%[1]s, %[2]s, %[3]s = %[2]s, %[1]s, %[4]s", a, b, c, g.expr(u, 1))
		return lines(swap, g.show(variable{name: a, typ: t}, variable{name: b, typ: t}, variable{name: c, typ: u}))
	case n > 5 && t.is(slice):
		return g.sliceStatement(t)
	case n > 4 && t.is(mapping):
		return g.mapStatement(t)
	case n > 6 && t.is(shape|empty):
		asserted := g.dynamicType(t)
		return g.keep(sprintf("%s.(%s)", g.expr(t, 1), asserted), asserted, boolType)
	case n > 7 && t.is(text):
		b := g.name("b")
		return lines(sprintf("var %[1]s strings.Builder\n%[1]s.WriteString(%s)\n%[1]s.WriteRune(%[3]s)", b, g.expr(stringType, 1), g.expr(basic("int32"), 1)),
			g.keep("clip("+b+".String())", stringType))
	}
	x := g.place(t)
	return lines(g.update(x, t), g.show(variable{name: x, typ: t}))
}

// update assigns to x.
func (g *generator) update(x string, t *typ) string {
	switch n := g.IntN(6); {
	case n == 0 && t.is(integer|float|cmplx):
		return x + g.word("++ --")
	case n < 4 && t.is(integer|float|cmplx):
		op, y := g.operator(t, 2)
		return sprintf("%s %s= %s", x, op, y)
	case n < 2 && t.is(text):
		return x + " += " + g.constant(t)
	}
	return x + " = " + g.operand(t, 2)
}

func (g *generator) sliceStatement(t *typ) string {
	s := variable{name: g.place(t), typ: t}
	switch n := g.IntN(8); {
	case n == 0:
		return lines("clear("+s.name+")", g.show(s))
	case n == 1:
		return lines(g.keep(sprintf("copy(%s, %s)", s.name, g.expr(t, 1)), intType), g.show(s))
	case n == 2 && t.elem.is(integer|text):
		sorting := g.keep(s.name, t)
		s = g.locals[len(g.locals)-1]
		return lines(sorting, sprintf("sort.Slice(%[1]s, func(i, j int) bool { return %[1]s[i] %s %[1]s[j] })", s.name, g.word("< >")), g.show(s))
	}
	var added string
	if g.oneIn(3) {
		added = g.expr(t, 1) + "..."
	} else {
		added = g.operands([]*typ{t.elem, t.elem, t.elem}[g.IntN(3):], 1)
	}
	if g.oneIn(2) { // The original shows whether the append wrote over it.
		return lines(g.keep(sprintf("trim(append(%[1]s[:len(%[1]s)/2], %s))", s.name, added), t), g.show(s))
	}
	return lines(sprintf("%[1]s = trim(append(%[1]s, %s))", s.name, added), g.show(s))
}

func (g *generator) mapStatement(t *typ) string {
	writes := g.takeRisk() // The map may be nil.
	m, key := variable{name: g.place(t), typ: t}, g.key(t)
	entry := variable{name: m.name + "[" + key + "]", typ: t.elem}
	switch {
	case writes:
		return lines(g.update(entry.name, t.elem), g.show(m, entry))
	case g.oneIn(3):
		return lines(sprintf("delete(%s, %s)", m.name, key), g.show(m))
	}
	return g.keep(entry.name, t.elem, boolType)
}

func (g *generator) typeSwitch() string {
	t, name := g.typeOf(shape|empty), g.name("v")
	x, clauses := g.expr(t, 1), ""
	for _, c := range []*typ{g.dynamicType(t), g.dynamicType(t), g.typeOf(shape)} {
		if clause := sprintf("case %s:", c); !strings.Contains(clauses, "\n"+clause) {
			leave := g.enter()
			g.locals = slices.Concat(g.locals, []variable{{name: name, typ: c}})
			clauses += "\n" + lines(clause, g.show(variable{name: name, typ: c}), g.statements(1))
			leave()
		}
	}
	return sprintf("switch %s := %s.(type) {%s\ncase nil:\n%s\n}", name, x, clauses, g.show(variable{name: name, typ: t}))
}

// jump returns a statement that leaves the function on a condition.
func (g *generator) jump() string {
	condition := g.expr(boolType, 1)
	if g.oneIn(2) {
		return sprintf("if (%s) %s", condition, braces(g.returning(1)))
	}
	return sprintf("if (%s) %s", condition, braces("panic("+g.expr(g.typeOf(scalar), 1)+")"))
}
