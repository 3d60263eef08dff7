package tensor

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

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
func (s *settings) slides(op string, kernel, defaultStride []int) []graph.Slide {
	rank := len(kernel)
	kernel = perAxis(op, "the kernel size", kernel, kernel, 1)
	stride, dilation := perAxis(op, "Stride", s.stride, defaultStride, 1), perAxis(op, "Dilation", s.dilation, ones(rank), 1)
	ends := 1
	if len(s.padding) == 2*rank {
		ends = 2
	}
	padding := perAxis(op, "Padding", s.padding, make([]int, ends*rank), 0)
	slides := make([]graph.Slide, rank)
	for i := range slides {
		slides[i] = graph.Slide{Kernel: kernel[i], Stride: stride[i], Dilation: dilation[i], Before: padding[ends*i], After: padding[ends*i+ends-1]}
	}
	return slides
}

// windowCounts returns how many windows fit along each of the last axes of a shape, which must be at least one.
func windowCounts(op string, shape []int, slides []graph.Slide) []int {
	counts := make([]int, len(slides))
	for i, s := range slides {
		axis := len(shape) - len(slides) + i
		if padded := s.Before + shape[axis] + s.After; padded < s.Span() {
			panic(graph.Errorf(op, "a window of %d does not fit axis %d of shape %s, which is %d with padding",
				s.Span(), axis, graph.Tuple(shape), padded))
		}
		counts[i] = s.Count(shape[axis])
	}
	return counts
}

// present returns a shape of true. Padded and moved as a tensor is, it tells that one's elements from the padding.
func present(shape []int, device string) *graph.Node {
	return graph.NewConst(graph.Bool, shape, device, 1)
}

// needImages checks that x is (batch, channels, lengths...), or lacks only the batch.
func needImages(op string, x *graph.Node, spatial int) {
	if rank := len(x.Shape); rank != spatial+1 && rank != spatial+2 {
		panic(graph.Errorf(op, "needs a batch (optional), channels and %d more axes, not shape %s", spatial, graph.Tuple(x.Shape)))
	}
}
