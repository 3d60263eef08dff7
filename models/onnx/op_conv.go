package onnx

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// convolver returns the node's convolution.
func convolver(n *spec) func(x, weight, bias ten) ten {
	w, groups := windowOf(n), tensor.Groups(n.int("group", 1))
	return func(x, weight, bias ten) ten {
		slides := w.slides(spatial(x), spatial(weight))
		return forRank(slides, ten.Conv1d, ten.Conv2d, ten.Conv3d)(x, weight, bias, groups, strideOf(slides), dilationOf(slides), paddingOf(slides))
	}
}

func conv(n *spec) kernel {
	convolve := convolver(n)
	return single(func(a *args) ten { return convolve(a.tensor(0), a.tensor(1), a.optional(2)) })
}

func convTranspose(n *spec) kernel {
	w, groups, extra, outputShape := windowOf(n), tensor.Groups(n.int("group", 1)), n.ints("output_padding"), n.ints("output_shape")
	return single(func(a *args) ten {
		x, weight, bias := a.tensor(0), a.tensor(1), a.optional(2)
		lengths := spatial(x)
		slides, extra, direct := w.slides(lengths, spatial(weight)), slices.Concat(extra, make([]int, len(lengths)))[:len(lengths)], true
		for i := range slides {
			s := &slides[i]
			whole := (lengths[i]-1)*s.stride + s.span() + extra[i]
			if len(outputShape) > 0 {
				padding := whole - outputShape[len(outputShape)-len(lengths)+i]
				if s.share(max(padding, 0), w.autoPad == "SAME_UPPER"); padding < 0 {
					s.after = padding
				}
			} else if w.isSame() {
				s.share(max(whole-lengths[i]*s.stride, 0), w.autoPad == "SAME_UPPER")
			}
			direct = direct && s.after >= 0 && extra[i] < max(s.stride, s.dilation)
		}
		op, opts := forRank(slides, ten.ConvTranspose1d, ten.ConvTranspose2d, ten.ConvTranspose3d), []tensor.Option{groups, strideOf(slides), dilationOf(slides)}
		if direct {
			return op(x, weight, bias, append(opts, paddingOf(slides), tensor.OutputPadding(extra...))...)
		}
		y := op(x, weight, nil, opts...)
		for i, s := range slides {
			y = padAxis(y, 2+i, -s.before, extra[i]-s.after)
		}
		return plus(y, perChannel(bias, y))
	})
}

// perChannel lines up a vector, which may be nil, with axis 1 of x.
func perChannel(vector, x ten) ten {
	if vector == nil {
		return nil
	}
	return along(vector, 1, x.Rank())
}

func causalConvWithState(n *spec) kernel {
	activated := n.choice("activation", "none", "silu", "swish") != "none"
	return func(a *args) []value {
		x, weight := a.tensor(0), a.tensor(1)
		memory := weight.Dim(2) - 1
		whole := padAxis(x, 2, memory, 0)
		if a.has(3) {
			whole = tensor.Cat(2, a.tensor(3), x)
		}
		y := wide(whole).Conv1d(weight, a.optional(2), tensor.Groups(x.Dim(1)))
		if activated {
			y = y.SiLU()
		}
		return valuesOf(y.Cast(x.DType()), whole.Narrow(2, x.Dim(2), memory))
	}
}

// deformConv samples each tap of each window at its own offset, and multiplies the samples by the weights.
func deformConv(n *spec) kernel {
	w, groups, offsetGroups := windowOf(n), n.int("group", 1), n.int("offset_group", 1)
	return single(func(a *args) ten {
		x, weight, offsets := a.tensor(0), a.tensor(1), a.tensor(2)
		if x.Rank() != 4 {
			refuse("a deformable convolution of %d axes", x.Rank()-2)
		}
		batch, height, width, taps := x.Dim(0), offsets.Dim(2), offsets.Dim(3), product(spatial(weight))
		offsets = offsets.Reshape(batch*offsetGroups, weight.Dim(2), weight.Dim(3), 2, height, width)
		var points [2]ten
		for i, s := range w.slides(spatial(x), spatial(weight)) {
			tap, start := along(positions(s.kernel, x), 1+i, 5).Mul(s.dilation), along(positions(offsets.Dim(4+i), x), 3+i, 5).Mul(s.stride)
			at := offsets.Index(tensor.Ellipsis(), i, tensor.Range{}, tensor.Range{}).Add(tap.Add(start).Sub(s.before))
			points[1-i] = at.Mul(2).Add(1).Div(x.Dim(2 + i)).Sub(1) // from -1 to 1
		}
		grid := tensor.Stack(-1, points[:]...).Reshape(batch*offsetGroups, taps, height*width, 2)
		samples := x.Reshape(batch*offsetGroups, -1, x.Dim(2), x.Dim(3)).GridSample(grid)
		if a.has(4) {
			samples = samples.Mul(a.tensor(4).Reshape(batch*offsetGroups, 1, taps, height*width))
		}
		y := weight.Reshape(groups, weight.Dim(0)/groups, -1).MatMul(samples.Reshape(batch, groups, -1, height*width)).Reshape(batch, -1, height, width)
		return plus(y, perChannel(a.optional(3), y))
	})
}

// col2Im adds each element of each block to its place in the image. Those in the padding go to one more place, which is dropped.
func col2Im(n *spec) kernel {
	w := windowOf(n)
	return single(func(a *args) ten {
		x, image, block := a.tensor(0), a.array(1).ints(), a.array(2).ints()
		batch, size := x.Dim(0), product(image)
		places := windows(positions(size, x).Reshape(image...), w.slides(image, block), size).MoveAxis(-1, 0).Flatten()
		x = x.Reshape(batch, x.Dim(1)/product(block), places.Size())
		sums := full(x.DType(), a.device, 0, batch, x.Dim(1), size+1).ScatterAdd(2, places.Expand(x.Shape()...), x)
		return sums.Narrow(2, 0, size).Unflatten(2, image...)
	})
}
