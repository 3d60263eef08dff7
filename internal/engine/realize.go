package engine

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// Realize computes and stores the nodes in one plan, and waits for their devices.
// In a trace it only notes that each call must compute them.
func Realize(nodes ...*graph.Node) {
	if t := currentTrace(); t != nil {
		t.force(nodes)
		return
	}
	for _, n := range nodes {
		n.PinSource()
	}
	realize(nodes, keepApart)
	for _, n := range nodes {
		check(bufferOf(n).device.Wait())
	}
}

// Read shows use the row-major bytes of n, which it may not keep or change. op names the caller.
func Read(op string, n *graph.Node, use func([]byte) error) error {
	if n.Origin != nil {
		panic(graph.Errorf(op, "cannot read a tensor inside a jitted function, which computes nothing until it returns; return the tensor instead"))
	}
	n.PinSource()
	realize([]*graph.Node{n}, keepApart)
	return bufferOf(n).read(use)
}

// Commit computes the values and the others in one plan, and then gives each value to its handle.
// If that fails, no handle changes.
func Commit(vars []*Var, values []*graph.Node, others ...*graph.Node) {
	all := slices.Concat(values, others)
	for i, v := range vars {
		all[i] = all[i].Beside(v.Peek())
	}
	if t := currentTrace(); t != nil {
		t.force(all)
	} else {
		realize(all, keepApart)
	}
	for i, v := range vars {
		v.update(all[i], v.IsLeaf())
	}
	if !Tracing() {
		releaseKept()
	}
}

func realize(nodes []*graph.Node, rule keepRule) {
	if !slices.ContainsFunc(nodes, isPending) {
		return
	}
	o := newOutline(nodes, rule)
	defer func() { forgive(o.effects) }() // or after a failure, the next pass would try this one again
	for o.kept != nil {
		// A plan of their own keeps initialisers out of the main plan, which is then the same the next time.
		realize(o.kept, keepTogether)
		o = newOutline(nodes, rule)
	}
	if slices.ContainsFunc(o.effects, func(e *effect) bool { return !e.done.Load() }) {
		realizeWithEffects(nodes, o)
		return
	}
	o.execute()
}

func isPending(n *graph.Node) bool { return n.Storage() == nil }

// realizeKept stores the flagged nodes under the given ones, and computes nothing else.
func realizeKept(nodes ...*graph.Node) {
	realize(newOutline(nodes, keepApart).kept, keepTogether)
}

// execute computes the targets and settles them.
func (o *outline) execute() {
	bound := make([]binding, len(o.inputs))
	for i, in := range o.inputs {
		bound[i] = in.bind()
	}
	var results []*buffer
	if len(o.outputs) > 0 {
		p := planFor(o)
		results = p.run(append(bound, p.given...), o.failures)
	}
	for _, e := range o.entries {
		if e.input < 0 && e.node.Set(graph.Computed) {
			e.node.Set(graph.Recomputed)
		}
	}
	for _, t := range o.targets {
		b := t.result(bound, results)
		for _, n := range t.nodes {
			n.Settle(b)
		}
	}
}

func (t target) result(inputs []binding, outputs []*buffer) *buffer {
	if t.output < 0 {
		return inputs[t.input].buffer
	}
	return outputs[t.output]
}

func (in input) bind() binding {
	if in.scalar {
		return binding{bits: in.node.Bits}
	}
	if in.node.Op == graph.Input {
		panic(leaked())
	}
	if isPending(in.node) {
		in.node.Settle(loadData(in.node, in.load))
	}
	return binding{buffer: bufferOf(in.node)}
}
