package engine

import (
	"slices"
	"sync/atomic"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// A capture is what a run of a jitted function did: a plan, and where the plan's inputs and outputs go.
// It knows handles only by the numbers of their slots. Nothing in it changes but its derivation.
type capture struct {
	key      string // of the plan
	plan     *plan  // nil if there is nothing to compute
	failures []graph.Failure

	draws   int
	sources []source // of each input
	writes  []write
	results []result

	derivation atomic.Pointer[derivation]
}

// A captureKind says what is known of the calls that will replay a capture.
type captureKind struct {
	frozen    bool          // the data that the function makes from Go values stays the same
	arguments func() []*Var // which are likely to differ each time
}

// A source supplies an input: a slot, a random key, or else a number or data that the function made.
type source struct {
	slot, draw int         // or -1
	made       *graph.Node // on the tape, so it has the latest run's value
	passedOn   bool        // it is handed out as it is
}

// A result is a value that a replay hands out.
type result struct {
	output, input int         // as in a target
	form          *graph.Node // its shape, type and device; nil for an absent gradient
	border        *border     // nil if it has no history, or is a parameter
}

type write struct {
	result
	slot      int
	oldInput  int  // the input that the slot's old value is, or -1
	exclusive bool // nothing else gets its buffer
}

// capture compiles the run that has just returned the given nodes.
func (t *trace) capture(returned []*graph.Node, kind captureKind) *capture {
	stats.captures.Add(1)
	nodes := slices.Clone(returned)
	for _, s := range t.slots {
		if s.written && s.node != nil {
			nodes = append(nodes, s.node)
		}
	}
	o := newOutline(append(nodes, t.forced...), keepNone)
	c := &capture{key: string(o.planKey(false)), failures: o.failures, draws: t.Draws}
	inputOf := slices.Repeat([]int{-1}, len(t.slots))
	for i, in := range o.inputs {
		src := source{slot: -1, draw: -1}
		switch number := int(in.node.Bits); {
		case in.node.Op == graph.Scalar || number == 0:
			src.made = in.node
		case number%2 == 1:
			src.slot, inputOf[number/2] = number/2, i
		default:
			src.draw = number/2 - 1
		}
		c.sources = append(c.sources, src)
	}

	results, uses := make([]result, len(nodes)), map[int]int{}
	for i, n := range nodes {
		results[i] = result{o.targets[i].output, o.targets[i].input, n.Blank(graph.Data), nil}
		if n.Tracked && (i < len(returned) || n.Op != graph.Leaf) {
			results[i].border = t.borderOf(n)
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
	if len(o.outputs) > 0 {
		c.markSteady(o, t.slots, kind)
		c.plan = planFor(o)
	}
	return c
}

// sameAs reports whether two captures compute the same of their slots.
func (c *capture) sameAs(other *capture) bool {
	sameResult := func(a, b result) bool {
		return a.output == b.output && a.input == b.input && (a.border == nil) == (b.border == nil) && sameForm(a.form, b.form)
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
