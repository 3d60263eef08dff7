package pattern

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

// A rule gives the length of an op's result: (times * the sum of some groups + plus) / over, rounded down.
type rule struct {
	from              []*group
	times, plus, over int
}

// narrowings is how often the ranges are narrowed before an axis that could get too short ends the attempt.
const narrowings = 4

// Find returns the pattern of some samples, each of which is the numbers of a graph of one key, or nil if it finds none.
// The last sample is that of the nodes, which come after their sources.
func Find(nodes []*graph.Node, samples [][]int) *Pattern {
	p := &Pattern{numbers: samples[len(samples)-1]}
	p.groups = make([]*group, len(p.numbers))
	groups := p.gather(nodes, samples)
	for narrowing := range narrowings {
		if p.solve(groups, narrowing) {
			return p
		}
	}
	return nil
}

// gather sorts the numbers that vary into groups, and returns those that are sizes, with their rules.
func (p *Pattern) gather(nodes []*graph.Node, samples [][]int) (groups []*group) {
	byName, shapes := map[string]*group{}, map[*graph.Node]int{}
	add := func(at int, g group) {
		for _, sample := range samples {
			g.samples = append(g.samples, sample[at])
		}
		if slices.Min(g.samples) == slices.Max(g.samples) {
			return
		}
		name := fmt.Sprint(g.samples, g.role == constant, g.dtype, g.device)
		if byName[name] == nil {
			if g.place, byName[name] = at, &g; g.role == constant {
				p.values = append(p.values, &g)
			} else {
				groups = append(groups, &g)
			}
		}
		p.groups[at], byName[name].role = byName[name], max(byName[name].role, g.role)
	}
	for n, at := range places(nodes) {
		if at < 0 {
			shapes[n] = shapes[n.Src[0]]
			continue
		}
		for axis, count := range n.Shape {
			add(at+axis, group{role: length, padded: n.Op == graph.Pad})
			p.longest = max(p.longest, count)
		}
		if shapes[n] = at; hasOffset(n) {
			add(at+len(n.Shape), group{role: offset})
		} else if n.Op == graph.Const {
			add(at+len(n.Shape), group{role: constant, dtype: n.DType, device: n.Device})
		}
		p.noteRules(n, shapes)
	}
	return groups
}

// noteRules gives each length that an op changes its rule.
func (p *Pattern) noteRules(n *graph.Node, shapes map[*graph.Node]int) {
	note := func(axis int, r rule, sources ...*graph.Node) {
		for _, src := range sources {
			if from := p.groups[shapes[src]+axis]; from != nil {
				r.from = append(r.from, from)
			} else {
				r.plus += src.Shape[axis]
			}
		}
		p.groups[shapes[n]+axis].adopt(r)
	}
	growth := func(axis, times int) rule {
		return rule{times: times, plus: n.Shape[axis] - times*n.Src[0].Shape[axis], over: 1}
	}
	switch {
	case n.Op == graph.Conv:
		for i, s := range n.Slides() {
			note(2+i, rule{times: 1, plus: s.Before + s.After - s.Span() + s.Stride, over: s.Stride}, n.Src[0])
		}
	case n.Op == graph.ConvTranspose:
		for i, s := range n.Slides() {
			note(2+i, growth(2+i, s.Stride), n.Src[0])
		}
	case n.Op == graph.Window:
		note(n.Ints[0], rule{times: 1, plus: n.Ints[1] - (n.Shape[len(n.Shape)-1]-1)*n.Ints[2] - 1, over: n.Ints[1]}, n.Src[0])
	case n.Op == graph.Concat:
		note(n.Ints[0], rule{times: 1, over: 1}, n.Src...)
	case n.Op == graph.Slice && max(n.Ints[2], -n.Ints[2]) > 1:
		step := max(n.Ints[2], -n.Ints[2])
		note(n.Ints[0], rule{times: 1, plus: step - 1 - n.Ints[1], over: step}, n.Src[0])
	case hasOffset(n):
		note(n.Ints[0], growth(n.Ints[0], 1), n.Src[0])
	}
}

// adopt gives g, which may be nil, a rule that holds for its samples. The first op to make a length has the say, so no rules form a cycle.
func (g *group) adopt(r rule) {
	if g == nil || g.rule != nil || g.used || r.from == nil || slices.Contains(r.from, g) {
		return
	}
	if g.holds(func(sample int) int {
		sum := r.plus
		for _, from := range r.from {
			sum += r.times * from.samples[sample]
		}
		return sum / r.over
	}) {
		g.rule = &r
		for _, from := range r.from {
			from.used = true
		}
	}
}

func (g *group) holds(value func(sample int) int) bool {
	for i, x := range g.samples {
		if value(i) != x {
			return false
		}
	}
	return true
}

func (g *group) typical() int { return g.samples[len(g.samples)-1] }

// solve gives each group its size, and reports whether every axis is sure to have two elements or more.
func (p *Pattern) solve(groups []*group, narrowing int) bool {
	waiting := slices.Clone(groups)
	slices.SortStableFunc(waiting, func(a, b *group) int {
		return cmp.Or(cmp.Compare(b.role, a.role), cmp.Compare(a.typical(), b.typical()))
	})
	for _, g := range waiting {
		g.known = false
	}
	var known []*group
	p.symbols = nil
	for len(waiting) > 0 {
		i := slices.IndexFunc(waiting, func(g *group) bool { return g.follow(known) })
		if i < 0 {
			i = max(slices.IndexFunc(waiting, func(g *group) bool { return g.rule == nil && g.role == length && !g.isMultiple(waiting) }),
				slices.IndexFunc(waiting, func(g *group) bool { return g.rule == nil }))
			p.addSymbol(waiting[i], narrowing)
		}
		g := waiting[i]
		if g.role == length && g.size.Least() < 2 {
			return false
		}
		g.known, known, waiting = true, append(known, g), slices.Delete(waiting, i, i+1)
	}
	return true
}

// addSymbol makes a group a symbol. A length gets a range for which one choice of tiles is good, and which has room for a vector if it has.
func (p *Pattern) addSymbol(g *group, narrowing int) {
	floor := func(n int) int { return 1 << bits.Len(uint(n)) / 2 }
	x := g.typical()
	least, most := max(2, floor(x/3)), 4*floor(x-1)
	if !g.padded {
		least = max(least, min(floor(x), 16))
	}
	if g.role == offset {
		least, most = 0, 4*max(p.longest, x, -x)
		if g.shift = 0; slices.Min(g.samples) < 0 {
			least, g.shift = -most, most
		}
	} else {
		least, most = x-(x-least)>>narrowing, x+(most-x)>>narrowing
	}
	g.size = size.NewSymbol(len(p.symbols), least+g.shift, x+g.shift, max(most, least+1)+g.shift).Plus(-g.shift)
	p.symbols = append(p.symbols, g)
}

// isMultiple reports whether g is always the same multiple of another group.
func (g *group) isMultiple(others []*group) bool {
	return slices.ContainsFunc(others, func(other *group) bool { return other != g && other.role == length && g.times(other) > 1 })
}

// times returns how many times g is the product of some lengths, or 0 if that varies.
func (g *group) times(factors ...*group) int {
	product := func(sample int) int {
		x := 1
		for _, f := range factors {
			x *= f.samples[sample]
		}
		return x
	}
	if first := product(0); first > 0 && g.holds(func(sample int) int { return g.samples[0] / first * product(sample) }) {
		return g.samples[0] / first
	}
	return 0
}

// follow gives g its size if that follows from what is known: by its rule, as a multiple of up to three lengths, or as one that is shifted or mirrored.
func (g *group) follow(known []*group) bool {
	if r := g.rule; r != nil {
		g.size = size.Of(r.plus)
		for _, from := range r.from {
			g.size = g.size.Add(from.size.Times(r.times))
		}
		g.size = g.size.Div(r.over)
		return !slices.ContainsFunc(r.from, func(from *group) bool { return !from.known })
	}
	for count := 1; count <= 3; count++ {
		if g.followProduct(known, nil, count) {
			return true
		}
	}
	for _, other := range known {
		for _, sign := range []int{1, -1} {
			// A length that falls as another rises is better off with a range of its own.
			shift := g.samples[0] - sign*other.samples[0]
			if (sign == 1 || g.role == offset) && g.holds(func(sample int) int { return sign*other.samples[sample] + shift }) {
				g.size = other.size.Times(sign).Plus(shift)
				return true
			}
		}
	}
	return false
}

func (g *group) followProduct(known, chosen []*group, count int) bool {
	if len(chosen) == count {
		g.size = size.Of(g.times(chosen...))
		for _, f := range chosen {
			g.size = g.size.Mul(f.size)
		}
		return !g.size.Is(0)
	}
	for i, f := range known {
		if f.role == length && g.typical()%f.typical() == 0 && g.followProduct(known[i:], append(chosen, f), count) {
			return true
		}
	}
	return false
}
