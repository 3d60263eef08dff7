package nest

import (
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/index"
)

// A Buffer is an array in memory.
type Buffer struct {
	DType   graph.DType
	Shape   []int
	Device  string
	Strides []int // nil until the first nest that writes it is laid out
	Visible bool  // an input or output of the program; it is row-major
	Steady  bool  // it is likely to be the same at the next run, so work on it alone need be done only once
}

// NewBuffer returns a buffer for the value of a node.
func NewBuffer(n *graph.Node) *Buffer {
	return &Buffer{DType: n.DType, Shape: n.Shape, Device: n.Device}
}

// RowMajor fixes the layout of b, and returns b.
func (b *Buffer) RowMajor() *Buffer {
	b.Strides = graph.Strides(b.Shape)
	return b
}

// Size is the number of elements.
func (b *Buffer) Size() int { return graph.Count(b.Shape) }

// Bytes is the size in memory.
func (b *Buffer) Bytes() int { return b.Size() * b.DType.Size() }

// Address returns where in its buffer a Load is.
func (v *Value) Address() index.Expr { return index.Dot(v.At, v.Buffer.Strides) }

// Number returns which element of its buffer a Load is, in row-major order, whatever the layout.
func (v *Value) Number() index.Expr { return index.Dot(v.At, graph.Strides(v.Buffer.Shape)) }

// InRow returns where a Load is, counted from the start of the current row's equal share of its buffer.
func (v *Value) InRow(row []*index.Var) index.Expr {
	return v.Address().Add(Flat(row).Times(-v.Buffer.Size() / Count(row)))
}

// StaysInRow reports whether a Load keeps to the current row's share of its buffer.
func (v *Value) StaysInRow(row []*index.Var) bool {
	return v.InRow(row).Within(v.Buffer.Size() / Count(row))
}
