package tensor

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// CeilMode makes a pool keep a last window that runs over the end.
func CeilMode() Option { return Option{"CeilMode", func(s *settings) { s.ceil = true }} }

// ExcludePadding makes an average pool leave the padding out of its count.
func ExcludePadding() Option {
	return Option{"ExcludePadding", func(s *settings) { s.excludePadding = true }}
}

// MaxPool1d is [Tensor.MaxPool2d] over one axis.
func (t *Tensor) MaxPool1d(kernel int, opts ...Option) *Tensor {
	return t.maxPool("MaxPool1d", 1, kernel, opts)
}

// MaxPool2d returns the greatest element of each window over the last two axes of t, (batch,
// channels, h, w). The batch axis is optional. The gradient goes to the first greatest element.
// It takes [Kernel], [Stride], which is the kernel size unless given, [Padding], [Dilation] and [CeilMode].
// Of several NaNs in a window it picks the first, where PyTorch picks the last.
func (t *Tensor) MaxPool2d(kernel int, opts ...Option) *Tensor {
	return t.maxPool("MaxPool2d", 2, kernel, opts)
}

// MaxPool3d is [Tensor.MaxPool2d] over three axes.
func (t *Tensor) MaxPool3d(kernel int, opts ...Option) *Tensor {
	return t.maxPool("MaxPool3d", 3, kernel, opts)
}

// MaxPool2dWithIndices is [Tensor.MaxPool2d], and also returns the Int64 place of each maximum in its plane: row*w + column.
func (t *Tensor) MaxPool2dWithIndices(kernel int, opts ...Option) (values, indices *Tensor) {
	const op = "MaxPool2dWithIndices"
	x := t.node(op)
	numbers(op, x.DType)
	p := newMaxPool(op, x, 2, kernel, opts)
	peaks, winners := p.greatest(x)
	plane := x.Shape[len(x.Shape)-2:]
	places := graph.NewIota(graph.IndexType(graph.Count(plane)), graph.Count(plane), x.Device).Reshape(plane).Windows(p.slides, 0)
	won := winners()
	return wrap(peaks), wrap(squeeze(sum(masked(won, places.Expand(won.Shape), 0), p.axes), p.axes...).Cast(graph.Int64))
}

// MaxUnpool2d returns planes of zeros of the given size, with the elements of t at the places that
// [Tensor.MaxPool2dWithIndices] returned.
func (t *Tensor) MaxUnpool2d(indices *Tensor, height, width int) *Tensor {
	const op = "MaxUnpool2d"
	x := t.node(op)
	needImages(op, x, 2)
	at, axis := indicesFor(op, x, indices.node(op)).Cast(graph.Int64), len(x.Shape)-2
	if !slices.Equal(at.Shape, x.Shape) {
		panic(graph.Errorf(op, "indices of shape %s do not match shape %s", graph.Tuple(at.Shape), graph.Tuple(x.Shape)))
	}
	shape := checkShape(op, spliced(x.Shape, axis, axis+2, height, width))
	planes := func(n *graph.Node) *graph.Node {
		return n.Reshape(spliced(n.Shape, axis, axis+2, n.Shape[axis]*n.Shape[axis+1]))
	}
	y := planes(graph.NewConst(x.DType, shape, x.Device, 0))
	at = within(at, 0, height*width, outOfRange(op, y.Shape, axis))
	return wrap(y.Scatter(graph.Replace, axis, planes(at), planes(x)).Reshape(shape))
}

// AvgPool1d is [Tensor.AvgPool2d] over one axis.
func (t *Tensor) AvgPool1d(kernel int, opts ...Option) *Tensor {
	return t.avgPool("AvgPool1d", 1, kernel, opts)
}

// AvgPool2d is [Tensor.MaxPool2d] with the mean of each window, in which padding counts as zeros.
// It takes [Kernel], [Stride], [Padding], [CeilMode] and [ExcludePadding].
func (t *Tensor) AvgPool2d(kernel int, opts ...Option) *Tensor {
	return t.avgPool("AvgPool2d", 2, kernel, opts)
}

// AvgPool3d is [Tensor.AvgPool2d] over three axes.
func (t *Tensor) AvgPool3d(kernel int, opts ...Option) *Tensor {
	return t.avgPool("AvgPool3d", 3, kernel, opts)
}

// A pool is the windows over the last axes of a tensor.
type pool struct {
	slides []graph.Slide // with the padding that CeilMode adds
	asked  []graph.Slide // without
	axes   []int         // of the windows, which run through one
}

func newPool(op string, x *graph.Node, spatial, kernel int, s *settings) pool {
	needImages(op, x, spatial)
	sizes := perAxis(op, "Kernel", s.kernel, slices.Repeat([]int{kernel}, spatial), 1)
	p := pool{asked: s.slides(op, sizes, sizes), axes: graph.AxesFrom(len(x.Shape), spatial)}
	p.slides = slices.Clone(p.asked)
	for i, w := range p.asked {
		length := x.Shape[len(x.Shape)-spatial+i]
		if length == 0 {
			panic(graph.Errorf(op, "shape %s has nothing to pool", graph.Tuple(x.Shape)))
		}
		if padding := max(w.Before, w.After); padding > w.Span()/2 {
			panic(graph.Errorf(op, "Padding %d is more than half of a window of %d", padding, w.Span()))
		}
		// A further window must start before the padding at the end.
		last := ceilDiv(w.Before+length+w.After-w.Span(), w.Stride) * w.Stride
		if s.ceil && last < w.Before+length && w.Before+length+w.After+w.Stride > w.Span() {
			p.slides[i].After = max(w.After, last+w.Span()-w.Before-length)
		}
	}
	checkShape(op, slices.Concat(x.Shape[:len(x.Shape)-spatial], windowCounts(op, x.Shape, p.slides), sizes))
	return p
}

func (t *Tensor) maxPool(op string, spatial, kernel int, opts []Option) *Tensor {
	return t.apply(op, numbers, func(x *graph.Node) *graph.Node {
		values, _ := newMaxPool(op, x, spatial, kernel, opts).greatest(x)
		return values
	})
}

func newMaxPool(op string, x *graph.Node, spatial, kernel int, opts []Option) pool {
	return newPool(op, x, spatial, kernel, configure(op, opts, "Kernel", "Stride", "Padding", "Dilation", "CeilMode"))
}

// greatest returns the maximum of each window, and a function that marks the element that it came from.
func (p pool) greatest(x *graph.Node) (values *graph.Node, winners func() *graph.Node) {
	w := x.Windows(p.slides, x.DType.Lowest())
	winners = func() *graph.Node {
		found := attains(w, w.Reduce(graph.Max, p.axes))
		if graph.Pads(p.slides) {
			found = and(found, present(x.Shape, x.Device).Windows(p.slides, 0))
		}
		kernel := w.Shape[p.axes[0]:]
		place := graph.NewIota(graph.IndexType(graph.Count(kernel)), graph.Count(kernel), x.Device).Reshape(kernel).Expand(w.Shape)
		return place.Equal(firstWhere(found, place, p.axes).Expand(w.Shape))
	}
	values = withGradient(w.Reduce(graph.Max, p.axes), w, func(g, _ *graph.Node) *graph.Node { return masked(winners(), g.Expand(w.Shape), 0) })
	return squeeze(values, p.axes...), winners
}

func (t *Tensor) avgPool(op string, spatial, kernel int, opts []Option) *Tensor {
	s := configure(op, opts, "Kernel", "Stride", "Padding", "CeilMode", "ExcludePadding")
	return t.apply(op, reals, func(x *graph.Node) *graph.Node {
		p := newPool(op, x, spatial, kernel, s)
		w := x.Windows(p.slides, 0)
		if !graph.Pads(p.slides) || !s.excludePadding && slices.Equal(p.slides, p.asked) {
			return squeeze(meanKeep(w, p.axes), p.axes...)
		}
		// The windows differ in how many elements they count, so pool ones to find out.
		counted, rest := graph.NewConst(x.DType, x.Shape[len(x.Shape)-spatial:], x.Device, x.DType.FromInt(1)), slices.Clone(p.slides)
		for i, asked := range p.asked {
			if !s.excludePadding {
				counted = counted.Pad(i, asked.Before, asked.After, x.DType.FromInt(1))
				rest[i].Before, rest[i].After = 0, rest[i].After-asked.After
			}
		}
		sums := sum(w, p.axes)
		return squeeze(sums.Div(sum(counted.Windows(rest, 0), graph.AxesFrom(spatial, spatial)).Expand(sums.Shape)), p.axes...)
	})
}
