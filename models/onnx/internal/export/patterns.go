package export

import (
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// A pattern reports whether a node has some form.
type pattern func(*node) bool

// is matches an op, and its first sources.
func is(op graph.Op, src ...pattern) pattern {
	return func(n *node) bool {
		if n.op != op {
			return false
		}
		for i, matches := range src {
			if !matches(n.src[i]) {
				return false
			}
		}
		return true
	}
}

// bind matches any node the first time, and from then on that one.
func bind(to **node, also ...pattern) pattern {
	return func(n *node) bool {
		if *to == nil {
			*to = n
		}
		return *to == n && (len(also) == 0 || also[0](n))
	}
}

func equal(x float64) pattern {
	return func(n *node) bool { return n.op == graph.Const && n.value.is(x) }
}

// steady matches a number that is the same at all sizes.
func steady(to *float64) pattern {
	return func(n *node) bool {
		if n.op != graph.Const || n.value.of != nil {
			return false
		}
		*to = n.dtype.Float(n.value.bits[0])
		return true
	}
}

// over matches a reduction: over any axes the first time, and from then on over those.
func over(fn graph.Op, axes *[]int, of pattern) pattern {
	return func(n *node) bool {
		if n.op != graph.Reduce || n.fn != fn {
			return false
		}
		if *axes == nil {
			*axes = n.ints
		}
		return slices.Equal(*axes, n.ints) && of(n.src[0])
	}
}

func (t *translator) mean(axes *[]int, of pattern) pattern {
	return func(n *node) bool {
		return is(graph.Div, over(graph.Add, axes, of), is(graph.Const))(n) &&
			n.src[1].value.equals(t.product(mapped(*axes, func(axis int) *size { return n.src[0].src[0].dims[axis] })...))
	}
}

func spread(of pattern) pattern  { return is(graph.Expand, of) }
func inverse(of pattern) pattern { return is(graph.Div, equal(1), of) }
func sigmoid(of pattern) pattern {
	return inverse(is(graph.Add, is(graph.Exp, is(graph.Neg, of)), equal(1)))
}

// A recognizer writes a node with an operator of ONNX's own, if it has the form that package tensor gives that.
type recognizer func(*translator, *node) (value, bool)

// recognized tries the greater forms before their parts.
func (t *translator) recognized(n *node) (value, bool) {
	recognizers := []recognizer{(*translator).not, (*translator).signBit, (*translator).argExtreme}
	if n.dtype == graph.Float32 || n.dtype == graph.Float64 {
		recognizers = []recognizer{(*translator).softmax, (*translator).logSoftmax, (*translator).rmsNorm, (*translator).average}
	}
	if n.dtype == graph.Float32 { // ONNX Runtime has few of these for Float64
		recognizers = append([]recognizer{(*translator).layerNorm, (*translator).batchNorm, (*translator).pool, (*translator).activation}, recognizers...)
	}
	for _, recognize := range recognizers {
		if v, ok := recognize(t, n); ok {
			return v, true
		}
	}
	return value{}, false
}

// apply writes an operator whose result has the shape of its first input.
func (t *translator) apply(op string, x value, operands ...any) (value, bool) {
	return x.named(t.op(op, append([]any{x.name}, operands...)...)), true
}

func (t *translator) not(n *node) (value, bool) {
	if n.dtype != graph.Bool || !is(graph.Xor, bind(new(*node)), equal(1))(n) {
		return value{}, false
	}
	return t.apply("Not", t.loose(n.src[0]))
}

// signBit finds the sign of a zero by its reciprocal.
func (t *translator) signBit(n *node) (value, bool) {
	var x *node
	if !is(graph.Less, is(graph.Bitcast, bind(&x)), equal(0))(n) || !x.dtype.IsFloat() || !n.src[0].dtype.IsSigned() {
		return value{}, false
	}
	v, zero := t.loose(x), t.scalar(carrier(x.dtype), 0)
	return v.named(t.op("Or", t.op("Less", v.name, zero), t.op("Less", t.op("Reciprocal", v.name), zero))), true
}

// argExtreme matches the least position at which the greatest or the least element lies.
func (t *translator) argExtreme(n *node) (value, bool) {
	var axes []int
	var found, position *node
	if !over(graph.Min, &axes, is(graph.Where, bind(&found), bind(&position), is(graph.Const)))(n) || len(axes) != 1 || !t.counts(position, axes[0]) {
		return value{}, false
	}
	var x, extreme *node
	if !is(graph.Or, is(graph.Equal, bind(&x), spread(bind(&extreme))), is(graph.Xor, is(graph.Equal, bind(&x), bind(&x)), equal(1)))(found) ||
		!over(graph.Max, &axes, bind(&x))(extreme) && !over(graph.Min, &axes, bind(&x))(extreme) || x.dtype == graph.Uint64 {
		return value{}, false
	}
	op, keys := "Arg"+extreme.fn.String(), t.exact(x).name
	first := t.op(op, keys, integer("axis", axes[0]))
	if x.dtype.IsFloat() { // NaN wins
		isNaN := t.cast(t.op("IsNaN", keys), graph.Bool, graph.Uint8)
		first = t.op("Where", t.cast(t.op("ReduceMax", isNaN, t.ints(axes...)), graph.Uint8, graph.Bool), t.op("ArgMax", isNaN, integer("axis", axes[0])), first)
	}
	return value{name: t.cast(first, graph.Int64, carrier(n.dtype)), dims: n.dims}, true
}

// counts reports whether n has each element's position along an axis.
func (t *translator) counts(n *node, axis int) bool {
	along, ok := t.alongAxis(n, axis)
	return ok && along.op == graph.Iota
}

// alongAxis returns the vector that n repeats along all axes but one.
func (t *translator) alongAxis(n *node, axis int) (vector *node, ok bool) {
	vector = n
	if vector.op == graph.Expand {
		vector = vector.src[0]
	}
	want := t.padded(nil, len(n.dims))
	if want[axis] = n.dims[axis]; !slices.Equal(t.padded(vector.dims, len(want)), want) {
		return nil, false
	}
	if vector.op == graph.Reshape {
		vector = vector.src[0]
	}
	return vector, len(vector.dims) == 1
}

func (t *translator) activation(n *node) (value, bool) {
	const slope = 2 * math.Sqrt2 / math.SqrtPi
	var x, low, high *node
	var rate float64
	in := bind(&x)
	matches := func(p pattern) bool { x, low, high = nil, nil, nil; return p(n) }
	switch {
	case matches(is(graph.Max, in, equal(0))):
		return t.apply("Relu", t.loose(x))
	case matches(sigmoid(in)):
		return t.apply("Sigmoid", t.loose(x))
	case matches(is(graph.Mul, is(graph.Mul, in, equal(0.5)), is(graph.Add, is(graph.Erf, is(graph.Mul, in, equal(1/math.Sqrt2))), equal(1)))):
		return t.apply("Gelu", t.loose(x))
	case matches(is(graph.Mul, in, sigmoid(is(graph.Mul, in, is(graph.Add, is(graph.Mul, is(graph.Mul, in, in), equal(0.044715*slope)), equal(slope)))))):
		return t.apply("Gelu", t.loose(x), text("approximate", "tanh"))
	case matches(is(graph.Where, is(graph.Less, equal(0), in), in, is(graph.Mul, in, steady(&rate)))):
		return t.apply("LeakyRelu", t.loose(x), float("alpha", rate))
	}
	var least, most float64
	if matches(is(graph.Where, is(graph.LessEq, in, bind(&low, steady(&least))), equalTo(&least),
		is(graph.Where, is(graph.LessEq, bind(&high, steady(&most)), in), equalTo(&most), in))) && least <= most {
		return t.apply("Clip", t.loose(x), t.loose(low).name, t.loose(high).name)
	}
	return value{}, false
}

// equalTo is equal for a number that an earlier part of the pattern finds.
func equalTo(x *float64) pattern { return func(n *node) bool { return equal(*x)(n) } }

func belowPeak(x **node, axes *[]int) pattern {
	return is(graph.Sub, bind(x), spread(over(graph.Max, axes, bind(x))))
}

func (t *translator) softmax(n *node) (value, bool) {
	var x, e *node
	var axes []int
	if !is(graph.Div, bind(&e, is(graph.Exp, belowPeak(&x, &axes))), spread(over(graph.Add, &axes, bind(&e))))(n) || len(axes) != 1 {
		return value{}, false
	}
	return t.apply("Softmax", t.exact(x), integer("axis", axes[0]))
}

func (t *translator) logSoftmax(n *node) (value, bool) {
	var x, shifted *node
	var axes []int
	if !is(graph.Sub, bind(&shifted, belowPeak(&x, &axes)), spread(is(graph.Log, over(graph.Add, &axes, is(graph.Exp, bind(&shifted))))))(n) || len(axes) != 1 {
		return value{}, false
	}
	return t.apply("LogSoftmax", t.exact(x), integer("axis", axes[0]))
}

func (t *translator) average(n *node) (value, bool) {
	var x *node
	var axes []int
	if !t.mean(&axes, bind(&x))(n) || graph.Count(x.shape) == 0 {
		return value{}, false
	}
	return value{name: t.op("ReduceMean", t.exact(x).name, t.ints(axes...)), dims: n.dims}, true
}

// layerNorm takes any last axes, as of a group norm. Over one axis it takes in the weight and the bias that follow.
func (t *translator) layerNorm(n *node) (value, bool) {
	last := len(n.dims) - 1
	var affine []*node
	for _, op := range []graph.Op{graph.Add, graph.Mul} {
		if n.op != op || last < 0 {
			continue
		}
		if vector, ok := t.alongAxis(n.src[1], last); ok {
			affine, n = slices.Insert(affine, 0, vector), n.src[0]
			if op == graph.Add && n.op != graph.Mul {
				return value{}, false
			}
		} else if affine != nil {
			return value{}, false
		}
	}
	var x, centered *node
	var axes []int
	var eps float64
	if !is(graph.Mul, bind(&centered, is(graph.Sub, bind(&x), spread(t.mean(&axes, bind(&x))))),
		spread(inverse(is(graph.Sqrt, is(graph.Add, t.mean(&axes, is(graph.Mul, bind(&centered), bind(&centered))), steady(&eps))))))(n) {
		return value{}, false
	}
	for axis := axes[0]; axis <= last; axis++ {
		if !slices.Contains(axes, axis) && n.dims[axis] != t.one || affine != nil && axis < last {
			return value{}, false
		}
	}
	operands := mapped(affine, func(vector *node) string { return t.exact(vector).name })
	if affine == nil {
		operands = []string{t.expanded(value{name: t.scalar(n.dtype, 1)}, n.dims[axes[0]:]).name}
	}
	return t.apply("LayerNormalization", t.exact(x), operands, integer("axis", axes[0]-last-1), float("epsilon", eps))
}

// rmsNorm writes the form that runtimes fuse, since the operator came only with opset 23.
func (t *translator) rmsNorm(n *node) (value, bool) {
	var x, eps *node
	var axes []int
	if !is(graph.Mul, bind(&x), spread(inverse(is(graph.Sqrt, is(graph.Add, t.mean(&axes, is(graph.Mul, bind(&x), bind(&x))), bind(&eps, is(graph.Const)))))))(n) {
		return value{}, false
	}
	v := t.exact(x)
	squares := t.op("ReduceMean", t.op("Pow", v.name, t.scalar(n.dtype, 2)), t.ints(mapped(axes, func(axis int) int { return axis - len(n.dims) })...))
	return t.apply("Div", v, t.op("Sqrt", t.op("Add", squares, t.loose(eps).name)))
}

func (t *translator) batchNorm(n *node) (value, bool) {
	var x, variance, weight *node
	var eps float64
	parts := make([]*node, 3) // the mean, the scale and the bias
	if len(n.dims) < 2 || !is(graph.Add, is(graph.Mul, is(graph.Sub, bind(&x), bind(&parts[0])), bind(&parts[1])), bind(&parts[2]))(n) {
		return value{}, false
	}
	for i := range parts {
		var ok bool
		if parts[i], ok = t.alongAxis(parts[i], 1); !ok {
			return value{}, false
		}
	}
	if !is(graph.Mul, inverse(is(graph.Sqrt, is(graph.Add, bind(&variance), steady(&eps)))), bind(&weight))(parts[1]) {
		return value{}, false
	}
	operands := mapped([]*node{weight, parts[2], parts[0], variance}, func(vector *node) string { return t.exact(vector).name })
	return t.apply("BatchNormalization", t.exact(x), operands, float("epsilon", eps))
}

// pool matches the greatest, the mean or the sum of windows over the last axes.
func (t *translator) pool(n *node) (value, bool) {
	var axes []int
	var w *node
	op, fill, isSum := "AveragePool", 0.0, false
	switch {
	case n.op == graph.Div && t.mean(&axes, bind(&w))(n):
	case n.op == graph.Reduce && n.fn == graph.Max:
		op, fill, axes, w = "MaxPool", math.Inf(-1), n.ints, n.src[0]
	case n.op == graph.Reduce && n.fn == graph.Add:
		axes, w, isSum = n.ints, n.src[0], true
	default:
		return value{}, false
	}
	x, slides := windowsOf(w, fill)
	lead, count := len(x.dims)-len(slides), graph.Count(w.shape[len(x.dims):])
	if len(slides) == 0 || axes[0] < len(x.dims) || graph.Count(n.shape[len(x.dims):]) != 1 || graph.Count(x.shape) == 0 ||
		op == "AveragePool" && slices.ContainsFunc(slides, func(s graph.Slide) bool { return s.Dilation > 1 }) {
		return value{}, false
	}
	planes := x.dims[:lead]
	if lead != 2 {
		planes = []*size{t.one, t.product(planes...)}
	}
	operands := []any{t.reshaped(t.exact(x), slices.Concat(planes, x.dims[lead:])).name, sliding(slides)}
	if op == "AveragePool" {
		operands = append(operands, integer("count_include_pad", 1))
	}
	y := value{name: t.op(op, operands...), dims: slices.Concat(planes, n.dims[lead:len(x.dims)])}
	if isSum {
		y.name = t.op("Mul", y.name, t.scalar(n.dtype, float64(count)))
	}
	return t.reshaped(y, n.dims), true
}

// windowsOf returns what w has windows of, over up to three last axes, with as much of the padding as a pool takes.
func windowsOf(w *node, fill float64) (x *node, slides []graph.Slide) {
	isOpen := func(s *size) bool { return !s.isFixed() }
	for x = w; x.op == graph.Window && len(slides) < 3; x = x.src[0] {
		kernel := x.dims[len(x.dims)-1]
		if isOpen(kernel) || slices.ContainsFunc(x.args, isOpen) {
			return w, nil
		}
		slides = slices.Insert(slides, 0, graph.Slide{Kernel: kernel.n, Stride: x.ints[1], Dilation: x.ints[2]})
	}
	lead := len(x.dims) - len(slides)
	for i, at := len(slides)-1, w; i >= 0; i, at = i-1, at.src[0] {
		if at.ints[0] != lead+i {
			return w, nil
		}
	}
	for i := len(slides) - 1; i >= 0; i-- {
		if x.op != graph.Pad || x.ints[0] != lead+i {
			continue
		}
		before, total := x.args[1], combine("Sub", x.dims[lead+i], x.src[0].dims[lead+i])
		after := total.values[0] - before.n
		if !x.value.is(fill) || isOpen(before) || !isUniform(total.values) || min(before.n, after) < 0 || max(before.n, after) >= slides[i].Kernel {
			break
		}
		slides[i].Before, slides[i].After, x = before.n, after, x.src[0]
	}
	return x, slides
}
