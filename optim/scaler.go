package optim

import (
	"math"
	"runtime"
	"sync"
	"weak"

	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A scaler is the state of LossScaling.
type scaler struct {
	scale   *tensor.Tensor
	streak  *tensor.Tensor `state:"growth_tracker"` // good steps since the scale changed
	applied handle.Switch  // to the gradients
}

const growthInterval = 2000

// scalers has the scaler of each parameter with the note Scaled, by a weak pointer to that.
var scalers sync.Map

// adopt makes s, which may be nil, the scaler of a parameter.
func (s *scaler) adopt(p *tensor.Tensor) {
	if s != nil {
		key := weak.Make(p)
		if _, had := scalers.Swap(key, s); !had {
			runtime.AddCleanup(p, scalers.Delete, any(key))
		}
	}
	varOf(p).Set(handle.Scaled, s != nil)
}

// scaleOf returns the factor that the gradient of p has been multiplied by, or nil.
func scaleOf(p *tensor.Tensor) *tensor.Tensor {
	if varOf(p).Has(handle.Scaled) {
		if s, _ := scalers.Load(weak.Make(p)); s.(*scaler).applied.On() {
			return s.(*scaler).scale.To(p.Device())
		}
	}
	return nil
}

// Backward is loss.Backward, with the gradients scaled if the optimizer has LossScaling.
func (o *Optimizer) Backward(loss *tensor.Tensor) {
	if o.scaler == nil {
		loss.Backward()
		return
	}
	scaled := loss.Mul(o.scaler.scale.To(loss.Device()))
	scaled.Backward()
	handle.WithLoss(handles(o.held[:len(o.params)]), varOf(loss).Load())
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
