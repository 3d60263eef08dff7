// Package ops holds the composite operations that packages tensor and nn share. Like the
// constructors of package graph, they trust their callers.
package ops

import "github.com/tinyrepl/tinyrepl/compiler/graph"

// Mean averages the given axes of a Float32 or a Float64, leaving them with size 1.
func Mean(x *graph.Node, axes []int) *graph.Node {
	count := 1
	for _, axis := range axes {
		count *= x.Shape[axis]
	}
	sum := x.Reduce(graph.Add, axes)
	return sum.Div(sum.Like(float64(count)))
}

// Normalize returns (x - mean) / sqrt(variance + eps), with the mean and the biased variance over
// the given axes, which those two keep with size 1. x is a Float32 or a Float64.
func Normalize(x *graph.Node, axes []int, eps float64) (xhat, mean, variance *graph.Node) {
	average := func(n *graph.Node) *graph.Node { return Mean(n, axes).Expand(x.Shape) }
	mean = Mean(x, axes)
	centered := x.Sub(mean.Expand(x.Shape))
	variance = Mean(centered.Mul(centered), axes)
	rstd := variance.Like(1).Div(variance.Add(variance.Like(eps)).Unary(graph.Sqrt)).Expand(x.Shape)
	xhat = centered.Mul(rstd).Custom(func(g, xhat *graph.Node) []*graph.Node {
		return []*graph.Node{rstd.Mul(g.Sub(average(g)).Sub(xhat.Mul(average(g.Mul(xhat)))))}
	}, x)
	return xhat, mean, variance
}
