package export

import "slices"

// A value is a tensor of the ONNX graph. It may have fewer axes than its node, and 1 for some: a broadcast is written out only where it must be.
type value struct {
	name     string
	dims     []*size
	original *value // what it is a reshape of
}

// named returns another tensor of the same shape.
func (v value) named(name string) value { return value{name: name, dims: v.dims} }

// padded puts axes of 1 before some sizes.
func (t *translator) padded(dims []*size, rank int) []*size {
	return append(slices.Repeat([]*size{t.one}, rank-len(dims)), dims...)
}

// common returns the shape to which some values broadcast.
func (t *translator) common(values ...value) (dims []*size) {
	for _, v := range values {
		dims = t.padded(dims, max(len(dims), len(v.dims)))
		for i, s := range t.padded(v.dims, len(dims)) {
			if s != t.one {
				dims[i] = s
			}
		}
	}
	return dims
}

// broadcast applies an operator that broadcasts its inputs.
func (t *translator) broadcast(op string, values ...value) value {
	return value{name: t.op(op, mapped(values, func(v value) string { return v.name })), dims: t.common(values...)}
}

func (t *translator) expanded(v value, dims []*size) value {
	if slices.Equal(t.padded(v.dims, len(dims)), dims) {
		return t.reshaped(v, dims)
	}
	return value{name: t.op("Expand", v.name, t.vector(dims...)), dims: dims}
}

// reshaped needs no open size where only axes of 1 come or go, or all open axes but one stay in their places.
func (t *translator) reshaped(v value, dims []*size) value {
	if slices.Equal(v.dims, dims) {
		return v
	}
	if v.original != nil {
		return t.reshaped(*v.original, dims)
	}
	y := value{dims: dims, original: &v}
	if axes, ok := t.insertions(v.dims, dims); ok {
		y.name = t.op("Unsqueeze", v.name, t.ints(axes...))
		return y
	}
	if axes, ok := t.insertions(dims, v.dims); ok {
		y.name = t.op("Squeeze", v.name, t.ints(axes...))
		return y
	}
	short, open := slices.Clone(dims), 0
	for i, s := range dims {
		switch {
		case s.isFixed():
		case i < len(v.dims) && v.dims[i] == s:
			short[i] = t.fixed(0)
		default:
			short[i], open = t.fixed(-1), open+1
		}
	}
	if open > 1 || slices.ContainsFunc(dims, func(s *size) bool { return slices.Contains(s.values, 0) }) {
		y.name = t.op("Reshape", v.name, t.vector(dims...), integer("allowzero", 1))
	} else {
		y.name = t.op("Reshape", v.name, t.vector(short...))
	}
	return y
}

// insertions returns the places of the axes of 1 that make one shape of another, if that is all that differs.
func (t *translator) insertions(short, long []*size) (axes []int, ok bool) {
	for i, s := range long {
		switch {
		case len(short) > 0 && short[0] == s:
			short = short[1:]
		case s == t.one:
			axes = append(axes, i)
		default:
			return nil, false
		}
	}
	return axes, len(short) == 0
}

// permuted returns v with its axes in some order, and then in some shape. The order may leave out axes of 1, and need not move them.
func (t *translator) permuted(v value, order []int, dims []*size) value {
	long := slices.DeleteFunc(slices.Clone(order), func(axis int) bool { return v.dims[axis] == t.one })
	if slices.IsSorted(long) {
		return t.reshaped(v, dims)
	}
	at := func(axis int) *size { return v.dims[axis] }
	if len(order) < len(v.dims) {
		kept := slices.Sorted(slices.Values(order))
		v, order = t.reshaped(v, mapped(kept, at)), mapped(order, func(axis int) int { return slices.Index(kept, axis) })
	}
	return t.reshaped(value{name: t.op("Transpose", v.name, integers("perm", order...)), dims: mapped(order, at)}, dims)
}

// ranked returns the loose value of n with all its axes.
func (t *translator) ranked(n *node) value {
	v := t.loose(n)
	return t.reshaped(v, t.padded(v.dims, len(n.dims)))
}

func resized(dims []*size, axis int, length *size) []*size {
	dims = slices.Clone(dims)
	dims[axis] = length
	return dims
}
