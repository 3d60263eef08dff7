package optim

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/internal/fault"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// ClipGradNorm scales the gradients of params down, if need be, so that their joint Euclidean norm is
// at most limit. It returns the norm that they had, which the next Step computes along with the loss.
// Under LossScaling, the limit and the norm are those of the unscaled gradients.
func ClipGradNorm(params []*tensor.Tensor, limit float64) *tensor.Tensor {
	total := tensor.Zeros()
	rewriteGradients("ClipGradNorm", params, limit, func(grads []*tensor.Tensor) { total = clipNorm(grads, limit).Retain() })
	return total
}

// ClipGradValue clamps every element of the gradients of params to between -limit and limit.
// Under LossScaling, the limit is that of the unscaled gradients.
func ClipGradValue(params []*tensor.Tensor, limit float64) {
	rewriteGradients("ClipGradValue", params, limit, func(grads []*tensor.Tensor) {
		for i, grad := range grads {
			grads[i] = grad.Clamp(-limit, limit)
		}
	})
}

// rewriteGradients lets rewrite replace the gradients that are present, if there are any.
func rewriteGradients(op string, params []*tensor.Tensor, limit float64, rewrite func(grads []*tensor.Tensor)) {
	if !(limit >= 0) {
		panic(tensor.Errorf(op, "the limit is %v, but may not be negative", limit))
	}
	var owners, grads, scales []*tensor.Tensor
	seen := map[*tensor.Tensor]bool{}
	for _, p := range params {
		if p.IsSnapshot() {
			panic(fault.OnSnapshot(op))
		}
		if grad := p.Grad(); grad != nil && !seen[p] {
			grad, scale := widen(grad), scaleOf(p)
			if scale != nil {
				grad = grad.Div(scale)
			}
			owners, grads, scales, seen[p] = append(owners, p), append(grads, grad), append(scales, scale), true
		}
	}
	if len(owners) == 0 {
		return
	}
	before := slices.Clone(grads)
	rewrite(grads)
	for i, p := range owners {
		if scales[i] != nil { // an overflow stays, so that Step skips
			grads[i] = tensor.Where(before[i].IsFinite(), grads[i], before[i]).Mul(scales[i])
		}
		p.SetGrad(grads[i].Cast(p.DType()))
	}
}

// clipNorm clips the gradients that are not nil, and returns their norm.
func clipNorm(grads []*tensor.Tensor, limit float64) *tensor.Tensor {
	total := sumOver(grads, func(g *tensor.Tensor) *tensor.Tensor { return g.Mul(g) }).Sqrt()
	factor := total.Add(1e-6).Reciprocal().Mul(limit).Minimum(1)
	scaleAll(grads, factor)
	return total
}

// sumOver adds up all the elements of f of each gradient that is not nil. There must be one.
func sumOver(grads []*tensor.Tensor, f func(*tensor.Tensor) *tensor.Tensor) (total *tensor.Tensor) {
	for _, grad := range grads {
		switch {
		case grad == nil:
		case total == nil:
			total = f(grad).Sum()
		default:
			total = total.Add(f(grad).Sum().To(total.Device()))
		}
	}
	return total
}

func scaleAll(grads []*tensor.Tensor, factor *tensor.Tensor) {
	for i, grad := range grads {
		if grad != nil {
			grads[i] = grad.Mul(factor.Cast(grad.DType()).To(grad.Device()))
		}
	}
}
