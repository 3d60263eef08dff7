package jinja

import "slices"

func (p *parser) template() *block {
	p.open(false)
	p.block.body = p.statements()
	return p.block
}

// body parses the end of a tag, and the statements after it. It stops at the name of one of some tags.
func (p *parser) body(tags ...string) stmt {
	p.accept(":")
	p.expect("%}")
	return p.statements(tags...)
}

func (p *parser) statements(tags ...string) stmt {
	defer p.nest()()
	var all []stmt
	var lines []int
	run := func(s *scope) flow {
		for i, st := range all {
			s.line = lines[i]
			s.spend(1, stepWork)
			if how := st(s); how != onward {
				return how
			}
		}
		return onward
	}
	for {
		var st stmt
		t := p.next()
		switch {
		case t.kind == endOfSource && tags != nil:
			panic(p.unexpected(tags[0]))
		case t.kind == endOfSource, t.kind == symbol && t.text == "{%" && p.atAny(tags...):
			return run
		case t.kind == plainText && t.text == "":
			continue
		case t.kind == plainText:
			st = output(constant(t.text))
		case t.text == "{{":
			st = output(p.tuple(p.expression))
			p.expect("}}")
		default:
			st = p.statement(p.word())
			p.expect("%}")
		}
		all, lines = append(all, st), append(lines, t.line)
	}
}

func output(all ...expr) stmt {
	return func(s *scope) flow {
		for _, e := range all {
			s.write(s.str(s.eval(e)))
		}
		return onward
	}
}

func (p *parser) statement(tag string) stmt {
	switch tag {
	case "if":
		return p.ifStatement()
	case "for":
		return p.forStatement()
	case "set":
		return p.set()
	case "with":
		return p.with()
	case "macro":
		return p.macroStatement()
	case "call":
		return p.callStatement()
	case "filter":
		return p.captured(p.filters(p.filter()), "endfilter", func(s *scope, text any) { s.write(s.text(text)) })
	case "generation": // it marks the assistant's words for training
		p.open(false)
		b := p.end("endgeneration")
		p.next()
		return func(s *scope) flow { return b.run(s, nil) }
	case "break", "continue":
		if !p.block.inLoop {
			panic(fail("%s is outside a loop", tag))
		}
		how := map[string]flow{"break": breaking, "continue": continuing}[tag]
		return func(*scope) flow { return how }
	case "print":
		all, _ := p.several(p.expression)
		return output(all...)
	}
	panic(unsupported("the tag %q here", tag))
}

func (p *parser) ifStatement() stmt {
	var tests []expr
	var bodies []stmt
	p.block.ifs++
	for tag := "if"; tag != "endif"; tag = p.word() {
		if tag == "else" {
			tests, bodies = append(tests, constant(true)), append(bodies, p.body("endif"))
		} else {
			tests = append(tests, p.tuple(p.or))
			bodies = append(bodies, p.body("endif", "elif", "else"))
		}
	}
	p.block.ifs--
	return func(s *scope) flow {
		for i, test := range tests {
			if truth(s.eval(test)) {
				s.enter()
				defer s.leave()
				return bodies[i](s)
			}
		}
		return onward
	}
}

// A target is what a value is assigned to: a name, an attribute of a namespace, or several targets.
type target struct {
	names  []string
	assign func(*scope, any)
}

func (p *parser) target() target {
	defer p.nest()()
	parts := []target{p.oneTarget()}
	if !p.at(",") {
		return parts[0]
	}
	for p.accept(",") && !p.atAny("in", "=", ")") {
		parts = append(parts, p.oneTarget())
	}
	var names []string
	for _, part := range parts {
		names = append(names, part.names...)
	}
	return target{names, func(s *scope, value any) {
		values := s.items(value)
		if len(values) != len(parts) {
			panic(fail("cannot unpack %d values into %d names", len(values), len(parts)))
		}
		for i, part := range parts {
			part.assign(s, values[i])
		}
	}}
}

func (p *parser) oneTarget() target {
	if p.accept("(") {
		t := p.target()
		p.expect(")")
		return t
	}
	name := p.word()
	if _, is := constants[name]; is {
		panic(fail("%s cannot be set", name))
	}
	if !p.accept(".") {
		return target{[]string{name}, func(s *scope, value any) { s.names[name] = value }}
	}
	owner, attribute := p.read(name), p.word()
	return target{nil, func(s *scope, value any) {
		ns, ok := s.eval(owner).(*namespace)
		if !ok {
			panic(fail("%s is no namespace, so %s.%s cannot be set", name, name, attribute))
		}
		ns.set(s.renderer, attribute, value)
	}}
}

func (p *parser) set() stmt {
	to := p.target()
	if !p.accept("=") {
		p.sets(to.names...)
		return p.captured(p.filters(), "endset", to.assign)
	}
	value := p.tuple(p.expression)
	p.sets(to.names...)
	return func(s *scope) flow {
		to.assign(s, s.eval(value))
		return onward
	}
}

// filters parses the filters that follow those given.
func (p *parser) filters(all ...suffix) []suffix {
	for p.accept("|") {
		all = append(all, p.filter())
	}
	return all
}

// captured parses a block whose text goes through filters, and then to use.
func (p *parser) captured(filters []suffix, end string, use func(*scope, any)) stmt {
	p.open(p.block.inLoop)
	b := p.end(end)
	p.next()
	return func(s *scope) flow {
		var inner *scope
		text, how := b.text(s, func(s *scope) { inner = s })
		if how == onward {
			var value any = text
			for _, filter := range filters {
				value = filter(inner, value)
			}
			use(s, value)
		}
		return how
	}
}

func (p *parser) with() stmt {
	var targets []target
	var values []expr
	for more := !p.at("%}"); more; more = p.accept(",") {
		targets = append(targets, p.target())
		p.expect("=")
		values = append(values, p.expression())
	}
	var names []string
	for _, t := range targets {
		names = append(names, t.names...)
	}
	p.open(p.block.inLoop, names...)
	b := p.end("endwith")
	p.next()
	return func(outer *scope) flow {
		return b.run(outer, func(s *scope) {
			for i, value := range outer.evalAll(values) {
				targets[i].assign(s, value)
			}
		})
	}
}

func (p *parser) forStatement() stmt {
	f := &forLoop{target: p.target()}
	if slices.Contains(f.target.names, "loop") {
		panic(fail("loop cannot be set by a loop"))
	}
	p.expect("in")
	over := p.tuple(p.or)
	if p.accept("if") {
		p.open(false, f.target.names...)
		f.test, p.block = p.expression(), p.block.outer
	}
	f.recursive = p.accept("recursive")
	p.fors++
	p.open(true, append(f.target.names, "loop")...)
	if f.body = p.end("endfor", "else"); p.word() == "else" {
		p.open(p.block.inLoop && !f.recursive)
		f.otherwise = p.end("endfor")
		p.next()
	}
	p.fors--
	return func(s *scope) flow { return f.run(s, s.eval(over), 0) }
}
