package tensor

import "github.com/tinyrepl/tinyrepl/compiler/graph"

// These are shorthands for writing formulas on nodes. Their numbers are compiled into kernels.

func neg(x *graph.Node) *graph.Node   { return x.Unary(graph.Neg) }
func abs(x *graph.Node) *graph.Node   { return x.Unary(graph.Abs) }
func sqrt(x *graph.Node) *graph.Node  { return x.Unary(graph.Sqrt) }
func exp(x *graph.Node) *graph.Node   { return x.Unary(graph.Exp) }
func expm1(x *graph.Node) *graph.Node { return x.Unary(graph.Expm1) }
func log(x *graph.Node) *graph.Node   { return x.Unary(graph.Log) }
func log1p(x *graph.Node) *graph.Node { return x.Unary(graph.Log1p) }
func tanh(x *graph.Node) *graph.Node  { return x.Unary(graph.Tanh) }

func square(x *graph.Node) *graph.Node     { return x.Mul(x) }
func reciprocal(x *graph.Node) *graph.Node { return x.Like(1).Div(x) }
func rsqrt(x *graph.Node) *graph.Node      { return reciprocal(sqrt(x)) }

func plus(x *graph.Node, c float64) *graph.Node  { return x.Add(x.Like(c)) }
func times(x *graph.Node, c float64) *graph.Node { return x.Mul(x.Like(c)) }
func oneMinus(x *graph.Node) *graph.Node         { return x.Like(1).Sub(x) }

func below(x *graph.Node, c float64) *graph.Node  { return x.Less(x.Like(c)) }
func above(x *graph.Node, c float64) *graph.Node  { return x.Like(c).Less(x) }
func equals(x *graph.Node, c float64) *graph.Node { return x.Equal(x.Like(c)) }
func atMost(a, b *graph.Node) *graph.Node         { return a.Binary(graph.LessEq, b) }
func isNaN(x *graph.Node) *graph.Node             { return not(x.Equal(x)) }

func and(a, b *graph.Node) *graph.Node { return a.Binary(graph.And, b) }
func or(a, b *graph.Node) *graph.Node  { return a.Binary(graph.Or, b) }
func xor(a, b *graph.Node) *graph.Node { return a.Binary(graph.Xor, b) }
func not(x *graph.Node) *graph.Node    { return xor(x, integer(x, -1)) }

func maximum(a, b *graph.Node) *graph.Node { return arithmetic(graph.Max)(a, b) }
func minimum(a, b *graph.Node) *graph.Node { return arithmetic(graph.Min)(a, b) }

// masked returns x where keep is true, and c elsewhere.
func masked(keep, x *graph.Node, c float64) *graph.Node { return x.Masked(keep, c) }

// integer returns the constant c in the form of x.
func integer(x *graph.Node, c int) *graph.Node {
	return graph.NewConst(x.DType, x.Shape, x.Device, x.DType.FromInt(int64(c)))
}

// argument returns a caller's number in the form of x. Another such number needs no new kernel.
func argument(x *graph.Node, value float64) *graph.Node {
	return graph.NewScalar(x.DType, x.Shape, x.Device, x.DType.FromFloat(value))
}

// primitive returns a unary op as a function.
func primitive(op graph.Op) func(*graph.Node) *graph.Node {
	return func(x *graph.Node) *graph.Node { return x.Unary(op) }
}

// arithmetic returns a binary op as a function. On bools, Add and Max mean Or, and Mul and Min mean And.
func arithmetic(op graph.Op) func(a, b *graph.Node) *graph.Node {
	return func(a, b *graph.Node) *graph.Node {
		switch {
		case a.DType == graph.Bool && (op == graph.Add || op == graph.Max):
			return or(a, b)
		case a.DType == graph.Bool && (op == graph.Mul || op == graph.Min):
			return and(a, b)
		}
		return a.Binary(op, b)
	}
}

// withGradient returns y, a function of x alone, with rule in place of its history. A rule that is
// built from g, y and x can be differentiated in turn.
func withGradient(y, x *graph.Node, rule func(g, y *graph.Node) *graph.Node) *graph.Node {
	if !x.Tracked {
		return y
	}
	return y.Custom(func(g, y *graph.Node) []*graph.Node { return []*graph.Node{rule(g, y)} }, x)
}

// bivariate returns y, a function of a and b, with a rule for the gradient of each in place of its history.
func bivariate(y, a, b *graph.Node, ofA, ofB func(g *graph.Node) *graph.Node) *graph.Node {
	return y.Custom(func(g, _ *graph.Node) []*graph.Node {
		grads := make([]*graph.Node, 2)
		if a.Tracked {
			grads[0] = ofA(g)
		}
		if b.Tracked {
			grads[1] = ofB(g)
		}
		return grads
	}, a, b)
}

// require returns x such that computing it fails, with the given complaint, unless ok is true everywhere.
func require(x, ok *graph.Node, op, complaint string) *graph.Node {
	return x.Assert(not(ok), graph.NewConst(graph.Int64, ok.Shape, ok.Device, 0), func(int64) *Error {
		return graph.Errorf(op, "%s", complaint)
	})
}
