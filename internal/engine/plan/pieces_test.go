package plan_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// episode differentiates the log probabilities of some actions, taken a step at a time and then all at once, and compares the two.
func episode(t *testing.T, policy nn.Layer, steps int) {
	random, weights := rand.New(rand.NewPCG(1, uint64(steps))), nn.Parameters(policy)
	states, returns := expect.Wave(steps, steps, 3).Realize(), expect.Wave(1, steps).Realize()
	actions, logs := make([]int64, steps), make([]*tensor.Tensor, steps)
	for i := range logs {
		probs := policy.Forward(states.Index(i)).Softmax(0)
		probs.Max().Item()
		actions[i] = random.Int64N(2)
		logs[i] = probs.Index(int(actions[i])).Log()
	}
	loss := tensor.Stack(0, logs...).Mul(returns).Sum()
	got := append(tensor.Gradient(loss, weights...), loss)
	tensor.Realize(got...)
	whole := policy.Forward(states).LogSoftmax(1).Gather(1, tensor.New(actions, steps, 1)).Reshape(-1).Mul(returns).Sum()
	want := append(tensor.Gradient(whole, weights...), whole)
	tensor.Realize(want...)
	for i := range want {
		expect.Close(t, "a gradient or the loss", got[i].Float64s(), want[i].Float64s(), 1e-4)
	}
}

func TestEpisodesOfAnyLengthShareTheirPlans(t *testing.T) {
	policy := nn.Sequential{nn.NewLinear(3, 8), nn.Tanh(), nn.NewLinear(8, 2)}
	for steps := 6; steps < 30; steps++ {
		episode(t, policy, steps)
	}
	const episodes = 20
	work := expect.Work(func() {
		for i := range episodes {
			episode(t, policy, 30+i)
		}
	})
	if work.Plans >= episodes || work.Kernels > 4*episodes {
		t.Errorf("%d new lengths took %d plans and %d kernels", episodes, work.Plans, work.Kernels)
	}
}

// The states are stacked along an axis on which they do not follow each other in memory, and one index is checked.
func TestAnUnrolledRecurrenceInPieces(t *testing.T) {
	devices.Each(t, func(t *testing.T) {
		table := tensor.New([]float32{0.5, 0.25, -1})
		for steps := 20; steps < 27; steps++ {
			run := func(last int64) *tensor.Tensor {
				h, all := tensor.New([]float32{1, 2}), []*tensor.Tensor(nil)
				for i := range steps {
					index := int64(i % 3)
					if i == steps-1 {
						index = last
					}
					h = h.Sin().Add(table.Index(tensor.New([]int64{index})))
					all = append(all, h)
				}
				return tensor.Stack(1, all...)
			}
			var want []float64
			for _, h := range []float64{1, 2} {
				for i := range steps {
					h = math.Sin(h) + []float64{0.5, 0.25, -1}[i%3]
					want = append(want, h)
				}
			}
			expect.Close(t, "the states", run(int64(steps-1)%3).Float64s(), want, 1e-4)
			expect.Error(t, "out of range", func() { run(3).Realize() })
		}
	})
}
