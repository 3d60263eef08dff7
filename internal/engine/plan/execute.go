package plan

import (
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
)

// Execute computes the targets and settles them. No input may be a placeholder.
func (g *Subgraph) Execute() {
	bound := make([]Binding, len(g.Inputs))
	for i, in := range g.Inputs {
		bound[i] = in.Bind()
	}
	var results []*device.Buffer
	if g.isVaryingLoop() {
		results = g.runInPieces(bound)
	} else {
		results = g.Plan().Run(bound, g.Failures, Replay{})
	}
	g.confirmUnlessShared(bound, results)
	if g.isWatched() {
		g.noteAnomalies(bound, results)
	}
	for _, e := range g.entries {
		if e.input < 0 && e.node.Set(graph.Computed) {
			e.node.Set(graph.Recomputed)
		}
	}
	for _, t := range g.Targets {
		b := t.Result(bound, results)
		for _, n := range t.nodes {
			n.Settle(b)
		}
	}
}

// Result returns the buffer of t, given those of a run.
func (t Target) Result(inputs []Binding, outputs []*device.Buffer) *device.Buffer {
	if t.Output < 0 {
		return inputs[t.Input].Buffer
	}
	return outputs[t.Output]
}

// Bind returns the value of an input that is no placeholder, and loads it if need be.
func (in Input) Bind() Binding {
	if in.Scalar {
		return Binding{Bits: in.Node.Bits}
	}
	if in.Node.Storage() == nil {
		in.Node.Settle(device.Load(in.Node, in.load))
	}
	return Binding{Buffer: device.BufferOf(in.Node)}
}
