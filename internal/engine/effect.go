package engine

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// An effect is an update of a handle that hangs on a node, as a batch norm's statistics do on its output. It happens
// when that is first computed, which costs nothing more, or else when something needs the handle to be up to date.
type effect struct {
	order  uint64
	state  *Var
	update func(old *Var) *Var
	done   atomic.Bool
}

// owed lists the effects that are still to happen, in their order.
var owed struct {
	sync.Mutex
	effects []*effect
	count   uint64
}

// maxOwed bounds the graphs that a loop can leave waiting.
const maxOwed = 1024

// After returns the value of out, and replaces state by update(state) in the first plan that computes it.
// Updates take effect in the order of the calls, each from the result of the last. update may use no handle that could change in the meantime.
func After(out, state *Var, update func(old *Var) *Var) *Var {
	n, e := out.Load(), &effect{state: state, update: update}
	if Tracing() { // whose one plan computes it all
		state.store(e.apply(state.Peek()), state.IsLeaf())
		return out
	}
	// Without history, no later step will come to compute an earlier pass.
	if earlier := owedTo(nil); len(earlier) >= maxOwed || !n.Tracked && state.Has(owing) {
		payUpTo(earlier, nil)
	}
	owed.Lock()
	owed.count++
	e.order, owed.effects = owed.count, append(owed.effects, e)
	state.Set(owing, true)
	owed.Unlock()
	return NewVar(n.After(e))
}

// owedTo returns the effects that are owed to a handle, or with nil to any.
func owedTo(v *Var) (effects []*effect) {
	owed.Lock()
	defer owed.Unlock()
	if v == nil {
		return slices.Clip(owed.effects)
	}
	for _, e := range owed.effects {
		if e.state == v {
			effects = append(effects, e)
		}
	}
	return effects
}

// forgive takes effects off the list.
func forgive(effects []*effect) {
	if len(effects) == 0 {
		return
	}
	owed.Lock()
	defer owed.Unlock()
	gone := make(map[*effect]bool, len(effects))
	for _, e := range effects {
		gone[e] = true
		e.state.Set(owing, false)
	}
	owed.effects = slices.DeleteFunc(slices.Clone(owed.effects), func(e *effect) bool { return gone[e] })
	for _, e := range owed.effects {
		e.state.Set(owing, true)
	}
}

// catchUp makes the updates that are owed to v.
func (v *Var) catchUp() {
	if v.Has(owing) {
		payUpTo(owedTo(nil), nil)
	}
}

// writeOff drops the updates that are owed to v, whose value is being replaced.
func (v *Var) writeOff() {
	if v.Has(owing) {
		effects := owedTo(v)
		for _, e := range effects {
			e.done.Store(true)
		}
		forgive(effects)
	}
}

// payUpTo has the effects happen that come before the given one, or all. Each pass of a model gets a plan of its own, and so all get the same.
func payUpTo(effects []*effect, end *effect) {
	var pass []*graph.Node
	states := map[*Var]bool{}
	for _, e := range effects {
		if e == end {
			break
		}
		if states[e.state] {
			realize(pass, keepApart)
			pass, states = nil, map[*Var]bool{}
		}
		pass, states[e.state] = append(pass, graph.NewConst(graph.Bool, nil, e.state.glance().Device, 0).After(e)), true
	}
	realize(pass, keepApart)
}

// apply returns what the state becomes.
func (e *effect) apply(old *graph.Node) (value *graph.Node) {
	internally(func() { value = e.update(NewVar(old.Detach())).Load().Detach().Beside(old) })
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

// realizeWithEffects computes the nodes, of which o is the outline, in one plan with the updates that hang on them.
// If that fails, those happen only with a later plan that computes the same nodes.
func realizeWithEffects(nodes []*graph.Node, o *outline) {
	for _, in := range o.inputs {
		in.bind() // before the handles are locked, since a loader may compute a tensor that updates them too
	}
	effects := o.effects
	slices.SortFunc(effects, inOrder)
	for all := owedTo(nil); ; all = owedTo(nil) {
		e := firstOvertaking(effects, all)
		if e == nil {
			break
		}
		payUpTo(all, e)
	}
	states, current := make([]*Var, len(effects)), make([]*graph.Node, len(effects))
	for i, e := range effects {
		states[i], current[i] = e.state, e.state.current()
	}
	realize(current, keepTogether)

	defer lockAll(states)()
	nodes = slices.Clone(nodes)
	updated := map[*Var]*graph.Node{}
	for _, e := range effects {
		if !e.done.Load() {
			updated[e.state] = e.apply(cmp.Or(updated[e.state], e.state.node))
			nodes = append(nodes, updated[e.state])
		}
	}
	newOutline(nodes, keepTogether).execute()
	for _, e := range effects {
		e.done.Store(true)
	}
	for v, value := range updated {
		v.node, v.owned = v.holding(value, historyOf(v, v.node) == isLeaf, v.version.Load()), false
	}
}
