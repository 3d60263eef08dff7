package onnx

import "github.com/tinyrepl/tinyrepl/tensor"

// isRandom keeps a node from being folded. Its seed is that of one runtime's generator, so ours follow tensor.Seed instead.
func (n *spec) isRandom() {
	n.random = true
	n.idle("seed")
}

func normal(n *spec) func(shape []int) ten {
	mean, std := n.float("mean", 0), n.float("scale", 1)
	return func(shape []int) ten { return tensor.Randn(shape...).Mul(std).Add(mean) }
}

func uniform(n *spec) func(shape []int) ten {
	low, high := n.float("low", 0), n.float("high", 1)
	return func(shape []int) ten { return tensor.Rand(shape...).Mul(high - low).Add(low) }
}

// random makes an operator that draws a tensor of the shape in its attribute, or else of that of its input.
func random(distribution func(n *spec) func(shape []int) ten) operator {
	return func(n *spec) kernel {
		n.isRandom()
		draw, shape := distribution(n), n.ints("shape")
		d, given := n.dtype("dtype")
		return single(func(a *args) ten {
			shape, own := shape, tensor.Float32
			if a.has(0) {
				shape, own = a.value(0).shape(), a.value(0).dtype()
			}
			if given {
				own = d
			}
			return draw(shape).To(a.device).Cast(own)
		})
	}
}

func bernoulli(n *spec) kernel {
	n.isRandom()
	d, given := n.dtype("dtype")
	return single(func(a *args) ten {
		if given {
			return a.tensor(0).Bernoulli().Cast(d)
		}
		return a.tensor(0).Bernoulli()
	})
}

func multinomial(n *spec) kernel {
	n.isRandom()
	d, count := n.dtypeOr("dtype", tensor.Int32), n.int("sample_size", 1)
	return single(func(a *args) ten { return a.tensor(0).Softmax(-1).Multinomial(count, true).Cast(d) })
}

func dropout(n *spec) kernel {
	n.isRandom()
	n.idle("ratio", "is_test") // before opset 12 there is no way to ask for training
	return func(a *args) []value {
		x := a.tensor(0)
		if a.numberOr(2, 0).whole == 0 {
			return valuesOf(x, full(tensor.Bool, a.device, true, x.Shape()...))
		}
		ratio := a.numberOr(1, 0.5).real
		kept := tensor.Rand(x.Shape()...).To(a.device).Ge(ratio)
		return valuesOf(tensor.Where(kept, x.Div(1-ratio), 0), kept)
	}
}
