package engine

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// A cut is the reason of a barrier that stands in place of a value's history. It knows the parameters that a gradient could
// have reached. When they have all been updated none could pass anyway, so the cut of an Assign lapses: a carried state is a constant for the next step.
type cut struct {
	reason  string
	lapses  bool
	trace   *trace // in which the versions count
	reached []reach
	lasting bool // the history ends at a barrier whose parameters are not known
}

// A reach is a parameter at a version.
type reach struct {
	parameter *Var
	version   uint32
}

const (
	cutByAssign = "no gradient passes through Assign, which also fills a KVCache; write x = x.Add(v) or x = x.Put(v, i) where one should, " +
		"and otherwise Detach the value or assign it inside NoGrad"
	cutByJIT = "cannot differentiate through the result of a jitted function; call Backward inside it, or Detach the result"
)

// spent is the reason of a history that has been let go.
var spent = &cut{reason: spentHistory}

func (c *cut) String() string { return c.reason }

// follow adds the parameters at the ends of a history that still have the values that it used.
func (c *cut) follow(ends []*graph.Node) *cut {
	seen := map[*Var]bool{}
	add := func(r reach) {
		if !seen[r.parameter] && r.parameter.versionIn(c.trace) == r.version {
			c.reached, seen[r.parameter] = append(c.reached, r), true
		}
	}
	for _, end := range ends {
		switch ref := end.Ref.(type) {
		case *Var:
			add(reach{ref, uint32(end.Bits)})
		case *cut:
			c.lasting = c.lasting || ref.lasting
			for _, r := range ref.reached {
				add(r)
			}
		default:
			c.lasting = true
		}
	}
	return c
}

// cutOf returns the cut of a barrier, or nil.
func cutOf(n *graph.Node) (c *cut) {
	if n.Op == graph.Barrier {
		c, _ = n.Ref.(*cut)
	}
	return c
}

// inside returns the cut that an outside handle has, as a trace counts versions.
func (c *cut) inside(t *trace) *cut {
	if c == spent {
		return c
	}
	inner := &cut{reason: c.reason, lapses: c.lapses, trace: t, lasting: c.lasting}
	for _, r := range c.reached {
		if r.parameter.version.Load() == r.version {
			inner.reached = append(inner.reached, reach{r.parameter, 0})
		}
	}
	return inner
}

// cutOff returns value such that differentiating it is an error for as long as a gradient could pass to the history of source.
func cutOff(value, source *graph.Node) *graph.Node {
	if !source.Tracked || !value.DType.IsFloat() {
		return value
	}
	c := (&cut{reason: cutByAssign, lapses: true, trace: currentTrace()}).follow(endsOf(source))
	if c.lapsed() {
		return value
	}
	if c.trace != nil {
		value = c.trace.Lift(value)
	}
	return value.Barrier(c)
}

func (c *cut) lapsed() bool {
	return c.lapses && !c.lasting && !slices.ContainsFunc(c.reached, func(r reach) bool { return r.parameter.versionIn(c.trace) == r.version })
}

// unlessLapsed returns n, or its bare value if it is the barrier of a cut that has lapsed.
func unlessLapsed(n *graph.Node) *graph.Node {
	if n != nil && n.Op == graph.Barrier && (n.Origin == nil || currentTrace().owns(n)) {
		if c := cutOf(n); c != nil && c.lapsed() {
			return n.Src[0]
		}
	}
	return n
}

// A border is what a capture keeps of the history of a value that it hands out: the slots of the parameters in it.
type border struct {
	slots   []int
	lasting bool
}

func (t *trace) borderOf(n *graph.Node) *border {
	c, b := (&cut{trace: t}).follow(n.Ends()), new(border)
	for _, r := range c.reached {
		if slot, known := t.find(r.parameter); known {
			b.slots = append(b.slots, slot)
		} else if t.isOutside(r.parameter) {
			c.lasting = true
		}
	}
	b.lasting = c.lasting
	return b
}

// cut returns the cut at the border, after a replay has made its updates.
func (b *border) cut(reason string, handle func(slot int) *Var) *cut {
	c := &cut{reason: reason, lapses: reason == cutByAssign, lasting: b.lasting, reached: make([]reach, len(b.slots))}
	for i, slot := range b.slots {
		c.reached[i] = reach{handle(slot), handle(slot).version.Load()}
	}
	return c
}
