package graph

import "slices"

// A Tape records the nodes that a function builds on placeholders. When the function runs again and builds the
// same, it gets the recorded nodes back, which costs a comparison each. So two runs that end on one Trace have
// built one graph, and can share a plan. A run that builds something else branches off, and keeps what it has.
//
// What may differ between such runs is written into the recorded nodes: the Bits of a Scalar, and each Ref.
// So a tape serves one run at a time, and its nodes mean nothing to those who hold them after that.
type Tape struct {
	traces []*Trace // the latest used first
	trace  *Trace   // of this run; it is not among the traces if the run has branched off
	at     int      // the next of its steps
	isNew  bool

	Draws int // counts the random keys of this run

	// Portable says that the graph is for another runtime and for many sizes. Ops then keep one form, and not the fastest for each size.
	Portable bool

	lifted      map[*Node]*Node // in this run
	inputs      int             // counts the numbers and data that were lifted
	sideEffects int             // counts the calls of SideEffect
}

// A Trace is one way through the function.
type Trace struct {
	steps []step // traces that have a step in common have all those before it too
	Value any    // the caller's
}

// A step is a node, or the start of a region.
type step struct {
	node   *Node
	region *region
}

// A region is steps that follow from some inputs alone, so that a run can skip them.
type region struct {
	key     Key
	inputs  []*Node
	outputs []*Node
	flags   []uint32 // that the outputs had
	draws   int      // by its end
	end     int      // the step after it, or 0 if it may not be skipped
}

// A Key names some work, with the Go values that it depends on.
type Key struct {
	Name    string
	Numbers [3]float64
	NoGrad  bool
	Mode    Mode
	Owner   any // comparable
}

// A Mode says how the transforms around some work change what it builds.
type Mode struct {
	Autocast DType // a small float, or else there is none
	Inline   bool  // a transform needs to see all the ops, so none may be jitted apart
	Vmap     bool
	Dual     bool // a JVP will want the derivative of what is built
	Tangent  bool // gradient rules are being transposed
}

// KeyOf returns the key of an op that is given some numbers.
func KeyOf(op string, numbers ...float64) Key {
	key := Key{Name: op}
	copy(key.Numbers[:len(numbers)], numbers)
	return key
}

// MaxTraces is how many traces a tape keeps.
const MaxTraces = 32

// Begin starts a run.
func (t *Tape) Begin() {
	if t.lifted == nil {
		t.lifted = map[*Node]*Node{}
	}
	clear(t.lifted)
	if t.at, t.Draws, t.isNew = 0, 0, len(t.traces) == 0; t.isNew {
		t.trace = new(Trace)
	} else {
		t.trace = t.traces[0]
	}
}

// End ends a run, whose outcome is described by a key and some nodes of the tape, which may be nil.
func (t *Tape) End(key Key, nodes []*Node) *Trace {
	t.enter(key, nodes)
	if clear(t.lifted); t.isNew || t.trace != t.traces[0] {
		others := slices.DeleteFunc(t.traces, func(other *Trace) bool { return other == t.trace })
		t.traces = slices.Insert(others[:min(len(others), MaxTraces-1)], 0, t.trace)
	}
	return t.trace
}

// Traces returns the traces that the tape keeps.
func (t *Tape) Traces() []*Trace { return t.traces }

// follow takes the next step, if this trace or another that has come the same way has one that fits.
func (t *Tape) follow(fits func(step) bool) (s step, ok bool) {
	if t.isNew {
		return s, false
	}
	if steps := t.trace.steps; t.at < len(steps) && fits(steps[t.at]) {
		t.at++
		return steps[t.at-1], true
	}
	for _, other := range t.traces {
		if t.at < len(other.steps) && (t.at == 0 || other.steps[t.at-1] == t.trace.steps[t.at-1]) && fits(other.steps[t.at]) {
			t.trace, t.at = other, t.at+1
			return other.steps[t.at-1], true
		}
	}
	t.trace, t.isNew = &Trace{steps: append(make([]step, 0, len(t.trace.steps)), t.trace.steps[:t.at]...)}, true
	return s, false
}

func (t *Tape) record(s step) {
	t.trace.steps = append(t.trace.steps, s)
	t.at++
}

// build returns the node of the tape that applies the draft to sources.
func (t *Tape) build(draft *Node, src []*Node) *Node {
	own := append(make([]*Node, 0, 4), src...)
	for i, s := range own {
		if s.Origin == nil && s.Op != Const {
			own[i] = t.Lift(s)
		}
	}
	if s, ok := t.follow(func(s step) bool { return s.node != nil && s.node.is(draft, own) }); ok {
		n := s.node
		if n.Bits = draft.Bits; draft.Ref != nil {
			n.Ref = draft.Ref
		}
		if flags := n.flags.Load(); flags&flagMask != 0 {
			n.flags.Store(flags &^ flagMask)
		}
		return n
	}
	for i, s := range own {
		if s.Origin == nil { // a Const, which its maker may yet store
			own[i] = NewConst(s.DType, s.Shape, s.Device, s.Bits)
		}
	}
	n := draft.fresh(own)
	n.Origin, n.date = t, t.Now()
	t.record(step{node: n})
	return n
}

// is reports whether n applies the draft to the sources.
func (n *Node) is(draft *Node, src []*Node) bool {
	if !n.isLike(draft) || len(n.Src) != len(src) {
		return false
	}
	for i, s := range n.Src {
		if !isSameSource(s, src[i]) {
			return false
		}
	}
	return n.Op != Loop || n.Body().isLike(draft.Body())
}

func isSameSource(a, b *Node) bool {
	return a == b || a.Origin == nil && b.Origin == nil && a.isLike(b)
}

func (n *Node) isLike(m *Node) bool {
	return n.Op == m.Op && n.Fn == m.Fn && n.DType == m.DType && (n.Bits == m.Bits || n.Op == Scalar) && n.Device == m.Device &&
		slices.Equal(n.Shape, m.Shape) && slices.Equal(n.Ints, m.Ints) && (n.Layout == m.Layout || !n.Op.choosesLayout())
}

// Placeholder returns an Input with the type, shape, device and layout of a node. Only those of one number can be the same.
func (t *Tape) Placeholder(like *Node, number uint64, ref any) *Node {
	return t.build(&Node{Op: Input, DType: like.DType, Shape: like.Shape, Device: like.Device, Layout: like.Layout, Bits: number, Ref: ref}, nil)
}

// Lift returns a node of the tape with the value of n, which the function may have made from Go values alone.
// Data under n becomes a placeholder of the number 0, whose Ref is that node.
func (t *Tape) Lift(n *Node) *Node {
	if n == nil || n.Origin != nil {
		return n
	}
	lifted := t.lifted[n]
	if lifted != nil {
		return lifted
	}
	draft := Node{Op: n.Op, Fn: n.Fn, DType: n.DType, Shape: n.Shape, Device: n.Device, Layout: n.Layout, Ints: n.Ints, Bits: n.Bits}
	var src []*Node
	if n.Op > Iota {
		Hold(func() { src, draft.Ref = n.Src, n.Ref })
	}
	if n.Op == Data || n.Op > Iota && src == nil {
		lifted = t.Placeholder(n, 0, n)
	} else {
		lifted = t.build(&draft, src)
	}
	if lifted.Op == Input || lifted.Op == Scalar {
		t.inputs++
	}
	t.lifted[n] = lifted
	return lifted
}

// enter takes the step that starts a region.
func (t *Tape) enter(key Key, inputs []*Node) *region {
	s, ok := t.follow(func(s step) bool {
		return s.region != nil && s.region.key == key && slices.Equal(s.region.inputs, inputs)
	})
	if !ok {
		s.region = &region{key: key, inputs: slices.Clone(inputs)}
		t.record(s)
	}
	return s.region
}

// Memoize returns the nodes that build returns, or that it returned when an earlier run came here with the same
// key and inputs. So they must follow from those alone, unless build calls SideEffect. Numbers and data that
// build brings onto the tape count as that, unless they are fixed for the key. Nodes may be nil, and the caller may not change the slice.
func (t *Tape) Memoize(key Key, inputs []*Node, fixed bool, build func() []*Node) []*Node {
	for i, n := range inputs {
		inputs[i] = t.Lift(n)
	}
	s := t.enter(key, inputs)
	if s.end > 0 {
		for i, n := range s.outputs {
			if n != nil {
				n.flags.Store(s.flags[i])
			}
		}
		t.at, t.Draws = s.end, s.draws
		return s.outputs
	}
	first, inputsBefore, sideEffectsBefore := t.isNew, t.inputs, t.sideEffects
	outputs := build()
	for i, n := range outputs {
		outputs[i] = t.Lift(n)
	}
	if first && t.sideEffects == sideEffectsBefore && (fixed || t.inputs == inputsBefore) {
		s.outputs, s.flags, s.draws, s.end = outputs, make([]uint32, len(outputs)), t.Draws, t.at
		for i, n := range outputs {
			if n != nil {
				s.flags[i] = n.flags.Load()
			}
		}
	}
	return outputs
}

// SideEffect says that the run has done something that Memoize may not skip.
func (t *Tape) SideEffect() { t.sideEffects++ }
