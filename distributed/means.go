package distributed

import (
	"cmp"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// maxMeans is how many weighted means a loss may have. All ranks exchange so many, since one without samples cannot know.
const maxMeans = 256

// Reweight returns a rank's loss such that its mean over the ranks, each weighted by its samples, is the loss of the whole batch.
// A plain mean is so already. A weighted one, such as a CrossEntropy, is divided by the rank's part of all ranks' weights in place of its own.
// Every rank must call it, before Backward and [World.AverageGradients].
func (w *World) Reweight(loss *tensor.Tensor, samples int) *tensor.Tensor {
	root := varOf(loss).Load()
	means := weightedMeans(root, samples)
	if len(means) > maxMeans {
		panic(graph.Errorf("Reweight", "a loss may add up %d weighted means, but this has %d", maxMeans, len(means)))
	}
	var rows []*graph.Node // of a mean's weight, and the samples that it is over
	for _, mean := range means {
		weight := mean.Src[1].To(root.Device).Cast(graph.Float32).Reshape([]int{1, 1})
		rows = append(rows, graph.Join(1, weight, weight.Like(float64(samples))))
	}
	rows = append(rows, graph.NewConst(graph.Float32, []int{maxMeans + 1 - len(means), 2}, root.Device, 0))
	totals := varOf(w.AllReduce((*tensor.Tensor)(handle.New(graph.Join(0, rows...))))).Load()
	changed := map[*graph.Node]*graph.Node{}
	for i, mean := range means {
		row := totals.Slice(0, i, 1, 1).To(mean.Device).Cast(mean.DType)
		weight := row.Slice(1, 0, 1, 1).Mul(row.Slice(1, 1, 1, 1).Like(float64(samples)).Div(row.Slice(1, 1, 1, 1)))
		changed[mean] = mean.Src[0].Div(weight.Reshape(mean.Shape))
	}
	return (*tensor.Tensor)(handle.New(substitute(root, changed)))
}

// isArithmetic reports whether n is a step by which a loss is put together from its parts.
func isArithmetic(n *graph.Node) bool {
	return n.Tracked && n.Size() == 1 && slices.Contains([]graph.Op{graph.Add, graph.Sub, graph.Mul, graph.Div, graph.Neg, graph.Cast, graph.Reshape}, n.Op)
}

// weightedMeans returns the parts of a loss that are weighted means over all of a rank's samples.
func weightedMeans(loss *graph.Node, samples int) (means []*graph.Node) {
	graph.Hold(func() {
		graph.PostOrder([]*graph.Node{loss}, func(n *graph.Node) []*graph.Node {
			if !isArithmetic(n) {
				return nil
			}
			if n.Op != graph.Div || n.Src[1].Tracked || !weighs(termsOf(n.Src[1]), termsOf(n.Src[0])) {
				return n.Src
			}
			if !isOfSome(n.Src[1], samples) {
				means = append(means, n)
			}
			return nil
		}, func(*graph.Node) {})
	})
	return means
}

// termsOf returns what n is the sum of.
func termsOf(n *graph.Node) *graph.Node {
	for len(n.Src) > 0 && (n.Op == graph.Reshape || n.Op == graph.Cast || n.Op == graph.Alias || n.Op == graph.Reduce && n.Fn == graph.Add) {
		n = n.Src[0]
	}
	return n
}

// weighs reports whether terms have weights as a factor, or the same mask as they have.
func weighs(weights, terms *graph.Node) bool {
	isWeights := func(n *graph.Node) bool { return termsOf(n) == weights }
	switch {
	case len(terms.Src) == 0 || terms.Size() != weights.Size():
		return false
	case terms.Op == graph.Where:
		return isWeights(terms.Src[0]) || weights.Op == graph.Where && len(weights.Src) > 0 && weights.Src[0] == terms.Src[0]
	}
	return terms.Op == graph.Mul && slices.ContainsFunc(terms.Src, isWeights)
}

// isOfSome reports whether n comes from only some of the samples, as in a loop over them.
func isOfSome(n *graph.Node, samples int) bool {
	return slices.ContainsFunc(graph.Sorted([]*graph.Node{n}), func(m *graph.Node) bool {
		return m.Op == graph.Slice && m.Ints[0] == 0 && len(m.Src) > 0 && m.Src[0].Op == graph.Input && m.Src[0].Shape[0] == samples && m.Shape[0] < samples
	})
}

// substitute returns a loss with some of its parts changed.
func substitute(n *graph.Node, changed map[*graph.Node]*graph.Node) *graph.Node {
	if changed[n] != nil || !isArithmetic(n) {
		return cmp.Or(changed[n], n)
	}
	switch first := substitute(n.Src[0], changed); n.Op {
	case graph.Reshape:
		changed[n] = first.Reshape(n.Shape)
	case graph.Cast:
		changed[n] = first.Cast(n.DType)
	case graph.Neg:
		changed[n] = first.Unary(n.Op)
	default:
		changed[n] = first.Binary(n.Op, substitute(n.Src[1], changed))
	}
	return changed[n]
}
