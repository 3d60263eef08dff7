package optim

import (
	"maps"
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// Step updates every parameter that has a gradient. It computes the new parameters, the optimizer's
// state and the loss together, so reading the loss afterwards costs nothing. If it panics, nothing has changed.
func (o *Optimizer) Step() {
	if o.scaler != nil && !o.scaler.applied.On() && slices.ContainsFunc(o.params, func(p parameter) bool { return p.Grad() != nil }) {
		panic(tensor.Errorf("Step", "an optimizer with LossScaling needs opt.Backward(loss) in place of loss.Backward()"))
	}
	var key any
	if !o.ofUser {
		key = o
	}
	tensor.Update("Step", key, o.held, func() []*tensor.Tensor {
		values, changes := make([]*tensor.Tensor, len(o.held)), o.changes()
		for i, t := range o.held {
			values[i] = changes[t]
		}
		return values
	})
}

// changes says what tensors are to become.
type changes map[*tensor.Tensor]*tensor.Tensor

func (o *Optimizer) changes() changes {
	grads, updated := o.gradients()
	if !slices.Contains(updated, 1) {
		return nil
	}
	finite := o.scaler.unscale(grads)
	if o.maxGradNorm != 0 {
		clipNorm(grads, o.maxGradNorm)
	}
	s := &step{lr: o.lr, shared: map[sharedKey]*tensor.Tensor{}}
	if slices.Contains(updated, 0) {
		s.counts = o.steps.Add(tensor.New(updated).To(o.steps.Device()))
	} else {
		s.counts = o.steps.Add(1)
	}
	c := changes{o.steps: s.counts}
	for i, grad := range grads {
		if grad != nil {
			o.updateOne(c, s, i, grad)
		}
	}
	if finite != nil {
		for _, old := range o.held {
			if c[old] != nil {
				c[old] = tensor.Where(finite.To(old.Device()), c[old], old)
			}
		}
		o.scaler.adapt(c, finite)
	}
	return c
}

// gradients returns each parameter's gradient in at least Float32, or nil, and a 1 for each that has one.
func (o *Optimizer) gradients() (grads []*tensor.Tensor, present []int32) {
	grads, present = make([]*tensor.Tensor, len(o.params)), make([]int32, len(o.params))
	for i, p := range o.params {
		p.checkUnmoved(i)
		if grad := p.Grad(); grad != nil {
			grads[i], present[i] = widen(grad), 1
		}
	}
	return grads, present
}

func widen(t *tensor.Tensor) *tensor.Tensor {
	if t.DType() < tensor.Float32 {
		return t.Cast(tensor.Float32)
	}
	return t
}

func (o *Optimizer) updateOne(c changes, s *step, i int, grad *tensor.Tensor) {
	p, state := o.params[i], o.state[i]
	// The rule gets handles of its own, so that even its Assign changes nothing yet.
	u := &Update{Param: p.Detach(), Grad: grad, State: make(map[string]*tensor.Tensor, len(state)), settings: p.group, step: s, index: i}
	names := slices.Sorted(maps.Keys(state))
	for _, name := range names {
		u.State[name] = state[name].Detach()
	}
	if full := state[master]; full != nil {
		// The copy counts only where it rounds to the parameter, which may have been assigned or loaded since.
		u.Param = tensor.Where(full.Cast(p.dtype).Eq(u.Param), full, widen(u.Param))
	}
	u.LR = u.share("lr", func() *tensor.Tensor {
		if p.group.lrScale == 1 {
			return s.lr
		}
		return s.lr.Mul(p.group.lrScale)
	})

	o.update(u)

	if state[master] != nil {
		u.State[master] = u.Param
	}
	if len(u.State) != len(state) {
		panic(tensor.Errorf("Step", "the rule left the state %q, but it declares %q", slices.Sorted(maps.Keys(u.State)), names))
	}
	c[p.Tensor] = conform("the parameter", u.Param, p.Tensor)
	for _, name := range names {
		c[state[name]] = conform(name, u.State[name], state[name])
	}
}

// conform returns a rule's value in the type of the tensor that it is for.
func conform(name string, value, t *tensor.Tensor) *tensor.Tensor {
	if value == nil {
		panic(tensor.Errorf("Step", "the rule left %s nil", name))
	}
	if got, want := value.Shape(), t.Shape(); !slices.Equal(got, want) || value.Device() != t.Device() {
		panic(tensor.Errorf("Step", "the rule changed %s from %s on %s to %s on %s", name, tensor.Shape(want), t.Device(), tensor.Shape(got), value.Device()))
	}
	if value.DType() != t.DType() {
		return value.Cast(t.DType())
	}
	return value
}

// A step is what the updates of one call of Step have in common.
type step struct {
	lr, counts *tensor.Tensor
	shared     map[sharedKey]*tensor.Tensor
}

type sharedKey struct {
	name   string
	group  *settings
	dtype  tensor.DType
	device string
}

// A Rule is an optimizer of the user's own.
type Rule struct {
	// State names the tensors that are kept for each parameter. They have its shape and start at zero.
	State []string

	// Update is called in each step for each parameter that has a gradient.
	// It replaces u.Param and the entries of u.State by their new values.
	Update func(u *Update)
}

// An Update is one step of one parameter. Its tensors are on one device, and are Float32 or Float64.
type Update struct {
	Param, Grad *tensor.Tensor
	LR          *tensor.Tensor // 0-d
	State       map[string]*tensor.Tensor

	*settings
	step  *step
	index int
}

// New returns an optimizer that follows rule.
func New(params []*tensor.Tensor, lr float64, rule Rule, opts ...Option) *Optimizer {
	if rule.Update == nil || slices.Contains(rule.State, master) {
		panic(tensor.Errorf("optim.New", "a rule needs an Update function, and its state may not be named %q", master))
	}
	o := method{name: "optim.New", state: keeps(rule.State...), update: rule.Update}.optimizer(params, lr, opts)
	o.ofUser = true
	return o
}

// Count returns, as a 0-d tensor, how often the parameter has been updated, this time included.
func (u *Update) Count() *tensor.Tensor {
	return u.own(u.share("count", func() *tensor.Tensor { return u.step.counts })).Reshape()
}

// share returns a value that is built once for all parameters of the same group, type and device.
func (u *Update) share(name string, build func() *tensor.Tensor) *tensor.Tensor {
	key := sharedKey{name, u.settings, u.Grad.DType(), u.Grad.Device()}
	if u.step.shared[key] == nil {
		u.step.shared[key] = build().Cast(key.dtype).To(key.device)
	}
	return u.step.shared[key]
}

// own picks this parameter's element from a value that has one for each.
func (u *Update) own(each *tensor.Tensor) *tensor.Tensor {
	if u.Grad.Rank() == 0 {
		return each.Index(u.index)
	}
	return each.Narrow(0, u.index, 1)
}

// bias returns 1 - beta^count for each parameter, in a form that keeps its digits when beta is near 1.
func (u *Update) bias(beta float64) *tensor.Tensor {
	return u.step.counts.Cast(u.Grad.DType()).To(u.Grad.Device()).Mul(math.Log(beta)).Expm1().Neg()
}
