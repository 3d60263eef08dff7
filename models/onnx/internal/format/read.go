package format

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"reflect"
	"strconv"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
)

// The limits of a file. The first is that of Protocol Buffers.
const (
	MaxBytes   = math.MaxInt32
	maxDepth   = 100
	maxObjects = 1 << 22 // messages in lists
	maxNumbers = 1 << 27 // and strings, in lists
)

const (
	windowBytes = 32 << 10
	smallBytes  = 1 << 10 // of raw data that is read at once
)

var errTruncated = errors.New("a field runs past its end, as in a file that was cut short")

// Read parses a file of the given size. The Raw of a large tensor goes on reading from it.
func Read(file io.ReaderAt, size int64) (*Model, error) {
	if size > MaxBytes {
		return nil, fmt.Errorf("it has %d bytes, and an ONNX file has less than 2 GiB: larger weights lie in files beside it", size)
	}
	r, m := &reader{file: file, size: size}, new(Model)
	err := r.message(reflect.ValueOf(m).Elem(), size, 0)
	switch {
	case bytes.HasPrefix(r.window, []byte("version https://git-lfs")):
		return nil, errors.New("it is a pointer of Git LFS, and not the model; run `git lfs pull`")
	case err != nil:
		return nil, fmt.Errorf("it is damaged, or not an ONNX file: at byte %d: %w", r.at, err)
	case m.Graph == nil:
		return nil, errors.New("it is not an ONNX file: it has no graph")
	}
	return m, nil
}

// numberOf returns the number that a field has on the wire.
func numberOf(f reflect.StructField) protowire.Number {
	n, _ := strconv.ParseInt(f.Tag.Get("wire"), 10, 32) // the tags are ours
	return protowire.Number(n)
}

var layouts sync.Map

// layoutOf returns the places of a message's fields, by their numbers.
func layoutOf(t reflect.Type) map[protowire.Number]int {
	if known, ok := layouts.Load(t); ok {
		return known.(map[protowire.Number]int)
	}
	layout := map[protowire.Number]int{}
	for i := range t.NumField() {
		layout[numberOf(t.Field(i))] = i
	}
	layouts.Store(t, layout)
	return layout
}

// wireType returns how a value of a kind is encoded.
func wireType(kind reflect.Kind) protowire.Type {
	switch kind {
	case reflect.Float32:
		return protowire.Fixed32Type
	case reflect.Float64:
		return protowire.Fixed64Type
	case reflect.Bool, reflect.Int32, reflect.Int64, reflect.Uint64:
		return protowire.VarintType
	}
	return protowire.BytesType
}

var rawType = reflect.TypeFor[*io.SectionReader]()

// A reader goes through a file with a window, so that what it skips is never read.
type reader struct {
	file             io.ReaderAt
	size, at         int64
	window           []byte
	windowAt         int64
	objects, numbers int
}

// peek returns the next n bytes, which the file must have.
func (r *reader) peek(n int64) ([]byte, error) {
	if r.at+n > r.windowAt+int64(len(r.window)) {
		want := min(max(n, windowBytes), r.size-r.at)
		if int64(cap(r.window)) < want {
			r.window = make([]byte, want)
		}
		r.window, r.windowAt = r.window[:want], r.at
		if got, err := r.file.ReadAt(r.window, r.at); got < len(r.window) {
			return nil, err
		}
	}
	return r.window[r.at-r.windowAt:][:n], nil
}

// number reads a number that ends by end. For BytesType that is the count of the bytes that follow.
func (r *reader) number(typ protowire.Type, end int64) (bits uint64, err error) {
	next, err := r.peek(min(10, end-r.at))
	if err != nil {
		return 0, err
	}
	var n int
	switch typ {
	case protowire.VarintType, protowire.BytesType:
		bits, n = protowire.ConsumeVarint(next)
	case protowire.Fixed64Type:
		bits, n = protowire.ConsumeFixed64(next)
	case protowire.Fixed32Type:
		var narrow uint32
		narrow, n = protowire.ConsumeFixed32(next)
		bits = uint64(narrow)
	default:
		return 0, errors.New("a field has an encoding that ONNX does not use")
	}
	if n < 0 || typ == protowire.BytesType && bits > uint64(end-r.at-int64(n)) {
		return 0, errTruncated
	}
	r.at += int64(n)
	return bits, nil
}

func (r *reader) message(m reflect.Value, end int64, depth int) error {
	if depth > maxDepth {
		return fmt.Errorf("messages are nested more than %d deep", maxDepth)
	}
	layout := layoutOf(m.Type())
	for r.at < end {
		tag, err := r.number(protowire.VarintType, end)
		if err != nil {
			return err
		}
		number, typ := protowire.DecodeTag(tag)
		if !number.IsValid() {
			return errors.New("a field has no valid number")
		}
		bits, err := r.number(typ, end)
		if i, known := layout[number]; known && err == nil {
			err = r.field(m.Field(i), typ, bits, depth)
		} else if typ == protowire.BytesType {
			r.at += int64(bits)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// field sets v, or adds to it if it is a list. bits is what [reader.number] has read of it.
func (r *reader) field(v reflect.Value, typ protowire.Type, bits uint64, depth int) error {
	switch {
	case v.Kind() == reflect.Slice:
		return r.list(v, typ, bits, depth)
	case v.Kind() == reflect.Pointer && v.Type() != rawType:
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		return r.field(v.Elem(), typ, bits, depth)
	case typ != wireType(v.Kind()):
		return fmt.Errorf("a field is not encoded as a %v is", v.Type())
	case v.Kind() == reflect.Struct:
		return r.message(v, r.at+int64(bits), depth+1)
	case typ == protowire.BytesType:
		return r.bytes(v, int64(bits))
	case v.CanInt():
		v.SetInt(int64(bits))
	case v.CanUint():
		v.SetUint(bits)
	case v.Kind() == reflect.Bool:
		v.SetBool(bits != 0)
	case v.Kind() == reflect.Float32:
		v.SetFloat(float64(math.Float32frombits(uint32(bits))))
	default:
		v.SetFloat(math.Float64frombits(bits))
	}
	return nil
}

func (r *reader) list(v reflect.Value, typ protowire.Type, bits uint64, depth int) (err error) {
	own := wireType(v.Type().Elem().Kind())
	if typ == protowire.BytesType && own != typ { // numbers, packed
		for end := r.at + int64(bits); r.at < end && err == nil; {
			if bits, err = r.number(own, end); err == nil {
				err = r.list(v, own, bits, depth)
			}
		}
		return err
	}
	if v.Type().Elem().Kind() == reflect.Pointer {
		r.objects++
	} else {
		r.numbers++
	}
	if r.objects > maxObjects || r.numbers > maxNumbers {
		return fmt.Errorf("its lists hold more than %d objects, or %d numbers and strings", maxObjects, maxNumbers)
	}
	v.Grow(1)
	v.SetLen(v.Len() + 1)
	return r.field(v.Index(v.Len()-1), typ, bits, depth)
}

// bytes sets a string or raw data.
func (r *reader) bytes(v reflect.Value, n int64) error {
	defer func() { r.at += n }()
	if v.Type() == rawType && n > smallBytes {
		v.Set(reflect.ValueOf(io.NewSectionReader(r.file, r.at, n)))
		return nil
	}
	data, err := r.peek(n)
	if v.Type() == rawType {
		v.Set(reflect.ValueOf(rawOf(bytes.Clone(data))))
	} else {
		v.SetString(string(data))
	}
	return err
}

func rawOf(data []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
}
