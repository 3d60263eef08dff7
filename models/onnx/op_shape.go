package onnx

import (
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

func identity(*spec) kernel { return func(a *args) []value { return a.in[:1] } }

func shapeOf(n *spec) kernel {
	start, end := n.int("start", 0), n.int("end", math.MaxInt)
	return lone(func(a *args) value {
		shape := a.value(0).shape()
		if start == 0 && end >= len(shape) {
			return integers(shape, len(shape))
		}
		return integers(shape, len(shape)).slice(0, start, end, 1)
	})
}

func sizeOf(*spec) kernel {
	return lone(func(a *args) value { return integers([]int{a.value(0).size()}) })
}

func reshape(n *spec) kernel {
	sizes, allowZero := n.intsOrInput("shape", 1), n.flag("allowzero")
	return lone(func(a *args) value {
		x, shape := a.value(0), slices.Clone(sizes(a))
		for i, size := range shape {
			if size == 0 && !allowZero {
				shape[i] = x.shape()[axisOf(i, x.rank())]
			}
		}
		if open := slices.Index(shape, -1); open >= 0 && product(shape) < 0 && x.size()%product(shape) == 0 {
			shape[open] = x.size() / -product(shape)
		}
		if x.host != nil && !fitsHost(shape) {
			x = of(a.tensor(0))
		}
		return x.reshape(shape)
	})
}

// matrix merges the axes before one, and those from it on.
func matrix(x value, axis int) value {
	shape := x.shape()
	if axis != len(shape) {
		axis = axisOf(axis, len(shape))
	}
	return x.reshape([]int{product(shape[:axis]), product(shape[axis:])})
}

func flatten(n *spec) kernel {
	axis := n.int("axis", 1)
	return lone(func(a *args) value { return matrix(a.value(0), axis) })
}

func squeeze(n *spec) kernel {
	given := n.intsOrInput("axes", 1)
	return lone(func(a *args) value {
		x, shape := a.value(0), []int{}
		axes := axesOf(given(a), x.rank())
		for axis, size := range x.shape() {
			if named := slices.Contains(axes, axis); named && size != 1 {
				fail("axis %d of shape %v is not of size 1", axis, tensor.Shape(x.shape()))
			} else if !named && (size != 1 || len(axes) > 0) {
				shape = append(shape, size)
			}
		}
		return x.reshape(shape)
	})
}

func unsqueeze(n *spec) kernel {
	given := n.intsOrInput("axes", 1)
	return lone(func(a *args) value {
		shape, axes := a.value(0).shape(), given(a)
		for _, axis := range slices.Sorted(slices.Values(axesOf(axes, len(shape)+len(axes)))) {
			shape = slices.Insert(shape, axis, 1)
		}
		return a.value(0).reshape(shape)
	})
}

func transpose(n *spec) kernel {
	order := n.ints("perm")
	return lone(func(a *args) value {
		if len(order) > 0 {
			return a.value(0).permute(order)
		}
		reversed := span(0, a.value(0).rank())
		slices.Reverse(reversed)
		return a.value(0).permute(reversed)
	})
}

func concat(n *spec) kernel {
	axis := n.int("axis", 1)
	return lone(func(a *args) value { return a.joined(axis, a.in) })
}

func (a *args) joined(axis int, parts []value) value {
	if filled := slices.DeleteFunc(slices.Clone(parts), func(v value) bool { return v.size() == 0 }); len(filled) > 0 {
		parts = filled // exporters start a cache as an empty tensor of any shape
	}
	shape := parts[0].shape()
	axis = axisOf(axis, len(shape))
	shape[axis] = 0
	for _, part := range parts {
		if part.host == nil || part.dtype() != parts[0].dtype() || part.rank() != len(shape) || !slices.Equal(with(part.shape(), axis, shape[axis]), shape) {
			return of(tensor.Cat(axis, a.tensors(parts)...))
		}
		shape[axis] += part.shape()[axis]
	}
	if !fitsHost(shape) {
		return of(tensor.Cat(axis, a.tensors(parts)...))
	}
	return tabulated(parts[0].dtype(), shape, func(at []int) number {
		i, rest := 0, at[axis]
		for ; rest >= parts[i].host.shape[axis]; i++ {
			rest -= parts[i].host.shape[axis]
		}
		return parts[i].host.at(with(at, axis, rest))
	})
}

func split(n *spec) kernel {
	axis, given, count := n.int("axis", 0), n.intsOrInput("split", 1), n.int("num_outputs", len(n.out))
	if count != len(n.out) {
		fail("num_outputs is %d, but it has %d", count, len(n.out))
	}
	return func(a *args) []value {
		x, sizes := a.value(0), given(a)
		axis := axisOf(axis, x.rank())
		if length := x.shape()[axis]; len(sizes) == 0 {
			each := ceilDiv(length, count)
			sizes = mapped(span(0, count), func(i int) int { return min(each, max(length-i*each, 0)) })
		}
		return pieces(x, axis, sizes)
	}
}

func pieces(x value, axis int, sizes []int) []value {
	start, length := 0, x.shape()[axis]
	parts := mapped(sizes, func(size int) value {
		start += size
		return x.slice(axis, start-size, start, 1)
	})
	if start != length || slices.ContainsFunc(sizes, outside(0, length)) {
		fail("the sizes %v do not add up to %d", sizes, length)
	}
	return parts
}

func slice(n *spec) kernel {
	startsOf, endsOf, given := n.intsOrInput("starts", 1), n.intsOrInput("ends", 2), n.intsOrInput("axes", 3)
	return lone(func(a *args) value {
		x, starts, ends, axes, steps := a.value(0), startsOf(a), endsOf(a), given(a), a.ints(4)
		if len(axes) == 0 {
			axes = span(0, len(starts))
		}
		if len(steps) == 0 {
			steps = repeated(1, len(starts))
		}
		for i, axis := range axesOf(axes, x.rank()) {
			start, end := starts[i], ends[i]
			if steps[i] < 0 { // unlike in NumPy, a start before the first element is that element
				if start = max(start, -x.shape()[axis]); end == math.MaxInt64 || end == math.MaxInt32 {
					end = math.MinInt // which is what exporters mean by "no end"
				}
			}
			x = x.slice(axis, start, end, steps[i])
		}
		return x
	})
}

func (a *args) expanded(x value, shape []int) value {
	if slices.ContainsFunc(shape, outside(0, math.MaxInt)) {
		fail("the shape %v has a negative size", tensor.Shape(shape))
	}
	if shape = broadcast(x.shape(), shape); x.host != nil && fitsHost(shape) && isShapeLike(x.dtype(), shape) {
		return x.host.moved(shape, func(at []int) []int { return at })
	}
	return of(x.on(a.device).Expand(shape...))
}

// isShapeLike tells what may be a list of sizes from a mask or a state. Those are left to the device even if they are small,
// or a short input would make another graph than a long one.
func isShapeLike(d dtype, shape []int) bool {
	return len(shape) <= 1 && product(shape) <= 16 && (d == tensor.Int64 || d == tensor.Int32) || product(shape) == 1
}

func expand(*spec) kernel {
	return lone(func(a *args) value { return a.expanded(a.value(0), a.array(1).ints()) })
}

func constantOfShape(n *spec) kernel {
	element := value{host: &array{tensor.Float32, nil, []number{{}}}}
	if n.has("value") {
		element = n.tensor("value").reshape(nil)
	}
	return lone(func(a *args) value { return a.expanded(element, a.array(0).ints()) })
}

func tile(*spec) kernel {
	return single(func(a *args) ten {
		if counts := a.array(1).ints(); len(counts) != a.value(0).rank() || a.has(2) {
			fail("%v is not a count for each axis of shape %v", counts, tensor.Shape(a.value(0).shape()))
		}
		return a.tensor(0).Repeat(a.ints(1)...)
	})
}

func arange(n *spec) kernel {
	n.idle("stash_type") // halves are computed in Float32
	return single(func(a *args) ten {
		start, stop, step, d := a.number(0), a.number(1), a.number(2), a.value(0).dtype()
		if !d.IsFloat() {
			return tensor.Arange(start.whole, stop.whole, step.whole).To(a.device).Cast(d)
		}
		count := math.Ceil((stop.real - start.real) / step.real)
		if !(math.Abs(count) < 1<<53) {
			fail("cannot count from %v to %v in steps of %v", start.real, stop.real, step.real)
		}
		return tensor.Arange(int(count)).To(a.device).Cast(wide(a.tensor(0)).DType()).Mul(step.real).Add(start.real).Cast(d)
	})
}

func eyeLike(n *spec) kernel {
	offset := n.int("k", 0)
	d, given := n.dtype("dtype")
	return single(func(a *args) ten {
		x := a.tensor(0)
		ones := positions(x.Dim(0), x).Unsqueeze(1).Add(offset).Eq(positions(x.Dim(1), x))
		if given {
			return ones.Cast(d)
		}
		return ones.Cast(x.DType())
	})
}

func trilu(n *spec) kernel {
	keep := ten.Tril
	if n.int("upper", 1) != 0 {
		keep = ten.Triu
	}
	return single(func(a *args) ten { return keep(a.tensor(0), a.numberOr(1, 0).whole) })
}

func depthToSpace(n *spec) kernel {
	size, pattern := n.int("blocksize", 0), "n (i j c) h w -> n c (h i) (w j)"
	if n.choice("mode", "DCR", "CRD") == "CRD" {
		pattern = "n (c i j) h w -> n c (h i) (w j)"
	}
	return single(func(a *args) ten { return a.tensor(0).Rearrange(pattern, map[string]int{"i": size, "j": size}) })
}

func spaceToDepth(n *spec) kernel {
	size := n.int("blocksize", 0)
	return single(func(a *args) ten {
		return a.tensor(0).Rearrange("n c (h i) (w j) -> n (i j c) h w", map[string]int{"i": size, "j": size})
	})
}
