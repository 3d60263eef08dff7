package device

import (
	"cmp"
	"encoding/binary"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/goroutine"
)

// Nothing waits for the asserts of a run on an asynchronous device. They leave a record there, which comes back with the next read.
// If one has failed:
//
//   - reading a result of the run, or anything computed from one, panics each time;
//   - what the run was to update keeps its value, and reading that, or anything computed from it, panics unless the fault has been told;
//   - so does any other read on the device by the goroutine that started the run.

const (
	maxPending = 1024    // verdicts of a device, after which a run waits for them
	maxAlong   = 4 << 20 // bytes of a buffer that are copied beside the records, so that one wait serves both
)

// A Verdict says whether the asserts of a run have held.
type Verdict struct {
	serial    uint64
	goroutine uintptr
	outcome   atomic.Pointer[outcome] // nil while it is pending

	// While it is pending:
	record   *Buffer // Int64s: the greatest of the witnesses, its own and those upstream, and then each of its own
	failures []graph.Failure
	upstream []*Verdict // of the run's inputs
}

// An outcome is shared by the run that is at fault and those that have read its results.
type outcome struct {
	fault *graph.Error // or nil
	told  atomic.Bool
}

// verdicts lists those of a device.
type verdicts struct {
	settling sync.Mutex

	mu              sync.Mutex
	pending, untold []*Verdict // in the order of their runs
	count           uint64
	lastReport      *graph.Error
	lastTold        []*Verdict // by that
}

func (v *Verdict) hasPassed() bool {
	o := v.outcome.Load()
	return o != nil && o.fault == nil
}

func (v *Verdict) hasFailed() bool {
	o := v.outcome.Load()
	return o != nil && o.fault != nil
}

// isOver reports whether v has passed, or its fault has been told.
func (v *Verdict) isOver() bool {
	return v.hasPassed() || v.hasFailed() && v.outcome.Load().told.Load()
}

// NewVerdict returns the verdict of a run that has been started, and takes over its record.
func NewVerdict(record *Buffer, failures []graph.Failure, inputs *Doubts) *Verdict {
	v, list := &Verdict{goroutine: goroutine.ID(), record: record, failures: failures, upstream: inputs.Spoilers()}, &record.Device.verdicts
	list.mu.Lock()
	defer list.mu.Unlock()
	list.count++
	v.serial, list.pending = list.count, append(list.pending, v)
	return v
}

// CopyTo copies to a span an Int64 that is graph.NoFailure if v passes. It is not done if v has failed already.
func (v *Verdict) CopyTo(d *Device, span accel.Span) (done bool) {
	d.verdicts.mu.Lock()
	defer d.verdicts.mu.Unlock()
	if v.record != nil {
		Check(d.Copy(span, accel.Span{Block: v.record.Span.Block, Size: span.Size}))
	}
	return !v.hasFailed()
}

// Throttle waits for the verdicts of d if there are too many, and panics as a read would. So a loop that never reads still hears of a fault.
func (d *Device) Throttle() {
	if len(d.verdicts.snapshot()) >= maxPending {
		d.Confirm(nil)
	}
}

func (list *verdicts) snapshot() []*Verdict {
	list.mu.Lock()
	defer list.mu.Unlock()
	return slices.Clip(list.pending)
}

// Confirm waits for the pending verdicts of d, and panics as the read of a buffer with some doubts would. Those may be nil.
func (d *Device) Confirm(doubts *Doubts) {
	if d.Asynchronous() {
		_, err := d.settle(accel.Span{})
		Check(err)
		d.report(doubts)
	}
}

// settle decides the pending verdicts. It returns the bytes of a span too, if it has read them in the same wait.
func (d *Device) settle(along accel.Span) (data []byte, _ error) {
	list := &d.verdicts
	if len(list.snapshot()) == 0 {
		return nil, nil
	}
	list.settling.Lock()
	defer list.settling.Unlock()
	pending := list.snapshot()
	if len(pending) == 0 {
		return nil, nil
	}
	spans := make([]accel.Span, len(pending), len(pending)+1)
	for i, v := range pending {
		spans[i] = v.record.Span
	}
	contents, err := d.readTogether(append(spans, along))
	if err != nil && !slices.ContainsFunc(append(spans, along), d.isLost) {
		return nil, err
	}
	outcomes := make([]*outcome, len(pending))
	if contents != nil {
		data = contents[len(pending)]
	} else {
		contents = make([][]byte, len(pending))
		for i, span := range spans {
			if err := d.Read(span, keepIn(&contents[i])); err != nil && d.isLost(span) {
				outcomes[i] = &outcome{fault: graph.Errorf("Realize", "%w", err)}
			} else if err != nil {
				return nil, err
			}
		}
	}

	list.mu.Lock()
	defer list.mu.Unlock()
	for i, v := range pending {
		if outcomes[i] == nil {
			outcomes[i] = v.judge(contents[i])
		}
		if v.outcome.Store(outcomes[i]); !v.isOver() {
			list.untold = append(list.untold, v)
		}
		v.record.Release()
		v.record, v.failures, v.upstream = nil, nil, nil
	}
	list.pending = slices.Clone(list.pending[len(pending):])
	return data, nil
}

var passed = new(outcome)

// judge returns the outcome of v, given its record. Those upstream have theirs.
func (v *Verdict) judge(record []byte) *outcome {
	if at := slices.IndexFunc(v.upstream, (*Verdict).hasFailed); at >= 0 {
		return v.upstream[at].outcome.Load()
	}
	for i, failure := range v.failures {
		if witness := int64(binary.LittleEndian.Uint64(record[8*(i+1):])); witness != graph.NoFailure {
			return &outcome{fault: failure(witness)}
		}
	}
	return passed
}

func keepIn(kept *[]byte) func([]byte) error {
	return func(data []byte) error {
		*kept = slices.Clone(data)
		return nil
	}
}

// readTogether returns the bytes of some spans, for one wait, or nil if there is no room for that. All but the last have a multiple of 8.
func (d *Device) readTogether(spans []accel.Span) (contents [][]byte, _ error) {
	total := 0
	for _, s := range spans {
		total += s.Size
	}
	found, err := d.pool.Take(d.sizeFor(total))
	if err != nil {
		return nil, nil
	}
	defer d.pool.Put(found, d.sizeFor(total))
	whole := accel.Span{Block: found.Memory}
	d.Renew(whole)
	for _, s := range spans {
		if s.Size > 0 {
			err = cmp.Or(err, d.Copy(accel.Span{Block: whole.Block, Offset: whole.Size, Size: s.Size}, s))
		}
		whole.Size += s.Size
	}
	var data []byte
	if err = cmp.Or(err, d.Read(whole, keepIn(&data))); err != nil {
		return nil, err
	}
	for _, s := range spans {
		if contents = append(contents, nil); s.Size > 0 {
			contents[len(contents)-1], data = data[:s.Size:s.Size], data[s.Size:]
		}
	}
	return contents, nil
}

// report panics with the first fault that concerns a reader, and counts the others that are then told.
func (d *Device) report(doubts *Doubts) {
	var first *outcome
	if at := slices.IndexFunc(doubts.Spoilers(), (*Verdict).hasFailed); at >= 0 {
		first = doubts.spoilers[at].outcome.Load()
	}
	list, others := &d.verdicts, 0
	list.mu.Lock()
	defer list.mu.Unlock()
	for _, v := range list.untold {
		o := v.outcome.Load()
		concerns := o == first || v.goroutine == goroutine.ID() || doubts != nil && slices.Contains(doubts.sparers, v)
		if concerns && !o.told.Swap(true) {
			if first = cmp.Or(first, o); first != o {
				others++
			}
		}
	}
	if first == nil {
		return
	}
	failure := first.fault
	if others > 0 {
		failure = failure.With("; it is one of %d faults on %s since the last read", others+1, d.Name)
	}
	list.lastReport, list.lastTold = failure, slices.DeleteFunc(slices.Clone(list.untold), func(v *Verdict) bool { return !v.isOver() })
	list.untold = slices.DeleteFunc(list.untold, (*Verdict).isOver)
	panic(failure)
}

// Retract says that the engine has recovered from a failure and told no one. The faults that it reported are then reported again.
func (d *Device) Retract(failure *graph.Error) {
	list := &d.verdicts
	list.mu.Lock()
	defer list.mu.Unlock()
	if failure != list.lastReport {
		return
	}
	for _, v := range list.lastTold {
		v.outcome.Load().told.Store(false)
	}
	list.untold, list.lastTold = append(list.lastTold, list.untold...), nil
}
