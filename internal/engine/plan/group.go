package plan

import (
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/compiler"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
)

// A sharding relates the inputs and outputs of a graph that has groups to those of its plan, which has one for each device.
type sharding struct {
	inputs  []int         // how many devices each is on
	outputs []*graph.Node // their forms
}

func (g *Subgraph) hasGroups() bool {
	return slices.ContainsFunc(g.entries, func(e entry) bool { return graph.IsGroup(e.node.Device) })
}

// shard readies p for the groups of a job, if it has any, and returns the inputs of the program that it will become.
func (p *Plan) shard(job *compiler.Job, g *Subgraph) []Input {
	p.inputs, p.outputs = len(job.Inputs), len(job.Outputs)
	if !g.hasGroups() {
		return g.Inputs
	}
	p.sharding, p.outputs = new(sharding), 0
	var inputs []Input
	for _, in := range g.Inputs {
		count := len(graph.Devices(in.Node.Device))
		p.sharding.inputs, inputs = append(p.sharding.inputs, count), append(inputs, slices.Repeat([]Input{in}, count)...)
	}
	for i, n := range job.Outputs {
		if i < len(g.Failures) && graph.IsGroup(n.Device) { // one copy of a witness is enough
			n = n.Transfer(graph.Devices(n.Device)[0], graph.Layout{})
		}
		job.Outputs[i], p.outputs = n, p.outputs+len(graph.Devices(n.Device))
		p.sharding.outputs = append(p.sharding.outputs, n.Blank(graph.Data))
	}
	p.inputs = len(inputs)
	return inputs
}

// runSharded is Run for a plan that has groups.
func (p *Plan) runSharded(inputs []Binding, failures []graph.Failure) []*device.Buffer {
	bound := make([]Binding, 0, p.inputs)
	for i, in := range inputs {
		for d := range p.sharding.inputs[i] {
			if bound = append(bound, in); in.Buffer != nil {
				bound[len(bound)-1].Buffer = in.Buffer.Part(d)
			}
		}
	}
	parts := p.run(bound, failures, Replay{}, nil)
	for i, count := range p.sharding.inputs {
		inputs[i].Donated = !slices.ContainsFunc(bound[:count], func(b Binding) bool { return !b.Donated })
		bound = bound[count:]
	}
	outputs := make([]*device.Buffer, len(p.sharding.outputs))
	for i, n := range p.sharding.outputs {
		count := strings.Count(n.Device, ",") + 1
		outputs[i], parts = device.Assemble(n, slices.Clone(parts[:count])), parts[count:]
	}
	return outputs
}
