package onnx

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// A window is the attributes that convolutions and pools have in common.
type window struct {
	kernel, strides, dilations, pads []int
	autoPad                          string
}

func windowOf(n *spec) window {
	w := window{n.ints("kernel_shape"), n.ints("strides"), n.ints("dilations"), n.ints("pads"), "NOTSET"}
	if n.string("auto_pad", "") != "" {
		w.autoPad = n.choice("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
	}
	if slices.ContainsFunc(slices.Concat(w.kernel, w.strides, w.dilations), outside(1, 1<<30)) || slices.ContainsFunc(w.pads, outside(0, 1<<30)) {
		fail("a kernel size, stride, dilation or padding is out of range")
	}
	return w
}

// A slide is a window along one axis.
type slide struct{ kernel, stride, dilation, before, after int }

func (s slide) span() int { return (s.kernel-1)*s.dilation + 1 }

// share splits padding between the ends. An odd one out goes after, or else before.
func (s *slide) share(padding int, oddAfter bool) {
	if s.before, s.after = padding-padding>>1, padding>>1; oddAfter {
		s.before, s.after = s.after, s.before
	}
}

func (w window) isSame() bool { return w.autoPad == "SAME_UPPER" || w.autoPad == "SAME_LOWER" }

// slides returns the window along axes of the given lengths.
func (w window) slides(lengths, kernel []int) []slide {
	rank := len(lengths)
	listed := func(list []int, count, fallback int) []int {
		if len(list) == 0 {
			return repeated(fallback, count)
		}
		if len(list) != count {
			fail("%v does not fit %d spatial axes", list, rank)
		}
		return list
	}
	kernel, strides, dilations, pads := listed(kernel, rank, 0), listed(w.strides, rank, 1), listed(w.dilations, rank, 1), listed(w.pads, 2*rank, 0)
	return mapped(span(0, rank), func(i int) slide {
		s := slide{kernel: kernel[i], stride: strides[i], dilation: dilations[i]}
		if w.isSame() {
			s.share(max((ceilDiv(lengths[i], s.stride)-1)*s.stride+s.span()-lengths[i], 0), w.autoPad == "SAME_UPPER")
		} else if w.autoPad == "NOTSET" {
			s.before, s.after = pads[i], pads[rank+i]
		}
		return s
	})
}

// spatial returns the sizes after those of the batch and the channels.
func spatial(x ten) []int {
	if x.Rank() < 3 {
		fail("needs a batch, channels and at least one more axis, not shape %v", tensor.Shape(x.Shape()))
	}
	return x.Shape()[2:]
}

// forRank chooses among the ops for one, two and three spatial axes.
func forRank[F any](slides []slide, ops ...F) F {
	if len(slides) > len(ops) {
		refuse("a window of %d axes", len(slides))
	}
	return ops[len(slides)-1]
}

func strideOf(slides []slide) tensor.Option {
	return tensor.Stride(mapped(slides, func(s slide) int { return s.stride })...)
}

func dilationOf(slides []slide) tensor.Option {
	return tensor.Dilation(mapped(slides, func(s slide) int { return s.dilation })...)
}

func paddingOf(slides []slide) tensor.Option {
	return tensor.Padding(slices.Concat(mapped(slides, func(s slide) []int { return []int{s.before, s.after} })...)...)
}

// windows pads the last axes of x, and replaces them by those that count the windows and one that runs through each.
func windows(x ten, slides []slide, fill any) ten {
	rank := x.Rank()
	for i, s := range slides {
		axis := rank - len(slides) + i
		x = padAxis(x, axis, s.before, s.after, tensor.Fill(fill)).Unfold(axis, s.span(), s.stride).Index(tensor.Ellipsis(), tensor.Slice(nil, nil, s.dilation))
	}
	return x.Flatten(rank)
}
