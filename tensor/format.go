package tensor

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
)

const (
	printLimit  = 1000 // a tensor with more elements is summarised
	printEdge   = 3    // by this many at each end of an axis
	printDigits = 4    // after the point, at most
	printWidth  = 80
	printPrefix = "tensor("
)

// String computes t and prints it as NumPy would, with its shape and type. Of a big tensor it shows
// the corners. Inside a jitted function there are no values to show.
func (t *Tensor) String() string {
	if t == nil {
		return "<nil>"
	}
	x := t.peek()
	handle.NoteSizes(x, 0, x.Shape...)
	body := "..."
	if x.Origin == nil {
		body = formatValues(t.node("String"))
	}
	notes := fmt.Sprintf(", shape=%s, dtype=%v", graph.Tuple(x.Shape), x.DType)
	if x.Device != "cpu" {
		notes += ", device=" + x.Device
	}
	if x.Layout.IsSplit() {
		notes += fmt.Sprint(", shard_axis=", x.Layout.Axis)
	}
	if x.Tracked {
		notes += ", requires_grad=true"
	}
	return printPrefix + body + notes + ")"
}

// A printer lays out the elements that are shown of a tensor.
type printer struct {
	strings.Builder
	shape     []int
	summarise bool
	cells     []string // those still to be written
}

// skipped stands for the positions that a summary leaves out.
const skipped = -1

func formatValues(x *graph.Node) string {
	if x.Size() == 0 {
		return "[]"
	}
	p := &printer{shape: x.Shape, summarise: x.Size() > printLimit}
	var values []uint64
	read("String", x, func(data []byte) {
		p.visit(0, 0, func(i int) { values = append(values, x.DType.Get(data, i)) })
	})
	p.cells = formatCells(x.DType, values)
	p.write(0)
	return p.String()
}

func (p *printer) shown(axis int) []int {
	size := p.shape[axis]
	if !p.summarise || size <= 2*printEdge {
		return graph.Axes(size)
	}
	shown := append(graph.Axes(printEdge), skipped)
	for i := size - printEdge; i < size; i++ {
		shown = append(shown, i)
	}
	return shown
}

// visit calls fn with the row-major number of each element that is shown.
func (p *printer) visit(axis, offset int, fn func(int)) {
	if axis == len(p.shape) {
		fn(offset)
		return
	}
	for _, i := range p.shown(axis) {
		if i != skipped {
			p.visit(axis+1, offset*p.shape[axis]+i, fn)
		}
	}
}

func (p *printer) write(axis int) {
	if axis == len(p.shape) {
		p.WriteString(p.cells[0])
		p.cells = p.cells[1:]
		return
	}
	indent, inner := len(printPrefix)+axis+1, len(p.shape)-axis-1
	perLine := max((printWidth-indent)/(len(p.cells[0])+len(", ")), 1)
	p.WriteString("[")
	for n, i := range p.shown(axis) {
		switch {
		case n == 0:
		case inner == 0 && n%perLine != 0:
			p.WriteString(", ")
		default:
			p.WriteString("," + strings.Repeat("\n", max(inner, 1)) + strings.Repeat(" ", indent))
		}
		if i == skipped {
			p.WriteString("...")
		} else {
			p.write(axis + 1)
		}
	}
	p.WriteString("]")
}

// formatCells formats elements alike, and to one width.
func formatCells(dtype graph.DType, values []uint64) []string {
	format := func(bits uint64) string { return formatExact(dtype, bits) }
	if dtype.IsFloat() {
		format = floatFormat(dtype, values)
	}
	cells, width := make([]string, len(values)), 0
	for i, bits := range values {
		cells[i] = format(bits)
		width = max(width, len(cells[i]))
	}
	for i, cell := range cells {
		cells[i] = strings.Repeat(" ", width-len(cell)) + cell
	}
	return cells
}

func formatExact(dtype graph.DType, bits uint64) string {
	switch {
	case dtype == graph.Bool:
		return strconv.FormatBool(bits != 0)
	case dtype.IsFloat():
		return strconv.FormatFloat(dtype.Float(bits), 'g', -1, 64)
	case dtype.IsSigned():
		return strconv.FormatInt(dtype.Int(bits), 10)
	}
	return strconv.FormatUint(bits, 10)
}

// floatFormat picks the notation, and the fewest digits, that suit all the values.
func floatFormat(dtype graph.DType, values []uint64) func(uint64) string {
	var sizes []float64
	for _, bits := range values {
		if size := math.Abs(dtype.Float(bits)); size > 0 && size <= math.MaxFloat64 {
			sizes = append(sizes, size)
		}
	}
	verb, digits := "%#.*f", 0
	if len(sizes) > 0 && (slices.Max(sizes) >= 1e8 || slices.Min(sizes) < 1e-4) {
		verb = "%#.*e"
	}
	for _, size := range sizes {
		mantissa, _, _ := strings.Cut(fmt.Sprintf(verb, printDigits, size), "e")
		_, fraction, _ := strings.Cut(mantissa, ".")
		digits = max(digits, len(strings.TrimRight(fraction, "0")))
	}
	return func(bits uint64) string {
		return strings.ToLower(strings.TrimPrefix(fmt.Sprintf(verb, digits, dtype.Float(bits)), "+"))
	}
}
