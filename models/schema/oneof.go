package schema

import (
	"fmt"
	"slices"
)

// A oneOf is written as an anyOf, which is right if no value fits two of its choices.
type oneOf struct {
	within  *rule
	choices []*rule
}

// choicesOf returns each choice together with the plain keywords beside the oneOf.
func (c *compiler) choicesOf(o oneOf) (nodes []*node) {
	plain := *o.within
	c.rules++
	plain.id, plain.all, plain.choices = c.rules, nil, nil
	for _, choice := range o.choices {
		nodes = append(nodes, c.node(&plain, choice))
	}
	return nodes
}

func (c *compiler) checkApart(o oneOf, choices []*node) error {
	for i, a := range choices {
		for j, b := range choices[:i] {
			apart := c.apart(a, b, 3)
			if err := c.spend(1); err != nil {
				return err
			}
			if !apart {
				return fmt.Errorf(`"oneOf" at %s: a value might fit both choice %d and choice %d; write anyOf if that is allowed`, o.within.path, j, i)
			}
		}
	}
	return nil
}

// apart reports whether it is plain, within some levels of objects, that no value fits both nodes.
func (c *compiler) apart(a, b *node, levels int) bool {
	for _, s := range a.shapes {
		for _, t := range b.shapes {
			if c.spend(4+len(s.constants)+len(s.members)*len(t.members)) != nil || !c.shapesApart(s, t, levels) {
				return false
			}
		}
	}
	return true
}

func (c *compiler) shapesApart(s, t *shape, levels int) bool {
	switch {
	case s.kind&t.kind == 0:
		return true
	case s.constants != nil && t.constants != nil:
		for spelling := range s.constants {
			if _, shared := t.constants[spelling]; shared {
				return false
			}
		}
		return true
	case s.kind == objects:
		return levels > 0 && (c.requiresOther(s, t, levels-1) || c.requiresOther(t, s, levels-1))
	case s.kind&numbers != 0:
		return s.interval.and(t.interval).empty()
	}
	both := s.count.and(t.count)
	return s.kind&(texts|arrays) != 0 && both.least > both.most
}

// requiresOther reports whether s requires a member with a value that t does not allow it.
func (c *compiler) requiresOther(s, t *shape, levels int) bool {
	return slices.ContainsFunc(s.members, func(m member) bool {
		other := t.rest
		if i := slices.IndexFunc(t.members, func(n member) bool { return n.name == m.name }); i >= 0 {
			other = t.members[i].value
		}
		return m.required && c.apart(m.value, other, levels)
	})
}
