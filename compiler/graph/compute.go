package graph

import "slices"

// Unary applies an elementwise op of one operand.
func (n *Node) Unary(op Op) *Node { return derive(op, n.DType, n.Shape, n) }

// Binary applies an elementwise op to operands of one type and shape.
func (n *Node) Binary(op Op, m *Node) *Node {
	if op == Less || op == LessEq || op == Equal {
		return derive(op, Bool, n.Shape, n, m)
	}
	return derive(op, n.DType, n.Shape, n, m)
}

// Add returns n + m.
func (n *Node) Add(m *Node) *Node { return n.Binary(Add, m) }

// Sub returns n - m.
func (n *Node) Sub(m *Node) *Node { return n.Binary(Sub, m) }

// Mul returns n * m.
func (n *Node) Mul(m *Node) *Node { return n.Binary(Mul, m) }

// Div returns n / m.
func (n *Node) Div(m *Node) *Node { return n.Binary(Div, m) }

// Less returns n < m.
func (n *Node) Less(m *Node) *Node { return n.Binary(Less, m) }

// Equal returns n == m.
func (n *Node) Equal(m *Node) *Node { return n.Binary(Equal, m) }

// Attains reports which elements of n are an extreme that was found among them. A NaN always is.
func (n *Node) Attains(extreme *Node) *Node {
	return n.Equal(extreme).Binary(Or, n.Equal(n).Binary(Xor, NewConst(Bool, n.Shape, n.Device, 1)))
}

// Where returns a where n is true and b elsewhere.
func (n *Node) Where(a, b *Node) *Node { return derive(Where, a.DType, n.Shape, n, a, b) }

// Masked returns n where keep is true, and c elsewhere.
func (n *Node) Masked(keep *Node, c float64) *Node { return keep.Where(n, n.Like(c)) }

// Cast converts the elements as DType.Convert does.
func (n *Node) Cast(dtype DType) *Node { return n.retype(Cast, dtype) }

// Bitcast reads the bits of each element as another type of the same size. Neither may be Bool.
func (n *Node) Bitcast(dtype DType) *Node { return n.retype(Bitcast, dtype) }

func (n *Node) retype(op Op, dtype DType) *Node {
	if n.DType == dtype {
		return n
	}
	return derive(op, dtype, n.Shape, n)
}

// Reduce combines the given axes by Add, Mul, Max or Min, leaving them with size 1.
// Small floats are combined as Float32 and rounded once.
func (n *Node) Reduce(fn Op, axes []int) *Node {
	shape := slices.Clone(n.Shape)
	var combined []int
	for axis, size := range shape {
		if size != 1 && slices.Contains(axes, axis) {
			shape[axis], combined = 1, append(combined, axis)
		}
	}
	if combined == nil {
		return n
	}
	return n.combine(Reduce, fn, shape, combined)
}

// Scan returns the running results of Add, Mul, Max or Min along an axis.
func (n *Node) Scan(fn Op, axis int) *Node {
	if n.Shape[axis] <= 1 {
		return n
	}
	return n.combine(Scan, fn, n.Shape, []int{axis})
}

func (n *Node) combine(op, fn Op, shape, axes []int) *Node {
	wide := n
	if n.DType.IsSmallFloat() {
		wide = n.Cast(Float32)
	}
	return (&Node{Op: op, Fn: fn, DType: wide.DType, Shape: shape, Device: n.Device, Ints: axes}).build(wide).Cast(n.DType)
}

// Gather returns the elements of n at the positions along axis that the integers of index give.
// The two agree in size on the other axes. A position out of range gives 0.
func (n *Node) Gather(axis int, index *Node) *Node {
	return deriveWith(Gather, []int{axis}, n.DType, index.Shape, n, index)
}

// Scatter returns n with values combined into it by Replace, Add, Mul, Max or Min, at the places
// from which Gather would take them. A position out of range is skipped.
func (n *Node) Scatter(fn Op, axis int, index, values *Node) *Node {
	if n.DType.IsSmallFloat() && fn != Replace {
		return n.Cast(Float32).Scatter(fn, axis, index, values.Cast(Float32)).Cast(n.DType)
	}
	return (&Node{Op: Scatter, Fn: fn, DType: n.DType, Shape: n.Shape, Device: n.Device, Ints: []int{axis}}).build(n, index, values)
}

// ArgSort returns the Int64 positions that sort the last axis. Equal elements keep their order,
// in either direction, and NaN counts as the greatest.
func (n *Node) ArgSort(descending bool) *Node {
	key := n.Detach().sortKey()
	if descending {
		key = key.Binary(Xor, key.Like(-1))
	}
	return derive(ArgSort, Int64, n.Shape, key)
}

// sortKey returns signed integers that are ordered as the elements of n are.
func (n *Node) sortKey() *Node {
	signed, float := Int32, Float32
	if n.DType.Size() == 8 || n.DType == Uint32 {
		signed, float = Int64, Float64
	}
	constant := func(bits uint64) *Node { return NewConst(signed, n.Shape, n.Device, bits) }
	switch {
	case n.DType == Uint64:
		return n.Bitcast(signed).Binary(Xor, constant(signed.Lowest()))
	case !n.DType.IsFloat():
		return n.Cast(signed)
	}
	x := n.Cast(float)
	magnitude := x.Unary(Abs).Bitcast(signed)
	key := x.Less(x.Like(0)).Where(magnitude.Unary(Neg), magnitude)
	return x.Equal(x).Where(key, constant(signed.Highest()))
}
