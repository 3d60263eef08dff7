package plan

import (
	"slices"
	"sync"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
)

// A device that records launches is quickest if they have the same addresses each time. Updates have, since they are made in place.
// A frame sees to the rest, for the replays of one function:
//
//   - It takes the same arenas from the pool, which lends them to other plans in between.
//   - It relays the inputs and outputs that are other buffers each time, such as a batch and a loss: the kernels have them in an arena,
//     and they are copied there or from there.
//   - Where sizes are open, it keeps one layout for as long as they fit.
const (
	movesToRelay = 2 // runs in a row in which an input or output is another buffer
	maxRelayed   = 16
	smallRelay   = 1 << 20 // bytes; what is larger is relayed only if the plan's intermediates dwarf it
	numberTurns  = 4
)

// A Frame keeps the addresses of a plan's launches from one run to the next.
type Frame struct {
	program *compiled

	mu         sync.Mutex
	serials    []uint64 // of each input and output in the last run
	moves      []int    // in how many runs in a row that has changed
	relayed    []int
	layout     *Plan // whose slots are at least as large as those of any run so far
	arenas     []accel.Span
	recordings map[*step]*device.Recording

	// Scalars go to their arena by way of a buffer that the run before is not using, so they can be sent while that works.
	numbers map[[2]int]*device.Buffer // by arena and turn
	turn    int
}

// Frame returns a frame for p, or nil if it needs none. That is other, if other is for p at any size. Both may be nil.
func (p *Plan) Frame(other *Frame) *Frame {
	switch {
	case p == nil || p.sharding != nil || !slices.ContainsFunc(p.steps, func(s step) bool { return s.device.Records() && (len(p.steps) > 1 || s.loop != nil) }):
		return nil
	case other != nil && other.program == p.compiled:
		return other
	}
	count := p.inputs + p.outputs
	return &Frame{program: p.compiled, serials: make([]uint64, count), moves: make([]int, count), recordings: map[*step]*device.Recording{}}
}

// layOut returns where a run of p with the given buffers has its slots.
func (f *Frame) layOut(p *Plan, inputs []Binding, outputs []*device.Buffer) *Plan {
	stale := f.layout == nil
	for b := range f.serials {
		var serial uint64
		if b >= p.inputs {
			serial = outputs[b-p.inputs].Serial
		} else if inputs[b].Buffer != nil {
			serial = inputs[b].Buffer.Serial
		}
		if f.moves[b]++; serial == f.serials[b] || f.serials[b] == 0 {
			f.moves[b] = 0
		}
		if f.serials[b] = serial; f.moves[b] == movesToRelay && f.isWorthRelaying(p, b) {
			f.relayed, stale = append(f.relayed, b), true
		}
	}
	for b := 0; !stale && p.symbols != nil && b < len(p.slots); b++ {
		stale = p.slots[b].bytes > f.layout.slots[b].bytes
	}
	if !stale {
		return f.layout
	}
	layout := &Plan{compiled: p.compiled, slots: slices.Clone(p.slots)}
	for b := range layout.slots {
		s := &layout.slots[b]
		if s.arena = -1; f.layout == nil {
			continue
		}
		if before := f.layout.slots[b].bytes; s.bytes <= before {
			s.bytes = before
		} else if s.device.Fits(s.bytes + s.bytes/4) { // it will probably grow again
			s.bytes += s.bytes / 4
		}
	}
	layout.layOut(f.relayed...)
	f.layout, f.arenas, f.numbers = layout, make([]accel.Span, len(layout.arenas)), map[[2]int]*device.Buffer{}
	return layout
}

// isWorthRelaying reports whether copying an input or output costs less than giving the recording its address.
func (f *Frame) isWorthRelaying(p *Plan, b int) bool {
	intermediates := 0
	for _, a := range p.arenas {
		intermediates += a.bytes
	}
	return p.slots[b].device.Records() && len(f.relayed) < maxRelayed && !slices.Contains(f.relayed, b) && p.slots[b].bytes <= max(smallRelay, intermediates/8) &&
		!slices.ContainsFunc(p.updates, func(pair [2]int) bool { return b == p.inputs+pair[0] || b == pair[1] })
}

// take finds memory for the arenas, which the caller must give back. They may be larger than a run needs, so if there is
// no room for them, it only forgets the layout and returns false.
func (f *Frame) take() bool {
	for i, a := range f.layout.arenas {
		if f.arenas[i].Block != nil && a.device.TakeAgain(f.arenas[i]) {
			continue
		}
		var err error
		if f.arenas[i], err = a.device.TryTake(a.bytes); err != nil {
			f.giveBack(i)
			f.layout, f.relayed = nil, nil
			return false
		}
	}
	return true
}

// giveBack gives back the first so many arenas.
func (f *Frame) giveBack(count int) {
	for i, a := range f.layout.arenas[:count] {
		a.device.GiveBack(f.arenas[i])
	}
}

// writeScalars writes the scalars of one of a layout's arenas. f may be nil.
func (f *Frame) writeScalars(i int, a arena, block accel.Block, inputs []Binding) {
	if f == nil || len(a.scalars) == 0 || !a.device.Records() {
		a.writeScalars(block, inputs)
		return
	}
	key := [2]int{i, f.turn % numberTurns}
	if f.numbers[key] == nil {
		for turn := range numberTurns {
			f.numbers[[2]int{i, turn}] = a.device.NewBuffer(scalarBytes * len(a.scalars))
		}
	}
	numbers := f.numbers[key]
	a.device.Renew(numbers.Span)
	a.writeScalars(numbers.Span.Block, inputs)
	numbers.CopyTo(accel.Span{Block: block})
}

// recording returns that of the consecutive launches which end with a step. f may be nil.
func (f *Frame) recording(last *step) *device.Recording {
	if f == nil {
		return last.recording
	}
	if f.recordings[last] == nil {
		f.recordings[last] = last.device.NewRecording()
	}
	return f.recordings[last]
}
