package tensor

import (
	"math/bits"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// Right makes [Tensor.SearchSorted] put a value after the elements that equal it.
func Right() Option { return Option{"Right", func(s *settings) { s.right = true }} }

// SearchSorted returns the Int64 positions at which values would go into the last axis of t, which ascends: each before any
// elements that equal it, and NaN last. If t is a vector, values is a number or a tensor of any shape. Otherwise the two have
// one shape but for the last axis. It takes [Right].
func (t *Tensor) SearchSorted(values any, opts ...Option) *Tensor {
	const op = "SearchSorted"
	right, x, o := configure(op, opts, "Right").right, t.node(op).Detach(), operandOf(op, values)
	needRank(op, x, 1)
	d, last := numbers(op, commonType(op, operand{node: x, dtype: x.DType}, o)), len(x.Shape)-1
	var shape []int
	if o.mustFit(op, d); o.node != nil {
		sameDevice(op, x, o.node)
		shape = o.node.Shape
	}
	v := o.as(d, shape, x.Device).Detach()
	if last == 0 {
		v = flat(v)
	} else if len(shape) != last+1 || !slices.Equal(shape[:last], x.Shape[:last]) {
		panic(graph.Errorf(op, "shapes %s and %s differ before the last axis", graph.Tuple(x.Shape), graph.Tuple(shape)))
	}
	return wrap(bisect(x.Cast(d).Cast(working(d)), v.Cast(working(d)), right).Reshape(shape))
}

// bisect searches the last axis of sorted for each of values.
func bisect(sorted, values *graph.Node, right bool) *graph.Node {
	last := len(sorted.Shape) - 1
	length := sorted.Shape[last]
	start := graph.NewConst(graph.IndexType(length), values.Shape, values.Device, 0)
	end := integer(start, length)
	for range bits.Len(uint(length)) {
		middle := start.Add(end.Sub(start).Binary(graph.Shr, integer(start, 1)))
		bound := sorted.Gather(last, middle)
		before := atMost(values, bound)
		if right {
			before = values.Less(bound)
		}
		start, end = before.Where(start, minimum(plus(middle, 1), end)), before.Where(middle, end)
	}
	return start.Cast(graph.Int64)
}

// MinLength gives [Tensor.Bincount] at least n bins.
func MinLength(n int) Option {
	checkShape("MinLength", []int{n})
	return Option{"MinLength", func(s *settings) { s.minLength = n }}
}

// Bincount counts, in Int64, how often each integer from 0 up occurs in the vector t. With a [Weight] for each element it adds those up
// instead: in Float32 if they are that, and else in Float64. A negative element is an error.
//
// Since the greatest element decides the shape, t is computed at once. It takes [MinLength], or else [Length], which fixes the
// number of bins, as a jitted function needs. An element beyond them is then an error when the result is computed.
func (t *Tensor) Bincount(opts ...Option) *Tensor {
	const op = "Bincount"
	s, x := configure(op, opts, "Weight", "MinLength", "Length"), t.node(op)
	if integers(op, x.DType); len(x.Shape) != 1 {
		panic(graph.Errorf(op, "needs a vector, not shape %s", graph.Tuple(x.Shape)))
	}
	at := indicesFor(op, x, x).Cast(graph.Int64)
	weights := at.Like(1)
	if s.weight != nil {
		weights = s.weight.node(op)
		if sameDevice(op, x, weights); !slices.Equal(weights.Shape, x.Shape) {
			panic(graph.Errorf(op, "the weights have shape %s, not %s", graph.Tuple(weights.Shape), graph.Tuple(x.Shape)))
		}
		if weights.DType != graph.Float32 {
			weights = weights.Cast(graph.Float64)
		}
	}
	bins := s.bins(op, at)
	at = within(at, 0, bins, func(i int64) *Error { return graph.Errorf(op, "%d is out of range for %d bins", i, bins) })
	return wrap(graph.NewConst(weights.DType, checkShape(op, []int{bins}), x.Device, 0).Scatter(graph.Add, 0, at, weights))
}

// bins returns how many there are for counting the Int64s of x.
func (s *settings) bins(op string, x *graph.Node) int {
	if s.length != nil {
		n, ok := s.length.(int)
		if !ok || n < s.minLength {
			panic(graph.Errorf(op, "Length must be an int of at least %d", s.minLength))
		}
		return n
	}
	if x.Size() == 0 {
		return s.minLength
	}
	x.Set(graph.KeepAlong)
	ends := elements[int](op, graph.Join(0, x.Reduce(graph.Min, []int{0}), x.Reduce(graph.Max, []int{0})))
	if ends[0] < 0 {
		panic(graph.Errorf(op, "cannot count %d, which is negative", ends[0]))
	}
	return max(checkShape(op, ends[1:])[0]+1, s.minLength)
}
