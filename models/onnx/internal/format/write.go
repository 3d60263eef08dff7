package format

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"reflect"

	"google.golang.org/protobuf/encoding/protowire"
)

// Write writes m as a file. It writes nothing if that would have more than [MaxBytes].
func Write(w io.Writer, m *Model) error {
	e := encode(reflect.ValueOf(m).Elem())
	if e.size() > MaxBytes {
		return fmt.Errorf("the model takes %d bytes, and an ONNX file has less than 2 GiB", e.size())
	}
	_, err := io.Copy(w, io.MultiReader(append(e.parts, bytes.NewReader(e.tail))...))
	return err
}

// An encoding is the bytes of a message: those of some readers, and then a tail.
type encoding struct {
	parts     []io.Reader
	partBytes int64
	tail      []byte
}

func (e *encoding) size() int64 { return e.partBytes + int64(len(e.tail)) }

func encode(m reflect.Value) *encoding {
	e := new(encoding)
	for field, v := range m.Fields() {
		if !v.IsZero() {
			e.field(numberOf(field), v)
		}
	}
	return e
}

func (e *encoding) field(number protowire.Number, v reflect.Value) {
	switch {
	case v.Type() == rawType:
		raw := v.Interface().(*io.SectionReader)
		e.nest(number, &encoding{parts: []io.Reader{io.NewSectionReader(raw, 0, raw.Size())}, partBytes: raw.Size()})
	case v.Kind() == reflect.Pointer:
		e.field(number, v.Elem())
	case v.Kind() == reflect.Struct:
		e.nest(number, encode(v))
	case v.Kind() == reflect.String:
		e.nest(number, &encoding{tail: []byte(v.String())})
	case v.Kind() == reflect.Slice:
		for i := range v.Len() {
			e.field(number, v.Index(i))
		}
	default:
		e.tail = appendNumber(protowire.AppendTag(e.tail, number, wireType(v.Kind())), v)
	}
}

func appendNumber(b []byte, v reflect.Value) []byte {
	switch v.Kind() {
	case reflect.Float32:
		return protowire.AppendFixed32(b, math.Float32bits(float32(v.Float())))
	case reflect.Float64:
		return protowire.AppendFixed64(b, math.Float64bits(v.Float()))
	case reflect.Bool:
		return protowire.AppendVarint(b, protowire.EncodeBool(v.Bool()))
	case reflect.Uint64:
		return protowire.AppendVarint(b, v.Uint())
	}
	return protowire.AppendVarint(b, uint64(v.Int()))
}

// nest adds a field that holds inner.
func (e *encoding) nest(number protowire.Number, inner *encoding) {
	e.tail = protowire.AppendVarint(protowire.AppendTag(e.tail, number, protowire.BytesType), uint64(inner.size()))
	if inner.parts != nil {
		e.parts = append(append(e.parts, bytes.NewReader(e.tail)), inner.parts...)
		e.partBytes, e.tail = e.size()+inner.partBytes, nil
	}
	e.tail = append(e.tail, inner.tail...)
}
