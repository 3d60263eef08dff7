package onnx

import "github.com/tinyrepl/tinyrepl/tensor"

// likelihood returns the node's loss, of log-probabilities.
func likelihood(n *spec) func(a *args, logs ten) ten {
	var opts []tensor.Option
	switch n.choice("reduction", "mean", "sum", "none") {
	case "sum":
		opts = append(opts, tensor.SumReduction())
	case "none":
		opts = append(opts, tensor.NoReduction())
	}
	if n.has("ignore_index") {
		opts = append(opts, tensor.IgnoreIndex(n.int("ignore_index", 0)))
	}
	return func(a *args, logs ten) ten {
		return logs.NLLLoss(a.tensor(1), append([]tensor.Option{tensor.Weight(a.optional(2))}, opts...)...)
	}
}

func negativeLogLikelihood(n *spec) kernel {
	loss := likelihood(n)
	return single(func(a *args) ten { return loss(a, a.tensor(0)) })
}

func softmaxCrossEntropy(n *spec) kernel {
	loss := likelihood(n)
	return func(a *args) []value {
		logs := a.tensor(0).LogSoftmax(1)
		return valuesOf(loss(a, logs), logs)
	}
}
