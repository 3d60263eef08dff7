package onnx

import (
	"context"
	"slices"
)

// A kernel computes the outputs of a node. It may return more than the node has.
type kernel func(a *args) []value

// single makes a kernel of a function that returns one tensor.
func single(fn func(a *args) ten) kernel {
	return func(a *args) []value { return []value{of(fn(a))} }
}

// lone makes a kernel of a function that returns one value.
func lone(fn func(a *args) value) kernel {
	return func(a *args) []value { return []value{fn(a)} }
}

// A run is one call of a model.
type run struct {
	ctx    context.Context
	device string
	*placement
	jitted bool // graphs run in stages
	traced bool // this is inside one, where tensors cannot be read
}

// A frame holds the values of a graph's edges that vary.
type frame map[*edge]value

func (r *run) valueOf(e *edge, f frame) value {
	switch {
	case e == nil:
		return value{}
	case e.varies():
		return f[e]
	case e.weight != "":
		d, _ := e.stored.DType()
		return of(r.tensors[e].Cast(d))
	case e.constant.tensor != nil:
		return of(r.tensors[e])
	}
	return e.constant
}

// graph returns the outputs of g. outer has what it captures.
func (r *run) graph(g *graph, inputs []value, outer frame) []value {
	if len(inputs) != len(g.inputs) {
		fail("a body takes %d inputs, and is given %d", len(g.inputs), len(inputs))
	}
	f := frame{}
	for _, e := range g.captured {
		f[e] = outer[e]
	}
	for i, e := range g.inputs {
		f[e] = inputs[i]
	}
	// A sequence that a loop carries has another length at each step, so a trace would never be used again.
	inStages := r.jitted && !slices.ContainsFunc(inputs, func(v value) bool { return v.sequence })
	for at := 0; at < len(g.nodes); {
		r.checkContext()
		if inStages {
			at = r.stage(g, at, f)
		} else {
			r.node(g, at, f)
			at++
		}
	}
	return mapped(g.outputs, func(e *edge) value { return r.valueOf(e, f) })
}

func (r *run) checkContext() {
	if err := r.ctx.Err(); err != nil {
		panic(failure{err})
	}
}

// node runs one node of g, and forgets the values that nothing else needs.
func (r *run) node(g *graph, at int, f frame) {
	n := g.nodes[at]
	a := &args{r, n, mapped(n.in, func(e *edge) value { return r.valueOf(e, f) }), f}
	var results []value
	if err := attempt(func() { results = n.kernel(a) }); err != nil {
		fail("%v: %w", n, err)
	}
	for i, e := range n.out {
		if e != nil && i >= len(results) {
			fail("%v: output %d is not supported", n, i)
		}
		if e != nil {
			f[e] = results[i]
		}
	}
	for _, e := range n.spent {
		delete(f, e)
	}
}

// args is what a kernel is given.
type args struct {
	*run
	node  *node
	in    []value
	frame frame
}

func (a *args) has(i int) bool { return i < len(a.in) && a.in[i].present() }

// value returns an input that must be there.
func (a *args) value(i int) value {
	if !a.has(i) {
		fail("input %d is missing", i)
	}
	return a.in[i]
}

func (a *args) tensor(i int) ten { return a.value(i).on(a.device) }

// optional is tensor for an input that may be left out, and is then nil.
func (a *args) optional(i int) ten {
	if !a.has(i) {
		return nil
	}
	return a.tensor(i)
}

func (a *args) tensors(values []value) []ten {
	return mapped(values, func(v value) ten { return v.on(a.device) })
}

// array returns the elements of an input. If they are not known on the host, the stage ends before this node.
func (a *args) array(i int) *array {
	if v := a.value(i); v.host != nil {
		return v.host
	}
	if a.traced {
		panic(&barrier{edge: a.node.in[i]})
	}
	tableSize(a.value(i).size())
	return arrayOf(a.tensor(i))
}

// untraced is called by a kernel that reads its tensors, and so runs between stages.
func (a *args) untraced() {
	if a.traced {
		panic(&barrier{})
	}
}

// ints returns the elements of an input, or nil if it is left out.
func (a *args) ints(i int) []int {
	if !a.has(i) {
		return nil
	}
	return a.array(i).ints()
}

func (a *args) floats(i int) []float64 {
	if !a.has(i) {
		return nil
	}
	return a.array(i).floats()
}

// number returns the only element of an input.
func (a *args) number(i int) number {
	if v := a.value(i); v.size() != 1 {
		fail("input %d must have one element, not %d", i, v.size())
	}
	return a.array(i).elements[0]
}

// numberOr is number for an input that may be left out.
func (a *args) numberOr(i int, fallback float64) number {
	if !a.has(i) {
		return realNumber(fallback)
	}
	return a.number(i)
}

// call runs one of the node's bodies.
func (a *args) call(body *graph, inputs ...value) []value { return a.graph(body, inputs, a.frame) }
