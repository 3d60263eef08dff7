package weights

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"math/bits"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/weights/ggml"
	"github.com/tinyrepl/tinyrepl/internal/weights/scan"
)

// A GGUF file is typed metadata, a list of tensors, and their data from the next aligned byte on.

const ggufMagic = "GGUF"

// The types of metadata.
const (
	ggufString = 8
	ggufArray  = 9
)

var (
	ggufNumbers = map[uint64]graph.DType{
		0: graph.Uint8, 1: graph.Int8, 2: graph.Uint16, 3: graph.Int16, 4: graph.Uint32, 5: graph.Int32,
		6: graph.Float32, 7: graph.Bool, 10: graph.Uint64, 11: graph.Int64, 12: graph.Float64,
	}
	ggufDTypes = map[uint64]graph.DType{
		0: graph.Float32, 1: graph.Float16, 24: graph.Int8, 25: graph.Int16, 26: graph.Int32,
		27: graph.Int64, 28: graph.Float64, 30: graph.BFloat16,
	}
)

type ggufTensor struct {
	name         string
	shape        []int
	kind, offset uint64
}

func readGGUF(f *File, b *blob) error {
	f.Format = "GGUF"
	r := b.scanner()
	r.Uint(len(ggufMagic))
	if version := uint32(r.Uint(4)); version != 0 && bits.ReverseBytes32(version) <= 3 {
		r.Failf("big-endian GGUF is not supported")
	} else if version != 2 && version != 3 {
		r.Failf("GGUF version %d is not supported, only 2 and 3", version)
	}
	tensorCount, valueCount := r.Uint(8), r.Uint(8)
	for ; valueCount > 0 && r.Has(valueCount, 13); valueCount-- {
		key := r.String(8)
		if _, repeats := f.Metadata[key]; repeats {
			r.Failf("the metadata has %q twice", key)
		}
		if kind := r.Uint(4); kind == ggufArray && f.detail == inBrief {
			f.Metadata[key] = skimGGUFArray(r, r.Uint(4), r.Uint(8))
		} else {
			f.Metadata[key] = readGGUFValue(r, kind, 0)
		}
	}
	var tensors []ggufTensor
	for ; tensorCount > 0 && r.Has(tensorCount, 24); tensorCount-- {
		name := r.String(8)
		shape := readList(r, r.Uint(4), 8, func() int { return int(r.Uint(8)) })
		slices.Reverse(shape)
		tensors = append(tensors, ggufTensor{name, shape, r.Uint(4), r.Uint(8)})
	}
	alignment := 32
	if value, given := f.Metadata["general.alignment"]; given {
		if alignment, _ = value.(int); alignment <= 0 || alignment > 1<<30 || alignment&(alignment-1) != 0 {
			r.Failf("general.alignment is %s, which is not a power of two", brief(value, 1))
		}
	}
	if r.Err() != nil {
		return r.Err()
	}
	dataStart := (r.Offset() + int64(alignment) - 1) &^ int64(alignment-1)
	for _, t := range tensors {
		if t.offset%uint64(alignment) != 0 || t.offset > 1<<60 {
			return fmt.Errorf("tensor %q: its offset %d is impossible at an alignment of %d", t.name, t.offset, alignment)
		}
		a, err := t.array(b, dataStart+int64(t.offset))
		if err != nil {
			return inTensor(t.name, err)
		}
		f.Entries = append(f.Entries, Entry{t.name, a})
	}
	return nil
}

func readGGUFValue(r *scan.Reader, kind uint64, depth int) any {
	dtype, numeric := ggufNumbers[kind]
	switch {
	case numeric:
		return number(dtype, r.Uint(dtype.Size()))
	case kind == ggufString:
		return r.String(8)
	case kind != ggufArray:
		r.Failf("the metadata is damaged: a value of type %d at byte %d", kind, r.Offset())
	case depth == maxDepth:
		r.Failf("the metadata is nested over the limit of %d levels", maxDepth)
	default:
		return readGGUFArray(r, r.Uint(4), r.Uint(8), depth+1)
	}
	return nil
}

// readGGUFArray returns a typed slice where it can, since a vocabulary has some 100,000 entries.
func readGGUFArray(r *scan.Reader, kind, count uint64, depth int) any {
	dtype, numeric := ggufNumbers[kind]
	size := dtype.Size()
	switch {
	case kind == ggufString:
		return readList(r, count, 8, func() string { return r.String(8) })
	case !numeric:
		// Room for nested lists is not made ahead, since each level could claim the rest of the file.
		var lists []any
		for ; count > 0 && r.Has(count, 12); count-- {
			lists = append(lists, readGGUFValue(r, kind, depth))
		}
		return lists
	case dtype == graph.Bool:
		return readList(r, count, size, func() bool { return r.Uint(size) != 0 })
	case dtype == graph.Uint64:
		return readList(r, count, size, func() uint64 { return r.Uint(size) })
	case dtype.IsFloat():
		return readList(r, count, size, func() float64 { return dtype.Float(r.Uint(size)) })
	}
	return readList(r, count, size, func() int { return int(dtype.Int(r.Uint(size))) })
}

func skimGGUFArray(r *scan.Reader, kind, count uint64) excerpt {
	list := excerpt{count: int(count)}
	for ; count > 0 && r.Has(count, 1); count-- {
		if item := readGGUFValue(r, kind, 1); len(list.first) < briefItems {
			list.first = append(list.first, item)
		}
	}
	return list
}

// readList reads count values, each of at least minSize bytes.
func readList[T any](r *scan.Reader, count uint64, minSize int, read func() T) []T {
	if !r.Has(count, int64(minSize)) {
		return nil
	}
	list := make([]T, count)
	for i := range list {
		list[i] = read()
	}
	return list
}

func (t ggufTensor) array(b *blob, offset int64) (*Array, error) {
	if err := checkShape(t.shape); err != nil {
		return nil, err
	}
	if dtype, plain := ggufDTypes[t.kind]; plain {
		return view{dtype: dtype, shape: t.shape, offset: offset}.array(b)
	}
	q, known := ggml.Quants[t.kind]
	if !known {
		q.Name = fmt.Sprint("ggml type ", t.kind)
	}
	a := &Array{DType: graph.Float32, Shape: t.shape, Encoding: q.Name}
	if q.Decode == nil {
		return a, nil
	}
	last := len(t.shape) - 1
	if last < 0 || t.shape[last]%q.Values != 0 {
		return nil, fmt.Errorf("the rows of shape %v are not whole %s blocks of %d", t.shape, q.Name, q.Values)
	}
	shape := append(slices.Clone(t.shape[:last]), t.shape[last]/q.Values, q.Bytes)
	var err error
	a.Blocks, err = view{dtype: graph.Uint8, shape: shape, offset: offset}.array(b)
	a.Stream = func(w io.Writer) error { return b.convertTo(w, offset, a.Blocks.Bytes(), q.Bytes, dequantizer(q)) }
	return a, err
}

// dequantizer returns a function from blocks to the bytes of their values, which are valid until its next call.
func dequantizer(q ggml.Quant) func([]byte) []byte {
	var out []byte
	values := make([]float32, q.Values)
	return func(blocks []byte) []byte {
		out = out[:0]
		for block := range slices.Chunk(blocks, q.Bytes) {
			q.Decode(values, block)
			for _, v := range values {
				out = binary.LittleEndian.AppendUint32(out, math.Float32bits(v))
			}
		}
		return out
	}
}
