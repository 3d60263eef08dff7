package jinja

import "slices"

type macro struct {
	parameters []string
	defaults   []expr // nil for a parameter that has none
	body       *block

	// A macro takes further arguments, and the body of a call block, only if it reads these names.
	varargs, kwargs, caller bool
}

// signature parses a macro's parameters, if it has any, and begins its block.
func (p *parser) signature() *macro {
	m := &macro{}
	p.open(false)
	if !p.accept("(") {
		return m
	}
	p.commas(")", func() {
		name := p.word()
		if slices.Contains([]string{"varargs", "kwargs", "caller"}, name) {
			panic(unsupported("a parameter named %s", name))
		}
		var otherwise expr
		if p.accept("=") {
			otherwise = p.expression()
		} else if n := len(m.defaults); n > 0 && m.defaults[n-1] != nil {
			panic(fail("the parameter %s needs a default, as the one before it has one", name))
		}
		p.block.mentioned[name] = true
		m.parameters, m.defaults = append(m.parameters, name), append(m.defaults, otherwise)
	})
	return m
}

func (p *parser) macroBody(m *macro, end string) {
	varargs, kwargs, caller := p.reads["varargs"], p.reads["kwargs"], p.reads["caller"]
	m.body = p.end(end)
	p.next()
	m.varargs, m.kwargs, m.caller = p.reads["varargs"] > varargs, p.reads["kwargs"] > kwargs, p.reads["caller"] > caller
}

func (p *parser) macroStatement() stmt {
	name := p.word()
	if p.sets(name); !p.at("(") {
		panic(p.unexpected(`"("`))
	}
	m := p.signature()
	p.macroBody(m, "endmacro")
	return func(s *scope) flow {
		s.names[name] = m.within(s)
		return onward
	}
}

func (p *parser) callStatement() stmt {
	m := p.signature()
	inner := p.block
	p.block = inner.outer // the call is outside the block that follows it
	callee := p.read(p.word())
	p.expect("(")
	args := p.arguments()
	p.block = inner
	p.macroBody(m, "endcall")
	return func(s *scope) flow {
		f, c := s.eval(callee), args.eval(s)
		c.name("caller", m.within(s))
		s.write(s.text(c.invoke(f)))
		return onward
	}
}

// within returns the macro as a function that sees the names of the scope where it is defined.
func (m *macro) within(outer *scope) function {
	return func(c *call) any {
		if outer.ended {
			panic(unsupported("calling a macro after the block that defines it has ended"))
		}
		line := c.line
		text, _ := m.body.text(outer, func(s *scope) { m.bind(s, c) })
		c.line = line
		return text
	}
}

func (m *macro) bind(s *scope, c *call) {
	s.spend(len(m.parameters), stepWork)
	var absent []int
	for i, name := range m.parameters {
		value, given := c.take(name)
		if !given {
			value, absent = undefinedName(name), append(absent, i)
		}
		s.names[name] = value
	}
	if m.varargs {
		s.names["varargs"] = tuple(c.rest())
	}
	if caller, given := c.takeNamed("caller", m.caller); given {
		s.names["caller"] = caller
	} else if m.caller {
		s.names["caller"] = undefinedName("caller")
	}
	if m.kwargs {
		s.names["kwargs"] = c.restNamed()
	}
	for _, i := range absent {
		if m.defaults[i] != nil {
			s.names[m.parameters[i]] = s.eval(m.defaults[i])
		}
	}
}
