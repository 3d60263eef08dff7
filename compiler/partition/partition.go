// Package partition rewrites the nodes that are on a group of devices as nodes on each of its members,
// with copies between them where a device needs what another holds.
//
//	y = Exp(x), with x split by rows         y0 = Exp(x0)        on the first device
//	z = y, whole on both            becomes  y1 = Exp(x1)        on the second
//	                                         z0 = Concat(y0, Transfer(y1)), and z1 likewise
//
// Ops and gradient rules see only whole shapes. One rule, [graph.Node.Needs], gives a new node its layout and tells this pass what to move.
// A primitive that it does not know is computed whole on each device. A sum over devices is exchanged all to all or,
// from 64 KiB and three devices, round a ring.
package partition

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// parts is a value in some layout: a node for each device.
type parts []*graph.Node

type form struct {
	node   *graph.Node
	layout graph.Layout
}

type partitioner struct {
	made  map[form]parts
	terms map[*graph.Node]parts // of a node that is a sum over the devices
	uses  map[*graph.Node]int
	// A node is light if it is made from less memory than it fills, as a broadcast or a random mask is.
	// It is then made anew in each layout that is wanted, and never copied.
	light map[*graph.Node]bool
}

// Applies reports whether any node under the outputs is on a group.
func Applies(outputs []*graph.Node) bool {
	return slices.ContainsFunc(graph.Sorted(outputs), func(n *graph.Node) bool { return graph.IsGroup(n.Device) })
}

// Graph returns a graph without groups. In place of each input and output, it has a part for each device.
func Graph(inputs, outputs []*graph.Node) (inputParts, outputParts []*graph.Node) {
	p := partitioner{made: map[form]parts{}, terms: map[*graph.Node]parts{}, uses: map[*graph.Node]int{}, light: map[*graph.Node]bool{}}
	order := graph.Sorted(outputs)
	for _, n := range append(order, &graph.Node{Src: outputs}) {
		for _, s := range n.Src {
			p.uses[s]++
		}
	}
	for _, n := range inputs {
		inputParts = append(inputParts, p.in(n.Layout, n)...)
	}
	for _, n := range order { // which keeps the recursion shallow
		p.light[n] = p.isLight(n)
		p.in(n.Layout, n)
	}
	for _, n := range outputs {
		outputParts = append(outputParts, p.in(n.Layout, n)...)
	}
	return inputParts, outputParts
}

func (p partitioner) isLight(n *graph.Node) bool {
	switch n.Op {
	case graph.Const, graph.Iota, graph.Random, graph.Expand, graph.Window:
		return true
	}
	return (n.Op.IsView() || n.Op.IsElementwise()) && !slices.ContainsFunc(n.Src, func(s *graph.Node) bool { return !p.light[s] })
}

// in returns n in a layout.
func (p partitioner) in(l graph.Layout, n *graph.Node) parts {
	if p.made[form{n, l}] == nil {
		p.made[form{n, l}] = p.build(l, n)
	}
	return p.made[form{n, l}]
}

func (p partitioner) build(l graph.Layout, n *graph.Node) parts {
	if l != n.Layout && (!p.light[n] || !isLocal(l, n)) {
		return move(p.in(n.Layout, n), n.Layout, n, l)
	}
	if n.Op == graph.Transfer && len(n.Src) > 1 {
		return p.delayed(l, n)
	}
	if n.Op == graph.Transfer {
		return move(p.in(n.Src[0].Layout, n.Src[0]), n.Src[0].Layout, n, l)
	}
	terms, fn := p.partial(n)
	if terms == nil {
		return p.local(l, n)
	}
	if fn == graph.Add {
		p.terms[n] = terms
	}
	return allReduce(terms, n.Device, fn)
}

// delayed has each part of a delayed copy wait for a part of each of its other sources.
func (p partitioner) delayed(l graph.Layout, n *graph.Node) parts {
	result := slices.Clone(p.in(l, n.Src[0]))
	for d, part := range result {
		var after []*graph.Node
		for _, s := range n.Src[1:] {
			all := p.in(s.Layout, s)
			after = append(after, all[d%len(all)])
		}
		result[d] = part.Delayed(after...)
	}
	return result
}

// isLocal reports whether each device can compute its part of n in a layout alone.
func isLocal(l graph.Layout, n *graph.Node) bool {
	if len(n.Src) == 0 {
		return n.Op == graph.Const
	}
	_, ok := n.Needs(l, 0)
	return ok
}

// local applies the op of n on each device, to the parts of the sources that it needs.
func (p partitioner) local(l graph.Layout, n *graph.Node) parts {
	devices := graph.Devices(n.Device)
	result := make(parts, len(devices))
	for d, device := range devices {
		src := make([]*graph.Node, len(n.Src))
		for i, s := range n.Src {
			from, _ := n.Needs(l, i)
			src[i] = p.in(from, s)[d]
		}
		shape, start := l.Part(n.Shape, d, len(devices))
		if n.Op == graph.Scatter && l.IsSplit() && l.Axis == n.Ints[0] {
			src[1] = countedFrom(start, src[1])
		}
		part := n.With(src...)
		part.Shape, part.Device, part.Layout = shape, device, graph.Layout{}
		result[d] = part
	}
	return result
}

// countedFrom turns positions along a whole axis into those in a part. The other parts' are then out of range.
func countedFrom(start int, index *graph.Node) *graph.Node {
	index = index.Cast(graph.Int64)
	return index.Sub(index.Like(float64(start)))
}
