package randomgo

import (
	"slices"
	"strings"
)

// loop returns a loop of a few turns, or "".
func (g *generator) loop() string {
	if g.loopFree || len(g.labels) > 1 {
		return ""
	}
	if g.oneIn(8) {
		return g.mapLoop()
	}
	// Each turn swaps two variables and changes one, so that values are carried around the loop.
	t := g.someType()
	before := g.keep(g.operands([]*typ{t, t}, 1), t, t)
	carried := g.locals[len(g.locals)-2:]
	after := g.show(carried...)

	defer g.enter()()
	g.risk = false
	header, vars := g.loopHeader()
	label := g.name("loop")
	g.labels = slices.Concat(g.labels, []string{label})
	body := []string{g.show(vars...), sprintf("%s = %s, %s", names(carried), carried[1].name, carried[0].name)}
	if g.oneIn(2) {
		body = append(body, g.update(carried[0].name, t))
	}
	if g.oneIn(4) { // Each closure has the variables of its own turn.
		later := g.name("later")
		before = lines(before, sprintf("var %s []func()", later))
		body = append(body, sprintf("%[1]s = append(%[1]s, func() { %s })", later, g.show(vars...)))
		after = lines(after, sprintf("for _, f := range %s { f() }", later))
	}
	body = append(body, g.statements(1+g.IntN(2)))
	if g.oneIn(2) {
		exit := sprintf("if (%s) { %s %s }", g.expr(boolType, 1), g.word("break continue"), pick(g, append([]string{""}, g.labels...)))
		body = append(body, exit, g.statements(1))
	}
	loop := sprintf("for %s %s", header, braces(body...))
	if strings.Contains(loop, " "+label+" }") {
		loop = label + ":\n" + loop
	}
	return lines(before, loop, after)
}

// loopHeader returns what follows the word for, and the variables that it defines.
func (g *generator) loopHeader() (string, []variable) {
	var x string
	var vars []variable
	switch t := g.typeOf(pick(g, []kind{integer, integer, slice, array, text})); {
	case t.is(integer) && g.oneIn(3):
		x, vars = g.expr(t, 1)+"%3 + 2", g.define(t)
	case t.is(integer):
		vars = g.define(t)
		g.locals[len(g.locals)-1].fixed = true
		return sprintf(pick(g, []string{"%[1]s := %s(0); %[1]s < 3; %[1]s++", "%[1]s := %s(7); %[1]s > 1; %[1]s -= 2"}), vars[0].name, t), vars
	case t.is(text):
		x, vars = "clip("+g.expr(t, 1)+")", g.define(intType, basic("int32"))
	case t.is(slice) && g.oneIn(2):
		x, vars = "all(trim("+g.expr(t, 1)+"))", g.define(intType, t.elem)
	default:
		x, vars = g.expr(t, 1), g.define(intType, t.elem)
	}
	return sprintf("%s := range (%s)", names(vars), x), vars
}

// mapLoop sums a digest of each entry of a map, which gives the same in any order.
func (g *generator) mapLoop() string {
	t, sum := g.typeOf(mapping), g.name("sum")
	return sprintf("var %[1]s uint32\nfor k, v := range (%s) {\n%[1]s += digest(fmt.Sprint(%[3]s, %[4]s))\n}\nfmt.Println(%[5]s, %[1]s)",
		sum, g.expr(t, 0), observe("k", t.key), observe("v", t.elem), here)
}
