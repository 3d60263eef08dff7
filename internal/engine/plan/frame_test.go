package plan_test

import (
	"testing"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/internal/profile"
	"github.com/tinyrepl/tinyrepl/internal/testenv/enginetest"
	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func TestASmallBatchFitsAfterALargeOneHasNot(t *testing.T) {
	useDistant(t)
	accel.SetLimit(tensor.DefaultDevice(), 5*mebibyte)
	total, w := tensor.Zeros().Realize(), tensor.Ones(8, 512).Realize()
	step := jit.New(func(x, w *tensor.Tensor) { total.Assign(total.Add(x.MatMul(w).CumSum(0).Max(0).Mean().Div(x.Dim(0)))) })
	for rows := 800; rows < 805; rows++ {
		step(tensor.Ones(rows, 8).Realize(), w)
	}
	expect.Error(t, "would pass the limit", func() { step(tensor.Ones(1100, 8).Realize(), w) })
	for _, rows := range []int{806, 990, 807} { // the second leaves no room to grow
		step(tensor.Ones(rows, 8).Realize(), w)
	}
	expect.Values(t, "the total", total, 8*8)
}

func TestAReplayAfterAProfile(t *testing.T) {
	useDistant(t)
	sum := jit.New(func(x *tensor.Tensor) *tensor.Tensor {
		last, _ := tensor.Scan(func(states, elements []*tensor.Tensor) (_, _ []*tensor.Tensor) {
			return []*tensor.Tensor{states[0].Add(elements[0])}, nil
		}, []*tensor.Tensor{x.Sum(0)}, []*tensor.Tensor{x})
		return last[0]
	})
	stop := profile.Listen(new(profile.Profile))
	for range 4 {
		sum(tensor.Ones(3, 2).Realize())
	}
	stop()
	expect.Values(t, "the sum", sum(tensor.Ones(3, 2).Realize()), 6, 6)
}

func TestGoroutinesShareAFrame(t *testing.T) {
	useDistant(t)
	pick := jit.New(func(x, at *tensor.Tensor) *tensor.Tensor { return x.Sub(x.Max(0)).Gather(0, at).Add(x.Sum(0)) })
	enginetest.Together(4, func(worker int) {
		var kept []*tensor.Tensor
		for i := range 20 {
			kept = append(kept, pick(tensor.New([]float32{float32(100*worker + i), 0}), tensor.New([]int64{0})))
		}
		expect.Error(t, "out of range", func() { pick(tensor.New([]float32{1, 0}), tensor.New([]int64{2})).Item() })
		for i, y := range kept {
			expect.Values(t, "a result that was kept", y, float64(100*worker+i))
		}
	})
}
