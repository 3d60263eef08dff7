package crosscheck

import (
	"fmt"
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// alone does what fused does, an op at a time.
func (p *program) alone(leaves store) results {
	at, inputs, gradients, out := tensors{}, map[*value][]T{}, tensors{}, results{}
	for i, v := range p.values {
		if at[v] = leaves[v.key]; v.draw == nil {
			at[v] = v.on(func(in *value) T {
				x := at[in].Detach()
				inputs[v] = append(inputs[v], x.SetRequiresGrad(p.gradients && x.DType() == tensor.Float64))
				return x
			}).Realize()
		}
		if v.output {
			out[fmt.Sprint("v", i)] = at[v]
		}
		if v.output && p.gradients {
			gradients[v] = leaves[v.cotangent()].Cast(tensor.Float64).Realize()
		}
	}
	for i, v := range slices.Backward(p.values) {
		for j, x := range inputs[v] {
			if gradients[v] != nil && x.RequiresGrad() && at[v].RequiresGrad() {
				part := tensor.VJP(at[v], gradients[v], x)[0].Detach().Realize()
				if sum := gradients[v.in[j]]; sum != nil {
					part = part.Add(sum).Realize()
				}
				gradients[v.in[j]] = part
			}
		}
		if p.learns(v) && gradients[v] != nil {
			if out[fmt.Sprint("gradient of v", i)] = gradients[v]; p.descends {
				leaves[v.key] = descend(at[v], gradients[v]).Realize()
			}
		} else if v.next != nil {
			leaves[v.key] = at[v.next].Detach()
		}
	}
	return out
}

// differ measures each error against the element and against the usual size of all.
func differ(got, want []float64, tolerance float64) error {
	squares, wrong, worst := 0.0, 0, 0
	for _, x := range want {
		if !math.IsNaN(x) {
			squares += x * x
		}
	}
	usual := math.Sqrt(squares/float64(len(want))) + 1
	if usual < 1.001 {
		usual = 30 // of the terms that cancel, as in the gradient of a bias before a norm, or of queries whose keys are all alike
	}
	for i, x := range want {
		if miss := math.Abs(got[i] - x); !(miss <= tolerance*(usual+math.Abs(x)) || math.IsNaN(x) && math.IsNaN(got[i])) {
			if wrong++; wrong == 1 || miss > math.Abs(got[worst]-want[worst]) {
				worst = i
			}
		}
	}
	if wrong > 0 {
		return fmt.Errorf("%d of %d elements are wrong; element %d is %g, not %g", wrong, len(want), worst, got[worst], want[worst])
	}
	return nil
}
