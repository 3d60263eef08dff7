package handle

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// A parameter's version counts its updates, and each leaf has the version of the value that it stands for.
// A gradient at an old value must not train the new one, so history ages:
//
//	one update behind   The gradient for that parameter is stale: reading it is an error, and removing it is not.
//	                    So a GAN may step one network, and then differentiate a loss written earlier for the other.
//	more                The history is spent. Differentiating it is an error, which lets the engine free it.
const (
	staleGradient = "a parameter of shape %s was updated after a tensor was computed from it, so its gradient is that of its old values; " +
		"compute that tensor inside the loop, or Detach it"
	spentHistory = "a tensor was computed from parameters that have been updated since, so it can no longer be differentiated; " +
		"compute it inside the loop, or Detach it"
)

// A History says how gradients treat a handle's value.
type History uint8

// The kinds of history.
const (
	NoHistory History = iota
	Leaf
	HasHistory
)

// HistoryOf returns the history of n, which v holds and which may be nil.
func HistoryOf(v *Var, n *graph.Node) History {
	switch {
	case n == nil || !unlessExpired(n).Tracked:
		return NoHistory
	case n.Op == graph.Leaf && n.Ref == v:
		return Leaf
	}
	return HasHistory
}

// versionIn returns the version of v. A trace counts those of outside handles from 0.
func (v *Var) versionIn(t *Context) uint32 {
	if t.IsOutside(v) {
		return t.tracer.Updates(v)
	}
	return v.version.Load()
}

// lag returns how often the owner of a leaf has been updated since it held the leaf's value.
func lag(leaf *graph.Node) uint32 {
	var t *Context
	if leaf.Origin != nil {
		t = currentTrace()
	}
	return leaf.Ref.(*Var).versionIn(t) - uint32(leaf.Bits)
}

// endsSpent reports whether a history that reaches n is spent.
func endsSpent(n *graph.Node) bool {
	return n.Op == graph.Leaf && lag(n) > 1 || n.Op == graph.Barrier && n.Ref == spent
}

// endsOf is n.Ends, which the caller may not change.
func endsOf(n *graph.Node) []*graph.Node {
	if n.Origin == nil {
		return n.Ends()
	}
	return n.Origin.Memoize(graph.KeyOf("ends"), []*graph.Node{n}, true, n.Ends)
}

// noteFeeding marks the parameters of a network whose result is being assigned to the parameter v. No gradient reaches
// them that way, which is an error if none reaches them at all. An update of v from itself, or a copy, is no such result.
func (v *Var) noteFeeding(source *graph.Node) {
	if !source.Tracked {
		return
	}
	ends := endsOf(source)
	if slices.ContainsFunc(ends, func(n *graph.Node) bool { return n.Ref == v }) ||
		!slices.ContainsFunc(ends, func(n *graph.Node) bool { return n.Size() != source.Size() }) {
		return
	}
	for _, end := range ends {
		if owner, isLeaf := end.Ref.(*Var); isLeaf {
			owner.Set(feeds, true)
		}
	}
}

// NoteEnclosed marks the parameters that a closure has used in making y of x, as far as they are not registered.
func NoteEnclosed(y, x *Var) {
	out, in := y.Peek(), x.Peek()
	if !out.Tracked {
		return
	}
	var ends []*graph.Node
	if find := func() []*graph.Node { return out.EndsBeside(in) }; out.Origin == nil {
		ends = find()
	} else {
		ends = out.Origin.Memoize(graph.KeyOf("enclosed"), []*graph.Node{out, in}, true, find)
	}
	var ofInput []*graph.Node
	for _, end := range ends {
		if owner, isLeaf := end.Ref.(*Var); isLeaf && !owner.Has(Registered|enclosed) {
			if ofInput == nil {
				ofInput = in.Ends()
			}
			owner.Set(enclosed, !slices.Contains(ofInput, end)) // such as the input of a network that is differentiated
		}
	}
}
