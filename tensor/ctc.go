package tensor

import (
	"fmt"
	"math"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/host/ctc"
	"github.com/tinyrepl/tinyrepl/internal/host/simd"
)

type ctcSettings struct {
	blank        int
	zeroInfinity bool
}

// Blank sets the class that stands for no label in [Tensor.CTCLoss]. It is 0 unless given.
func Blank(class int) Option { return Option{"Blank", func(s *settings) { s.ctc.blank = class }} }

// ZeroInfinity makes [Tensor.CTCLoss] give a loss and a gradient of 0, instead of +Inf and NaN, to a target that its frames cannot spell.
func ZeroInfinity() Option {
	return Option{"ZeroInfinity", func(s *settings) { s.ctc.zeroInfinity = true }}
}

// CTCLoss returns the connectionist temporal classification loss of log probabilities of shape (T, N, C), or (T, C) for one sequence.
// targets is (N, S) labels, with any padding, or a vector of all the labels one after another. The lengths say how many frames and
// labels each sequence has. The result is the mean of each loss over its count of labels. It takes [Blank], [ZeroInfinity],
// [SumReduction] and [NoReduction]. Computing it panics if a length or a label is out of range, or a label is the blank.
//
// As in PyTorch, the gradient is that through a [Tensor.LogSoftmax] of t, which is the same if t is the result of one, and there is no second gradient.
func (t *Tensor) CTCLoss(targets, inputLengths, targetLengths *Tensor, opts ...Option) *Tensor {
	const op = "CTCLoss"
	s, x := lossSettings(op, opts, "Blank", "ZeroInfinity"), t.node(op)
	d, rank := floats(op, x.DType), len(x.Shape)
	if rank != 2 && rank != 3 {
		panic(graph.Errorf(op, "needs log probabilities of shape (T, N, C) or (T, C), not %s", graph.Tuple(x.Shape)))
	}
	if classes := x.Shape[rank-1]; s.ctc.blank < 0 || s.ctc.blank >= classes {
		panic(graph.Errorf(op, "the blank %d is out of range for %d classes", s.ctc.blank, classes))
	}
	batch := x.Shape[1 : rank-1]
	count := graph.Count(batch)
	x = x.Cast(working(d)).Reshape([]int{x.Shape[0], count, x.Shape[rank-1]}).MoveAxis(1, 0)

	whole := func(t *Tensor, what string) *graph.Node {
		n := t.node(op)
		sameDevice(op, x, n)
		only(op, n.DType, n.DType.IsInt(), what+" that are integers")
		return n.Cast(graph.Int64)
	}
	lengths := func(t *Tensor, what string) *graph.Node {
		n := whole(t, what)
		if len(n.Shape) > 1 || n.Size() != count {
			panic(graph.Errorf(op, "%s of shape %s do not fit %d sequences", what, graph.Tuple(n.Shape), count))
		}
		return flat(n)
	}
	labels, frames, counts := whole(targets, "targets"), lengths(inputLengths, "input lengths"), lengths(targetLengths, "target lengths")
	starts := counts.Like(0)
	switch {
	case len(labels.Shape) == 1 && rank == 3:
		all := sum(counts, []int{0})
		starts = require(counts.Scan(graph.Add, 0).Sub(counts), all.Equal(integer(all, labels.Size())), op, "the target lengths do not add up to the length of the targets")
	case len(labels.Shape) == 1:
	case len(labels.Shape) != 2 || labels.Shape[0] != count:
		panic(graph.Errorf(op, "targets of shape %s do not fit %d sequences", graph.Tuple(labels.Shape), count))
	}

	losses := ctcLosses(op, s.ctc, x, withRank(labels, 2), frames, starts, counts)
	if s.reduction == meanOfTerms {
		losses = losses.Div(maximum(counts, counts.Like(1)).Cast(x.DType))
	}
	return wrap(s.reduction.of(losses.Reshape(batch), nil).Cast(d))
}

// ctcLosses returns the loss of each sequence of x, which is (N, T, C). Its labels are so many of its row, or of the only row, from a start.
func ctcLosses(op string, s ctcSettings, x, labels, frames, starts, counts *graph.Node) *graph.Node {
	run := func(shape ...int) *graph.Node {
		return onHost(op, ctcRoutine, shape, 1, []int{s.blank}, x, labels, frames, starts, counts)
	}
	losses := run()
	dropped := losses.Like(0).Cast(graph.Bool)
	if s.zeroInfinity {
		dropped = equals(losses, math.Inf(1))
	}
	return withGradient(masked(not(dropped), losses, 0), x, func(g, _ *graph.Node) *graph.Node {
		slope := withGradient(exp(x.Detach()).Sub(run(x.Shape[1:]...)), x, func(_, _ *graph.Node) *graph.Node {
			panic(graph.Errorf("Backward", "%s has no second gradient", op))
		})
		counted := positions(x, 1, graph.Int64).Less(spread(masked(not(dropped), frames, 0), x.Shape, 0))
		return masked(counted, slope, 0).Mul(spread(g, x.Shape, 0))
	})
}

var ctcRoutine = inEachType(true, runCTC[float32], runCTC[float64])

// runCTC gives the loss of a sequence if the result is a scalar, and otherwise its posteriors.
func runCTC[T simd.Float](result graph.Array, operands []graph.Array, params []int) error {
	number := func(i int) int64 { return graph.Elements[int64](operands[i])[0] }
	x, labels, frames, start, count := operands[0], graph.Elements[int64](operands[1]), number(2), number(3), number(4)
	classes, blank := x.Shape[1], params[0]
	if frames < 0 || frames > int64(x.Shape[0]) {
		return fmt.Errorf("an input length of %d is out of range for %d frames", frames, x.Shape[0])
	}
	if left := int64(len(labels)) - start; count < 0 || start < 0 || count > left {
		return fmt.Errorf("a target length of %d is out of range for %d labels", count, left)
	}
	labels = labels[start:][:count]
	for _, label := range labels {
		if label < 0 || label >= int64(classes) {
			return fmt.Errorf("label %d is out of range for %d classes", label, classes)
		} else if label == int64(blank) {
			return fmt.Errorf("label %d is the blank, which no target may hold", label)
		}
	}
	used, out := int(frames)*classes, graph.Elements[T](result)
	lattice := ctc.NewLattice(graph.Elements[T](x)[:used], classes, labels, blank)
	if len(result.Shape) == 0 {
		out[0] = T(lattice.Loss())
		return nil
	}
	lattice.Posteriors(out[:used])
	clear(out[used:])
	return nil
}
