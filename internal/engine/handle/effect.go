package handle

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/plan"
)

// An effect is an update of a handle that hangs on a node, as a batch norm's statistics do on its output. It happens
// when that is first computed, which costs nothing more, or else when something needs the handle to be up to date.
type effect struct {
	order  uint64
	state  *Var
	update func(old *Var) *graph.Node
	done   atomic.Bool
}

// queue lists the effects that are still to happen, in their order.
var queue struct {
	sync.Mutex
	effects []*effect
	count   uint64
}

// maxQueued bounds the graphs that a loop can leave waiting.
const maxQueued = 1024

// After returns the value of out, and replaces state by update(state) in the first plan that computes it.
// Updates take effect in the order of the calls, each from the result of the last. update may use no handle that could change in the meantime.
func After(out, state *Var, update func(old *Var) *graph.Node) *Var {
	checkNotInStep("WithUpdate")
	n, e := out.Load(), &effect{state: state, update: update}
	checkNotPerSample("WithUpdate", n, "a batch norm must not be training there, or else use a group norm")
	if t := currentTrace(); t != nil { // whose one plan computes it all
		state.store(t, e.apply(state.Peek()), state.IsLeaf())
		return out
	}
	// Without history, no later step will come to compute an earlier pass.
	if earlier := queuedFor(nil); len(earlier) >= maxQueued || !n.Tracked && state.Has(hasEffect) {
		flushUpTo(earlier, nil)
	}
	queue.Lock()
	queue.count++
	e.order, queue.effects = queue.count, append(queue.effects, e)
	state.Set(hasEffect, true)
	queue.Unlock()
	return New(n.After(e))
}

// effectsOf returns the effects that hang on the nodes of g.
func effectsOf(g *plan.Subgraph) (effects []*effect) {
	for _, hung := range g.Effects {
		if e, ok := hung.(*effect); ok {
			effects = append(effects, e)
		}
	}
	return effects
}

// queuedFor returns the effects that are queued for a handle, or with nil for any.
func queuedFor(v *Var) (effects []*effect) {
	queue.Lock()
	defer queue.Unlock()
	if v == nil {
		return slices.Clip(queue.effects)
	}
	for _, e := range queue.effects {
		if e.state == v {
			effects = append(effects, e)
		}
	}
	return effects
}

// dequeue takes effects off the queue.
func dequeue(effects []*effect) {
	if len(effects) == 0 {
		return
	}
	queue.Lock()
	defer queue.Unlock()
	gone := make(map[*effect]bool, len(effects))
	for _, e := range effects {
		gone[e] = true
		e.state.Set(hasEffect, false)
	}
	queue.effects = slices.DeleteFunc(slices.Clone(queue.effects), func(e *effect) bool { return gone[e] })
	for _, e := range queue.effects {
		e.state.Set(hasEffect, true)
	}
}

// FlushEffects makes the updates that are queued for v.
func (v *Var) FlushEffects() {
	if v.Has(hasEffect) {
		flushUpTo(queuedFor(nil), nil)
	}
}

// cancelEffects drops the updates that are queued for v, whose value is being replaced.
func (v *Var) cancelEffects() {
	if v.Has(hasEffect) {
		effects := queuedFor(v)
		for _, e := range effects {
			e.done.Store(true)
		}
		dequeue(effects)
	}
}

// flushUpTo has the effects happen that come before the given one, or all. Each pass of a model gets a plan of its own, and so all get the same.
func flushUpTo(effects []*effect, end *effect) {
	var pass []*graph.Node
	states := map[*Var]bool{}
	for _, e := range effects {
		if e == end {
			break
		}
		if states[e.state] {
			realize(pass, plan.KeepApart)
			pass, states = nil, map[*Var]bool{}
		}
		pass, states[e.state] = append(pass, graph.NewConst(graph.Bool, nil, e.state.Glance().Device, 0).After(e)), true
	}
	realize(pass, plan.KeepApart)
}

// apply returns what the state becomes.
func (e *effect) apply(old *graph.Node) (value *graph.Node) {
	internally(func() { value = e.update(New(old.Detach())).Detach().Beside(old) })
	return value
}

// firstOvertaking returns the earliest of some effects that would happen before an earlier one on its handle, or nil.
func firstOvertaking(effects, all []*effect) *effect {
	left := map[*Var]bool{}
	for _, e := range all {
		_, among := slices.BinarySearchFunc(effects, e, inOrder)
		if among && left[e.state] {
			return e
		}
		left[e.state] = left[e.state] || !among
	}
	return nil
}

func inOrder(a, b *effect) int { return cmp.Compare(a.order, b.order) }

// realizeWithEffects computes the nodes, of which g is the subgraph, in one plan with the updates that hang on them.
// If that fails, those happen only with a later plan that computes the same nodes.
func realizeWithEffects(nodes []*graph.Node, g *plan.Subgraph, effects []*effect) {
	for _, in := range g.Inputs {
		in.Bind() // before the handles are locked, since a loader may compute a tensor that updates them too
	}
	slices.SortFunc(effects, inOrder)
	for all := queuedFor(nil); ; all = queuedFor(nil) {
		e := firstOvertaking(effects, all)
		if e == nil {
			break
		}
		flushUpTo(all, e)
	}
	states, current := make([]*Var, len(effects)), make([]*graph.Node, len(effects))
	for i, e := range effects {
		states[i], current[i] = e.state, e.state.current()
	}
	realize(current, plan.KeepTogether)

	defer Lock(states).Unlock()
	nodes = slices.Clone(nodes)
	updated := map[*Var]*graph.Node{}
	for _, e := range effects {
		if !e.done.Load() {
			updated[e.state] = e.apply(cmp.Or(updated[e.state], e.state.node))
			nodes = append(nodes, updated[e.state])
		}
	}
	g = plan.Extract(nodes, plan.KeepTogether)
	checkNotLeaked(g)
	g.Execute()
	for _, value := range updated {
		confirm(value)
	}
	for _, e := range effects {
		e.done.Store(true)
		e.update = nil // and with it the handles that it uses, which a kept history would hold
	}
	for v, value := range updated {
		v.node, v.owned = v.holding(value, HistoryOf(v, v.node) == Leaf, v.version.Load()), false
	}
}
