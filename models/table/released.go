package table

import (
	"github.com/tinyrepl/tinyrepl/datasets"
	"github.com/tinyrepl/tinyrepl/models/train"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A perceptron is the network in the checkpoints of earlier releases, which predict and resume as they did.
type perceptron struct {
	input  scale `state:""`
	target scale // of a quantity
	layers nn.Sequential
}

type scale struct{ mean, std *tensor.Tensor }

func (s scale) standardize(x *tensor.Tensor) *tensor.Tensor {
	return tensor.Where(x.IsNaN(), 0, x.Sub(s.mean).Div(s.std))
}

func newPerceptron(features, classes int) *perceptron {
	const width = 64
	p := &perceptron{input: scale{tensor.Zeros(features), tensor.Ones(features)}, layers: nn.Sequential{
		nn.NewLinear(features, width), nn.ReLU(), nn.NewLinear(width, width), nn.ReLU(), nn.NewLinear(width, max(classes, 1)),
	}}
	if classes == 0 {
		p.target = scale{tensor.Zeros(1), tensor.Ones(1)}
	}
	return p
}

// Forward is as [Network.Forward].
func (p *perceptron) Forward(x *tensor.Tensor) *tensor.Tensor {
	outputs := p.layers.Forward(p.input.standardize(x))
	if p.target.mean == nil {
		return outputs.Softmax(-1)
	}
	return outputs.Mul(p.target.std).Add(p.target.mean)
}

// resume goes on training, and returns the score on the fifth of the rows that it holds out.
func (p *perceptron) resume(run *train.Run, rows datasets.Split, s Settings) (Score, error) {
	rest, held := rows.Holdout(0.2, 1)
	run.Model = p
	err := run.FitEpochs(optim.NewAdamW(nn.Parameters(p), s.LR), rest, min(s.Batch, rest.Len()), s.Epochs, func(x, y *tensor.Tensor) *tensor.Tensor {
		outputs := p.layers.Forward(p.input.standardize(x))
		if p.target.mean == nil {
			return outputs.CrossEntropy(y)
		}
		return outputs.MSELoss(p.target.standardize(y))
	})
	if err != nil {
		return Score{}, err
	}
	return scoreOf(p.Forward(held.X).Float64s(), held.Y.Float64s(), p.target.mean), nil
}
