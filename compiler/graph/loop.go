package graph

import (
	"encoding/binary"
	"slices"
)

// A Step says what a loop does at each element of some sequences. Its results are made from stand-ins for the states and the
// elements, which [Node.Param] gives, and from any nodes outside the loop, which are its invariants.
type Step struct {
	States, Elements []*Node // the stand-ins
	Results          []*Node // the next value of each state, and then any outputs

	invariants []*Node
}

// Param returns a stand-in, with the type of n, for a value that changes from step to step of a loop.
func (n *Node) Param(shape []int) *Node { return derive(Param, n.DType, shape, n) }

// A Body is the step of a Loop as a graph of its own, without marks.
type Body struct {
	Nodes   []*Node // sources first; they start with an Input for each source of the Loop
	Results []*Node
	Key     []byte // tells bodies apart that differ in more than the shapes and offsets of their nodes

	Finals []*Node // see KeepFinals

	written *Step // what it was made from, with marks and so with gradients; nil in the compiler's copy
}

// The Ints of a Loop.
const loopStates, loopSequences, loopReverse = 0, 1, 2

// Body returns the body of a Loop.
func (n *Node) Body() *Body { return n.Ref.(*Body) }

// Parts returns the sources of a Loop by their kind, and whether it goes from the last element to the first.
func (n *Node) Parts() (initial, sequences, invariants []*Node, reverse bool) {
	states, varying := n.Ints[loopStates], n.Ints[loopStates]+n.Ints[loopSequences]
	return n.Src[:states], n.Src[states:varying], n.Src[varying:], n.Ints[loopReverse] == 1
}

// Stacked returns one result of a Loop at every step, in the order of the sequences.
func (n *Node) Stacked(i int) *Node {
	result := n.Body().Results[i]
	return deriveWith(Result, []int{i, 0}, result.DType, slices.Concat(n.Shape, result.Shape), n)
}

// Final returns one state of a Loop after its last step.
func (n *Node) Final(i int) *Node {
	return deriveWith(Result, []int{i, 1}, n.Src[i].DType, n.Src[i].Shape, n)
}

// KeepFinals returns the final states of a Loop that nothing else holds yet. Whatever plan runs the loop also stores them,
// or else what goes on from them would run it again.
func (n *Node) KeepFinals() []*Node {
	finals := make([]*Node, n.Ints[loopStates])
	for i := range finals {
		finals[i] = n.Final(i)
	}
	n.Body().Finals = finals
	return finals
}

// Which returns the number of a Result among those of its loop's body, and whether it is a Final one.
func (n *Node) Which() (result int, isFinal bool) { return n.Ints[0], n.Ints[1] == 1 }

// NewLoop returns the Loop that takes so many steps from some initial states, each with an element along the first axis of each sequence.
// It returns nil if the step has what a body cannot: another loop, a check, an effect, an empty value or another device.
func NewLoop(step Step, steps int, initial, sequences []*Node, reverse bool) *Node {
	nodes := inside(step.Results, func(n *Node) bool { return slices.Contains(step.Elements, n) })
	for _, n := range nodes {
		switch {
		case !n.InLoop && n.Op != Const && n.Op != Iota:
			step.invariants = append(step.invariants, n)
		case isCostly(n) && !slices.Contains(step.Results, n) && !slices.Contains(step.Elements, n):
			step.Results = append(slices.Clip(step.Results), n) // for a gradient to find; the compiler drops those that none needs
		}
	}
	src, body, copies := slices.Concat(initial, sequences, step.invariants), &Body{written: &step}, map[*Node]*Node{}
	for _, n := range slices.Concat(step.States, step.Elements, step.invariants) {
		copies[n] = n.Blank(Input)
		body.Nodes = append(body.Nodes, copies[n])
	}
	if len(src) == 0 || IsGroup(src[0].Device) || slices.ContainsFunc(src, func(n *Node) bool { return n.InLoop }) ||
		slices.ContainsFunc(slices.Concat(src, nodes), func(n *Node) bool { return n.Size() == 0 || n.Device != src[0].Device }) {
		return nil
	}
	for _, n := range nodes {
		switch {
		case copies[n] != nil:
		case slices.Contains([]Op{Param, Sample, Loop, Assert, After, Leaf, Barrier, Transfer, Collective}, n.Op):
			return nil
		case n.Op.IsMark():
			copies[n] = copies[n.Src[0]]
		default:
			copies[n] = n.With(mapped(n.Src, copies)...)
			body.Nodes = append(body.Nodes, copies[n])
		}
	}
	body.Results = mapped(step.Results, copies)
	body.Key = body.key()
	ints := []int{loopStates: len(initial), loopSequences: len(sequences), loopReverse: int(BoolBits(reverse))}
	return (&Node{Op: Loop, DType: Float32, Shape: []int{steps}, Device: src[0].Device, Ints: ints, Ref: body}).build(src...)
}

// inside lists the nodes that some results are made of, sources first, down to the stand-ins, the elements and the invariants.
func inside(results []*Node, isElement func(*Node) bool) (nodes []*Node) {
	PostOrder(results, func(n *Node) []*Node {
		if !n.InLoop || n.Op == Param || isElement(n) {
			return nil
		}
		return n.Src
	}, func(n *Node) { nodes = append(nodes, n) })
	return nodes
}

func isCostly(n *Node) bool {
	return n.Tracked && (n.IsReduction() || n.Op == Custom || Exp <= n.Op && n.Op <= Erf || n.Op == Pow)
}

func mapped(nodes []*Node, to map[*Node]*Node) []*Node {
	results := make([]*Node, len(nodes))
	for i, n := range nodes {
		results[i] = to[n]
	}
	return results
}

// isLike reports whether two bodies, whose steps are on one tape, were written alike.
func (b *Body) isLike(other *Body) bool {
	return slices.EqualFunc(b.written.Results, other.written.Results, isSameSource)
}

func (b *Body) key() (key []byte) {
	number := map[*Node]int{}
	numbers := func(nodes []*Node) {
		key = binary.AppendUvarint(key, uint64(len(nodes)))
		for _, n := range nodes {
			key = binary.AppendUvarint(key, uint64(number[n]))
		}
	}
	key = binary.AppendUvarint(key, uint64(len(b.Nodes)))
	for i, n := range b.Nodes {
		number[n], key = i, binary.AppendUvarint(append(key, byte(n.Op), byte(n.Fn), byte(n.DType)), n.Bits)
		numbers(n.Src)
	}
	numbers(b.Results)
	return key
}

// Clone returns a body with nodes of its own.
func (b *Body) Clone() *Body {
	copies := map[*Node]*Node{}
	for _, n := range b.Nodes {
		copies[n] = n.With(mapped(n.Src, copies)...)
	}
	return &Body{Nodes: mapped(b.Nodes, copies), Results: mapped(b.Results, copies), Key: b.Key}
}

// unrolled decomposes a result of a Loop into a copy of the body for each step.
func (n *Node) unrolled(result int, isFinal bool) *Node {
	states, sequences, invariants, reverse := n.Parts()
	body, stacked := n.Body(), make([]*Node, n.Shape[0])
	for t := range stacked {
		if reverse {
			t = len(stacked) - 1 - t
		}
		inputs, copies := slices.Clone(states), map[*Node]*Node{}
		for _, s := range sequences {
			inputs = append(inputs, s.Slice(0, t, 1, 1).Reshape(s.Shape[1:]))
		}
		inputs = append(inputs, invariants...)
		for i, m := range body.Nodes {
			if i < len(inputs) {
				copies[m] = inputs[i]
			} else {
				copies[m] = m.With(mapped(m.Src, copies)...)
			}
		}
		results := mapped(body.Results, copies)
		states, stacked[t] = results[:len(states)], results[result].Reshape(slices.Concat([]int{1}, results[result].Shape))
	}
	if isFinal {
		return states[result]
	}
	return Join(0, stacked...)
}
