package metal

import (
	"cmp"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// A content is what a block holds between two renewals. Metal goes on after a command buffer
// has failed, so a content keeps the range of its bytes that depend on one.
type content struct {
	start, end int
	lostTo     error
}

// A region is a span in the content that its block had when some work was started.
type region struct {
	of         *content
	start, end int
}

func regionOf(s accel.Span) region {
	return region{s.Block.(*block).content, s.Offset, s.Offset + s.Size}
}

// failure returns what any of the region was lost to, or nil.
func (r region) failure() error {
	if max(r.start, r.of.start) < min(r.end, r.of.end) {
		return r.of.lostTo
	}
	return nil
}

func (r region) lose(to error) {
	if c := r.of; c.start < c.end {
		r.start, r.end = min(r.start, c.start), max(r.end, c.end)
	}
	*r.of = content{r.start, r.end, to}
}

// restore notes that all of the region has been written. One in the middle of a loss stays lost.
func (r region) restore() {
	if r.start <= r.of.start {
		r.of.start = max(r.of.start, r.end)
	}
}

// An effect is what a dispatch does to the regions of its parameters. Without those, it is a copy of the second region to the first.
type effect struct {
	regions []region
	params  []*ir.Buffer
}

// apply passes on to what was written the failure of the work, or else that of any region which it used.
// A kernel may write only part of a parameter, so it restores none.
func (e effect) apply(failure error) {
	if e.params == nil {
		e.regions[0].restore()
	}
	for _, r := range e.regions {
		failure = cmp.Or(failure, r.failure())
	}
	for i, r := range e.regions {
		if failure != nil && (e.params == nil && i == 0 || e.params != nil && e.params[i].Written) {
			r.lose(failure)
		}
	}
}
