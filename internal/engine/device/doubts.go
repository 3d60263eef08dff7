package device

import (
	"cmp"
	"slices"
)

// Doubts are the verdicts that a buffer depends on, in the order of their runs. They never change, and nil is none.
type Doubts struct {
	spoilers []*Verdict // if one fails, the buffer holds no value
	sparers  []*Verdict // if one fails, the buffer lacks an update
}

// Doubts returns those of b.
func (b *Buffer) Doubts() *Doubts {
	d := b.doubts.Load()
	if d == nil {
		return nil
	}
	current := d.current()
	b.doubts.CompareAndSwap(d, current)
	return current
}

// SetDoubts gives doubts to a buffer that is being written.
func (b *Buffer) SetDoubts(d *Doubts) {
	if d != nil || b.doubts.Load() != nil {
		b.doubts.Store(d)
	}
}

// current returns d without the verdicts that no longer matter. Those are decided in their order.
func (d *Doubts) current() *Doubts {
	spoilers, sparers := d.spoilers, d.sparers
	for len(spoilers) > 0 && spoilers[0].hasPassed() {
		spoilers = spoilers[1:]
	}
	if len(spoilers) > 0 && spoilers[0].hasFailed() {
		spoilers = spoilers[:1]
	}
	for len(sparers) > 0 && sparers[0].isOver() {
		sparers = sparers[1:]
	}
	switch left := len(spoilers) + len(sparers); left {
	case 0:
		return nil
	case len(d.spoilers) + len(d.sparers):
		return d
	}
	return &Doubts{spoilers, sparers}
}

// Spoilers returns the verdicts on which it depends whether a buffer with these doubts holds a value.
func (d *Doubts) Spoilers() []*Verdict {
	if d == nil {
		return nil
	}
	return d.spoilers
}

// And returns the doubts of what is computed from two buffers.
func (d *Doubts) And(e *Doubts) *Doubts {
	if d == nil || e == nil || d == e {
		return cmp.Or(d, e)
	}
	return &Doubts{union(d.spoilers, e.spoilers), union(d.sparers, e.sparers)}
}

// Spoiled returns the doubts of a result of a run with a verdict, whose inputs had d.
func (d *Doubts) Spoiled(v *Verdict) *Doubts { return d.And(&Doubts{spoilers: []*Verdict{v}}) }

// Guarded is Spoiled for a run that updates nothing unless its verdict passes, which it cannot if one of the spoilers fails.
// It also returns the doubts of what that run updates.
func (d *Doubts) Guarded(v *Verdict) (results, updates *Doubts) {
	var sparers []*Verdict
	if d != nil {
		sparers = slices.DeleteFunc(slices.Clone(d.sparers), (*Verdict).isOver)
	}
	return &Doubts{[]*Verdict{v}, sparers}, &Doubts{sparers: append(slices.Clip(sparers), v)}
}

func union(a, b []*Verdict) []*Verdict {
	if len(a) < len(b) {
		a, b = b, a
	}
	if len(b) == 0 || len(a) == len(b) && &a[0] == &b[0] {
		return a
	}
	all := make([]*Verdict, 0, len(a)+len(b))
	for len(a) > 0 && len(b) > 0 {
		order := cmp.Compare(a[0].serial, b[0].serial)
		if order <= 0 {
			all, a = append(all, a[0]), a[1:]
		} else {
			all = append(all, b[0])
		}
		if order >= 0 {
			b = b[1:]
		}
	}
	return append(append(all, a...), b...)
}
