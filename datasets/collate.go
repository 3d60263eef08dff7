package datasets

import (
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// Collate has fn join the samples of a [Dataset] or a [Stream] into each batch, in place of [DefaultCollate]. The workers call it,
// several at once. Under [Among] it gets no samples if this rank's share of a small batch is empty.
func Collate(fn func(samples []Record) (Record, error)) BatchOption {
	if fn == nil {
		panic(tensor.Errorf("Collate", "the function is nil"))
	}
	return ofRecords("Collate", func(b *batching) { b.collate = fn })
}

// Pad lets the lists or tensors under a key differ in size. Each axis is filled up at its end with a number, to the longest of
// the batch, or of this rank's share. The batch gains KEY_lengths: the Int64 size of each sample's first axis.
// The key of a struct's field is a path, such as objects.box.
func Pad(key string, value any) BatchOption {
	if !isNumeric(value) || isTensor(value) || kindOf(value) != "a single value" {
		panic(tensor.Errorf("Pad", "the value is a number, not a %T", value))
	}
	return ofRecords("Pad", func(b *batching) {
		if b.pads == nil {
			b.pads = map[string]any{}
		}
		b.pads[key] = value
	})
}

// DefaultCollate joins samples key by key. Tensors, numbers, bools and lists of those are stacked along a new first axis, with the
// types of tensor.New. Strings become a []string, structs a Record, and anything else, such as []byte or only nulls, a []any.
// It is an error if shapes differ, if some samples lack a value that others have, or if a tensor requires gradients.
func DefaultCollate(samples []Record) (Record, error) {
	return collation{name: func(i int) string { return fmt.Sprintf("sample %d of the batch", i) }}.batch(samples)
}

// A collation is the default way to join samples.
type collation struct {
	pads  map[string]any // that are yet to be applied
	empty bool           // whether to give no rows, but only their form
	name  func(sample int) string
}

func (c collation) batch(samples []Record) (Record, error) {
	c.pads = maps.Clone(c.pads)
	batch, err := c.record("", samples)
	if err == nil && len(c.pads) > 0 {
		err = fmt.Errorf("%s: it has no numbers to pad under %q", c.name(0), slices.Sorted(maps.Keys(c.pads)))
	}
	return batch, err
}

func (c collation) record(prefix string, samples []Record) (Record, error) {
	keys, batch := Record{}, Record{}
	for _, s := range samples {
		maps.Copy(keys, s)
	}
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		values := make([]any, len(samples))
		for i, s := range samples {
			if t, ok := s[key].(*tensor.Tensor); !ok || t != nil {
				values[i] = s[key]
			}
		}
		var lengths any
		var err error
		if batch[key], lengths, err = c.column(prefix+key, values); err != nil {
			return nil, err
		}
		if _, taken := keys[key+"_lengths"]; lengths != nil && taken {
			return nil, fmt.Errorf("%s: it has a key %q, where Pad puts the lengths", c.name(0), prefix+key+"_lengths")
		} else if lengths != nil {
			batch[key+"_lengths"] = lengths
		}
	}
	return batch, nil
}

// column joins the values under one key. If they are padded, it also returns their lengths.
func (c collation) column(key string, values []any) (joined, lengths any, err error) {
	rows := len(values)
	if c.empty {
		rows = 0
	}
	first := slices.IndexFunc(values, func(v any) bool { return v != nil })
	if gap := slices.IndexFunc(values, func(v any) bool { return v == nil }); first >= 0 && gap >= 0 {
		return nil, nil, fmt.Errorf("%s: %q is missing or null, but not in %s; fill it in or delete it with Transform", c.name(gap), key, c.name(first))
	}
	_, padded := c.pads[key]
	if first >= 0 && padded || slices.ContainsFunc(values, isNumeric) {
		b, sizes, err := c.stack(key, values)
		if err != nil {
			return nil, nil, err
		}
		if b.shape[0] = rows; padded {
			lengths = tensor.New(sizes[:rows], rows)
		}
		return b.tensor(), lengths, nil
	}
	if texts, ok := each(values, as[string]); ok {
		return texts[:rows], nil, nil
	} else if records, ok := each(values, asRecord); ok {
		joined, err = c.record(key+".", records)
		return joined, nil, err
	}
	return values[:rows], nil, nil
}

func each[T any](values []any, convert func(any) (T, bool)) ([]T, bool) {
	converted := make([]T, len(values))
	for i, v := range values {
		var ok bool
		if converted[i], ok = convert(v); !ok {
			return nil, false
		}
	}
	return converted, true
}

func isTensor(v any) bool {
	_, ok := v.(*tensor.Tensor)
	return ok
}

// isNumeric reports whether v is a tensor, a number or a bool, or has one in its lists. Bytes stand for a file, and do not count.
func isNumeric(v any) bool {
	switch v := v.(type) {
	case nil, []byte, [][]byte:
		return false
	case *tensor.Tensor:
		return true
	case []any:
		return slices.ContainsFunc(v, func(v any) bool { return !isTensor(v) && isNumeric(v) })
	}
	t := reflect.TypeOf(v)
	for t.Kind() == reflect.Slice || t.Kind() == reflect.Array {
		t = t.Elem()
	}
	return t.Kind() >= reflect.Bool && t.Kind() <= reflect.Float64
}

// stack lays values side by side on the host, so that no kernel is compiled for a batch. It also returns the size of each one's first axis.
func (c collation) stack(key string, values []any) (b *block, sizes []int, err error) {
	pad, padded := c.pads[key]
	if delete(c.pads, key); !padded && !slices.ContainsFunc(values, isTensor) {
		if tensor.Try(func() { b = blockOf(tensor.New(values)) }) == nil {
			return b, nil, nil
		} // otherwise find the sample that is to blame
	}
	parts, err := c.parts(key, values, isFraction(pad))
	if err != nil {
		return nil, nil, err
	}
	model := max(slices.IndexFunc(parts, func(p *block) bool { return len(p.data) > 0 }), 0) // an empty list has no type
	shape := slices.Clone(parts[model].shape)
	for i, p := range parts {
		if !isTensor(values[i]) && padded && slices.Equal(p.shape, []int{0}) && len(shape) > 0 {
			p.dtype, p.shape = parts[model].dtype, make([]int, len(shape))
		}
		switch differs := len(p.shape) != len(shape) || !padded && !slices.Equal(p.shape, shape); {
		case padded && len(p.shape) == 0:
			return nil, nil, fmt.Errorf("%s: %q is one number, which cannot be padded", c.name(i), key)
		case differs:
			return nil, nil, fmt.Errorf("%s: %q has the shape %s, but %s in %s; make them alike, or give the option Pad",
				c.name(i), key, tensor.Shape(p.shape), tensor.Shape(parts[model].shape), c.name(model))
		case p.dtype != parts[model].dtype:
			return nil, nil, fmt.Errorf("%s: %q is %v, but %v in %s", c.name(i), key, p.dtype, parts[model].dtype, c.name(model))
		case padded:
			sizes = append(sizes, p.shape[0])
		}
		for axis, n := range p.shape {
			shape[axis] = max(shape[axis], n)
		}
	}
	b = &block{dtype: parts[model].dtype, shape: append([]int{len(parts)}, shape...), device: parts[model].device}
	element := make([]byte, b.dtype.Size())
	if padded {
		if isFraction(pad) && !b.dtype.IsFloat() {
			return nil, nil, fmt.Errorf("%s: %q is %v, which cannot be padded with %v", c.name(model), key, b.dtype, pad)
		}
		element = tensor.NewAs(b.dtype, pad).AppendBytes(nil)
	}
	b.data = slices.Repeat(element, tensor.Shape(b.shape).Size())
	for i, p := range parts {
		size := len(b.data) / len(parts)
		copyCorner(b.data[i*size:][:size], shape, p.data, p.shape)
	}
	return b, sizes, nil
}

// isFraction reports whether v is a float that no integer equals.
func isFraction(v any) bool {
	x := reflect.ValueOf(v)
	return x.CanFloat() && math.Mod(x.Float(), 1) != 0
}

// parts reads each value. Go's whole numbers become fractions if others or the padding are, as JSON may write 1 for 1.0.
func (c collation) parts(key string, values []any, fractions bool) ([]*block, error) {
	parts := make([]*block, len(values))
	for i, v := range values {
		t, given := v.(*tensor.Tensor)
		if given && t.RequiresGrad() {
			return nil, fmt.Errorf("%s: %q requires gradients, but none passes through a batch; Detach it", c.name(i), key)
		}
		err := tensor.Try(func() {
			if !given {
				t = tensor.New(v)
			}
			parts[i] = blockOf(t)
		})
		if err != nil {
			return nil, fmt.Errorf("%s: %q makes no tensor: %w", c.name(i), key, err)
		}
		fractions = fractions || parts[i].dtype == tensor.Float32 && len(parts[i].data) > 0
	}
	for i, v := range values {
		if fractions && !isTensor(v) && parts[i].dtype == tensor.Int64 {
			parts[i] = blockOf(tensor.NewAs(tensor.Float32, v))
		}
	}
	return parts, nil
}

func blockOf(t *tensor.Tensor) *block {
	return &block{dtype: t.DType(), shape: t.Shape(), device: t.Device(), data: t.AppendBytes(nil)}
}

// copyCorner copies an array to the start of each axis of one that is no smaller.
func copyCorner(dst []byte, dstShape []int, src []byte, srcShape []int) {
	if len(src) == 0 || len(srcShape) == 0 || slices.Equal(dstShape[1:], srcShape[1:]) {
		copy(dst, src)
		return
	}
	dstRow, srcRow := len(dst)/dstShape[0], len(src)/srcShape[0]
	for i := range srcShape[0] {
		copyCorner(dst[i*dstRow:][:dstRow], dstShape[1:], src[i*srcRow:][:srcRow], srcShape[1:])
	}
}
