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

// A Replay is what the runs of a jitted function have beside their inputs.
type Replay struct {
	Constants *Constants       // keeps what the plan folds; it may be nil unless some inputs were marked as constant
	Frame     *Frame           // or nil
	Spares    []*device.Buffer // by the number of an output, a buffer that it may take and that is otherwise left as it is
}

// Run runs the plan and returns its outputs, the first of which are for the witnesses of the failures, and may be nil. A nil plan has none.
func (p *Plan) Run(inputs []Binding, failures []graph.Failure, replay Replay) []*device.Buffer {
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
		replay.Spares = append([]*device.Buffer{nil}, replay.Spares[min(len(failures), len(replay.Spares)):]...)
	}
	outputs := p.run(all, failures, replay, doubts)
	copy(inputs, all) // which says what has become of those that were donated
	return p.conclude(inputs, outputs, failures, doubts)
}

// run is Run for inputs and outputs that are on one device each. The doubts are those of the inputs.
func (p *Plan) run(inputs []Binding, failures []graph.Failure, replay Replay, doubts *device.Doubts) []*device.Buffer {
	constants, outputs := replay.Constants.of(p, inputs), p.newOutputs(inputs, replay.Spares)
	if stats.Runs.Add(1); p.warmup != nil {
		p.warmup.left.Add(-1)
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
	for i, b := range outputs {
		spans[p.inputs+i] = b.Span
	}

	r, layout, relayed := &runner{Plan: p, started: inFlight{}}, p, []int(nil)
	if f := replay.Frame; f != nil && f.mu.TryLock() { // or another goroutine has it
		defer f.mu.Unlock()
		f.turn++
		if own := f.layOut(p, inputs, outputs); f.take() {
			r.frame, layout, relayed = f, own, f.relayed
			defer f.giveBack(len(f.arenas))
		}
	}
	blocks := make([]accel.Block, len(layout.arenas))
	for i, a := range layout.arenas {
		var span accel.Span
		if r.frame != nil {
			span = r.frame.arenas[i]
		} else {
			span = a.device.Take(a.bytes)
			defer a.device.GiveBack(span)
		}
		a.device.Renew(span)
		blocks[i] = span.Block
		r.frame.writeScalars(i, a, span.Block, inputs)
	}
	for i, slot := range layout.slots {
		if slot.arena >= 0 {
			spans[i] = accel.Span{Block: blocks[slot.arena], Offset: slot.offset, Size: p.slots[i].bytes}
		}
	}
	for _, b := range relayed {
		if b < p.inputs {
			device.Check(p.slots[b].device.Copy(spans[b], accel.Span{Block: inputs[b].Buffer.Span.Block, Size: spans[b].Size}))
		}
	}
	for _, pair := range p.updates {
		d := p.slots[pair[1]].device
		device.Transfer(d, spans[p.inputs+pair[0]], d, spans[pair[1]])
	}
	p.deferral.inherit(doubts, spans)

	perform := r.perform
	if p.described != nil && profile.On() {
		r.frame = nil // whose recordings are for steps that are not done one by one
		perform = (&timedRun{r, profile.Run{Plan: p.described.Plan}}).perform
	}
	defer r.started.drain()
	deliver := func(first, end int) {
		for _, b := range relayed {
			if i := b - p.inputs; first <= i && i < end {
				device.Check(p.slots[b].device.Copy(outputs[i].Span, spans[b]))
			}
		}
	}
	witnesses := 0
	if p.deferral == nil {
		witnesses = len(failures)
		perform(p.steps[:p.checked], spans)
		deliver(0, witnesses)
		checkWitnesses(outputs, failures)
	}
	perform(p.steps[p.checked:], spans)
	deliver(witnesses, len(outputs))
	runtime.KeepAlive(inputs)
	runtime.KeepAlive(constants)
	return outputs
}

// newOutputs returns the buffers for the outputs of a run: donated inputs, spares, or else new ones.
func (p *Plan) newOutputs(inputs []Binding, spares []*device.Buffer) []*device.Buffer {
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
	for i := range outputs {
		if slot := p.slots[p.inputs+i]; outputs[i] == nil {
			outputs[i] = slot.device.NewBuffer(slot.bytes)
			slot.device.Renew(outputs[i].Span)
		}
	}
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

// A runner does the steps of one run.
type runner struct {
	*Plan
	frame   *Frame // or nil
	started inFlight
}

// perform does steps in order, handing each device its consecutive launches together.
func (r *runner) perform(steps []step, spans []accel.Span) {
	args := 0
	for i := range steps {
		args += len(steps[i].args)
	}
	q := queue{runner: r, launches: make([]accel.Launch, 0, len(steps)), args: make([]accel.Span, 0, args)}
	q.add(steps, spans)
	q.flush()
}

// A queue holds launches for one device.
type queue struct {
	*runner
	launches []accel.Launch
	args     []accel.Span
	last     *step
}

// add does steps in order, but keeps back the launches at their end.
func (q *queue) add(steps []step, spans []accel.Span) {
	for i := range steps {
		s := &steps[i]
		if q.frame != nil && s.loop.isShort() {
			q.unroll(s.loop, spans)
			continue
		}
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
		device.Check(q.last.device.Start(q.launches, q.frame.recording(q.last)))
		stats.Launches.Add(int64(len(q.launches)))
		q.launches, q.args = q.launches[len(q.launches):], q.args[len(q.args):] // the device may keep those
	}
}
