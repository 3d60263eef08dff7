package jinja

import (
	"cmp"
	"slices"
)

// An argument is written with a name, with "*" or "**" as its name, or with none.
type argument struct {
	name  string
	value expr
}

type arguments []argument

// arguments parses those of a call, after its opening bracket.
func (p *parser) arguments() (all arguments) {
	p.commas(")", func() {
		name := ""
		if p.atAny("*", "**") {
			name = p.next().text
		} else if t := p.peek(); t.kind == word && p.accept(t.text, "=") {
			name = t.text
		} else if len(all) > 0 && all[len(all)-1].name != "" {
			panic(fail("an argument without a name follows one that has a name or a star"))
		}
		all = append(all, argument{name, p.expression()})
	})
	return all
}

func (all arguments) eval(s *scope) *call {
	c := &call{renderer: s.renderer}
	for _, a := range all {
		switch value := s.eval(a.value); a.name {
		case "":
			c.positional = append(c.positional, value)
		case "*":
			c.positional = append(c.positional, s.items(value)...)
		case "**":
			for name, value := range as[*dict](value).all() {
				c.name(s.text(name), value)
			}
		default:
			c.name(a.name, value)
		}
	}
	return c
}

// A function takes its arguments from the call, in the order of its parameters. Any left over are an error.
type function func(*call) any

// A call holds the arguments that have not been taken yet.
type call struct {
	*renderer
	positional []any
	named      []named
}

type named struct {
	name  string
	value any
}

func (c *call) name(name string, value any) {
	if _, twice := c.takeNamed(name, true); twice {
		panic(fail("the argument %s is given twice", name))
	}
	c.named = append(c.named, named{name, value})
}

func (c *call) invoke(callee any) any {
	if l, ok := callee.(*loop); ok && l.recurse != nil {
		callee = l.recurse
	}
	result := as[function](callee)(c)
	c.done()
	return result
}

func (c *call) done() {
	if len(c.positional) > 0 {
		panic(fail("a call has too many arguments"))
	}
	if len(c.named) > 0 {
		panic(fail("a call has the unexpected argument %s", c.named[0].name))
	}
}

func (c *call) take(name string) (value any, given bool) {
	if len(c.positional) == 0 {
		return c.takeNamed(name, true)
	}
	value, c.positional = c.positional[0], c.positional[1:]
	return value, true
}

func (c *call) takeNamed(name string, wanted bool) (value any, given bool) {
	c.spend(len(c.named), 4+len(name))
	i := slices.IndexFunc(c.named, func(n named) bool { return n.name == name })
	if i < 0 || !wanted {
		return nil, false
	}
	value = c.named[i].value
	c.named = slices.Delete(c.named, i, i+1)
	return value, true
}

func (c *call) need(name string) any {
	value, given := c.take(name)
	if !given {
		panic(fail("a call lacks its argument %s", cmp.Or(name, "without a name")))
	}
	return value
}

func (c *call) optional(name string, otherwise any) any {
	if value, given := c.take(name); given {
		return value
	}
	return otherwise
}

func (c *call) flag(name string) bool { return truth(c.optional(name, false)) }

func (c *call) rest() (all []any) {
	all, c.positional = c.positional, nil
	return all
}

func (c *call) restNamed() *dict {
	d := &dict{}
	for _, n := range c.named {
		d.set(c.renderer, n.name, n.value)
	}
	c.named = nil
	return d
}

// forward takes all the arguments, and returns a function that makes a new call with them each time.
func (c *call) forward() func() *call {
	held := *c
	c.positional, c.named = nil, nil
	return func() *call {
		c.spend(len(held.positional)+len(held.named), stepWork)
		return &call{c.renderer, held.positional, slices.Clone(held.named)}
	}
}
