package onnx

import (
	"fmt"
	"slices"

	"github.com/tinyrepl/tinyrepl/models/onnx/internal/format"
)

// A graph is the model's own, or the body of a node.
type graph struct {
	inputs, outputs []*edge
	nodes           []*node // those that the outputs need, in the order in which they run
	captured        []*edge // of the graphs around it, other than constants and weights

	lastUse map[*edge]int // the place of a node, or one past them all for an output
}

// An edge is a named value.
type edge struct {
	name  string
	graph *graph
	from  *node // nil for an input, a constant or a weight

	constant value
	stored   format.Element // the type of a constant or a weight in the file
	weight   string         // its name in [Model.Weights]
}

// varies reports whether e gets its value during a run.
func (e *edge) varies() bool { return e != nil && e.weight == "" && !e.constant.present() }

// original looks through the Identity nodes that lead to e, which may be nil. Before a graph is sorted they may be a cycle.
func (e *edge) original() *edge {
	for i := 0; i < maxNesting && e.madeBy("Identity") != nil; i++ {
		e = e.from.in[0]
	}
	return e
}

// A node is one use of an operator.
type node struct {
	op, name string // op has its domain in front, unless that is the standard one
	in, out  []*edge
	bodies   []*graph
	kernel   kernel
	random   bool
	spent    []*edge // those that no later node needs
}

func (n *node) String() string {
	if n.name == "" && len(n.out) > 0 && n.out[0] != nil {
		return fmt.Sprintf("the %s that makes %q", n.op, n.out[0].name)
	}
	return fmt.Sprintf("%s %q", n.op, n.name)
}

// needs lists the edges that n reads, in its bodies too, and that vary.
func (n *node) needs() []*edge {
	edges := slices.Clone(n.in)
	for _, body := range n.bodies {
		edges = append(edges, body.captured...)
	}
	return slices.DeleteFunc(edges, func(e *edge) bool { return !e.varies() })
}

// sort finds the nodes that the outputs need, each after its sources, and what they capture.
func (g *graph) sort() {
	g.nodes, g.captured, g.lastUse = nil, nil, map[*edge]int{}
	finished, captured := map[*node]bool{}, map[*edge]bool{}
	var visit func(e *edge)
	visit = func(e *edge) {
		done, met := finished[e.from]
		switch {
		case !e.varies(), done, captured[e]:
		case e.graph != g:
			g.captured, captured[e] = append(g.captured, e), true
		case met:
			fail("%q depends on itself", e.name)
		case e.from != nil:
			finished[e.from] = false
			needs := e.from.needs()
			for _, source := range needs {
				visit(source)
			}
			for _, source := range needs {
				g.lastUse[source] = len(g.nodes)
			}
			g.nodes, finished[e.from] = append(g.nodes, e.from), true
		}
	}
	for _, e := range g.outputs {
		visit(e)
	}
	for _, e := range g.outputs {
		g.lastUse[e] = len(g.nodes)
	}
	for at, n := range g.nodes {
		n.spent = slices.DeleteFunc(slices.Concat(n.needs(), n.out), func(e *edge) bool { return g.lastUse[e] > at })
	}
}

// eachEdge calls fn with all that the nodes of g and of their bodies read, and with the outputs.
func (g *graph) eachEdge(fn func(e *edge)) {
	for _, n := range g.nodes {
		for _, e := range n.in {
			if e != nil {
				fn(e)
			}
		}
		for _, body := range n.bodies {
			body.eachEdge(fn)
		}
	}
	for _, e := range g.outputs {
		fn(e)
	}
}
