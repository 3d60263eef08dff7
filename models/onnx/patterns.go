package onnx

import (
	"cmp"
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/models/onnx/internal/format"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Exporters write out as many nodes what is one op of ours, with kernels and a gradient of its own. A pattern looks at the
// nodes that lead to one, and if it knows them gives that one other inputs and another kernel:
//
//	y = Mul(Mul(x, Add(Erf(Div(x, √2)), 1)), 0.5)   becomes   y = GELU(x)
func (b *builder) rewrite(n *node) {
	for _, pattern := range []func(*node) bool{
		geluPattern, siluPattern, phasePattern, b.layerNormPattern, b.rmsNormPattern, b.attentionPattern, b.floatSumsPattern,
	} {
		if len(n.out) == 1 && pattern(n) {
			return
		}
	}
}

// become gives n another meaning.
func (n *node) become(op string, fn func(a *args) ten, in ...*edge) bool {
	n.op, n.kernel, n.in = op, single(fn), in
	return true
}

// madeBy returns the node that makes e, if that is of a standard operator and has its first input.
func (e *edge) madeBy(op string) *node {
	if e == nil || e.from == nil || e.from.op != op || e.from.input(0) == nil {
		return nil
	}
	return e.from
}

// operands returns the two inputs of the op that makes e, or nils.
func (e *edge) operands(op string) (x, y *edge) {
	if n := e.madeBy(op); n != nil && len(n.in) == 2 && n.in[1] != nil {
		return n.in[0], n.in[1]
	}
	return nil, nil
}

// argument returns the first input of the op that makes e, or nil.
func (e *edge) argument(op string) *edge {
	if n := e.madeBy(op); n != nil {
		return n.in[0]
	}
	return nil
}

// number returns the value of a constant float that has no axes, or else NaN.
func (e *edge) number() float64 {
	if e != nil && e.constant.host != nil && e.constant.rank() == 0 && e.constant.dtype().IsFloat() {
		return e.constant.host.elements[0].real
	}
	return math.NaN()
}

func near(x, want float64) bool { return math.Abs(x-want) <= 1e-6*want }

// beside returns the operand that an op which commutes has beside a number, and that number.
func (e *edge) beside(op string) (*edge, float64) {
	x, y := e.operands(op)
	if math.IsNaN(y.number()) {
		x, y = y, x
	}
	if math.IsNaN(y.number()) {
		return nil, math.NaN()
	}
	return x, y.number()
}

// multiple returns what e is a multiple of, and the factor.
func (e *edge) multiple() (*edge, float64) {
	if x, y := e.operands("Div"); !math.IsNaN(y.number()) {
		return x, 1 / y.number()
	}
	return e.beside("Mul")
}

// factors takes apart a product of a few: it is the number times x to the power times the others.
func (e *edge) factors(x *edge, depth int) (number float64, power int, others []*edge) {
	left, right := e.operands("Mul")
	switch base, exponent := e.operands("Pow"); {
	case e == x:
		return 1, 1, nil
	case !math.IsNaN(e.number()):
		return e.number(), 0, nil
	case base != nil && base == x && (exponent.number() == 2 || exponent.number() == 3):
		return 1, int(exponent.number()), nil
	case left == nil || depth == 0:
		return 1, 0, []*edge{e}
	}
	a, m, some := left.factors(x, depth-1)
	b, n, more := right.factors(x, depth-1)
	return a * b, m + n, append(some, more...)
}

// isPower reports whether e is the number times x to the power.
func (e *edge) isPower(number float64, x *edge, power int) bool {
	a, n, others := e.factors(x, 3)
	return e != nil && x != nil && near(a, number) && n == power && others == nil
}

// geluPattern finds x/2 · (1 + erf(x/√2)), and x/2 · (1 + tanh(√(2/π) (x + 0.044715x³))).
func geluPattern(n *node) bool {
	_, _, candidates := n.out[0].factors(nil, 2)
	for _, gate := range candidates {
		curve, one := gate.beside("Add")
		x, slope := curve.argument("Erf").multiple()
		op, fn := "GELU", ten.GELU
		if !near(slope, math.Sqrt2/2) {
			sum, slope := curve.argument("Tanh").multiple()
			var cube *edge
			if x, cube = sum.operands("Add"); !cube.isPower(0.044715, x, 3) {
				x, cube = cube, x
			}
			if op, fn = "GELUTanh", ten.GELUTanh; !near(slope, math.Sqrt(2/math.Pi)) || !cube.isPower(0.044715, x, 3) {
				continue
			}
		}
		if half, power, others := n.out[0].factors(x, 2); one == 1 && half == 0.5 && power == 1 && slices.Equal(others, []*edge{gate}) {
			return n.become(op, func(a *args) ten { return fn(a.tensor(0)) }, x)
		}
	}
	return false
}

func siluPattern(n *node) bool {
	x, y := n.out[0].operands("Mul")
	if x.argument("Sigmoid") == y {
		x, y = y, x
	}
	return x != nil && y.argument("Sigmoid") == x && n.become("SiLU", func(a *args) ten { return a.tensor(0).SiLU() }, x)
}

// meanOf returns what e is the mean of, if that keeps its axes and they are known.
func (b *builder) meanOf(e *edge) (x *edge, axes []int) {
	n := e.madeBy("ReduceMean")
	if n == nil || b.specs[n].int("keepdims", 1) == 0 {
		return nil, nil
	}
	if axes = b.specs[n].ints("axes"); n.input(1) != nil && n.in[1].constant.host != nil {
		axes = n.in[1].constant.host.ints()
	}
	if len(axes) == 0 {
		return nil, nil
	}
	return n.in[0], axes
}

// normalized finds x / sqrt(mean(x²) + ε), where the division may be a product with a reciprocal.
func (b *builder) normalized(e *edge) (x *edge, axes []int, epsilon float64) {
	x, root := e.operands("Div")
	left, right := e.operands("Mul")
	for _, pair := range [][2]*edge{{left, right}, {right, left}} {
		if one, divisor := pair[1].operands("Div"); one.number() == 1 {
			x, root = pair[0], divisor
		} else if divisor := pair[1].argument("Reciprocal"); divisor != nil {
			x, root = pair[0], divisor
		}
	}
	mean, epsilon := root.argument("Sqrt").beside("Add")
	if square, axes := b.meanOf(mean); square.isPower(1, x, 2) {
		return x, axes, epsilon
	}
	return nil, nil, 0
}

func (b *builder) layerNormPattern(n *node) bool {
	centred, axes, epsilon := b.normalized(n.out[0])
	x, mean := centred.operands("Sub")
	if same, own := b.meanOf(mean); x == nil || same != x || !slices.Equal(axes, own) {
		return false
	}
	return n.become("LayerNorm", func(a *args) ten {
		y, _, _ := a.tensor(0).Standardize(epsilon, axes...)
		return y
	}, x)
}

func (b *builder) rmsNormPattern(n *node) bool {
	x, axes, epsilon := b.normalized(n.out[0])
	return x != nil && slices.Equal(axes, []int{-1}) && n.become("RMSNorm", func(a *args) ten { return a.tensor(0).RMSNorm(epsilon) }, x)
}

// uncast looks through the casts to Float32 that lead to e. Those are idle in a model of that type.
func (b *builder) uncast(e *edge) *edge {
	for e.madeBy("Cast") != nil && b.specs[e.from].int("to", 0) == int(format.ElementOf(tensor.Float32)) {
		e = e.from.in[0]
	}
	return e
}

// phasePattern finds the phase of a spectrum, by PyTorch's atan2. That is exported as atan(y/x), plus or minus π where x is negative,
// which is wrong where y is 0: -π for π, and NaN for 0 at the origin. A vocoder meets both, in the first bin and in silence.
// ONNX Runtime mostly escapes by the rounding errors of its transform, but ours is exact there.
func phasePattern(n *node) bool {
	if n.op != "Where" || len(n.in) != 3 || n.in[1].madeBy("Where") == nil {
		return false
	}
	y, x := n.in[2].argument("Atan").operands("Div")
	if tested, zero := n.in[0].operands("Less"); x == nil || tested != x || zero.number() != 0 || !y.isOfSpectrum() {
		return false
	}
	return n.become("Phase", func(a *args) ten {
		written := tensor.Where(a.tensor(0), a.tensor(1), a.tensor(2))
		return tensor.Where(a.tensor(3).Eq(0), a.tensor(0).Cast(written.DType()).Mul(math.Pi), written)
	}, n.in[0], n.in[1], n.in[2], y)
}

// isOfSpectrum reports whether e is some of the elements of a Fourier transform.
func (e *edge) isOfSpectrum() bool {
	for e != nil && e.from != nil && slices.Contains([]string{"Gather", "Slice", "Transpose", "Squeeze", "Reshape", "Cast"}, e.from.op) {
		e = e.from.input(0)
	}
	return e.madeBy("STFT") != nil || e.madeBy("DFT") != nil
}

// floatSumsPattern finds sums of products of integers that are cast to floats, perhaps with a bias, as dynamic quantisation
// has them. It computes them as floats.
func (b *builder) floatSumsPattern(n *node) bool {
	cast := n.out[0].argument("Cast")
	if cast == nil || b.uncast(n.out[0]) != cast {
		return false
	}
	sums, bias := cast.operands("Add")
	for op, in := range map[string]func(dtype) operator{"MatMulInteger": matMulInteger, "ConvInteger": convInteger} {
		if source := cmp.Or(sums, cast).madeBy(op); source != nil {
			inFloats := in(tensor.Float32)(b.specs[source])
			return n.become("float "+op, func(a *args) ten {
				own := *a
				own.in, own.node = a.in[1:], source
				return plus(inFloats(&own)[0].tensor, a.optional(0))
			}, append([]*edge{bias}, source.in...)...)
		}
	}
	return false
}
