package plan

import (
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
		}
	}
}

// repeat runs a loop. Its launches go to the device in batches, so that no memory grows with its length.
func (p *Plan) repeat(l *loop, spans []accel.Span) {
	const batch = 256
	count, q := l.Count.At(p.symbols), queue{Plan: p}
	for i := range count {
		for _, v := range l.Views {
			spans[v.Buffer] = p.row(v, spans, l, i, count)
		}
		if q.add(l.body, spans); len(q.launches) >= batch {
			q.flush()
		}
	}
	q.add(l.after, spans)
	q.flush()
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
