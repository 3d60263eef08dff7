package optim

import (
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// A scaler is the state of LossScaling.
type scaler struct {
	scale   *tensor.Tensor
	streak  *tensor.Tensor `state:"growth_tracker"` // good steps since the scale changed
	applied tensor.Switch  // to the gradients
}

const growthInterval = 2000

var (
	scalers   sync.Map    // that of each parameter's latest optimizer, by a weak pointer to that
	anyScaler atomic.Bool // which spares other programs the making of such pointers
)

// adopt makes s, which may be nil, the scaler of a parameter.
func (s *scaler) adopt(p *tensor.Tensor) {
	if s == nil && !anyScaler.Load() {
		return
	}
	anyScaler.Store(true)
	key := weak.Make(p)
	if _, had := scalers.Swap(key, s); !had {
		runtime.AddCleanup(p, scalers.Delete, any(key))
	}
}

// scaleOf returns the factor that the gradient of p has been multiplied by, or nil.
func scaleOf(p *tensor.Tensor) *tensor.Tensor {
	if !anyScaler.Load() {
		return nil
	}
	found, _ := scalers.Load(weak.Make(p))
	if s, _ := found.(*scaler); s != nil && s.applied.On() {
		return s.scale.To(p.Device())
	}
	return nil
}

// Backward is loss.Backward, with the gradients scaled if the optimizer has LossScaling.
func (o *Optimizer) Backward(loss *tensor.Tensor) {
	if o.scaler == nil {
		loss.Backward()
		return
	}
	loss.Retain().Mul(o.scaler.scale.To(loss.Device())).Backward()
	o.scaler.applied.Set(true)
}

// LossScale returns the factor by which the next Backward will multiply the gradients, as a 0-d tensor. Without LossScaling it is 1.
func (o *Optimizer) LossScale() *tensor.Tensor {
	if o.scaler == nil {
		return tensor.Ones()
	}
	return o.scaler.scale.Detach()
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
