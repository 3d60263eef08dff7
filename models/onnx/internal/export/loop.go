package export

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/models/onnx/internal/format"
)

func (t *translator) result(n *node) value {
	loop := n.src[0]
	if t.loops[loop] == nil {
		t.loops[loop] = t.loop(loop)
	}
	return value{name: t.loops[loop][[2]int(n.ints)], dims: n.dims}
}

// loop writes a Scan, and returns the names of its results by the ints of a Result: a number, and 1 if that is a final state.
func (t *translator) loop(n *node) map[[2]int]string {
	states, sequences, reverse := n.loopParts()
	var outputs [][2]int
	for i := range states {
		outputs = append(outputs, [2]int{i, 1})
	}
	for _, other := range t.nodes {
		if other.op == graph.Result && other.src[0] == n && !slices.Contains(outputs, [2]int(other.ints)) {
			outputs = append(outputs, [2]int(other.ints))
		}
	}
	var sources []string
	var inputs []*format.Port
	for i, param := range n.params {
		if i >= states+sequences {
			t.values[param] = t.loose(n.src[i])
			continue
		}
		t.values[param] = value{name: t.newName("step"), dims: param.dims}
		sources, inputs = append(sources, t.exact(n.src[i]).name), append(inputs, t.port(t.values[param].name, carrier(param.dtype), param.dims))
	}
	body := t.body(inputs, func() []*format.Port {
		return mapped(outputs, func(which [2]int) *format.Port {
			y := n.results[which[0]]
			return t.port(t.exact(y).name, carrier(y.dtype), y.dims)
		})
	})
	operands := []any{sources, subgraph(body), integer("num_scan_inputs", sequences)}
	if reverse {
		operands = append(operands, integers("scan_input_directions", slices.Repeat([]int{1}, sequences)...))
	}
	if reverse && len(outputs) > states {
		operands = append(operands, integers("scan_output_directions", slices.Repeat([]int{1}, len(outputs)-states)...))
	}
	names := map[[2]int]string{}
	for i, name := range t.node("Scan", len(outputs), operands...).Outputs {
		names[outputs[i]] = name
	}
	return names
}

func subgraph(body *format.Graph) *format.Attribute {
	return &format.Attribute{Name: "body", Kind: format.GraphKind, Graph: body}
}
