package optim

import (
	"math"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// ClipGradNorm scales the gradients of params down, if need be, so that their joint Euclidean norm is
// at most limit. It returns the norm that they had, which the next Step computes along with the loss.
// With LossScaling, use the option MaxGradNorm instead.
func ClipGradNorm(params []*tensor.Tensor, limit float64) *tensor.Tensor {
	total := tensor.Zeros()
	var vars []*engine.Var
	rewriteGradients("ClipGradNorm", params, limit, func(of []*engine.Var, grads []*tensor.Tensor) {
		total, vars = clipNorm(grads, limit), of
	})
	engine.WithLoss(vars, handle(total).Load())
	return total
}

// ClipGradValue clamps every element of the gradients of params to between -limit and limit.
func ClipGradValue(params []*tensor.Tensor, limit float64) {
	rewriteGradients("ClipGradValue", params, limit, func(_ []*engine.Var, grads []*tensor.Tensor) {
		for i, grad := range grads {
			grads[i] = grad.Clamp(-limit, limit)
		}
	})
}

// rewriteGradients lets rewrite replace the gradients that are present, if there are any.
func rewriteGradients(op string, params []*tensor.Tensor, limit float64, rewrite func(of []*engine.Var, grads []*tensor.Tensor)) {
	if !(limit >= 0) {
		panic(graph.Errorf(op, "the limit is %v, but may not be negative", limit))
	}
	var vars []*engine.Var
	var grads []*tensor.Tensor
	seen := map[*tensor.Tensor]bool{}
	for _, p := range params {
		if p != nil && handle(p).Has(engine.Snapshot) {
			panic(engine.OnSnapshot(op))
		}
		if grad := p.Grad(); grad != nil && !seen[p] {
			vars, grads, seen[p] = append(vars, handle(p)), append(grads, widen(grad)), true
		}
	}
	if len(vars) == 0 {
		return
	}
	rewrite(vars, grads)
	for i, v := range vars {
		v.SetGrad(handle(grads[i]).Load().Cast(v.Peek().DType))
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

// A scaler is the state of LossScaling.
type scaler struct {
	scale   *tensor.Tensor
	streak  *tensor.Tensor `state:"growth_tracker"` // good steps since the scale changed
	applied engine.Switch  // to the gradients
}

const growthInterval = 2000

// Backward is loss.Backward, with the gradients scaled if the optimizer has LossScaling.
func (o *Optimizer) Backward(loss *tensor.Tensor) {
	if o.scaler == nil {
		loss.Backward()
		return
	}
	scaled := loss.Mul(o.scaler.scale.To(loss.Device()))
	scaled.Backward()
	engine.WithLoss(handles(o.held[:len(o.params)]), handle(loss).Load())
	o.scaler.applied.Set(true)
}

// unscale divides the scale out of the gradients, and returns whether all are finite. A nil scaler returns nil.
func (s *scaler) unscale(grads []*tensor.Tensor) (finite *tensor.Tensor) {
	if s == nil {
		return nil
	}
	scaleAll(grads, s.scale.Reciprocal())
	// Zero times an infinity or a NaN is NaN.
	return sumOver(grads, func(g *tensor.Tensor) *tensor.Tensor { return g.Mul(0) }).Eq(0).To(s.scale.Device())
}

func (s *scaler) adapt(c changes, finite *tensor.Tensor) {
	streak := tensor.Where(finite, s.streak.Add(1), 0)
	due := streak.Eq(growthInterval)
	grown := tensor.Where(s.scale.Gt(math.MaxFloat32/2), s.scale, s.scale.Mul(2))
	c[s.scale] = tensor.Where(due, grown, tensor.Where(finite, s.scale, s.scale.Mul(0.5)))
	c[s.streak] = tensor.Where(due, 0, streak)
}
