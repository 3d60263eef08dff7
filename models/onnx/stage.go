package onnx

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/state"
)

// A graph runs as one frozen function if it can. Shapes are known while that is traced, but no tensor's elements. So where a node
// needs those, as NonZero does, or a Reshape to sizes that were computed from the data, the graph is cut into stages:
//
//	[encoder ... Ceil, ReduceSum]  read the length  [Range ... decoder]
//
// The first run finds the cuts: a kernel that cannot go on panics with a barrier.

// A barrier says that a node needs the elements of an edge, or if that is nil, that it cannot be traced.
type barrier struct {
	edge *edge
	at   int
}

// A stage is the nodes of a graph from one up to another.
type stage struct {
	to      int
	reads   []*edge // of its inputs, those that go to the host first
	in, out []*edge
	call    func([]value) []value // nil for a lone node that is not traced
}

type stageKey struct {
	graph *graph
	from  int
}

// A placement is a model with certain weights on a certain device.
type placement struct {
	weights state.Dict
	on      string
	tensors map[*edge]ten // the weights and the constants
	stages  sync.Map
}

func place(g *graph, weights state.Dict, device string) *placement {
	p := &placement{weights: maps.Clone(weights), on: device, tensors: map[*edge]ten{}}
	g.eachEdge(func(e *edge) {
		switch t := e.constant.tensor; {
		case p.tensors[e] != nil:
		case t != nil:
			p.tensors[e] = t.To(device)
		case e.weight != "" && weights[e.weight] == nil:
			fail("the weight %q is missing", e.weight)
		case e.weight != "":
			p.tensors[e] = weights[e.weight]
		}
	})
	return p
}

// stage runs the stage that starts at a node, and returns where the next starts. That is the same node if it has had to be cut.
func (r *run) stage(g *graph, from int, f frame) (next int) {
	key := stageKey{g, from}
	known, ok := r.stages.Load(key)
	if !ok {
		known, _ = r.stages.LoadOrStore(key, r.newStage(g, from, len(g.nodes), nil))
	}
	s := known.(*stage)
	if s.call == nil {
		r.node(g, from, f)
		return s.to
	}
	for _, e := range s.reads {
		if t := f[e].tensor; t != nil {
			tableSize(t.Size())
			f[e] = value{host: arrayOf(t)}
		}
	}
	var results []value
	switch b := untilBarrier(func() { results = s.call(mapped(s.in, func(e *edge) value { return f[e] })) }); {
	case b == nil:
		maps.DeleteFunc(f, func(e *edge, _ value) bool { return g.lastUse[e] < s.to })
		for i, e := range s.out {
			f[e] = results[i]
		}
		return s.to
	case f[b.edge].tensor != nil && fitsHost(f[b.edge].shape()):
		r.stages.Store(key, r.newStage(g, from, s.to, append(slices.Clip(s.reads), b.edge)))
	case b.at > from:
		r.stages.Store(key, r.newStage(g, from, b.at, s.reads))
	default:
		r.stages.Store(key, &stage{to: from + 1})
	}
	return from
}

func untilBarrier(fn func()) (b *barrier) {
	defer func() {
		r := recover()
		if b, _ = r.(*barrier); b == nil && r != nil {
			panic(r)
		}
	}()
	fn()
	return nil
}

func (p *placement) newStage(g *graph, from, to int, reads []*edge) *stage {
	s, known := &stage{to: to, reads: reads}, map[*edge]bool{}
	for _, n := range g.nodes[from:to] {
		for _, e := range n.needs() {
			if !known[e] {
				s.in, known[e] = append(s.in, e), true
			}
		}
		for _, e := range n.out {
			if known[e] = true; g.lastUse[e] >= to {
				s.out = append(s.out, e)
			}
		}
	}
	traced := &run{ctx: context.Background(), device: p.on, placement: p, traced: true}
	s.call = jit.New(func(inputs []value) []value {
		f := frame{}
		for i, e := range s.in {
			f[e] = inputs[i]
		}
		for at := from; at < to; at++ {
			if b := untilBarrier(func() { traced.node(g, at, f) }); b != nil {
				panic(&barrier{b.edge, at})
			}
		}
		return mapped(s.out, func(e *edge) value { return f[e] })
	}, jit.Frozen())
	return s
}
