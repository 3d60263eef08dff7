package onnx

import (
	"github.com/tinyrepl/tinyrepl/models/onnx/internal/format"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// quantized returns x/scale + zero, rounded into the type of zero.
func quantized(x, scale, zero ten) ten {
	return x.Div(scale).Round().Add(zero).Clamp(limits(zero.DType())).Cast(zero.DType())
}

// centred returns x - zero in a type. zero may be nil.
func centred(d dtype, x, zero ten) ten {
	if zero == nil || x.DType().IsFloat() { // whose zero is 0
		return x.Cast(d)
	}
	return x.Cast(d).Sub(zero.Cast(d))
}

// dequantized returns (x - zero)·scale, in Float32.
func dequantized(x, scale, zero ten) ten {
	return centred(tensor.Float32, x, zero).Mul(scale.Cast(tensor.Float32))
}

// granularity returns a function that lines up a scale or a zero point with x: one for all, for each slice along an axis, or for each block.
func granularity(n *spec) func(p, x ten) ten {
	axis, block := n.int("axis", 1), n.int("block_size", 0)
	return func(p, x ten) ten {
		switch {
		case p == nil:
			return nil
		case p.Size() == 1 && (block == 0 || p.Rank() == 0):
			return p.Reshape()
		case block == 0:
			return along(p, axisOf(axis, x.Rank()), x.Rank())
		}
		return p.RepeatInterleave(axis, block).Narrow(axis, 0, x.Dim(axis))
	}
}

func quantizeLinear(n *spec) kernel {
	lineUp, saturate, target := granularity(n), n.int("saturate", 1) != 0, format.Element(n.int("output_dtype", 0))
	precision, precise := n.dtype("precision")
	if zero := n.input(2).original(); zero != nil && zero.stored != 0 {
		target = zero.stored
	}
	d, ok := target.DType()
	bits, widened := target.Packed()
	switch {
	case bits > 0:
		d = widened
	case target == 0:
		d = tensor.Uint8
	case !ok:
		refuse("the type %v", target)
	}
	return single(func(a *args) ten {
		x, scale, zero := a.tensor(0), a.tensor(1), a.optional(2)
		if zero == nil {
			zero = full(d, a.device, 0)
		}
		if precise {
			x, scale = x.Cast(precision), scale.Cast(precision)
		}
		x = x.Div(lineUp(scale, x)).Cast(tensor.Float32)
		if limit := float8Max[zero.DType()]; limit > 0 && saturate {
			x = x.Clamp(-limit, limit)
		}
		if zero.DType().IsFloat() {
			return x.Cast(zero.DType())
		}
		low, high := limits(zero.DType())
		if bits > 0 && d == tensor.Int8 {
			low, high = -1<<(bits-1), 1<<(bits-1)-1
		} else if bits > 0 {
			high = 1<<bits - 1
		}
		return x.Round().Add(lineUp(zero, x)).Clamp(low, high).Cast(zero.DType())
	})
}

func dequantizeLinear(n *spec) kernel {
	lineUp := granularity(n)
	d, given := n.dtype("output_dtype")
	return single(func(a *args) ten {
		x := a.tensor(0)
		y := dequantized(x, lineUp(a.tensor(1), x), lineUp(a.optional(2), x))
		if given {
			return y.Cast(d)
		}
		return y.Cast(a.value(1).dtype())
	})
}

// quantizedDynamically spreads the range of x, and 0, over the Uint8s.
func quantizedDynamically(x ten) (y, scale, zero ten) {
	low, high := x.Min().Minimum(0), x.Max().Maximum(0)
	scale = tensor.Where(high.Eq(low), 1, high.Sub(low).Div(255))
	zero = low.Neg().Div(scale).Round().Clamp(0, 255).Cast(tensor.Uint8)
	return quantized(x, scale, zero), scale, zero
}

func dynamicQuantizeLinear(*spec) kernel {
	return func(a *args) []value { return valuesOf(quantizedDynamically(a.tensor(0))) }
}

// perRow and perColumn line up a scale or a zero point, which may be nil, with the left and the right operand of a product.
func perRow(p ten) ten {
	if p != nil && p.Rank() == 1 && p.Size() > 1 {
		return p.Unsqueeze(1)
	}
	return perColumn(p)
}

func perColumn(p ten) ten {
	if p != nil && p.Size() == 1 {
		return p.Reshape()
	}
	return p
}

// integerProduct returns (x - xZero)(w - wZero). In Int32 that is exact. In Float32, which is several times faster,
// it is exact while the sums stay under 2²⁴, and else as near as a float that they are cast to anyway.
func integerProduct(d dtype, x, xZero, w, wZero ten) ten {
	return centred(d, x, perRow(xZero)).MatMul(centred(d, w, perColumn(wZero)))
}

func matMulInteger(d dtype) operator {
	return func(*spec) kernel {
		return single(func(a *args) ten { return integerProduct(d, a.tensor(0), a.optional(2), a.tensor(1), a.optional(3)) })
	}
}

// requantized turns sums of products into the type of zero. Their scale is the product of two.
func requantized(sums, left, right, scale, zero ten) ten {
	factor := wide(left).Mul(wide(right)).Div(wide(perColumn(scale)))
	return sums.Mul(factor).Round().Add(perColumn(zero)).Clamp(limits(zero.DType())).Cast(zero.DType())
}

func qLinearMatMul(*spec) kernel {
	return single(func(a *args) ten {
		sums := integerProduct(tensor.Float32, a.tensor(0), a.tensor(2), a.tensor(3), a.tensor(5))
		return requantized(sums, perRow(a.tensor(1)), perColumn(a.tensor(4)), a.tensor(6), a.tensor(7))
	})
}

// integerConvolver is integerProduct for the node's convolution.
func integerConvolver(n *spec, d dtype) func(x, xZero, w, wZero, bias ten) ten {
	convolve := convolver(n)
	return func(x, xZero, w, wZero, bias ten) ten {
		if wZero != nil {
			wZero = along(wZero, 0, w.Rank())
		}
		return convolve(centred(d, x, perColumn(xZero)), centred(d, w, wZero), bias)
	}
}

func convInteger(d dtype) operator {
	return func(n *spec) kernel {
		convolve := integerConvolver(n, d)
		return single(func(a *args) ten { return convolve(a.tensor(0), a.optional(2), a.tensor(1), a.optional(3), nil) })
	}
}

func qLinearConv(n *spec) kernel {
	convolve := integerConvolver(n, tensor.Float32)
	return single(func(a *args) ten {
		sums := convolve(a.tensor(0), a.tensor(2), a.tensor(3), a.tensor(5), a.optional(8))
		return requantized(sums, perColumn(a.tensor(1)), perChannel(a.tensor(4), sums), a.tensor(6), a.tensor(7))
	})
}
