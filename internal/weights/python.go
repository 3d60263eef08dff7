package weights

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/weights/pickle"
)

// This file knows the values of Python and NumPy that checkpoints hold beside their tensors.

const (
	orderedDict = "collections.OrderedDict"

	maxListedArray = 1 << 16 // elements of a NumPy array that metadata gives one by one
)

// builtin returns o as a plain container, if it is one that is pickled as a call with its contents.
func builtin(o *pickle.Object) *pickle.Object {
	contents, hasContents := pickle.At[*pickle.Object](o.Args, 0)
	if hasContents && strings.HasPrefix(string(o.Class), "torch.return_types.") {
		return contents
	}
	switch o.Class {
	case "builtins.set", "builtins.frozenset", "__builtin__.set", "__builtin__.frozenset", "torch.Size", "collections.Counter",
		"torch.jit._pickle.restore_type_tag", "torch.jit._pickle.build_tensorlist", "torch.jit._pickle.build_intlist":
		if hasContents {
			return contents
		}
	case "collections.defaultdict":
		return &pickle.Object{Class: pickle.Dict, Pairs: o.Pairs}
	case "copyreg._reconstructor", "copy_reg._reconstructor": // class, base class, the base's value
		if base, ok := pickle.At[*pickle.Object](o.Args, 2); ok {
			return &pickle.Object{Class: pickle.Unnamed, Items: base.Items, Pairs: base.Pairs, State: o.State}
		}
		return &pickle.Object{Class: pickle.Unnamed, State: o.State}
	case orderedDict:
		if hasContents { // Python 2 passes a list of pairs
			dict := &pickle.Object{Class: orderedDict}
			for _, item := range contents.Items {
				pair := pickle.Items(item)
				if len(pair) != 2 {
					return contents
				}
				dict.Pairs = append(dict.Pairs, pickle.Pair{Key: pair[0], Value: pair[1]})
			}
			return dict
		}
	}
	return o
}

// leaf returns o as one value of metadata, if it is one, and adds the bytes that this took to spent.
func leaf(o *pickle.Object, spent *int64) (any, bool) {
	if n, ok := numpyScalar(o); ok {
		return n, true
	}
	if o.Class == "numpy.core.multiarray._reconstruct" || o.Class == "numpy._core.multiarray._reconstruct" || lastName(o.Class) == "_frombuffer" {
		return numpyList(o, spent)
	}
	if data, ok := bytesOf(o); ok {
		*spent += int64(len(data))
		return data, true
	}
	switch {
	case o.State != nil || len(o.Pairs) > 0:
	case o.Class == pickle.List || o.Class == pickle.Tuple || o.Class == pickle.Set:
		*spent += 16 * int64(len(o.Items))
		return plainList(o.Items)
	case o.Class != pickle.Dict && o.Class != orderedDict && len(o.Items) == 0 && isShort(o.Args):
		text := fmt.Sprintf("%s(%s)", o.Class, reprAll(o.Args))
		*spent += int64(len(text))
		return text, true
	}
	return nil, false
}

func isObject(v any) bool {
	_, ok := v.(*pickle.Object)
	return ok
}

// plainList returns items as one value, if they are all numbers, strings and the like.
func plainList(items []any) (any, bool) {
	list := []any{}
	for _, item := range items {
		plain := true
		switch v := item.(type) {
		case pickle.Global:
			item = string(v)
		case *pickle.Object:
			item, plain = numpyScalar(v)
		case []byte: // which is an object in protocol 2, and should be named alike in all
			plain = false
		}
		if !plain {
			return nil, false
		}
		list = append(list, item)
	}
	return list, true
}

// isShort reports whether values are few, small and not objects.
func isShort(values []any) bool {
	return len(values) <= 32 && !slices.ContainsFunc(values, func(v any) bool {
		text, _ := v.(string)
		data, _ := v.([]byte)
		return isObject(v) || len(text)+len(data) > 1024
	})
}

// repr spells a value that is not an object much as Python does.
func repr(v any) string {
	switch v := v.(type) {
	case nil:
		return "None"
	case bool:
		return map[bool]string{true: "True", false: "False"}[v]
	case string:
		return "'" + v + "'"
	case []byte:
		return "b'" + strings.Trim(strconv.QuoteToASCII(string(v)), `"`) + "'"
	case float64:
		if size := math.Abs(v); size < 1e16 && v == math.Trunc(v) {
			return strconv.FormatFloat(v, 'f', 1, 64)
		} else if size < 1e16 && size >= 1e-4 {
			return strconv.FormatFloat(v, 'f', -1, 64)
		}
	}
	return fmt.Sprint(v)
}

func reprAll(values []any) string {
	texts := make([]string, len(values))
	for i, v := range values {
		texts[i] = repr(v)
	}
	return strings.Join(texts, ", ")
}

// bytesOf returns the bytes that v stands for. Protocol 2 has no opcode for them, and encodes a string instead.
func bytesOf(v any) ([]byte, bool) {
	o, _ := v.(*pickle.Object)
	if o != nil && lastName(o.Class) == "bytearray" && len(o.Args) > 0 {
		v = o.Args[0]
	}
	switch v := v.(type) {
	case []byte:
		return v, true
	case string: // of Python 2
		return []byte(v), true
	case *pickle.Object:
		if text, ok := pickle.At[string](v.Args, 0); ok && v.Class == "_codecs.encode" {
			data := make([]byte, 0, len(text))
			for _, r := range text {
				data = append(data, byte(r))
			}
			return data, true
		}
		return nil, lastName(v.Class) == "bytes" && len(v.Args) == 0
	}
	return nil, false
}

// numpyType reads a numpy.dtype into a view.
func numpyType(values []any, i int) (v view, ok bool) {
	o, ok := pickle.At[*pickle.Object](values, i)
	if !ok || o.Class != "numpy.dtype" {
		return v, false
	}
	code, _ := pickle.At[string](o.Args, 0)
	order, _ := pickle.At[string](pickle.Items(o.State), 1)
	v.bigEndian = order == ">"
	v.dtype, ok = dtypeNamed(code, numpyName)
	return v, ok
}

func numpyScalar(o *pickle.Object) (any, bool) {
	v, ok := numpyType(o.Args, 0)
	if !ok || lastName(o.Class) != "scalar" || len(o.Args) != 2 || storedLength(o.Args[1]) > 16 {
		return nil, false
	}
	data, _ := bytesOf(o.Args[1])
	if values, err := numbers(v, data); err == nil {
		return values[0], true
	}
	return nil, false
}

// storedLength is the size of what bytesOf would copy.
func storedLength(v any) int {
	for range 3 {
		if o, ok := v.(*pickle.Object); ok && len(o.Args) > 0 {
			v = o.Args[0]
		}
	}
	text, _ := v.(string)
	return len(text)
}

// numpyParts reads the state (version, shape, dtype, is column-major, data) of an array, or the
// arguments (data, dtype, shape, order) that protocol 5 has instead.
func numpyParts(o *pickle.Object) (v view, data any, ok bool) {
	state := pickle.Items(o.State)
	if len(o.Args) == 4 {
		order, _ := pickle.At[string](o.Args, 3)
		state = []any{1, o.Args[2], o.Args[1], order == "F", o.Args[0]}
	}
	v, typed := numpyType(state, 2)
	if v.shape, ok = intsAt(state, 1); !ok || !typed || len(state) != 5 || checkShape(v.shape) != nil {
		return v, nil, false
	}
	if fortran, _ := pickle.At[bool](state, 3); fortran {
		v.strides = columnMajor(v.shape)
	}
	return v, state[4], true
}

// numpyList returns the elements of an array in row-major order, or a description if they are many.
// It declines an array of objects, which may hold tensors.
func numpyList(o *pickle.Object, spent *int64) (any, bool) {
	v, stored, ok := numpyParts(o)
	if !ok {
		return nil, false
	}
	if graph.Count(v.shape) > maxListedArray {
		return fmt.Sprintf("numpy.ndarray of %v, shape %v", v.dtype, v.shape), true
	}
	data, _ := bytesOf(stored)
	values, err := numbers(v, data)
	*spent += int64(len(data) + 24*len(values))
	return values, err == nil
}

func numbers(v view, data []byte) ([]any, error) {
	a, err := v.inMemory(data)
	if err != nil {
		return nil, err
	}
	elements := make([]byte, a.Bytes())
	err = a.Fill(elements)
	values := make([]any, graph.Count(v.shape))
	for i := range values {
		values[i] = number(v.dtype, v.dtype.Get(elements, i))
	}
	return values, err
}

func (v view) inMemory(data []byte) (*Array, error) {
	return v.array(plainBlob(bytes.NewReader(data), 0, int64(len(data))))
}
