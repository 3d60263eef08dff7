package schema

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
)

// A node is the values that satisfy several rules at once, as a union of shapes.
// Once compiling is finished each shape has a value, so a text that has begun one can be ended.
type node struct {
	rules  []*rule
	shapes []*shape
	filled bool // some value is known to fit
}

// A shape is values of one type, with no choice left in it.
type shape struct {
	kind      kind
	constants map[string]any // nil allows any
	spellings []string       // of those that fit, in order

	interval interval
	numeral  *numeral

	patterns []string
	language *language
	count    span // of characters or items

	prefix  []*node
	members []member
	rest    *node // further items, or the values of further members
	names   *node // of further members, or nil if none is written
}

type member struct {
	name, spelling string
	value          *node
	required       bool
}

func (s *shape) item(i int) *node {
	if i < len(s.prefix) {
		return s.prefix[i]
	}
	return s.rest
}

type compiler struct {
	document  any
	read      map[*object]*rule
	rules     int // how many there are
	exclusive []oneOf
	nodes     []*node
	nodeOf    map[string]*node
	automata  map[string]*automaton
	spent     int
}

func newCompiler(document any) *compiler {
	return &compiler{document: document, read: map[*object]*rule{}, nodeOf: map[string]*node{}, automata: map[string]*automaton{}}
}

// budget bounds both the memory and the time of compiling: a step of work counts as a byte.
const budget = 32 << 20

var errTooComplex = refusal{errors.New("it is too complex: simplify its patterns, lengths, or nested allOf, anyOf and oneOf")}

func (c *compiler) spend(bytes int) error {
	if c.spent += bytes; c.spent > budget {
		return errTooComplex
	}
	return nil
}

// node returns the node of some rules, which finish gives its shapes. There is one for each set, so recursion ends.
func (c *compiler) node(rules ...*rule) *node {
	rules = slices.DeleteFunc(rules, func(r *rule) bool { return r == nil })
	ids := make([]int, len(rules))
	for i, r := range rules {
		ids[i] = r.id
	}
	slices.Sort(ids)
	key := fmt.Sprint(slices.Compact(ids))
	if c.spent += 100 + 20*len(rules); c.nodeOf[key] == nil {
		c.nodeOf[key] = &node{rules: rules}
		c.nodes = append(c.nodes, c.nodeOf[key])
	}
	return c.nodeOf[key]
}

func (c *compiler) finish() error {
	finished := map[*rule]bool{}
	for _, r := range slices.SortedFunc(maps.Values(c.read), func(a, b *rule) int { return a.id - b.id }) {
		if err := checkLoops(r, finished); err != nil {
			return err
		}
	}
	choices := make([][]*node, len(c.exclusive))
	for i, o := range c.exclusive {
		choices[i] = c.choicesOf(o)
	}
	for i := 0; i < len(c.nodes); i++ { // which grows
		if err := c.expand(c.nodes[i], nil, c.nodes[i].rules, nil, new(int)); err != nil {
			return err
		}
	}
	for i, o := range c.exclusive {
		if err := c.checkApart(o, choices[i]); err != nil {
			return err
		}
	}
	for _, n := range c.nodes {
		for _, s := range n.shapes {
			if err := c.prepare(s); err != nil {
				return err
			}
		}
	}
	return c.prune()
}

// expand multiplies out the choices: it adds the shapes of each way to satisfy the rules taken and pending, and one of each open list.
func (c *compiler) expand(n *node, taken, pending []*rule, open [][]*rule, ways *int) error {
	taken, open, pending = slices.Clone(taken), slices.Clone(open), slices.Clone(pending)
	kinds := anything
	for i := 0; i < len(pending); i++ {
		r := pending[i]
		if err := c.spend(20 + 8*len(taken) + 8*len(r.all)); err != nil {
			return err
		}
		if !slices.Contains(taken, r) {
			taken, pending, open = append(taken, r), append(pending, r.all...), append(open, r.choices...)
		}
	}
	for _, r := range taken {
		kinds &= r.kinds
	}
	switch {
	case kinds == 0:
		return nil
	case len(open) > 0:
		for _, choice := range open[0] {
			if err := c.expand(n, taken, []*rule{choice}, open[1:], ways); err != nil {
				return err
			}
		}
		return nil
	case *ways == MaxChoices:
		return fmt.Errorf("the value at %s has more than %d choices", taken[0].path, MaxChoices)
	}
	*ways++
	for _, k := range []kind{objects, arrays, texts, numbers, booleans, nulls} {
		if k&kinds != 0 {
			n.shapes = append(n.shapes, c.merge(k&kinds, taken))
		}
	}
	return c.spend(0)
}

// checkLoops refuses a rule that refers to itself for the same value, which no validator can follow to its end.
func checkLoops(r *rule, finished map[*rule]bool) error {
	if done, seen := finished[r]; done {
		return nil
	} else if seen {
		return fmt.Errorf(`"$ref" leads from %s back to itself, with no object or array between`, r.path)
	}
	finished[r] = false
	for _, next := range append(slices.Concat(r.choices...), r.all...) {
		if err := checkLoops(next, finished); err != nil {
			return err
		}
	}
	finished[r] = true
	return nil
}

// merge returns the values of one type that satisfy the rules' own keywords.
func (c *compiler) merge(k kind, rules []*rule) *shape {
	s := &shape{kind: k, count: span{0, unlimited}}
	c.spent += 300
	switch k {
	case objects:
		c.mergeObjects(s, rules)
		return s
	case arrays:
		c.mergeArrays(s, rules)
		return s
	case booleans:
		s.constants = map[string]any{"true": true, "false": false}
	case nulls:
		s.constants = map[string]any{"null": nil}
	}
	for _, r := range rules {
		s.interval, s.count, s.patterns = s.interval.and(r.interval), s.count.and(r.length), append(s.patterns, r.patterns...)
		if c.spent += 50 * len(r.constants); r.constants == nil {
			continue
		}
		if s.constants == nil {
			s.constants = maps.Clone(r.constants)
		}
		maps.DeleteFunc(s.constants, func(spelling string, v any) bool {
			_, shared := r.constants[spelling]
			return !shared || kindOf(v)&k == 0
		})
	}
	return s
}

// below returns the node of one part of a value, given each rule's rule for that part.
func (c *compiler) below(rules []*rule, part func(*rule) *rule) *node {
	parts := make([]*rule, len(rules))
	for i, r := range rules {
		parts[i] = part(r)
	}
	c.spent += len(rules)
	return c.node(parts...)
}

func (c *compiler) mergeArrays(s *shape, rules []*rule) {
	for _, r := range rules {
		s.count = s.count.and(r.count)
		for i := len(s.prefix); i < len(r.prefix) && c.spent <= budget; i++ {
			s.prefix = append(s.prefix, c.below(rules, func(r *rule) *rule {
				if i < len(r.prefix) {
					return r.prefix[i]
				}
				return r.items
			}))
		}
	}
	s.rest = c.below(rules, func(r *rule) *rule { return r.items })
}

func (c *compiler) mergeObjects(s *shape, rules []*rule) {
	var listed, required []string
	open := false
	for _, r := range rules {
		listed, required, open = append(listed, r.names...), append(required, r.required...), open || r.additional != nil
	}
	index := map[string]int{}
	for i, name := range append(listed, required...) {
		if c.spent += 50 + len(name); c.spent > budget {
			return
		}
		if _, known := index[name]; !known {
			index[name] = len(s.members)
			value := c.below(rules, func(r *rule) *rule { return cmp.Or(r.properties[name], r.additional) })
			s.members = append(s.members, member{name: name, spelling: spell(name), value: value})
		}
		s.members[index[name]].required = s.members[index[name]].required || i >= len(listed)
	}
	if s.rest = c.below(rules, func(r *rule) *rule { return r.additional }); open || len(listed) == 0 {
		s.names = new(node)
	}
}

// prepare builds what reads a shape's text.
func (c *compiler) prepare(s *shape) (err error) {
	switch {
	case s.kind == texts:
		s.language, err = c.language(s.patterns, s.count)
	case s.kind&numbers != 0:
		s.numeral = newNumeral(s.interval, s.kind == integers)
	case s.names != nil && len(s.rest.shapes) > 0:
		other, err := c.otherThan(s.members)
		s.names.shapes = []*shape{{kind: texts, language: other}}
		return err
	}
	if err != nil {
		return err
	}
	for spelling, v := range s.constants {
		text, isText := v.(string)
		number, isNumber := v.(*big.Rat)
		if c.spent += len(spelling); (!isText || s.language.has(text)) && (!isNumber || s.interval.has(number)) {
			s.spellings = append(s.spellings, spelling)
		}
	}
	slices.Sort(s.spellings)
	return c.spend(0)
}

// prune drops what no value fits, such as an object that requires itself.
func (c *compiler) prune() error {
	for changed := true; changed; {
		changed = false
		for _, n := range slices.Backward(c.nodes) {
			if !n.filled && slices.ContainsFunc(n.shapes, c.fillable) {
				n.filled, changed = true, true
			}
		}
		if err := c.spend(len(c.nodes)); err != nil {
			return err
		}
	}
	for _, n := range c.nodes {
		n.rules, n.shapes = nil, slices.DeleteFunc(n.shapes, func(s *shape) bool { return !c.fillable(s) })
		for _, s := range n.shapes {
			s.members = slices.DeleteFunc(s.members, func(m member) bool { return !m.value.filled })
			if s.kind == arrays {
				s.count.most = s.longest()
			} else if s.kind == objects && !s.rest.filled {
				s.names = nil
			}
		}
	}
	return nil
}

func (c *compiler) fillable(s *shape) bool {
	c.spent += 1 + len(s.members) + len(s.prefix)
	switch {
	case s.constants != nil:
		return len(s.spellings) > 0
	case s.kind == objects:
		return !slices.ContainsFunc(s.members, func(m member) bool { return m.required && !m.value.filled })
	case s.kind == arrays:
		return s.count.least <= s.longest()
	case s.kind == texts:
		return s.language.viable(0, 0)
	}
	return s.numeral.any
}

// longest returns the most items that an array can be given.
func (s *shape) longest() int {
	for i := range len(s.prefix) + 1 {
		if !s.item(i).filled {
			return min(i, s.count.most)
		}
	}
	return s.count.most
}
