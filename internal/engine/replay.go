package engine

import "github.com/tinyrepl/tinyrepl/compiler/graph"

// replay does what the captured run did, to the handles that now take the place of its slots' own, and returns its results.
// It does nothing and is not ok if another goroutine has changed a handle such that it no longer fits its slot.
func (c *capture) replay(slots []slot, handle func(slot int) *Var, switches map[*Switch]bool) (results []*graph.Node, ok bool) {
	c.noteReplay(slots, handle, switches)
	written := make([]*Var, len(c.writes))
	for i, w := range c.writes {
		written[i] = handle(w.slot)
		written[i].catchUp()
	}
	defer releaseKept()
	// The handles to write stay locked throughout, so that no one sees a buffer that is being reused.
	bound, unlock, ok := c.bind(slots, handle, written)
	if !ok {
		return nil, false
	}
	defer unlock()
	var outputs []*buffer
	if c.plan != nil {
		bound = append(bound, c.plan.given...)
		bound = append(bound, c.derive(bound)...)
		outputs = c.plan.run(bound, c.failures)
	}

	hand := func(r result) *graph.Node {
		return r.form.Stored(target{output: r.output, input: r.input}.result(bound, outputs))
	}
	for i, w := range c.writes {
		// A handle that owns its buffer is the last to use it, unless the buffer lives on in a result.
		if v := written[i]; v.owned && (w.oldInput < 0 || bound[w.oldInput].spare) {
			bufferOf(v.node.Detach()).release()
		}
		written[i].countUpdates(slots[w.slot].updates)
	}
	for i, w := range c.writes {
		v, becomes := written[i], slots[w.slot].becomes
		switch v.owned, v.pass = w.exclusive, nil; {
		case w.form == nil:
			v.node = nil
		case becomes == hasHistory && v.owner != nil:
			v.node = hand(w.result).Barrier(staleGradient)
		case becomes == hasHistory:
			v.node = hand(w.result).Barrier(w.border.cut(cutByAssign, handle))
		default:
			v.node = v.holding(hand(w.result), becomes == isLeaf, v.version.Load())
		}
	}
	results = make([]*graph.Node, len(c.results))
	for i, r := range c.results {
		if results[i] = hand(r); r.border != nil {
			results[i] = results[i].Barrier(r.border.cut(cutByJIT, handle))
		}
	}
	for s, on := range switches {
		s.Set(on)
	}
	return results, true
}

// fits reports whether n, which v holds, is like what the trace read.
func (s *slot) fits(v *Var, n *graph.Node) bool {
	return !s.read || sameForm(n, s.placeholder) && historyOf(v, n) == s.history
}

// bind finds the plan's inputs, realizing those that are pending, and locks the written handles.
func (c *capture) bind(slots []slot, handle func(slot int) *Var, written []*Var) (bound []binding, unlock func(), ok bool) {
	nodes := make([]*graph.Node, len(c.sources))
	for i, src := range c.sources {
		if src.slot >= 0 && !slots[src.slot].written {
			v := handle(src.slot)
			v.catchUp()
			if nodes[i] = v.current(); !slots[src.slot].fits(v, nodes[i]) {
				return nil, nil, false
			}
		} else if src.made != nil && src.made.Op == graph.Input {
			nodes[i] = src.made.Ref.(*graph.Node)
		}
	}
	for {
		unlock = lockAll(written)
		for i, w := range c.writes {
			if !slots[w.slot].fits(written[i], written[i].node) {
				unlock()
				return nil, nil, false
			}
			if w.oldInput >= 0 {
				nodes[w.oldInput] = written[i].node
			}
		}
		var pending []*graph.Node
		for i, n := range nodes {
			if n != nil {
				if nodes[i] = n.Detach(); isPending(nodes[i]) {
					pending = append(pending, nodes[i])
				}
			}
		}
		if pending == nil {
			break
		}
		unlock()
		realize(pending, keepTogether)
	}

	keys := drawKeys(c.draws)
	bound = make([]binding, len(c.sources))
	for i, src := range c.sources {
		switch {
		case nodes[i] != nil:
			bound[i].buffer = bufferOf(nodes[i])
		case src.draw >= 0:
			bound[i].bits = keys[src.draw]
		default:
			bound[i].bits = src.made.Bits
		}
	}
	for i, w := range c.writes {
		if w.oldInput >= 0 {
			bound[w.oldInput].spare = written[i].owned && !c.sources[w.oldInput].passedOn
		}
	}
	return bound, unlock, true
}
