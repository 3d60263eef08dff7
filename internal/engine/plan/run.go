package plan

import (
	"encoding/binary"
	"runtime"
	"slices"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/engine/stats"
	"github.com/tinyrepl/tinyrepl/internal/profile"
)

// A Binding is the value of one of a plan's inputs: a buffer, or the bits of a scalar.
type Binding struct {
	Buffer  *device.Buffer
	Bits    uint64
	Donated bool // nothing else will read the buffer; a run clears this if an output takes the buffer over
}

// Run runs the plan and returns its outputs, the first of which are for the witnesses of the failures, and may be nil. A nil plan has none.
// constants keeps what the plan folds from one run to the next. It may be nil unless some inputs were marked as constant.
// spares has, by the number of an output, a buffer that it may take and that is otherwise left as it is. It may be nil.
func (p *Plan) Run(inputs []Binding, failures []graph.Failure, constants *Constants, spares []*device.Buffer) []*device.Buffer {
	if p == nil {
		return nil
	}
	pinned := 0
	defer func() {
		for _, in := range inputs[:pinned] {
			if in.Buffer != nil {
				in.Buffer.Unpin()
			}
		}
	}()
	for ; pinned < len(inputs); pinned++ {
		if b := inputs[pinned].Buffer; b != nil {
			b.Pin()
		}
	}
	doubts := p.doubtsOf(inputs)
	if p.sharding != nil {
		return p.runSharded(inputs, failures)
	}
	all := append(append(slices.Clip(inputs), p.deferral.bindings()...), p.given...)
	if p.deferral.hasRecord() {
		p.deferral.device.Throttle()
		spares = append([]*device.Buffer{nil}, spares[min(len(failures), len(spares)):]...)
	}
	outputs := p.run(all, constants.of(p, all), spares, failures, doubts)
	copy(inputs, all) // which says what has become of those that were donated
	return p.conclude(outputs, failures, doubts)
}

// run is Run for inputs and outputs that are on one device each.
func (p *Plan) run(inputs []Binding, constants, spares []*device.Buffer, failures []graph.Failure, doubts *device.Doubts) []*device.Buffer {
	if stats.Runs.Add(1); p.warmup != nil {
		p.warmup.left.Add(-1)
	}
	outputs := make([]*device.Buffer, p.outputs)
	for _, pairs := range [...][][2]int{p.heirs, p.updates} {
		for _, pair := range pairs {
			if in := &inputs[pair[1]]; in.Donated {
				outputs[pair[0]], in.Donated = in.Buffer, false
			}
		}
	}
	for i, b := range spares {
		if slot := p.slots[p.inputs+i]; b != nil && outputs[i] == nil && p.late[i] && b.Device == slot.device && b.Span.Size == slot.bytes {
			outputs[i] = b
			slot.device.Renew(b.Span)
		}
	}
	spans := make([]accel.Span, len(p.slots))
	for i, in := range inputs {
		if in.Buffer != nil {
			spans[i] = in.Buffer.Span
		}
	}
	for i, b := range constants {
		spans[p.constants[i]] = b.Span
	}
	for i := range outputs {
		if slot := p.slots[p.inputs+i]; outputs[i] == nil {
			outputs[i] = slot.device.NewBuffer(slot.bytes)
			slot.device.Renew(outputs[i].Span)
		}
		spans[p.inputs+i] = outputs[i].Span
	}
	blocks := make([]accel.Block, len(p.arenas))
	for i, a := range p.arenas {
		span := a.device.Take(a.bytes)
		defer a.device.GiveBack(span)
		a.device.Renew(span)
		blocks[i] = span.Block
		a.writeScalars(span.Block, inputs)
	}
	for i, slot := range p.slots {
		if slot.arena >= 0 {
			spans[i] = accel.Span{Block: blocks[slot.arena], Offset: slot.offset, Size: slot.bytes}
		}
	}
	for _, pair := range p.updates {
		d := p.slots[pair[1]].device
		device.Transfer(d, spans[p.inputs+pair[0]], d, spans[pair[1]])
	}
	if d := p.deferral; d != nil && d.guards {
		for i, verdict := range doubts.Spoilers() {
			if !verdict.CopyTo(d.device, spans[d.upstream[i]]) {
				d.device.Confirm(doubts) // which panics
			}
		}
	}

	started, perform := inFlight{}, p.perform
	if p.described != nil && profile.On() {
		perform = (&timedRun{p, profile.Run{Plan: p.described.Plan}}).perform
	}
	defer started.drain()
	if p.deferral == nil {
		perform(p.steps[:p.checked], spans, started)
		checkWitnesses(outputs, failures)
	}
	perform(p.steps[p.checked:], spans, started)
	runtime.KeepAlive(inputs)
	runtime.KeepAlive(constants)
	return outputs
}

func (a arena) writeScalars(block accel.Block, inputs []Binding) {
	if len(a.scalars) == 0 {
		return
	}
	device.Check(a.device.Write(accel.Span{Block: block, Size: scalarBytes * len(a.scalars)}, func(data []byte) error {
		for i, input := range a.scalars {
			binary.LittleEndian.PutUint64(data[scalarBytes*i:], inputs[input].Bits)
		}
		return nil
	}))
}

// perform does steps in order, handing each device its consecutive launches together.
func (p *Plan) perform(steps []step, spans []accel.Span, started inFlight) {
	args := 0
	for i := range steps {
		args += len(steps[i].args)
	}
	q := queue{Plan: p, started: started, launches: make([]accel.Launch, 0, len(steps)), args: make([]accel.Span, 0, args)}
	q.add(steps, spans)
	q.flush()
}

// A queue holds launches for one device.
type queue struct {
	*Plan
	started  inFlight
	launches []accel.Launch
	args     []accel.Span
	last     *step
}

// add does steps in order, but keeps back the launches at their end.
func (q *queue) add(steps []step, spans []accel.Span) {
	for i := range steps {
		s := &steps[i]
		if s.code == nil || q.last != nil && s.device != q.last.device {
			q.flush()
		}
		switch {
		case s.collective != nil:
			q.started.step(*s, spans)
		case s.loop != nil:
			q.repeat(s.loop, spans)
		case s.host != nil:
			q.callHost(s, spans)
		case s.code == nil:
			device.Transfer(s.device, spans[s.args[0]], q.slots[s.args[1]].device, spans[s.args[1]])
		default:
			for _, b := range s.args {
				q.args = append(q.args, spans[b])
			}
			q.last, q.launches = s, append(q.launches, accel.Launch{Code: s.code.Code, Args: q.args[len(q.args)-len(s.args):]})
		}
	}
}

func (q *queue) flush() {
	if len(q.launches) > 0 {
		device.Check(q.last.device.Start(q.launches, q.last.recording))
		stats.Launches.Add(int64(len(q.launches)))
		q.launches, q.args = q.launches[len(q.launches):], q.args[len(q.args):] // the device may keep those
	}
}
