package optim

import (
	"fmt"
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// An LBFGS minimises a smooth loss by the limited-memory BFGS method. It suits a loss over a fixed set of data, as that of a PINN is.
// It keeps two vectors of the size of all parameters for each iteration that it remembers. Package state saves and restores it.
type LBFGS struct {
	lr     *tensor.Tensor
	memory lbfgsMemory `state:""`

	params []parameter `state:"-"`
	how    lbfgsSettings
}

// An lbfgsMemory is what one iteration leaves for the next. Its tensors are replaced, and never assigned to.
// Vectors have an element for each of all the parameters'.
type lbfgsMemory struct {
	iterations *tensor.Tensor `state:"n_iter"`
	lastGrad   *tensor.Tensor `state:"prev_flat_grad"`
	lastStep   *tensor.Tensor `state:"prev_step"`
	scale      *tensor.Tensor `state:"h_diag"` // of the identity that the inverse Hessian starts from
	history    []correction   // the latest first
	inUse      *tensor.Tensor `state:"history_length"` // the others are zeros, which take no memory
}

// A correction is a step s, the change y of the gradient over it, and 1/(y·s).
type correction struct{ s, y, rho *tensor.Tensor }

type lbfgsSettings struct {
	maxIter, maxEval, historySize  int
	toleranceGrad, toleranceChange float64
	strongWolfe                    bool
}

// MaxIter sets the most iterations in one Step of LBFGS.
func MaxIter(n int) Option {
	return count("MaxIter", n, 1, func(s *settings) *int { return &s.lbfgs.maxIter })
}

// MaxEval sets after how many calls of its closure a Step of LBFGS stops. A line search may take one more.
func MaxEval(n int) Option {
	return count("MaxEval", n, 1, func(s *settings) *int { return &s.lbfgs.maxEval })
}

// HistorySize sets how many iterations LBFGS remembers.
func HistorySize(n int) Option {
	return count("HistorySize", n, 1, func(s *settings) *int { return &s.lbfgs.historySize })
}

// ToleranceGrad makes a Step of LBFGS stop when no element of the gradient is greater in size.
func ToleranceGrad(tolerance float64) Option {
	return number("ToleranceGrad", tolerance, 0, unbounded, func(s *settings) *float64 { return &s.lbfgs.toleranceGrad })
}

// ToleranceChange makes a Step of LBFGS stop when the loss, or every parameter, changes by less.
func ToleranceChange(tolerance float64) Option {
	return number("ToleranceChange", tolerance, 0, unbounded, func(s *settings) *float64 { return &s.lbfgs.toleranceChange })
}

// StrongWolfe makes LBFGS search along each direction for a step that lowers the loss and flattens its slope, starting at the learning rate.
// The search backs away from a loss that is NaN or infinite.
func StrongWolfe() Option {
	return Option{name: "StrongWolfe", apply: func(s *settings) { s.lbfgs.strongWolfe = true }}
}

// NewLBFGS returns an LBFGS for Float32 or Float64 parameters. The usual lr is 1. It takes StrongWolfe, MaxIter (20),
// MaxEval (5/4 of MaxIter), HistorySize (100), ToleranceGrad (1e-7) and ToleranceChange (1e-9).
func NewLBFGS(params []*tensor.Tensor, lr float64, opts ...Option) *LBFGS {
	const op = "NewLBFGS"
	s := configure(op, settings{lbfgs: lbfgsSettings{maxIter: 20, historySize: 100, toleranceGrad: 1e-7, toleranceChange: 1e-9}}, opts,
		"StrongWolfe", "MaxIter", "MaxEval", "HistorySize", "ToleranceGrad", "ToleranceChange")
	o := &LBFGS{params: method{name: op}.parameters(params, &s, nil), how: s.lbfgs}
	if o.how.maxEval == 0 {
		o.how.maxEval = o.how.maxIter * 5 / 4
	}
	size, dtype := 0, tensor.Float32
	for i, p := range o.params {
		if p.dtype < tensor.Float32 {
			panic(tensor.Errorf(op, "parameter %d is %v, but differences of gradients need Float32 or Float64", i, p.dtype))
		}
		size, dtype = size+p.Size(), max(dtype, p.dtype)
	}
	if size == 0 {
		panic(tensor.Errorf(op, "there are no parameters to optimize; nn.Parameters lists only the tensors that a model holds and that require gradients"))
	}
	tensor.Register(params, false)

	device := o.params[0].device
	zeros := func(shape ...int) *tensor.Tensor { return tensor.FromFunc(dtype, device, nil, shape...) }
	o.lr = scalar(checkRate(op, "the learning rate", lr), dtype, device)
	o.memory = lbfgsMemory{iterations: counter(0), lastGrad: zeros(size), lastStep: zeros(size), scale: scalar(1, dtype, device), inUse: counter(0)}
	for range o.how.historySize {
		o.memory.history = append(o.memory.history, correction{zeros(size), zeros(size), zeros()})
	}
	return o
}

func counter(n int) *tensor.Tensor { return scalar(float64(n), tensor.Int64, "cpu") }

// ZeroGrad removes the gradient of every parameter.
func (o *LBFGS) ZeroGrad() {
	for _, p := range o.params {
		p.SetGrad(nil)
	}
}

// LR returns the learning rate.
func (o *LBFGS) LR() float64 { return rateIn(o.lr) }

// SetLR sets the learning rate for the steps to come.
func (o *LBFGS) SetLR(lr float64) {
	o.lr.Assign(scalar(checkRate("SetLR", "the learning rate", lr), o.lr.DType(), o.lr.Device()))
}

// String says how the optimizer was made, and what its learning rate is now.
func (o *LBFGS) String() string {
	return fmt.Sprintf("NewLBFGS(%d parameters, lr %v)", len(o.params), o.LR())
}

// Step takes up to MaxIter iterations, and returns the loss from before them. It calls closure at each point that it tries, with the
// gradients removed; closure computes the loss, calls Backward and returns the loss.
//
// Step decides by the values of the loss, so it cannot be inside a jitted function, but closure may be one.
// It panics if the first loss or gradient is not finite. If it panics, neither the parameters nor the optimizer have changed.
func (o *LBFGS) Step(closure func() *tensor.Tensor) *tensor.Tensor {
	if closure == nil || jit.Tracing() {
		panic(tensor.Errorf("Step", "LBFGS needs a closure, and reads each loss, which it cannot inside a jitted function; jit the closure instead"))
	}
	for i, p := range o.params {
		p.checkUnmoved(i)
	}
	d, before, done := &descent{LBFGS: o, closure: closure}, o.values(), false
	memory := o.memory
	defer func() {
		if !done {
			o.ZeroGrad()
			o.memory = memory
			o.set(before)
		}
	}()
	loss := d.run()
	done = true
	return loss
}

// values returns what the parameters hold now.
func (o *LBFGS) values() []*tensor.Tensor {
	values := make([]*tensor.Tensor, len(o.params))
	for i, p := range o.params {
		values[i] = p.Detach()
	}
	return values
}

func (o *LBFGS) set(values []*tensor.Tensor) {
	params := make([]*tensor.Tensor, len(o.params))
	for i, p := range o.params {
		params[i] = p.Tensor
	}
	tensor.Update("Step", nil, params, func() []*tensor.Tensor { return values })
}

// moveTo sets the parameters to origin + t·direction.
func (o *LBFGS) moveTo(origin []*tensor.Tensor, t float64, direction *tensor.Tensor) {
	values, start := make([]*tensor.Tensor, len(origin)), 0
	for i, x := range origin {
		part := direction.Narrow(0, start, x.Size()).Mul(t).Reshape(x.Shape()...)
		values[i], start = x.Add(part.Cast(x.DType()).To(x.Device())), start+x.Size()
	}
	o.set(values)
}

// gradient returns the gradients as one vector, with zeros for a parameter that has none.
func (o *LBFGS) gradient() *tensor.Tensor {
	parts, found := make([]*tensor.Tensor, len(o.params)), false
	for i, p := range o.params {
		grad := p.Grad()
		if found = found || grad != nil; grad == nil {
			grad = tensor.ZerosLike(p.Tensor)
		}
		parts[i] = grad.Reshape(p.Size()).To(o.lr.Device()).Cast(o.lr.DType())
	}
	if !found {
		panic(tensor.Errorf("Step", "the closure gave no parameter a gradient; it must call Backward on the loss"))
	}
	return tensor.Cat(0, parts...)
}

// A descent is one Step of an LBFGS.
type descent struct {
	*LBFGS
	closure     func() *tensor.Tensor
	evaluations int
}

func (d *descent) run() (firstLoss *tensor.Tensor) {
	d.ZeroGrad()
	firstLoss, grad := d.evaluate()
	here, steepest := trial{loss: firstLoss.Item(), grad: grad}, largest(grad)
	if !isFinite(here.loss) || !isFinite(steepest) {
		panic(tensor.Errorf("Step", "LBFGS needs a finite start, but the loss is %v and the greatest gradient %v", here.loss, steepest))
	}
	if steepest <= d.how.toleranceGrad {
		return firstLoss
	}
	for i := 1; ; i++ {
		direction, t := d.memory.direction(here.grad), d.LR()
		if d.memory.iterations.Item() == 1 { // when nothing is known of the curvature
			t *= min(1, 1/here.grad.Abs().Sum().Item())
		}
		here.t, here.slope = 0, dot(here.grad, direction).Item()
		if here.slope > -d.how.toleranceChange {
			d.memory.lastStep = direction.Mul(t).Realize()
			return firstLoss
		}
		next := d.advance(here, direction, t, i == d.how.maxIter)
		d.memory.lastStep = direction.Mul(next.t).Realize()
		if i == d.how.maxIter || d.evaluations >= d.how.maxEval || d.hasConverged(here, next) {
			return firstLoss
		}
		here = next
	}
}

func (d *descent) hasConverged(before, after trial) bool {
	return largest(after.grad) <= d.how.toleranceGrad || largest(d.memory.lastStep) <= d.how.toleranceChange ||
		math.Abs(after.loss-before.loss) < d.how.toleranceChange
}

// advance moves the parameters along a direction, by t or by what a line search makes of that.
// Without one, the last point of a Step is not evaluated, since the next Step does that.
func (d *descent) advance(from trial, direction *tensor.Tensor, t float64, isLast bool) trial {
	origin := d.values()
	evaluate := func(t float64) trial {
		d.ZeroGrad()
		d.moveTo(origin, t, direction)
		loss, grad := d.evaluate()
		return trial{t, loss.Item(), dot(grad, direction).Item(), grad}
	}
	next := trial{t: t}
	if d.how.strongWolfe {
		search := lineSearch{from, evaluate, d.how.maxEval - d.evaluations, d.how.toleranceChange / largest(direction)}
		next = search.from(t)
	} else if !isLast {
		return evaluate(t)
	}
	d.moveTo(origin, next.t, direction)
	return next
}

func (d *descent) evaluate() (loss, grad *tensor.Tensor) {
	d.evaluations++
	if loss = d.closure(); loss == nil || loss.Size() != 1 {
		panic(tensor.Errorf("Step", "the closure must return the loss, as a tensor of one element"))
	}
	loss, grad = loss.Detach(), d.gradient()
	tensor.Realize(loss, grad)
	return loss, grad
}

// direction begins an iteration at a point with this gradient. It returns the gradient times minus the
// estimate of the inverse Hessian, by the two-loop recursion.
func (m *lbfgsMemory) direction(grad *tensor.Tensor) *tensor.Tensor {
	m.learn(m.lastStep, grad.Sub(m.lastGrad))
	m.lastGrad, m.iterations = grad, counter(int(m.iterations.Item())+1)

	history := m.history[:m.length()]
	q, zero, alpha := grad.Neg().Realize(), scalar(0, grad.DType(), grad.Device()), make([]*tensor.Tensor, len(history))
	for i, c := range history {
		q, alpha[i] = correct(q, c.s, c.y, c.rho, zero)
	}
	q = q.Mul(m.scale).Realize()
	for i, c := range slices.Backward(history) {
		q, _ = correct(q, c.y, c.s, c.rho, alpha[i])
	}
	return q
}

// correct is a step of either loop. It is a plan by itself, so that a history of any length needs no other.
var correct = jit.New(func(q, a, b, rho, alpha *tensor.Tensor) (next, beta *tensor.Tensor) {
	beta = dot(a, q).Mul(rho)
	return q.Add(b.Mul(alpha.Sub(beta))), beta
}, jit.Frozen())

// learn remembers a step and the change of the gradient, in place of the oldest, if the loss curved upwards over it.
func (m *lbfgsMemory) learn(s, y *tensor.Tensor) {
	ys := dot(y, s)
	curved := ys.Gt(1e-11) // the rest is not used, and tensor.DetectAnomaly would object to it
	rho, scale := tensor.Where(curved, ys.Reciprocal(), 0), tensor.Where(curved, ys.Div(dot(y, y)), 0)
	if tensor.Realize(y, ys, rho, scale); ys.Item() > 1e-10 {
		m.history = append([]correction{{s, y, rho}}, m.history[:len(m.history)-1]...)
		m.scale, m.inUse = scale, counter(min(m.length()+1, len(m.history)))
	}
}

func (m *lbfgsMemory) length() int {
	n := m.inUse.Ints()[0]
	if n < 0 || n > len(m.history) {
		panic(tensor.Errorf("Step", "the state that was loaded is damaged: its history_length is %d, of %d", n, len(m.history)))
	}
	return n
}

func dot(a, b *tensor.Tensor) *tensor.Tensor { return a.Mul(b).Sum() }

func largest(x *tensor.Tensor) float64 { return x.Abs().Max().Item() }
