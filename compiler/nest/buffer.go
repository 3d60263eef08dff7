package nest

import (
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

// A Buffer is an array in memory.
type Buffer struct {
	DType    graph.DType
	Shape    []size.Size
	Device   string
	Strides  []size.Size // nil until the first nest that writes it is laid out
	Visible  bool        // an input or output of the program, or read as words; it is stored whole, and row-major
	Constant bool        // it is likely to be the same at the next run, so work on it alone need be done only once
}

// NewBuffer returns a buffer for the value of a node.
func NewBuffer(n *graph.Node) *Buffer {
	return &Buffer{DType: n.DType, Shape: n.Sizes(), Device: n.Device}
}

// RowMajor fixes the layout of b, and returns b.
func (b *Buffer) RowMajor() *Buffer {
	b.Strides = size.Strides(b.Shape)
	return b
}

// Size is the number of elements.
func (b *Buffer) Size() size.Size { return size.Product(b.Shape) }

// Bytes is the size in memory.
func (b *Buffer) Bytes() size.Size { return b.Size().Times(b.DType.Size()) }

// Address returns where in its buffer a Load is.
func (v *Value) Address() index.Expr { return index.Dot(v.At, v.Buffer.Strides) }

// Span is how many elements of its buffer a Load takes.
func (v *Value) Span() int { return v.DType.Size() / v.Buffer.DType.Size() }

// Number returns which element of its buffer a Load is, in row-major order, whatever the layout.
func (v *Value) Number() index.Expr { return index.Dot(v.At, size.Strides(v.Buffer.Shape)) }
