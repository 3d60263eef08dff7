package export

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// unless returns a check: an Int64 1 that cannot be computed if a Bool scalar is true. ONNX has no assertion,
// but an index out of range is an error, and runtimes name the node.
func (t *translator) unless(bad, complaint string) string {
	check := t.node("Gather", 1, t.ints(1), t.cast(bad, graph.Bool, graph.Int64))
	if !strings.HasPrefix(check.Name, complaint) {
		check.Name = t.newName(complaint + ": check")
	}
	return check.Outputs[0]
}

// after returns x such that it is computed only after a check, if there is one.
func (t *translator) after(check, x string, dtype graph.DType) string {
	switch d := carrier(dtype); {
	case check == "":
		return x
	case d == graph.Bool:
		return t.op("And", x, t.cast(check, graph.Int64, d))
	default:
		return t.op("Mul", x, t.cast(check, graph.Int64, d))
	}
}

// sizesChecked returns the check that the inputs have sizes which are served, or "" if all are fixed: runtimes check those themselves.
func (t *translator) sizesChecked() (all string) {
	refuse := func(bad, format string, args ...any) {
		if check := t.unless(bad, fmt.Sprintf(format, args...)); all == "" {
			all = check
		} else {
			all = t.op("Mul", all, check)
		}
	}
	number := func(n int) string { return t.scalarOf(t.fixed(n)) }
	length := func(i int) string { return t.scalarOf(&size{op: "axis", n: i}) }
	for i, a := range t.axes {
		for _, at := range a.places[1:] {
			refuse(t.op("Not", t.op("Equal", length(i), t.op("Squeeze", t.lengthAt(at), t.ints(0)))), "%s must have one size in all inputs", a.name)
		}
		refuse(t.op("Less", length(i), number(max(a.least, 1))), "%s must be at least %d", a.name, max(a.least, 1))
		if a.most > 0 {
			refuse(t.op("Less", number(a.most), length(i)), "%s must be at most %d", a.name, a.most)
		}
	}
	for _, g := range t.grids {
		index, names := number(0), mapped(g.axes, func(i int) string { return t.axes[i].name })
		for j, i := range g.axes {
			index = t.op("Add", t.op("Mul", index, number(g.shape[j])), t.op("Sub", length(i), number(1)))
		}
		gaps := t.literal(graph.Bool, []int{len(g.served)}, mapped(g.served, func(is bool) uint64 { return graph.BoolBits(!is) })...)
		refuse(t.op("Gather", gaps, t.op("Mul", index, all)), "the function refuses this %s, or does other ops for it", strings.Join(names, " and "))
	}
	return all
}

// A grid says of each combination of the sizes of some axes, from 1 on, whether it is served.
type grid struct {
	axes, shape []int
	served      []bool
}

// sizes returns those of a cell, and for the other axes the given ones.
func (g grid) sizes(cell int, others []int) []int {
	sizes := slices.Clone(others)
	for j, i := range slices.Backward(g.axes) {
		sizes[i], cell = cell%g.shape[j]+1, cell/g.shape[j]
	}
	return sizes
}

// serves reports whether the file takes some sizes.
func (p *program) serves(sizes []int) bool {
	return slices.EqualFunc(p.axes, sizes, axis.allows) && !slices.ContainsFunc(p.grids, func(g grid) bool {
		cell := 0
		for j, i := range g.axes {
			cell = cell*g.shape[j] + sizes[i] - 1
		}
		return !g.served[cell]
	})
}
