package export

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/models/onnx/internal/format"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A writer adds nodes to ONNX graphs. It writes no node twice, and in the end drops those that nothing needs.
type writer struct {
	main, scope *scope
	taken       map[string]bool // names
	counts      map[string]int  // of the names that start alike
	stored      map[string]func() *format.Tensor
	literals    map[string]string // their names, by what they hold
}

// A scope is the main graph, or the body of a loop.
type scope struct {
	nodes   []*format.Node
	written map[string]*format.Node // by what they do
}

func newWriter(ports []string) *writer {
	w := &writer{taken: map[string]bool{}, counts: map[string]int{}, stored: map[string]func() *format.Tensor{}, literals: map[string]string{}}
	w.main = &scope{written: map[string]*format.Node{}}
	w.scope = w.main
	for _, name := range ports {
		w.taken[name] = true
	}
	return w
}

func (w *writer) newName(stem string) string {
	for {
		w.counts[stem]++
		if name := fmt.Sprint(stem, "_", w.counts[stem]); !w.taken[name] {
			w.taken[name] = true
			return name
		}
	}
}

// op adds a node of one output. Its operands are the names of inputs, and then attributes.
func (w *writer) op(op string, operands ...any) string { return w.node(op, 1, operands...).Outputs[0] }

func (w *writer) node(op string, outputs int, operands ...any) *format.Node {
	n := &format.Node{Op: op}
	key := op
	for _, operand := range operands {
		switch x := operand.(type) {
		case string:
			n.Inputs, key = append(n.Inputs, x), fmt.Sprintf("%s %q", key, x)
		case []string:
			n.Inputs, key = append(n.Inputs, x...), fmt.Sprintf("%s %q", key, x)
		case *format.Attribute:
			n.Attributes, key = append(n.Attributes, x), fmt.Sprint(key, *x)
		case []*format.Attribute:
			for _, a := range x {
				n.Attributes, key = append(n.Attributes, a), fmt.Sprint(key, *a)
			}
		default:
			panic(fmt.Sprintf("export: %T is no operand", operand))
		}
	}
	if w.scope.written[key] == nil {
		for range outputs {
			n.Outputs = append(n.Outputs, w.newName(strings.ToLower(op)))
		}
		n.Name = n.Outputs[0]
		w.scope.nodes, w.scope.written[key] = append(w.scope.nodes, n), n
	}
	return w.scope.written[key]
}

// in has write add its nodes to a scope.
func (w *writer) in(s *scope, write func()) {
	outer := w.scope
	w.scope = s
	write()
	w.scope = outer
}

// body returns a graph of the nodes that write adds, which may use the values around it.
func (w *writer) body(inputs []*format.Port, write func() []*format.Port) *format.Graph {
	g, s := &format.Graph{Name: w.newName("body"), Inputs: inputs}, &scope{written: map[string]*format.Node{}}
	w.in(s, func() {
		g.Outputs = write()
		for _, out := range g.Outputs {
			out.Name = w.copy(out.Name, w.newName("result"))
		}
	})
	g.Nodes = s.nodes
	return g
}

// copy gives a value another name.
func (w *writer) copy(from, to string) string {
	w.scope.nodes = append(w.scope.nodes, &format.Node{Op: "Identity", Inputs: []string{from}, Outputs: []string{to}})
	return to
}

// finish gives g the nodes and initializers that its outputs need.
func (w *writer) finish(g *format.Graph) {
	g.Nodes = w.main.nodes
	needed := map[string]bool{}
	prune(g, needed)
	for _, name := range slices.Sorted(maps.Keys(w.stored)) {
		if needed[name] {
			g.Initializers = append(g.Initializers, w.stored[name]())
		}
	}
}

func prune(g *format.Graph, needed map[string]bool) {
	for _, out := range g.Outputs {
		needed[out.Name] = true
	}
	var kept []*format.Node
	for _, n := range slices.Backward(g.Nodes) {
		if !slices.ContainsFunc(n.Outputs, func(name string) bool { return needed[name] }) {
			continue
		}
		kept = append(kept, n)
		for _, name := range n.Inputs {
			needed[name] = true
		}
		for _, a := range n.Attributes {
			if a.Graph != nil {
				prune(a.Graph, needed)
			}
		}
	}
	slices.Reverse(kept)
	g.Nodes = kept
}

// store adds an initializer, which is computed only if it is needed.
func (w *writer) store(stem string, value func() *tensor.Tensor) string {
	name := w.newName(stem)
	w.stored[name] = func() *format.Tensor { return format.TensorOf(name, value()) }
	return name
}

// literal adds a small initializer with the given bits.
func (w *writer) literal(dtype graph.DType, shape []int, bits ...uint64) string {
	key := fmt.Sprint(dtype, shape, bits)
	if w.literals[key] == "" {
		name, data := w.newName("constant"), make([]byte, len(bits)*dtype.Size())
		for i, element := range bits {
			dtype.Put(data, i, element)
		}
		w.literals[key], w.stored[name] = name, func() *format.Tensor {
			raw := io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
			return &format.Tensor{Name: name, Element: elementOf(dtype), Shape: int64s(shape), Raw: raw}
		}
	}
	return w.literals[key]
}

func (w *writer) scalar(dtype graph.DType, x float64) string {
	return w.literal(dtype, nil, dtype.FromFloat(x))
}

// ints adds a vector of Int64.
func (w *writer) ints(xs ...int) string {
	return w.literal(graph.Int64, []int{len(xs)}, mapped(xs, func(x int) uint64 { return uint64(x) })...)
}

func (w *writer) cast(x string, from, to graph.DType) string {
	if from == to {
		return x
	}
	if to == graph.Float8E4M3 || to == graph.Float8E5M2 {
		return w.op("Cast", x, integer("to", int(elementOf(to))), integer("saturate", 0))
	}
	return w.op("Cast", x, integer("to", int(elementOf(to))))
}

func elementOf(dtype graph.DType) format.Element { return format.ElementOf(tensor.DType(dtype)) }

func int64s(xs []int) []int64 { return mapped(xs, func(x int) int64 { return int64(x) }) }

func integer(name string, x int) *format.Attribute {
	return &format.Attribute{Name: name, Kind: format.IntKind, Int: int64(x)}
}

func integers(name string, xs ...int) *format.Attribute {
	return &format.Attribute{Name: name, Kind: format.IntsKind, Ints: int64s(xs)}
}

func float(name string, x float64) *format.Attribute {
	return &format.Attribute{Name: name, Kind: format.FloatKind, Float: float32(x)}
}

func text(name, x string) *format.Attribute {
	return &format.Attribute{Name: name, Kind: format.StringKind, String: x}
}
