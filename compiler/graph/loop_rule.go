package graph

import (
	"slices"
	"sync"
)

// A resultGradient is the gradient that has arrived at a Result.
type resultGradient struct{ result, grad *Node }

// An adjoint is the loop that finds the gradients of another, as it is being made. It runs the other way, and its states are
// the gradients of the other's. What the forward step had at hand, it reads from sequences.
type adjoint struct {
	forward                *Node
	states, initial, nexts []*Node
	outputs                []*Node
	sequenceOf             map[*Node]later // for each node that may be one of its elements
	largest                int             // the size of the largest of those

	loop *Node // once it is made
}

// A later gives a node once the adjoint's loop is made.
type later = func() *Node

// loopRule returns the gradients of the wanted sources of a Loop.
func loopRule(n *Node, arrived []resultGradient, wanted func(*Node) bool) []*Node {
	a, step := newAdjoint(n), n.Body().written
	params := slices.Concat(step.States, step.Elements, step.invariants) // one for each source
	roots, seeds, carried, lagging := a.seeds(arrived)
	var needed []*Node
	for i, param := range params {
		if i < len(step.States) || wanted(n.Src[i]) {
			needed = append(needed, param)
		}
	}
	grads := gradientsWithin(roots, seeds, params, needed)
	for i, hasGradient := range a.arrivals(roots, lagging) {
		state := lagging[i]
		own := gradientsWithin(step.Results[state:state+1], carried[state:state+1], params, needed)
		for _, param := range needed {
			if g := own[param]; g != nil {
				grads[param] = plus(grads[param], hasGradient.Expand(g.Shape).Where(g, g.Like(0)))
			}
		}
	}

	parts := make([]later, len(params))
	for i, param := range params {
		switch g := grads[param]; {
		case i < len(step.States) && carried[i] != nil:
			parts[i] = a.carry(carried[i], orZeros(g, param), orZeros(finalGradient(arrived, i), param))
		case g == nil:
		case i < len(step.States)+len(step.Elements):
			parts[i] = a.stack(g)
		default:
			parts[i] = a.sum(g)
		}
	}
	a.build()
	results := make([]*Node, len(params))
	for i, part := range parts {
		if part != nil && wanted(n.Src[i]) {
			results[i] = part()
		}
	}
	return results
}

func orZeros(g, like *Node) *Node {
	if g == nil {
		return like.Like(0)
	}
	return g
}

func finalGradient(arrived []resultGradient, state int) (sum *Node) {
	for _, r := range arrived {
		if i, isFinal := r.result.Which(); isFinal && i == state {
			sum = plus(sum, r.grad)
		}
	}
	return sum
}

func newAdjoint(n *Node) *adjoint {
	a, step := &adjoint{forward: n, sequenceOf: map[*Node]later{}}, n.Body().written
	initial, sequences, _, reverse := n.Parts()
	for i, result := range step.Results {
		if result.InLoop {
			a.offer(result, func() *Node { return n.Stacked(i) })
		}
	}
	for i, element := range step.Elements {
		a.offer(element, func() *Node { return sequences[i] })
	}
	for i, state := range step.States {
		a.offer(state, func() *Node { return statesBefore(n.Stacked(i), initial[i], reverse) })
	}
	return a
}

// offer says where the adjoint finds a node's value at every step, if it needs that.
func (a *adjoint) offer(element *Node, sequence later) {
	a.sequenceOf[element], a.largest = sync.OnceValue(sequence), max(a.largest, element.Size())
}

// statesBefore returns the state before each step, given those after them and the initial one.
func statesBefore(after, initial *Node, reverse bool) *Node {
	steps, shift := after.Shape[0], 1
	position := NewIota(Int32, steps, after.Device)
	if reverse {
		position, shift = position.Flip(0), -1
	}
	isFirst := position.Equal(position.Like(0)).Reshape(append([]int{steps}, typical(ones(len(initial.Shape)))...))
	return isFirst.Expand(after.Shape).Where(initial.Expand(after.Shape), after.Resize(0, shift, steps))
}

// seeds returns results of the forward step with a stand-in for a gradient of each, and the stand-in for each state that needs one.
// The lagging states are not among those results: only later steps use them, so the last steps have no gradient for them.
func (a *adjoint) seeds(arrived []resultGradient) (roots, seeds, carried []*Node, lagging []int) {
	step := a.forward.Body().written
	for _, r := range arrived {
		if i, isFinal := r.result.Which(); !isFinal {
			element := r.result.Param(r.grad.Shape[1:])
			roots, seeds = append(roots, step.Results[i]), append(seeds, element)
			a.offer(element, func() *Node { return r.grad })
		}
	}
	sure := slices.Clone(roots)
	for i := range step.States {
		if finalGradient(arrived, i) != nil {
			sure = append(sure, step.Results[i])
		}
	}
	carried = make([]*Node, len(step.States))
	for i, matters := range step.statesBehind(arrived) {
		if !matters {
			continue
		}
		if carried[i] = a.param(step.States[i]); step.reaches(sure, step.Results[i]) {
			roots, seeds = append(roots, step.Results[i]), append(seeds, carried[i])
		} else {
			lagging = append(lagging, i)
		}
	}
	return roots, seeds, carried, lagging
}

// arrivals gives the adjoint a Bool for each lagging state, which is true once a gradient has come to it. A zero in its place could turn to NaN.
func (a *adjoint) arrivals(roots []*Node, lagging []int) (flags []*Node) {
	step, never := a.forward.Body().written, NewConst(Bool, nil, a.forward.Device, 0)
	for range lagging {
		flags = append(flags, a.param(never))
	}
	for i, state := range lagging {
		next := never.Like(float64(BoolBits(step.reaches(roots, step.States[state]))))
		for j, other := range lagging {
			if step.reaches(step.Results[other:other+1], step.States[state]) {
				next = next.Binary(Or, flags[j])
			}
		}
		a.carry(flags[i], next, never)
	}
	return flags
}

// reaches reports whether the gradients of some nodes come to another within one step.
func (s *Step) reaches(roots []*Node, target *Node) (found bool) {
	PostOrder(roots, func(n *Node) []*Node {
		if !n.InLoop || n.Op == Param || slices.Contains(s.Elements, n) {
			return nil
		}
		return history(n)
	}, func(n *Node) { found = found || n == target })
	return found
}

// statesBehind reports which states some gradients can reach. The others get no zeros, which an infinite derivative would make NaN.
func (s *Step) statesBehind(arrived []resultGradient) []bool {
	reached := make([]bool, len(s.States))
	var roots []*Node
	for _, r := range arrived {
		if i, isFinal := r.result.Which(); isFinal {
			roots = append(roots, s.States[i])
		} else {
			roots = append(roots, s.Results[i])
		}
	}
	PostOrder(roots, func(n *Node) []*Node {
		if i := slices.Index(s.States, n); i >= 0 && n.Tracked {
			reached[i] = true
			return s.Results[i : i+1]
		}
		if !n.InLoop || slices.Contains(s.Elements, n) {
			return nil
		}
		return history(n)
	}, func(*Node) {})
	return reached
}

// param returns a stand-in like n. It is on the tape of the forward loop, even if n is a constant.
func (a *adjoint) param(n *Node) *Node { return derive(Param, n.DType, n.Shape, a.forward) }

// carry gives the adjoint a state, and returns its final value.
func (a *adjoint) carry(state, next, initial *Node) later {
	i := len(a.states)
	a.states, a.nexts, a.initial = append(a.states, state), append(a.nexts, next), append(a.initial, initial)
	return func() *Node { return a.loop.Final(i) }
}

// stack returns the value of x at every step.
func (a *adjoint) stack(x *Node) later {
	switch shape := slices.Concat(a.forward.Shape, x.Shape); {
	case a.sequenceOf[x] != nil:
		return a.sequenceOf[x]
	case !x.InLoop:
		return func() *Node { return x.Expand(shape) }
	case x.Op == Reshape:
		inner := a.stack(x.Src[0])
		return func() *Node { return inner().Reshape(shape) }
	}
	if !slices.Contains(a.outputs, x) {
		a.outputs = append(a.outputs, x)
	}
	return func() *Node { return a.loop.Stacked(len(a.nexts) + slices.Index(a.outputs, x)) }
}

// sum returns the sum of g over the steps. The gradient of a weight becomes one contraction after the loop, in place of a small one at each step.
func (a *adjoint) sum(g *Node) later {
	switch isWork := g.InLoop && a.sequenceOf[g] == nil; {
	case isWork && (g.Op == Reshape || g.Op == Permute || g.Op == Add && g.Size() > a.largest):
		terms := make([]later, len(g.Src))
		for i, src := range g.Src {
			terms[i] = a.sum(src)
		}
		return func() *Node { return g.With(now(terms)...) }
	case isWork && (g.Op == Contract || g.Op == Mul && g.Src[0].Op == Expand && g.Src[1].Op == Expand && g.Size() > a.largest): // the second, of a batch of one
		stacked, axes := make([]later, len(g.Src)), []int{0}
		for i, src := range g.Src {
			if g.Op == Mul && src.InLoop {
				src = src.Src[0]
			}
			stacked[i] = a.stack(src.Reshape(append(typical(ones(len(g.Shape)-len(src.Shape))), src.Shape...)))
		}
		for _, axis := range g.Ints {
			axes = append(axes, axis+1)
		}
		return func() *Node {
			return contract(now(stacked), axes, g.Bits, nil).Expand(append([]int{1}, g.Shape...)).Reshape(g.Shape)
		}
	case g.Size() <= a.largest:
		stacked := a.stack(g)
		return func() *Node { return stacked().Reduce(Add, []int{0}).Reshape(g.Shape) }
	}
	total := a.param(g)
	return a.carry(total, total.Add(g), g.Like(0))
}

func now(nodes []later) []*Node {
	results := make([]*Node, len(nodes))
	for i, node := range nodes {
		results[i] = node()
	}
	return results
}

// build makes the loop, with the elements that its results turn out to need.
func (a *adjoint) build() {
	step := Step{States: a.states, Results: slices.Concat(a.nexts, a.outputs)}
	var sequences []*Node
	for _, n := range inside(step.Results, func(n *Node) bool { return a.sequenceOf[n] != nil }) {
		if a.sequenceOf[n] != nil {
			step.Elements, sequences = append(step.Elements, n), append(sequences, a.sequenceOf[n]())
		}
	}
	if _, _, _, reverse := a.forward.Parts(); step.Results != nil {
		if a.loop = NewLoop(step, a.forward.Shape[0], a.initial, sequences, !reverse); a.loop == nil {
			panic(Errorf("Backward", "the gradient of a step of Scan has a check, an effect or another device; write that loop with Go's for"))
		}
	}
}
