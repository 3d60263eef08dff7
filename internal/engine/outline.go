package engine

import (
	"encoding/binary"
	"slices"
	"sync"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/pattern"
)

// An outline is the pending part of a graph, without its marks, written out flat. Two graphs with
// the same key and numbers differ only in their inputs, so they share a plan.
type outline struct {
	key     []byte
	numbers []int // see package pattern
	entries []entry
	sources []int // of all the entries, one after another

	inputs   []input
	steady   []bool // of each input, or nil
	outputs  []int  // entries to compute; the first len(failures) are the witnesses of asserts
	failures []graph.Failure
	targets  []target

	kept    []*graph.Node // to be stored first; if there are any, the rest is incomplete
	effects []*effect
}

type entry struct {
	node    *graph.Node
	sources []int
	input   int // its number among the inputs, or -1
}

// An input is a node that is bound when the plan runs: stored, loadable, a scalar or a placeholder.
type input struct {
	node   *graph.Node
	scalar bool
	load   graph.Loader
}

// A target is a node to realize, with those under it that have the same bytes. These are the bytes
// of an output or, if that is -1, of an input.
type target struct {
	nodes         []*graph.Node
	output, input int
}

// A keepRule says what an outline does on meeting a pending node that is flagged graph.Keep.
type keepRule uint8

const (
	keepApart    keepRule = iota // list it in kept
	keepTogether                 // make it one more target
	keepNone                     // compute it like any other
)

// newOutline outlines what the nodes need. Its first targets are those nodes.
func newOutline(nodes []*graph.Node, rule keepRule) *outline {
	number := numberMaps.Get().(map[*graph.Node]int)
	o := &outline{key: make([]byte, 0, 1024), numbers: make([]int, 0, 64)}
	graph.Hold(func() {
		w := outliner{outline: o, rule: rule, number: number, wanted: slices.Clone(nodes), onStored: map[*graph.Node]bool{}}
		w.run()
	})
	if len(number) < 1<<14 { // clearing a larger one would slow every small outline after it
		clear(number)
		numberMaps.Put(number)
	}
	return o
}

// numberMaps spares each step of a loop the growing of a map.
var numberMaps = sync.Pool{New: func() any { return map[*graph.Node]int{} }}

// An outliner holds the state of newOutline. It walks without recursion, so a graph may be of any depth.
type outliner struct {
	*outline
	rule      keepRule
	number    map[*graph.Node]int // the entry that has each node's value
	wanted    []*graph.Node
	witnesses []int
	onStored  map[*graph.Node]bool // see reachesStoredHistory
}

func (w *outliner) run() {
	asked := make(map[*graph.Node]bool, len(w.wanted))
	for _, n := range w.wanted {
		for _, same := range sameBytes(n) {
			asked[same] = true
		}
	}
	type frame struct {
		node  *graph.Node
		todo  []*graph.Node
		fresh bool // the nearest work above these has not been done twice
	}
	stack := append(make([]frame, 0, 64), frame{todo: w.wanted})
	for len(stack) > 0 {
		top := &stack[len(stack)-1]
		if len(top.todo) == 0 {
			if stack = stack[:len(stack)-1]; top.node != nil {
				w.add(top.node)
			}
			continue
		}
		n := top.todo[0]
		top.todo = top.todo[1:]
		if _, seen := w.number[n]; seen {
			continue
		}
		if isInput(n) {
			w.addInput(n)
			continue
		}
		// New work on top of work that was done twice already is a loop that carries a value along.
		fresh, carried := top.fresh, false
		if !n.Op.IsMark() && !n.Op.IsView() && len(n.Src) > 0 {
			fresh = !n.Has(graph.Recomputed)
			carried = w.rule == keepApart && top.fresh && !fresh
		}
		if w.rule != keepNone && (n.Has(graph.Keep) || carried) && !asked[n] && isPending(n) {
			if w.rule == keepApart {
				w.kept, w.number[n] = append(w.kept, n), -1
				continue
			}
			w.wanted = append(w.wanted, n)
		} else if w.rule != keepNone && n.Has(graph.KeepAlong) {
			w.wanted = append(w.wanted, n)
		}
		stack = append(stack, frame{n, needs(n), fresh})
	}
	if w.kept == nil {
		w.addTargets()
	}
}

// isInput looks through a stored Leaf, or reading a weight would make the next step's plan another.
func isInput(n *graph.Node) bool {
	return n.Storage() != nil && n.Op != graph.Leaf || n.Op == graph.Data || n.Op == graph.Input || n.Op == graph.Scalar
}

// needs returns the sources that computing n takes.
func needs(n *graph.Node) []*graph.Node {
	if n.Op == graph.Custom {
		return n.Src[:1]
	}
	return n.Src
}

// sameBytes returns n and the nodes under it that only marks and reshapes set apart from it.
func sameBytes(n *graph.Node) []*graph.Node {
	nodes := []*graph.Node{n}
	for n.Storage() == nil && (n.Op.IsMark() || n.Op == graph.Reshape && n.Layout.Units == n.Src[0].Layout.Units) {
		n = n.Src[0]
		nodes = append(nodes, n)
	}
	return nodes
}

// An Input node with this Ref is bound to a number, not to a buffer.
type scalarInput struct{}

func (w *outliner) addInput(n *graph.Node) {
	in := input{node: n}
	if n.Storage() == nil {
		in.load, _ = n.Ref.(graph.Loader)
		_, in.scalar = n.Ref.(scalarInput)
		in.scalar = in.scalar || n.Op == graph.Scalar
	}
	w.number[n] = len(w.entries)
	w.entries = append(w.entries, entry{node: n, input: len(w.inputs)})
	w.inputs = append(w.inputs, in)
	w.key = append(w.key, byte(graph.Input), byte(n.DType), byte(graph.BoolBits(in.scalar)))
	w.key, w.numbers = pattern.Describe(&graph.Node{Shape: n.Shape}, w.key, w.numbers)
	w.key = appendPlace(w.key, n)
}

// reachesStoredHistory reports whether the history of n goes back to a stored result, and so perhaps to every earlier step.
func (w *outliner) reachesStoredHistory(n *graph.Node) bool {
	return n.Tracked && n.Op != graph.Leaf && n.Op != graph.Barrier && (n.Storage() != nil || w.onStored[n])
}

func (w *outliner) add(n *graph.Node) {
	if n.Tracked && slices.ContainsFunc(n.Src, w.reachesStoredHistory) {
		w.onStored[n] = true
	}
	if n.Op.IsMark() {
		w.number[n] = w.number[n.Src[0]]
		switch {
		case n.Op == graph.Assert:
			w.witnesses, w.failures = append(w.witnesses, w.number[n.Src[1]]), append(w.failures, n.Ref.(graph.Failure))
		case n.Op == graph.After:
			w.effects = append(w.effects, n.Ref.(*effect))
		case n.Op == graph.Detach && w.reachesStoredHistory(n.Src[0]):
			w.wanted = append(w.wanted, n) // so that it lets go of the history under it
		}
		return
	}
	start := len(w.sources)
	for _, s := range n.Src {
		w.sources = append(w.sources, w.number[s])
	}
	w.number[n] = len(w.entries)
	w.entries = append(w.entries, entry{node: n, sources: w.sources[start:], input: -1})
	w.key = append(w.key, byte(n.Op), byte(n.DType), byte(n.Fn))
	w.key = appendInts(w.key, w.sources[start:])
	if !n.Op.IsElementwise() {
		w.key, w.numbers = pattern.Describe(n, w.key, w.numbers)
		w.key = appendPlace(w.key, n)
	}
}

func (w *outliner) addTargets() {
	w.outputs = w.witnesses
	outputOf := make(map[int]int, len(w.wanted))
	for _, n := range w.wanted {
		t := target{nodes: sameBytes(n), output: -1}
		number := w.number[t.nodes[len(t.nodes)-1]]
		if t.input = w.entries[number].input; t.input < 0 || w.inputs[t.input].scalar {
			var known bool
			if t.output, known = outputOf[number]; !known {
				t.output, outputOf[number] = len(w.outputs), len(w.outputs)
				w.outputs = append(w.outputs, number)
			}
		}
		w.targets = append(w.targets, t)
	}
	w.key = appendInts(append(w.key, 0xff), w.outputs)
	w.key = binary.AppendUvarint(w.key, uint64(len(w.failures)))
}

func appendInts(key []byte, ints []int) []byte {
	key = binary.AppendUvarint(key, uint64(len(ints)))
	for _, i := range ints {
		key = binary.AppendVarint(key, int64(i))
	}
	return key
}

// graph returns a copy of the outlined graph that holds on to no data and that nothing else shares, with a node for each entry.
func (o *outline) graph() (nodes, inputs, outputs []*graph.Node) {
	nodes = make([]*graph.Node, len(o.entries))
	for i, e := range o.entries {
		if e.input < 0 {
			src := make([]*graph.Node, len(e.sources))
			for j, s := range e.sources {
				src[j] = nodes[s]
			}
			nodes[i] = e.node.With(src...)
			continue
		}
		placeholder := e.node.Blank(graph.Input)
		if o.inputs[e.input].scalar {
			placeholder.Shape = nil
		}
		inputs, nodes[i] = append(inputs, placeholder), placeholder.Expand(e.node.Shape)
	}
	for _, i := range o.outputs {
		outputs = append(outputs, nodes[i])
	}
	return nodes, inputs, outputs
}
