package tensor

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// A slide says how a window moves along one spatial axis.
type slide struct {
	kernel, stride, dilation int
	before, after            int // the padding
}

// span is the distance that a window covers.
func (s slide) span() int { return (s.kernel-1)*s.dilation + 1 }

// count is how many windows fit along an axis of the given length.
func (s slide) count(length int) int { return (s.before+length+s.after-s.span())/s.stride + 1 }

// maxSlide bounds the settings of a window, so that no product of two overflows.
const maxSlide = 1 << 30

// perAxis returns one of a setting's values for each axis: fallback, if there are none.
func perAxis(op, name string, values, fallback []int, least int) []int {
	for _, value := range values {
		if value < least || value > maxSlide {
			panic(graph.Errorf(op, "%s must be from %d to 2^30, not %d", name, least, value))
		}
	}
	switch len(values) {
	case 0:
		return fallback
	case 1:
		return slices.Repeat(values, len(fallback))
	case len(fallback):
		return values
	}
	panic(graph.Errorf(op, "%s%s does not fit %d spatial axes", name, graph.Tuple(values), len(fallback)))
}

// slides reads the options for a window of the given sizes.
func (s *settings) slides(op string, kernel, defaultStride []int) []slide {
	rank := len(kernel)
	kernel = perAxis(op, "the kernel size", kernel, kernel, 1)
	stride, dilation := perAxis(op, "Stride", s.stride, defaultStride, 1), perAxis(op, "Dilation", s.dilation, ones(rank), 1)
	ends := 1
	if len(s.padding) == 2*rank {
		ends = 2
	}
	padding := perAxis(op, "Padding", s.padding, make([]int, ends*rank), 0)
	slides := make([]slide, rank)
	for i := range slides {
		slides[i] = slide{kernel[i], stride[i], dilation[i], padding[ends*i], padding[ends*i+ends-1]}
	}
	return slides
}

// windowCounts returns how many windows fit along each of the last axes of a shape, which must be at least one.
func windowCounts(op string, shape []int, slides []slide) []int {
	counts := make([]int, len(slides))
	for i, s := range slides {
		axis := len(shape) - len(slides) + i
		if padded := s.before + shape[axis] + s.after; padded < s.span() {
			panic(graph.Errorf(op, "a window of %d does not fit axis %d of shape %s, which is %d with padding",
				s.span(), axis, graph.Tuple(shape), padded))
		}
		counts[i] = s.count(shape[axis])
	}
	return counts
}

// windows turns (..., lengths...) into (..., counts..., kernel...), padding with the given bits.
func windows(x *graph.Node, slides []slide, fill uint64) *graph.Node {
	first := len(x.Shape) - len(slides)
	for i, s := range slides {
		x = x.Pad(first+i, s.before, s.after, fill)
	}
	for i, s := range slides {
		x = x.Window(first+i, s.kernel, s.stride, s.dilation)
	}
	return x
}

// pads reports whether windows reach beyond an end of some axis.
func pads(slides []slide) bool {
	return slices.ContainsFunc(slides, func(s slide) bool { return s.before > 0 || s.after > 0 })
}

// present returns a shape of true. Padded and moved as a tensor is, it tells that one's elements from the padding.
func present(shape []int, device string) *graph.Node {
	return graph.NewConst(graph.Bool, shape, device, 1)
}

// axisRange returns count axes, from first on.
func axisRange(first, count int) []int { return graph.Axes(first + count)[first:] }

// needImages checks that x is (batch, channels, lengths...), or lacks only the batch.
func needImages(op string, x *graph.Node, spatial int) {
	if rank := len(x.Shape); rank != spatial+1 && rank != spatial+2 {
		panic(graph.Errorf(op, "needs a batch (optional), channels and %d more axes, not shape %s", spatial, graph.Tuple(x.Shape)))
	}
}
