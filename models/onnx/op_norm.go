package onnx

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

func batchNorm(n *spec) kernel {
	epsilon, momentum, training := n.float("epsilon", 1e-5), n.float("momentum", 0.9), n.flag("training_mode")
	n.only("spatial", 1)
	if n.idle("is_test"); !training && slices.ContainsFunc(n.out[min(1, len(n.out)):], func(e *edge) bool { return e != nil }) {
		refuse("statistics as outputs, without training_mode")
	}
	return func(a *args) []value {
		x, scale, bias, mean, variance := a.tensor(0), a.tensor(1), a.tensor(2), a.tensor(3), a.tensor(4)
		if !training {
			return valuesOf(x.BatchNorm(mean, variance, scale, bias, epsilon))
		}
		y, batchMean, batchVariance := wide(x).Standardize(epsilon, slices.Delete(span(0, x.Rank()), 1, 2)...)
		running := func(old, now ten) ten { return now.Flatten().Lerp(old, momentum).Cast(old.DType()) }
		return valuesOf(scaled(y, perChannel(scale, y), perChannel(bias, y), x.DType()), running(mean, batchMean), running(variance, batchVariance))
	}
}

// scaled returns y·scale + bias. The bias may be nil.
func scaled(y, scale, bias ten, d dtype) ten { return plus(y.Mul(scale), bias).Cast(d) }

func instanceNorm(n *spec) kernel {
	epsilon := n.float("epsilon", 1e-5)
	return single(func(a *args) ten {
		x := a.tensor(0)
		y, _, _ := wide(x).Standardize(epsilon, span(2, 2+len(spatial(x)))...)
		return scaled(y, perChannel(a.tensor(1), y), perChannel(a.tensor(2), y), x.DType())
	})
}

func groupNorm(n *spec) kernel {
	epsilon, groups := n.float("epsilon", 1e-5), n.int("num_groups", 0)
	n.idle("stash_type") // statistics are always in Float32 or better
	return single(func(a *args) ten {
		x := a.tensor(0)
		y := wide(x).Reshape(x.Dim(0), groups, -1).LayerNorm(epsilon).Reshape(x.Shape()...)
		each := func(v ten) ten { return perChannel(v.RepeatInterleave(0, x.Dim(1)/v.Size()), y) } // before opset 21, one is for a group
		return scaled(y, each(a.tensor(1)), each(a.tensor(2)), x.DType())
	})
}

func layerNorm(n *spec) kernel {
	axis, epsilon, stash := n.int("axis", -1), n.float("epsilon", 1e-5), n.dtypeOr("stash_type", tensor.Float32)
	return func(a *args) []value {
		x := a.tensor(0)
		y, mean, variance := wide(x).Standardize(epsilon, span(axisOf(axis, x.Rank()), x.Rank())...)
		return valuesOf(scaled(y, a.tensor(1), a.optional(2), x.DType()), mean.Cast(stash), variance.Add(epsilon).Rsqrt().Cast(stash))
	}
}

func rmsNorm(n *spec) kernel {
	axis, epsilon := n.int("axis", -1), n.float("epsilon", 1e-5)
	n.idle("stash_type")
	return single(func(a *args) ten {
		x, scale := a.tensor(0), a.tensor(1)
		return scaled(wide(x).Flatten(axis).RMSNorm(epsilon).Reshape(x.Shape()...), scale, nil, scale.DType())
	})
}

func lpNormalization(n *spec) func(ten) ten {
	axis, p := n.int("axis", -1), float64(n.int("p", 2))
	return func(x ten) ten { return overOrSame(x, x.NormKeep(p, axis)) }
}

// overOrSame divides x by what is not 0.
func overOrSame(x, divisor ten) ten { return x.Div(tensor.Where(divisor.Eq(0), 1, divisor)) }

func meanVarianceNormalization(n *spec) func(ten) ten {
	axes := []int{0, 2, 3}
	if n.has("axes") {
		axes = n.ints("axes")
	}
	return func(x ten) ten {
		_, mean, variance := x.Standardize(0, axes...)
		return x.Sub(mean).Div(variance.Sqrt().Add(1e-9))
	}
}

func localResponseNorm(n *spec) func(ten) ten {
	n.need("size")
	size, alpha, beta, bias := n.int("size", 0), n.float("alpha", 1e-4), n.float("beta", 0.75), n.float("bias", 1)
	return func(x ten) ten {
		energy := padAxis(x.Square(), 1, (size-1)/2, size/2).Unfold(1, size, 1).Mean(-1)
		return x.Div(energy.Mul(alpha).Add(bias).Pow(beta))
	}
}
