package tensor

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	"github.com/tinyrepl/tinyrepl/internal/fault"
)

// NoGrad runs fn such that what it builds has no history. That covers all that fn calls, such as the body of a loop over
// an iterator that yields from inside it, and the goroutines and [iter.Pull] iterators that fn starts. If one of those
// goes on after fn has returned, differentiating what it then computes is an error.
//
// Goroutines that were there before are not affected, so a worker calls NoGrad itself. If fn leaves all its work
// with parameters to one that does not, it is an error for the caller to differentiate the results.
func NoGrad(fn func()) { handle.NoGrad(fn) }

// RequiresGrad reports whether gradients can flow to or through t.
func (t *Tensor) RequiresGrad() bool { return t.peek().Tracked }

// SetRequiresGrad says whether [Tensor.Backward] is to find the gradient of t, and returns t.
// Turning it off drops any history that t has. Turning it on does nothing to a tensor with history,
// whose gradient [Gradient] finds; to make a parameter of it, call [Tensor.Detach] first.
func (t *Tensor) SetRequiresGrad(on bool) *Tensor {
	if on {
		floats("SetRequiresGrad", t.peek().DType)
	}
	was := t.RequiresGrad()
	if t.IsSnapshot() {
		panic(fault.OnSnapshot("SetRequiresGrad"))
	}
	if on != was {
		t.handle().Convert(t.node("SetRequiresGrad"), on)
	}
	return t
}

// Detach returns the value of t without its history.
func (t *Tensor) Detach() *Tensor { return wrap(t.node("Detach").Detach()) }

// Backward adds the gradient of t, which has one element, to [Tensor.Grad] of each tensor behind it that
// [Tensor.SetRequiresGrad] turned on. It leaves these gradients pending, but computes any that it adds to.
//
// t must be of the parameters' present values. If one has been updated since, using its gradient is an error.
func (t *Tensor) Backward() {
	y := differentiable("Backward", t)
	if !y.Tracked {
		panic(graph.Errorf("Backward", "the tensor depends on nothing that requires gradients"))
	}
	handle.Backward(y, unitSeed("Backward", y))
}

// Grad returns the gradient that [Tensor.Backward] has left for t, without history, or nil.
// It is a copy: to change the gradient, use [Tensor.SetGrad].
func (t *Tensor) Grad() *Tensor {
	return (*Tensor)(t.handle().GradCopy())
}

// SetGrad replaces the gradient of t by one of the same shape, type and device. nil removes it.
func (t *Tensor) SetGrad(grad *Tensor) {
	like := t.peek()
	if grad == nil {
		t.handle().SetGrad(nil)
		return
	}
	t.handle().SetGrad(gradientFor("SetGrad", like, grad).Beside(like))
}

// Gradient returns the gradient of y, which has one element, for each of xs: zeros where y does not
// depend on it. The results have history, so they can be differentiated in turn. No Grad changes.
func Gradient(y *Tensor, xs ...*Tensor) []*Tensor {
	out := differentiable("Gradient", y)
	return pullBack("Gradient", out, unitSeed("Gradient", out), xs)
}

// VJP returns the vector-Jacobian products of y: the gradients for xs, given that v is the gradient of y.
func VJP(y, v *Tensor, xs ...*Tensor) []*Tensor {
	out := differentiable("VJP", y)
	return pullBack("VJP", out, gradientFor("VJP", out, v), xs)
}

func pullBack(op string, y, seed *graph.Node, xs []*Tensor) []*Tensor {
	vars := make([]*handle.Var, len(xs))
	for i, x := range xs {
		if !x.RequiresGrad() {
			panic(graph.Errorf(op, "tensor %d does not require gradients; call SetRequiresGrad before using it", i))
		}
		vars[i] = x.handle()
	}
	return wrapAll(handle.Gradient(y, seed, vars))
}

func differentiable(op string, t *Tensor) *graph.Node {
	y := t.node(op)
	floats(op, y.DType)
	if !y.Tracked {
		handle.CheckGradientsOn(op)
	}
	return y
}

func unitSeed(op string, y *graph.Node) *graph.Node {
	if y.Size() != 1 {
		panic(graph.Errorf(op, "needs one element, not shape %s; reduce it first, or use VJP", graph.Tuple(y.Shape)))
	}
	return y.Like(1)
}

// gradientFor returns the node of grad, if it can be the gradient of x.
func gradientFor(op string, x *graph.Node, grad *Tensor) *graph.Node {
	g := grad.node(op)
	sameDevice(op, x, g)
	if g.DType != x.DType || !slices.Equal(g.Shape, x.Shape) {
		panic(graph.Errorf(op, "the gradient is %v %s, but its tensor is %v %s",
			g.DType, graph.Tuple(g.Shape), x.DType, graph.Tuple(x.Shape)))
	}
	return g
}

// WithGradient returns the value of t, with a rule of the caller's in place of its history. Given
// the gradient of the result, the result and the inputs as they are now, rule returns the gradient of
// each input; nil stands for zeros. If it builds them from its arguments, they can be differentiated in turn.
func (t *Tensor) WithGradient(rule func(grad, out *Tensor, inputs []*Tensor) []*Tensor, inputs ...*Tensor) *Tensor {
	const op = "WithGradient"
	y, xs := t.node(op), nodes(op, inputs)
	floats(op, y.DType)
	if rule == nil {
		panic(graph.Errorf(op, "the rule is nil"))
	}
	return wrap(y.Custom(func(g, out *graph.Node) []*graph.Node {
		handle.SideEffect()
		given := rule(wrap(g), wrap(out), wrapAll(xs))
		if len(given) != len(xs) {
			panic(graph.Errorf(op, "the rule returned %d gradients for %d inputs", len(given), len(xs)))
		}
		grads := make([]*graph.Node, len(xs))
		for i, grad := range given {
			if grad != nil {
				grads[i] = gradientFor(op, xs[i], grad)
				checkLinear(grads[i], g)
			}
		}
		return grads
	}, xs...))
}
