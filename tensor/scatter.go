package tensor

import "github.com/tinyrepl/tinyrepl/compiler/graph"

// Scatter returns a new tensor: t, with src in the places from which [Tensor.Gather] would pick. For
// axis 1, result[i][index[i][j]] = src[i][j]. src is a Go number, or a tensor no shorter than index on
// any axis. Where a place is named twice, the later value wins.
func (t *Tensor) Scatter(axis int, index *Tensor, src any) *Tensor {
	s := newScatter("Scatter", t, axis, index, src)
	return s.result(s.into(s.base, graph.Replace, s.values))
}

// ScatterAdd is [Tensor.Scatter], but adds src to what is there, in order.
func (t *Tensor) ScatterAdd(axis int, index *Tensor, src any) *Tensor {
	return newScatter("ScatterAdd", t, axis, index, src).reduce(graph.Add, false, false)
}

// ExcludeSelf makes [Tensor.ScatterReduce] leave out the elements of t in the places that it reaches.
// Unlike in PyTorch, one that ties takes no share of the gradient of "amax" or "amin".
func ExcludeSelf() Option { return Option{"ExcludeSelf", func(s *settings) { s.excludeSelf = true }} }

// ScatterReduce is [Tensor.Scatter], but combines src with what is there by "sum", "prod", "mean",
// "amax" or "amin". A mean of integers is rounded down. It takes [ExcludeSelf].
func (t *Tensor) ScatterReduce(axis int, index *Tensor, src any, how string, opts ...Option) *Tensor {
	const op = "ScatterReduce"
	fn, ok := map[string]graph.Op{"sum": graph.Add, "mean": graph.Add, "prod": graph.Mul, "amax": graph.Max, "amin": graph.Min}[how]
	if !ok {
		panic(graph.Errorf(op, "%q is not sum, prod, mean, amax or amin", how))
	}
	return newScatter(op, t, axis, index, src).reduce(fn, how == "mean", configure(op, opts, "ExcludeSelf").excludeSelf)
}

// A scatter is checked arguments, with index and values as long as base on all axes but one.
type scatter struct {
	op                  string
	whole               *graph.Node // base as it was given
	base, index, values *graph.Node
	axis                int
}

func newScatter(op string, t *Tensor, axis int, index *Tensor, src any) scatter {
	s := scatter{op: op, whole: t.node(op)}
	s.base, s.axis = along(op, s.whole, axis)
	s.index = elementIndex(op, s.base, s.axis, index)
	o := operandOf(op, src)
	if o.standing() == 2 {
		if !covers(o.node.Shape, s.index.Shape, -1) {
			panic(graph.Errorf(op, "a source of shape %s does not cover an index of shape %s",
				graph.Tuple(o.node.Shape), graph.Tuple(s.index.Shape)))
		}
		o.node = cropped(o.node, s.index.Shape, -1)
	}
	s.values = o.like(op, s.base, s.index.Shape)
	for i, size := range s.base.Shape {
		if short := size - s.index.Shape[i]; i != s.axis { // the primitive skips a position of -1
			s.index, s.values = s.index.Pad(i, 0, short, s.index.DType.FromInt(-1)), s.values.Pad(i, 0, short, 0)
		}
	}
	return s
}

func (s scatter) into(base *graph.Node, fn graph.Op, values *graph.Node) *graph.Node {
	return base.Scatter(fn, s.axis, s.index, values)
}

func (s scatter) result(y *graph.Node) *Tensor {
	return wrap(y.Cast(s.whole.DType).Reshape(s.whole.Shape))
}

func (s scatter) reduce(fn graph.Op, mean, excludeSelf bool) *Tensor {
	d := working(numbers(s.op, s.base.DType))
	base, values := s.base.Cast(d), s.values.Cast(d)
	if excludeSelf {
		base = s.into(base, graph.Replace, graph.NewConst(d, values.Shape, values.Device, fn.Identity(d)))
	}
	if !mean {
		return s.result(s.into(base, fn, values))
	}
	one := s.index.Like(1)
	count := s.into(graph.NewConst(one.DType, base.Shape, base.Device, graph.BoolBits(!excludeSelf)), graph.Add, one)
	count = maximum(count, count.Like(1))
	if d.IsFloat() {
		return s.result(s.into(base, fn, values).Div(count.Cast(d)))
	}
	return s.result(floorDiv(s.into(base.Cast(graph.Int64), fn, values.Cast(graph.Int64)), count.Cast(graph.Int64)))
}
