package graph

import "slices"

func (n *Node) view(op Op, shape, ints []int) *Node {
	return deriveWith(op, ints, n.DType, shape, n)
}

// Reshape returns the elements of n, in row-major order, in another shape.
func (n *Node) Reshape(shape []int) *Node {
	if slices.Equal(n.Shape, shape) {
		return n
	}
	return n.view(Reshape, shape, nil)
}

// Permute returns n with its axes in the given order.
func (n *Node) Permute(order []int) *Node {
	if slices.IsSorted(order) {
		return n
	}
	shape := make([]int, len(order))
	for i, axis := range order {
		shape[i] = n.Shape[axis]
	}
	return n.view(Permute, shape, order)
}

// MoveAxis returns n with one axis at another place.
func (n *Node) MoveAxis(from, to int) *Node {
	return n.Permute(slices.Insert(slices.Delete(Axes(len(n.Shape)), from, from+1), to, from))
}

// Expand broadcasts n to a shape.
func (n *Node) Expand(shape []int) *Node {
	if slices.Equal(n.Shape, shape) {
		return n
	}
	return n.view(Expand, shape, nil)
}

// Slice returns size elements along axis, from start and step apart.
func (n *Node) Slice(axis, start, size, step int) *Node {
	if size == n.Shape[axis] && (step == 1 || size <= 1) {
		return n
	}
	return n.view(Slice, Resized(n.Shape, axis, size), []int{axis, start, step})
}

// Flip reverses an axis.
func (n *Node) Flip(axis int) *Node { return n.Slice(axis, n.Shape[axis]-1, n.Shape[axis], -1) }

// Pad puts elements with the given bits before and after axis. A negative amount cuts instead.
func (n *Node) Pad(axis, before, after int, bits uint64) *Node {
	mayVanish := n.Origin == nil || !n.Origin.Portable
	if before == 0 && after == 0 && mayVanish {
		return n
	}
	shape := Resized(n.Shape, axis, before+n.Shape[axis]+after)
	if before <= 0 && after <= 0 && mayVanish {
		return n.Slice(axis, -before, shape[axis], 1)
	}
	return (&Node{Op: Pad, DType: n.DType, Shape: shape, Device: n.Device, Ints: []int{axis, before}, Bits: bits}).build(n)
}

// Resize returns size elements along axis, of which those from before on are n's, and any others zeros. Unlike Pad and
// Slice it makes one kind of node whether it adds, cuts or does neither, so that a graph has one structure at every size.
func (n *Node) Resize(axis, before, size int) *Node {
	return n.view(Pad, Resized(n.Shape, axis, size), []int{axis, before})
}

// Dilate puts step-1 zeros between the elements along axis.
func (n *Node) Dilate(axis, step int) *Node {
	size := n.Shape[axis]
	if step == 1 || size <= 1 {
		return n
	}
	spaced := n.Reshape(slices.Insert(slices.Clone(n.Shape), axis+1, 1)).Pad(axis+1, 0, step-1, 0)
	return spaced.Reshape(Resized(n.Shape, axis, size*step)).Pad(axis, 0, 1-step, 0)
}

// Window returns the windows of size elements, dilation apart, that start every stride elements
// along axis. That axis counts the windows, and a new last one runs through each.
func (n *Node) Window(axis, size, stride, dilation int) *Node {
	count := (n.Shape[axis]-(size-1)*dilation-1)/stride + 1
	return n.view(Window, append(Resized(n.Shape, axis, count), size), []int{axis, stride, dilation})
}

// Fold is the adjoint of Window: it adds up windows where they overlap, into an axis of the given length.
func (n *Node) Fold(axis, length, stride, dilation int) *Node {
	last := len(n.Shape) - 1
	shape := Resized(n.Shape[:last], axis, length)
	if n.Size() == 0 {
		return NewConst(n.DType, shape, n.Device, 0)
	}
	around := func(middle ...int) []int { return slices.Concat(shape[:axis], middle, shape[axis+1:]) }
	// Cut each window into pieces of one stride. Piece t of window w lands on stride w+t.
	n = n.Dilate(last, dilation).MoveAxis(last, axis+1)
	windows, pieces := n.Shape[axis], (n.Shape[axis+1]+stride-1)/stride
	n = n.Pad(axis+1, 0, pieces*stride-n.Shape[axis+1], 0).Reshape(around(windows, pieces, stride))
	strides := windows + pieces - 1
	if pieces > 1 {
		// In the padded windows and pieces laid flat, those that land together are pieces-1 apart.
		n = n.Pad(axis, pieces-1, pieces-1, 0).Reshape(around((strides+pieces-1)*pieces, stride))
		n = n.Pad(axis, 1-pieces, 0, 0).Window(axis, pieces, pieces, pieces-1)
		n = n.Reduce(Add, []int{len(n.Shape) - 1})
	}
	if n = n.Reshape(around(strides * stride)); stride > 1 {
		return n.Resize(axis, 0, length)
	}
	return n
}

// Join concatenates parts along an axis.
func Join(axis int, parts ...*Node) *Node {
	if len(parts) == 1 {
		return parts[0]
	}
	size := 0
	for _, part := range parts {
		size += part.Shape[axis]
	}
	return deriveWith(Concat, []int{axis}, parts[0].DType, Resized(parts[0].Shape, axis, size), parts...)
}
