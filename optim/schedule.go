package optim

import (
	"math"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// A Schedule gives the factor on the learning rate at a position, which is a 0-d float tensor that counts from 0.
type Schedule func(position *tensor.Tensor) *tensor.Tensor

// A Scheduler moves an optimizer's learning rate along a Schedule. Save it along with the optimizer.
type Scheduler struct {
	position *tensor.Tensor `state:"last_epoch"`
	base     *tensor.Tensor `state:"base_lr"`
	lr       *tensor.Tensor `state:"-"` // the optimizer's
	schedule Schedule
}

// NewScheduler takes the optimizer's learning rate as the base, and sets it to that of position 0.
func NewScheduler(opt *Optimizer, schedule Schedule) *Scheduler {
	if opt == nil || schedule == nil {
		panic(tensor.Errorf("NewScheduler", "needs an optimizer and a schedule, not nil"))
	}
	s := &Scheduler{position: scalar(-1, tensor.Int32, opt.lr.Device()), base: opt.lr.Detach(), lr: opt.lr, schedule: schedule}
	s.Step()
	return s
}

// Step moves to the next position. Call it after each step of the optimizer, or after each epoch.
// It works inside a jitted function too.
func (s *Scheduler) Step() {
	position := s.position.Add(1)
	lr := conform("the learning rate", s.base.Mul(s.schedule(position.Cast(s.lr.DType()))), s.lr)
	tensor.Update("Step", nil, []*tensor.Tensor{s.position, s.lr}, func() []*tensor.Tensor { return []*tensor.Tensor{position, lr} })
}

// Warmup rises in a line from 1/steps at position 0 to 1 at position steps-1. From position steps
// it follows then, which counts from 0 again. If then is nil, it stays at 1.
func Warmup(steps int, then Schedule) Schedule {
	if steps < 0 {
		panic(tensor.Errorf("Warmup", "the number of steps is %d, but may not be negative", steps))
	}
	return func(position *tensor.Tensor) *tensor.Tensor {
		var after any = 1
		if then != nil {
			after = then(position.Sub(steps))
		}
		return tensor.Where(position.Gt(steps-1), after, position.Add(1).Div(steps))
	}
}

// Cosine falls along half a cosine from 1 to floor at position steps, and stays there. So floor is a factor, not a rate.
func Cosine(steps int, floor float64) Schedule {
	checkSteps("Cosine", steps)
	checkRate("Cosine", "the floor", floor)
	return func(position *tensor.Tensor) *tensor.Tensor { return anneal(1, floor, position.Div(steps)) }
}

// StepDecay multiplies the rate by gamma after every so many positions.
func StepDecay(every int, gamma float64) Schedule {
	checkSteps("StepDecay", every)
	checkRate("StepDecay", "gamma", gamma)
	return func(position *tensor.Tensor) *tensor.Tensor {
		// Half a step keeps the quotient clear of whole numbers, where rounding would decide.
		decays := position.Add(0.5).Div(every).Floor()
		return scalar(gamma, decays.DType(), decays.Device()).Pow(decays)
	}
}

// OneCycle rises from 1/25 to 1 over the first 30% of the steps, and falls to 1/250,000 over the rest,
// both along half a cosine. It leaves momentum alone.
func OneCycle(steps int) Schedule {
	checkSteps("OneCycle", steps)
	const start, end = 1.0 / 25, 1.0 / 25 / 1e4
	peak := 0.3*float64(steps) - 1
	return func(position *tensor.Tensor) *tensor.Tensor {
		falling := anneal(1, end, position.Sub(peak).Div(float64(steps-1)-peak))
		return tensor.Where(position.Gt(peak), falling, anneal(start, 1, position.Div(peak)))
	}
}

// anneal goes from one value to another along half a cosine as progress goes from 0 to 1.
func anneal(from, to float64, progress *tensor.Tensor) *tensor.Tensor {
	c := progress.Minimum(1).Mul(math.Pi / 2).Cos() // its square keeps its digits near the end, where 1+cos would not
	return c.Mul(c).Mul(from - to).Add(to)
}

func checkSteps(op string, steps int) {
	if steps < 1 {
		panic(tensor.Errorf(op, "the number of steps is %d, but must be positive", steps))
	}
}
