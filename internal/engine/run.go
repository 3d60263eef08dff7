package engine

import (
	"encoding/binary"
	"runtime"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/profile"
)

// A binding is the value of one of a plan's inputs: a buffer, or the bits of a scalar.
type binding struct {
	buffer *buffer
	bits   uint64
	spare  bool // nothing else will read the buffer; a run clears this if an output takes the buffer over
}

// runParts is run for inputs and outputs that are on one device each.
func (p *plan) runParts(inputs []binding, failures []graph.Failure) []*buffer {
	if stats.runs.Add(1); p.use != nil {
		p.use.left.Add(-1)
	}
	outputs := make([]*buffer, p.outputs)
	for _, s := range p.steps[p.checked:] {
		if s.canTakeOver && inputs[s.args[1]].spare {
			outputs[s.args[0]-p.inputs], inputs[s.args[1]].spare = inputs[s.args[1]].buffer, false
		}
	}
	spans := make([]accel.Span, len(p.slots))
	for i, in := range inputs[:p.inputs] {
		if in.buffer != nil {
			spans[i] = in.buffer.span
		}
	}
	for i, in := range inputs[p.inputs:] {
		spans[p.derived[i]] = in.buffer.span
	}
	for i := range outputs {
		if slot := p.slots[p.inputs+i]; outputs[i] == nil {
			outputs[i] = slot.device.newBuffer(slot.bytes)
			slot.device.renew(outputs[i].span)
		}
		spans[p.inputs+i] = outputs[i].span
	}
	blocks := make([]accel.Block, len(p.arenas))
	for i, a := range p.arenas {
		span := a.device.take(a.bytes)
		defer a.device.giveBack(span)
		a.device.renew(span)
		blocks[i] = span.Block
		a.writeScalars(span.Block, inputs)
	}
	for i, slot := range p.slots {
		if slot.arena >= 0 {
			spans[i] = accel.Span{Block: blocks[slot.arena], Offset: slot.offset, Size: slot.bytes}
		}
	}

	started, perform := flights{}, p.perform
	if p.described != nil && profile.On() {
		perform = (&timedRun{p, profile.Run{Plan: p.described.Plan}}).perform
	}
	defer started.land()
	perform(p.steps[:p.checked], spans, started)
	for i, failure := range failures {
		check(outputs[i].read(func(witness []byte) error {
			if value := int64(binary.LittleEndian.Uint64(witness)); value != graph.NoFailure {
				panic(failure(value))
			}
			return nil
		}))
	}
	perform(p.steps[p.checked:], spans, started)
	runtime.KeepAlive(inputs)
	return outputs
}

// renew tells a device that memory from the pool has no more to do with any work that failed on it.
func (d *device) renew(s accel.Span) {
	if survivor, ok := d.Device.(accel.Survivor); ok {
		survivor.Renew(s.Block)
	}
}

// isLost reports whether a buffer depends on work that is known to have failed.
func (b binding) isLost() bool {
	survivor, ok := b.buffer.device.Device.(accel.Survivor)
	return ok && survivor.Lost(b.buffer.span)
}

func (a arena) writeScalars(block accel.Block, inputs []binding) {
	if len(a.scalars) == 0 {
		return
	}
	check(a.device.Write(accel.Span{Block: block, Size: scalarBytes * len(a.scalars)}, func(data []byte) error {
		for i, input := range a.scalars {
			binary.LittleEndian.PutUint64(data[scalarBytes*i:], inputs[input].bits)
		}
		return nil
	}))
}

// perform does steps in order, handing each device its consecutive launches together.
func (p *plan) perform(steps []step, spans []accel.Span, started flights) {
	launches, args := make([]accel.Launch, 0, len(steps)), make([]accel.Span, 0, p.args)
	for i, s := range steps {
		if s.collective != nil {
			started.step(s, spans)
			continue
		}
		if s.code == nil {
			transfer(s.device, spans[s.args[0]], p.slots[s.args[1]].device, spans[s.args[1]])
			continue
		}
		for _, b := range s.args {
			args = append(args, spans[b])
		}
		launches = append(launches, accel.Launch{Code: s.code.Code, Args: args[len(args)-len(s.args):]})
		if i+1 < len(steps) && steps[i+1].code != nil && steps[i+1].device == s.device {
			continue
		}
		check(s.start(launches))
		stats.launches.Add(int64(len(launches)))
		launches = launches[len(launches):]
	}
}

func transfer(to *device, dst accel.Span, from *device, src accel.Span) {
	if dst == src {
		return // the output has taken over the input's buffer
	}
	stats.copied.Add(int64(src.Size))
	if to == from {
		check(to.Copy(dst, src))
		return
	}
	check(from.Read(src, func(data []byte) error {
		return to.Write(dst, func(into []byte) error {
			copy(into, data)
			return nil
		})
	}))
}
