package optim

import (
	"math"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// A trial is the objective at a distance t along a direction.
type trial struct {
	t, loss, slope float64
	grad           *tensor.Tensor
}

// A lineSearch looks for a step that meets the strong Wolfe conditions, by algorithms 3.5 and 3.6
// of Nocedal and Wright's "Numerical Optimization", with PyTorch's constants and safeguards.
type lineSearch struct {
	start     trial // at 0, with a negative slope
	evaluate  func(t float64) trial
	spare     int     // trials that are left, after the first
	narrowest float64 // interval that is worth a search
}

const (
	sufficientDecrease = 1e-4
	curvature          = 0.9
)

func (s *lineSearch) decreases(p trial) bool {
	return p.loss <= s.start.loss+sufficientDecrease*p.t*s.start.slope
}

func (s *lineSearch) flattens(p trial) bool { return math.Abs(p.slope) <= -curvature*s.start.slope }

// try evaluates a step. One at which the objective is not finite counts as too long.
func (s *lineSearch) try(t float64) trial {
	p := s.evaluate(t)
	if !isFinite(p.loss) || !isFinite(p.slope) {
		p.loss = math.Inf(1)
	}
	return p
}

// from lengthens the step t until it is good or has passed one that is. If the trials run out, it returns the best that it has.
func (s *lineSearch) from(t float64) trial {
	last, p := s.start, s.try(t)
	for i := 0; s.spare > 0; i++ {
		switch {
		case !s.decreases(p) || i > 1 && p.loss >= last.loss:
			return s.zoom(last, p)
		case s.flattens(p):
			return p
		case p.slope >= 0:
			return s.zoom(last, p)
		}
		s.spare--
		last, p = p, s.try(cubicMinimum(last, p, p.t+0.01*(p.t-last.t), 10*p.t))
	}
	best, _ := byLoss(s.start, p)
	return best
}

// zoom narrows an interval that holds a good step.
func (s *lineSearch) zoom(a, b trial) trial {
	best, other := byLoss(a, b)
	for crowded := false; s.spare > 0 && math.Abs(best.t-other.t) >= s.narrowest; s.spare-- {
		left, right := min(best.t, other.t), max(best.t, other.t)
		t, margin := cubicMinimum(best, other, left, right), 0.1*(right-left)

		// A trial may come near an end, which narrows the interval little, but not twice in a row.
		near := min(t-left, right-t) < margin
		if near && (crowded || t == left || t == right) {
			t, near = min(max(t, left+margin), right-margin), false
		}
		crowded = near

		switch p := s.try(t); {
		case !s.decreases(p) || p.loss >= best.loss:
			best, other = byLoss(best, p)
		case s.flattens(p):
			return p
		case p.slope*(other.t-best.t) >= 0:
			best, other = p, best
		default:
			best = p
		}
	}
	return best
}

func byLoss(a, b trial) (lower, higher trial) {
	if a.loss <= b.loss {
		return a, b
	}
	return b, a
}

// cubicMinimum returns where, from low to high, the cubic with the losses and slopes of two trials has its minimum, or the middle if it has none.
func cubicMinimum(a, b trial, low, high float64) float64 {
	if a.t > b.t {
		a, b = b, a
	}
	d1 := a.slope + b.slope - 3*(a.loss-b.loss)/(a.t-b.t)
	d2 := math.Sqrt(d1*d1 - a.slope*b.slope)
	t := b.t - (b.t-a.t)*((b.slope+d2-d1)/(b.slope-a.slope+2*d2))
	if math.IsNaN(t) {
		return (low + high) / 2
	}
	return min(max(t, low), high)
}

func isFinite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }
