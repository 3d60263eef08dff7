package handle

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/engine/plan"
)

// Realize computes and stores the nodes in one plan, and waits for their devices.
// In a trace it only notes that each call must compute them.
func Realize(nodes ...*graph.Node) {
	if t := currentTrace(); t != nil {
		t.tracer.Force(nodes)
		return
	}
	for _, n := range nodes {
		n.PinSource()
	}
	realizeForUser(nodes)
	plan.ReportAnomaly(nodes...)
	buffers := make([]*device.Buffer, len(nodes))
	for i, n := range nodes {
		buffers[i] = device.BufferOf(n)
	}
	device.Wait(buffers)
}

// Read shows use the row-major bytes of n, which it may not keep or change. op names the caller.
func Read(op string, n *graph.Node, use func([]byte) error) error {
	if n.Origin != nil {
		panic(graph.Errorf(op, "cannot read a tensor inside a jitted function, which computes nothing until it returns; return the tensor instead"))
	}
	n.PinSource()
	realizeForUser([]*graph.Node{n})
	plan.ReportAnomaly(n)
	return device.BufferOf(n).Read(use)
}

// Commit computes the values and the others in one plan, and then gives each value to its handle.
// If that fails, no handle changes.
func Commit(vars []*Var, values []*graph.Node, others ...*graph.Node) {
	t, all := currentTrace(), slices.Concat(values, others)
	for i, v := range vars {
		all[i] = all[i].Beside(v.peek(t))
	}
	if t != nil {
		t.tracer.Force(all)
	} else {
		realize(all, plan.KeepApart)
		confirm(all[:len(vars)]...)
		plan.ReportAnomaly(all...)
	}
	for i, v := range vars {
		v.update(t, all[i], HistoryOf(v, v.peek(t)) == Leaf)
	}
	if t == nil {
		ReleaseKept()
	}
}

// confirm panics if a failed assert has spoiled one of some stored nodes, which handles are about to take.
func confirm(nodes ...*graph.Node) {
	for _, n := range nodes {
		device.BufferOf(n).Confirm()
	}
}

// realizeForUser is realize for nodes that are being looked at.
func realizeForUser(nodes []*graph.Node) {
	if !slices.ContainsFunc(nodes, isPending) {
		return
	}
	g := plan.Extract(nodes, plan.KeepApart)
	if others := companions(g); others != nil {
		realize(others, plan.KeepApart)
		realize(nodes, plan.KeepApart)
	} else {
		realizeExtracted(nodes, g, plan.KeepApart)
	}
}

func realize(nodes []*graph.Node, rule plan.KeepRule) {
	if slices.ContainsFunc(nodes, isPending) {
		realizeExtracted(nodes, plan.Extract(nodes, rule), rule)
	}
}

func realizeExtracted(nodes []*graph.Node, g *plan.Subgraph, rule plan.KeepRule) {
	defer func() { dequeue(effectsOf(g)) }() // or after a failure, the next pass would try this one again
	for g.Kept != nil {
		// A plan of their own keeps initialisers out of the main plan, which is then the same the next time.
		if realize(g.Kept, plan.KeepTogether); g.IsCurrent() {
			break
		}
		g = plan.Extract(nodes, rule)
	}
	checkNotLeaked(g)
	if effects := effectsOf(g); slices.ContainsFunc(effects, func(e *effect) bool { return !e.done.Load() }) {
		realizeWithEffects(nodes, g, effects)
		return
	}
	g.Execute()
}

// Store computes and stores nodes that are on no tape, together with those under them that are to be kept.
func Store(nodes []*graph.Node) { realize(nodes, plan.KeepTogether) }

// checkNotLeaked panics if g needs a placeholder, which has a value only in a replay.
func checkNotLeaked(g *plan.Subgraph) {
	if slices.ContainsFunc(g.Inputs, func(in plan.Input) bool { return in.Node.Op == graph.Input && !in.Scalar }) {
		panic(leaked())
	}
}

func isPending(n *graph.Node) bool { return n.Storage() == nil }

// realizeKept stores the flagged nodes under the given ones, and computes nothing else.
func realizeKept(nodes ...*graph.Node) {
	realize(plan.Extract(nodes, plan.KeepApart).Kept, plan.KeepTogether)
}
