package plan

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/compiler"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

// A loop is a compiler.Loop with its code.
type loop struct {
	compiler.Course
	body, after []step
}

// eachStep calls visit for the steps, and for those in their loops.
func eachStep(steps []compiler.Step, visit func(s compiler.Step, times size.Size)) {
	for _, s := range steps {
		if visit(s, size.Of(1)); s.Loop != nil {
			for _, inner := range s.Loop.Body {
				visit(inner, s.Loop.Count)
			}
			eachStep(s.Loop.After, visit)
		}
	}
}

// repeat runs a loop. Its launches go to the device in batches, so that no memory grows with its length.
func (p *Plan) repeat(l *loop, spans []accel.Span) {
	const batch = 256
	count, q := l.Count.At(p.symbols), queue{runner: &runner{Plan: p}}
	for i := range count {
		p.moveViews(l, spans, i, count)
		if q.add(l.body, spans); len(q.launches) >= batch {
			q.flush()
		}
	}
	q.add(l.after, spans)
	q.flush()
}

// maxUnrolled is the most launches that a loop may add to a recording.
const maxUnrolled = 4096

// isShort reports whether l, which may be nil, is the same few launches in each run.
func (l *loop) isShort() bool {
	return l != nil && !l.Count.IsOpen() && l.Count.Fixed()*len(l.body) <= maxUnrolled && !slices.ContainsFunc(l.body, func(s step) bool { return s.code == nil })
}

// unroll is add for a short loop, which so becomes part of one recording with the launches around it.
func (q *queue) unroll(l *loop, spans []accel.Span) {
	for i := range l.Count.Fixed() {
		q.moveViews(l, spans, i, l.Count.Fixed())
		q.add(l.body, spans)
	}
	q.add(l.after, spans)
}

// moveViews readies spans for step i of so many.
func (p *Plan) moveViews(l *loop, spans []accel.Span, i, count int) {
	for _, v := range l.Views {
		spans[v.Buffer] = p.row(v, spans, l, i, count)
	}
}

// row returns where a view is at step i of so many.
func (p *Plan) row(v compiler.View, spans []accel.Span, l *loop, i, count int) accel.Span {
	if v.Lags {
		if i--; i < 0 {
			return spans[v.Initial]
		}
	}
	if v.Alternates {
		i, count = i%2, 2
	} else if l.Reverse {
		i = count - 1 - i
	}
	whole := spans[v.Of]
	return accel.Span{Block: whole.Block, Offset: whole.Offset + i*(p.slots[v.Of].bytes/count), Size: p.slots[v.Buffer].bytes}
}
