package datasets

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// A Record is the named values of a sample, or of a batch. Its methods panic with a *tensor.Error if a value is
// missing, null or of another kind.
//
// A value from a file is nil, a bool, an int, a float64, a string, a list, or a map[string]any for a struct. A list is an
// []int, []float64, []float32, []bool or []string if its elements allow, and otherwise []any. A whole number from 2⁶³ on is a uint64.
// Parquet also gives float32, []byte, time.Time, time.Duration for a time of day, and a list of structs with key and value for a map.
type Record map[string]any

// get returns the value under a key, if convert takes it.
func get[T any](op string, r Record, key, kind string, convert func(any) (T, bool)) T {
	v, found := r[key]
	result, ok := convert(v)
	switch {
	case r == nil:
		panic(tensor.Errorf(op, "the record is nil; check the error that came with it"))
	case !found:
		panic(tensor.Errorf(op, "there is no %q among %q", key, slices.Sorted(maps.Keys(r))))
	case v == nil:
		panic(tensor.Errorf(op, "%q is null", key))
	case !ok:
		panic(tensor.Errorf(op, "%q is a %T, not %s", key, v, kind))
	}
	return result
}

func as[T any](v any) (T, bool) {
	t, ok := v.(T)
	return t, ok
}

func asRecord(v any) (Record, bool) {
	if fields, ok := v.(map[string]any); ok {
		return fields, true
	}
	return as[Record](v)
}

// asList also takes an empty list, whose elements have no type.
func asList[T any](v any) ([]T, bool) {
	if list, ok := v.([]any); ok && len(list) == 0 {
		return nil, true
	}
	return as[[]T](v)
}

// Tensor returns a tensor, or numbers as tensor.New takes them.
func (r Record) Tensor(key string) *tensor.Tensor {
	return get("Tensor", r, key, "a tensor or numbers", func(v any) (*tensor.Tensor, bool) {
		if list, _ := v.([]any); isNumeric(v) && !isTensor(v) || list != nil && len(list) == 0 {
			return tensor.New(v), true
		}
		return as[*tensor.Tensor](v)
	})
}

// Int returns an int.
func (r Record) Int(key string) int { return get("Int", r, key, "an int", as[int]) }

// Ints returns a list of ints, such as tokens.
func (r Record) Ints(key string) []int { return get("Ints", r, key, "a list of ints", asList[int]) }

// Float returns any number.
func (r Record) Float(key string) float64 {
	return get("Float", r, key, "a number", func(v any) (float64, bool) {
		if x := reflect.ValueOf(v); x.CanFloat() || x.CanInt() || x.CanUint() {
			return x.Convert(reflect.TypeFor[float64]()).Float(), true
		}
		return 0, false
	})
}

// Text returns a string.
func (r Record) Text(key string) string { return get("Text", r, key, "a string", as[string]) }

// Texts returns a list of strings, such as those of a batch.
func (r Record) Texts(key string) []string {
	return get("Texts", r, key, "a list of strings", asList[string])
}

// Record returns the fields of a struct.
func (r Record) Record(key string) Record { return get("Record", r, key, "a struct", asRecord) }

// Bytes returns a []byte, or the file in an image or audio column of the Hugging Face hub, which is a struct of bytes and path.
func (r Record) Bytes(key string) []byte {
	return get("Bytes", r, key, "bytes", func(v any) ([]byte, bool) {
		if file, ok := asRecord(v); ok {
			if v = file["bytes"]; v == nil && file["path"] != nil {
				panic(tensor.Errorf("Bytes", "%q does not hold its file, but only the path %q", key, file["path"]))
			}
		}
		return as[[]byte](v)
	})
}

// Image is [DecodeImage] of [Record.Bytes], and returns any failure as an error. It takes the options Size and Gray.
func (r Record) Image(key string, opts ...Option) (*tensor.Tensor, error) {
	s := settingsFor("Image", opts, "Size", "Gray")
	var file []byte
	if err := tensor.Try(func() { file = r.Bytes(key) }); err != nil {
		return nil, err
	}
	return s.imageTensor(s.decodeImage(fmt.Sprintf("%q", key), file))
}
