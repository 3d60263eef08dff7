package onnx

import (
	"bytes"
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// Strings returns a tensor of strings, in the form that a model takes and gives them: Uint8s with one more axis, which holds
// the bytes of a string and then zeros. Without a shape it is a vector. It panics if the shape has another number of elements.
func Strings(strings []string, shape ...int) *tensor.Tensor {
	if shape == nil {
		shape = []int{len(strings)}
	}
	return encoded(strings, shape)
}

func encoded(strings []string, shape []int) ten {
	width := 1
	for _, s := range strings {
		width = max(width, len(s))
	}
	data := make([]byte, len(strings)*width)
	for i, s := range strings {
		copy(data[i*width:], s)
	}
	return tensor.New(data, append(slices.Clip(shape), width)...)
}

// StringsOf returns, in row-major order, the strings of a tensor in the form of [Strings]. It panics if t has another form.
func StringsOf(t *tensor.Tensor) []string {
	if t.DType() != tensor.Uint8 || t.Rank() == 0 || t.Dim(-1) == 0 {
		panic(tensor.Errorf("onnx.StringsOf", "strings are uint8 with a last axis for their bytes, not %v %v", t.DType(), tensor.Shape(t.Shape())))
	}
	var strings []string
	for row := range slices.Chunk(t.AppendBytes(nil), t.Dim(-1)) {
		strings = append(strings, string(bytes.TrimRight(row, "\x00")))
	}
	return strings
}

// Inside a graph a string is a number of this type, so that it is moved, compared and looked up as any other.
const textType = tensor.Uint64

// texts numbers strings: first those of a model, and then for each run those of its inputs.
type texts struct {
	outer   *texts
	numbers map[string]int
	list    []string
	used    bool // the model has strings, or takes them
}

func (t *texts) first() int {
	if t.outer == nil {
		return 0
	}
	return len(t.outer.list)
}

func (t *texts) number(s string) int {
	for known := t; known != nil; known = known.outer {
		if i, ok := known.numbers[s]; ok {
			return i
		}
	}
	if t.numbers == nil {
		t.numbers = map[string]int{}
	}
	t.numbers[s], t.list = t.first()+len(t.list), append(t.list, s)
	return t.numbers[s]
}

func (t *texts) text(number int) string {
	if number < 0 || number >= t.first()+len(t.list) {
		fail("an output is declared as strings, but holds numbers")
	}
	if number < t.first() {
		return t.outer.list[number]
	}
	return t.list[number-t.first()]
}

// strings returns a vector of the model's own.
func (b *builder) strings(list []string) ten {
	b.texts.used = true
	return tensor.NewAs(textType, mapped(list, b.texts.number))
}
