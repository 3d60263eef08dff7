package datasets

import (
	"encoding/binary"
	"strings"
	"sync"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// A source gives any rows of a tensor, which need not exist as a whole. Rows are gathered on the
// host, so a batch is plain data: no kernel makes it, and every batch of one shape shares a plan.
type source struct {
	dtype   tensor.DType
	shape   []int
	device  string         // empty for the default at the time of use
	slow    bool           // worth reading ahead
	tracked *tensor.Tensor // that the rows are from, if it requires gradients
	read    func(dst []byte, rows []int) error
}

// A view is the source behind a tensor, for as long as that holds the same value.
type view struct {
	version tensor.Version
	source  *source
}

// sourceOf returns the rows of t, or nil if t is nil.
func sourceOf(t *tensor.Tensor, v *view) *source {
	if t == nil {
		return nil
	}
	if v != nil && v.version == t.Version() && (!v.source.slow || !t.IsRealized()) {
		s := *v.source
		s.device = t.Device()
		return &s
	}
	s, show := &source{dtype: t.DType(), shape: t.Shape(), device: t.Device()}, hostBytes(t.Detach())
	if t.RequiresGrad() {
		s.tracked = t.Reshape(s.shape...) // a handle that nothing assigns to
	}
	s.read = func(dst []byte, rows []int) error {
		show(func(data []byte) { gather(dst, data, rows) })
		return nil
	}
	return s
}

// hostBytes returns a function that shows the bytes of t. They are copied once, unless they are on the host already.
func hostBytes(t *tensor.Tensor) func(use func([]byte)) {
	if strings.HasPrefix(t.Device(), "cpu") && t.Sharding().Groups == 0 {
		return t.ViewBytes
	}
	fetch := sync.OnceValue(func() []byte { return t.AppendBytes(nil) })
	return func(use func([]byte)) { use(fetch()) }
}

func gather(dst, data []byte, rows []int) {
	for i, row := range rows {
		size := len(dst) / len(rows)
		copy(dst[i*size:], data[row*size:][:size])
	}
}

// inMemory returns a source of row-major, little-endian data, which it keeps.
func inMemory(dtype tensor.DType, data []byte, shape ...int) *source {
	return &source{dtype: dtype, shape: shape, read: func(dst []byte, rows []int) error {
		gather(dst, data, rows)
		return nil
	}}
}

func labelSource(labels []int) *source {
	data := make([]byte, 0, 8*len(labels))
	for _, label := range labels {
		data = binary.LittleEndian.AppendUint64(data, uint64(label))
	}
	return inMemory(tensor.Int64, data, len(labels))
}

// shapeOf returns the shape of so many rows of s.
func (s *source) shapeOf(rows int) []int { return append([]int{rows}, s.shape[1:]...) }

// pick returns a source of some rows of s, which may be nil.
func (s *source) pick(indices []int) *source {
	if s == nil {
		return nil
	}
	picked := *s
	picked.shape = s.shapeOf(len(indices))
	picked.read = func(dst []byte, rows []int) error {
		original := make([]int, len(rows))
		for i, row := range rows {
			original[i] = indices[row]
		}
		return s.read(dst, original)
	}
	return &picked
}

// lazy returns the tensor of all the rows of s, which may be nil. They are read if it is ever used.
func (s *source) lazy() (*tensor.Tensor, *view) {
	if s == nil {
		return nil, nil
	}
	t := s.guarded(tensor.FromFunc(s.dtype, orDefault(s.device), func(dst []byte) error { return s.read(dst, ascending(s.shape[0])) }, s.shape...))
	return t, &view{t.Version(), s}
}

// guarded returns rows of s, which may be nil, such that a gradient is not lost on its way to the tensor that they are copied from.
func (s *source) guarded(rows *tensor.Tensor) *tensor.Tensor {
	if s == nil || s.tracked == nil {
		return rows
	}
	return rows.WithGradient(func(_, _ *tensor.Tensor, _ []*tensor.Tensor) []*tensor.Tensor {
		panic(tensor.Errorf("Backward", "no gradient passes from a batch to the tensors of its Split; Detach those, or take the rows with Index"))
	}, s.tracked)
}

// A block is a tensor's worth of bytes on the host.
type block struct {
	dtype  tensor.DType
	shape  []int
	device string
	data   []byte
}

// take reads some rows of s, which may be nil.
func (s *source) take(rows []int) (*block, error) {
	if s == nil {
		return nil, nil
	}
	b := &block{dtype: s.dtype, shape: s.shapeOf(len(rows)), device: s.device}
	b.data = make([]byte, tensor.Shape(b.shape).Size()*s.dtype.Size())
	return b, s.read(b.data, rows)
}

// tensor hands b, which may be nil, over to a tensor.
func (b *block) tensor() *tensor.Tensor {
	if b == nil {
		return nil
	}
	return tensor.FromFunc(b.dtype, orDefault(b.device), func(dst []byte) error {
		copy(dst, b.data)
		return nil
	}, b.shape...)
}

func orDefault(device string) string {
	if device == "" {
		return tensor.DefaultDevice()
	}
	return device
}
