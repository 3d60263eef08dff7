package schedule

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

// repeat adds the nest that stands for a Loop, with a store for each of its results that is in use.
// The loop's steps see one element of each sequence as a buffer of its own, so elements must start where a buffer may.
func (s *scheduler) repeat(loop *graph.Node, results []*graph.Node) {
	initial, sequences, _, _ := loop.Parts()
	var sources []*nest.Value
	for i, src := range loop.Src {
		b := s.buffers[src]
		if len(initial) <= i && i < len(initial)+len(sequences) && !isAligned(b) {
			b = spaced(b)
			s.add(nest.Map, src.Sizes(), nil, func(at []index.Expr) nest.Store {
				return nest.Store{Place: s.inSpaced(b, src, at), Value: s.Load(s.buffers[src], at)}
			})
		}
		sources = append(sources, s.first(b))
	}
	n := &nest.Nest{Kind: nest.Repeat, Results: results}
	s.Nests = append(s.Nests, n)
	for _, result := range results {
		if s.buffers[result] == nil {
			s.buffers[result] = nest.NewBuffer(result)
		}
		b := s.buffers[result]
		if _, isFinal := result.Which(); !isFinal && !isAligned(b) {
			b = spaced(b)
			s.fill(s.buffers[result], func(at []index.Expr) *nest.Value { return s.inSpaced(b, result, at) })
		}
		n.Stores = append(n.Stores, nest.Store{Place: s.first(b), Value: s.Compute(graph.Loop, b.DType, sources...)})
	}
}

func isAligned(sequence *nest.Buffer) bool {
	return size.Product(sequence.Shape[1:]).Times(sequence.DType.Size()).IsMultipleOf(nest.Alignment)
}

// spaced returns a buffer for the same sequence, with an aligned row for each element.
func spaced(sequence *nest.Buffer) *nest.Buffer {
	each := nest.Alignment / sequence.DType.Size()
	row := size.Product(sequence.Shape[1:]).CeilDiv(each).Times(each)
	return (&nest.Buffer{DType: sequence.DType, Shape: []size.Size{sequence.Shape[0], row}, Device: sequence.Device}).RowMajor()
}

func (s *scheduler) inSpaced(b *nest.Buffer, sequence *graph.Node, at []index.Expr) *nest.Value {
	within := index.Dot(at[1:], size.Strides(sequence.Sizes()[1:]))
	return s.Make(nest.Value{Kind: nest.Load, DType: b.DType, Buffer: b, At: []index.Expr{at[0], within}})
}

// first returns the first element of a buffer, which stands for all of it, in row-major order.
func (s *scheduler) first(b *nest.Buffer) *nest.Value {
	return s.Load(b.RowMajor(), slices.Repeat([]index.Expr{index.Const(0)}, len(b.Shape)))
}
