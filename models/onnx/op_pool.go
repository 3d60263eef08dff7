package onnx

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// pooler returns a function that finds the windows of a pool: as the node asks for them, and with the padding that ceil_mode adds.
func pooler(n *spec) func(x ten) (asked, slides []slide) {
	n.need("kernel_shape")
	w, ceil := windowOf(n), n.flag("ceil_mode")
	return func(x ten) (asked, slides []slide) {
		asked = w.slides(spatial(x), w.kernel)
		slides = slices.Clone(asked)
		for i, s := range asked {
			length := s.before + x.Dim(2+i)
			if last := ceilDiv(max(length+s.after-s.span(), 0), s.stride) * s.stride; ceil && last < length {
				slides[i].after = max(s.after, last+s.span()-length)
			}
		}
		return asked, slides
	}
}

// poolOptions returns those of tensor's own pools, if they take this much padding.
func poolOptions(slides []slide) (opts []tensor.Option, ok bool) {
	kernel := tensor.Kernel(mapped(slides, func(s slide) int { return s.kernel })...)
	ok = len(slides) <= 3 && all(slides, func(s slide) bool { return max(s.before, s.after) <= s.span()/2 })
	return []tensor.Option{kernel, strideOf(slides), paddingOf(slides)}, ok
}

func maxPool(n *spec) kernel {
	find, columnMajor, indexed := pooler(n), n.flag("storage_order"), n.wants(1)
	return func(a *args) []value {
		x := a.tensor(0)
		_, slides := find(x)
		if opts, ok := poolOptions(slides); ok && !indexed {
			return valuesOf(forRank(slides, ten.MaxPool1d, ten.MaxPool2d, ten.MaxPool3d)(x, 1, append(opts, dilationOf(slides))...), nil)
		}
		lowest, _ := limits(x.DType())
		places := positions(x.Size(), x).Reshape(x.Shape()...)
		if columnMajor {
			order := span(0, x.Rank())
			slices.Reverse(order[2:])
			places = places.Reshape(mapped(order, x.Dim)...).Permute(order...)
		}
		elements := windows(x, slides, lowest)
		peaks := elements.MaxKeep(-1)
		won := elements.Eq(peaks).Or(elements.Ne(elements)).And(windows(places, slides, -1).Ge(0)).Cast(tensor.Uint8).ArgMax(-1).Unsqueeze(-1)
		return valuesOf(peaks.Squeeze(-1), windows(places, slides, -1).Gather(-1, won).Squeeze(-1))
	}
}

// averager returns the node's average pool.
func averager(n *spec) func(x ten) ten {
	find, countsPadding := pooler(n), n.flag("count_include_pad")
	return func(x ten) ten {
		asked, slides := find(x)
		opts, ok := poolOptions(slides)
		if ok && all(slides, func(s slide) bool { return s.dilation == 1 }) && (!countsPadding || slices.Equal(asked, slides)) {
			if !countsPadding {
				opts = append(opts, tensor.ExcludePadding())
			}
			return forRank(slides, ten.AvgPool1d, ten.AvgPool2d, ten.AvgPool3d)(x, 1, opts...)
		}
		counted, rest := tensor.Ones(spatial(x)...).To(x.Device()), slices.Clone(slides)
		for i, s := range asked {
			if countsPadding {
				counted = padAxis(counted, i, s.before, s.after, tensor.Fill(1))
				rest[i].before, rest[i].after = 0, rest[i].after-s.after
			}
		}
		return windows(wide(x), slides, 0).Sum(-1).Div(windows(counted, rest, 0).Sum(-1)).Cast(x.DType())
	}
}

func averagePool(n *spec) kernel { return unary(averager(n))(n) }

func lpPool(n *spec) kernel {
	find, p := pooler(n), float64(n.int("p", 2))
	return unary(func(x ten) ten {
		_, slides := find(x)
		return windows(wide(x), slides, 0).Norm(p, -1)
	})(n)
}

func globalAverage(x ten) ten { return x.MeanKeep(span(2, 2+len(spatial(x)))...) }

func globalMax(x ten) ten { return x.MaxKeep(span(2, 2+len(spatial(x)))...) }

func globalLp(n *spec) func(ten) ten {
	p := float64(n.int("p", 2))
	return func(x ten) ten { return x.NormKeep(p, span(2, 2+len(spatial(x)))...) }
}

func maxUnpool(n *spec) kernel {
	w := windowOf(n)
	return single(func(a *args) ten {
		x := a.tensor(0)
		shape := x.Shape()
		for i, s := range w.slides(spatial(x), w.kernel) {
			shape[2+i] = (shape[2+i]-1)*s.stride + s.span() - s.before - s.after
		}
		if a.has(2) && !slices.Equal(a.ints(2), shape) {
			// The standard's tests count the indices in the smaller shape, and ONNX Runtime in the larger.
			refuse("an output_shape other than that which the window gives")
		}
		return full(x.DType(), a.device, 0, product(shape)).Scatter(0, a.tensor(1).Flatten(), x.Flatten()).Reshape(shape...)
	})
}
