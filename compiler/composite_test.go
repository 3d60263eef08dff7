package compiler_test

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// composite returns a random composite op of x, or nil.
func (g *generator) composite(x *graph.Node) *graph.Node {
	if x.DType != graph.Float32 && x.DType != graph.Float64 || x.Size() > maxSize/10 {
		return nil
	}
	x = x.Reshape(append(g.factors(x.Size()), 1, 1, 1)[:4]).Permute(g.Perm(4))
	return choose(g, g.maskedProduct, g.convolution, g.convolution, g.attention, g.quantized, g.loop)(x)
}

// orGradient returns y, which is made from a leaf, or its gradient there.
func (g *generator) orGradient(y, leaf *graph.Node) *graph.Node {
	if g.smooth || g.IntN(2) == 0 {
		return y
	}
	_, grads := graph.Gradients(y, g.leaf(y.DType, y.Shape), func(n *graph.Node) bool { return n == leaf })
	return grads[0]
}

// tracked returns x such that orGradient can find it.
func (g *generator) tracked(x *graph.Node) *graph.Node {
	if g.smooth {
		return x
	}
	return x.Leaf(nil, 0)
}

func (g *generator) maskedProduct(x *graph.Node) *graph.Node {
	w := g.leaf(x.DType, []int{g.size(), 1, 1, choose(g, 1, x.Shape[2]), x.Shape[3]})
	masks := []*graph.Node{g.before(x, 3), g.before(w, 0)}[:g.IntN(3)]
	return graph.NewContract(x, w, []int{4, 3}[:1+g.IntN(2)], masks...)
}

func (g *generator) convolution(x *graph.Node) *graph.Node {
	c := graph.Convolution{Groups: choose(g, 1, 1, x.Shape[1])}
	c.In, c.Out = x.Shape[1]/c.Groups, c.Groups*(1+g.IntN(3))
	shape, kernel := []int{x.Shape[0], c.Out}, []int{c.Out, c.In}
	for _, length := range x.Shape[2:] {
		s := graph.Slide{Kernel: 1 + g.IntN(3), Stride: 1 + g.IntN(3), Dilation: 1 + g.IntN(2), Before: g.IntN(3)}
		s.After = max(g.IntN(2), s.Span()-length-s.Before)
		c.Slides, shape, kernel = append(c.Slides, s), append(shape, s.Count(length)), append(kernel, s.Kernel)
	}
	if graph.Count(shape)*graph.Count(kernel[1:]) > 10*maxSize {
		return nil
	}
	x, w := g.tracked(x), g.tracked(g.leaf(x.DType, kernel))
	return g.orGradient(c.Forward(x, w, shape), choose(g, x, w))
}

func (g *generator) attention(x *graph.Node) *graph.Node {
	keys, out := 1+g.IntN(19), 1+g.IntN(5)
	lead, scores := []int{choose(g, 1, x.Shape[0]), x.Shape[1], keys}, append(slices.Clone(x.Shape[:3]), keys)
	a := graph.Attention{
		Query: g.tracked(x), Key: g.tracked(g.leaf(x.DType, append(slices.Clip(lead), x.Shape[3]))), Value: g.tracked(g.leaf(x.DType, append(lead, out))),
		Scale: graph.NewScalar(x.DType, nil, g.device, x.DType.FromFloat(0.02)), Causal: g.IntN(2) == 0,
	}
	switch g.IntN(4) {
	case 0:
		a.Mask = g.leaf(x.DType, scores)
	case 1:
		a.Mask = g.data(graph.Bool, scores, func() float64 { return float64(g.IntN(2)) })
	case 2:
		a.Length = g.data(graph.Int32, nil, func() float64 { return float64(g.IntN(keys + 1)) })
	}
	return g.orGradient(a.Node(graph.Resized(x.Shape, 3, out)), choose(g, a.Query, a.Key, a.Value))
}

func (g *generator) quantized(x *graph.Node) *graph.Node {
	q := graph.Quantization(g.IntN(int(graph.Quantizations)))
	blocks := g.data(graph.Uint8, []int{1 + g.IntN(4), 1 + g.IntN(q.StepBlocks()), q.Bytes()}, func() float64 { return float64(g.IntN(24)) }) // which keeps the scales small
	if x.DType != graph.Float32 || g.IntN(3) == 0 {
		return blocks.Dequantize(q).Cast(x.DType)
	}
	rows := x.Reshape([]int{x.Shape[0], x.Size() / x.Shape[0]})
	signs := rows.Less(rows.Like(0)).Where(rows.Like(-1), rows.Like(1)) // which a product in integers does not round
	return signs.Resize(1, 0, blocks.Shape[1]*q.Values()).Linear(blocks.Dequantize(q))
}

func (g *generator) loop(x *graph.Node) *graph.Node {
	initial, w := g.leaf(x.DType, x.Shape[1:]), g.leaf(x.DType, []int{x.Shape[3], x.Shape[3]})
	state, element := initial.Param(initial.Shape), x.Param(initial.Shape)
	y := state.Linear(w).Add(element)
	next := y.Binary(graph.Min, y.Like(2)).Binary(graph.Max, y.Like(-2))
	step := graph.Step{States: []*graph.Node{state}, Elements: []*graph.Node{element}, Results: []*graph.Node{next, y.Reduce(graph.Add, []int{0})}}
	loop := graph.NewLoop(step, x.Shape[0], []*graph.Node{initial}, []*graph.Node{x}, g.IntN(2) == 0)
	if loop == nil || x.Shape[0] > 40 {
		return nil
	}
	return choose(g, loop.Final(0), loop.Stacked(0), loop.Stacked(1))
}
