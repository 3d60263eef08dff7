package loop

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

// Unroll writes out the steps of a loop side by side, so that each has registers of its own.
func (t *Tree) Unroll(v *index.Var) { t.jam("Unroll", v, Unrolled) }

// Vectorize gives each step of a loop a lane.
func (t *Tree) Vectorize(v *index.Var) {
	lanes := v.Size.Most()
	need("Vectorize", lanes&(lanes-1) == 0, "the steps are not a power of two")
	need("Vectorize", lanes == 1 || t.Stage.Kind != nest.Sort && t.Stage.Kind != nest.Merge, "a sort takes one element at a time")
	t.jam("Vectorize", v, Vector)
}

func (t *Tree) jam(change string, v *index.Var, kind Kind) {
	if v.Size.Is(1) {
		return
	}
	n := t.At(v)
	f := n.Loop()
	need(change, f.isPlain() && !v.Size.IsOpen() && !t.stopsExactly(f), "the loop has no fixed number of steps")
	need(change, !f.Summed || t.Stage.Kind != nest.Serial && n.Find(Is[Store]) == nil, "each step needs the one before")
	need(change, len(n.Stages()) <= 1, "another stage is computed inside the loop")
	f.Kind, f.Limit = kind, nil
}

// Transpose serves a store inside two vector loops of one size. It has some values computed along the inner loop,
// and transposed in registers. The rest is done along the outer.
func (t *Tree) Transpose(values []*nest.Value) {
	store := own[Store](t)
	var lanes []int
	for _, n := range t.Root.Path(func(n *Node) bool { return n == store }) {
		if ofKind(Vector)(n) {
			lanes = append(lanes, n.Loop().Var.Size.Fixed())
		}
	}
	need("Transpose", len(lanes) == 2 && lanes[0] == lanes[1] && own[Sum](t) == nil, "the store is not that of a square of elements")
	store.Op = &Store{values, lanes[0]}
}

// Parallelize makes a task of each step of the outermost loops. On a GPU, a group of so many threads does each.
func (t *Tree) Parallelize(threads int, vars ...*index.Var) {
	n := t.Root
	for _, v := range vars {
		need("Parallelize", len(n.Body) == 1 && t.isLoop(v)(n.Body[0]), "the loops are not the outermost")
		n = n.Body[0]
		f := n.Loop()
		need("Parallelize", f.isPlain() && !f.Summed, "the steps are not independent")
		f.Kind, f.Limit = Parallel, nil
	}
	t.Threads = threads
}

// Thread gives each step of a loop a thread of a GPU's group. If the loop is a tile, the threads past its end do nothing,
// so the others must not wait for them. The threads of a loop inside a sum combine their totals.
func (t *Tree) Thread(v *index.Var) {
	n := t.At(v)
	f := n.Loop()
	if f.Steps.Is(1) {
		return
	}
	steps := f.Steps.Most()
	need("Thread", f.Kind == Serial && !f.Steps.IsOpen() && !t.stopsExactly(f), "the loop has no fixed number of steps")
	need("Thread", !f.Summed || t.Stage.Kind != nest.Serial && n.Find(Is[Store]) == nil, "each step needs the one before")
	need("Thread", !f.Summed || steps&(steps-1) == 0 && !f.IsTile, "the threads of a sum are not a power of two")
	need("Thread", !f.IsTile || n.Find(Is[Produce]) == nil && !slices.ContainsFunc(n.Body, sharesSum), "idle threads would be waited for")
	f.Kind, f.Limit = Thread, nil
}

func sharesSum(n *Node) bool {
	return n.Find(func(m *Node) bool { return ofKind(Thread)(m) && m.Loop().Summed }) != nil
}
