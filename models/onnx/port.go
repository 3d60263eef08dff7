package onnx

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/onnx/internal/format"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A Port is an input or an output, as the file declares it.
type Port struct {
	Name  string
	DType tensor.DType
	Shape []int    // -1 for a size that is open; nil if even the rank is
	Axes  []string // the name of each open size, where it has one

	Text     bool // it holds [Strings], whose bytes are not an axis of Shape
	Sequence bool // its tensors are Name.0, Name.1 and so on
	Optional bool

	Labels []string // of the columns, for the matrix that stands for the maps of a ZipMap

	untyped bool
}

// String describes p: "input_ids int64 (batch, length)".
func (p Port) String() string {
	kind, axes := p.DType.String(), make([]string, len(p.Shape))
	if p.Text {
		kind = "string"
	}
	for i, size := range p.Shape {
		if axes[i] = strconv.Itoa(size); size < 0 {
			axes[i] = cmp.Or(p.Axes[i], "?")
		}
	}
	if p.Shape == nil {
		axes = []string{"..."}
	}
	return fmt.Sprintf("%s %s (%s)", p.Name, kind, strings.Join(axes, ", "))
}

// portOf refuses what has no form as tensors. The maps of a ZipMap have that of the matrix from which it made them.
func portOf(stored *format.Port, isInput bool) Port {
	p, t := Port{Name: stored.Name}, cmp.Or(stored.Type, new(format.Type))
	inside := func(c *format.Container) *format.Type { return cmp.Or(c.Of, new(format.Type)) }
	if p.Optional = t.Optional != nil; p.Optional {
		t = inside(t.Optional)
	}
	if p.Sequence = t.Sequence != nil; p.Sequence {
		t = inside(t.Sequence)
	}
	switch {
	case t.Map != nil && p.Sequence && !isInput:
		return Port{Name: p.Name, DType: tensor.Float32, Shape: []int{-1, -1}, Axes: []string{"", ""}}
	case t.Map != nil, t.Sequence != nil, t.Optional != nil:
		refuse("a map or a nested sequence as %q", p.Name)
	case t.Tensor == nil || t.Tensor.Element == 0:
		p.untyped = true
		return p
	}
	var ok bool
	if p.DType, ok = t.Tensor.Element.DType(); t.Tensor.Element == format.String {
		p.DType, p.Text = tensor.Uint8, true
	} else if !ok {
		refuse("the type %v", t.Tensor.Element)
	}
	if t.Tensor.Shape != nil {
		p.Axes = mapped(t.Tensor.Shape.Axes, func(a *format.Axis) string { return a.Name })
		p.Shape = mapped(t.Tensor.Shape.Axes, func(a *format.Axis) int { return int(max(*cmp.Or(a.Size, new(int64(-1))), -1)) })
	}
	return p
}

// take removes the tensors of p from inputs, and returns their value.
func (p Port) take(inputs state.Dict, device string, known *texts) value {
	one := func(name string) value {
		t := inputs[name]
		delete(inputs, name)
		return of(p.checked(name, t, known).To(device))
	}
	switch {
	case p.Sequence:
		v := sequenceOf()
		for inputs[p.item(len(v.items))] != nil {
			v.items = append(v.items, one(p.item(len(v.items))))
		}
		if v.items != nil || !p.Optional {
			return v
		}
	case inputs[p.Name] != nil:
		return one(p.Name)
	case !p.Optional:
		fail("the input %v is missing", p)
	}
	return value{}
}

func (p Port) item(i int) string { return p.Name + "." + strconv.Itoa(i) }

// checked returns an input as the graph has it, if it is as declared.
func (p Port) checked(name string, t ten, known *texts) ten {
	shape := t.Shape()
	if p.Text && len(shape) > 0 {
		shape = shape[:len(shape)-1]
	}
	fits := p.Shape == nil || slices.EqualFunc(p.Shape, shape, func(want, size int) bool { return want < 0 || want == size })
	if !p.untyped && (!fits || t.DType() != p.DType) {
		fail("the input %s is %v %v, but the model takes %v", name, t.DType(), tensor.Shape(t.Shape()), p)
	}
	if p.Text {
		return tensor.NewAs(textType, mapped(StringsOf(t), known.number)).Reshape(shape...)
	}
	return t
}

// put adds the tensors of an output.
func (p Port) put(outputs state.Dict, v value, device string, known *texts) {
	one := func(v value) ten {
		t := v.on(device)
		if p.Text {
			return encoded(mapped(t.Ints(), known.text), t.Shape()).To(device)
		}
		return t.Reshape(t.Shape()...) // a handle of its own, which the caller may assign to
	}
	for i, item := range v.items {
		outputs[p.item(i)] = one(item)
	}
	if v.present() && !v.sequence {
		outputs[p.Name] = one(v)
	}
}
