package tensor

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
)

// FromBytes copies little-endian, row-major elements straight to the default device.
// Without a shape there is one element. A Bool is a byte of 0 or 1.
func FromBytes(dtype DType, data []byte, shape ...int) *Tensor {
	const op = "FromBytes"
	d, shape := dtype.checked(op), newShape(op, shape)
	if want := graph.Count(shape) * d.Size(); len(data) != want {
		panic(graph.Errorf(op, "%v %s takes %d bytes, not %d", d, graph.Tuple(shape), want, len(data)))
	}
	if d == graph.Bool && slices.ContainsFunc(data, func(b byte) bool { return b > 1 }) {
		panic(graph.Errorf(op, "a bool must be 0 or 1"))
	}
	if handle.Tracing() { // nothing is stored until the trace ends
		return wrap(fromBytes(d, shape, device.Default(), slices.Clone(data)))
	}
	return wrap(fromBytes(d, shape, device.Default(), data)).Realize()
}

// FromFunc returns a tensor on a device whose elements fill writes, in the form that [FromBytes] takes, when they are first needed.
// It must write all of dst, and the same if it is called again. Its error is that of whatever needed the elements. A nil fill writes zeros.
func FromFunc(dtype DType, on string, fill func(dst []byte) error, shape ...int) *Tensor {
	const op = "FromFunc"
	if fill == nil {
		fill = graph.Zeros
	}
	return wrap(graph.NewData(dtype.checked(op), newShape(op, shape), device.MustOpen(op, on), fill))
}

// ViewBytes shows use the elements in the form that [FromBytes] takes, without a copy if they are on the CPU. It may not keep or change them.
func (t *Tensor) ViewBytes(use func(data []byte)) {
	if use == nil {
		panic(graph.Errorf("ViewBytes", "the function is nil"))
	}
	read("ViewBytes", t.node("ViewBytes"), use)
}

// AppendBytes appends the elements to dst in the form that [FromBytes] takes.
func (t *Tensor) AppendBytes(dst []byte) []byte {
	read("AppendBytes", t.node("AppendBytes"), func(data []byte) { dst = append(dst, data...) })
	return dst
}
