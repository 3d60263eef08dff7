package datasets

import (
	"encoding/binary"
	"slices"
	"strings"
	"sync"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A source gives any rows of a tensor, which need not exist as a whole. Rows are gathered on the
// host, so a batch is plain data: no kernel makes it, and every batch of one shape shares a plan.
type source struct {
	dtype   graph.DType
	shape   []int
	device  string // empty for the default at the time of use
	slow    bool   // worth reading ahead
	tracked bool   // the tensor requires gradients
	read    func(dst []byte, rows []int) error
}

// A view is the source behind a tensor, for as long as that holds the same node.
type view struct {
	node   *graph.Node
	source *source
}

// sourceOf returns the rows of t, or nil if t is nil.
func sourceOf(t *tensor.Tensor, v *view) *source {
	if t == nil {
		return nil
	}
	n := (*handle.Var)(t).Load()
	if v != nil && v.node == n && (n.Storage() == nil || !v.source.slow) {
		s := *v.source
		s.device = n.Device
		return &s
	}
	s := &source{dtype: n.DType, shape: n.Shape, device: n.Device, tracked: n.Tracked}
	show := hostBytes(n)
	s.read = func(dst []byte, rows []int) error {
		return show(func(data []byte) error {
			gather(dst, data, rows)
			return nil
		})
	}
	return s
}

// hostBytes returns a function that shows the bytes of n. They are copied once, unless they are on the host already.
func hostBytes(n *graph.Node) func(use func([]byte) error) error {
	if strings.HasPrefix(n.Device, "cpu") && !n.Layout.IsSplit() {
		return func(use func([]byte) error) error { return handle.Read("Batches", n, use) }
	}
	fetch := sync.OnceValues(func() (data []byte, err error) {
		err = handle.Read("Batches", n, func(b []byte) error {
			data = slices.Clone(b)
			return nil
		})
		return data, err
	})
	return func(use func([]byte) error) error {
		data, err := fetch()
		if err != nil {
			return err
		}
		return use(data)
	}
}

func gather(dst, data []byte, rows []int) {
	for i, row := range rows {
		size := len(dst) / len(rows)
		copy(dst[i*size:], data[row*size:][:size])
	}
}

// inMemory returns a source of row-major, little-endian data, which it keeps.
func inMemory(dtype graph.DType, data []byte, shape ...int) *source {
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
	return inMemory(graph.Int64, data, len(labels))
}

// pick returns a source of some rows of s, which may be nil.
func (s *source) pick(indices []int) *source {
	if s == nil {
		return nil
	}
	picked := *s
	picked.shape = graph.Resized(s.shape, 0, len(indices))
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
	n := dataNode(s.dtype, s.shape, s.device, func(dst []byte) error { return s.read(dst, ascending(s.shape[0])) })
	t := s.guarded((*tensor.Tensor)(handle.New(n)))
	return t, &view{(*handle.Var)(t).Peek(), s}
}

// guarded returns rows of s, which may be nil, such that a gradient is not lost on its way to the tensor that they are copied from.
func (s *source) guarded(rows *tensor.Tensor) *tensor.Tensor {
	if s == nil || !s.tracked {
		return rows
	}
	const reason = "no gradient passes from a batch to the tensors of its Split; Detach those, or take the rows with Index"
	return (*tensor.Tensor)(handle.New((*handle.Var)(rows).Load().Barrier(reason)))
}

// A block is a tensor's worth of bytes on the host.
type block struct {
	dtype  graph.DType
	shape  []int
	device string
	data   []byte
}

// take reads some rows of s, which may be nil.
func (s *source) take(rows []int) (*block, error) {
	if s == nil {
		return nil, nil
	}
	b := &block{dtype: s.dtype, shape: graph.Resized(s.shape, 0, len(rows)), device: s.device}
	b.data = make([]byte, graph.Count(b.shape)*s.dtype.Size())
	return b, s.read(b.data, rows)
}

// tensor hands b, which may be nil, over to a tensor.
func (b *block) tensor() *tensor.Tensor {
	if b == nil {
		return nil
	}
	return (*tensor.Tensor)(handle.New(dataNode(b.dtype, b.shape, b.device, func(dst []byte) error {
		copy(dst, b.data)
		return nil
	})))
}

func dataNode(dtype graph.DType, shape []int, device string, load graph.Loader) *graph.Node {
	if device == "" {
		device = tensor.DefaultDevice()
	}
	return graph.NewData(dtype, shape, device, load)
}
