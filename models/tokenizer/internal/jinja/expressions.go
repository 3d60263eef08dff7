package jinja

import "strings"

var constants = map[string]any{"true": true, "True": true, "false": false, "False": false, "none": nil, "None": nil}

func constant(value any) expr { return func(*scope) any { return value } }

// several parses items with commas between them, and reports whether it met one.
func (p *parser) several(item func() expr) (all []expr, comma bool) {
	all = []expr{item()}
	for p.accept(",") {
		if comma = true; p.atAny("}}", "%}", ")") {
			break
		}
		all = append(all, item())
	}
	return all, comma
}

// tuple parses an item, or a tuple of them without brackets.
func (p *parser) tuple(item func() expr) expr {
	all, comma := p.several(item)
	if !comma {
		return all[0]
	}
	return func(s *scope) any { return tuple(s.evalAll(all)) }
}

// expression is the first of the functions that each parse the operands of the one before.
func (p *parser) expression() expr {
	defer p.nest()()
	e := p.or()
	for p.accept("if") {
		then, test, otherwise := e, p.or(), constant(undefined{"an if without an else has no value"})
		if p.accept("else") {
			otherwise = p.expression()
		}
		e = func(s *scope) any {
			if truth(s.eval(test)) {
				return s.eval(then)
			}
			return s.eval(otherwise)
		}
	}
	return e
}

func (p *parser) or() expr  { return p.logical("or", p.and) }
func (p *parser) and() expr { return p.logical("and", p.not) }

func (p *parser) logical(operator string, operand func() expr) expr {
	e := operand()
	for p.accept(operator) {
		left, right := e, operand()
		e = func(s *scope) any {
			if value := s.eval(left); truth(value) == (operator == "or") {
				return value
			}
			return s.eval(right)
		}
	}
	return e
}

func (p *parser) not() expr {
	if !p.accept("not") {
		return p.comparison()
	}
	defer p.nest()()
	e := p.not()
	return func(s *scope) any { return !truth(s.eval(e)) }
}

func (p *parser) comparison() expr {
	first := p.sum()
	var operators []string
	var operands []expr
	for {
		if p.accept("not", "in") {
			operators = append(operators, "not in")
		} else if p.atAny("==", "!=", "<", "<=", ">", ">=", "in") {
			operators = append(operators, p.next().text)
		} else {
			break
		}
		operands = append(operands, p.sum())
	}
	if operators == nil {
		return first
	}
	return func(s *scope) any {
		left := s.eval(first)
		for i, operator := range operators {
			right := s.eval(operands[i])
			if !s.holds(left, operator, right) {
				return false
			}
			left = right
		}
		return true
	}
}

func (p *parser) sum() expr     { return p.binary(p.concat, "+", "-") }
func (p *parser) concat() expr  { return p.binary(p.product, "~") }
func (p *parser) product() expr { return p.binary(p.power, "*", "/", "//", "%") }
func (p *parser) power() expr   { return p.binary(p.filtered, "**") }

func (p *parser) binary(operand func() expr, operators ...string) expr {
	e := operand()
	for p.atAny(operators...) {
		left, operator, right := e, p.next().text, operand()
		e = func(s *scope) any { return s.operate(s.eval(left), operator, s.eval(right)) }
	}
	return e
}

// A suffix is what follows a value and makes another of it: a filter, a test, an index or a call.
type suffix func(s *scope, value any) any

func (after suffix) of(e expr) expr { return func(s *scope) any { return after(s, s.eval(e)) } }

func (p *parser) filtered() expr {
	for e := p.signed(); ; {
		switch {
		case p.accept("|"):
			e = p.filter().of(e)
		case p.accept("is"):
			e = p.test().of(e)
		default:
			return e
		}
	}
}

func (p *parser) filter() suffix {
	name, args := p.word(), arguments{}
	if p.accept("(") {
		args = p.arguments()
	}
	return func(s *scope, value any) any { return args.eval(s).filter(name, value) }
}

func (p *parser) test() suffix {
	negated, name, args := p.accept("not"), p.word(), arguments{}
	if k := p.peek().kind; p.accept("(") {
		args = p.arguments()
	} else if k == literal || p.atAny("[", "{") || k == word && !p.atAny("else", "or", "and") {
		args = arguments{{value: p.postfix()}}
	}
	return func(s *scope, value any) any { return args.eval(s).test(name, value) != negated }
}

func (p *parser) signed() expr {
	if !p.atAny("-", "+") {
		return p.postfix()
	}
	defer p.nest()()
	sign, e := map[string]int{"-": -1, "+": 1}[p.next().text], p.signed()
	return func(s *scope) any { return arithmetic(sign, "*", s.eval(e)) }
}

func (p *parser) postfix() expr {
	for e := p.primary(); ; {
		switch {
		case p.accept("."):
			e = p.dot().of(e)
		case p.accept("["):
			e = p.subscript().of(e)
		case p.accept("("):
			args := p.arguments()
			e = suffix(func(s *scope, f any) any { return args.eval(s).invoke(f) }).of(e)
		default:
			return e
		}
	}
}

func (p *parser) dot() suffix {
	if index, ok := p.peek().value.(int); ok {
		p.next()
		return func(s *scope, value any) any { return s.index(value, index) }
	}
	name := p.word()
	return func(s *scope, value any) any { return s.dot(value, name) }
}

func (p *parser) subscript() suffix {
	bounds, colons := []expr{constant(nil), constant(nil), constant(nil)}, 0
	for ; ; colons++ {
		if !p.at(":") && (colons == 0 || !p.at("]")) {
			bounds[colons] = p.expression()
		}
		if colons == 2 || !p.accept(":") {
			break
		}
	}
	if p.expect("]"); colons == 0 {
		return func(s *scope, value any) any { return s.index(value, s.eval(bounds[0])) }
	}
	return func(s *scope, value any) any {
		return s.slice(value, s.eval(bounds[0]), s.eval(bounds[1]), s.eval(bounds[2]))
	}
}

func (p *parser) primary() expr {
	var all []expr
	switch t := p.peek(); {
	case t.kind == word:
		if value, ok := constants[p.next().text]; ok {
			return constant(value)
		}
		return p.read(t.text)
	case is[string](t.value):
		var joined strings.Builder
		for is[string](p.peek().value) {
			joined.WriteString(p.next().value.(string))
		}
		return constant(joined.String())
	case t.kind == literal:
		return constant(p.next().value)
	case p.accept("(", ")"):
		return constant(tuple{})
	case p.accept("("):
		e := p.tuple(p.expression)
		p.expect(")")
		return e
	case p.accept("["):
		p.commas("]", func() { all = append(all, p.expression()) })
		return func(s *scope) any { return s.evalAll(all) }
	case p.accept("{"):
		p.commas("}", func() {
			all = append(all, p.expression())
			p.expect(":")
			all = append(all, p.expression())
		})
		return func(s *scope) any {
			d := &dict{}
			for i := 0; i < len(all); i += 2 {
				d.set(s.renderer, s.eval(all[i]), s.eval(all[i+1]))
			}
			return d
		}
	}
	panic(p.unexpected("a value"))
}
