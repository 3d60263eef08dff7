package tensor

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// CrossEntropy returns the mean cross entropy of the logits t, which are (classes) or (batch, classes, ...).
// target holds integer labels, in the shape of t without the classes; or probabilities, in the shape of t.
// A label out of range is an error when it is computed.
// It takes [Weight], [IgnoreIndex], [LabelSmoothing], [SumReduction] and [NoReduction].
func (t *Tensor) CrossEntropy(target *Tensor, opts ...Option) *Tensor {
	const op = "CrossEntropy"
	s := lossSettings(op, opts, "Weight", "IgnoreIndex", "LabelSmoothing")
	needFraction(op, "LabelSmoothing", s.labelSmoothing)
	return t.apply(op, floats, func(x *graph.Node) *graph.Node {
		c, y := newClasses(op, x, s), target.node(op)
		if y.DType.IsFloat() && slices.Equal(y.Shape, x.Shape) {
			return c.ofProbabilities(logSoftmax(x, []int{c.axis}), y)
		}
		labels, counted := c.labels(x, y)
		if x.Tracked {
			x = x.Custom(func(g, _ *graph.Node) []*graph.Node { // a row that is ignored gets none, even if it is all -Inf
				return []*graph.Node{masked(unsqueeze(counted, c.axis).Expand(g.Shape), g, 0), nil}
			}, x, counted)
		}
		return c.ofLabels(logSoftmax(x, []int{c.axis}), labels, counted)
	})
}

// NLLLoss is [Tensor.CrossEntropy] of log-probabilities and integer labels.
// It takes [Weight], [IgnoreIndex], [SumReduction] and [NoReduction].
func (t *Tensor) NLLLoss(target *Tensor, opts ...Option) *Tensor {
	const op = "NLLLoss"
	s := lossSettings(op, opts, "Weight", "IgnoreIndex")
	return t.apply(op, floats, func(x *graph.Node) *graph.Node {
		c := newClasses(op, x, s)
		labels, counted := c.labels(x, target.node(op))
		return c.ofLabels(x, labels, counted)
	})
}

// classes is a loss over an axis of classes.
type classes struct {
	*settings
	op          string
	axis, count int
	weights     *graph.Node // for each class; may be nil
}

func newClasses(op string, x *graph.Node, s *settings) classes {
	needRank(op, x, 1)
	axis := min(len(x.Shape)-1, 1)
	c := classes{s, op, axis, x.Shape[axis], s.weight.optional(op)}
	if c.weights != nil {
		sameDevice(op, x, c.weights)
		if !slices.Equal(c.weights.Shape, []int{c.count}) {
			panic(graph.Errorf(op, "a Weight of shape %s does not fit %d classes", graph.Tuple(c.weights.Shape), c.count))
		}
		c.weights = c.weights.Cast(x.DType)
	}
	return c
}

// surprise returns minus the weighted sum of logp over the classes.
func (c classes) surprise(logp *graph.Node) *graph.Node {
	if c.weights != nil {
		logp = logp.Mul(spread(c.weights, logp.Shape, c.axis))
	}
	return neg(squeeze(sum(logp, []int{c.axis}), c.axis))
}

// smoothed mixes x with the share of each class in whole.
func (c classes) smoothed(x, whole *graph.Node) *graph.Node {
	return x.Mul(argument(x, 1-c.labelSmoothing)).Add(whole.Mul(argument(x, c.labelSmoothing/float64(c.count))))
}

func (c classes) ofProbabilities(logp, p *graph.Node) *graph.Node {
	sameDevice(c.op, logp, p)
	if c.ignoreIndex >= 0 {
		panic(graph.Errorf(c.op, "IgnoreIndex does not apply to a target of probabilities"))
	}
	if p = p.Cast(logp.DType); c.labelSmoothing > 0 {
		p = c.smoothed(p, p.Like(1))
	}
	return c.reduction.of(c.surprise(logp.Mul(p)), nil)
}

// labels checks a target of labels for x. It returns them with 0 in place of those that are ignored, and which are not.
func (c classes) labels(x, target *graph.Node) (labels, counted *graph.Node) {
	if want := spliced(x.Shape, c.axis, c.axis+1); !slices.Equal(target.Shape, want) {
		panic(graph.Errorf(c.op, "shapes %s and %s do not fit: with the classes on axis %d, the labels must be %s",
			graph.Tuple(x.Shape), graph.Tuple(target.Shape), c.axis, graph.Tuple(want)))
	}
	only(c.op, target.DType, target.DType.IsInt(), "labels that are integers")
	labels = indicesFor(c.op, x, target).Cast(graph.Int64)
	counted = not(labels.Equal(integer(labels, c.ignoreIndex)))
	return within(masked(counted, labels, 0), 0, c.count, badLabel(c.op, c.count)).Cast(graph.IndexType(c.count)), counted
}

func (c classes) ofLabels(logp, labels, counted *graph.Node) *graph.Node {
	hot := unsqueeze(labels, c.axis).Expand(logp.Shape).Equal(positions(logp, c.axis, labels.DType))
	terms := neg(squeeze(sum(masked(hot, logp, 0), []int{c.axis}), c.axis))
	weights := masked(counted, terms.Like(1), 0)
	if c.weights != nil {
		weights = masked(counted, take(c.op, c.weights, 0, labels), 0)
		terms = terms.Mul(weights)
	}
	if c.labelSmoothing > 0 {
		terms = c.smoothed(terms, c.surprise(logp))
	}
	return c.reduction.of(masked(counted, terms, 0), weights)
}

func badLabel(op string, classes int) graph.Failure {
	return func(label int64) *Error {
		return graph.Errorf(op, "label %d is out of range for %d classes", label, classes)
	}
}
