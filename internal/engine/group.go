package engine

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/compiler"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// A group is several devices under one name. It holds no memory and runs nothing: a buffer on it has
// a part on each member, and a plan has steps for each. Its target is that of the first.
type group struct {
	accel.Device
	members []*device
}

func (g group) Wait() (err error) {
	for _, d := range g.members {
		err = errors.Join(err, d.Wait())
	}
	return err
}

func openGroup(name string) (*device, error) {
	var g group
	names := graph.Devices(name)
	for i, member := range names {
		d, err := open(strings.TrimSpace(member))
		if err != nil {
			return nil, err
		}
		if slices.Contains(g.members, d) {
			return nil, fmt.Errorf("the device %s is twice in %q", d.name, name)
		}
		g.members, names[i] = append(g.members, d), d.name
	}
	g.Device, name = g.members[0].Device, strings.Join(names, ",")
	d, _ := devices.LoadOrStore(name, &device{Device: g, name: name})
	return d.(*device), nil
}

// appendPlace adds the device and layout of n to a key.
func appendPlace(key []byte, n *graph.Node) []byte {
	if key = append(key, n.Device...); n.Layout.IsSplit() {
		return appendInts(append(key, 1), []int{n.Layout.Axis, n.Layout.Units})
	}
	return append(key, 0)
}

// shards is what a buffer on a group consists of.
type shards struct {
	parts []*buffer
	// The whole is this many rows, each of which is a row of every part in turn. It is 0 if every part is the whole.
	rows int
}

// assemble returns the buffer of a node like n, given one for each of its devices.
func assemble(n *graph.Node, parts []*buffer) *buffer {
	if len(parts) == 1 {
		return parts[0]
	}
	s := &shards{parts: parts}
	if n.Layout.IsSplit() {
		s.rows = graph.Count(n.Shape[:n.Layout.Axis])
	}
	return &buffer{device: deviceOf(n.Device), span: accel.Span{Size: n.Bytes()}, shards: s}
}

// exchange copies between the bytes of the whole and those of each part, which access shows.
func (s *shards) exchange(whole []byte, access func(*buffer, func([]byte) error) error, move func(inWhole, inPart []byte)) error {
	rows, offset := max(s.rows, 1), 0
	for _, part := range s.parts {
		width := part.span.Size / rows
		if err := access(part, func(data []byte) error {
			for row := range rows {
				move(whole[row*(len(whole)/rows)+offset:][:width], data[row*width:][:width])
			}
			return nil
		}); err != nil {
			return err
		}
		if s.rows > 0 {
			offset += width
		}
	}
	return nil
}

func (s *shards) read(bytes int, use func([]byte) error) error {
	if s.rows == 0 {
		return s.parts[0].read(use)
	}
	whole := make([]byte, bytes)
	if err := s.exchange(whole, (*buffer).read, func(inWhole, inPart []byte) { copy(inWhole, inPart) }); err != nil {
		return err
	}
	return use(whole)
}

// loadData returns a new buffer with the elements of a Data node.
func loadData(n *graph.Node, load graph.Loader) *buffer {
	write := func(b *buffer, fill func([]byte) error) error { return b.device.Write(b.span, fill) }
	d := deviceOf(n.Device)
	g, isGroup := d.Device.(group)
	if !isGroup {
		b := d.newBuffer(n.Bytes())
		check(write(b, load))
		return b
	}
	parts := make([]*buffer, len(g.members))
	for i, member := range g.members {
		shape, _ := n.Layout.Part(n.Shape, i, len(parts))
		parts[i] = member.newBuffer(graph.Count(shape) * n.DType.Size())
	}
	b, whole := assemble(n, parts), make([]byte, n.Bytes())
	check(load(whole))
	check(b.shards.exchange(whole, write, func(inWhole, inPart []byte) { copy(inPart, inWhole) }))
	return b
}

// A spread relates the inputs and outputs of a graph that has groups to those of its plan, which has one for each device.
type spread struct {
	inputs  []int         // how many devices each is on
	outputs []*graph.Node // their forms
}

func (o *outline) hasGroups() bool {
	return slices.ContainsFunc(o.entries, func(e entry) bool { return graph.IsGroup(e.node.Device) })
}

// spreadOver readies p for the groups of a job, if it has any, and returns the inputs of the program that it will become.
func (p *plan) spreadOver(job *compiler.Job, o *outline) []input {
	p.inputs, p.outputs = len(job.Inputs), len(job.Outputs)
	if !o.hasGroups() {
		return o.inputs
	}
	p.spread, p.outputs = new(spread), 0
	var inputs []input
	for _, in := range o.inputs {
		count := len(graph.Devices(in.node.Device))
		p.spread.inputs, inputs = append(p.spread.inputs, count), append(inputs, slices.Repeat([]input{in}, count)...)
	}
	for i, n := range job.Outputs {
		if i < len(o.failures) && graph.IsGroup(n.Device) { // one copy of a witness is enough
			n = n.Transfer(graph.Devices(n.Device)[0], graph.Layout{})
		}
		job.Outputs[i], p.outputs = n, p.outputs+len(graph.Devices(n.Device))
		p.spread.outputs = append(p.spread.outputs, n.Blank(graph.Data))
	}
	p.inputs = len(inputs)
	return inputs
}

// run runs the plan and returns its outputs. The first outputs are the witnesses of the failures.
func (p *plan) run(inputs []binding, failures []graph.Failure) []*buffer {
	if p.spread == nil {
		return p.runParts(inputs, failures)
	}
	bound := make([]binding, 0, p.inputs)
	for i, in := range inputs {
		for d := range p.spread.inputs[i] {
			if bound = append(bound, in); in.buffer != nil && in.buffer.shards != nil {
				bound[len(bound)-1].buffer = in.buffer.shards.parts[d]
			}
		}
	}
	parts := p.runParts(bound, failures)
	for i, count := range p.spread.inputs {
		inputs[i].spare = !slices.ContainsFunc(bound[:count], func(b binding) bool { return !b.spare })
		bound = bound[count:]
	}
	outputs := make([]*buffer, len(p.spread.outputs))
	for i, n := range p.spread.outputs {
		count := strings.Count(n.Device, ",") + 1
		outputs[i], parts = assemble(n, slices.Clone(parts[:count])), parts[count:]
	}
	return outputs
}
