package engine

import "github.com/tinyrepl/tinyrepl/compiler/graph"

// A jitted function runs the user's Go code at each call, but need not run the library's own again where that
// would build the same. These functions mark such work.

// Compose returns what build returns, which must follow from the key and the inputs alone. An input may be nil.
func Compose(key graph.Key, build func() *Var, inputs ...*Var) *Var {
	nodes, t := onTape(&key, make([]*graph.Node, 0, 6), inputs)
	if t == nil {
		return build()
	}
	return NewVar(t.Repeat(key, nodes, true, func() []*graph.Node { return []*graph.Node{build().Peek()} })[0])
}

// ComposeAll is Compose for several results.
func ComposeAll(key graph.Key, build func() []*Var, inputs []*Var) (results []*Var) {
	nodes, t := onTape(&key, nil, inputs)
	if t == nil {
		return build()
	}
	for _, n := range t.Repeat(key, nodes, true, func() (outputs []*graph.Node) {
		for _, v := range build() {
			outputs = append(outputs, v.Peek())
		}
		return outputs
	}) {
		results = append(results, NewVar(n))
	}
	return results
}

// onTape appends the nodes of the inputs, and returns the trace on whose tape they all are, or else nil.
// One made from Go values will not do, since a gradient's rule would hold on to that of the first run.
func onTape(key *graph.Key, nodes []*graph.Node, inputs []*Var) ([]*graph.Node, *trace) {
	s := currentScope()
	if s.trace == nil {
		return nil, nil
	}
	for _, v := range inputs {
		n := v.lookup((*Var).glance)
		if v != nil && (n == nil || !s.trace.owns(n)) {
			return nil, nil
		}
		nodes = append(nodes, n)
	}
	key.NoGrad = s.noGrad
	return nodes, s.trace
}

// Update returns the nodes that build returns, which the caller may not change. They must follow from the owner, the handles,
// and the gradients of the first so many of those. Without an owner, build is the user's own, and is always called. Nodes may be nil.
func Update(owner any, handles []*Var, withGradients int, build func() []*graph.Node) (nodes []*graph.Node) {
	t := currentTrace()
	if t == nil || owner == nil {
		internally(func() { nodes = build() })
		return nodes
	}
	inputs := make([]*graph.Node, 0, len(handles)+withGradients)
	for i, v := range handles {
		if inputs = append(inputs, v.Peek()); i < withGradients {
			inputs = append(inputs, v.gradVar().lookup((*Var).glance))
		}
	}
	return t.Repeat(graph.Key{Name: "update", Owner: owner}, inputs, true, build)
}

// Unrepeatable says that the user's own Go code is taking part, so that a jitted function must not skip it.
func Unrepeatable() {
	if t := currentTrace(); t != nil {
		t.Spoil()
	}
}
