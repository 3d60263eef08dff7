package optim

import (
	"math"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// The names of state, which are PyTorch's.
const (
	momentumBuffer = "momentum_buffer"
	expAvg         = "exp_avg"
	expAvgSq       = "exp_avg_sq"
	maxExpAvgSq    = "max_exp_avg_sq"
	squareAvg      = "square_avg"
	gradAvg        = "grad_avg"
)

// NewSGD returns stochastic gradient descent. It takes Momentum, Dampening, Nesterov and WeightDecay, which are off by default.
func NewSGD(params []*tensor.Tensor, lr float64, opts ...Option) *Optimizer {
	return method{
		name: "NewSGD", options: []string{"Momentum", "Dampening", "Nesterov", "WeightDecay"}, state: momentumState,
		update: func(u *Update) {
			grad := u.decayed(u.Grad)
			if u.dampening != 0 && u.momentum != 0 { // the first gradient starts the momentum in full
				grad = tensor.Where(u.Count().Eq(1), grad, grad.Mul(1-u.dampening))
			}
			direction := u.accelerate(grad)
			if u.nesterov {
				direction = grad.Add(direction.Mul(u.momentum))
			}
			u.descend(direction)
		},
	}.optimizer(params, lr, opts)
}

// NewAdam returns Adam. It takes Betas (0.9, 0.999), Eps (1e-8), AMSGrad and WeightDecay (0), which is added to the gradient.
func NewAdam(params []*tensor.Tensor, lr float64, opts ...Option) *Optimizer {
	return adam("NewAdam", 1e-8, 0, func(u *Update) { u.descend(u.adamDirection(u.decayed(u.Grad))) }, "AMSGrad").optimizer(params, lr, opts)
}

// NewAdamW returns Adam with a weight decay that shrinks the parameters directly.
// It takes Betas (0.9, 0.999), Eps (1e-8), AMSGrad and WeightDecay (0.01).
func NewAdamW(params []*tensor.Tensor, lr float64, opts ...Option) *Optimizer {
	return adam("NewAdamW", 1e-8, 0.01, func(u *Update) { u.descend(u.decayed(u.adamDirection(u.Grad))) }, "AMSGrad").optimizer(params, lr, opts)
}

// NewLAMB returns the optimizer of You et al. (2019): AdamW with each parameter's update rescaled to
// that parameter's norm. It takes Betas (0.9, 0.999), Eps (1e-6) and WeightDecay (0).
func NewLAMB(params []*tensor.Tensor, lr float64, opts ...Option) *Optimizer {
	return adam("NewLAMB", 1e-6, 0, func(u *Update) {
		direction := u.decayed(u.adamDirection(u.Grad))
		weight, size := norm(u.Param), norm(direction)
		u.descend(direction.Mul(unlessZero(weight, size, weight.Div(size))))
	}).optimizer(params, lr, opts)
}

func adam(name string, eps, weightDecay float64, update func(*Update), options ...string) method {
	return method{
		name: name, options: append(options, "Betas", "Eps", "WeightDecay"), update: update,
		defaults: settings{beta1: 0.9, beta2: 0.999, eps: eps, weightDecay: weightDecay},
		state: func(s *settings) []string {
			if s.amsgrad {
				return []string{expAvg, expAvgSq, maxExpAvgSq}
			}
			return []string{expAvg, expAvgSq}
		},
	}
}

func (u *Update) adamDirection(grad *tensor.Tensor) *tensor.Tensor {
	mean, square := u.average(expAvg, grad, u.beta1), u.average(expAvgSq, grad.Mul(grad), u.beta2)
	if u.amsgrad {
		square = u.State[maxExpAvgSq].Maximum(square)
		u.State[maxExpAvgSq] = square
	}
	// Multiplying by the reciprocals leaves one division for each element.
	first := u.own(u.share("first", func() *tensor.Tensor { return u.bias(u.beta1).Reciprocal() }))
	second := u.own(u.share("second", func() *tensor.Tensor { return u.bias(u.beta2).Reciprocal() }))
	return mean.Mul(first).Div(square.Mul(second).Sqrt().Add(u.eps))
}

// NewRMSprop returns RMSprop. It takes Alpha (0.99) and Eps (1e-8), and Momentum, Centered and WeightDecay, which are off by default.
func NewRMSprop(params []*tensor.Tensor, lr float64, opts ...Option) *Optimizer {
	return method{
		name: "NewRMSprop", options: []string{"Alpha", "Eps", "Momentum", "Centered", "WeightDecay"},
		defaults: settings{alpha: 0.99, eps: 1e-8},
		state: func(s *settings) []string {
			if s.centered {
				return append(momentumState(s), squareAvg, gradAvg)
			}
			return append(momentumState(s), squareAvg)
		},
		update: func(u *Update) {
			grad := u.decayed(u.Grad)
			spread := u.average(squareAvg, grad.Mul(grad), u.alpha)
			if u.centered {
				mean := u.average(gradAvg, grad, u.alpha)
				spread = spread.Sub(mean.Mul(mean))
			}
			u.descend(u.accelerate(grad.Div(spread.Sqrt().Add(u.eps))))
		},
	}.optimizer(params, lr, opts)
}

// NewLARS returns the optimizer of You et al. (2017): SGD with a rate for each parameter that follows
// the ratio of its norm to its gradient's. It takes Momentum (0.9), Trust (0.001) and WeightDecay (0).
func NewLARS(params []*tensor.Tensor, lr float64, opts ...Option) *Optimizer {
	return method{
		name: "NewLARS", options: []string{"Momentum", "Trust", "WeightDecay"}, state: momentumState,
		defaults: settings{momentum: 0.9, trust: 0.001},
		update: func(u *Update) {
			weight, size := norm(u.Param), norm(u.Grad)
			local := unlessZero(weight, size, weight.Mul(u.trust).Div(size.Add(weight.Mul(u.weightDecay))))
			u.Param = u.Param.Sub(u.accelerate(u.decayed(u.Grad).Mul(local.Mul(u.LR))))
		},
	}.optimizer(params, lr, opts)
}

// NewMuon returns Muon: Nesterov momentum whose update is made nearly orthogonal. It is for the matrices
// of hidden layers, and takes a convolution's weight as one row a filter; give the other parameters
// to AdamW. It takes Momentum (0.95), Eps (1e-7) and WeightDecay (0.1).
func NewMuon(params []*tensor.Tensor, lr float64, opts ...Option) *Optimizer {
	o := method{
		name: "NewMuon", options: []string{"Momentum", "Eps", "WeightDecay"}, state: keeps(momentumBuffer),
		defaults: settings{momentum: 0.95, eps: 1e-7, weightDecay: 0.1},
		update: func(u *Update) {
			shape := u.Grad.Shape()
			rows, columns := shape[0], tensor.Shape(shape[1:]).Size()
			ahead := mix(u.average(momentumBuffer, u.Grad, u.momentum), u.Grad, u.momentum)
			direction := orthogonalize(ahead.Reshape(rows, columns), u.eps).Reshape(shape...)
			u.descend(u.decayed(direction.Mul(math.Sqrt(max(1, float64(rows)/float64(columns))))))
		},
	}.optimizer(params, lr, opts)
	for i, p := range o.params {
		if p.Rank() < 2 {
			panic(tensor.Errorf("NewMuon", "parameter %d has shape %s, which is not a matrix; give it to another optimizer", i, tensor.Shape(p.Shape())))
		}
	}
	return o
}

// orthogonalize brings the singular values of x near 1 by five Newton-Schulz steps.
// Every result is rounded to BFloat16, in which the method is defined.
func orthogonalize(x *tensor.Tensor, eps float64) *tensor.Tensor {
	if x.Dim(0) > x.Dim(1) {
		return orthogonalize(x.Transpose(0, 1), eps).Transpose(0, 1)
	}
	dtype := x.DType()
	round := func(t *tensor.Tensor) *tensor.Tensor { return t.Cast(tensor.BFloat16).Cast(tensor.Float32) }
	x = round(x)
	x = round(x.Div(round(norm(x)).Maximum(eps)))
	for range 5 {
		gram := round(x.MatMul(x.Transpose(0, 1)))
		poly := round(gram.MatMul(gram).Mul(2.0315).Sub(gram.Mul(4.775)))
		x = round(poly.MatMul(x).Add(x.Mul(3.4445)))
	}
	return x.Cast(dtype)
}

func keeps(names ...string) func(*settings) []string {
	return func(*settings) []string { return names }
}

func momentumState(s *settings) []string {
	if s.momentum == 0 {
		return nil
	}
	return []string{momentumBuffer}
}

func (u *Update) descend(direction *tensor.Tensor) { u.Param = u.Param.Sub(direction.Mul(u.LR)) }

// decayed adds the pull of weight decay to a direction.
func (u *Update) decayed(direction *tensor.Tensor) *tensor.Tensor {
	if u.weightDecay == 0 {
		return direction
	}
	return direction.Add(u.Param.Mul(u.weightDecay))
}

// accelerate adds x to the momentum, and returns that.
func (u *Update) accelerate(x *tensor.Tensor) *tensor.Tensor {
	if u.momentum != 0 {
		x = u.State[momentumBuffer].Mul(u.momentum).Add(x)
		u.State[momentumBuffer] = x
	}
	return x
}

// average adds x to the named running mean, and returns that.
func (u *Update) average(name string, x *tensor.Tensor, decay float64) *tensor.Tensor {
	u.State[name] = mix(u.State[name], x, decay)
	return u.State[name]
}

func mix(a, b *tensor.Tensor, shareOfA float64) *tensor.Tensor {
	return a.Mul(shareOfA).Add(b.Mul(1 - shareOfA))
}

func norm(t *tensor.Tensor) *tensor.Tensor { return t.Mul(t).Sum().Sqrt() }

// unlessZero returns ratio, or 1 if either norm is zero.
func unlessZero(a, b, ratio *tensor.Tensor) *tensor.Tensor {
	return tensor.Where(a.Eq(0), 1, tensor.Where(b.Eq(0), 1, ratio))
}
