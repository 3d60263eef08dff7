package checkup

import (
	"math"

	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/quant"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/tensor"
)

type tensors = []*tensor.Tensor

// A check computes the same results on any device.
type check struct {
	name      string
	tolerance float64 // relative to a value or to 1, whichever is greater
	compute   func() tensors

	hasFloat64, hasProducts bool
}

// data returns multiples of 1/8 from -2 to 2, which every float type holds exactly.
func data(shape ...int) *tensor.Tensor {
	values, state := make([]float32, tensor.Zeros(shape...).Size()), uint32(len(shape)+shape[0])
	for i := range values {
		state = state*1664525 + 1013904223
		values[i] = float32(state>>16%33)/8 - 2
	}
	return tensor.New(values, shape...)
}

// withGradients returns a result, and the gradients of the sum of its squares.
func withGradients(f func() *tensor.Tensor, inputs ...*tensor.Tensor) tensors {
	for _, x := range inputs {
		x.SetRequiresGrad(true)
	}
	y := f()
	return append(tensor.Gradient(y.Mul(y).Sum(), inputs...), y)
}

// The sizes are odd, so that tiles have ragged edges.
var checks = append(ofEachType(), []check{
	{name: "infinities and NaN", compute: func() tensors {
		x := tensor.New([]float64{math.NaN(), math.Inf(1), math.Inf(-1), 0, 1})
		return tensors{x.Sub(x), x.Eq(x), x.ReLU(), x.Gt(0), x.Max(), x.Cast(tensor.Float16)}
	}},
	{name: "random numbers", tolerance: 1e-4, compute: func() tensors { return tensors{tensor.Rand(1003), tensor.Randn(1003)} }},
	{name: "movement", compute: func() tensors {
		x := data(67, 37)
		return tensors{tensor.Cat(1, x.Transpose(0, 1), x.Flip(0).Reshape(37, 67)).Narrow(1, 3, 100), x.To("cpu").Add(1).Realize().To(device.Default())}
	}},
	{name: "reductions", compute: func() tensors {
		x := data(131, 523)
		return tensors{x.Sum(), x.Sum(0), x.Max(1), x.ArgMax(1)}
	}},
	{name: "softmax and layer norm", tolerance: 1e-4, compute: func() tensors {
		x := data(19, 301)
		return withGradients(func() *tensor.Tensor { return x.LayerNorm(1e-5).Softmax(1) }, x)
	}},
	{name: "scan and sort", compute: func() tensors {
		x := data(3, 301)
		values, places := x.TopK(5, 1)
		return tensors{x.CumSum(1), values, places}
	}},
	{name: "gather and scatter", compute: func() tensors {
		x := data(17, 33)
		return withGradients(func() *tensor.Tensor { return x.Index(tensor.Arange(50).Mul(7).Mod(17)) }, x)
	}},
	{name: "long scatter", compute: func() tensors { // the sums are of thirds, and so depend on their order
		places := tensor.Arange(300).Mul(7).Mod(17).Reshape(300, 1).Expand(300, 12)
		return tensors{data(17, 12).ScatterAdd(0, places, data(300, 12).Mul(1.0/3))}
	}},
	{name: "matmul", tolerance: 1e-4, hasProducts: true, compute: func() tensors {
		a, b := data(67, 45), data(45, 131)
		return withGradients(func() *tensor.Tensor { return a.MatMul(b) }, a, b)
	}},
	{name: "matmul of half types", tolerance: 1e-2, hasProducts: true, compute: func() (products tensors) {
		for _, half := range []tensor.DType{tensor.Float16, tensor.BFloat16} {
			products = append(products, data(80, 64).Cast(half).MatMul(data(64, 96).Cast(half)))
		}
		return products
	}},
	{name: "convolution", tolerance: 1e-4, hasProducts: true, compute: func() tensors {
		x, w := data(2, 3, 13, 11), data(5, 3, 3, 3)
		return withGradients(func() *tensor.Tensor { return x.Conv2d(w, nil, tensor.Padding(1)).MaxPool2d(2) }, x, w)
	}},
	{name: "convolution in vectors", tolerance: 1e-4, hasProducts: true, compute: func() tensors {
		x, w := data(2, 8, 5, 7), data(16, 8, 3, 3)
		halves := x.Cast(tensor.Float16).Conv2d(w.Cast(tensor.Float16), nil, tensor.Padding(1))
		return tensors{x.Conv2d(w, nil, tensor.Padding(1)), halves}
	}},
	{name: "quantised weights", tolerance: 1e-4, compute: func() (products tensors) {
		x := data(3, 256).Sign() // which rounding to bytes leaves as it is
		for _, bits := range []int{4, 8} {
			products = append(products, x.Linear(quant.Unpack(quant.Pack(data(20, 256), bits)), nil))
		}
		return products
	}},
	{name: "attention", tolerance: 1e-4, hasProducts: true, compute: func() tensors {
		q := data(2, 19, 16)
		return tensors{tensor.Attention(q, q.Flip(1), q.Flip(2), tensor.Causal())}
	}},
	training,
}...)

var training = check{name: "training", tolerance: 1e-3, hasProducts: true, compute: func() (losses tensors) {
	step := trainer(nn.Sequential{nn.NewLinear(12, 16), nn.ReLU(), nn.NewLinear(16, 4)})
	for i := range 12 { // each batch lies in other memory, which a replay must notice
		x := data(24, 12).Add(float64(i) / 8)
		losses = append(losses, step(x, tensor.Arange(24).Mod(4)))
	}
	return losses
}}

// trainer returns a step of training, which returns the loss.
func trainer(model nn.Layer) func(x, y *tensor.Tensor) *tensor.Tensor {
	opt := optim.NewAdam(nn.Parameters(model), 1e-2)
	return jit.New(func(x, y *tensor.Tensor) *tensor.Tensor {
		opt.ZeroGrad()
		loss := model.Forward(x).CrossEntropy(y)
		loss.Backward()
		opt.Step()
		return loss
	})
}
