package randomgo

import "slices"

const recovering = "defer report(" + here + ")"

// function returns a function's header and its body of about n statements.
func (g *generator) function(t *typ, n int) string {
	defer g.enter()()
	g.labels, g.results, g.risk, g.wild = nil, t.results, false, false
	params, results := g.define(t.params...), []variable(nil)
	body := []string{"if spent() " + braces(g.returning(0))}
	if g.oneIn(2) {
		results = g.define(t.results...)
	}
	if !g.oneIn(3) {
		body = append(body, recovering)
	}
	body = append(body, g.show(params...), g.statements(n))
	if len(results) > 0 && g.oneIn(2) {
		body = append(body, "return")
	} else if g.risk = g.oneIn(3); len(t.results) > 0 {
		body = append(body, g.returning(2))
	}
	return t.header(params, results) + braces(body...)
}

func (g *generator) returning(depth int) string { return "return " + g.operands(g.results, depth) }

// funcValue returns a function literal or a method value.
func (g *generator) funcValue(t *typ, depth int) string {
	if m := pick(g, g.methods); m.typ == t && g.oneIn(2) {
		return g.expr(pick(g, g.shapes), 0) + "." + m.name
	}
	if depth > 0 && g.budget > 0 {
		return "(func" + g.function(t, 2) + ")"
	}
	// This one calls nothing of the program's, so it needs no fuel and can initialize a global.
	defer g.enter()()
	g.results, g.risk = t.results, false
	return sprintf("(func%s { %s })", t.header(g.define(t.params...), nil), g.returning(0))
}

// declareMethods declares Shape and its implementations: the named scalars, and a struct with pointer receivers.
func (g *generator) declareMethods() {
	g.methods = []variable{{name: "M", typ: g.typeOf(function)}, {name: "N", typ: g.signature(6, 3)}}
	g.declare("type Shape interface %s", braces(each(g.methods, func(m variable) string { return m.name + m.typ.header(nil, nil) })...))
	box := &typ{kind: structure, name: "Box", fields: []*typ{g.typeOf(scalar), g.typeOf(scalar)}}
	g.declare("type Box struct { f0 %s; f1 %s }", box.fields[0], box.fields[1])
	g.shapes = append(g.shapes, &typ{kind: pointer, name: "*Box", elem: box})
	for _, t := range g.shapes {
		for _, m := range g.methods {
			g.scope, g.budget = scope{}, 2
			g.declare("func (%s %s) %s%s", names(g.define(t)), t, m.name, g.function(m.typ, 2))
		}
	}
}

// declareStep declares a function of a random signature, and one for main to call that calls it.
func (g *generator) declareStep(loopFree bool) string {
	f, step := variable{name: g.name("f"), typ: g.signature(12, 4)}, g.name("step")
	if !loopFree { // It may call itself.
		g.functions = append(g.functions, f)
	}
	g.scope, g.budget = scope{loopFree: loopFree}, 12
	g.declare("func %s%s", f.name, g.function(f.typ, 9))
	if loopFree {
		g.functions = append(g.functions, f)
	}
	g.scope, g.budget = scope{loopFree: loopFree}, 10
	g.declare("func %s() %s", step, braces(recovering, g.keep(g.call(f), f.typ.results...), g.statements(8)))
	return step
}

// callee picks something to call. The call takes the statement's risk, as the callee may be nil.
func (g *generator) callee() variable {
	g.risk = false
	m, f := pick(g, g.methods), pick(g, g.functions)
	closure := pick(g, filter(g.locals, func(v variable) bool { return v.typ.is(function) }))
	switch n := g.IntN(10); {
	case n < 3 && closure.typ != nil:
		return closure
	case n < 6 && f.typ != nil:
		return variable{name: sprintf(g.word("%s %s id(%s)"), f.name), typ: f.typ}
	case n < 8:
		receiver := pick(g, []*typ{g.typeOf(shape), pick(g, g.shapes)})
		return variable{name: g.expr(receiver, 0) + "." + m.name, typ: m.typ}
	case n == 8:
		return pick(g, libraryProcedures)
	}
	t := g.typeOf(function)
	return variable{name: g.expr(t, 0), typ: t}
}

func (g *generator) call(f variable) string {
	params, spread := f.typ.params, ""
	if n := len(params) - 1; f.typ.variadic && g.oneIn(2) {
		params = slices.Concat(params[:n], slices.Repeat([]*typ{params[n].elem}, g.IntN(4)))
	} else if f.typ.variadic {
		spread = "..."
	}
	return sprintf("%s(%s%s)", f.name, g.operands(params, 1), spread)
}

// hazard returns a statement that is likely to panic, in a function of its own that recovers.
func (g *generator) hazard() string {
	defer g.enter()()
	statement := func() string {
		for {
			g.risk, g.wild = true, true
			trial := g.enter()
			s := g.simple()
			risky := !g.risk
			if trial(); risky && s != "" {
				return s
			}
		}
	}
	g.budget--
	if !g.loopFree && g.oneIn(2) {
		return sprintf("try(%s, func() %s)", here, braces(statement()))
	}
	f := variable{name: g.name("hazard"), typ: g.signature(4, 0)}
	g.risk = false
	call := g.call(f)
	g.locals = nil
	g.declare("func %s%s %s", f.name, f.typ.header(g.define(f.typ.params...), nil), braces(recovering, statement()))
	return call
}

func (g *generator) deferral() string {
	if g.oneIn(3) {
		return "defer " + g.call(g.callee())
	}
	defer g.enter()()
	g.labels, g.results = nil, nil
	recovery := pick(g, []string{"", "fmt.Println(" + here + ", recover())"})
	return "defer func() " + braces(recovery, g.statements(2)) + "()"
}
