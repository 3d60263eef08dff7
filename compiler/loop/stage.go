package loop

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

// A Stage is a nest in a tree, with the way in which its variables follow from those of the loops.
type Stage struct {
	*nest.Nest
	lets []let

	// Where a Split meets positions twice, these Bools tell the first time: for a term, and for a result. Otherwise they are nil.
	FirstTerm, FirstResult *nest.Value

	Shared [][2]*nest.Buffer // one that it writes and one that it reads, which may be the same memory; see Overwrite
}

// A let gives some variables in terms of later ones.
type let struct {
	vars    []*index.Var
	values  []index.Expr
	repeats bool // it gives some value twice
}

func (l let) changes(e index.Expr) bool { return slices.ContainsFunc(l.vars, e.Mentions) }

func (l let) apply(e index.Expr) index.Expr {
	if !l.changes(e) {
		return e
	}
	return e.Subst(func(v *index.Var) index.Expr {
		if i := slices.Index(l.vars, v); i >= 0 {
			return l.values[i]
		}
		return v.Expr()
	})
}

// define gives a let to all the stages under a loop.
func (n *Node) define(l let) {
	for _, s := range n.involved() {
		s.lets = append(slices.Clip(s.lets), l)
	}
}

// involved returns the stages that have a statement in n.
func (n *Node) involved() (stages []*Stage) {
	n.Walk(func(m *Node) {
		if !slices.Contains(stages, m.Stage) {
			stages = append(stages, m.Stage)
		}
	})
	return stages
}

// InLoops returns an expression in terms of the variables of the loops.
func (s *Stage) InLoops(e index.Expr) index.Expr {
	for _, l := range s.lets {
		e = l.apply(e)
	}
	return e
}

// Uses reports whether a value changes along a loop.
func (s *Stage) Uses(value *nest.Value, loop *index.Var) bool {
	return slices.ContainsFunc(value.Deps, func(v *index.Var) bool { return s.InLoops(v.Expr()).Mentions(loop) })
}

// meetsTwice reports whether a Split comes to some element of an access twice.
func (s *Stage) meetsTwice(access *nest.Value) bool {
	address := access.Address()
	for _, l := range s.lets {
		if l.repeats && l.changes(address) {
			return true
		}
		address = l.apply(address)
	}
	return false
}

// InShare returns where an access is from the start of its share, if its buffer is dealt out equally among the steps of some loops.
func InShare(access *nest.Value, loops []*index.Var) (offset index.Expr, share size.Size) {
	share = access.Buffer.Size().Share(nest.Count(loops))
	return access.Address().Add(nest.Flat(loops).Scale(share.Times(-1))), share
}

// KeepsToShare reports whether each step of some loops is sure to stay within its share of an access's buffer.
func (s *Stage) KeepsToShare(access *nest.Value, loops []*index.Var) bool {
	if _, equal := access.Buffer.Size().Over(nest.Count(loops)); !equal || access.Span() > 1 {
		return false
	}
	offset, share := InShare(access, loops)
	for _, l := range s.lets {
		if offset.Within(share) {
			return true
		}
		offset = l.apply(offset)
	}
	return offset.Within(share)
}

// with returns a stage that runs another nest on the same variables.
func (s *Stage) with(n *nest.Nest) *Stage {
	c := *s
	c.Nest = n
	return &c
}

// copyLoops returns copies, for another stage and around another body, of the loops on a path.
func (s *Stage) copyLoops(path []*Node, body *Node) *Node {
	for _, n := range slices.Backward(path) {
		body = s.node(new(*n.Loop()), body)
	}
	return body
}

// inPlace reports whether the stage reads what it writes, so that it may not do anything twice.
func (s *Stage) inPlace() bool {
	return slices.ContainsFunc(s.Loads(), func(load *nest.Value) bool { return s.writes(load.Buffer) })
}

func (s *Stage) writes(b *nest.Buffer) bool {
	return slices.ContainsFunc(s.Stores, func(store nest.Store) bool { return store.Place.Buffer == b })
}
