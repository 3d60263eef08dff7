package compiler

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

// A Loop is steps that are done again and again, on buffers that move along others.
type Loop struct {
	Course
	Body    []Step
	After   []Step // are done once, with the views where the last step left them
	Written int    // how many of its step's Args, at their start, it writes
}

// A Course says where a loop's buffers are at each step.
type Course struct {
	Count   size.Size
	Reverse bool // it takes the rows from the last to the first
	Views   []View
}

// A View is a buffer that has no memory of its own. At each step of a loop it is one of the equal rows of another.
type View struct {
	Buffer, Of int
	Alternates bool // there are only two rows, which the steps take in turn; otherwise there is one for each
	// If Lags is set, it is the row of the step before, and the buffer Initial at the first.
	Lags    bool
	Initial int
}

// A loopWriter compiles the body of a loop as a job of its own, and writes the steps that run it:
//
//	h = Loop(h0, xs, w) with the body h' = tanh(x + h w)      packed = pack(w)
//	                                                          for each row t of xs:
//	                                                            hs[t] = tanh(xs[t] + hs[t-1] packed)
type loopWriter struct {
	*writer
	*nest.Nest
	loop     *Loop
	states   int
	numbers  []int // in the program, of each of the body's buffers
	constant []bool
	written  []int // the buffers that it writes, without the views
}

func (w *writer) writeLoop(n *nest.Nest) {
	initial, sequences, _, reverse := n.Node.Parts()
	l := &loopWriter{writer: w, Nest: n, loop: &Loop{Course: Course{Count: n.Node.Sizes()[0], Reverse: reverse}}, states: len(initial)}
	sources := w.number(buffersOf(n.Stores[0].Value.Args)...)
	job, results := l.job(len(initial) + len(sequences))
	if job.Symbols > 0 {
		sources = append(sources, w.number(w.nests.SymbolsOn(n.Device()))...)
	}
	body := Compile(job)

	l.numbers, l.constant = slices.Clone(sources), slices.Concat(job.Constant, make([]bool, len(body.Buffers)-len(sources)))
	for i, result := range results {
		output := body.Buffers[len(sources)+i]
		rows := l.rowsOf(result, output)
		if l.numbers = append(l.numbers, l.view(output, rows)); result < l.states {
			rows.Lags, rows.Initial = true, sources[result]
			l.numbers[result] = l.view(output, rows)
		}
		if final := l.bufferOf(result, true); final >= 0 {
			l.loop.After = append(l.loop.After, Step{Args: []int{final, l.numbers[len(sources)+i]}})
		}
	}
	for i := l.states; i < l.states+len(sequences); i++ {
		l.numbers[i] = l.view(body.Buffers[i], View{Of: sources[i]})
	}
	for _, b := range body.Buffers[len(l.numbers):] {
		l.numbers = append(l.numbers, w.newBuffer(b))
	}
	l.write(body.Steps, len(sources)+len(results), slices.Clone(sources[:l.states+len(sequences)]))
}

func buffersOf(loads []*nest.Value) []*nest.Buffer {
	buffers := make([]*nest.Buffer, len(loads))
	for i, load := range loads {
		buffers[i] = load.Buffer
	}
	return buffers
}

// job returns the job of one step, and which of the body's results are its outputs: the states, and the others that are in use.
func (l *loopWriter) job(varying int) (job Job, results []int) {
	body := l.Node.Body()
	job = l.Job
	job.Inputs, job.Outputs, job.Constant, job.Replaces, job.Symbols = slices.Clip(body.Nodes[:len(l.Node.Src)]), nil, nil, nil, 0
	if symbols := l.nests.SymbolsOn(l.Device()); symbols != nil {
		job.Inputs, job.Symbols = append(job.Inputs, (&graph.Node{Op: graph.Input, DType: symbols.DType, Device: symbols.Device}).Sized(symbols.Shape)), 1
	}
	for i := range job.Inputs {
		job.Constant = append(job.Constant, i >= varying)
	}
	for i, result := range body.Results {
		if i < l.states || l.bufferOf(i, false) >= 0 {
			job.Outputs, results = append(job.Outputs, result), append(results, i)
		}
	}
	return job, results
}

// bufferOf returns the buffer of a final or a stacked result, or -1 if that is not in use.
func (l *loopWriter) bufferOf(result int, final bool) int {
	for i, n := range l.Results {
		if which, isFinal := n.Which(); which == result && isFinal == final {
			return l.number(l.Stores[i].Place.Buffer)[0]
		}
	}
	return -1
}

// rowsOf returns where the steps put a result. A state that is not wanted at every step needs only two rows.
func (l *loopWriter) rowsOf(result int, row Buffer) View {
	if stacked := l.bufferOf(result, false); stacked >= 0 {
		return View{Of: stacked}
	}
	two := l.newBuffer(Buffer{row.Device, row.Bytes.CeilDiv(nest.Alignment).Times(2 * nest.Alignment)})
	l.written = append(l.written, two)
	return View{Of: two, Alternates: true}
}

func (l *loopWriter) view(b Buffer, v View) int {
	v.Buffer = l.newBuffer(b)
	l.loop.Views = append(l.loop.Views, v)
	return v.Buffer
}

// write writes the steps of the body, whose intermediates start at a number, and which reads some buffers through views.
// Those that do the same each time go before the loop.
func (l *loopWriter) write(steps []Step, intermediates int, read []int) {
	whole, writers := Step{Loop: l.loop}, make([]int, len(l.numbers))
	for _, s := range steps {
		for i, b := range s.Args {
			if s.Writes(i) {
				writers[b]++
			}
		}
	}
	for _, s := range steps {
		isInvariant := true
		for i, b := range s.Args {
			isInvariant = isInvariant && (l.constant[b] || s.Writes(i) && writers[b] == 1 && b >= intermediates)
		}
		own := s.Args
		s.Args = make([]int, len(own))
		for i, b := range own {
			switch s.Args[i] = l.numbers[b]; {
			case isInvariant:
				l.constant[b] = true
			case l.constant[b]:
				read = append(read, s.Args[i])
			case b >= intermediates:
				l.written = append(l.written, s.Args[i])
			}
		}
		if isInvariant {
			l.Steps = append(l.Steps, s)
		} else {
			l.loop.Body = append(l.loop.Body, s)
			whole.Work = whole.plus(s.Work, l.loop.Count.Typical())
		}
	}
	whole.Args, whole.Site = distinct(slices.Concat(l.number(buffersOf(l.Places())...), l.written)), l.Node.Site()
	l.loop.Written = len(whole.Args)
	whole.Args = distinct(slices.Concat(whole.Args, read))
	l.Steps = append(l.Steps, whole)
}

// distinct drops all but the first of equal numbers.
func distinct(numbers []int) (kept []int) {
	for _, n := range numbers {
		if !slices.Contains(kept, n) {
			kept = append(kept, n)
		}
	}
	return kept
}
