package trace

import (
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	"github.com/tinyrepl/tinyrepl/internal/engine/plan"
)

// replay does what the captured run did, to the handles that now take the place of its slots' own, and returns its results.
// It does nothing and is not ok if another goroutine has changed a handle such that it no longer fits its slot.
func (in *instance) replay(slots []slot, varOf func(slot int) *handle.Var, switches map[*handle.Switch]bool) (results []*graph.Node, ok bool) {
	noteUses(slots, varOf, switches)
	written := make([]*handle.Var, len(in.writes))
	for i, w := range in.writes {
		written[i] = varOf(w.slot)
		written[i].FlushEffects()
	}
	defer handle.ReleaseKept()
	// The handles to write stay locked throughout, so that no one sees a buffer that is being reused.
	bound, locked, ok := in.bind(slots, varOf, written)
	if !ok {
		return nil, false
	}
	defer locked.Unlock()
	outputs := in.plan.Run(bound, in.failures, plan.Replay{Constants: in.constants, Frame: in.frame, Spares: in.spares(locked)})

	stored := func(i int) *graph.Node {
		return in.values[i].form.Stored(plan.Target{Output: in.targets[i].output, Input: in.targets[i].input}.Result(bound, outputs))
	}
	for i, w := range in.writes {
		// A handle that owns its buffer is the last to use it, unless the buffer lives on in a result.
		if locked.Owns(i) && (w.oldInput < 0 || bound[w.oldInput].Donated) {
			if old := device.BufferOf(locked.Node(i).Detach()); !w.exclusive || outputs[in.targets[w.target].output] != old {
				old.Release()
			}
		}
		locked.CountUpdates(i, slots[w.slot].Updates)
	}
	for i, w := range in.writes {
		if w.target < 0 {
			locked.Put(i, nil, handle.NoHistory, handle.Reach{}, false)
		} else {
			locked.Put(i, stored(w.target), slots[w.slot].becomes, in.values[w.target].leaves.reach(varOf), w.exclusive)
		}
	}
	results = make([]*graph.Node, in.results)
	for i := range results {
		if results[i] = stored(i); in.values[i].leaves != nil {
			results[i] = in.values[i].leaves.reach(varOf).Result(results[i])
		}
	}
	for s, on := range switches {
		s.Set(on)
	}
	return results, true
}

// spares returns, for each output, the buffer of the old value that it replaces without reading, as a gradient does.
func (in *instance) spares(locked handle.Locked) (spares []*device.Buffer) {
	for i, w := range in.writes {
		if w.exclusive && w.oldInput < 0 && locked.Owns(i) {
			output := in.targets[w.target].output
			spares = append(spares, make([]*device.Buffer, max(output+1-len(spares), 0))...)
			spares[output] = device.BufferOf(locked.Node(i).Detach())
		}
	}
	return spares
}

// fits reports whether n, which v holds, is like what the run read.
func (s *slot) fits(v *handle.Var, n *graph.Node) bool {
	return !s.read || sameForm(n, s.placeholder) && handle.HistoryOf(v, n) == s.history
}

// bind finds the plan's inputs, realizing those that are pending, and locks the written handles.
func (in *instance) bind(slots []slot, varOf func(slot int) *handle.Var, written []*handle.Var) (bound []plan.Binding, locked handle.Locked, ok bool) {
	nodes := make([]*graph.Node, len(in.sources))
	for i, src := range in.sources {
		if src.slot >= 0 && !slots[src.slot].written {
			v := varOf(src.slot)
			if nodes[i] = v.Latest(); !slots[src.slot].fits(v, nodes[i]) {
				return nil, locked, false
			}
		} else if made := in.made[i]; made != nil && made.Op == graph.Input {
			nodes[i] = made.Ref.(*graph.Node)
		}
	}
	private := map[int]privateCopy{}
	for {
		locked = handle.Lock(written)
		for i, w := range in.writes {
			if !slots[w.slot].fits(written[i], locked.Node(i)) {
				locked.Unlock()
				return nil, locked, false
			}
			if w.oldInput >= 0 {
				nodes[w.oldInput] = copyIfConstant(locked.Node(i), private, w.oldInput)
			}
		}
		var pending []*graph.Node
		for i, n := range nodes {
			if n != nil {
				if nodes[i] = n.Detach(); nodes[i].Storage() == nil {
					pending = append(pending, nodes[i])
				}
			}
		}
		if pending == nil {
			break
		}
		locked.Unlock()
		handle.Store(pending)
	}

	keys := handle.DrawKeys(in.draws)
	bound = make([]plan.Binding, len(in.sources))
	for i, src := range in.sources {
		switch {
		case nodes[i] != nil:
			bound[i].Buffer = device.BufferOf(nodes[i])
		case src.draw >= 0:
			bound[i].Bits = keys[src.draw]
		default:
			bound[i].Bits = in.made[i].Bits
		}
	}
	for i, w := range in.writes {
		if w.oldInput >= 0 {
			bound[w.oldInput].Donated = (locked.Owns(i) || private[w.oldInput].copy == nodes[w.oldInput]) && !in.sources[w.oldInput].passedOn
		}
	}
	return bound, locked, true
}

// A privateCopy stands for a constant that is yet to be stored, as an optimizer's state is at the first step. A replay may overwrite it.
type privateCopy struct{ of, copy *graph.Node }

func copyIfConstant(n *graph.Node, copies map[int]privateCopy, input int) *graph.Node {
	if copies[input].of == n {
		return copies[input].copy
	}
	if !n.IsUniform() || graph.IsGroup(n.Device) {
		return n
	}
	copies[input] = privateCopy{n, graph.NewConst(n.DType, n.Shape, n.Device, n.Bits)}
	return copies[input].copy
}
