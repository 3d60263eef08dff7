package tensor

import (
	"fmt"
	"testing"
)

func BenchmarkHostOps(b *testing.B) {
	run := func(name string, fn func() []*Tensor) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				Realize(fn()...)
			}
		})
	}
	for _, n := range []int{128, 512} {
		a, v := Randn(n, n).Realize(), Randn(n).Realize()
		definite := madeDefinite(a).Realize()
		run(fmt.Sprint("Cholesky/", n), func() []*Tensor { return []*Tensor{definite.Cholesky()} })
		run(fmt.Sprint("SolveVector/", n), func() []*Tensor { return []*Tensor{a.Solve(v)} })
		run(fmt.Sprint("SolveMatrix/", n), func() []*Tensor { return []*Tensor{a.Solve(definite)} })
	}
	small := madeDefinite(Randn(10000, 3, 3)).Realize()
	run("Inverse/10000x3x3", func() []*Tensor { return []*Tensor{small.Inverse()} })
	pair := func(re, im *Tensor) []*Tensor { return []*Tensor{re, im} }
	x, y := Randn(64, 4096).Realize(), Randn(64, 4096).Realize()
	run("RFFT", func() []*Tensor { return pair(x.RFFT(1)) })
	run("FFT", func() []*Tensor { return pair(x.FFT(y, 1)) })
	logs := Randn(200, 32, 30).LogSoftmax(2).Realize().SetRequiresGrad(true)
	labels, frames := Rand(32, 40).Mul(28).Add(1).Cast(Int64).Realize(), Ones(32).Mul(200).Cast(Int64).Realize()
	counts := frames.Div(5).Cast(Int64).Realize()
	run("CTCLoss", func() []*Tensor { return []*Tensor{logs.CTCLoss(labels, frames, counts)} })
	run("CTCLossAndGradient", func() []*Tensor {
		loss := logs.CTCLoss(labels, frames, counts)
		return append(Gradient(loss, logs), loss)
	})
}
