package main

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"log"

	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/models/gpt2"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/tensor"
)

//go:embed targets.json
var targets []byte

// A target is work in bfloat16 by which a GPU's kernels are judged. peers/torch_targets.py reads the same list.
type target struct {
	Name, Op string
	Shape    []int // of each factor, of the queries, keys and values, or of the tokens
	Backward bool  // the gradients are computed too
	Calls    int   // that are timed together, with one wait at their end

	Layers, Width, Heads, Vocabulary int
}

func init() {
	var all []target
	if err := json.Unmarshal(targets, &all); err != nil {
		log.Fatal(err)
	}
	for _, t := range all {
		workloads = append(workloads, workload{t.Name, t.build})
	}
}

func (t target) build() func() *tensor.Tensor {
	call := t.kernel
	if t.Op == "gpt2" {
		call = t.training
	}
	once := call()
	return func() *tensor.Tensor {
		for range t.Calls - 1 {
			once()
		}
		return once().Realize()
	}
}

// kernel leaves the digest of a product or of causal attention, and returns a call that starts it again.
func (t target) kernel() func() *tensor.Tensor {
	input := func(seed int, scale float64) *tensor.Tensor {
		return pattern(seed, t.Shape...).Mul(scale).Cast(tensor.BFloat16).Realize()
	}
	inputs := []*tensor.Tensor{input(0, 4), input(1, 4)} // so that attention is far from uniform
	apply := func() *tensor.Tensor { return inputs[0].MatMul(inputs[1]) }
	if t.Op == "attention" {
		inputs = append(inputs, input(4, 1))
		apply = func() *tensor.Tensor { return tensor.Attention(inputs[0], inputs[1], inputs[2], tensor.Causal()) }
	}
	compute := func() []*tensor.Tensor { return []*tensor.Tensor{apply()} }
	if t.Backward {
		grad := input(2, 1)
		for _, x := range inputs {
			x.SetRequiresGrad(true)
		}
		compute = func() []*tensor.Tensor {
			y := apply()
			results := append([]*tensor.Tensor{y}, tensor.VJP(y, grad, inputs...)...)
			for i := range results {
				results[i] = results[i].Detach()
			}
			return results
		}
	}
	compute = jit.New(compute)
	digests[t.Name] = digest(compute())
	return func() *tensor.Tensor { return compute()[0] }
}

// training leaves the first losses of GPT-2 on one batch as the digest, and returns a call that starts a further step.
func (t target) training() func() *tensor.Tensor {
	model := gpt2.New(gpt2.Config{Vocabulary: t.Vocabulary, Context: t.Shape[1], Width: t.Width, Layers: t.Layers, Heads: t.Heads})
	for _, p := range nn.Parameters(model) {
		start := pattern(p.Rank(), p.Shape()...).Mul(0.07)
		if p.Rank() == 1 {
			start = start.Add(0.5)
		}
		p.Assign(start.Realize())
	}
	tokens := func(seed int) *tensor.Tensor {
		return pattern(seed, t.Shape...).Add(0.5).Mul(t.Vocabulary).Cast(tensor.Int64).Realize()
	}
	opt, x, y := optim.NewAdamW(nn.Parameters(model), 3e-4), tokens(5), tokens(6)
	step := jit.New(func(x, y *tensor.Tensor) (loss *tensor.Tensor) {
		opt.ZeroGrad()
		tensor.Autocast(tensor.BFloat16, func() { loss = model.Forward(x).Reshape(-1, t.Vocabulary).CrossEntropy(y.Reshape(-1)) })
		loss.Backward()
		opt.Step()
		return loss
	})
	for range 4 {
		digests[t.Name] += fmt.Sprint(" ", step(x, y).Item())
	}
	return func() *tensor.Tensor { return step(x, y) }
}
