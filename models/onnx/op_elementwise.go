package onnx

import (
	"math"

	"github.com/tinyrepl/tinyrepl/models/onnx/internal/format"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// unary is an operator that keeps its input's type.
func unary(fn func(x ten) ten) operator {
	return func(*spec) kernel {
		return single(func(a *args) ten { return fn(a.tensor(0)).Cast(a.value(0).dtype()) })
	}
}

// unaryOnHost is unary for one that arithmetic on shapes uses.
func unaryOnHost(fn func(x ten) ten, whole func(int) int, real func(float64) float64) operator {
	return func(n *spec) kernel {
		onDevice := unary(fn)(n)
		return func(a *args) []value {
			x := a.value(0)
			shape, ok := onHost(x)
			switch d := x.dtype(); {
			case ok && d.IsFloat() && real != nil:
				return []value{tabulated(d, shape, func(at []int) number { return realNumber(real(x.host.at(at).real)).as(d) })}
			case ok && !d.IsFloat() && whole != nil:
				return []value{tabulated(d, shape, func(at []int) number { return wholeNumber(whole(x.host.at(at).whole)).as(d) })}
			}
			return onDevice(a)
		}
	}
}

// activation is an operator of floats with attributes. It computes halves in Float32.
func activation(read func(n *spec) func(x ten) ten) operator {
	return func(n *spec) kernel {
		fn := read(n)
		return unary(func(x ten) ten { return fn(wide(x)) })(n)
	}
}

func leakyReLU(n *spec) func(ten) ten {
	alpha := n.float("alpha", 0.01)
	return func(x ten) ten { return x.LeakyReLU(alpha) }
}

func elu(n *spec) func(ten) ten {
	alpha := n.float("alpha", 1)
	return func(x ten) ten { return x.ELU(alpha) }
}

func celu(n *spec) func(ten) ten {
	alpha := n.float("alpha", 1)
	return func(x ten) ten { return x.CELU(alpha) }
}

func selu(n *spec) func(ten) ten {
	alpha, gamma := n.float("alpha", 1.67326319), n.float("gamma", 1.05070102)
	return func(x ten) ten { return x.ELU(alpha).Mul(gamma) }
}

func hardSigmoid(n *spec) func(ten) ten {
	alpha, beta := n.float("alpha", 0.2), n.float("beta", 0.5)
	return func(x ten) ten { return x.Mul(alpha).Add(beta).Clamp(0, 1) }
}

func thresholdedReLU(n *spec) func(ten) ten {
	alpha := n.float("alpha", 1)
	return func(x ten) ten { return tensor.Where(x.Gt(alpha), x, 0) }
}

func shrink(n *spec) func(ten) ten {
	bias, lambda := n.float("bias", 0), n.float("lambd", 0.5)
	return func(x ten) ten {
		return tensor.Where(x.Lt(-lambda), x.Add(bias), tensor.Where(x.Gt(lambda), x.Sub(bias), 0))
	}
}

// swish is x·sigmoid(αx), with a default for α.
func swish(alpha float32) func(n *spec) func(ten) ten {
	return func(n *spec) func(ten) ten {
		if alpha := n.float("alpha", alpha); alpha != 1 {
			return func(x ten) ten { return x.Mul(x.Mul(alpha).Sigmoid()) }
		}
		return ten.SiLU
	}
}

func gelu(n *spec) func(ten) ten {
	if n.choice("approximate", "none", "tanh") == "tanh" {
		return ten.GELUTanh
	}
	return ten.GELU
}

func sign(x ten) ten {
	if x.DType().IsFloat() {
		return tensor.Where(x.IsNaN(), x, x.Sign())
	}
	return x.Sign()
}

func isNaN(*spec) kernel { return single(func(a *args) ten { return wide(a.tensor(0)).IsNaN() }) }

func isInf(n *spec) kernel {
	negative, positive := n.int("detect_negative", 1) != 0, n.int("detect_positive", 1) != 0
	return single(func(a *args) ten {
		x := wide(a.tensor(0))
		return x.Eq(math.Inf(-1)).And(negative).Or(x.Eq(math.Inf(1)).And(positive))
	})
}

// An arithmetic is a function of two operands that broadcast: on a device, and if it has those forms, on the host.
type arithmetic struct {
	device  func(x ten, y any) ten
	whole   func(x, y int) int
	real    func(x, y float64) float64
	compare func(less, equal, greater bool) bool
}

var (
	add      = arithmetic{device: ten.Add, whole: func(x, y int) int { return x + y }, real: func(x, y float64) float64 { return x + y }}
	subtract = arithmetic{device: ten.Sub, whole: func(x, y int) int { return x - y }, real: func(x, y float64) float64 { return x - y }}
	multiply = arithmetic{device: ten.Mul, whole: func(x, y int) int { return x * y }, real: func(x, y float64) float64 { return x * y }}
	divide   = arithmetic{device: quotient, whole: func(x, y int) int { return x / y }, real: func(x, y float64) float64 { return x / y }}
	modulo   = arithmetic{device: ten.Mod, whole: func(x, y int) int { return (x%y + y) % y }}
	fmod     = arithmetic{device: ten.Fmod, whole: func(x, y int) int { return x % y }, real: math.Mod}
	minimum  = arithmetic{device: ten.Minimum, whole: func(x, y int) int { return min(x, y) }, real: math.Min}
	maximum  = arithmetic{device: ten.Maximum, whole: func(x, y int) int { return max(x, y) }, real: math.Max}

	and = arithmetic{device: ten.And, whole: func(x, y int) int { return x & y }}
	or  = arithmetic{device: ten.Or, whole: func(x, y int) int { return x | y }}
	xor = arithmetic{device: ten.Xor, whole: func(x, y int) int { return x ^ y }}

	equal          = arithmetic{device: ten.Eq, compare: func(_, equal, _ bool) bool { return equal }}
	less           = arithmetic{device: ten.Lt, compare: func(less, _, _ bool) bool { return less }}
	greater        = arithmetic{device: ten.Gt, compare: func(_, _, greater bool) bool { return greater }}
	lessOrEqual    = arithmetic{device: ten.Le, compare: func(less, equal, _ bool) bool { return less || equal }}
	greaterOrEqual = arithmetic{device: ten.Ge, compare: func(_, equal, greater bool) bool { return greater || equal }}
)

func quotient(x ten, y any) ten {
	if x.DType().IsFloat() {
		return x.Div(y)
	}
	return x.TruncDiv(y)
}

func (f arithmetic) apply(x, y value, device string) value {
	if x.dtype() != y.dtype() {
		fail("the operands are %v and %v, and must have one type", x.dtype(), y.dtype())
	}
	shape, ok := onHost(x, y)
	each := func(d dtype, fn func(x, y number) number) value {
		return tabulated(d, shape, func(at []int) number { return fn(x.host.at(at), y.host.at(at)).as(d) })
	}
	switch d := x.dtype(); {
	case ok && f.compare != nil && d.IsFloat():
		return each(tensor.Bool, func(x, y number) number { return truth(f.compare(x.real < y.real, x.real == y.real, x.real > y.real)) })
	case ok && f.compare != nil:
		return each(tensor.Bool, func(x, y number) number {
			return truth(f.compare(x.whole < y.whole, x.whole == y.whole, x.whole > y.whole))
		})
	case ok && f.real != nil && d.IsFloat():
		return each(d, func(x, y number) number { return realNumber(f.real(x.real, y.real)) })
	case ok && f.whole != nil && !d.IsFloat():
		return each(d, func(x, y number) number { return wholeNumber(f.whole(x.whole, y.whole)) })
	}
	return of(f.device(x.on(device), y.on(device)))
}

// variadic applies f to all the inputs, from the left.
func (f arithmetic) variadic(*spec) kernel {
	return lone(func(a *args) value {
		total := a.value(0)
		for i := 1; i < len(a.in); i++ {
			total = f.apply(total, a.value(i), a.device)
		}
		return total
	})
}

func (f arithmetic) binary(n *spec) kernel {
	second := secondOperand(n)
	return lone(func(a *args) value { return f.apply(a.value(0), second(a), a.device) })
}

// secondOperand returns input 1. Before opset 7 an attribute may line it up with some axis of the first, instead of with the last.
func secondOperand(n *spec) func(a *args) value {
	if n.opset >= 7 || !n.flag("broadcast") || !n.has("axis") {
		n.idle("broadcast", "axis")
		return func(a *args) value { return a.value(1) }
	}
	axis := n.int("axis", 0)
	return func(a *args) value {
		rank, y := a.value(0).rank(), a.value(1)
		return y.reshape(append(y.shape(), repeated(1, max(rank-axisOf(axis, rank)-y.rank(), 0))...))
	}
}

func mod(n *spec) kernel {
	if n.flag("fmod") {
		return fmod.binary(n)
	}
	return modulo.binary(n)
}

func bitShift(n *spec) kernel {
	if n.need("direction"); n.choice("direction", "LEFT", "RIGHT") == "LEFT" {
		return arithmetic{device: ten.Shl}.binary(n)
	}
	return arithmetic{device: ten.Shr}.binary(n)
}

func mean(n *spec) kernel {
	sum := add.variadic(n)
	return single(func(a *args) ten { return sum(a)[0].on(a.device).Div(len(a.in)) })
}

func pow(n *spec) kernel {
	second := secondOperand(n)
	return single(func(a *args) ten {
		x, y := a.tensor(0), second(a)
		if e, ok := y.scalar(); ok && x.DType().IsFloat() && y.rank() <= x.Rank() {
			return x.Pow(e)
		}
		exponent := y.on(a.device)
		if !x.DType().IsFloat() && exponent.DType().IsFloat() {
			return x.Cast(tensor.Float64).Pow(exponent.Cast(tensor.Float64)).Cast(x.DType())
		}
		return wide(x).Pow(exponent.Cast(wide(x).DType())).Cast(x.DType())
	})
}

func prelu(n *spec) kernel {
	opset := n.opset
	return single(func(a *args) ten {
		x, slope := a.tensor(0), a.tensor(1)
		if opset < 7 && slope.Rank() == 1 && x.Rank() > 2 { // one for each channel
			slope = along(slope, 1, x.Rank())
		}
		return tensor.Where(x.Lt(0), x.Mul(slope), x)
	})
}

func where(*spec) kernel {
	return lone(func(a *args) value {
		condition, x, y := a.value(0), a.value(1), a.value(2)
		shape, ok := onHost(condition, x, y)
		if !ok {
			return of(tensor.Where(a.tensor(0), a.tensor(1), a.tensor(2)))
		}
		return tabulated(x.dtype(), shape, func(at []int) number {
			if condition.host.at(at).whole != 0 {
				return x.host.at(at)
			}
			return y.host.at(at)
		})
	})
}

func clipByAttributes(n *spec) kernel {
	low, high := n.float("min", -math.MaxFloat32), n.float("max", math.MaxFloat32)
	return unary(func(x ten) ten { return wide(x).Clamp(low, high) })(n)
}

func clip(*spec) kernel {
	return lone(func(a *args) value {
		x := a.value(0)
		for i, bound := range []arithmetic{maximum, minimum} {
			if a.has(1 + i) {
				x = bound.apply(x, a.value(1+i).reshape(nil), a.device)
			}
		}
		return x
	})
}

func cast(n *spec) kernel {
	if n.need("to"); format.Element(n.int("to", 0)) == format.String {
		return castFromText(n.builder.texts)
	}
	to, convert := n.dtypeOr("to", tensor.Float32), caster(n)
	return lone(func(a *args) value { return convert(a, to) })
}

// castFromText is a cast to strings, which is supported if there is nothing to do.
func castFromText(known *texts) kernel {
	return lone(func(a *args) value {
		if !known.used || a.value(0).dtype() != textType {
			refuse("a cast of numbers to strings")
		}
		return a.value(0)
	})
}

func castLike(n *spec) kernel {
	convert := caster(n)
	return lone(func(a *args) value { return convert(a, a.value(1).dtype()) })
}

var float8Max = map[dtype]float64{tensor.Float8E4M3: 448, tensor.Float8E5M2: 57344}

func caster(n *spec) func(a *args, to dtype) value {
	saturate, known := n.int("saturate", 1) != 0, n.builder.texts
	n.idle("round_mode") // of e8m0 alone
	return func(a *args, to dtype) value {
		x := a.value(0)
		shape, ok := onHost(x)
		switch {
		case x.dtype() == to:
			return x
		case known.used && (x.dtype() == textType || to == textType):
			refuse("a cast between strings and numbers")
		case ok && computesOnHost(to):
			return tabulated(to, shape, func(at []int) number { return x.host.at(at).as(to) })
		case saturate && float8Max[to] > 0:
			return of(a.tensor(0).Cast(tensor.Float32).Clamp(-float8Max[to], float8Max[to]).Cast(to))
		}
		return of(a.tensor(0).Cast(to))
	}
}

func bitCast(n *spec) kernel {
	n.need("to")
	to := n.dtypeOr("to", tensor.Float32)
	return single(func(a *args) ten {
		x := a.tensor(0)
		if x.DType().Size() != to.Size() {
			fail("%v and %v differ in size", x.DType(), to)
		}
		if x.DType() == tensor.Bool || to == tensor.Bool {
			return x.Cast(to)
		}
		return x.Bitcast(to)
	})
}
