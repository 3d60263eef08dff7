package export

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	"github.com/tinyrepl/tinyrepl/models/onnx/internal/format"
	"github.com/tinyrepl/tinyrepl/tensor"
)

const opset, irVersion = 20, 9

// A translator writes the nodes of a program as ONNX's.
type translator struct {
	*program
	*writer
	one     *size
	values  map[*node]value
	lengths map[*size]string
	loops   map[*node]map[[2]int]string // the names of the results of each, by their ints
	weights map[weightKey]string
	lacking map[string]bool
}

// A weightKey is some data, and 0 or one more than the quantization of its blocks.
type weightKey struct {
	data         *graph.Node
	quantization int
}

func translate(p *program) *format.Model {
	inputs := mapped(p.inputs, func(in input) string { return in.name })
	t := &translator{
		program: p, writer: newWriter(slices.Concat(inputs, p.names)), one: p.fixed(1), values: map[*node]value{}, lengths: map[*size]string{},
		loops: map[*node]map[[2]int]string{}, weights: map[weightKey]string{}, lacking: map[string]bool{},
	}
	g := &format.Graph{Name: "main"}
	for i, in := range p.inputs {
		g.Inputs = append(g.Inputs, t.port(in.name, in.example.DType, mapped(in.example.Shape, p.fixed)))
		for _, a := range p.axes {
			for _, at := range a.places {
				if at.input == i {
					g.Inputs[i].Type.Tensor.Shape.Axes[at.axis] = &format.Axis{Name: a.name}
				}
			}
		}
	}
	smallest := slices.MinFunc(p.outputs, func(a, b *node) int { return graph.Count(a.shape) - graph.Count(b.shape) })
	for i, n := range p.outputs {
		y := t.exact(n).name
		if n == smallest { // which may need no input
			y = t.after(t.sizesChecked(), y, n.dtype)
		}
		g.Outputs = append(g.Outputs, t.port(t.copy(t.cast(y, carrier(n.dtype), n.dtype), p.names[i]), n.dtype, n.dims))
	}
	if len(t.lacking) > 0 {
		fail("ONNX has no form of %s", strings.Join(slices.Sorted(maps.Keys(t.lacking)), ", "))
	}
	t.finish(g)
	return &format.Model{IRVersion: irVersion, Producer: "tinyrepl", Graph: g, Opsets: []*format.Opset{{Version: opset}}}
}

func (t *translator) port(name string, dtype graph.DType, dims []*size) *format.Port {
	shape := &format.Shape{Axes: mapped(dims, func(s *size) *format.Axis {
		if s.isFixed() {
			return &format.Axis{Size: new(int64(s.n))}
		}
		return &format.Axis{Name: s.text(t.axes)}
	})}
	return &format.Port{Name: name, Type: &format.Type{Tensor: &format.TensorType{Element: elementOf(dtype), Shape: shape}}}
}

// lack notes something that cannot be translated, so that the error can list it all.
func (t *translator) lack(format string, args ...any) string {
	t.lacking[fmt.Sprintf(format, args...)] = true
	return ""
}

// carrier returns the type that holds the values of another within the graph, since ONNX Runtime has few kernels for the others.
func carrier(d graph.DType) graph.DType {
	switch {
	case d.IsSmallFloat():
		return graph.Float32
	case d == graph.Uint32, d == graph.Uint64:
		return graph.Int64
	case d.IsInt() && d.Size() < 4:
		return graph.Int32
	}
	return d
}

// narrowed rounds or wraps a carried value as its own type would.
func (t *translator) narrowed(x string, d graph.DType) string {
	if d == graph.Uint64 {
		return x
	}
	return t.cast(t.cast(x, carrier(d), d), d, carrier(d))
}

// loose returns a value that broadcasts to that of n.
func (t *translator) loose(n *node) value {
	if slices.Contains(n.dims, t.fixed(0)) { // on which some of ONNX Runtime's kernels fail
		return t.expanded(value{name: t.scalar(carrier(n.dtype), 0)}, n.dims)
	}
	v, known := t.values[n]
	if !known {
		if v, known = t.recognized(n); !known {
			v = t.primitive(n)
		}
		t.values[n] = v
	}
	return v
}

func (t *translator) exact(n *node) value { return t.expanded(t.loose(n), n.dims) }

func (t *translator) primitive(n *node) value {
	if translate := translations[n.op]; translate != nil {
		return translate(t, n)
	}
	if n.op.IsElementwise() {
		return t.elementwise(n)
	}
	return value{name: t.lack("%v", n.op), dims: n.dims}
}

var translations map[graph.Op]func(*translator, *node) value

func init() {
	translations = map[graph.Op]func(*translator, *node) value{
		graph.Input: (*translator).input, graph.Data: (*translator).data, graph.Const: (*translator).constant, graph.Iota: (*translator).iota,
		graph.Assert: (*translator).assert, graph.Host: (*translator).host, graph.Alias: (*translator).interpolate,

		graph.Reshape: (*translator).reshape, graph.Permute: (*translator).permute, graph.Expand: (*translator).expand,
		graph.Slice: (*translator).slice, graph.Pad: (*translator).pad, graph.Window: (*translator).window, graph.Concat: (*translator).concat,
		graph.Gather: (*translator).gather, graph.Scatter: (*translator).scatter,

		graph.Reduce: (*translator).reduce, graph.Scan: (*translator).scan, graph.ArgSort: (*translator).argSort,

		graph.Contract: (*translator).contract, graph.Conv: (*translator).conv, graph.ConvTranspose: (*translator).convTranspose,
		graph.Attend: (*translator).attend, graph.Dequantize: (*translator).dequantized, graph.QuantizedProduct: (*translator).quantizedProduct,
		graph.Result: (*translator).result,
	}
}

func (t *translator) input(n *node) value {
	x := t.cast(t.inputs[n.bits].name, n.dtype, carrier(n.dtype))
	return value{name: t.after(t.sizesChecked(), x, n.dtype), dims: n.dims} // before an op can fail with a message of its own
}

// weight returns the initializer of some data, in its own type.
func (t *translator) weight(key weightKey, isWeight bool) string {
	if t.weights[key] == "" {
		stem := "table"
		if isWeight {
			stem = "weight"
		}
		t.weights[key] = t.store(stem, func() *tensor.Tensor {
			if key.quantization > 0 {
				return (*tensor.Tensor)(handle.New(key.data.Dequantize(graph.Quantization(key.quantization - 1))))
			}
			return (*tensor.Tensor)(handle.New(key.data))
		})
	}
	return t.weights[key]
}

func (t *translator) data(n *node) value {
	if n.ramp == nil {
		return value{name: t.cast(t.weight(weightKey{data: n.data}, n.isWeight), n.dtype, carrier(n.dtype)), dims: n.dims}
	}
	v := value{name: t.number(n.ramp[0])}
	for axis, step := range n.ramp[1:] {
		if !step.is(0) {
			rise := t.positions(n.dims, axis)
			rise.name = t.op("Mul", t.cast(rise.name, graph.Int64, graph.Float64), t.number(step))
			v = t.broadcast("Add", v, rise)
		}
	}
	return v.named(t.narrowed(t.cast(v.name, graph.Float64, carrier(n.dtype)), n.dtype))
}

func (t *translator) constant(n *node) value { return value{name: t.number(n.value)} }

func (t *translator) iota(n *node) value {
	v := t.positions(n.dims, 0)
	return v.named(t.narrowed(t.cast(v.name, graph.Int64, carrier(n.dtype)), n.dtype))
}

// positions returns the Int64 position along an axis of each element of a shape.
func (t *translator) positions(dims []*size, axis int) value {
	count := t.op("Range", t.scalar(graph.Int64, 0), t.scalarOf(dims[axis]), t.scalar(graph.Int64, 1))
	along := slices.Repeat([]*size{t.one}, len(dims)-axis)
	along[0] = dims[axis]
	return t.reshaped(value{name: count, dims: along[:1]}, along)
}

// length returns a size as a vector of one Int64. It is computed in the main graph.
func (t *translator) length(s *size) string {
	if s.isFixed() {
		return t.ints(s.n)
	}
	if t.lengths[s] == "" {
		t.in(t.main, func() {
			if s.op == "axis" {
				t.lengths[s] = t.lengthAt(t.axes[s.n].places[0])
			} else {
				t.lengths[s] = t.op(s.op, t.length(s.x), t.length(s.y))
			}
		})
	}
	return t.lengths[s]
}

func (t *translator) lengthAt(at place) string {
	return t.op("Shape", t.inputs[at.input].name, integer("start", at.axis), integer("end", at.axis+1))
}

func (t *translator) scalarOf(s *size) string {
	if s.isFixed() {
		return t.literal(graph.Int64, nil, uint64(s.n))
	}
	return t.op("Squeeze", t.length(s), t.ints(0))
}

// vector returns some sizes as a vector of Int64.
func (t *translator) vector(sizes ...*size) string {
	switch {
	case !slices.ContainsFunc(sizes, func(s *size) bool { return !s.isFixed() }):
		return t.ints(mapped(sizes, func(s *size) int { return s.n })...)
	case len(sizes) == 1:
		return t.length(sizes[0])
	}
	return t.op("Concat", mapped(sizes, t.length), integer("axis", 0))
}

// number returns a carried scalar.
func (t *translator) number(n *number) string {
	to := carrier(n.dtype)
	switch {
	case n.of == nil:
		return t.literal(to, nil, n.dtype.Convert(n.bits[0], to))
	case n.isSize():
		return t.narrowed(t.cast(t.scalarOf(n.of), graph.Int64, to), n.dtype)
	}
	x := t.cast(t.scalarOf(n.of), graph.Int64, graph.Float64)
	for _, op := range n.curve {
		x = t.op(op, x)
	}
	x = t.op("Add", t.op("Mul", x, t.scalar(graph.Float64, n.scale)), t.scalar(graph.Float64, n.shift))
	return t.narrowed(t.cast(x, graph.Float64, to), n.dtype)
}

func (t *translator) assert(n *node) value {
	x := t.loose(n.src[0])
	bad := t.op("ReduceMax", t.cast(t.loose(n.src[1]).name, graph.Bool, graph.Int32), integer("keepdims", 0))
	return x.named(t.after(t.unless(t.cast(bad, graph.Int32, graph.Bool), n.call.Name+" was given a bad value"), x.name, n.dtype))
}
