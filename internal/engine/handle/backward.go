package handle

import (
	"slices"
	"sync/atomic"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/plan"
)

// plainPasses counts the calls of Backward outside any trace.
var plainPasses atomic.Uint64

// A pass is one call of Backward.
type pass struct {
	loss   *graph.Node
	leaves []*Var
	run    uint64 // outside a trace, the latest that had begun
}

// GradVar returns the handle that holds the gradient of v.
func (v *Var) GradVar() *Var {
	if v.grad.Load() == nil {
		v.grad.CompareAndSwap(nil, &Var{owner: v, born: v.born})
	}
	return v.grad.Load()
}

// Owner returns the handle whose gradient v holds, or nil.
func (v *Var) Owner() *Var { return v.owner }

// Grad returns the gradient that has arrived at v, or nil. It panics if that is stale.
func (v *Var) Grad() *graph.Node { return v.gradIn(currentTrace()) }

func (v *Var) gradIn(t *Context) *graph.Node {
	shape := v.peek(t).Shape // which panics if v has no value
	grad := v.GradVar().lookup(t, (*Var).current)
	if t == nil {
		noteRead(v.GradVar())
	}
	if grad == nil {
		return nil
	}
	if isStale(grad) && (grad.Origin == nil || t.owns(grad)) {
		panic(graph.Errorf("Backward", staleGradient, graph.Tuple(shape)))
	}
	return usable(t, grad)
}

// GradCopy returns a new handle on the gradient of v, or nil.
func (v *Var) GradCopy() *Var {
	grad := v.Grad()
	if grad == nil {
		return nil
	}
	c := New(grad)
	c.copyOf = v
	return c
}

// checkGrad panics if the user has meant to change the gradient of v, and changed only a copy.
func (v *Var) checkGrad(op string) {
	if v.Has(bypassed) {
		panic(graph.Errorf(op, "Assign to what Grad returns changes only that copy, and not the gradient of shape %s; use SetGrad", graph.Tuple(v.Peek().Shape)))
	}
}

// isStale reports whether what a gradient's handle holds is the barrier that stands for a stale one.
func isStale(grad *graph.Node) bool { return grad != nil && grad.Tracked }

// SetGrad replaces the gradient of v. nil removes it.
func (v *Var) SetGrad(grad *graph.Node) {
	checkNotInStep("SetGrad")
	checkNotPerSample("SetGrad", grad, "return it")
	t, g := currentTrace(), v.GradVar()
	v.Set(bypassed, false)
	g.store(t, grad, false)
	if grad == nil {
		g.setPass(t, nil)
	}
}

// gradients is graph.Gradients for the given nodes. The caller may not change the results.
func gradients(y, seed *graph.Node, wanted []*graph.Node) (nodes, grads []*graph.Node) {
	build := func() []*graph.Node {
		among := map[*graph.Node]bool{}
		for _, n := range wanted {
			among[n] = true
		}
		nodes, grads := graph.Gradients(y, seed, func(n *graph.Node) bool { return among[n] })
		return append(nodes, grads...)
	}
	var both []*graph.Node
	if y.Origin == nil {
		both = build()
	} else {
		both = y.Origin.Memoize(graph.KeyOf("gradients"), append([]*graph.Node{y, seed}, wanted...), false, build)
	}
	return both[:len(both)/2], both[len(both)/2:]
}

func checkNotSpent(op string, ends []*graph.Node) {
	if slices.ContainsFunc(ends, endsSpent) {
		panic(graph.Errorf(op, spentHistory))
	}
}

// Backward adds the gradient of loss, whose own is seed, to every handle that wants it.
func Backward(loss, seed *graph.Node) {
	checkNotInStep("Backward")
	checkNotPerSample("Backward", loss, "call Gradient, and return what that gives")
	t, ends := currentTrace(), endsOf(loss)
	checkNotSpent("Backward", ends)
	leaves, grads := gradients(loss, seed, slices.DeleteFunc(slices.Clone(ends), func(n *graph.Node) bool { return n.Op != graph.Leaf }))
	p := &pass{loss: loss, leaves: make([]*Var, len(leaves))}
	for i, leaf := range leaves {
		p.leaves[i] = leaf.Ref.(*Var)
		p.leaves[i].checkGrad("Backward")
	}
	if t == nil {
		p.run = runCount.Load()
		plainPasses.Add(1)
		realizeEarlier(p.leaves)
		checkGradients(loss, grads)
	}
	for i, v := range p.leaves {
		switch now := v.peek(t); {
		case !now.Tracked: // v has been frozen since loss was written
		case lag(leaves[i]) > 0:
			v.GradVar().hold(t, now.Like(0).Barrier(staleGradient))
		default:
			grad := grads[i].Detach().Cast(now.DType).Beside(now) // v may be split, or have moved since loss was written
			if t == nil && v.Has(Registered) {
				grad = grad.After(p) // see companions
			}
			v.accumulate(t, grad, p)
		}
	}
}

// companions returns the losses and all the weights' gradients of the passes that g needs a weight's gradient of. Whoever looks at one
// will look at the others, or step. Each alone would repeat most of the pass.
func companions(g *plan.Subgraph) (nodes []*graph.Node) {
	var seen []*pass
	for _, hung := range g.Effects {
		if p, ok := hung.(*pass); ok && !slices.Contains(seen, p) {
			seen, nodes = append(seen, p), append(nodes, p.loss)
			for _, v := range p.leaves {
				if grad := v.GradVar().current(); v.Has(Registered) && v.GradVar().lastPass(nil) == p && grad != nil && !isStale(grad) {
					nodes = append(nodes, grad)
				}
			}
		}
	}
	return nodes
}

// realizeEarlier computes the gradients that are about to be added to, or their graphs would grow from step to step.
func realizeEarlier(leaves []*Var) {
	var earlier []*graph.Node
	for _, v := range leaves {
		if old := v.GradVar().current(); old != nil && !isStale(old) {
			earlier = append(earlier, usable(nil, old))
		}
	}
	if slices.ContainsFunc(earlier, isPending) {
		losses, _ := Passes(leaves)
		realize(append(earlier, losses...), plan.KeepApart)
	}
}

// accumulate adds to the gradient of v. It starts again if another goroutine, which may be in a replay, was first.
func (v *Var) accumulate(t *Context, grad *graph.Node, p *pass) {
	g := v.GradVar()
	if t == nil {
		noteWrite(g)
	}
	for {
		old, sum := g.lookup(t, (*Var).current), grad
		if isStale(old) {
			return
		} else if old != nil {
			sum = usable(t, old).Add(grad)
		}
		if t != nil { // which has its own copy
			g.hold(t, sum)
			break
		}
		if g.compareAndSwap(old, sum) {
			break
		}
	}
	g.setPass(t, p)
}

// compareAndSwap makes v hold n outside any trace, if it still holds old.
func (v *Var) compareAndSwap(old, n *graph.Node) (swapped bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if swapped = v.node == old; swapped {
		v.node, v.owned = n, false
	}
	return swapped
}

func (v *Var) setPass(t *Context, p *pass) {
	if t.IsOutside(v) {
		t.tracer.Shadow(v).pass = p
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.pass = p
}

func (v *Var) lastPass(t *Context) *pass {
	if t.IsOutside(v) {
		return t.tracer.Shadow(v).pass
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.pass
}

// Passes returns the losses that last added to the gradients of params, and all the handles that those reached.
func Passes(params []*Var) (losses []*graph.Node, reached []*Var) {
	t, seen := currentTrace(), []*pass(nil)
	for _, param := range params {
		if p := param.GradVar().lastPass(t); p != nil && !slices.Contains(seen, p) {
			seen, losses, reached = append(seen, p), append(losses, p.loss), append(reached, p.leaves...)
		}
	}
	return losses, reached
}

// Gradient returns the gradient of y, whose own is seed, for each handle: zeros if y does not depend on it.
func Gradient(y, seed *graph.Node, xs []*Var) []*graph.Node {
	// A leaf goes by its handle, which may have been moved or frozen for a while since y was written.
	identity := func(n *graph.Node) any {
		if n.Op == graph.Leaf {
			return n.Ref
		}
		return n
	}
	sums, wanted := map[any]*graph.Node{}, []*graph.Node(nil)
	for _, x := range xs {
		x.Set(Registered, true) // so it is no weight that a model has lost
		n := x.Peek()
		if sums[identity(n)] = nil; n.Op != graph.Leaf {
			wanted = append(wanted, n)
		}
	}
	ends := endsOf(y)
	checkNotSpent("Gradient", ends)
	for _, end := range ends {
		if _, isWanted := sums[identity(end)]; isWanted && end.Op == graph.Leaf {
			if wanted = append(wanted, end); lag(end) > 0 {
				panic(graph.Errorf("Gradient", staleGradient, graph.Tuple(end.Shape)))
			}
		}
	}
	nodes, grads := gradients(y, seed, wanted)
	for i, n := range nodes {
		if sum := sums[identity(n)]; sum != nil {
			sums[identity(n)] = sum.Add(grads[i])
		} else {
			sums[identity(n)] = grads[i]
		}
	}
	results := make([]*graph.Node, len(xs))
	for i, x := range xs {
		if results[i] = sums[identity(x.Peek())]; results[i] == nil {
			results[i] = x.Peek().Like(0)
		}
	}
	return results
}
