package onnx

import (
	"maps"
	"slices"

	"github.com/tinyrepl/tinyrepl/models/onnx/internal/format"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A spec is a node while its model is loaded. Its operator reads the attributes, and any that it has not read is refused.
type spec struct {
	*node
	opset      int
	builder    *builder
	scope      *scope
	attributes map[string]*format.Attribute
	read       map[string]bool
}

func newSpec(b *builder, s *scope, n *node, stored *format.Node) *spec {
	own := &spec{n, s.opsets[standard(stored.Domain)], b, s, map[string]*format.Attribute{}, map[string]bool{}}
	for _, a := range stored.Attributes {
		if a.Reference == "" {
			own.attributes[a.Name] = a
		} else if given := s.given[a.Reference]; given != nil {
			own.attributes[a.Name] = given
		}
	}
	return own
}

func (n *spec) checkAttributes() {
	n.idle("consumed_inputs") // a hint about memory, before opset 6
	for _, name := range slices.Sorted(maps.Keys(n.attributes)) {
		if !n.read[name] {
			refuse("the attribute %s", name)
		}
	}
}

// idle accepts attributes that have no effect on the results.
func (n *spec) idle(names ...string) {
	for _, name := range names {
		n.read[name] = true
	}
}

func (n *spec) has(name string) bool { return n.attributes[name] != nil }

// need fails unless the node has the attributes.
func (n *spec) need(names ...string) {
	for _, name := range names {
		if !n.has(name) {
			fail("the attribute %s is missing", name)
		}
	}
}

// attribute returns the one of a name, or else fallback.
func (n *spec) attribute(name string, kind format.Kind, fallback format.Attribute) *format.Attribute {
	a := n.attributes[name]
	if n.read[name] = true; a == nil {
		return &fallback
	}
	if a.Kind != kind && a.Kind != 0 { // the first versions of the format did not say
		fail("the attribute %s is of the wrong kind", name)
	}
	return a
}

func (n *spec) int(name string, fallback int) int {
	return int(n.attribute(name, format.IntKind, format.Attribute{Int: int64(fallback)}).Int)
}

func (n *spec) flag(name string) bool { return n.int(name, 0) != 0 }

func (n *spec) float(name string, fallback float32) float64 {
	return float64(n.attribute(name, format.FloatKind, format.Attribute{Float: fallback}).Float)
}

func (n *spec) string(name, fallback string) string {
	return n.attribute(name, format.StringKind, format.Attribute{String: fallback}).String
}

// choice returns an attribute that is one of some words, of which the first is its default.
func (n *spec) choice(name string, words ...string) string {
	word := n.string(name, words[0])
	if !slices.Contains(words, word) {
		refuse("%s %q", name, word)
	}
	return word
}

// only refuses an integer that is not its default.
func (n *spec) only(name string, fallback int) {
	if i := n.int(name, fallback); i != fallback {
		refuse("%s %d", name, i)
	}
}

func (n *spec) ints(name string) []int {
	return mapped(n.attribute(name, format.IntsKind, format.Attribute{}).Ints, func(i int64) int { return int(i) })
}

func (n *spec) floats(name string) []float64 {
	return mapped(n.attribute(name, format.FloatsKind, format.Attribute{}).Floats, func(x float32) float64 { return float64(x) })
}

func (n *spec) strings(name string) []string {
	return n.attribute(name, format.StringsKind, format.Attribute{}).Strings
}

// tensor returns an attribute that the node must have.
func (n *spec) tensor(name string) value {
	t := n.attribute(name, format.TensorKind, format.Attribute{}).Tensor
	if t == nil {
		fail("the attribute %s is missing", name)
	}
	return n.builder.load(t)
}

// array returns a tensor that the node must have, on the host.
func (n *spec) array(name string) *array {
	v := n.tensor(name)
	if v.host == nil {
		return arrayOf(v.tensor)
	}
	return v.host
}

// dtype returns an attribute that names a type. If it is missing or 0, the result says so.
func (n *spec) dtype(name string) (d dtype, given bool) {
	e := format.Element(n.int(name, 0))
	d, ok := e.DType()
	if !ok && e != 0 {
		refuse("the type %v", e)
	}
	return d, ok
}

// dtypeOr is dtype with a default.
func (n *spec) dtypeOr(name string, fallback dtype) dtype {
	if d, given := n.dtype(name); given {
		return d
	}
	return fallback
}

// body returns a graph that the node must have.
func (n *spec) body(name string) *graph {
	stored := n.attribute(name, format.GraphKind, format.Attribute{}).Graph
	if stored == nil {
		fail("the attribute %s is missing", name)
	}
	g := n.builder.graph(stored, n.scope)
	n.bodies = append(n.bodies, g)
	return g
}

// intsOrInput reads integers that were an attribute in early opsets, and are input i in later ones. They are nil if left out.
func (n *spec) intsOrInput(name string, i int) func(a *args) []int {
	if n.has(name) {
		list := n.ints(name)
		return func(*args) []int { return list }
	}
	return func(a *args) []int { return a.ints(i) }
}

// input returns one of the node's edges, or nil.
func (n *node) input(i int) *edge {
	if i >= len(n.in) {
		return nil
	}
	return n.in[i]
}

// wants reports whether output i has a name.
func (n *node) wants(i int) bool { return i < len(n.out) && n.out[i] != nil }

// without refuses the node if it has an input from i on.
func (n *spec) without(i int, feature string) {
	if slices.ContainsFunc(n.in[min(i, len(n.in)):], func(e *edge) bool { return e != nil }) {
		refuse("%s", feature)
	}
}

// constant makes a tensor one more input of the node, so that it is stored once and moves with the model.
func (n *spec) constant(t ten) func(a *args) ten {
	i := len(n.in)
	n.in = append(n.in, &edge{graph: n.scope.graph, constant: of(t)})
	return func(a *args) ten { return a.tensor(i) }
}

// vector makes a Float32 constant of an attribute.
func (n *spec) vector(name string) func(a *args) ten {
	return n.constant(tensor.NewAs(tensor.Float32, n.floats(name)))
}
