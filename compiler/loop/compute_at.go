package loop

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

// Pack has the stage read a value from a copy whose axes are some of its loops, so that the loops go through the copy in order.
// It returns the nest that makes the copy, whose one store's Place is what the stage now reads.
func (t *Tree) Pack(value *nest.Value, loops ...*index.Var) *nest.Nest {
	r := &nest.Rewriter{Table: t.table, Vars: map[*index.Var]index.Expr{}}
	for _, v := range value.Deps {
		r.Vars[v] = t.Stage.InLoops(v.Expr())
	}
	store := nest.Store{Place: t.table.NewArray(value.DType, t.Stage.Device(), loops), Value: r.Value(value)}
	need("Pack", !slices.ContainsFunc(store.Value.Deps, func(v *index.Var) bool { return !slices.Contains(loops, v) }), "the value changes along another loop")
	need("Pack", t.Stage.Kind != nest.Serial && len(t.Root.Stages()) == 1, "the value may change while the loops run")
	t.Stage.Rewrite(t.table.Replacing(value, store.Place))
	return &nest.Nest{Axes: loops, Stores: []nest.Store{store}, Node: t.Stage.Node}
}

// ComputeAt moves the work of a tree that runs earlier to the start of a loop, so that its results are still in the cache when they
// are read. The producer's outermost loops become the given ones, which are that loop or lie around it. The producer is used up.
//
//	for p                for q              becomes   for q
//	  for i                for j                        produce
//	    store x[p, i]        store f(x[q, j])             for i
//	                                                        store x[q, i]
//	                                                    for j
//	                                                      store f(x[q, j])
//
// It changes nothing and returns an [Illegal] if a step might read what another one produces.
func (t *Tree) ComputeAt(v *index.Var, producer *Tree, loops ...*index.Var) error {
	path, inner := t.Root.Path(t.isLoop(v)), producer.Root
	need("ComputeAt", path != nil, "there is no such loop")
	at, own := path[len(path)-1], make([]*index.Var, len(loops))
	need("ComputeAt", !slices.ContainsFunc(path, ofKind(Unrolled, Vector)), "the loop is unrolled or a vector")
	for i, shared := range loops {
		need("ComputeAt", len(inner.Body) == 1 && inner.Body[0].Loop() != nil && slices.ContainsFunc(path, t.isLoop(shared)), "the two trees lack the loops")
		inner = inner.Body[0]
		f := inner.Loop()
		need("ComputeAt", f.isPlain() && !f.Summed && f.Var.Size.Equal(shared.Size), "the loops of the two trees differ")
		own[i] = f.Var
	}
	if reason := t.conflict(at, producer, loops, own); reason != "" {
		return &Illegal{"ComputeAt", reason}
	}
	inner.define(let{vars: own, values: index.Exprs(loops)})
	rest := slices.IndexFunc(inner.Body, func(n *Node) bool { return !Is[Produce](n) || !slices.Equal(n.Op.(*Produce).Shares, own) })
	produced := append(inner.Body[:rest:rest], producer.Stage.node(&Produce{}, inner.Body[rest:]...))
	for _, n := range produced {
		n.Op.(*Produce).Shares = loops
	}
	at.Body, t.Nests = slices.Concat(produced, at.Body), slices.Concat(producer.Nests, t.Nests)
	return nil
}

// conflict says why a producer cannot run at a node, if its own loops are to be the shared ones. It returns "" if it can.
func (t *Tree) conflict(at *Node, producer *Tree, shared, own []*index.Var) string {
	producers, inside := producer.Root.Stages(), at.Stages()
	for i, v := range shared {
		if v != own[i] && slices.ContainsFunc(producers, func(s *Stage) bool { return slices.Contains(s.Axes, v) || slices.Contains(s.Over, v) }) {
			return "the producer has another use for the loop's variable"
		}
	}
	for _, s := range t.Root.Stages() {
		for _, access := range slices.Concat(s.Loads(), s.Places()) {
			b := access.Buffer
			switch {
			case s.writes(b) && slices.ContainsFunc(producers, func(p *Stage) bool { return p.touches(b) }):
				return "the producer needs what is written after it"
			case !slices.ContainsFunc(producers, func(p *Stage) bool { return p.writes(b) }):
			case !slices.Contains(inside, s):
				return "its results are read outside the loop"
			case !s.KeepsToShare(access, shared) || slices.ContainsFunc(producers, func(p *Stage) bool { return !p.writesShares(b, own) }):
				return "a step may read what another produces"
			}
		}
	}
	return ""
}

func (s *Stage) touches(b *nest.Buffer) bool {
	return s.writes(b) || slices.ContainsFunc(s.Loads(), func(load *nest.Value) bool { return load.Buffer == b })
}

// writesShares reports whether each step of some loops stores to no more of a buffer than its share.
func (s *Stage) writesShares(b *nest.Buffer, loops []*index.Var) bool {
	return !slices.ContainsFunc(s.Stores, func(store nest.Store) bool { return store.Place.Buffer == b && !s.KeepsToShare(store.Place, loops) })
}

// Produced returns the buffers that are stored under a node.
func (n *Node) Produced() (buffers []*nest.Buffer) {
	for _, s := range n.Stages() {
		for _, store := range s.Stores {
			if !slices.Contains(buffers, store.Place.Buffer) {
				buffers = append(buffers, store.Place.Buffer)
			}
		}
	}
	return buffers
}

// Loads returns where the tree's stages read.
func (t *Tree) Loads() (loads []*nest.Value) {
	for _, s := range t.Root.Stages() {
		loads = append(loads, s.Loads()...)
	}
	return loads
}

// Localize keeps only the current share of a buffer that is computed at a loop, in memory of the task's own.
// No other kernel may read the buffer, which [Verify] checks.
func (t *Tree) Localize(b *nest.Buffer) {
	n := t.Root.Find(func(n *Node) bool { return Is[Produce](n) && slices.Contains(n.Produced(), b) })
	need("Localize", n != nil && !b.Visible, "the buffer is not one that is computed at a loop")
	produce := n.Op.(*Produce)
	need("Localize", !slices.ContainsFunc(n.Stages(), func(s *Stage) bool { return !s.writesShares(b, produce.Shares) }), "a step stores beyond its share")
	produce.Local = append(produce.Local, b)
	t.Root.Walk(func(n *Node) {
		n.Body = slices.DeleteFunc(n.Body, func(m *Node) bool { return Is[Prefetch](m) && m.Op.(*Prefetch).Buffer == b })
	})
}

// Locals returns the buffers that are in a task's own memory.
func (t *Tree) Locals() (locals []*nest.Buffer) {
	t.Root.Walk(func(n *Node) {
		if produce, is := n.Op.(*Produce); is {
			locals = append(locals, produce.Local...)
		}
	})
	return locals
}

// Prefetch asks, at each step of a loop, for some elements of a buffer. They may lie anywhere, and are those of the first lane and unrolled step.
func (n *Node) Prefetch(b *nest.Buffer, at ...index.Expr) {
	need("Prefetch", n.Loop() != nil && n.Loop().Kind == Serial, "the loop is not a serial one")
	n.Body = slices.Insert(n.Body, 0, n.Stage.node(&Prefetch{b, at}))
}
