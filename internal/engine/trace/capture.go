package trace

import (
	"slices"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/plan"
	"github.com/tinyrepl/tinyrepl/internal/engine/stats"
)

// A capture is what a run of a jitted function did, whatever its sizes were: a signature, and where the inputs of
// its plans come from and their outputs go. It knows handles only by the numbers of their slots.
type capture struct {
	signature      string
	draws, results int
	sources        []source // of each input
	targets        []target // the results, and then the value of each write that has one
	writes         []write

	latest      atomic.Pointer[plan.Constants] // those of the latest instance, for the next to share
	latestFrame atomic.Pointer[plan.Frame]
}

// A source supplies an input: a slot, a random key, or else a number or data that the function made.
type source struct {
	slot, draw int  // or -1
	passedOn   bool // it is handed out as it is
}

// A target is a plan.Target without its nodes.
type target struct{ output, input int }

type write struct {
	slot      int
	target    int  // or -1 for an absent gradient
	oldInput  int  // the input that the slot's old value is, or -1
	exclusive bool // nothing else gets its buffer
}

// newCapture returns the capture of a run, given its subgraph, whose first targets are so many results.
func (t *tracer) newCapture(g *plan.Subgraph, results int) *capture {
	c := &capture{signature: g.Signature(), draws: t.Draws, results: results, sources: make([]source, len(g.Inputs))}
	inputOf := slices.Repeat([]int{-1}, len(t.slots))
	for i, in := range g.Inputs {
		c.sources[i] = source{slot: -1, draw: -1}
		switch number := int(in.Node.Bits); {
		case in.Node.Op == graph.Scalar || number == 0:
		case number%2 == 1:
			c.sources[i].slot, inputOf[number/2] = number/2, i
		default:
			c.sources[i].draw = number/2 - 1
		}
	}
	targets := results
	for i := range t.slots {
		if s := &t.slots[i]; s.written {
			w := write{slot: i, target: -1, oldInput: inputOf[i]}
			if s.node != nil {
				w.target, targets = targets, targets+1
			}
			c.writes = append(c.writes, w)
		}
	}
	uses := make(map[int]int, targets)
	for _, to := range g.Targets[:targets] {
		if c.targets = append(c.targets, target{to.Output, to.Input}); to.Output < 0 {
			c.sources[to.Input].passedOn = true
		} else {
			uses[to.Output]++
		}
	}
	for i, w := range c.writes {
		c.writes[i].exclusive = w.target >= 0 && uses[c.targets[w.target].output] == 1
	}
	return c
}

func (c *capture) equals(other *capture) bool {
	return c.signature == other.signature && c.draws == other.draws && c.results == other.results &&
		slices.Equal(c.sources, other.sources) && slices.Equal(c.targets, other.targets) && slices.Equal(c.writes, other.writes)
}

// captures lists those of one function, for as long as they have instances.
type captures struct {
	mu  sync.Mutex
	all []weak.Pointer[capture]
}

// intern returns the function's capture that equals c, which is c itself if it had none.
func (cs *captures) intern(c *capture) *capture {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.all = slices.DeleteFunc(cs.all, func(p weak.Pointer[capture]) bool { return p.Value() == nil })
	for _, p := range cs.all {
		if known := p.Value(); known != nil && known.equals(c) {
			return known
		}
	}
	stats.Captures.Add(1)
	cs.all = append(cs.all, weak.Make(c))
	return c
}
