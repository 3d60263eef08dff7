package tensor

import (
	"fmt"
	"math"
	"strings"
)

var createRows = []row{
	{"torch.tensor([[1.5, 2], [3, 4]])", func() T { return New([][]float64{{1.5, 2}, {3, 4}}) }, ""},
	{"torch.tensor([1, 2, 3, 4]).reshape(-1, 2)", func() T { return New([]int{1, 2, 3, 4}, -1, 2) }, ""},
	{"torch.tensor([[1, 2.5], [True, 4]])", func() T { return New([]any{[]any{1, 2.5}, [2]any{true, 4}}) }, ""},
	{"torch.tensor(True), torch.tensor(3, dtype=torch.int8)", func() (T, T) { return New(true), New(int8(3)) }, ""},
	{"torch.tensor([[], []])", func() T { return New([][]float32{{}, {}}) }, ""},
	{"torch.tensor([0.1, 1e300], dtype=torch.float64)", func() T { return NewAs(Float64, []float64{0.1, 1e300}) }, ""},
	{"torch.tensor([2.7, -2.7], dtype=torch.int32)", func() T { return NewAs(Int32, []float64{2.7, -2.7}) }, ""},
	{"torch.tensor([256], dtype=torch.uint8)", func() T { return NewAs(Uint8, []int{256}) }, ""},
	{"torch.zeros(2, 3), torch.ones(()), torch.ones(0, 2)", func() (T, T, T) { return Zeros(2, 3), Ones(), Ones(0, 2) }, ""},
	{"torch.full((3,), 7), torch.full((2,), -inf)", func() (T, T) { return Full(7, 3), Full(math.Inf(-1), 2) }, ""},
	{"torch.zeros_like(a), torch.ones_like(a), torch.full_like(a, 3)",
		func(a T) (T, T, T) { return ZerosLike(a), OnesLike(a), FullLike(a, 3) }, "2x3; -:i32; 3:bool; 2:f16"},
	{"torch.arange(5), torch.arange(2, 7), torch.arange(0)", func() (T, T, T) { return Arange(5), Arange(2, 7), Arange(0) }, ""},
	{"torch.arange(9, -4, -3), torch.arange(2**60, 2**60 + 3)", func() (T, T) { return Arange(9, -4, -3), Arange(1<<60, 1<<60+3) }, ""},
	{"torch.arange(0, 1, 0.1), torch.arange(2.5)", func() (T, T) { return Arange(0, 1, 0.1), Arange(2.5) }, ""},
	{"torch.arange(0, 1, 0)", func() T { return Arange(0, 1, 0) }, ""},
	{"torch.linspace(-1, 2, 7), torch.linspace(3, 4, 1)", func() (T, T) { return Linspace(-1, 2, 7), Linspace(3, 4, 1) }, ""},
	{"torch.eye(3), torch.eye(2, 5), torch.eye(0)", func() (T, T, T) { return Eye(3), Eye(2, 5), Eye(0) }, ""},
	{"torch.meshgrid(a, b, c, indexing='ij')", Meshgrid, "3 2 -; 2:i32 1:i32 0:i32"},
	{"torch.arange(5) < a[..., None]", func(a T) T { return a.SequenceMask(5) }, "2x3:i64:0..5; -:i32:=2; 0:i64"},
	{"F.one_hot(a, 5)", func(a T) T { return a.OneHot(5) }, "2x3:i64:0..4; -:i64:0..4; 0:i64; 2:i64:=1,5; 1:i64:=-1; 2"},
}

func cast(dtypes ...DType) func(T) []T {
	return func(a T) (ts []T) {
		for _, d := range dtypes {
			ts = append(ts, a.Cast(d))
		}
		return ts
	}
}

// pairsOfTypes has a case for each two types that PyTorch promotes.
func pairsOfTypes() string {
	var cases []string
	names := strings.Fields(":bool :u8 :i8 :i16 :i32 :i64 :f16 :bf16 :const :f64")
	for i, a := range names {
		for _, b := range names[:i+1] {
			cases = append(cases, fmt.Sprintf("0%s 0%s; 0%[1]s -%[2]s; -%[1]s 0%[2]s", a, b))
		}
	}
	return strings.Join(cases, ";")
}

const everyType = "3:bool; 3:u8; 3:i8; 3:i16; 3:i32; 3:i64; 3:f16; 3:bf16; 3; 3:f64"

var typeRows = []row{
	{"a.half(), a.bfloat16(), a.float(), a.double()", cast(Float16, BFloat16, Float32, Float64),
		everyType + "; 23:odd:const; 3:u16; 3:u32; 3:u64; 7:e4m3:const; 23:e5m2:odd:const"},
	{"a.bool(), a.char(), a.short(), a.int(), a.long()", cast(Bool, Int8, Int16, Int32, Int64), everyType + "; 5:i64:-70000..70000"},
	{"a.byte(), a.to(torch.uint16), a.to(torch.uint32), a.to(torch.uint64)", cast(Uint8, Uint16, Uint32, Uint64), "5:pos; 5:i32; 3:bool"},
	{"a.to(torch.float8_e4m3fn), a.to(torch.float8_e5m2)", cast(Float8E4M3, Float8E5M2), "53:odd:const; 7:i32"},
	{"a.view(torch.int32)", func(a T) T { return a.Bitcast(Int32) }, "5:const; 2x3:f64:const; 2x8:u8; 3x2:f16:const; 3:i16"},
	{"a.view(torch.uint8)", func(a T) T { return a.Bitcast(Uint8) }, "2x3:const; 3:i64; 3:i8; -:i32"},
	{"a + b", T.Add, pairsOfTypes() + "; 3:u8 3:i8; 3:f16 3:bf16; 3:i64 3:f16; 3:f16 -:f64; 3:u16 3; 3:e4m3 3"},
	{"a + 2, a * 0.3, a * True", func(a T) (T, T, T) { return a.Add(2), a.Mul(0.3), a.Mul(true) }, everyType},
	{"a * 1e5 / 1e5, a / 1e5", func(a T) (T, T) { return a.Mul(1e5).Div(1e5), a.Div(1e5) }, "3:f16:=0.25,-0.5,1:const"},
	{"a.detach() * a", func(a T) T { return a.Detach().Mul(a) }, "3:f64"},
	{"a.round().detach() + (a * b - (a * b).detach())", func(a, b T) T {
		return a.Round().WithGradient(func(g, _ T, in []T) []T { return []T{g.Mul(in[1]), g.Mul(in[0])} }, a, b)
	}, "5:f64 5:f64"},
}

const (
	unaryCases    = "31:odd; 7:f64; 3x5:view; -; 0x3; 5:f16; 5:i32"
	positiveCases = "31:odd; 7:f64:pos; 3x5:view:pos; -:pos; 0x3; 5:bf16:pos; 5:i32:pos"
	unitCases     = "31:odd; 7:f64:unit; 3x5:view:unit; -:unit; 0x3; 5:f16:unit"
)

var mathRows = []row{
	{"-a", T.Neg, unaryCases + "; 3:u8; 3:bool"},
	{"a.abs()", T.Abs, unaryCases + "; 3:u8"},
	{"a.sign()", T.Sign, unaryCases + "; 3:u8"},
	{"a.square()", T.Square, unaryCases},
	{"a.sqrt()", T.Sqrt, positiveCases},
	{"a.rsqrt()", T.Rsqrt, positiveCases},
	{"a.reciprocal()", T.Reciprocal, positiveCases},
	{"a.exp()", T.Exp, unaryCases + "; 3:bool"},
	{"a.exp2()", T.Exp2, unaryCases},
	{"a.expm1()", T.Expm1, unaryCases},
	{"a.log()", T.Log, positiveCases},
	{"a.log1p()", T.Log1p, positiveCases},
	{"a.log2()", T.Log2, positiveCases},
	{"a.log10()", T.Log10, positiveCases},
	{"a.erf()", T.Erf, unaryCases},
	{"a.floor()", T.Floor, unaryCases},
	{"a.ceil()", T.Ceil, unaryCases},
	{"a.trunc()", T.Trunc, unaryCases},
	{"a.round()", T.Round, unaryCases},
	{"a.sin()", T.Sin, unaryCases},
	{"a.cos()", T.Cos, unaryCases},
	{"a.tan()", T.Tan, unaryCases},
	{"a.asin()", T.Asin, unitCases},
	{"a.acos()", T.Acos, unitCases},
	{"a.atan()", T.Atan, unaryCases},
	{"a.sinh()", T.Sinh, unaryCases},
	{"a.cosh()", T.Cosh, unaryCases},
	{"a.tanh()", T.Tanh, unaryCases},
	{"a.asinh()", T.Asinh, unaryCases},
	{"a.acosh()", T.Acosh, positiveCases},
	{"a.atanh()", T.Atanh, unitCases},
}

const normalizeCases = "3x7; 2x3x5:f64; 5x3:view; 7x5:nan; 3x5:f16; 0x3; 3x0; 3x1; 2x131"

var activationRows = []row{
	{"a.relu()", T.ReLU, unaryCases},
	{"F.relu6(a)", T.ReLU6, unaryCases},
	{"a.sigmoid()", T.Sigmoid, unaryCases},
	{"F.silu(real(a))", T.SiLU, unaryCases},
	{"F.gelu(real(a).double()).to(real(a).dtype)", T.GELU, unaryCases},
	{"F.gelu(real(a), approximate='tanh')", T.GELUTanh, unaryCases},
	{"a * (1.702 * a).sigmoid()", T.QuickGELU, unaryCases},
	{"F.leaky_relu(real(a), 0.2)", func(a T) T { return a.LeakyReLU(0.2) }, unaryCases},
	{"F.elu(real(a), 0.7)", func(a T) T { return a.ELU(0.7) }, unaryCases},
	{"F.celu(real(a), 0.5)", func(a T) T { return a.CELU(0.5) }, unaryCases},
	{"F.selu(real(a))", T.SELU, unaryCases},
	{"F.hardtanh(real(a), -1, 1.5)", func(a T) T { return a.HardTanh(-1, 1.5) }, unaryCases},
	{"F.hardsigmoid(real(a))", T.HardSigmoid, "31:odd; 3x5:view; -; 0x3; 5:f16; 5:i32"},
	{"F.hardswish(real(a))", T.HardSwish, unaryCases},
	{"F.softplus(real(a))", T.Softplus, unaryCases},
	{"F.logsigmoid(real(a))", T.LogSigmoid, unaryCases},
	{"F.mish(real(a))", T.Mish, unaryCases},
	{"F.softsign(a)", T.Softsign, unaryCases},
	{"F.dropout(a, 0), F.dropout(a, 1)", func(a T) (T, T) { return a.Dropout(0), a.Dropout(1) }, "5; -"},
	{"a.softmax(-1)", func(a T) T { return a.Softmax(-1) }, normalizeCases + "; -; 3:=1000,999,-1000"},
	{"a.softmax(0)", func(a T) T { return a.Softmax(0) }, "5x19; 3x2x2:f64"},
	{"a.log_softmax(1)", func(a T) T { return a.LogSoftmax(1) }, normalizeCases + "; 1x3:=1000,999,-1000; 3"},
	{"F.softmin(a, -1)", func(a T) T { return a.Softmin(-1) }, "3x7; 5:f64"},
	{"((a - a.mean((0, 2), True)) / (a.var((0, 2), False, True) + 1e-3).sqrt(), a.mean((0, 2), True), a.var((0, 2), False, True))",
		func(a T) (y, mean, variance T) { return a.Standardize(1e-3, 0, 2) }, "2x3x4; 3x2x2:f64; 2x3; 2x3x4:i32"},
	{"F.layer_norm(a, a.shape[-1:], eps=1e-3)", func(a T) T { return a.LayerNorm(1e-3) }, normalizeCases + "; 4:=1000,1001,1002,1003"},
	{"F.rms_norm(a, a.shape[-1:], eps=1e-3)", func(a T) T { return a.RMSNorm(1e-3) }, normalizeCases},
	{"F.normalize(a, 2, 1)", func(a T) T { return a.Normalize(2, 1) }, "3x7; 2x3x2:f64; 1x2:=0,0"},
	{"F.batch_norm(a, b, c, d, e)", func(a, b, c, d, e T) T { return a.BatchNorm(b, c, d, e, 1e-5) },
		"2x3x5 3:const 3:pos:const 3 3; 2x3 2:const 3:pos:const 3 3"},
	{"F.batch_norm(a, b, c)", func(a, b, c T) T { return a.BatchNorm(b, c, nil, nil, 1e-5) }, "2x3 3:const 3:pos:const"},
}

const (
	shapeCases   = "3x1x5 2x1; 3x5:view 5; - -; 0x3 1; 2x3 2"
	oddPairs     = "13x1:odd:const 13:odd:const"
	binaryCases  = shapeCases + "; 7:f64 7:f64; 5:f16 5:f16; 7:i32 7:i32;" + oddPairs
	divisorCases = "3x1x5 2x1:pos; - -; 0x3 1; 7:f64 7:f64; 11:i32 11:i32:-4..-1; 11:i64 11:i64:pos; 5:u8 5:u8:pos;" + oddPairs
	bitCases     = "3x1:i32 5:i32; 7:u8 7:i16; 7:bool 7:bool; -:i64 -:i64; 0:i8 1:i8; 3 3"
	shiftCases   = "7:i32 7:i32:0..31; 7:u8 7:u8:0..7; 5:i64 5:i64:=0,1,40,63,64; 3:i8 3:i8:=8,100,-1; 3 3"
)

var arithmeticRows = []row{
	{"a + b", T.Add, binaryCases + "; 7:bool 7:bool; 3:u8:=200,255,1 3:u8:=100,1,2"},
	{"a - b", T.Sub, binaryCases + "; 3:bool 3:bool"},
	{"b - a", T.RSub, binaryCases},
	{"a * b", T.Mul, binaryCases + "; 7:bool 7:bool"},
	{"a / b", T.Div, binaryCases},
	{"b / a", T.RDiv, "3x5:pos 5; 5:i32 5:i32"},
	{"1 - a, 2 / a", func(a T) (T, T) { return a.RSub(1), a.RDiv(2) }, "5:pos; 5:i32:pos; 3:f16:pos"},
	{"a % b", T.Mod, divisorCases + "; 2:i32 2:i32:=1,0"},
	{"a.fmod(b)", T.Fmod, divisorCases + "; 2:i32 2:i32:=1,0"},
	{"a.div(b, rounding_mode='floor')", T.FloorDiv, divisorCases + "; 2:i32 2:i32:=1,0; 2:=1,-1 2:=0.1,0.1; 2:=1,inf 2:=0,2"},
	{"a.div(b, rounding_mode='trunc')", T.TruncDiv, divisorCases + "; 2:i32 2:i32:=1,0; 2:=1,inf 2:=0,2"},
	{"a % 3, a % -3, a // 2", func(a T) (T, T, T) { return a.Mod(3), a.Mod(-3), a.FloorDiv(2) }, "11:i64; 7:const"},
	{"a % 0.1, a.fmod(b), a.clamp(min=0.1)", func(a, b T) (T, T, T) { return a.Mod(0.1), a.Fmod(b), a.Clamp(0.1, nil) },
		"3:f16:=0.1,-3,200 -:=0.1:const; 3:bf16:=0.1,-3,200 -:=0.1:const"},
	{"a % 0", func(a T) T { return a.Mod(0) }, "2:i32; 2:const"},
	{"a ** b", T.Pow, "3x1x5:pos 2x1; 7:f64:pos 7:f64; 5 5:-2..3:const; 4:=0,0,0,2 4:=0,1,2,0; 17:i32:-3..3 17:i32:-2..5; 5:u8 5:u8:pos;" + oddPairs},
	{"[a ** e for e in (0, 1, 2, 3, 5)]", func(a T) []T { return []T{a.Pow(0), a.Pow(1), a.Pow(2), a.Pow(3), a.Pow(5)} },
		"7:f64; 7:i64; 3:=0,1,-1"},
	{"[a ** e for e in (0.5, -0.5, -1.0, -2.0, 1.7)]",
		func(a T) []T { return []T{a.Pow(0.5), a.Pow(-0.5), a.Pow(-1.0), a.Pow(-2.0), a.Pow(1.7)} }, "7:f64:pos; 3:i32:pos; 23:odd:const; 2:=1e-11,1e11"},
	{"a ** -1", func(a T) T { return a.Pow(-1) }, "3:i32"},
	{"2 ** a, 0.5 ** a", func(a T) (T, T) { return a.RPow(2), a.RPow(0.5) }, "5:f64; 5:i64:pos"},
	{"a.maximum(b)", T.Maximum, binaryCases + "; 11:ties 11:ties; 5:bool 5:bool"},
	{"a.minimum(b)", T.Minimum, binaryCases + "; 11:ties 11:ties; 5:bool 5:bool"},
	{"a.clamp(-1, 1.5)", func(a T) T { return a.Clamp(-1, 1.5) }, unaryCases},
	{"a.clamp(min=0), a.clamp(max=1), a.clamp(2, 1)", func(a T) (T, T, T) { return a.Clamp(0, nil), a.Clamp(nil, 1), a.Clamp(2, 1) },
		"7:i32; 7:ties"},
	{"a.clamp(b, c)", T.Clamp, "3x5 5:-2..-1 3x1:pos; 5:const 5:nan:const 5:const"},
	{"a.clamp(max=300)", func(a T) T { return a.Clamp(nil, 300) }, "3:u8"},
	{"a.lerp(b, c)", T.Lerp, "3x5 5 3x1; 7:f64 7:f64 7:f64:unit; 2:=1e8,1 2:=1,1e8 2:=1,0"},
	{"a.copysign(b)", T.CopySign, binaryCases},
	{"a.atan2(b)", T.Atan2, binaryCases},
	{"real(a).logaddexp(real(b))", T.LogAddExp, binaryCases + "; 2:=1000,-1000 2:=1000,-1001; 5:f64:ties 5:f64:ties"},
}

const compareCases = "3x1x5:ties 2x1:ties; - -; 0x3 1; 7:i32:ties 7:ties; 7:bool 7:bool; 5:u8 5:i8; 5:f16:ties 5:f16:ties; 2 3;" + oddPairs

var logicRows = []row{
	{"a == b", T.Eq, compareCases},
	{"a != b", T.Ne, compareCases},
	{"a < b", T.Lt, compareCases},
	{"a <= b", T.Le, compareCases},
	{"a > b", T.Gt, compareCases},
	{"a >= b", T.Ge, compareCases},
	{"a == 0.1, a > 0.5", func(a T) (T, T) { return a.Eq(0.1), a.Gt(0.5) }, "2:=0.1,1; 2:f16:=0.1,1; 2:f64:=0.1,1; 3:i32:=0,1,2"},
	{"a.long() < 300, a.long() > -1", func(a T) (T, T) { return a.Lt(300), a.Gt(-1) }, "3:u8:=0,50,255"},
	{"a & b", T.And, bitCases},
	{"a | b", T.Or, bitCases},
	{"a ^ b", T.Xor, bitCases},
	{"~a", T.Not, "5:i32; 5:u8; 5:bool; 3"},
	{"a << b", T.Shl, shiftCases},
	{"a >> b", T.Shr, shiftCases},
	{"a.isnan(), a.isinf(), a.isfinite()", func(a T) (T, T, T) { return a.IsNaN(), a.IsInf(), a.IsFinite() },
		"23:odd; 23:f16:odd; 2:f64:=1e300,inf; 3:i64; 3:bool"},
	{"a.isclose(b, 0.3, 0.5)",
		func(a, b T) T { return a.IsClose(b, 0.3, 0.5) }, "5x1 7; 5x1:i32 7:i32; 5:u8:pos 5:u8:pos; 5:bool 5:bool;" + oddPairs},
	{"torch.where(a, b, c)", Where,
		"3x1:bool 5 2x1x1; 7:bool 7:f64 7:f64; 23:bool 23:odd 23:nan; 5:bool 5:i32 -:f16; -:bool - -; 0:bool 1 1; 3 3 3"},
	{"torch.where(a, 1, 0), torch.where(a, 1.5, 0), torch.where(a, b, -1)",
		func(a, b T) (T, T, T) { return Where(a, 1, 0), Where(a, 1.5, 0), Where(a, b, -1) }, "5:bool 5:f16; 5:bool 5:i8"},
	{"a.masked_fill(b, -inf)", func(a, b T) T { return a.MaskedFill(b, math.Inf(-1)) }, "3x5 5:bool; 3:f16 3:bool; 3:i32 3:bool; 3 3"},
}
