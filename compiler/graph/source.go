package graph

import "reflect"

// A Loader fills dst with the row-major, little-endian elements of a Data node.
type Loader func(dst []byte) error

// NewData returns a node whose elements load supplies when they are first needed.
func NewData(dtype DType, shape []int, device string, load Loader) *Node {
	return &Node{Op: Data, DType: dtype, Shape: shape, Device: device, Ref: load}
}

// Zeros is the Loader of zeros.
func Zeros(dst []byte) error {
	clear(dst)
	return nil
}

// IsUniform reports whether n is a pending constant, or data that [Zeros] is yet to load. Its Bits are those of each element.
func (n *Node) IsUniform() (is bool) {
	Hold(func() {
		load, _ := n.Ref.(Loader)
		is = n.Storage() == nil && (n.Op == Const || load != nil && reflect.ValueOf(load).Pointer() == reflect.ValueOf(Zeros).Pointer())
	})
	return is
}

// NewConst returns a node of one value that is part of the program, such as the 0.5 in a formula.
func NewConst(dtype DType, shape []int, device string, bits uint64) *Node {
	return &Node{Op: Const, DType: dtype, Shape: shape, Device: device, Bits: bits}
}

// NewScalar returns a node of one value that may differ the next time, such as a learning rate.
func NewScalar(dtype DType, shape []int, device string, bits uint64) *Node {
	return &Node{Op: Scalar, DType: dtype, Shape: shape, Device: device, Bits: bits}
}

// NewIota returns the integers from 0 to size-1.
func NewIota(dtype DType, size int, device string) *Node {
	return &Node{Op: Iota, DType: dtype, Shape: []int{size}, Device: device}
}

// Random returns size random Uint32 or Uint64 values that depend on the key n alone.
func (n *Node) Random(dtype DType, size int) *Node { return derive(Random, dtype, []int{size}, n) }

// Like returns the constant x with the type, shape and device of n.
func (n *Node) Like(x float64) *Node {
	c := NewConst(n.DType, n.Shape, n.Device, n.DType.FromFloat(x))
	if n.Open != nil {
		c.Sized(n.Open.Shape)
	}
	return c
}

// Blank returns a node without sources that has the type, shape, device and layout of n.
func (n *Node) Blank(op Op) *Node {
	return &Node{Op: op, DType: n.DType, Shape: n.Shape, Device: n.Device, Layout: n.Layout}
}

// Stored returns a Data node like n that has settled on storage.
func (n *Node) Stored(storage any) *Node {
	stored := n.Blank(Data)
	stored.storage.Store(storage)
	return stored
}
