package onnx

import "github.com/tinyrepl/tinyrepl/tensor"

// biased makes an activation of input 0 plus input 1, if there is one.
func biased(fn func(ten) ten) operator {
	return func(*spec) kernel { return single(func(a *args) ten { return fn(plus(a.tensor(0), a.optional(1))) }) }
}

func fusedConv(n *spec) kernel {
	convolve, parameters := convolver(n), n.floats("activation_params")
	parameter := func(i int) func(float64) float64 {
		return func(fallback float64) float64 { return append(parameters[min(i, len(parameters)):], fallback)[0] }
	}
	activate := namedActivation(n.string("activation", ""), parameter(0), parameter(1))
	return single(func(a *args) ten {
		return activate(plus(convolve(a.tensor(0), a.tensor(1), a.optional(2)), a.optional(3)))
	})
}

func fusedGemm(n *spec) kernel {
	parameter := func(name string) func(float64) float64 {
		return func(fallback float64) float64 { return n.float(name, float32(fallback)) }
	}
	multiply, activate := gemm(n), namedActivation(n.string("activation", ""), parameter("activation_alpha"), parameter("activation_beta"))
	return single(func(a *args) ten { return activate(multiply(a)[0].tensor) })
}

// withoutStatistics refuses outputs 1 and 2, which are for training.
func withoutStatistics(n *spec) {
	if n.wants(1) || n.wants(2) {
		refuse("statistics as outputs")
	}
}

func skipLayerNorm(n *spec) kernel {
	epsilon := n.float("epsilon", 1e-12)
	withoutStatistics(n)
	return func(a *args) []value {
		sum := plus(a.tensor(0).Add(a.tensor(1)), a.optional(4))
		return valuesOf(scaled(wide(sum).LayerNorm(epsilon), a.tensor(2), a.optional(3), sum.DType()), nil, nil, sum)
	}
}

func skipRMSNorm(n *spec) kernel {
	epsilon := n.float("epsilon", 1e-12)
	withoutStatistics(n)
	return func(a *args) []value {
		sum := plus(a.tensor(0).Add(a.tensor(1)), a.optional(3))
		return valuesOf(scaled(wide(sum).RMSNorm(epsilon), a.tensor(2), nil, sum.DType()), nil, nil, sum)
	}
}

// embedLayerNorm is the first layer of BERT. Its second output is the length of each text.
func embedLayerNorm(n *spec) kernel {
	epsilon := n.float("epsilon", 1e-12)
	n.idle("mask_index_type") // whether that output is used
	return func(a *args) []value {
		ids := a.tensor(0)
		places, lengths := positions(ids.Dim(1), ids), full(tensor.Int32, a.device, 0, ids.Dim(0))
		if a.has(8) {
			places = a.tensor(8)
		}
		if a.has(7) {
			lengths = a.tensor(7).Eq(1).Sum(1).Cast(tensor.Int32)
		}
		sum := a.tensor(2).Embedding(ids).Add(a.tensor(3).Embedding(places))
		if a.has(1) {
			sum = sum.Add(a.tensor(4).Embedding(a.tensor(1)))
		}
		return valuesOf(scaled(wide(sum).LayerNorm(epsilon), a.tensor(5), a.tensor(6), sum.DType()), lengths, sum)
	}
}
