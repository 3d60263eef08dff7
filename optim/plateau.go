package optim

import (
	"math"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// A ReduceLROnPlateau lowers an optimizer's learning rate when a metric has stopped improving. Save it along with the optimizer.
type ReduceLROnPlateau struct {
	best     *tensor.Tensor // Float64, and so on the CPU, as are the counts
	bad      *tensor.Tensor `state:"num_bad_epochs"`
	cooldown *tensor.Tensor `state:"cooldown_counter"`
	epoch    *tensor.Tensor `state:"last_epoch"`
	exact    *tensor.Tensor `state:"last_lr"` // the rate in Float64, so that the roundings of several steps do not add up
	lr       *tensor.Tensor `state:"-"`       // the optimizer's
	how      plateauSettings
	eps      float64
}

type plateauSettings struct {
	factor, threshold, minLR float64
	patience, cooldown       int
	maximize, absolute       bool
}

// Factor sets what ReduceLROnPlateau multiplies the rate by, from 0 to below 1.
func Factor(factor float64) Option {
	return number("Factor", factor, 0, 1, func(s *settings) *float64 { return &s.plateau.factor })
}

// Patience sets how many steps without improvement ReduceLROnPlateau lets pass.
func Patience(steps int) Option {
	return count("Patience", steps, 0, func(s *settings) *int { return &s.plateau.patience })
}

// Cooldown sets how many steps ReduceLROnPlateau waits after it has lowered the rate, before it counts again.
func Cooldown(steps int) Option {
	return count("Cooldown", steps, 0, func(s *settings) *int { return &s.plateau.cooldown })
}

// Threshold sets by what share of the best metric another must beat it, for ReduceLROnPlateau to count an improvement.
func Threshold(share float64) Option { return threshold("Threshold", share, false) }

// AbsThreshold is a [Threshold] that is an amount, not a share.
func AbsThreshold(amount float64) Option { return threshold("AbsThreshold", amount, true) }

func threshold(name string, x float64, absolute bool) Option {
	size := number(name, x, 0, unbounded, func(s *settings) *float64 { return &s.plateau.threshold })
	return Option{name: name, apply: func(s *settings) { size.apply(s); s.plateau.absolute = absolute }}
}

// MinLR sets the rate below which ReduceLROnPlateau does not go. A Group keeps its LRScale on that.
func MinLR(lr float64) Option {
	return number("MinLR", lr, 0, unbounded, func(s *settings) *float64 { return &s.plateau.minLR })
}

// Maximize tells ReduceLROnPlateau that a greater metric is better, as an accuracy is.
func Maximize() Option {
	return Option{name: "Maximize", apply: func(s *settings) { s.plateau.maximize = true }}
}

// NewReduceLROnPlateau returns a scheduler for a metric that should fall. It takes Factor (0.1), Patience (10),
// Threshold (1e-4) or AbsThreshold, Cooldown (0), MinLR (0), Eps (1e-8) and Maximize.
func NewReduceLROnPlateau(opt *Optimizer, opts ...Option) *ReduceLROnPlateau {
	const op = "NewReduceLROnPlateau"
	if opt == nil {
		panic(tensor.Errorf(op, "needs an optimizer, not nil"))
	}
	s := configure(op, settings{eps: 1e-8, plateau: plateauSettings{factor: 0.1, patience: 10, threshold: 1e-4}}, opts,
		"Factor", "Patience", "Threshold", "AbsThreshold", "Cooldown", "MinLR", "Eps", "Maximize")
	worst := math.Inf(1)
	if s.plateau.maximize {
		worst = -worst
	}
	zero := func() *tensor.Tensor { return scalar(0, tensor.Int32, "cpu") }
	return &ReduceLROnPlateau{scalar(worst, tensor.Float64, "cpu"), zero(), zero(), zero(), scalar(opt.LR(), tensor.Float64, "cpu"), opt.lr, s.plateau, s.eps}
}

// Step takes the metric of an epoch, which is a number or a tensor of one element. A NaN is no improvement.
// It works inside a jitted function too.
func (r *ReduceLROnPlateau) Step(metric any) {
	current, isTensor := metric.(*tensor.Tensor)
	if !isTensor {
		current = tensor.NewAs(tensor.Float64, metric)
	}
	if current.Size() != 1 {
		panic(tensor.Errorf("Step", "needs a metric of one element, not shape %s", tensor.Shape(current.Shape())))
	}
	tensor.Update("Step", nil, []*tensor.Tensor{r.best, r.bad, r.cooldown, r.epoch, r.exact, r.lr}, func() []*tensor.Tensor {
		current := r.beside(current).Reshape()
		better, cooling := r.how.beats(current, r.best), r.cooldown.Gt(0)
		bad := tensor.Where(better.Or(cooling), 0, r.bad.Add(1))
		due := bad.Gt(r.how.patience)
		old := r.beside(r.lr)
		old = tensor.Where(r.beside(r.exact.Cast(r.lr.DType())).Eq(old), r.exact, old) // unless something else has set the rate
		lowered := old.Mul(r.how.factor).Maximum(r.how.minLR)
		lr := tensor.Where(due.And(old.Sub(lowered).Gt(r.eps)), lowered, old)
		return []*tensor.Tensor{
			tensor.Where(better, current, r.best),
			tensor.Where(due, 0, bad),
			tensor.Where(due, r.how.cooldown, r.cooldown.Sub(1).Maximum(0)),
			r.epoch.Add(1),
			lr,
			lr.Cast(r.lr.DType()).To(r.lr.Device()),
		}
	})
}

// beside returns t in the place and type of the best metric.
func (r *ReduceLROnPlateau) beside(t *tensor.Tensor) *tensor.Tensor {
	return t.Detach().To(r.best.Device()).Cast(r.best.DType())
}

func (s plateauSettings) beats(metric, best *tensor.Tensor) *tensor.Tensor {
	better, margin := metric.Lt, -s.threshold
	if s.maximize {
		better, margin = metric.Gt, s.threshold
	}
	if s.absolute {
		return better(best.Add(margin))
	}
	return better(best.Mul(1 + margin))
}
