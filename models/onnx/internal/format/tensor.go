package format

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"

	"github.com/tinyrepl/tinyrepl/tensor"
)

const (
	maxAxes     = 64
	maxElements = 1 << 40
)

// TensorOf returns the present value of t, for writing. Its elements are computed now, and copied only as they are written.
func TensorOf(name string, t *tensor.Tensor) *Tensor {
	stored := &Tensor{Name: name, Element: ElementOf(t.DType())}
	for _, size := range t.Shape() {
		stored.Shape = append(stored.Shape, int64(size))
	}
	if t = t.Detach(); t.Device() != "cpu" {
		t = t.To("cpu")
	}
	stored.Raw = io.NewSectionReader(view{t.Realize()}, 0, int64(t.Size()*t.DType().Size()))
	return stored
}

type view struct{ t *tensor.Tensor }

func (v view) ReadAt(p []byte, offset int64) (n int, err error) {
	v.t.ViewBytes(func(data []byte) { n, err = bytes.NewReader(data).ReadAt(p, offset) })
	return n, err
}

// Sizes returns the shape of t, if that is possible.
func (t *Tensor) Sizes() ([]int, error) {
	if len(t.Shape) > maxAxes {
		return nil, fmt.Errorf("it has %d axes, and the most is %d", len(t.Shape), maxAxes)
	}
	sizes, count := make([]int, len(t.Shape)), int64(1)
	for i, size := range t.Shape {
		if size < 0 || size > maxElements/count {
			return nil, fmt.Errorf("the shape %v is impossible", t.Shape)
		}
		sizes[i], count = int(size), count*max(size, 1)
	}
	return sizes, nil
}

// An Opener returns the whole of a file of external data, by the name that the model has for it.
type Opener func(location string) (*io.SectionReader, error)

// Bytes returns the elements of t as Raw would hold them, wherever they are. It is an error unless they are as many as its shape says.
func (t *Tensor) Bytes(open Opener) (*io.SectionReader, error) {
	sizes, err := t.Sizes()
	if err != nil {
		return nil, err
	}
	bits, _ := t.Element.Packed()
	if dtype, ok := t.Element.DType(); ok {
		bits = 8 * dtype.Size()
	} else if bits == 0 {
		return nil, fmt.Errorf("the type %v is not supported", t.Element)
	}
	raw, want := t.Raw, (int64(tensor.Shape(sizes).Size())*int64(bits)+7)/8
	if t.External {
		raw, err = t.external(open, want)
	} else if raw == nil {
		raw = rawOf(t.listed((bits + 7) / 8))
	}
	if err == nil && raw.Size() != want {
		err = fmt.Errorf("it has %d bytes, but %v %v takes %d", raw.Size(), t.Element, tensor.Shape(sizes), want)
	}
	return raw, err
}

// listed returns the numbers of the lists, with so many bytes each.
func (t *Tensor) listed(width int) (data []byte) {
	add := func(bits uint64) { data = binary.LittleEndian.AppendUint64(data, bits)[:len(data)+width] }
	for _, x := range t.Floats {
		add(uint64(math.Float32bits(x)))
	}
	for _, x := range t.Doubles {
		add(math.Float64bits(x))
	}
	for _, x := range t.Narrow {
		add(uint64(x))
	}
	for _, x := range t.Int64s {
		add(uint64(x))
	}
	for _, x := range t.Unsigned {
		add(x)
	}
	return data
}

func (t *Tensor) external(open Opener, length int64) (_ *io.SectionReader, err error) {
	var location string
	var offset int64
	for _, e := range t.Location {
		switch e.Key {
		case "location":
			location = e.Value
		case "offset":
			offset, err = strconv.ParseInt(e.Value, 10, 64)
		case "length":
			length, err = strconv.ParseInt(e.Value, 10, 64)
		}
		if err != nil {
			return nil, fmt.Errorf("the %s of its external data: %w", e.Key, err)
		}
	}
	if location == "" {
		return nil, errors.New("its data is external, but has no location")
	}
	file, err := open(location)
	if err != nil {
		return nil, err
	}
	if offset < 0 || length < 0 || length > file.Size()-offset {
		return nil, fmt.Errorf("it needs %d bytes from byte %d of %s, which has %d", length, offset, location, file.Size())
	}
	return io.NewSectionReader(file, offset, length), nil
}
