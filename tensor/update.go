package tensor

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
)

// Convert makes t hold change(t), which may have another type, shape or device, and returns t. A gradient that t has is changed too.
// It is for moving or casting a model in place: a parameter stays one if it is still a float, and any other tensor keeps its history.
func (t *Tensor) Convert(change func(*Tensor) *Tensor) *Tensor {
	if change == nil {
		panic(graph.Errorf("Convert", "the function is nil"))
	}
	apply := func(n *graph.Node) *graph.Node { return change(wrap(n)).node("Convert") }
	if grad := t.handle().Grad(); grad != nil {
		t.handle().SetGrad(apply(grad))
	}
	t.handle().Move(apply)
	return t
}

// Update is an optimizer's step. It calls rule under [NoGrad], which returns a new value for each of ts, or nil for one that stays.
// One plan computes those, and the losses that gave ts their gradients. If that fails, no tensor has changed. op names the caller in errors.
//
// A key that is not nil is a promise, as for [Memoize], that the values follow from it, ts and their gradients alone.
func Update(op string, key any, ts []*Tensor, rule func() []*Tensor) {
	if slices.Contains(ts, nil) || rule == nil {
		panic(graph.Errorf(op, "a tensor or the rule is nil"))
	}
	handle.Update(op, key, appendHandles(make([]*handle.Var, 0, len(ts)), ts), func() []*graph.Node {
		values := make([]*graph.Node, len(ts))
		NoGrad(func() {
			given := rule()
			if len(given) != len(ts) {
				panic(graph.Errorf(op, "the rule returned %d values for %d tensors", len(given), len(ts)))
			}
			for i, value := range given {
				if value != nil {
					values[i] = successor(op, ts[i], value)
				}
			}
		})
		return values
	})
}

// WithUpdate returns the value of t, such that the first plan to compute it also makes state hold update(state), as a batch norm does
// with its running statistics. If state is used before then, it is updated first. Updates happen in the order of the calls.
// update may be called late, so it may use no tensor that could be assigned to in the meantime.
func (t *Tensor) WithUpdate(state *Tensor, update func(old *Tensor) *Tensor) *Tensor {
	const op = "WithUpdate"
	if state == nil || update == nil {
		panic(graph.Errorf(op, "needs a state and a function, not nil"))
	}
	return (*Tensor)(handle.After(t.handle(), state.handle(), func(old *handle.Var) *graph.Node {
		return successor(op, (*Tensor)(old), update((*Tensor)(old)))
	}))
}

// successor returns the node of value, if it can take the place of what t holds.
func successor(op string, t, value *Tensor) *graph.Node {
	old, n := t.peek(), value.node(op)
	if n.DType != old.DType || !slices.Equal(n.Shape, old.Shape) {
		panic(graph.Errorf(op, "the new value is %v %s, but its tensor is %v %s", n.DType, Shape(n.Shape), old.DType, Shape(old.Shape)))
	}
	return n
}
