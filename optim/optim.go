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

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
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
		panic(graph.Errorf(m.name, "there are no parameters to optimize; nn.Parameters lists only the tensors that a model holds and that require gradients"))
	}
	precision, device := tensor.Float32, o.params[0].device
	for _, p := range o.params {
		o.held = append(o.held, p.Tensor)
	}
	for _, p := range o.params {
		names, dtype := slices.Clone(m.state(p.group)), p.dtype
		if dtype < tensor.Float32 {
			names, dtype = append(names, master), tensor.Float32
		}
		state := map[string]*tensor.Tensor{}
		for _, name := range names {
			zeros := varOf(filled(0, dtype, p.device, p.Shape()...)).Load()
			state[name] = (*tensor.Tensor)(handle.New(zeros.Beside(varOf(p.Tensor).Peek())))
			o.held = append(o.held, state[name])
		}
		o.state, precision = append(o.state, state), max(precision, dtype)
		varOf(p.Tensor).Set(handle.Optimized, true)
	}
	o.lr = filled(checkRate(m.name, "the learning rate", lr), precision, device)
	o.steps = filled(0, tensor.Int32, device, len(o.params))
	o.held = append(o.held, o.lr, o.steps)
	if base.lossScale != 0 {
		o.scaler = &scaler{scale: filled(base.lossScale, tensor.Float32, device), streak: filled(0, tensor.Int32, device)}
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
				panic(graph.Errorf(m.name, "parameter %d is nil", i))
			case !p.DType().IsFloat():
				panic(graph.Errorf(m.name, "parameter %d is %v, which has no gradients", i, p.DType()))
			case varOf(p).Has(handle.Snapshot):
				panic(handle.OnSnapshot(m.name))
			case !listed && group != base && !varOf(p).Has(handle.Parameter):
				panic(graph.Errorf(m.name, "tensor %d of a group has never required gradients, so it is no parameter; take the model's own from nn.NamedParameters", i))
			case varOf(p).Peek().Tracked && !varOf(p).IsLeaf():
				panic(graph.Errorf(m.name, "parameter %d is computed from other tensors, so no gradient arrives at it; Detach it, then SetRequiresGrad", i))
			case !listed:
				place[p], list = len(list), append(list, parameter{p, group, p.DType(), p.Device()})
			case list[at].group != base && list[at].group != group:
				panic(graph.Errorf(m.name, "a parameter of shape %s is in two groups", graph.Tuple(p.Shape())))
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

func handles(tensors []*tensor.Tensor) []*handle.Var {
	vars := make([]*handle.Var, len(tensors))
	for i, t := range tensors {
		vars[i] = varOf(t)
	}
	return vars
}

// ZeroGrad removes the gradient of every parameter.
func (o *Optimizer) ZeroGrad() {
	for _, p := range o.params {
		varOf(p.Tensor).SetGrad(nil)
	}
	if o.scaler != nil {
		o.scaler.applied.Set(false)
	}
}

// LR returns the learning rate.
func (o *Optimizer) LR() float64 {
	// The shortest decimal that a Float32 stands for is the number that was set.
	lr, _ := strconv.ParseFloat(strconv.FormatFloat(o.lr.Item(), 'g', -1, 8*o.lr.DType().Size()), 64)
	return lr
}

// String says how the optimizer was made, and what its learning rate is now.
func (o *Optimizer) String() string {
	return fmt.Sprintf("%s(%d parameters, lr %v)", o.name, len(o.params), o.LR())
}

// SetLR sets the learning rate for the steps to come, those of a function that is jitted already included.
// The next Step of a [Scheduler] replaces it.
func (o *Optimizer) SetLR(lr float64) {
	o.lr.Assign(filled(checkRate("SetLR", "the learning rate", lr), o.lr.DType(), o.lr.Device()))
}

// checkRate returns x, if it can be a learning rate or a factor on one.
func checkRate(op, what string, x float64) float64 {
	if !(x >= 0) || math.IsInf(x, 1) {
		panic(graph.Errorf(op, "%s must be finite and not negative, but is %v", what, x))
	}
	return x
}

func varOf(t *tensor.Tensor) *handle.Var { return (*handle.Var)(t) }

func filled(x float64, dtype tensor.DType, device string, shape ...int) *tensor.Tensor {
	return (*tensor.Tensor)(handle.Filled(x, graph.DType(dtype), shape, device))
}
