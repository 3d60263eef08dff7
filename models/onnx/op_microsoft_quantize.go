package onnx

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// real returns the quantised tensor that is input i, with its scale and its zero point after it.
func (a *args) real(i int) ten {
	return dequantized(a.tensor(i), perColumn(a.tensor(i+1)), perColumn(a.optional(i+2)))
}

// requantize gives y the scale that is input i, and the zero point after that. Without one, it has the type of like.
func (a *args) requantize(y ten, i int, like value) ten {
	zero := full(like.dtype(), a.device, 0)
	if a.has(i + 1) {
		zero = a.tensor(i + 1).Reshape()
	}
	return quantized(y, a.tensor(i).Reshape(), zero)
}

// qLinear makes the quantised form of an operator of floats that has so many inputs.
func qLinear(op operator, inputs int) operator {
	return func(n *spec) kernel {
		inner := op(n)
		return single(func(a *args) ten {
			own := *a
			own.in = mapped(span(0, inputs), func(i int) value { return of(a.real(3 * i)) })
			return a.requantize(inner(&own)[0].tensor, 3*inputs, a.value(0))
		})
	}
}

// channelsFirst refuses the other layout.
func channelsFirst(op operator) operator {
	return func(n *spec) kernel {
		n.only("channels_last", 0)
		return op(n)
	}
}

func qLinearSoftmax(n *spec) kernel {
	if n.int("opset", 13) < 13 {
		return qLinear(fromAxis(ten.Softmax), 1)(n)
	}
	return qLinear(alongAxis(ten.Softmax), 1)(n)
}

func qLinearConcat(n *spec) kernel {
	axis := n.int("axis", 0)
	return single(func(a *args) ten {
		parts := mapped(span(0, len(a.in)/3), func(i int) ten { return a.real(2 + 3*i) })
		return a.requantize(tensor.Cat(axis, parts...), 0, a.value(2))
	})
}

func qLinearWhere(*spec) kernel {
	return single(func(a *args) ten { return a.requantize(tensor.Where(a.tensor(0), a.real(1), a.real(4)), 7, a.value(1)) })
}

func qGemm(n *spec) kernel {
	left, right, alpha := transposer(n, "transA"), transposer(n, "transB"), n.float("alpha", 1)
	return single(func(a *args) ten {
		sums := plus(integerProduct(tensor.Float32, left(a.tensor(0)), a.optional(2), right(a.tensor(3)), a.optional(5)), a.optional(6))
		if !a.has(7) {
			return sums.Mul(times(a.tensor(1), alpha).Mul(a.tensor(4)))
		}
		return requantized(sums, times(a.tensor(1), alpha), a.tensor(4), a.tensor(7), a.tensor(8))
	})
}

func matMulIntegerToFloat(*spec) kernel {
	return single(func(a *args) ten {
		sums := integerProduct(tensor.Float32, a.tensor(0), a.optional(4), a.tensor(1), a.optional(5))
		return plus(sums.Mul(perRow(a.tensor(2)).Mul(perColumn(a.tensor(3)))), a.optional(6)).Cast(a.value(2).dtype())
	})
}

func dynamicQuantizeMatMul(*spec) kernel {
	return single(func(a *args) ten {
		x, scale, zero := quantizedDynamically(a.tensor(0))
		return plus(integerProduct(tensor.Float32, x, zero, a.tensor(1), a.optional(3)).Mul(scale.Mul(perColumn(a.tensor(2)))), a.optional(4))
	})
}

// dynamicQuantizeLSTM has quantised weights, transposed, and quantises whatever they multiply.
func dynamicQuantizeLSTM(n *spec) kernel {
	rounded := func(x ten) ten { return dequantized(quantizedDynamically(x)) }
	inner := lstmSeeing(n, rounded)
	return func(a *args) []value {
		weights := func(i, scale int) value {
			each := func(p ten) ten { return p.Reshape(p.Dim(0), 1, -1) }
			return of(dequantized(a.tensor(i), each(a.tensor(scale)), each(a.tensor(scale+1))).T())
		}
		own := *a
		own.in = append([]value{of(rounded(a.tensor(0))), weights(1, 8), weights(2, 10)}, a.in[3:8]...)
		return inner(&own)
	}
}

// unpacked splits each byte along the last axis into numbers of so many bits, lowest first, and keeps the first count of them.
func unpacked(x ten, bits, count int) ten {
	if bits < 8 {
		x = x.Unsqueeze(-1).Shr(positions(8/bits, x).Mul(bits).Cast(tensor.Uint8)).And(1<<bits - 1).Flatten(-2)
	}
	return x.Narrow(-1, 0, count)
}

func bitsOf(n *spec) int {
	bits := n.int("bits", 4)
	if !slices.Contains([]int{2, 4, 8}, bits) {
		refuse("bits %d", bits)
	}
	return bits
}

// matMulNBits multiplies by a matrix whose rows are blocks of packed numbers, with a scale and a zero point each.
func matMulNBits(n *spec) kernel {
	n.need("K", "N", "block_size")
	in, out, bits, block := n.int("K", 0), n.int("N", 0), bitsOf(n), n.int("block_size", 0)
	if n.idle("accuracy_level"); n.input(4) != nil { // the first only permits a loss of precision
		refuse("g_idx")
	}
	return single(func(a *args) ten {
		x, blocks := a.tensor(0), ceilDiv(in, block)
		var zero any = 1 << (bits - 1)
		if z := a.optional(3); z != nil && z.DType().IsFloat() {
			zero = z.Reshape(out, blocks, 1)
		} else if z != nil {
			zero = unpacked(z.Reshape(out, -1), bits, blocks).Unsqueeze(2)
		}
		w := unpacked(a.tensor(1).Reshape(out, blocks, -1), bits, block).Cast(tensor.Float32).Sub(zero).Mul(a.tensor(2).Reshape(out, blocks, 1))
		return x.Linear(w.Flatten(1).Narrow(1, 0, in), a.optional(5)).Cast(x.DType())
	})
}

// gatherBlockQuantized looks up rows that are blocks of quantised numbers.
func gatherBlockQuantized(n *spec) kernel {
	n.only("gather_axis", 0)
	axis, block, bits, middle := n.int("quantize_axis", 1), n.int("block_size", 128), bitsOf(n), 0
	if e := n.input(0).original(); e != nil {
		if own, _ := e.stored.Packed(); own > 0 {
			bits = 8 // as it is by now
		} else {
			middle = 1 << (bits - 1)
		}
	}
	return single(func(a *args) ten {
		if rank := a.value(0).rank(); rank < 2 || axisOf(axis, rank) != rank-1 {
			refuse("blocks along another axis than the last")
		}
		row := func(i int) ten { return taken(a.tensor(i), 0, a.tensor(1)) }
		codes, scale := row(0), row(2)
		codes = unpacked(codes, bits, codes.Dim(-1)*8/bits)
		each := func(p ten) ten { return p.RepeatInterleave(-1, block).Narrow(-1, 0, codes.Dim(-1)) }
		zero := full(tensor.Int32, a.device, middle)
		if a.has(3) {
			zero = each(unpacked(row(3), bits, scale.Dim(-1)))
		}
		return dequantized(codes, each(scale), zero).Cast(scale.DType())
	})
}
