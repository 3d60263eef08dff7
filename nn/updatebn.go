package nn

import (
	"github.com/tinyrepl/tinyrepl/internal/walk"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// UpdateBN measures the running statistics of each BatchNorm in model anew, as an average of weights needs.
// It calls pass, which is to send batches through the model, in training mode and without gradients. Each batch counts alike.
//
// Modes are then as they were, and so is a BatchNorm that no batch has reached, or every one if pass panics. A model without
// a BatchNorm needs no pass. UpdateBN panics if no batch reached any, and inside a jitted function, though pass may call one.
func UpdateBN(model any, pass func()) {
	const op = "UpdateBN"
	if pass == nil || jit.Tracing() {
		panic(tensor.Errorf(op, "needs a function that runs the model, and cannot be called inside a jitted one"))
	}
	norms := walk.All[BatchNorm](model)
	if len(norms) == 0 {
		return
	}
	for _, m := range walk.All[Mode](model) {
		defer m.evaluating.Set(m.evaluating.On())
	}
	Train(model)
	measured := map[*BatchNorm]bool{}
	for _, l := range norms {
		if l.NumBatchesTracked == nil {
			panic(tensor.Errorf(op, "a BatchNorm has no NumBatchesTracked, in which to count the batches"))
		}
		restore := l.resetStatistics()
		l.cumulative.Set(true)
		defer func() {
			if l.cumulative.Set(false); !measured[l] {
				restore()
			}
		}()
	}

	tensor.NoGrad(pass)

	var reached []*BatchNorm
	for _, l := range norms {
		if tensor.Realize(l.RunningMean, l.RunningVar); l.NumBatchesTracked.Item() > 0 {
			reached = append(reached, l)
		}
	}
	if len(reached) == 0 {
		panic(tensor.Errorf(op, "no batch reached a BatchNorm of the model; the function must run this model, and not the one that it is an average of"))
	}
	for _, l := range reached {
		measured[l] = true
	}
}

// resetStatistics makes the running statistics those of a new layer, and returns a function that undoes that.
func (l *BatchNorm) resetStatistics() (restore func()) {
	mean, variance, count := l.RunningMean.Detach(), l.RunningVar.Detach(), l.NumBatchesTracked.Detach()
	assign := func(mean, variance, count *tensor.Tensor) {
		l.RunningMean.Assign(mean)
		l.RunningVar.Assign(variance)
		l.NumBatchesTracked.Assign(count)
	}
	assign(tensor.Zeros(), tensor.Ones(), tensor.New(0))
	return func() { assign(mean, variance, count) }
}

// meanWith returns the update that makes a running statistic the mean of count batches, the last of which has factor times this statistic.
func meanWith(statistic, count *tensor.Tensor, factor float64) func(*tensor.Tensor) *tensor.Tensor {
	return func(old *tensor.Tensor) *tensor.Tensor {
		step := statistic.Reshape(old.Shape()...).To(old.Device()).Mul(factor).Sub(old)
		return step.Div(count.To(old.Device())).Add(old).Cast(old.DType())
	}
}
