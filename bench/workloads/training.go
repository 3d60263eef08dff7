package main

import (
	"fmt"

	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A run trains a transformer from weights and on batches that every side can make. peers/torch_workloads.py has the same.
type run struct {
	name                               string
	layers, dim, batch, length, tenths int // the last counts the steps in each tenth of the run
}

const vocabulary = 64

func init() {
	for _, r := range []run{{"training/short", 1, 16, 2, 8, 1}, {"training/long", 4, 128, 16, 64, 50}} {
		workloads = append(workloads, workload{r.name, r.build})
	}
}

// data returns a step's tokens and targets. A token leaves four targets equally likely, so the loss falls to ln 4.
func (r run) data(step int) (x, y *tensor.Tensor) {
	token := func(i int) int64 { return int64((noise(step, i) + 0.5) * vocabulary) }
	tokens, targets := make([]int64, r.batch*r.length), make([]int64, r.batch*r.length)
	for i := range tokens {
		tokens[i], targets[i] = token(i), (token(i)+token(i+len(tokens))%4)%vocabulary
	}
	return tensor.New(tokens, r.batch, r.length), tensor.New(targets)
}

// build trains, leaves the mean loss of each tenth of the run as the digest, and returns a further step.
func (r run) build() func() *tensor.Tensor {
	model := nn.Sequential{nn.NewEmbedding(vocabulary, r.dim)}
	for range r.layers {
		model = append(model, newBlock(r.dim, 4))
	}
	model = append(model, nn.NewLayerNorm(r.dim), nn.NewLinear(r.dim, vocabulary))
	for _, p := range nn.Parameters(model) {
		start := pattern(p.Rank(), p.Shape()...).Mul(0.2)
		if p.Rank() == 1 {
			start = start.Add(0.5)
		}
		p.Assign(start)
	}
	opt := optim.NewAdam(nn.Parameters(model), 1e-3)
	step := func(x, y *tensor.Tensor) *tensor.Tensor {
		opt.ZeroGrad()
		loss := model.Forward(x).Reshape(-1, vocabulary).CrossEntropy(y)
		loss.Backward()
		opt.Step()
		return loss
	}
	if !*plain {
		step = jit.New(step)
	}
	for tenth := range 10 {
		sum := 0.0
		for i := range r.tenths {
			sum += step(r.data(tenth*r.tenths + i)).Item()
		}
		digests[r.name] += fmt.Sprint(" ", sum/float64(r.tenths))
	}
	x, y := r.data(0)
	return func() *tensor.Tensor { return step(x, y).Realize() }
}
