package weights

import (
	"bytes"
	"fmt"
	"io"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/weights/scan"
)

// A view says where the elements of an array are in a blob.
type view struct {
	dtype     graph.DType
	shape     []int
	strides   []int // in elements; nil for row-major
	offset    int64 // in bytes
	bigEndian bool
}

// array checks that v lies within b, and returns the array that it describes.
func (v view) array(b *blob) (*Array, error) {
	if err := checkShape(v.shape); err != nil {
		return nil, err
	}
	if v.strides == nil {
		v.strides = rowMajor(v.shape)
	}
	a := &Array{DType: v.dtype, Shape: v.shape, Stream: func(io.Writer) error { return nil }}
	if a.Bytes() == 0 {
		return a, nil
	}
	source := box{offset: v.offset, element: v.dtype.Size()}
	for i, step := range rowMajor(v.shape) {
		if v.shape[i] == 1 {
			continue
		}
		if v.strides[i] < 0 || v.strides[i] > maxCount/v.shape[i] {
			return nil, fmt.Errorf("the strides %v are impossible", v.strides)
		}
		source.axes = append(source.axes, axis{v.shape[i], v.strides[i] * source.element, step * source.element})
	}
	a.Stream = func(w io.Writer) error { return source.stream(w, b, v.bigEndian) }
	return a, b.holds(v.offset, source.span())
}

func rowMajor(shape []int) []int {
	strides, step := make([]int, len(shape)), 1
	for i, size := range slices.Backward(shape) {
		strides[i] = step
		step *= size
	}
	return strides
}

func columnMajor(shape []int) []int {
	strides, step := make([]int, len(shape)), 1
	for i, size := range shape {
		strides[i] = step
		step *= size
	}
	return strides
}

// A box is a part of a view that is not empty, measured in bytes.
type box struct {
	offset  int64
	element int
	axes    []axis
}

// An axis has a stride in the file, and another in the row-major result.
type axis struct{ size, from, to int }

// tileBytes is how much of a strided array is put in order at a time.
var tileBytes int64 = 16 << 20

// span is the distance from the first byte of x in the file to the end of its last.
func (x box) span() int64 {
	span := x.element
	for _, a := range x.axes {
		span += (a.size - 1) * a.from
	}
	return int64(span)
}

func (x box) bytes() int64 {
	size := x.element
	for _, a := range x.axes {
		size *= a.size
	}
	return int64(size)
}

// halves cuts x across an axis.
func (x box) halves(i int) (first, second box) {
	first, second = x, x
	first.axes, second.axes = slices.Clone(x.axes), slices.Clone(x.axes)
	first.axes[i].size /= 2
	second.axes[i].size -= first.axes[i].size
	second.offset += int64(first.axes[i].size * x.axes[i].from)
	return first, second
}

func (x box) stream(w io.Writer, b *blob, bigEndian bool) error {
	order := func(data []byte) []byte {
		for i := 0; bigEndian && i < len(data); i += x.element {
			slices.Reverse(data[i : i+x.element])
		}
		return data
	}
	strided := slices.ContainsFunc(x.axes, func(a axis) bool { return a.from != a.to })
	switch {
	case !strided && !bigEndian:
		return b.copyTo(w, x.offset, x.span())
	case !strided:
		return b.convertTo(w, x.offset, x.span(), x.element, order)
	}
	g := gatherer{file: b.raw}
	if b.deflated || x.span() <= tileBytes {
		var whole bytes.Buffer // grown as data arrives, since a deflated size is only a claim
		if err := b.copyTo(&whole, x.offset, x.span()); err != nil {
			return err
		}
		g.file, x.offset = bytes.NewReader(whole.Bytes()), 0
	}
	tile := make([]byte, min(x.bytes(), tileBytes))
	return x.tiles(func(part box) error {
		err := g.gather(tile, part)
		if err == nil {
			_, err = w.Write(order(tile[:part.bytes()]))
		}
		return err
	})
}

// tiles visits parts of x of at most tileBytes, which follow one another in row-major order.
func (x box) tiles(visit func(box) error) error {
	if x.bytes() <= tileBytes {
		return visit(x)
	}
	first, second := x.halves(slices.IndexFunc(x.axes, func(a axis) bool { return a.size > 1 }))
	if err := first.tiles(visit); err != nil {
		return err
	}
	return second.tiles(visit)
}

// A gatherer collects scattered elements.
type gatherer struct {
	file   io.ReaderAt
	window []byte
}

// gather puts the elements of x in dst. It cuts x until a part is small or mostly wanted, and reads that whole.
func (g *gatherer) gather(dst []byte, x box) error {
	span := x.span()
	if span <= 4096 || span <= min(4*x.bytes(), 256<<10) {
		g.window = slices.Grow(g.window[:0], int(span))[:span]
		if n, err := g.file.ReadAt(g.window, x.offset); n < len(g.window) {
			return scan.Truncated(err)
		}
		copyAxes(dst, g.window, x.axes, x.element)
		return nil
	}
	widest := 0
	for i, a := range x.axes {
		if (a.size-1)*a.from > (x.axes[widest].size-1)*x.axes[widest].from {
			widest = i
		}
	}
	first, second := x.halves(widest)
	if err := g.gather(dst, first); err != nil {
		return err
	}
	return g.gather(dst[first.axes[widest].size*x.axes[widest].to:], second)
}

func copyAxes(dst, src []byte, axes []axis, element int) {
	for i, a := 0, axes[0]; i < a.size; i++ {
		if len(axes) > 1 {
			copyAxes(dst[i*a.to:], src[i*a.from:], axes[1:], element)
		} else {
			copy(dst[i*a.to:][:element], src[i*a.from:])
		}
	}
}
