package export

import (
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/models/onnx/internal/format"
)

var reducers = map[graph.Op]string{graph.Add: "ReduceSum", graph.Mul: "ReduceProd", graph.Max: "ReduceMax", graph.Min: "ReduceMin"}

// combines reports whether ONNX can combine the elements of a Reduce or a Scan.
func (t *translator) combines(n *node) bool {
	if reducers[n.fn] == "" || n.dtype == graph.Bool || n.dtype == graph.Uint64 && n.fn.IsIdempotent() {
		t.lack("a reduction by %v of %v", n.fn, n.dtype)
		return false
	}
	return true
}

func (t *translator) reduce(n *node) value {
	x, y := t.exact(n.src[0]), value{dims: n.dims}
	if !t.combines(n) {
		return y
	}
	y.name = t.narrowed(t.op(reducers[n.fn], x.name, t.ints(n.ints...)), n.dtype)
	if n.dtype.IsFloat() && n.fn.IsIdempotent() { // runtimes pass over a NaN, which must win
		hasNaN := t.op("ReduceMax", t.cast(t.op("IsNaN", x.name), graph.Bool, graph.Uint8), t.ints(n.ints...))
		y.name = t.op("Where", t.cast(hasNaN, graph.Uint8, graph.Bool), t.scalar(n.dtype, math.NaN()), y.name)
	}
	return y
}

func (t *translator) scan(n *node) value {
	x, axis, d := t.exact(n.src[0]), n.ints[0], carrier(n.dtype)
	if !t.combines(n) {
		return x
	}
	if n.fn == graph.Add {
		return x.named(t.narrowed(t.op("CumSum", x.name, t.scalarOf(t.fixed(axis))), n.dtype))
	}
	dims := slices.Delete(slices.Clone(n.dims), axis, axis+1)
	first := t.expanded(value{name: t.literal(d, nil, n.dtype.Convert(n.fn.Identity(n.dtype), d))}, dims)
	total, element := t.newName("total"), t.newName("element")
	body := t.body([]*format.Port{t.port(total, d, dims), t.port(element, d, dims)}, func() []*format.Port {
		next := t.op(operators[n.fn], total, element)
		return []*format.Port{t.port(next, d, dims), t.port(next, d, dims)}
	})
	loop := t.node("Scan", 2, first.name, x.name, subgraph(body), integer("num_scan_inputs", 1), integers("scan_input_axes", axis), integers("scan_output_axes", axis))
	return x.named(t.narrowed(loop.Outputs[1], n.dtype))
}

// argSort sorts floats as they are, since ONNX cannot make their bits into keys.
func (t *translator) argSort(n *node) value {
	var ascending, x, magnitude *node
	key, isDescending := n.src[0], is(graph.Xor, bind(&ascending), equal(-1))(n.src[0])
	if isDescending {
		key = ascending
	}
	var keys string
	if is(graph.Where, is(graph.Equal, bind(&x), bind(&x)),
		is(graph.Where, is(graph.Less, bind(&x), equal(0)), is(graph.Neg, bind(&magnitude)), bind(&magnitude)), is(graph.Const))(key) &&
		is(graph.Bitcast, is(graph.Abs, bind(&x)))(magnitude) {
		// NaN is greater than infinity, which makes room for it.
		keys = t.exact(x).name
		greatest := t.literal(x.dtype, nil, x.dtype.Highest()-1)
		keys = t.op("Where", t.op("IsNaN", keys), t.scalar(x.dtype, math.Inf(1)), t.op("Min", keys, greatest))
	} else {
		keys = t.exact(key).name
	}
	sorted := t.node("TopK", 2, keys, t.length(n.dims[len(n.dims)-1]), integer("largest", int(graph.BoolBits(isDescending))))
	return value{name: sorted.Outputs[1], dims: n.dims}
}

// host has Fourier transforms, whose results are (..., 2, frequencies). No other routine has an operator.
func (t *translator) host(n *node) value {
	last := len(n.dims) - 1
	if !slices.Contains([]string{"FFT", "IFFT", "RFFT", "IRFFT", "STFT", "ISTFT"}, n.call.Name) {
		mapped(n.src, t.loose) // for what else is lacking
		return value{name: t.lack("%s", n.call.Name), dims: n.dims}
	}
	length := n.src[0].dims[last-1]
	signals := []*size{t.product(n.dims[:last-1]...), length, t.one}
	parts := mapped(n.src, func(part *node) string {
		return t.reshaped(t.expanded(t.loose(part), append(slices.Clip(n.dims[:last-1]), length)), signals).name
	})
	spectrum := t.op("DFT", t.op("Concat", parts, integer("axis", 2)), "", t.scalarOf(t.one), integer("onesided", 2-len(parts)))
	return t.permuted(value{name: spectrum, dims: []*size{signals[0], n.dims[last], t.fixed(2)}}, []int{0, 2, 1}, n.dims)
}
