package main

import (
	"math"
	"math/rand/v2"

	"github.com/tinyrepl/tinyrepl/distributions"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// These are written as in a textbook, without the JIT. A call is a fixed number of steps, so that what an agent has learnt does not count.

func init() {
	workloads = append(workloads,
		workload{"research/reinforce", func() func() *tensor.Tensor { return reinforce(byDistribution) }},
		workload{"research/reinforce-lean", func() func() *tensor.Tensor { return reinforce(byHand) }},
		workload{"research/dqn", dqn}, workload{"research/dqn-lean", dqn}, // which differ only on PyTorch's side
		workload{"research/row", row})
}

// A cartPole is the classic task of balancing a pole. Its state is the cart's place and speed, and the pole's angle and spin.
type cartPole struct {
	state [4]float32
	steps int
}

func newCartPole() *cartPole {
	c := new(cartPole)
	for i := range c.state {
		c.state[i] = rand.Float32()*0.1 - 0.05
	}
	return c
}

func (c *cartPole) observe() *tensor.Tensor { return tensor.New(c.state[:]) }

func (c *cartPole) step(action int) (done bool) {
	x, speed, angle, spin := float64(c.state[0]), float64(c.state[1]), float64(c.state[2]), float64(c.state[3])
	sin, cos := math.Sincos(angle)
	push := (float64(20*action-10) + 0.05*spin*spin*sin) / 1.1
	turn := (9.8*sin - cos*push) / (0.5 * (4.0/3 - 0.1*cos*cos/1.1))
	c.state = [4]float32{float32(x + 0.02*speed), float32(speed + 0.02*(push-0.05*turn*cos/1.1)), float32(angle + 0.02*spin), float32(spin + 0.02*turn)}
	c.steps++
	return math.Abs(float64(c.state[0])) > 2.4 || math.Abs(float64(c.state[2])) > 0.21 || c.steps == 500
}

func byDistribution(probs *tensor.Tensor) (action int, logProb *tensor.Tensor) {
	d := distributions.Categorical(probs)
	drawn := d.Sample()
	return int(drawn.Item()), d.LogProb(drawn)
}

func byHand(probs *tensor.Tensor) (action int, logProb *tensor.Tensor) {
	action = int(probs.Multinomial(1, true).Item())
	return action, probs.Index(action).Log()
}

// reinforce takes 1,000 steps a call, and learns at the end of each episode from the log probabilities that it has kept.
func reinforce(choose func(probs *tensor.Tensor) (int, *tensor.Tensor)) func() *tensor.Tensor {
	policy := nn.Sequential{nn.NewLinear(4, 128), nn.ReLU(), nn.NewLinear(128, 2)}
	opt, env := optim.NewAdam(nn.Parameters(policy), 1e-3), newCartPole()
	var logProbs []*tensor.Tensor
	return func() *tensor.Tensor {
		for range 1000 {
			action, logProb := choose(policy.Forward(env.observe()).Softmax(-1))
			logProbs = append(logProbs, logProb)
			if !env.step(action) {
				continue
			}
			returns, sum := make([]float32, len(logProbs)), float32(0)
			for i := len(returns) - 1; i >= 0; i-- {
				sum = 1 + 0.99*sum
				returns[i] = sum
			}
			r := tensor.New(returns)
			opt.ZeroGrad()
			tensor.Stack(0, logProbs...).Mul(r.Sub(r.Mean()).Div(r.Std().Add(1e-8))).Sum().Neg().Backward()
			opt.Step()
			env, logProbs = newCartPole(), nil
		}
		return nil
	}
}

// dqn takes 100 steps a call. Each writes to a replay buffer of 100,000 rows, and learns from 64 of those.
func dqn() func() *tensor.Tensor {
	const capacity = 100_000
	network := func() nn.Sequential {
		return nn.Sequential{nn.NewLinear(4, 128), nn.ReLU(), nn.NewLinear(128, 128), nn.ReLU(), nn.NewLinear(128, 2)}
	}
	q, target := network(), network()
	opt, env, count := optim.NewAdam(nn.Parameters(q), 1e-3), newCartPole(), 0
	states, nexts := tensor.Zeros(capacity, 4), tensor.Zeros(capacity, 4)
	actions, ends := tensor.Zeros(capacity, 1).Cast(tensor.Int64), tensor.Zeros(capacity)
	return func() *tensor.Tensor {
		for range 100 {
			state, action, at := env.observe(), rand.IntN(2), count%capacity
			if rand.Float64() > 0.1 {
				tensor.NoGrad(func() { action = int(q.Forward(state).ArgMax(0).Item()) })
			}
			done := env.step(action)
			states.Assign(states.Put(state, at))
			nexts.Assign(nexts.Put(env.observe(), at))
			actions.Assign(actions.Put(action, at))
			ends.Assign(ends.Put(done, at))
			if count++; done {
				env = newCartPole()
			}
			batch := tensor.RandInt(0, min(count, capacity), 64)
			var goal *tensor.Tensor
			tensor.NoGrad(func() {
				goal = target.Forward(nexts.Index(batch)).Max(1).Mul(ends.Index(batch).RSub(1)).Mul(0.99).Add(1)
			})
			opt.ZeroGrad()
			q.Forward(states.Index(batch)).Gather(1, actions.Index(batch)).Squeeze(1).HuberLoss(goal, 1).Backward()
			opt.Step()
		}
		for i, p := range nn.Parameters(target) {
			p.Assign(nn.Parameters(q)[i])
		}
		return nil
	}
}

// row writes 1,000 rows a call to a buffer of 100,000.
func row() func() *tensor.Tensor {
	buffer, values, at := tensor.Zeros(100_000, 64), make([]float32, 64), 0
	return func() *tensor.Tensor {
		for range 1000 {
			buffer.Assign(buffer.Put(tensor.New(values), at))
			at = (at + 1) % buffer.Dim(0)
		}
		return buffer.Realize()
	}
}
