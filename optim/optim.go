// Package optim updates parameters from their gradients.
//
// One step of training is
//
//	opt.ZeroGrad()
//	loss.Backward()
//	opt.Step()
//
// Gradients add up until ZeroGrad, so several calls of Backward before a Step accumulate a larger batch.
// All that an optimizer remembers is held in tensors. So each of its methods but LR and String works inside a
// jitted function, and package state saves and restores an optimizer as it does a model.
package optim

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/tinyrepl/tinyrepl/internal/fault"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// An Optimizer updates a list of parameters by a rule.
//
// A Float16 or BFloat16 parameter is updated through a Float32 master copy, with Float32 state.
// Move and cast a model before making its optimizer.
// Unlike PyTorch's, its state has one vector named step, with a count for each parameter.
type Optimizer struct {
	lr     *tensor.Tensor
	steps  *tensor.Tensor              `state:"step"` // how often each parameter has been updated
	state  []map[string]*tensor.Tensor // of each parameter
	scaler *scaler                     // nil without LossScaling

	name        string
	params      []parameter      `state:"-"`
	held        []*tensor.Tensor `state:"-"` // all that a step reads or changes, the parameters first
	update      func(*Update)
	ofUser      bool // update is the user's own
	maxGradNorm float64
}

type parameter struct {
	*tensor.Tensor
	group  *settings
	dtype  tensor.DType // when the optimizer was made, as is the device
	device string
}

// checkUnmoved panics if p, which is parameter i, is not as its optimizer found it.
func (p parameter) checkUnmoved(i int) {
	if p.DType() != p.dtype || p.Device() != p.device {
		panic(tensor.Errorf("Step", "parameter %d was %v on %s when the optimizer was made, and is now %v on %s; move and cast the model first",
			i, p.dtype, p.device, p.DType(), p.Device()))
	}
}

// master is the state that holds a half-precision parameter in full.
const master = "master_weight"

// A method is what sets one kind of optimizer apart.
type method struct {
	name     string
	defaults settings
	options  []string // that apply to it alone
	state    func(*settings) []string
	update   func(*Update)
}

func (m method) optimizer(params []*tensor.Tensor, lr float64, opts []Option) *Optimizer {
	m.defaults.lrScale = 1
	base := m.settings(m.defaults, opts, wholeOptions)
	o := &Optimizer{name: m.name, update: m.update, maxGradNorm: base.maxGradNorm, params: m.parameters(params, base, opts)}
	if len(o.params) == 0 {
		panic(tensor.Errorf(m.name, "there are no parameters to optimize; nn.Parameters lists only the tensors that a model holds and that require gradients"))
	}
	precision, device := tensor.Float32, o.params[0].device
	for _, p := range o.params {
		o.held = append(o.held, p.Tensor)
	}
	tensor.Register(o.held, false)
	for _, p := range o.params {
		names, dtype := slices.Clone(m.state(p.group)), p.dtype
		if dtype < tensor.Float32 {
			names, dtype = append(names, master), tensor.Float32
		}
		state := map[string]*tensor.Tensor{}
		for _, name := range names {
			state[name] = tensor.FromFunc(dtype, p.device, nil, p.Shape()...).Reshard(p.Sharding())
			o.held = append(o.held, state[name])
		}
		o.state, precision = append(o.state, state), max(precision, dtype)
	}
	o.lr = scalar(checkRate(m.name, "the learning rate", lr), precision, device)
	o.steps = tensor.FromFunc(tensor.Int32, device, nil, len(o.params))
	o.held = append(o.held, o.lr, o.steps)
	if base.lossScale != 0 {
		o.scaler = &scaler{scale: scalar(base.lossScale, tensor.Float32, device), streak: scalar(0, tensor.Int32, device)}
		o.held = append(o.held, o.scaler.scale, o.scaler.streak)
	}
	for _, p := range o.params {
		o.scaler.adopt(p.Tensor)
	}
	return o
}

// parameters lists each parameter once, with the settings of its group.
func (m method) parameters(params []*tensor.Tensor, base *settings, opts []Option) []parameter {
	var list []parameter
	place := map[*tensor.Tensor]int{}
	add := func(params []*tensor.Tensor, group *settings) {
		for i, p := range params {
			at, listed := place[p]
			switch {
			case p == nil:
				panic(tensor.Errorf(m.name, "parameter %d is nil", i))
			case !p.DType().IsFloat():
				panic(tensor.Errorf(m.name, "parameter %d is %v, which has no gradients", i, p.DType()))
			case p.IsSnapshot():
				panic(fault.OnSnapshot(m.name))
			case !listed && group != base && !p.IsParameter():
				panic(tensor.Errorf(m.name, "tensor %d of a group has never required gradients, so it is no parameter; take the model's own from nn.NamedParameters", i))
			case !p.IsLeaf():
				panic(tensor.Errorf(m.name, "parameter %d is computed from other tensors, so no gradient arrives at it; Detach it, then SetRequiresGrad", i))
			case !listed:
				place[p], list = len(list), append(list, parameter{p, group, p.DType(), p.Device()})
			case list[at].group != base && list[at].group != group:
				panic(tensor.Errorf(m.name, "a parameter of shape %s is in two groups", tensor.Shape(p.Shape())))
			default:
				list[at].group = group
			}
		}
	}
	add(params, base)
	for _, opt := range opts {
		if opt.group != nil {
			add(opt.group.params, m.settings(*base, opt.group.options, nil))
		}
	}
	return list
}

// ZeroGrad removes the gradient of every parameter.
func (o *Optimizer) ZeroGrad() {
	for _, p := range o.params {
		p.SetGrad(nil)
	}
	if o.scaler != nil {
		o.scaler.applied.Set(false)
	}
}

// LR returns the learning rate.
func (o *Optimizer) LR() float64 { return rateIn(o.lr) }

func rateIn(t *tensor.Tensor) float64 {
	// The shortest decimal that a Float32 stands for is the number that was set.
	lr, _ := strconv.ParseFloat(strconv.FormatFloat(t.Item(), 'g', -1, 8*t.DType().Size()), 64)
	return lr
}

// String says how the optimizer was made, and what its learning rate is now.
func (o *Optimizer) String() string {
	return fmt.Sprintf("%s(%d parameters, lr %v)", o.name, len(o.params), o.LR())
}

// SetLR sets the learning rate for the steps to come, those of a function that is jitted already included.
// The next Step of a [Scheduler] replaces it.
func (o *Optimizer) SetLR(lr float64) {
	o.lr.Assign(scalar(checkRate("SetLR", "the learning rate", lr), o.lr.DType(), o.lr.Device()))
}

// checkRate returns x, if it can be a learning rate or a factor on one.
func checkRate(op, what string, x float64) float64 {
	if !(x >= 0) || math.IsInf(x, 1) {
		panic(tensor.Errorf(op, "%s must be finite and not negative, but is %v", what, x))
	}
	return x
}

// scalar returns x as data. Unlike tensor.Full it needs no kernel, and the first plan to read it is the same as those that read what replaces it.
func scalar(x float64, dtype tensor.DType, device string) *tensor.Tensor {
	return tensor.NewAs(dtype, x).To(device)
}
