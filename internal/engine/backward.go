package engine

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/internal/graph"
)

// A pass is one call of Backward.
type pass struct {
	losses []*graph.Node // its own, and what WithLoss added
	leaves []*Var
}

func (v *Var) gradVar() *Var {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.grad == nil {
		v.grad = &Var{owner: v, born: v.born}
	}
	return v.grad
}

// Grad returns the gradient that has arrived at v, or nil.
func (v *Var) Grad() *graph.Node {
	v.Peek() // which panics if v has no value
	if grad := v.gradVar().lookup((*Var).current); grad != nil {
		return usable(grad)
	}
	return nil
}

// SetGrad replaces the gradient of v. nil removes it.
func (v *Var) SetGrad(grad *graph.Node) {
	g := v.gradVar()
	g.store(grad, false)
	if grad == nil {
		g.setPass(nil)
	}
}

// Backward adds the gradient of loss, whose own is seed, to every handle that wants it.
func Backward(loss, seed *graph.Node) {
	leaves, grads := graph.Gradients(loss, seed, func(n *graph.Node) bool { return n.Op == graph.Leaf })
	p := &pass{losses: []*graph.Node{loss}}
	for _, leaf := range leaves {
		p.leaves = append(p.leaves, leaf.Ref.(*Var))
	}
	// Adding to a gradient that is still pending would grow a graph from step to step.
	var earlier []*graph.Node
	for _, v := range p.leaves {
		if old := v.Grad(); old != nil && old.Origin == nil {
			earlier = append(earlier, old)
		}
	}
	if slices.ContainsFunc(earlier, isPending) && currentTrace() == nil {
		losses, _ := Passes(p.leaves)
		realize(append(earlier, losses...), keepApart)
	}
	for i, v := range p.leaves {
		grad, now := grads[i].Detach(), v.Peek()
		if !now.Tracked {
			continue // v has been frozen since loss was written
		}
		v.accumulate(grad.Cast(now.DType).Beside(now), p) // v may be split, or have moved since loss was written
	}
}

// accumulate adds to the gradient of v. It starts again if another goroutine, which may be in a replay, was first.
func (v *Var) accumulate(grad *graph.Node, p *pass) {
	g := v.gradVar()
	for {
		old, sum := v.Grad(), grad
		if old != nil {
			sum = old.Add(grad)
		}
		if currentTrace() != nil { // which has its own copy
			g.store(sum, false)
			break
		}
		if g.compareAndSwap(old, g.holding(sum, false)) {
			break
		}
	}
	g.setPass(p)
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

func (v *Var) setPass(p *pass) {
	if t := currentTrace(); t != nil {
		t.passes[v] = p
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.pass = p
}

func (v *Var) lastPass() *pass {
	if t := currentTrace(); t != nil {
		return t.passes[v]
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.pass
}

// Passes returns the losses that last added to the gradients of params, and any handles which those
// losses also reached but which no optimizer holds.
func Passes(params []*Var) (losses []*graph.Node, unheld []*Var) {
	var seen []*pass
	for _, param := range params {
		p := param.gradVar().lastPass()
		if p == nil || slices.Contains(seen, p) {
			continue
		}
		seen, losses = append(seen, p), append(losses, p.losses...)
		for _, v := range p.leaves {
			v.mu.Lock()
			if !v.optimized {
				unheld = append(unheld, v)
			}
			v.mu.Unlock()
		}
	}
	return losses, unheld
}

// WithLoss adds n to the losses that Passes returns for params, so that the step computes it too.
func WithLoss(params []*Var, n *graph.Node) {
	extended := map[*pass]*pass{}
	for _, param := range params {
		if p := param.gradVar().lastPass(); p != nil {
			if extended[p] == nil {
				extended[p] = &pass{append(slices.Clip(p.losses), n), p.leaves}
			}
			param.gradVar().setPass(extended[p])
		}
	}
}

// SetOptimized notes that an optimizer holds v.
func (v *Var) SetOptimized() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.optimized = true
}

// Gradient returns the gradient of y, whose own is seed, for each handle: zeros if y does not depend on it.
func Gradient(y, seed *graph.Node, xs []*Var) []*graph.Node {
	// A leaf goes by its handle, which may have been given another value since y was written.
	identity := func(n *graph.Node) any {
		if n.Op == graph.Leaf {
			return n.Ref
		}
		return n
	}
	sums := map[any]*graph.Node{}
	for _, x := range xs {
		sums[identity(x.Peek())] = nil
	}
	nodes, grads := graph.Gradients(y, seed, func(n *graph.Node) bool {
		_, wanted := sums[identity(n)]
		return wanted
	})
	for i, n := range nodes {
		if sum := sums[identity(n)]; sum != nil {
			grads[i] = sum.Add(grads[i])
		}
		sums[identity(n)] = grads[i]
	}
	results := make([]*graph.Node, len(xs))
	for i, x := range xs {
		if results[i] = sums[identity(x.Peek())]; results[i] == nil {
			results[i] = x.Peek().Like(0)
		}
	}
	return results
}
