package loop

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

// Overwrite lets a buffer that the tree alone writes be in the same memory as one that it reads, and reports whether that is safe.
// It is if each element is made from the one in its own place, which nothing else in the tree reads.
// Where a Split comes to a result twice, only the first then stores it.
//
//	store y[i] = 0.9*x[i] + g[i]     becomes     store x[i] = 0.9*x[i] + g[i]
func (t *Tree) Overwrite(written, read *nest.Buffer) bool {
	s := t.Stage
	at := slices.IndexFunc(s.Stores, func(store nest.Store) bool { return store.Place.Buffer == written })
	if at < 0 || !slices.Contains([]nest.Kind{nest.Map, nest.Contract}, s.Kind) || s.inPlace() || t.Root.Find(Is[Speculate]) != nil ||
		written.DType != read.DType || !written.Size().Equal(read.Size()) || !written.Size().Equal(nest.Count(s.Axes)) {
		return false
	}
	var old *nest.Value
	nest.Walk([]*nest.Value{s.Stores[at].Value}, false, func(v *nest.Value) {
		if v.Buffer == read && len(v.Args) == 0 && v.Address().Equal(s.Stores[at].Place.Address()) {
			old = v
		}
	})
	isOtherUse := func(other *Stage) bool {
		return other != s && other.touches(written) || slices.ContainsFunc(other.Loads(), func(v *nest.Value) bool { return v.Buffer == read && (v != old || other != s) })
	}
	if old == nil || slices.ContainsFunc(t.Root.Stages(), isOtherUse) || s.FirstResult != nil && t.differsByLane(s.FirstResult) {
		return false
	}
	s.Shared = append(s.Shared, [2]*nest.Buffer{written, read})
	return true
}

func (t *Tree) differsByLane(v *nest.Value) bool {
	return t.Root.Find(func(n *Node) bool { return n.Stage == t.Stage && ofKind(Vector)(n) && t.Stage.Uses(v, n.Loop().Var) }) != nil
}
