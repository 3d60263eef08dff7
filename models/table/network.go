package table

import (
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Folds is the number of parts into which training divides the rows.
const Folds = 5

// A Network is a weighted mean of experts, from a linear model to perceptrons, so that it is as simple as its table needs.
// An expert has a member for each fold of the rows, which has not learnt from that fold.
type Network struct {
	Encoding *Encoding
	Experts  []*Expert
	Shares   *tensor.Tensor // (experts), which sum to 1

	// Mean and Std undo the standardising of a quantity. They are nil if the network tells classes.
	Mean, Std *tensor.Tensor
}

// A recipe says how an expert is built and trained. The penalties are on its first layer, beside the sum of the losses of all rows.
type recipe struct {
	ramps  bool    // whether it reads those too
	hidden int     // layers
	rate   float64 // times the learning rate
	ridge  float64 // times the squared weights
	lasso  float64 // times the length of each input's weights, which drives those of idle inputs to zero
}

var recipes = []recipe{
	{rate: 5, ridge: 0.5},                        // logistic or linear regression
	{ramps: true, rate: 1, ridge: 1, lasso: 1},   // an additive model
	{hidden: 2, rate: 2, lasso: 6},               // a smooth function
	{ramps: true, hidden: 2, rate: 2, lasso: 4},  // one that bends in many inputs
	{ramps: true, hidden: 2, rate: 2, lasso: 16}, // or in few, as trees do
}

func newNetwork(e *Encoding, classes int) *Network {
	const width = 64
	n := &Network{Encoding: e}
	for _, r := range recipes {
		inputs := e.plain
		if r.ramps {
			inputs = e.Feature.Size()
		}
		n.Experts = append(n.Experts, newExpert(slices.Concat([]int{inputs}, slices.Repeat([]int{width}, r.hidden), []int{max(classes, 1)})))
	}
	n.Shares = tensor.Full(1/float64(len(n.Experts)), len(n.Experts))
	if classes == 0 {
		n.Mean, n.Std = tensor.Zeros(1), tensor.Ones(1)
	}
	return n
}

// Forward maps (rows, features) to the probabilities of the classes, (rows, classes), or to a quantity, (rows, 1).
func (n *Network) Forward(x *tensor.Tensor) *tensor.Tensor {
	inputs, answers := n.Encoding.Forward(x), make([]*tensor.Tensor, len(n.Experts))
	for i, e := range n.Experts {
		answers[i] = n.answers(e.Forward(inputs)).Mean(0)
	}
	return tensor.Stack(-1, answers...).Mul(n.Shares).Sum(-1)
}

// answers turns an expert's outputs into probabilities or a quantity.
func (n *Network) answers(outputs *tensor.Tensor) *tensor.Tensor {
	if n.Mean == nil {
		return outputs.Softmax(-1)
	}
	return outputs.Mul(n.Std).Add(n.Mean)
}

// An Expert is [Folds] perceptrons of one shape, which are computed together. It reads as many of the first inputs as it has room for.
type Expert struct {
	Layers []Layer
}

// A Layer is an affine map for each fold. Weight is (Folds, in, out), and Bias (Folds, 1, out).
type Layer struct{ Weight, Bias *tensor.Tensor }

// newExpert returns a frozen expert with layers between the sizes. The last starts at zero.
func newExpert(sizes []int) *Expert {
	e := &Expert{}
	for i, out := range sizes[1:] {
		l := Layer{tensor.Zeros(Folds, sizes[i], out), tensor.Zeros(Folds, 1, out)}
		if bound := 1 / math.Sqrt(float64(sizes[i])); i+2 < len(sizes) {
			l = Layer{tensor.Uniform(-bound, bound, Folds, sizes[i], out), tensor.Uniform(-bound, bound, Folds, 1, out)}
		}
		e.Layers = append(e.Layers, l)
		l.Weight.SetRequiresGrad(true)
		l.Bias.SetRequiresGrad(true)
	}
	nn.Freeze(e)
	return e
}

// Forward maps (rows, inputs), or (Folds, rows, inputs) with rows of its own for each member, to (Folds, rows, outputs).
func (e *Expert) Forward(x *tensor.Tensor) *tensor.Tensor {
	x = x.Narrow(-1, 0, e.Layers[0].Weight.Dim(1))
	if len(e.Layers) > 1 {
		x = x.Mul(x.Square().Div(9).Add(1).Rsqrt()) // outliers stay within ±3
	}
	for i, l := range e.Layers {
		if i > 0 {
			x = x.ReLU()
		}
		x = x.MatMul(l.Weight).Add(l.Bias)
	}
	return x
}
