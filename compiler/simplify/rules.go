package simplify

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

// rules lists the rewrites. Each is given a node that has sources, and returns nil if it does not apply.
// None changes a bit of any result, but for the order of a sum.
var rules = []struct {
	name  string
	apply func(n, first *graph.Node) *graph.Node
}{
	{"an op on no elements", ofNothing},
	{"a view of a constant", func(n, x *graph.Node) *graph.Node {
		if x.Op != graph.Const || !n.Op.IsView() && n.Op != graph.Cast {
			return nil
		}
		return constant(n, x.DType.Convert(x.Bits, n.DType))
	}},
	{"two reshapes, or two broadcasts", func(n, x *graph.Node) *graph.Node {
		switch {
		case n.Op != graph.Reshape && n.Op != graph.Expand || x.Op != n.Op:
			return nil
		case graph.SameSizes(n.Sizes(), x.Src[0].Sizes()):
			return x.Src[0]
		}
		return n.With(x.Src[0])
	}},
	{"a pad that adds nothing", padAsSlice},
	{"a product with one", func(n, x *graph.Node) *graph.Node {
		switch {
		case (n.Op == graph.Mul || n.Op == graph.Div) && isOne(n.Src[1]):
			return x
		case n.Op == graph.Mul && isOne(x):
			return n.Src[1]
		}
		return nil
	}},
	{"a contraction with a constant", withConstant},
	{"a sum of products", asContraction},
}

// rewrite returns n, one of the nodes under it, or a new node over such nodes.
func rewrite(n *graph.Node) *graph.Node {
	if n.Size() == 0 && n.Op != graph.Input {
		return constant(n, 0)
	}
	for _, rule := range rules {
		if len(n.Src) == 0 {
			break
		}
		if changed := rule.apply(n, n.Src[0]); changed != nil {
			return rewrite(changed)
		}
	}
	return n
}

func constant(like *graph.Node, bits uint64) *graph.Node {
	return graph.NewConst(like.DType, nil, like.Device, bits).Sized(like.Sizes())
}

func isOne(n *graph.Node) bool { return n.Op == graph.Const && n.Bits == n.DType.FromInt(1) }

func isEmpty(n *graph.Node) bool { return n.Size() == 0 }

func ofNothing(n, x *graph.Node) *graph.Node {
	switch {
	case n.Op == graph.Reduce && isEmpty(x):
		return constant(n, n.Fn.Identity(n.DType))
	case n.Op == graph.Contract && slices.ContainsFunc(n.Src, isEmpty):
		return constant(n, 0)
	case (n.Op == graph.Pad || n.Op == graph.Gather) && isEmpty(x):
		return constant(n, n.Bits)
	case n.Op == graph.Scatter && isEmpty(n.Src[2]):
		return x
	}
	return nil
}

func padAsSlice(n, x *graph.Node) *graph.Node {
	switch {
	case n.Op != graph.Pad:
	case n.Int(1).Is(0) && graph.SameSizes(n.Sizes(), x.Sizes()):
		return x
	case n.Int(1).Most() <= 0 && n.Sizes()[n.Ints[0]].Sub(n.Int(1)).AtMost(x.Sizes()[n.Ints[0]]):
		cut := n.With(x).Sized(n.Sizes(), n.Int(0), n.Int(1).Times(-1), size.Of(1))
		cut.Op, cut.Bits = graph.Slice, 0
		return cut
	}
	return nil
}

// withConstant turns a contraction with ones, as the gradient of a sum has, into a sum of the other factor.
func withConstant(n, _ *graph.Node) *graph.Node {
	if n.Op != graph.Contract || len(n.Src) > 2 {
		return nil
	}
	for i, factor := range n.Src {
		if isOne(factor) {
			return n.Src[1-i].ExpandTo(n.TermSizes()...).Reduce(graph.Add, n.Ints)
		}
	}
	return nil
}

// asContraction finds a contraction that was written out, perhaps under a mask, as a sum of products of two broadcasts.
func asContraction(n, terms *graph.Node) *graph.Node {
	if n.Op != graph.Reduce || n.Fn != graph.Add {
		return nil
	}
	var masks []*graph.Node
	if terms.Op == graph.Where && terms.Src[2].Op == graph.Const && terms.Src[2].Bits == 0 {
		masks, terms = terms.Src[:1], terms.Src[1]
	}
	if terms.Op != graph.Mul || terms.Src[0].Op != graph.Expand || terms.Src[1].Op != graph.Expand {
		return nil
	}
	return graph.NewContract(terms.Src[0], terms.Src[1], n.Ints, masks...)
}
