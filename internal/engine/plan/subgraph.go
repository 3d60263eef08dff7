package plan

import (
	"encoding/binary"
	"slices"
	"sync"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/pattern"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
)

// A Subgraph is the pending part of a graph, without its marks, written out flat. Two with
// the same signature and numbers differ only in their inputs, so they share a plan.
type Subgraph struct {
	Inputs   []Input
	Targets  []Target
	Failures []graph.Failure // of its asserts
	Effects  []any           // the Ref of each After in it
	Kept     []*graph.Node   // inputs that are to be stored first; see [Subgraph.IsCurrent]

	signature []byte
	numbers   []int // see package pattern
	entries   []entry
	sources   []int    // of all the entries, one after another
	outputs   []int    // entries to compute; the first len(Failures) are the witnesses of asserts
	constant  []bool   // of each input, or nil
	offsets   []int    // of a piece: the places in numbers that are to be open from the first
	replaces  [][2]int // see compiler.Job
	asserted  []int    // the entries that asserts are about
	replayed  bool
}

type entry struct {
	node           *graph.Node
	first, sources int32 // where its own begin among the sources, and how many they are
	input          int32 // its number among the inputs, or -1
}

// An Input is a node that is bound when the plan runs: stored, loadable, a scalar or a placeholder.
type Input struct {
	Node   *graph.Node
	Scalar bool
	load   graph.Loader
}

// A Target is a node to realize, with those under it that have the same bytes. These are the bytes
// of an output or, if that is -1, of an input.
type Target struct {
	Output, Input int
	nodes         []*graph.Node
}

// A KeepRule says what a subgraph does on meeting a pending node that is flagged graph.Keep.
type KeepRule uint8

// The rules.
const (
	KeepApart    KeepRule = iota // list it in Kept
	KeepTogether                 // make it one more target
	KeepNone                     // compute it like any other
)

// Extract returns what the nodes need. Its first targets are those nodes.
func Extract(nodes []*graph.Node, rule KeepRule) *Subgraph {
	s, g := scratches.Get().(*scratch), new(Subgraph)
	g.signature, g.numbers, g.entries, g.sources = s.signature[:0], s.numbers[:0], s.entries[:0], s.sources[:0]
	graph.Hold(func() {
		w := extractor{Subgraph: g, rule: rule, scratch: s, wanted: slices.Clone(nodes)}
		w.run()
	})
	s.signature, s.numbers, s.entries, s.sources = g.signature, g.numbers, g.entries, g.sources
	g.signature, g.numbers, g.entries, g.sources = slices.Clone(s.signature), slices.Clone(s.numbers), slices.Clone(s.entries), slices.Clone(s.sources)
	s.number.Reset()
	s.asked.Reset()
	s.onStored.Reset()
	clear(s.entries)
	scratches.Put(s)
	return g
}

// IsCurrent reports whether g, once its Kept have been stored, is what Extract would now return. It is not if that has stored
// any of its other nodes too, or one with history.
func (g *Subgraph) IsCurrent() bool {
	return !slices.ContainsFunc(g.Kept, func(n *graph.Node) bool { return n.Tracked }) &&
		!slices.ContainsFunc(g.entries, func(e entry) bool { return e.input < 0 && e.node.Storage() != nil })
}

// sourcesOf returns the sources of an entry.
func (g *Subgraph) sourcesOf(i int) []int {
	return g.sources[g.entries[i].first:][:g.entries[i].sources]
}

// MarkReplacing says that an output is the next value of an input, which runs are likely to be donated.
func (g *Subgraph) MarkReplacing(output, input int) {
	g.replaces = append(g.replaces, [2]int{output, input})
	g.signature = binary.AppendUvarint(binary.AppendUvarint(append(g.signature, 2), uint64(output)), uint64(input))
}

// MarkReplayed says that g is all that a jitted function does, so that a failed assert must leave what it replaces as it was.
// That makes no difference to a CPU's plan.
func (g *Subgraph) MarkReplayed() {
	if slices.ContainsFunc(g.outputs, func(i int) bool { return device.Of(g.entries[i].node.Device).Asynchronous() }) {
		g.replayed, g.signature = true, append(g.signature, 3)
	}
}

// A scratch spares each step of a loop the growing of what Extract fills.
type scratch struct {
	number           graph.Numbering // the entry that has each node's value
	asked            graph.Numbering
	onStored         graph.Numbering // see reachesStoredHistory
	stack            []extractFrame
	signature        []byte
	numbers, sources []int
	entries          []entry
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// An extractor holds the state of Extract. It walks without recursion, so a graph may be of any depth.
type extractor struct {
	*Subgraph
	rule      KeepRule
	scratch   *scratch
	wanted    []*graph.Node
	witnesses []int
}

type extractFrame struct {
	node  *graph.Node
	todo  []*graph.Node
	fresh bool // the nearest work above these has not been done twice
}

func (w *extractor) run() {
	asked := &w.scratch.asked
	for _, n := range w.wanted {
		for _, same := range sameBytes(n) {
			asked.Set(same, 0)
		}
	}
	stack, deepest := append(w.scratch.stack[:0], extractFrame{todo: w.wanted}), 1
	for len(stack) > 0 {
		top := &stack[len(stack)-1]
		if len(top.todo) == 0 {
			stack = stack[:len(stack)-1]
			if top.node != nil && !has(&w.scratch.number, top.node) {
				w.add(top.node)
			}
			continue
		}
		n := top.todo[0]
		top.todo = top.todo[1:]
		if _, seen := w.scratch.number.Of(n); seen {
			continue
		}
		if n.InLoop {
			panic(graph.Errorf("Scan", "a tensor from inside a step has no value of its own; the step must return it"))
		}
		if n.PerSample {
			panic(graph.Errorf("Vmap", "a tensor from inside the function stands for every sample, and has no value of its own to read or keep; the function must return it"))
		}
		if isInput(n) {
			w.addInput(n)
			continue
		}
		// New work on top of work that was done twice already is a loop that carries a value along.
		fresh, carried := top.fresh, false
		if !n.Op.IsMark() && !n.Op.IsView() && n.Op != graph.Loop && len(n.Src) > 0 {
			fresh = !n.Has(graph.Recomputed)
			carried = w.rule == KeepApart && top.fresh && !fresh
		}
		if w.rule != KeepNone && (n.Has(graph.Keep) || carried) && !has(asked, n) && n.Storage() == nil {
			if w.rule == KeepApart {
				w.Kept = append(w.Kept, n)
				w.scratch.number.Set(n, w.appendInput(Input{Node: n}))
				continue
			}
			w.wanted = append(w.wanted, n)
		} else if w.rule != KeepNone && n.Has(graph.KeepAlong) {
			w.wanted = append(w.wanted, n)
		}
		stack = append(stack, extractFrame{n, Needs(n), fresh})
		deepest = max(deepest, len(stack))
	}
	clear(stack[:deepest])
	w.scratch.stack = stack
	w.addTargets()
}

func has(set *graph.Numbering, n *graph.Node) bool {
	_, ok := set.Of(n)
	return ok
}

func (w *extractor) entryOf(n *graph.Node) int {
	entry, _ := w.scratch.number.Of(n)
	return entry
}

func (w *extractor) isInputEntry(n *graph.Node) bool {
	i, ok := w.scratch.number.Of(n)
	return ok && w.entries[i].node == n && w.entries[i].input >= 0
}

// isInput looks through a stored Leaf, or reading a weight would make the next step's plan another.
func isInput(n *graph.Node) bool {
	return n.Storage() != nil && n.Op != graph.Leaf || n.Op == graph.Data || n.Op == graph.Input || n.Op == graph.Scalar
}

// Needs returns the sources that computing n takes.
func Needs(n *graph.Node) []*graph.Node {
	if n.Op == graph.Custom || n.Op == graph.Recompute {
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

// ScalarInput is the Ref of an Input node that is bound to a number, not to a buffer.
type ScalarInput struct{}

func (w *extractor) addInput(n *graph.Node) {
	in := Input{Node: n}
	if n.Storage() == nil {
		in.load, _ = n.Ref.(graph.Loader)
		_, in.Scalar = n.Ref.(ScalarInput)
		in.Scalar = in.Scalar || n.Op == graph.Scalar
	}
	w.scratch.number.Set(n, w.appendInput(in))
}

// appendInput adds an entry, and returns its number.
func (g *Subgraph) appendInput(in Input) int {
	n := in.Node
	g.entries = append(g.entries, entry{node: n, input: int32(len(g.Inputs))})
	g.Inputs = append(g.Inputs, in)
	g.signature = append(g.signature, byte(graph.Input), byte(n.DType), byte(graph.BoolBits(in.Scalar)))
	g.signature, g.numbers = pattern.Describe(&graph.Node{Shape: n.Shape}, g.signature, g.numbers)
	g.signature = appendPlace(g.signature, n)
	return len(g.entries) - 1
}

// appendOp is appendInput for a node whose sources are the last so many.
func (g *Subgraph) appendOp(n *graph.Node, sources int) int {
	g.entries = append(g.entries, entry{node: n, first: int32(len(g.sources) - sources), sources: int32(sources), input: -1})
	g.signature = append(g.signature, byte(n.Op), byte(n.DType), byte(n.Fn))
	g.signature = appendInts(g.signature, g.sources[len(g.sources)-sources:])
	if !n.Op.IsElementwise() {
		g.signature, g.numbers = pattern.Describe(n, g.signature, g.numbers)
		g.signature = appendPlace(g.signature, n)
	}
	return len(g.entries) - 1
}

// reachesStoredHistory reports whether the history of n goes back to a stored result, and so perhaps to every earlier step.
func (w *extractor) reachesStoredHistory(n *graph.Node) bool {
	return n.Tracked && n.Op != graph.Leaf && n.Op != graph.Barrier && (n.Storage() != nil || has(&w.scratch.onStored, n))
}

func (w *extractor) add(n *graph.Node) {
	if n.Op == graph.After {
		w.Effects = append(w.Effects, n.Ref)
	}
	if n.Tracked && slices.ContainsFunc(n.Src, w.reachesStoredHistory) {
		w.scratch.onStored.Set(n, 0)
	}
	if n.Op.IsMark() {
		w.scratch.number.Set(n, w.entryOf(n.Src[0]))
		switch {
		case n.Op == graph.Assert:
			w.witnesses, w.Failures = append(w.witnesses, w.entryOf(n.Src[1])), append(w.Failures, n.Ref.(graph.Failure))
			w.asserted = append(w.asserted, w.entryOf(n))
		case n.Op == graph.Detach && w.reachesStoredHistory(n.Src[0]):
			w.wanted = append(w.wanted, n) // so that it lets go of the history under it
		}
		return
	}
	for _, s := range n.Src {
		w.sources = append(w.sources, w.entryOf(s))
	}
	w.scratch.number.Set(n, w.appendOp(n, len(n.Src)))
	if n.Op == graph.Loop && w.rule != KeepNone {
		for _, final := range n.Body().Finals {
			if final.Storage() == nil {
				w.add(final)
				w.wanted = append(w.wanted, final)
			}
		}
	}
}

func (w *extractor) addTargets() {
	w.outputs, w.Targets = w.witnesses, make([]Target, 0, len(w.wanted))
	outputOf := make(map[int]int, len(w.wanted))
	for _, n := range w.wanted {
		t := Target{nodes: sameBytes(n), Output: -1}
		if kept := slices.IndexFunc(t.nodes, w.isInputEntry); kept >= 0 { // it will be stored, and hide what is under it
			t.nodes = t.nodes[:kept+1]
		}
		number := w.entryOf(t.nodes[len(t.nodes)-1])
		if t.Input = int(w.entries[number].input); t.Input < 0 || w.Inputs[t.Input].Scalar {
			var known bool
			if t.Output, known = outputOf[number]; !known {
				t.Output, outputOf[number] = len(w.outputs), len(w.outputs)
				w.outputs = append(w.outputs, number)
			}
		}
		w.Targets = append(w.Targets, t)
	}
	w.finishSignature()
}

func (g *Subgraph) finishSignature() {
	g.signature = appendInts(append(g.signature, 0xff), g.outputs)
	g.signature = binary.AppendUvarint(g.signature, uint64(len(g.Failures)))
	g.signature = binary.AppendVarint(g.signature, device.Epoch()) // a plan holds on to its devices
}

func appendInts(key []byte, ints []int) []byte {
	key = binary.AppendUvarint(key, uint64(len(ints)))
	for _, i := range ints {
		key = binary.AppendVarint(key, int64(i))
	}
	return key
}

// graph returns a copy of the subgraph that holds on to no data and that nothing else shares, with a node for each entry.
func (g *Subgraph) graph() (nodes, inputs, outputs []*graph.Node) {
	nodes = make([]*graph.Node, len(g.entries))
	for i, e := range g.entries {
		if e.input < 0 {
			src := make([]*graph.Node, e.sources)
			for j, s := range g.sourcesOf(i) {
				src[j] = nodes[s]
			}
			nodes[i] = e.node.With(src...)
			continue
		}
		placeholder := e.node.Blank(graph.Input)
		if g.Inputs[e.input].Scalar {
			placeholder.Shape = nil
		}
		inputs, nodes[i] = append(inputs, placeholder), placeholder.Expand(e.node.Shape)
	}
	for _, i := range g.outputs {
		outputs = append(outputs, nodes[i])
	}
	return nodes, inputs, outputs
}

// appendPlace adds the device and layout of n to a key.
func appendPlace(key []byte, n *graph.Node) []byte {
	if key = append(key, n.Device...); n.Layout.IsSplit() {
		return appendInts(append(key, 1), []int{n.Layout.Axis, n.Layout.Units})
	}
	return append(key, 0)
}

// AppendForm adds the type, shape, device and layout of n to a key.
func AppendForm(key []byte, n *graph.Node) []byte {
	return appendPlace(appendInts(append(key, byte(n.DType)), n.Shape), n)
}

// Signature returns the structure of g, as bytes that mean nothing else.
func (g *Subgraph) Signature() string { return string(g.signature) }

// Sizes is Signature for the rest of what decides the plan of g: its lengths, offsets and constants.
func (g *Subgraph) Sizes() string {
	return string(appendInts(make([]byte, 0, 2*len(g.numbers)), g.numbers))
}
