package handle

import "github.com/tinyrepl/tinyrepl/compiler/graph"

// A jitted function runs the user's Go code at each call, but need not run the library's own again where that
// would build the same. These functions mark such work.

// Memoize returns what build returns, which must follow from the key and the inputs alone. An input may be nil.
func Memoize(key graph.Key, build func() *Var, inputs ...*Var) *Var {
	s := currentScope()
	nodes, ok := s.onTape(&key, make([]*graph.Node, 0, 6), inputs)
	if !ok {
		return build()
	}
	return s.newVar(s.trace.Memoize(key, nodes, true, func() []*graph.Node { return []*graph.Node{build().Peek()} })[0])
}

// MemoizeAll is Memoize for several results, which it appends to a list.
func MemoizeAll(results []*Var, key graph.Key, build func() []*Var, inputs []*Var) []*Var {
	s := currentScope()
	nodes, ok := s.onTape(&key, make([]*graph.Node, 0, 12), inputs)
	if !ok {
		return append(results, build()...)
	}
	for _, n := range s.trace.Memoize(key, nodes, true, func() (outputs []*graph.Node) {
		for _, v := range build() {
			outputs = append(outputs, v.Peek())
		}
		return outputs
	}) {
		results = append(results, s.newVar(n))
	}
	return results
}

// onTape appends the nodes of the inputs, and reports whether they are all on the tape of the scope's trace.
// One made from Go values will not do, since a gradient's rule would hold on to that of the first run.
func (s *scope) onTape(key *graph.Key, nodes []*graph.Node, inputs []*Var) ([]*graph.Node, bool) {
	if s.trace == nil {
		return nil, false
	}
	for _, v := range inputs {
		if s.guard != nil && v != nil {
			s.guard(v)
		}
		n := v.lookup(s.trace, (*Var).Glance)
		if v != nil && (n == nil || !s.trace.owns(n)) {
			return nil, false
		}
		nodes = append(nodes, n)
	}
	key.NoGrad, key.Mode = s.noGrad, CurrentMode()
	return nodes, true
}

// Lift puts nodes on the tape, if the caller is inside a jitted function. What is then built on them is built on the very same nodes.
func Lift(nodes []*graph.Node) {
	if t := currentTrace(); t != nil {
		for i, n := range nodes {
			nodes[i] = t.Lift(n)
		}
	}
}

// SideEffect says that the user's own Go code is taking part, so that a jitted function must not skip it.
func SideEffect() {
	if t := currentTrace(); t != nil {
		t.tracer.SideEffect()
	}
}
