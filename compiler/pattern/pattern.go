// Package pattern finds what some graphs of one structure have in common, so that one plan can serve them and their like.
//
// Each graph is described by a key, which is its structure, and by numbers: its shapes, offsets and constants.
// Given the numbers of two steps of a convolution,
//
//	x (8, 3, 57)   windows (8, 3, 55, 3)   mean of 440
//	x (8, 3, 63)   windows (8, 3, 61, 3)   mean of 488
//
// it leaves open those that differ, and says how they follow from as few symbols as it can:
//
//	x (8, 3, n0)   windows (8, 3, n0-2, 3)   mean of an argument      for n0 from 16 to 128
//
// A guess at such a relation may be wrong, which costs a further plan but no wrong result: Bind checks every number of every graph.
package pattern

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

// Describe appends what the shape, Ints and Bits of a node add to the key and the numbers of its graph.
// An elementwise op adds nothing, since it has the shape of its sources.
func Describe(n *graph.Node, key []byte, numbers []int) ([]byte, []int) {
	key = append(key, byte(len(n.Shape)), byte(len(n.Ints)))
	for _, length := range n.Shape {
		key = append(key, byte(min(length, 2))) // axes of no or one element are special to every op
	}
	numbers = append(numbers, n.Shape...)
	for i, x := range n.Ints {
		if i == 1 && hasOffset(n) {
			numbers = append(numbers, x)
		} else {
			key = binary.AppendVarint(key, int64(x))
		}
	}
	if n.Op == graph.QuantizedProduct { // which is in integers only if its matrix is not open
		for _, length := range n.Src[1].Shape {
			key = binary.AppendVarint(key, int64(length))
		}
	}
	if n.Op == graph.Loop {
		key = append(key, n.Body().Key...)
		for _, inner := range n.Body().Nodes {
			if !inner.Op.IsElementwise() {
				key, numbers = Describe(inner, key, numbers)
			}
		}
	}
	if n.Op == graph.Const {
		return key, append(numbers, int(n.Bits))
	}
	return binary.AppendUvarint(key, n.Bits), numbers
}

func hasOffset(n *graph.Node) bool { return n.Op == graph.Slice || n.Op == graph.Pad }

// A Pattern says which numbers a plan serves.
type Pattern struct {
	numbers []int    // of the graph that it was made for
	groups  []*group // of each number, or nil where it is fixed
	longest int      // of its axes
	symbols []*group
	values  []*group // the constants that have become arguments
}

// A group is the places whose numbers are the same as each other in every sample.
type group struct {
	samples []int // the last is of the graph at hand
	place   int   // the first
	role    role
	padded  bool        // a Pad makes it first, so it probably follows another length in some way
	dtype   graph.DType // of a constant, as is its device
	device  string

	rule  *rule // how it follows from others, if an op says so
	used  bool  // by a rule
	known bool
	size  size.Size
	shift int // what makes the symbol of an offset positive
}

type role uint8

const (
	offset role = iota
	length      // it is that of some axis, and perhaps an offset too
	constant
)

// LengthCount is the number of symbols that are not just offsets.
func (p *Pattern) LengthCount() (count int) {
	for _, g := range p.symbols {
		if g.role == length {
			count++
		}
	}
	return count
}

// Bind returns the values of the symbols and the bits of the arguments for a graph's numbers, and whether the pattern serves those.
func (p *Pattern) Bind(numbers []int) (symbols []int, arguments []uint64, ok bool) {
	for _, g := range p.symbols {
		if x := numbers[g.place]; x < g.size.Least() || x > g.size.Most() {
			return nil, nil, false
		}
		symbols = append(symbols, numbers[g.place]+g.shift)
	}
	for i, g := range p.groups {
		switch {
		case g == nil:
			ok = numbers[i] == p.numbers[i]
		case i == g.place && g.role != constant:
			ok = numbers[i] == g.size.At(symbols)
		default:
			ok = numbers[i] == numbers[g.place]
		}
		if !ok {
			return nil, nil, false
		}
	}
	for _, g := range p.values {
		arguments = append(arguments, uint64(numbers[g.place]))
	}
	return symbols, arguments, true
}

// Apply opens the nodes for which the pattern was found. It returns the new Input nodes: a scalar for each
// of Bind's arguments, and then the given number of arrays, one on each device, that are to hold its symbols as Int64.
func (p *Pattern) Apply(nodes []*graph.Node) (inputs []*graph.Node, arrays int) {
	arguments := map[*group]*graph.Node{}
	for _, g := range p.values {
		arguments[g] = &graph.Node{Op: graph.Input, DType: g.dtype, Device: g.device}
		inputs = append(inputs, arguments[g])
	}
	for _, n := range nodes {
		if n.Op == graph.Loop {
			n.Ref = n.Body().Clone()
		}
	}
	var devices []string
	for n, at := range places(nodes) {
		if at < 0 {
			if from := n.Src[0].Open; from != nil {
				n.Open = &graph.Open{Shape: from.Shape}
			}
			continue
		}
		shape, ints := p.sizes(at, len(n.Shape)), size.List(n.Ints...)
		if hasOffset(n) {
			ints[1] = p.sizes(at+len(shape), 1)[0]
		}
		if slices.ContainsFunc(shape, size.Size.IsOpen) || slices.ContainsFunc(ints, size.Size.IsOpen) {
			n.Sized(shape, ints...)
		}
		if len(p.symbols) > 0 && !slices.Contains(devices, n.Device) {
			devices = append(devices, n.Device)
		}
		if n.Op == graph.Const && p.groups[at+len(shape)] != nil {
			n.Op, n.Bits, n.Src = graph.Expand, 0, []*graph.Node{arguments[p.groups[at+len(shape)]]}
		}
	}
	for _, device := range devices {
		inputs = append(inputs, &graph.Node{Op: graph.Input, DType: graph.Int64, Shape: []int{len(p.symbols)}, Device: device})
	}
	return inputs, len(devices)
}

// sizes returns some numbers from a place on.
func (p *Pattern) sizes(at, count int) []size.Size {
	sizes := size.List(p.numbers[at : at+count]...)
	for i, g := range p.groups[at : at+count] {
		if g != nil {
			sizes[i] = g.size
		}
	}
	return sizes
}

// places yields each node with the place of its first number, or -1 if it is elementwise.
func places(nodes []*graph.Node) func(yield func(*graph.Node, int) bool) {
	return func(yield func(*graph.Node, int) bool) { placesFrom(0, nodes, yield) }
}

// placesFrom is places for numbers that start at a place. The nodes of a loop's body come right after it.
func placesFrom(next int, nodes []*graph.Node, yield func(*graph.Node, int) bool) bool {
	for _, n := range nodes {
		at := -1
		if !n.Op.IsElementwise() {
			_, numbers := Describe(n, nil, nil)
			at, next = next, next+len(numbers)
		}
		if !yield(n, at) || n.Op == graph.Loop && !placesFrom(at+len(n.Shape), n.Body().Nodes, yield) {
			return false
		}
	}
	return true
}

// String names the ranges of the symbols, after a comma. A nil pattern has none.
func (p *Pattern) String() (text string) {
	if p != nil {
		for i, g := range p.symbols {
			text += fmt.Sprintf(", n%d from %d to %d", i, g.size.Least(), g.size.Most())
		}
	}
	return text
}
