package trace

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	"github.com/tinyrepl/tinyrepl/internal/engine/plan"
	"github.com/tinyrepl/tinyrepl/internal/engine/stats"
)

// A capture is what a run of a jitted function did: a plan, and where the plan's inputs and outputs go.
// It knows handles only by the numbers of their slots. Nothing in it changes but its constants.
type capture struct {
	key      string     // of the plan
	plan     *plan.Plan // nil if there is nothing to compute
	failures []graph.Failure

	draws   int
	sources []source // of each input
	writes  []write
	results []result

	constants plan.Constants
}

// A source supplies an input: a slot, a random key, or else a number or data that the function made.
type source struct {
	slot, draw int         // or -1
	made       *graph.Node // on the tape, so it has the latest run's value
	passedOn   bool        // it is handed out as it is
}

// A result is a value that a replay hands out.
type result struct {
	output, input int         // as in a plan.Target
	form          *graph.Node // its shape, type and device; nil for an absent gradient
	leaves        *leaves     // nil if it has no history, or is a parameter
}

// leaves is a handle.Reach by the slots of its parameters.
type leaves struct {
	slots   []int
	unknown bool
}

// reach returns the reach of l, which may be nil, in a replay.
func (l *leaves) reach(varOf func(slot int) *handle.Var) handle.Reach {
	if l == nil {
		return handle.Reach{}
	}
	r := handle.Reach{Parameters: make([]*handle.Var, len(l.slots)), Unknown: l.unknown}
	for i, slot := range l.slots {
		r.Parameters[i] = varOf(slot)
	}
	return r
}

type write struct {
	result
	slot      int
	oldInput  int  // the input that the slot's old value is, or -1
	exclusive bool // nothing else gets its buffer
}

// capture compiles the run that has just returned the given nodes.
func (t *tracer) capture(returned []*graph.Node, args []*handle.Var) *capture {
	stats.Captures.Add(1)
	nodes := slices.Clone(returned)
	for _, s := range t.slots {
		if s.written && s.node != nil {
			nodes = append(nodes, s.node)
		}
	}
	g := plan.Extract(append(nodes, t.forced...), plan.KeepNone)
	c := &capture{key: g.Key(), failures: g.Failures, draws: t.Draws}
	inputOf := slices.Repeat([]int{-1}, len(t.slots))
	for i, in := range g.Inputs {
		src := source{slot: -1, draw: -1}
		switch number := int(in.Node.Bits); {
		case in.Node.Op == graph.Scalar || number == 0:
			src.made = in.Node
		case number%2 == 1:
			src.slot, inputOf[number/2] = number/2, i
		default:
			src.draw = number/2 - 1
		}
		c.sources = append(c.sources, src)
	}

	results, uses := make([]result, len(nodes)), map[int]int{}
	for i, n := range nodes {
		results[i] = result{g.Targets[i].Output, g.Targets[i].Input, n.Blank(graph.Data), nil}
		if n.Tracked && (i < len(returned) || n.Op != graph.Leaf) {
			results[i].leaves = t.leavesOf(n)
		}
		if uses[results[i].output]++; results[i].output < 0 {
			c.sources[results[i].input].passedOn = true
		}
	}
	c.results, results = results[:len(returned)], results[len(returned):]
	for i, s := range t.slots {
		if s.written {
			w := write{slot: i, oldInput: inputOf[i]}
			if s.node != nil {
				w.result, results = results[0], results[1:]
				w.exclusive = w.output >= 0 && uses[w.output] == 1
			}
			c.writes = append(c.writes, w)
		}
	}
	g.MarkConstant(t.constantInputs(c.sources, args))
	c.plan = g.Plan()
	return c
}

// constantInputs says which inputs are likely to be the same in the next call: the handles that the function captures and does not
// write, and its numbers. A buffer that a replay has read through a handle is never overwritten, as constant folding requires.
func (t *tracer) constantInputs(sources []source, args []*handle.Var) []bool {
	constant := make([]bool, len(sources))
	for i, src := range sources {
		if src.slot >= 0 {
			constant[i] = !t.slots[src.slot].written && placeOf(t.slots[src.slot].v, args).captured != nil
		} else if src.made != nil {
			constant[i] = t.frozen || src.made.Op == graph.Scalar
		}
	}
	return constant
}

func (t *tracer) leavesOf(n *graph.Node) *leaves {
	reach := t.ReachOf(n)
	l := &leaves{unknown: reach.Unknown}
	for _, p := range reach.Parameters {
		if slot, known := t.find(p); known {
			l.slots = append(l.slots, slot)
		} else if t.IsOutside(p) {
			l.unknown = true
		}
	}
	return l
}

// sameAs reports whether two captures compute the same of their slots.
func (c *capture) sameAs(other *capture) bool {
	sameResult := func(a, b result) bool {
		return a.output == b.output && a.input == b.input && (a.leaves == nil) == (b.leaves == nil) && sameForm(a.form, b.form)
	}
	return c.key == other.key && c.draws == other.draws &&
		slices.EqualFunc(c.sources, other.sources, func(a, b source) bool { return a.slot == b.slot && a.draw == b.draw }) &&
		slices.EqualFunc(c.results, other.results, sameResult) &&
		slices.EqualFunc(c.writes, other.writes, func(a, b write) bool { return a.slot == b.slot && sameResult(a.result, b.result) })
}

func sameForm(a, b *graph.Node) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.DType == b.DType && a.Device == b.Device && a.Layout == b.Layout && slices.Equal(a.Shape, b.Shape)
}
