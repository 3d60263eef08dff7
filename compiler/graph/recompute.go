package graph

import (
	"slices"
	"sync/atomic"
)

// A checkpoint is the nodes between a Recompute mark and its inputs. They are differentiated like any others, but their
// gradients then read copies of them, which start from delayed copies of the inputs:
//
//	h = Exp x                                     h2 = Exp (Transfer x, after g)
//	y = Recompute h, x           gives            dx = Mul g h2
//
// So the compiler can neither merge the second pass with the first nor run it early, and h need not outlive y.

// epoch dates the nodes that are on no tape. Those on one are dated by their place on it.
var epoch atomic.Uint32

// Now returns a date that no node has yet, and none will precede. The tape may be nil.
func (t *Tape) Now() uint32 {
	if t == nil {
		return epoch.Add(1)
	}
	return uint32(t.at)
}

// Checkpoint returns n such that its gradient computes again what has been made since a date, from x and whatever else that used.
func (n *Node) Checkpoint(x *Node, since uint32) *Node {
	isInput := func(m *Node) bool {
		isOlder := int32(m.date-since) < 0 && (m.Tracked || !m.Op.IsView()) // a copy of a broadcast would be larger than its source
		return m == x || isOlder || m.Storage() != nil || len(m.Src) == 0 || m.Op == Leaf || m.Op == Barrier || m.Op == Sample || m.Op == Collective
	}
	var delayed, others []*Node
	Hold(func() {
		isKey := map[*Node]bool{}
		PostOrder([]*Node{n}, func(m *Node) []*Node {
			switch {
			case isInput(m) || isKey[m]:
				return nil
			case m.Op == Random:
				isKey[m.Src[0]] = true
			}
			return m.Src
		}, func(m *Node) {
			isWeight := m.Op == Leaf || m.Op == Barrier || m.Storage() != nil || m.Has(Keep) || len(m.Src) == 0
			switch {
			case m.Op == Const:
			case m == x, isKey[m], isInput(m) && !isWeight && m.Op != Loop:
				delayed = append(delayed, m)
			case isInput(m) && m.Op != Scalar && m.Op != Iota:
				others = append(others, m)
			}
		})
	})
	if delayed == nil || slices.Contains(delayed, n) || slices.Contains(others, n) {
		return n
	}
	return (&Node{Op: Recompute, DType: n.DType, Shape: n.Shape, Device: n.Device, Bits: uint64(len(delayed))}).build(slices.Concat([]*Node{n}, delayed, others)...)
}

// Delayed returns a copy of n that a plan makes only after the given nodes, if it computes those at all.
func (n *Node) Delayed(after ...*Node) *Node {
	return (&Node{Op: Transfer, DType: n.DType, Shape: n.Shape, Device: n.Device, Layout: n.Layout}).build(append([]*Node{n}, after...)...)
}

// A recomputation has the checkpoints that one differentiation has come to.
type recomputation struct {
	around   map[*Node][]*checkpoint // each node, the outermost first
	done     map[*Node]bool          // gradients that read copies already
	finished []*Node                 // gradients that have left a checkpoint since the last was entered
}

type checkpoint struct {
	inputs map[*Node]bool
	inside map[*Node]bool
	after  []*Node
	copies map[*Node]*Node // of the values of the inputs and the nodes inside
	uses   map[*Node]*Node // what stands for each node in a gradient
}

// sources returns the Src of a node that may be settling, or nothing if it has settled.
func (n *Node) sources() (src []*Node) {
	Hold(func() {
		if n.Storage() == nil {
			src = n.Src
		}
	})
	return src
}

// enter notes that a gradient has come to a Recompute mark.
func (r *recomputation) enter(mark, grad *Node) {
	if r == nil || grad.InLoop {
		return
	}
	if r.around == nil {
		r.around, r.done = map[*Node][]*checkpoint{}, map[*Node]bool{}
	}
	// It also waits for the last one's other gradients, such as those of the weights, or that one's copies would live on.
	c := &checkpoint{map[*Node]bool{}, map[*Node]bool{}, append(r.finished, grad), map[*Node]*Node{}, map[*Node]*Node{}}
	r.finished = nil
	for _, n := range c.after {
		r.done[n] = true
	}
	for i, input := range mark.Src[1:] {
		if c.inputs[input] = true; uint64(i) < mark.Bits {
			c.copies[input] = input.Delayed(c.after...)
		}
	}
	PostOrder(mark.Src[:1], func(n *Node) []*Node {
		if n.Tracked && !c.inputs[n] {
			return n.Src // even if it has been stored since
		}
		return c.sources(n)
	}, func(n *Node) {
		if !c.inputs[n] && (n.Tracked || n.sources() != nil) {
			c.inside[n], r.around[n] = true, append(r.around[n], c)
		}
	})
}

func (c *checkpoint) sources(n *Node) []*Node {
	if c.inputs[n] {
		return nil
	}
	return n.sources()
}

// redirect has the parts that the rule of n has made of some gradients read copies, if n is inside a checkpoint.
func (r *recomputation) redirect(n *Node, parts []*Node, grad *Node, ofResults []resultGradient) []*Node {
	if r == nil || r.around[n] == nil {
		return parts
	}
	r.done[grad] = true
	for _, result := range ofResults {
		r.done[result.grad] = true
	}
	parts = slices.Clone(parts)
	for i := range parts {
		if parts[i] == nil {
			continue
		}
		leaves := false
		for _, c := range slices.Backward(r.around[n]) {
			parts[i], leaves = c.rewrite(parts[i], r.done), leaves || c.inputs[history(n)[i]]
		}
		if leaves {
			r.finished = append(r.finished, parts[i])
		}
	}
	return parts
}

// has reports whether n is a value of the first pass.
func (c *checkpoint) has(n *Node) bool {
	return c.inside[n] || c.inputs[n] || n.Op == Result && slices.ContainsFunc(n.sources(), func(loop *Node) bool { return c.inside[loop] })
}

// rewrite returns a gradient that reads copies in place of the values of the first pass.
func (c *checkpoint) rewrite(root *Node, done map[*Node]bool) *Node {
	PostOrder([]*Node{root}, func(n *Node) []*Node {
		if done[n] || c.uses[n] != nil || c.has(n) || n.Op == Leaf || n.Op == Barrier || n.Op == Sample || n.Op == Collective {
			return nil
		}
		return n.sources()
	}, func(n *Node) {
		switch {
		case done[n] || c.uses[n] != nil:
		case c.has(n):
			c.uses[n] = standingFor(n, c.copyOf(n))
		case n.Op != Leaf && n.Op != Barrier && n.Op != Sample && n.Op != Collective:
			c.uses[n] = n.remade(c.uses)
		}
	})
	return replaced(root, c.uses)
}

// standingFor returns the value of a copy, with the history of the original. So a gradient can be differentiated in turn.
func standingFor(original, copied *Node) *Node {
	switch {
	case copied == original:
		return original
	case !original.Tracked:
		return copied.Detach()
	}
	return copied.mark(Custom, Rule(func(g, _ *Node) []*Node { return []*Node{g} }), original)
}

// copyOf returns the value of a node of the first pass, from the delayed inputs. It repeats no check and no effect.
func (c *checkpoint) copyOf(root *Node) *Node {
	PostOrder([]*Node{root}, func(n *Node) []*Node {
		if c.copies[n] != nil {
			return nil
		}
		src := c.sources(n)
		if src != nil && n.Op.IsMark() {
			return src[:1]
		}
		return src
	}, func(n *Node) {
		switch src := c.sources(n); {
		case c.copies[n] != nil:
		case src == nil:
			c.copies[n] = n
		case n.Op.IsMark():
			c.copies[n] = c.copies[src[0]]
		default:
			c.copies[n] = n.remade(c.copies)
		}
	})
	return c.copies[root]
}

func replaced(n *Node, by map[*Node]*Node) *Node {
	if other := by[n]; other != nil {
		return other
	}
	return n
}

// remade returns the op of n on what has replaced its sources, which is n itself if nothing has.
func (n *Node) remade(by map[*Node]*Node) *Node {
	var draft Node
	var src []*Node
	Hold(func() {
		if n.Storage() == nil {
			draft, src = Node{Op: n.Op, Fn: n.Fn, DType: n.DType, Shape: n.Shape, Device: n.Device, Layout: n.Layout, Ints: n.Ints, Bits: n.Bits, Ref: n.Ref}, slices.Clone(n.Src)
		}
	})
	changed := false
	for i, s := range src {
		src[i] = replaced(s, by)
		changed = changed || src[i] != s
	}
	if !changed {
		return n
	}
	if n.Op == Loop {
		body := *n.Body()
		body.Finals = nil // which are results of n
		draft.Ref = &body
	}
	other := draft.build(src...)
	if site := n.Site(); site != 0 {
		other.claim(site)
	}
	return other
}
