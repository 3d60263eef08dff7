package graph

import "slices"

// rule returns the value of n for each sample, given the forms of its sources, of which some are batched.
func (b *Batch) rule(n *Node, src []form) *Node {
	shape, x := b.shape(n.Shape), src[0]
	switch n.Op {
	case Reshape:
		return x.Reshape(shape)
	case Expand:
		return x.ofRank(len(shape)).Expand(shape)
	case Permute:
		return x.Permute(append([]int{0}, shifted(n.Ints)...))
	case Reduce, Scan:
		return n.over(shape, shifted(n.Ints), x.Node)
	case Gather:
		return b.gather(n.Ints[0], x, src[1])
	case Slice, Pad, Window, Concat, Scatter:
		return n.over(shape, Resized(n.Ints, 0, n.Ints[0]+1), b.wholes(src)...)
	case Random: // the samples have one key, and draw one after another
		if b.size == 0 {
			return NewConst(n.DType, shape, n.Device, 0)
		}
		return x.Slice(0, 0, 1, 1).Reshape(nil).Random(n.DType, Count(shape)).Reshape(shape)
	case Contract:
		return b.contract(n, src)
	case Conv, ConvTranspose, ConvWeight:
		return b.convolution(n, x, src[1])
	case Attend, AttendGrad:
		return b.attention(n, src)
	case Dequantize:
		return x.merge(0).Dequantize(Quantization(n.Ints[0])).Reshape(shape)
	case QuantizedProduct:
		if src[1].batched {
			return b.decomposed(n)
		}
		return n.over(shape, n.Ints, x.Node, src[1].Node)
	case Host:
		operands := make([]*Node, len(src))
		for i, f := range src {
			operands[i] = f.ofRank(1 + len(n.Src[i].Shape))
		}
		return n.HostOf(1, operands)
	case Result:
		return b.result(n, x.Node)
	}
	if !n.Op.IsElementwise() && n.Op != ArgSort {
		panic(Errorf("Vmap", "%v cannot be done for each sample", n.Op))
	}
	return n.over(shape, nil, b.wholes(src)...)
}

func shifted(axes []int) []int {
	axes = slices.Clone(axes)
	for i := range axes {
		axes[i]++
	}
	return axes
}

// ofRank returns a form with axes of size 1 before those of a sample, so that it broadcasts as the sample did.
func (f form) ofRank(rank int) *Node {
	return f.Reshape(slices.Insert(slices.Clone(f.Shape), int(BoolBits(f.batched)), slices.Repeat([]int{1}, rank-len(f.Shape))...))
}

// merge joins an axis of n with the next.
func (n *Node) merge(axis int) *Node {
	return n.Reshape(slices.Concat(n.Shape[:axis], []int{n.Shape[axis] * n.Shape[axis+1]}, n.Shape[axis+2:]))
}

// into returns a form with the samples side by side along one of their own axes.
func (b *Batch) into(axis int, f form) *Node { return b.whole(f).MoveAxis(0, axis).merge(axis) }

// outOf undoes into, for samples of a shape.
func (b *Batch) outOf(axis int, n *Node, shape []int) *Node {
	return n.Reshape(slices.Insert(slices.Clone(shape), axis, b.size)).MoveAxis(axis, 0)
}

func (b *Batch) decomposed(n *Node) *Node { return b.whole(b.convert(n.Decompose())) }

func (b *Batch) gather(axis int, table, index form) *Node {
	if table.batched {
		return table.Gather(axis+1, b.whole(index))
	}
	return b.outOf(axis, table.Gather(axis, b.into(axis, index)), index.Shape[1:]) // so the table has one gradient, not one for each sample
}

func (b *Batch) contract(n *Node, src []form) *Node {
	if !src[0].batched && !src[1].batched { // a mask is
		src[0] = form{b.whole(src[0]), true}
	}
	operands := nodesOf(src)
	for i, f := range src {
		if f.batched {
			operands[i] = f.ofRank(1 + len(n.Shape))
		}
	}
	return contract(operands, shifted(n.Ints), n.Bits, nil)
}

// convolution takes samples that share a weight as a larger batch, and others as more groups.
func (b *Batch) convolution(n *Node, first, second form) *Node {
	if b.size == 0 {
		return b.decomposed(n)
	}
	c := convolutionOf(n)
	with := func(axis int, first, second *Node) *Node {
		return b.outOf(axis, c.node(n.Op, first, second, Resized(n.Shape, axis, b.size*n.Shape[axis])), n.Shape)
	}
	if n.Op != ConvWeight && !second.batched {
		return with(0, b.into(0, first), second.Node)
	}
	c.Groups, c.Out = b.size*c.Groups, b.size*c.Out
	if n.Op == ConvWeight {
		return with(0, b.into(1, first), b.into(1, second))
	}
	return with(1, b.into(1, first), b.into(0, second))
}

// attention takes the samples as one more leading axis.
func (b *Batch) attention(n *Node, src []form) *Node {
	operands := nodesOf(src)
	for i, f := range src {
		switch isNumber := len(n.Src[i].Shape) == 0; { // the scale or the length
		case isNumber && f.batched:
			return b.decomposed(n)
		case !isNumber:
			operands[i] = b.whole(f)
		}
	}
	return n.over(b.shape(n.Shape), n.Ints, operands...)
}

func (b *Batch) result(n, loop *Node) *Node {
	switch i, isFinal := n.Which(); {
	case loop == nil:
		return NewConst(n.DType, b.shape(n.Shape), n.Device, 0)
	case !isFinal:
		return loop.Stacked(i).MoveAxis(1, 0)
	case loop.Body().Finals != nil:
		return loop.Body().Finals[i]
	default:
		return loop.Final(i)
	}
}
