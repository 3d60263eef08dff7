package plan

import (
	"encoding/binary"
	"slices"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/compiler"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
)

// A plan checks its asserts in one of two ways. On a CPU, and where it waits for its device in any case, a run reads the witnesses
// before it overwrites anything. Otherwise they go to a record, which takes their place among the outputs, and which the next read
// looks at: see device.Verdict. A replay's updates are then guarded by that record, on the device.

// maxUpstream is for how many verdicts of its inputs a guarded run has room. With more it waits for them.
const maxUpstream = 4

// A deferral says how a plan leaves its asserts for later.
type deferral struct {
	device    *device.Device
	witnesses int   // that the record stands for
	guards    bool  // its updates depend on the record
	upstream  []int // the scalar inputs that then get the verdicts of the other inputs
}

func (d *deferral) hasRecord() bool { return d != nil && (d.witnesses > 0 || d.guards) }

// deferringDevice returns the asynchronous device that has all the outputs of g, if nothing in g must wait for that, or else nil.
func (g *Subgraph) deferringDevice() *device.Device {
	name := g.entries[g.outputs[0]].node.Device
	if graph.IsGroup(name) || !device.Of(name).Asynchronous() || slices.ContainsFunc(g.outputs, func(i int) bool { return g.entries[i].node.Device != name }) {
		return nil
	}
	for _, e := range g.entries {
		if n := e.node; n.Device != name && (graph.IsGroup(n.Device) || device.Of(n.Device).Asynchronous()) || e.input < 0 && leavesDevice(n) {
			return nil
		}
	}
	return device.Of(name)
}

// leavesDevice reports whether n hands its sources to Go code or to other processes, which must not see what a failed assert has spoiled.
func leavesDevice(n *graph.Node) bool {
	return n.Op == graph.Host || n.Op == graph.Collective || n.Op == graph.Loop && slices.ContainsFunc(n.Body().Nodes, leavesDevice)
}

// deferAsserts gives a job a record in place of its witnesses, if its device allows. It returns the inputs that this adds.
func (p *Plan) deferAsserts(job *compiler.Job, g *Subgraph) (added []Input) {
	on := g.deferringDevice()
	if on == nil {
		return nil
	}
	p.deferral = &deferral{device: on, witnesses: len(g.Failures), guards: g.replayed && g.replaces != nil}
	if !p.deferral.hasRecord() {
		return nil
	}
	witnesses := job.Outputs[:len(g.Failures)]
	all := slices.Clone(witnesses)
	for i := 0; p.deferral.guards && i < maxUpstream; i++ {
		verdict := graph.NewConst(graph.Int64, nil, on.Name, 0).Blank(graph.Input)
		p.deferral.upstream = append(p.deferral.upstream, len(job.Inputs))
		job.Inputs, all, added = append(job.Inputs, verdict), append(all, verdict), append(added, Input{Scalar: true})
	}
	greatest := all[0]
	for _, w := range all[1:] {
		greatest = greatest.Binary(graph.Max, w)
	}
	place := graph.NewIota(graph.Int32, 1+len(witnesses), on.Name)
	everywhere := func(n *graph.Node) *graph.Node { return n.Reshape([]int{1}).Expand(place.Shape) }
	record := everywhere(greatest)
	for i, w := range witnesses {
		record = place.Equal(place.Like(float64(i+1))).Where(everywhere(w), record)
	}
	job.Outputs, job.Replaces = append([]*graph.Node{record}, job.Outputs[len(witnesses):]...), slices.Clone(job.Replaces)
	for i := range job.Replaces {
		job.Replaces[i][0] += 1 - len(witnesses)
	}
	p.inputs, p.outputs = len(job.Inputs), len(job.Outputs)
	return added
}

// doubtsOf returns those that the outputs of a run get from its inputs. If the run cannot pass them on, it waits for their verdicts.
func (p *Plan) doubtsOf(inputs []Binding) (doubts *device.Doubts) {
	var last *device.Doubts
	for _, in := range inputs {
		if in.Buffer == nil {
			continue
		}
		for part := range in.Buffer.Parts() {
			switch own := part.Doubts(); {
			case own == nil || own == last:
			case p.deferral == nil || part.Device != p.deferral.device: // as one is whose link was lost
				part.Device.Confirm(own)
			default:
				doubts, last = doubts.And(own), own
			}
		}
	}
	if p.deferral != nil && p.deferral.guards && len(doubts.Spoilers()) > maxUpstream {
		p.deferral.device.Confirm(doubts)
		return p.doubtsOf(inputs)
	}
	return doubts
}

// bindings returns the values of the inputs that d, which may be nil, has added to its plan. They say that nothing has failed.
func (d *deferral) bindings() []Binding {
	if d == nil {
		return nil
	}
	return slices.Repeat([]Binding{{Bits: graph.NoFailure & (1<<64 - 1)}}, len(d.upstream))
}

// inherit gives a guarded run the verdicts of its inputs, on the device. It panics if one is known to have failed. d may be nil.
func (d *deferral) inherit(doubts *device.Doubts, spans []accel.Span) {
	if d == nil || !d.guards {
		return
	}
	for i, verdict := range doubts.Spoilers() {
		if !verdict.CopyTo(d.device, spans[d.upstream[i]]) {
			d.device.Confirm(doubts)
		}
	}
}

// conclude gives the outputs of a run their doubts, and returns them by the numbers that the subgraph knows.
func (p *Plan) conclude(inputs []Binding, outputs []*device.Buffer, failures []graph.Failure, inherited *device.Doubts) []*device.Buffer {
	d, results, updates := p.deferral, inherited, inherited
	if !d.hasRecord() {
		for _, b := range outputs {
			b.SetDoubts(inherited)
		}
		return outputs
	}
	switch {
	case len(failures) == 0 && len(inherited.Spoilers()) == 0: // so nothing can fail
		if d.device.Records() {
			break // since the next batch would get the memory, and could not be sent before this run has ended
		}
		outputs[0].Release()
	case d.guards:
		results, updates = inherited.Guarded(device.NewVerdict(outputs[0], failures, inherited))
	default:
		results = inherited.Spoiled(device.NewVerdict(outputs[0], failures, inherited))
	}
	doubts := slices.Repeat([]*device.Doubts{results}, len(outputs))
	for i := 0; d.guards && i < len(p.updates); i++ {
		out, in := p.updates[i][0], p.updates[i][1]
		doubts[out] = updates.And(inputs[in].Buffer.Doubts()) // since the value that it keeps may be a spoiled one
	}
	for i := 1; i < len(outputs); i++ {
		outputs[i].SetDoubts(doubts[i])
	}
	return append(make([]*device.Buffer, d.witnesses), outputs[1:]...)
}

// confirmUnlessShared waits for the verdicts of a plain run if they might spoil a target that has nothing to do with them.
// Its nodes then stay pending if one fails, as on a CPU.
func (g *Subgraph) confirmUnlessShared(inputs []Binding, outputs []*device.Buffer) {
	if len(outputs) > 0 && outputs[len(outputs)-1] == nil { // there is only a record
		device.Of(g.entries[g.outputs[0]].node.Device).Confirm(nil)
	}
	spoilable := func(b *device.Buffer) bool { return b != nil && len(b.Doubts().Spoilers()) > 0 }
	if slices.ContainsFunc(outputs, spoilable) && !g.sharesFate(inputs) {
		for _, b := range outputs[len(g.Failures):] {
			b.Confirm()
		}
	}
}

// sharesFate reports whether it is right for all the targets of g to be spoiled together: each is computed from something that
// an assert is about, or from an input that may be spoiled. Weights that are made in the same plan as a batch are not.
func (g *Subgraph) sharesFate(inputs []Binding) bool {
	doubtful := make([]bool, len(g.entries))
	for _, i := range g.asserted {
		doubtful[i] = true
	}
	for i, e := range g.entries {
		if e.input >= 0 && inputs[e.input].Buffer != nil {
			doubtful[i] = doubtful[i] || len(inputs[e.input].Buffer.Doubts().Spoilers()) > 0
		}
		doubtful[i] = doubtful[i] || slices.ContainsFunc(g.sourcesOf(i), func(s int) bool { return doubtful[s] })
	}
	return !slices.ContainsFunc(g.Targets, func(t Target) bool {
		return t.Output < 0 && len(g.Failures) > 0 || t.Output >= 0 && !doubtful[g.outputs[t.Output]]
	})
}

// checkWitnesses panics for the first assert that has failed.
func checkWitnesses(outputs []*device.Buffer, failures []graph.Failure) {
	for i, failure := range failures {
		device.Check(outputs[i].Read(func(witness []byte) error {
			if value := int64(binary.LittleEndian.Uint64(witness)); value != graph.NoFailure {
				panic(failure(value))
			}
			return nil
		}))
	}
}
