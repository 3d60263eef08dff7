package optim

import (
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// An Option changes a default of an optimizer. One that does not apply to that optimizer panics.
type Option struct {
	name  string
	apply func(*settings)
	group *group
}

type group struct {
	params  []*tensor.Tensor
	options []Option
}

// settings holds the numbers of all the methods. Each uses some.
type settings struct {
	lrScale, weightDecay, eps     float64
	momentum, beta1, beta2, alpha float64
	dampening, trust              float64
	nesterov, centered, amsgrad   bool
	maxGradNorm, lossScale        float64

	average averageSettings
	plateau plateauSettings
	lbfgs   lbfgsSettings
}

// wholeOptions apply to any optimizer, but not to a group of its parameters.
var wholeOptions = []string{"Group", "MaxGradNorm", "LossScaling"}

// settings returns s as the options change it.
func (m method) settings(s settings, opts []Option, alsoAllowed []string) *settings {
	for _, opt := range opts {
		switch {
		case opt.name == "LRScale" || slices.Contains(m.options, opt.name) || slices.Contains(alsoAllowed, opt.name):
			opt.apply(&s)
		case slices.Contains(wholeOptions, opt.name):
			panic(tensor.Errorf(m.name, "the option %s does not apply to a group", opt.name))
		default:
			panic(tensor.Errorf(m.name, "the option %q does not apply", opt.name))
		}
	}
	if s.nesterov && (s.momentum == 0 || s.dampening != 0) {
		panic(tensor.Errorf(m.name, "Nesterov needs Momentum, and no Dampening"))
	}
	return &s
}

// configure returns s as the options change it, if all are allowed. It is for what is not an [Optimizer].
func configure(op string, s settings, opts []Option, allowed ...string) settings {
	for _, opt := range opts {
		if !slices.Contains(allowed, opt.name) {
			panic(tensor.Errorf(op, "the option %q does not apply", opt.name))
		}
		opt.apply(&s)
	}
	return s
}

// count returns an option that sets a field to n, which must be at least low.
func count(name string, n, low int, field func(*settings) *int) Option {
	if n < low || n > math.MaxInt32 {
		panic(tensor.Errorf(name, "%d is out of range", n))
	}
	return Option{name: name, apply: func(s *settings) { *field(s) = n }}
}

// number returns an option that sets a field to x, which must be at least low and below high.
func number(name string, x, low, high float64, field func(*settings) *float64) Option {
	if !(low <= x && x < high) {
		panic(tensor.Errorf(name, "%v is out of range", x))
	}
	return Option{name: name, apply: func(s *settings) { *field(s) = x }}
}

const (
	aboveZero = math.SmallestNonzeroFloat64
	unbounded = math.MaxFloat64
)

// Group gives some parameters options of their own, on top of the optimizer's. Any that are not
// in the optimizer's list are added to it.
func Group(params []*tensor.Tensor, opts ...Option) Option {
	return Option{name: "Group", apply: func(*settings) {}, group: &group{params, opts}}
}

// LRScale makes a Group learn at a multiple of the optimizer's rate, whatever SetLR or a Scheduler makes that.
func LRScale(factor float64) Option {
	return number("LRScale", factor, 0, unbounded, func(s *settings) *float64 { return &s.lrScale })
}

// WeightDecay pulls parameters towards zero. The rate is not negative.
func WeightDecay(rate float64) Option {
	return number("WeightDecay", rate, 0, unbounded, func(s *settings) *float64 { return &s.weightDecay })
}

// Momentum sets how much of the last update carries over, from 0 to below 1, in SGD, RMSprop, LARS and Muon.
func Momentum(m float64) Option {
	return number("Momentum", m, 0, 1, func(s *settings) *float64 { return &s.momentum })
}

// Dampening makes SGD leave a share of each gradient but the first, from 0 to below 1, out of its momentum.
func Dampening(share float64) Option {
	return number("Dampening", share, 0, 1, func(s *settings) *float64 { return &s.dampening })
}

// Nesterov makes the momentum of SGD look one step ahead.
func Nesterov() Option {
	return Option{name: "Nesterov", apply: func(s *settings) { s.nesterov = true }}
}

// Betas sets the decay of the two running means of Adam, AdamW and LAMB, each from 0 to below 1.
func Betas(beta1, beta2 float64) Option {
	first := number("Betas", beta1, 0, 1, func(s *settings) *float64 { return &s.beta1 })
	second := number("Betas", beta2, 0, 1, func(s *settings) *float64 { return &s.beta2 })
	return Option{name: "Betas", apply: func(s *settings) { first.apply(s); second.apply(s) }}
}

// AMSGrad makes Adam and AdamW divide by the greatest mean square so far, in place of the latest.
func AMSGrad() Option {
	return Option{name: "AMSGrad", apply: func(s *settings) { s.amsgrad = true }}
}

// Eps sets the small number that keeps a divisor from zero in Adam, AdamW, RMSprop, LAMB and Muon,
// or the change of the rate that is too small for ReduceLROnPlateau to make.
func Eps(eps float64) Option {
	return number("Eps", eps, 0, unbounded, func(s *settings) *float64 { return &s.eps })
}

// Alpha sets the decay of the running mean of RMSprop, from 0 to below 1.
func Alpha(alpha float64) Option {
	return number("Alpha", alpha, 0, 1, func(s *settings) *float64 { return &s.alpha })
}

// Centered makes RMSprop divide by the gradient's standard deviation.
func Centered() Option {
	return Option{name: "Centered", apply: func(s *settings) { s.centered = true }}
}

// Trust sets the positive trust coefficient of LARS.
func Trust(coefficient float64) Option {
	return number("Trust", coefficient, aboveZero, unbounded, func(s *settings) *float64 { return &s.trust })
}

// MaxGradNorm makes each Step clip the gradients that it uses as ClipGradNorm does, after it has undone any LossScaling.
func MaxGradNorm(limit float64) Option {
	return number("MaxGradNorm", limit, aboveZero, unbounded, func(s *settings) *float64 { return &s.maxGradNorm })
}

// LossScaling keeps small Float16 gradients from rounding to zero. [Optimizer.Backward] multiplies
// them by a scale, which starts at initial (65536 is usual), and Step divides it out. A step whose
// gradients overflow is skipped and halves the scale; 2000 good steps in a row double it.
func LossScaling(initial float64) Option {
	return number("LossScaling", initial, aboveZero, math.MaxFloat32, func(s *settings) *float64 { return &s.lossScale })
}
