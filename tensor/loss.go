package tensor

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// A reduction says what a loss does with its terms.
type reduction uint8

const (
	meanOfTerms reduction = iota
	sumOfTerms
	eachTerm
)

// SumReduction makes a loss the sum of its terms instead of their mean.
func SumReduction() Option {
	return Option{"SumReduction", func(s *settings) { s.reduction = sumOfTerms }}
}

// NoReduction makes a loss return each of its terms instead of their mean.
func NoReduction() Option { return Option{"NoReduction", func(s *settings) { s.reduction = eachTerm }} }

// Weight scales the terms of a loss: by class where there are classes, and else by element. nil is no weight.
func Weight(w *Tensor) Option { return Option{"Weight", func(s *settings) { s.weight = w }} }

// IgnoreIndex sets the label that adds nothing to a loss and does not count in its mean. It is -100 unless given.
func IgnoreIndex(label int) Option {
	return Option{"IgnoreIndex", func(s *settings) { s.ignoreIndex = label }}
}

// LabelSmoothing spreads the given share of each target evenly over all classes.
func LabelSmoothing(share float64) Option {
	return Option{"LabelSmoothing", func(s *settings) { s.labelSmoothing = share }}
}

// of reduces the terms of a loss. The mean is over weights, or over the count if that is nil.
func (r reduction) of(terms, weights *graph.Node) *graph.Node {
	if r == eachTerm {
		return terms
	}
	all := graph.Axes(len(terms.Shape))
	switch {
	case r == sumOfTerms:
		return sum(terms, all).Reshape(nil)
	case weights == nil:
		return meanKeep(terms, all).Reshape(nil)
	}
	return sum(terms, all).Div(sum(weights, all)).Reshape(nil)
}

// PosWeight scales the terms of positive targets in [Tensor.BinaryCrossEntropyWithLogits]. It broadcasts to the logits.
func PosWeight(w *Tensor) Option { return Option{"PosWeight", func(s *settings) { s.posWeight = w }} }

// pairLoss reduces a term for each element of t and of target, which must have the same shape:
// to broadcast (n, 1) against (n) is nearly always a mistake.
func (t *Tensor) pairLoss(op string, target *Tensor, s *settings, term func(x, y *graph.Node) *graph.Node) *Tensor {
	x, y := t.node(op), target.node(op)
	d := unify(op, reals, &x, &y)
	if !slices.Equal(x.Shape, y.Shape) {
		panic(graph.Errorf(op, "the input has shape %s, but the target %s", graph.Tuple(x.Shape), graph.Tuple(y.Shape)))
	}
	terms := term(x, y)
	if s.weight != nil {
		terms = terms.Mul(operandOf(op, s.weight).like(op, x, x.Shape))
	}
	return wrap(s.reduction.of(terms, nil).Cast(d))
}

// lossSettings reads the options of a loss, which takes the reductions and those that are named.
func lossSettings(op string, opts []Option, takes ...string) *settings {
	return configure(op, opts, append(takes, "SumReduction", "NoReduction")...)
}

// MSELoss returns the mean of (t - target)². Like every loss, it takes [SumReduction] and [NoReduction].
func (t *Tensor) MSELoss(target *Tensor, opts ...Option) *Tensor {
	const op = "MSELoss"
	return t.pairLoss(op, target, lossSettings(op, opts), func(x, y *graph.Node) *graph.Node { return square(x.Sub(y)) })
}

// L1Loss returns the mean of |t - target|.
func (t *Tensor) L1Loss(target *Tensor, opts ...Option) *Tensor {
	const op = "L1Loss"
	return t.pairLoss(op, target, lossSettings(op, opts), func(x, y *graph.Node) *graph.Node { return abs(x.Sub(y)) })
}

// HuberLoss returns the mean of half the squared error where that error is within delta, continued
// in a straight line beyond. With a delta of 1 it is the smooth L1 loss.
func (t *Tensor) HuberLoss(target *Tensor, delta float64, opts ...Option) *Tensor {
	const op = "HuberLoss"
	if !(delta > 0) {
		panic(graph.Errorf(op, "delta must be above 0, not %v", delta))
	}
	return t.pairLoss(op, target, lossSettings(op, opts), func(x, y *graph.Node) *graph.Node {
		gap, limit := x.Sub(y), argument(x, delta)
		near := clamp(gap, neg(limit), limit)
		return withGradient(near.Mul(gap.Sub(times(near, 0.5))), gap, func(g, _ *graph.Node) *graph.Node { return g.Mul(near) })
	})
}

// KLDiv returns the mean of target * (log(target) - t), for log-probabilities t and probabilities
// target. For the divergence proper, take [SumReduction] and divide by the batch size.
func (t *Tensor) KLDiv(target *Tensor, opts ...Option) *Tensor {
	const op = "KLDiv"
	return t.pairLoss(op, target, lossSettings(op, opts), func(logq, p *graph.Node) *graph.Node {
		return p.Mul(log(equals(p, 0).Where(p.Like(1), p)).Sub(logq))
	})
}

// BinaryCrossEntropy returns the mean cross entropy of the probabilities t against those of target.
// A logarithm counts as -100 at the least. It takes [Weight].
func (t *Tensor) BinaryCrossEntropy(target *Tensor, opts ...Option) *Tensor {
	const op = "BinaryCrossEntropy"
	return t.pairLoss(op, target, lossSettings(op, opts, "Weight"), func(p, y *graph.Node) *graph.Node {
		outside := func(x *graph.Node) *graph.Node { return or(below(x, 0), above(x, 1)) }
		p = require(p, not(or(outside(p), outside(y))), op, "a probability is not from 0 to 1; for logits, use BinaryCrossEntropyWithLogits")
		yes, no := maximum(log(p), p.Like(-100)), maximum(log1p(neg(p)), p.Like(-100))
		return bivariate(neg(y.Mul(yes).Add(oneMinus(y).Mul(no))), p, y,
			func(g *graph.Node) *graph.Node {
				return g.Mul(p.Sub(y)).Div(maximum(p.Mul(oneMinus(p)), p.Like(1e-12)))
			},
			func(g *graph.Node) *graph.Node { return g.Mul(no.Sub(yes)) })
	})
}

// BinaryCrossEntropyWithLogits is [Tensor.BinaryCrossEntropy] of sigmoid(t), but stays accurate far from 0.
// It takes [Weight] and [PosWeight].
func (t *Tensor) BinaryCrossEntropyWithLogits(target *Tensor, opts ...Option) *Tensor {
	const op = "BinaryCrossEntropyWithLogits"
	s := lossSettings(op, opts, "Weight", "PosWeight")
	return t.pairLoss(op, target, s, func(x, y *graph.Node) *graph.Node {
		positive := y
		if s.posWeight != nil {
			positive = y.Mul(operandOf(op, s.posWeight).like(op, x, x.Shape))
		}
		return positive.Mul(softplus(neg(x))).Add(oneMinus(y).Mul(softplus(x)))
	})
}
