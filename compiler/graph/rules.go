package graph

import (
	"math"
	"slices"
)

// pullBack returns what the gradient g of n adds to that of source i. At kinks and ties, the rules follow PyTorch.
func pullBack(n *Node, i int, g *Node) *Node {
	x := n.Src[i]
	switch {
	case n.Op.IsMark():
		return g
	case n.Op == Cast:
		return g.Cast(x.DType)
	case n.Op == Where:
		if i == 1 {
			return n.Src[0].Where(g, g.Like(0))
		}
		return n.Src[0].Where(g.Like(0), g)
	case n.Op.IsElementwise() && len(n.Src) == 1:
		return unaryRule(n, x, g)
	case n.Op.IsElementwise():
		return binaryRule(n, i == 0, g)
	case n.Op == Reduce:
		return reduceRule(n, x, g.Expand(x.Shape))
	case n.Op == Contract:
		return contractRule(n, i, g)
	case n.Op == Conv, n.Op == ConvTranspose, n.Op == ConvWeight:
		return convRule(n, i, g)
	case n.Op == Attend:
		return attentionRule(n, i, g)
	case n.Op == AttendGrad:
		return throughDecomposition(n, i, g)
	case n.Op == QuantizedProduct:
		return quantizedProductRule(n, g)
	case n.Op == Param:
		panic(outOfLoop())
	case n.Op == Sample:
		panic(outOfSample())
	case n.Op == Scan:
		return scanRule(n, x, g)
	case n.Op == Scatter:
		return scatterRule(n, i == 0, g)
	}
	return movementRule(n, i, g)
}

func unaryRule(y, x, g *Node) *Node {
	zero, one := x.Like(0), x.Like(1)
	switch y.Op {
	case Neg:
		return g.Unary(Neg)
	case Abs:
		return g.Mul(zero.Less(x).Cast(x.DType).Sub(x.Less(zero).Cast(x.DType)))
	case Floor, Round:
		return zero
	case Sqrt:
		return g.Div(y.Add(y))
	case Exp:
		return g.Mul(y)
	case Expm1:
		return g.Mul(y.Add(one))
	case Log:
		return g.Div(x)
	case Log1p:
		return g.Div(x.Add(one))
	case Sin:
		return g.Mul(x.Unary(Cos))
	case Cos:
		return g.Mul(x.Unary(Sin)).Unary(Neg)
	case Atan:
		return g.Div(x.Mul(x).Add(one))
	case Tanh:
		return g.Mul(one.Sub(y.Mul(y)))
	case Erf:
		return g.Mul(x.Mul(x).Unary(Neg).Unary(Exp).Mul(x.Like(2 / math.SqrtPi)))
	}
	panic(noRule(y))
}

func binaryRule(y *Node, left bool, g *Node) *Node {
	a, b := y.Src[0], y.Src[1]
	own, other := a, b
	if !left {
		own, other = b, a
	}
	zero := g.Like(0)
	switch op := y.Op; {
	case op == Add, left && (op == Sub || op == Rem):
		return g
	case op == Sub:
		return g.Unary(Neg)
	case op == Mul:
		return g.Mul(other)
	case op == Div && left:
		return g.Div(b)
	case op == Div:
		return g.Mul(y.Div(b)).Unary(Neg)
	case op == Rem:
		return g.Mul(y.Sub(a).Div(b).Unary(Round))
	case op == Pow && left:
		return b.Equal(zero).Where(zero, g.Mul(b.Mul(a.Binary(Pow, b.Sub(b.Like(1))))))
	case op == Pow:
		flat := a.Equal(zero).Binary(And, zero.Binary(LessEq, b))
		return g.Mul(flat.Where(zero, y.Mul(a.Unary(Log))))
	case op == Max || op == Min:
		loses := own.Less(other)
		if op == Min {
			loses = other.Less(own)
		}
		return loses.Where(zero, a.Equal(b).Where(g.Mul(g.Like(0.5)), g))
	}
	panic(noRule(y))
}

func movementRule(y *Node, i int, g *Node) *Node {
	x := y.Src[i]
	switch y.Op {
	case Transfer:
		return g.Beside(x)
	case Reshape:
		return g.Reshape(x.Shape)
	case Permute:
		inverse := make([]int, len(y.Ints))
		for to, from := range y.Ints {
			inverse[from] = to
		}
		return g.Permute(inverse)
	case Expand:
		var repeated []int
		for axis, size := range y.Shape {
			if from := axis - len(y.Shape) + len(x.Shape); from < 0 || x.Shape[from] != size {
				repeated = append(repeated, axis)
			}
		}
		return g.Reduce(Add, repeated).Reshape(x.Shape)
	}
	axis := y.Ints[0]
	switch y.Op {
	case Slice:
		start, step := y.Ints[1], y.Ints[2]
		if y.Size() == 0 {
			return x.Like(0)
		}
		if step < 0 {
			g, start, step = g.Flip(axis), start+(y.Shape[axis]-1)*step, -step
		}
		g = g.Dilate(axis, step)
		return g.Pad(axis, start, x.Shape[axis]-start-g.Shape[axis], 0)
	case Pad:
		return g.Pad(axis, -y.Ints[1], x.Shape[axis]+y.Ints[1]-y.Shape[axis], 0)
	case Window:
		return g.Fold(axis, x.Shape[axis], y.Ints[1], y.Ints[2])
	case Gather:
		return x.Like(0).Scatter(Add, axis, y.Src[1], g)
	case Concat:
		start := 0
		for _, part := range y.Src[:i] {
			start += part.Shape[axis]
		}
		return g.Slice(axis, start, x.Shape[axis], 1)
	}
	panic(noRule(y))
}

func reduceRule(y, x, g *Node) *Node {
	switch y.Fn {
	case Add:
		return g
	case Mul:
		// Each factor gets the product of the others. Dividing it out would fail at a zero.
		for _, axis := range y.Ints {
			others := productBefore(x, axis).Mul(productBefore(x.Flip(axis), axis).Flip(axis))
			g, x = g.Mul(others.Expand(g.Shape)), x.Reduce(Mul, []int{axis})
		}
		return g
	}
	ties := x.Attains(anew(y).Expand(x.Shape))
	return ties.Where(g.Div(ties.Cast(x.DType).Reduce(Add, y.Ints).Expand(x.Shape)), g.Like(0))
}

// anew returns an extreme to look for among its sources. y itself may be stored already, while they are computed again by
// a plan whose sums round differently, and then none would equal it. In one plan the two are merged, so this costs nothing.
func anew(y *Node) *Node { return y.With(y.Src...) }

// productBefore returns, for each element, the product of those before it along axis.
func productBefore(x *Node, axis int) *Node {
	return x.Scan(Mul, axis).Pad(axis, 1, -1, x.DType.FromInt(1))
}

func scanRule(y, x, g *Node) *Node {
	axis := y.Ints[0]
	switch y.Fn {
	case Add:
		return g.Flip(axis).Scan(Add, axis).Flip(axis)
	case Mul:
		// Solve g[i] += x[i+1]*g[i+1] from the end by doubling, which never divides.
		carry := x.Pad(axis, -1, 1, 0)
		for reach := 1; reach < x.Shape[axis]; reach *= 2 {
			later := g.Pad(axis, -reach, 0, 0)
			g = g.Add(carry.Pad(axis, 0, -reach, 0).Mul(later).Pad(axis, 0, reach, 0))
			carry = carry.Mul(carry.Pad(axis, -reach, reach, 0))
		}
		return g.Mul(productBefore(x, axis))
	}
	// The latest element that set the running extreme gets its gradient.
	along := Resized(slices.Repeat([]int{1}, len(x.Shape)), axis, x.Shape[axis])
	position := NewIota(Int64, x.Shape[axis], x.Device).Reshape(along).Expand(x.Shape)
	return x.Like(0).Scatter(Add, axis, x.Attains(anew(y)).Where(position, position.Like(0)).Scan(Max, axis), g)
}

func scatterRule(y *Node, ofBase bool, g *Node) *Node {
	axis, base, index, values := y.Ints[0], y.Src[0], y.Src[1], y.Src[2]
	switch y.Fn {
	case Add, Replace:
		if !ofBase {
			return g.Gather(axis, index)
		}
		if y.Fn == Replace {
			return g.Scatter(Replace, axis, index, values.Like(0))
		}
		return g
	case Mul:
		if ofBase {
			return g.Mul(base.Like(1).Scatter(Mul, axis, index, values))
		}
		// The product of the other factors is that of those that are not zero, times any other zero.
		// A sum of zeros stands in for that zero, since it has the right first derivative.
		isZero := values.Equal(values.Like(0))
		factors, zeros, count := isZero.Where(values.Like(1), values), isZero.Where(values, values.Like(0)), isZero.Cast(g.DType)
		others := func(v *Node) *Node { return base.Like(0).Scatter(Add, axis, index, v).Gather(axis, index).Sub(v) }
		count, zeros = others(count), others(zeros)
		rest := count.Equal(count.Like(0)).Where(count.Like(1), count.Equal(count.Like(1)).Where(zeros, count.Like(0)))
		return g.Mul(base.Scatter(Mul, axis, index, factors)).Gather(axis, index).Div(factors).Mul(rest)
	}
	y = anew(y)
	baseTies, valueTies := base.Attains(y), values.Attains(y.Gather(axis, index))
	g = g.Div(baseTies.Cast(g.DType).Scatter(Add, axis, index, valueTies.Cast(g.DType)))
	if ofBase {
		return baseTies.Where(g, g.Like(0))
	}
	return valueTies.Where(g.Gather(axis, index), values.Like(0))
}

func noRule(n *Node) *Error { return Errorf("Backward", "%v has no gradient", n.Op) }
