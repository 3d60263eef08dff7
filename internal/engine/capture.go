package engine

import (
	"bytes"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/tinyrepl/tinyrepl/internal/graph"
)

// A capture is a finished trace: the conditions under which it applies, a plan, and where the plan's
// inputs and outputs go. Goroutines share it, and change nothing but its derivation.
type capture struct {
	key      string // of the plan
	plan     *plan  // nil if there is nothing to compute
	failures []graph.Failure

	slots                     []slot
	captured                  map[*Var]bool
	switchesRead, switchesSet map[*Switch]bool
	draws                     int

	sources []source // of each input
	writes  []write
	results []result
	frame   Frame

	derivation atomic.Pointer[derivation]
}

// A source supplies an input: a slot, a random key, or else a constant made by the function.
type source struct {
	slot, draw int // or -1
	constant   binding
	passedOn   bool // it is handed out as it is
}

// A result is a value that a replay hands out.
type result struct {
	target
	form    *graph.Node // its shape, type and device; nil for an absent gradient
	tracked bool
}

type write struct {
	result
	slot      int
	oldInput  int  // the input that the slot's old value is, or -1
	exclusive bool // nothing else gets its buffer
}

// capture ends the trace of a function that returned the given nodes.
func (t *trace) capture(returned []*graph.Node) (*capture, *outline) {
	pending := slices.Clone(returned)
	for _, s := range t.slots {
		if s.written && s.node != nil {
			pending = append(pending, s.node)
		}
	}
	forced := t.forced
	t.force(pending) // which may write more slots

	c := &capture{captured: map[*Var]bool{}, switchesRead: t.switchesRead, switchesSet: t.switchesSet, draws: len(t.keys)}
	nodes := slices.Clone(returned)
	slotOf := map[*graph.Node]int{}
	for i, s := range t.slots {
		if slotOf[s.placeholder], c.captured[s.captured] = i, true; s.written && s.node != nil {
			nodes = append(nodes, s.node)
		}
	}
	o := newOutline(append(nodes, forced...), keepNone)
	c.key, c.failures = string(o.key), o.failures

	for _, in := range o.inputs {
		src := source{slot: -1, draw: slices.Index(t.keys, in.node)}
		if i, ok := slotOf[in.node]; ok {
			src.slot = i
		} else if src.draw < 0 {
			src.constant = in.bind()
		}
		c.sources = append(c.sources, src)
	}
	results, uses := make([]result, len(nodes)), map[int]int{}
	for i, n := range nodes {
		results[i] = result{target{output: o.targets[i].output, input: o.targets[i].input}, n.Blank(graph.Data), n.Tracked}
		if uses[results[i].output]++; results[i].output < 0 {
			c.sources[results[i].input].passedOn = true
		}
	}
	c.results, results = results[:len(returned)], results[len(returned):]
	for i, s := range t.slots {
		if s.written {
			w := write{slot: i, oldInput: slices.IndexFunc(c.sources, func(src source) bool { return src.slot == i })}
			if s.node != nil {
				w.result, results = results[0], results[1:]
				w.exclusive = w.output >= 0 && uses[w.output] == 1
			}
			c.writes = append(c.writes, w)
		}
		c.slots = append(c.slots, *s)
		c.slots[i].node = nil
	}
	c.markSteady(o)
	return c, o
}

// fits reports whether the function would take the same course with these arguments as when it was captured.
func (c *capture) fits(args []*Var) bool {
	for s, on := range c.switchesRead {
		if s.current() != on {
			return false
		}
	}
	if slices.ContainsFunc(args, func(v *Var) bool { return c.captured[v] }) {
		return false
	}
	for i := range c.slots {
		if s := &c.slots[i]; s.read {
			if v := s.find(args); !s.fits(v, v.glance()) {
				return false
			}
		}
	}
	return true
}

// fits reports whether n, which v holds, is like what the trace read.
func (s *slot) fits(v *Var, n *graph.Node) bool {
	return sameForm(n, s.placeholder) && historyOf(v, n) == s.history
}

// sameConditions reports whether a later trace found what it read as c did. Another goroutine may have changed that.
func (c *capture) sameConditions(later *capture) bool {
	for s, on := range later.switchesRead {
		if was, read := c.switchesRead[s]; read && was != on {
			return false
		}
	}
	read := map[place]slot{}
	for _, s := range c.slots {
		read[s.place] = s
	}
	return !slices.ContainsFunc(later.slots, func(s slot) bool {
		was := read[s.place]
		return s.read && was.read && (!sameForm(s.placeholder, was.placeholder) || s.history != was.history)
	})
}

func sameForm(a, b *graph.Node) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.DType == b.DType && a.Device == b.Device && a.Layout == b.Layout && slices.Equal(a.Shape, b.Shape)
}

// difference says how a later trace of the same call differs, or returns "" if it does not.
func (c *capture) difference(later *capture, o *outline) string {
	sameSlot := func(a, b int) bool {
		return a < 0 && b < 0 || a >= 0 && b >= 0 && c.slots[a].place == later.slots[b].place
	}
	sameResult := func(a, b result) bool {
		return a.output == b.output && a.input == b.input && a.tracked == b.tracked && sameForm(a.form, b.form)
	}
	sameWrite := func(a, b write) bool { return sameSlot(a.slot, b.slot) && sameResult(a.result, b.result) }
	sameSource := func(a, b source) bool { return sameSlot(a.slot, b.slot) && a.draw == b.draw }
	switch {
	case c.key != later.key || c.draws != later.draws:
		return "it computed something else"
	case !slices.EqualFunc(c.sources, later.sources, sameSource):
		return "it used other tensors"
	case !slices.EqualFunc(c.results, later.results, sameResult) || c.frame.Key != later.frame.Key:
		return "it returned something else"
	case !slices.EqualFunc(c.writes, later.writes, sameWrite) || !slices.Equal(settings(c.switchesSet), settings(later.switchesSet)):
		return "it changed something else"
	}
	for i, in := range o.inputs {
		was, now := c.sources[i].constant, later.sources[i].constant
		if was.bits != now.bits {
			return fmt.Sprintf("the number %v became %v", in.node.DType.Float(was.bits), in.node.DType.Float(now.bits))
		}
		if was.buffer != nil && !sameBytesIn(was.buffer, now.buffer) {
			return fmt.Sprintf("a tensor of shape %s that it makes from Go values holds other numbers", graph.Tuple(in.node.Shape))
		}
	}
	return ""
}

// settings returns the values that were set, without the switches, which the function may make anew each time.
func settings(set map[*Switch]bool) []uint64 {
	var values []uint64
	for _, on := range set {
		values = append(values, graph.BoolBits(on))
	}
	slices.Sort(values)
	return values
}

func sameBytesIn(a, b *buffer) (same bool) {
	check(a.read(func(x []byte) error {
		return b.read(func(y []byte) error {
			same = bytes.Equal(x, y)
			return nil
		})
	}))
	return same
}
