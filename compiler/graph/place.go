package graph

// To returns n on another device, or whole on each device of another group.
func (n *Node) To(device string) *Node {
	if n.Device == device {
		return n
	}
	return n.Place(device, Layout{})
}

// Place returns n on a device, or on a group with the given layout. A small pending expression that
// reads nothing stored, as a constructor is, is made there instead of copied.
func (n *Node) Place(device string, l Layout) *Node {
	if n.Device == device && n.Layout == l {
		return n
	}
	var moved *Node
	if budget := 256; n.Device != device || n.Op == Data {
		Hold(func() { moved = n.remake(device, &budget) })
	}
	switch {
	case moved == nil:
		return n.Transfer(device, l)
	case moved.Op == Data:
		moved.Layout = l // so that each device loads only its part
	case l.IsSplit():
		return moved.Transfer(device, l)
	}
	return moved
}

// Beside returns n with the device and layout of another node of its shape.
func (n *Node) Beside(other *Node) *Node { return n.Place(other.Device, other.Layout) }

// Transfer is Place by a copy, whatever n is.
func (n *Node) Transfer(device string, l Layout) *Node {
	return (&Node{Op: Transfer, DType: n.DType, Shape: n.Shape, Device: device, Layout: l}).build(n)
}

// remake returns the expression of n made anew on a device, or nil if it cannot be or has more nodes than the budget.
func (n *Node) remake(device string, budget *int) *Node {
	if *budget--; *budget < 0 || n.Tracked || n.Storage() != nil || n.Origin != nil || n.Op == Input || n.Op == Transfer || n.Op == Collective || n.Op == Host || n.Op.IsComposite() || n.InLoop || n.PerSample {
		return nil
	}
	src := make([]*Node, len(n.Src))
	for i, s := range n.Src {
		if src[i] = s.remake(device, budget); src[i] == nil {
			return nil
		}
	}
	moved := n.With(src...)
	moved.Device, moved.Layout, moved.Ref = device, Layout{}, n.Ref
	return moved
}

// Collect returns the result of a collective on n, which runs after those of the given nodes.
func (n *Node) Collect(number uint64, shape []int, after ...*Node) *Node {
	return (&Node{Op: Collective, DType: n.DType, Shape: shape, Device: n.Device, Bits: number}).build(append([]*Node{n}, after...)...)
}
