package tensor

import (
	"strings"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
)

// Autocast runs fn in mixed precision, as torch.autocast does on the same kind of device. Matrix products, convolutions and attention
// cast their operands to dtype, which is Float16 or BFloat16, while losses, linear algebra and other ops that need the range cast theirs to Float32.
// The rest keep the type that they are given, and no Float64 is cast. Parameters and their gradients stay as they are.
// Autocast(Float32, fn) turns it off for a part.
//
// Like [NoGrad], it covers the goroutines that fn starts, and not those that were there before. If one goes on after fn
// has returned, an op that Autocast would have changed panics in it.
func Autocast(dtype DType, fn func()) {
	const op = "Autocast"
	needFunction(op, fn != nil)
	if dtype != Float16 && dtype != BFloat16 && dtype != Float32 {
		panic(graph.Errorf(op, "needs Float16, BFloat16 or Float32, not %v", dtype))
	}
	handle.Autocast(graph.DType(dtype), fn)
}

// A precision is what Autocast does to the operands of an op.
type precision uint8

const (
	asGiven precision = iota
	lower
	full
	fullOnCPU
	fullOnGPU
)

var precisions = func() map[string]precision {
	all := map[string]precision{}
	for p, ops := range map[precision]string{
		lower: "MatMul Linear Attention Conv1d Conv2d Conv3d ConvTranspose1d ConvTranspose2d ConvTranspose3d",
		full: "CrossEntropy NLLLoss MSELoss L1Loss HuberLoss KLDiv BinaryCrossEntropy BinaryCrossEntropyWithLogits CTCLoss Prod ProdKeep " +
			"QR SVD Cholesky CholeskySolve LUFactor LUSolve Solve SolveTriangular Inverse Det LogDet SlogDet Eigh FFT IFFT RFFT IRFFT STFT ISTFT Quantile GridSample",
		fullOnCPU: "MaxPool3d AvgPool3d MaxUnpool2d ReflectionPad",
		fullOnGPU: "Softmax LogSoftmax Softmin LayerNorm RMSNorm Normalize Norm NormKeep Sum SumKeep CumSum CumProd LogSumExp LogSumExpKeep " +
			"Exp Expm1 Log Log1p Log2 Log10 Pow RPow Square Reciprocal RDiv Rsqrt Softplus Asin Acos Sinh Cosh Tan Interpolate",
	} {
		for op := range strings.FieldsSeq(ops) {
			all[op] = p
		}
	}
	return all
}()

// autocast returns an operand of op in the type that Autocast gives it.
func autocast(op string, x *graph.Node) *graph.Node {
	dtype, on, outlived := handle.AutocastType()
	if !on && !outlived || !x.DType.IsFloat() || x.DType == graph.Float64 || x.Op == graph.Dequantize {
		return x
	}
	switch p, onCPU := precisions[op], device.TargetOf(x.Device).Threads == 0; {
	case p == asGiven, p == fullOnCPU && !onCPU, p == fullOnGPU && onCPU:
		return x
	case p != lower && x.DType == graph.Float32:
		return x
	case outlived:
		panic(handle.OutlivedAutocast(op))
	case p == lower:
		return x.Cast(dtype)
	}
	return x.Cast(graph.Float32)
}
