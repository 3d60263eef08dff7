package onnx

import (
	"strings"

	"github.com/tinyrepl/tinyrepl/tensor"
)

func matMul(*spec) kernel {
	return single(func(a *args) ten { return a.tensor(0).MatMul(a.tensor(1)) })
}

// transposer returns T, if an attribute asks for that.
func transposer(n *spec, name string) func(ten) ten {
	if n.flag(name) {
		return ten.T
	}
	return func(x ten) ten { return x }
}

func gemm(n *spec) kernel {
	left, right, alpha, beta := transposer(n, "transA"), transposer(n, "transB"), n.float("alpha", 1), n.float("beta", 1)
	n.idle("broadcast")
	return single(func(a *args) ten {
		y := times(left(a.tensor(0)).MatMul(right(a.tensor(1))), alpha)
		if a.has(2) && beta != 0 {
			return y.Add(times(a.tensor(2), beta))
		}
		return y
	})
}

func fusedMatMul(n *spec) kernel {
	left, right, alpha := transposer(n, "transA"), transposer(n, "transB"), n.float("alpha", 1)
	n.only("transBatchA", 0)
	n.only("transBatchB", 0)
	return single(func(a *args) ten { return times(left(a.tensor(0)).MatMul(right(a.tensor(1))), alpha) })
}

func einsum(n *spec) kernel {
	equation := strings.ReplaceAll(n.string("equation", ""), " ", "")
	return single(func(a *args) ten { return tensor.Einsum(equation, a.tensors(a.in)...).Cast(a.value(0).dtype()) })
}
