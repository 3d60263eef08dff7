package graph

import (
	"slices"
	"sync"
)

// A Batch turns a graph that was written for one sample into one for all, with a rule for each op:
//
//	x (3,)  = Sample xs                         xs (8, 3)
//	y (1,)  = Reduce [0] x        becomes       y  (8, 1) = Reduce [1] xs
//
// What depends on no sample stays as it is. Batches nest, since the nodes that one makes may be written for a sample of another.
type Batch struct {
	size  int
	outer *Batch // whose forms this one adds to; nothing adds to those any more
	steps bool   // it is for the step of a loop

	mu    sync.Mutex // for Sample
	forms map[*Node]form
}

// A form is what has become of a node: its value in each sample along a new first axis, or else a value that they all share.
type form struct {
	*Node
	batched bool
}

// NewBatch returns a batch of so many samples.
func NewBatch(size int) *Batch { return &Batch{size: size, forms: map[*Node]form{}} }

// Size returns the number of samples.
func (b *Batch) Size() int { return b.size }

func (b *Batch) inner() *Batch {
	return &Batch{size: b.size, outer: b, steps: b.steps, forms: map[*Node]form{}}
}

// Sample returns a stand-in for each element along the first axis of n.
func (b *Batch) Sample(n *Node) *Node {
	sample := derive(Sample, n.DType, n.Shape[1:], n)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.forms[sample] = form{n, true}
	return sample
}

// Stack returns the value of n for each sample, along a new first axis.
func (b *Batch) Stack(n *Node) *Node {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.whole(b.convert(n))
}

func outOfSample() *Error {
	return Errorf("Gradient", "cannot differentiate from inside Vmap to what its arguments were computed from; "+
		"compute them inside the function, or differentiate the result of Vmap")
}

// formOf returns the form of n, which is n itself if none is known.
func (b *Batch) formOf(n *Node) (f form, known bool) {
	for ; b != nil; b = b.outer {
		if f, known = b.forms[n]; known {
			return f, true
		}
	}
	return form{Node: n}, false
}

// convert returns the form of root, after finding that of each node under it.
func (b *Batch) convert(root *Node) form {
	isOpen := func(n *Node) bool {
		_, known := b.formOf(n)
		return !known && (n.PerSample || b.steps && n.InLoop) && n.Op != Sample && n.Op != Param
	}
	PostOrder([]*Node{root}, func(n *Node) []*Node {
		if !isOpen(n) {
			return nil
		}
		return n.Src
	}, func(n *Node) {
		if isOpen(n) {
			b.forms[n] = b.apply(n)
		}
	})
	f, _ := b.formOf(root)
	return f
}

// apply returns the form of a node whose sources have theirs.
func (b *Batch) apply(n *Node) (f form) {
	src, changed := make([]form, len(n.Src)), false
	for i, s := range n.Src {
		src[i], _ = b.formOf(s)
		changed, f.batched = changed || src[i].Node != s, f.batched || src[i].batched
	}
	switch {
	case !changed:
		return form{Node: n}
	case n.Op == Loop:
		f = form{b.loop(n, src), true}
	case n.Op == Custom:
		f.Node = b.custom(n, src, f.batched)
	case n.Op == Leaf: // its gradient is one for each sample, which only the function itself can ask for
		return src[0]
	case n.Op.IsMark(), n.Op == Transfer: // whose other sources have no part in the value
		f = form{n.over(src[0].Shape, n.Ints, nodesOf(src)...), src[0].batched}
		if f.batched && n.Op == Transfer && n.Layout.IsSplit() {
			f.Node = src[0].Transfer(n.Device, Layout{n.Layout.Axis + 1, n.Layout.Units})
		} else if n.Op == Assert {
			f.Node = src[0].mark(Assert, n.Ref, src[1].Reduce(Max, Axes(len(src[1].Shape))).Reshape(nil))
		}
	case f.batched:
		f.Node = b.rule(n, src)
	default:
		f.Node = n.over(n.Shape, n.Ints, nodesOf(src)...)
	}
	if flags := n.flags.Load(); f.Node != nil && f.Op != Loop {
		f.Set(Flag(flags) & (Keep | KeepAlong))
		if n.Site() != 0 {
			f.Locate(n.Site())
		}
	}
	return f
}

func nodesOf(forms []form) []*Node {
	nodes := make([]*Node, len(forms))
	for i, f := range forms {
		nodes[i] = f.Node
	}
	return nodes
}

// over returns the op of n with another shape, Ints and sources.
func (n *Node) over(shape, ints []int, src ...*Node) *Node {
	return (&Node{Op: n.Op, Fn: n.Fn, DType: n.DType, Shape: shape, Device: n.Device, Layout: n.Layout, Ints: ints, Bits: n.Bits, Ref: n.Ref}).build(src...)
}

// shape puts the axis of the samples before some others.
func (b *Batch) shape(ofSample []int) []int { return append([]int{b.size}, ofSample...) }

// whole returns a form with the axis of the samples, even if they all share it.
func (b *Batch) whole(f form) *Node {
	if f.batched {
		return f.Node
	}
	return f.Expand(b.shape(f.Shape))
}

func (b *Batch) wholes(forms []form) []*Node {
	nodes := make([]*Node, len(forms))
	for i, f := range forms {
		nodes[i] = b.whole(f)
	}
	return nodes
}

// custom keeps the rule of a Custom node, which is written for one sample, by converting what it gives.
func (b *Batch) custom(n *Node, src []form, batched bool) *Node {
	value := src[0].Node
	if batched {
		value = b.whole(src[0])
	}
	return value.Custom(func(g, _ *Node) []*Node {
		own := b.inner()
		if own.forms[g] = (form{Node: g}); batched {
			g = own.Sample(g)
		}
		parts := slices.Clone(n.Ref.(Rule)(g, n))
		for i, part := range parts {
			switch input := src[1+i]; {
			case part == nil:
			case input.batched:
				parts[i] = own.whole(own.convert(part))
			case batched:
				parts[i] = own.whole(own.convert(part)).Reduce(Add, []int{0}).Reshape(input.Shape)
			default:
				parts[i] = own.convert(part).Node
			}
		}
		return parts
	}, nodesOf(src[1:])...)
}

// loop returns a Loop whose states and results have the axis of the samples, or nil if there are none.
func (b *Batch) loop(n *Node, src []form) *Node {
	if b.size == 0 {
		return nil
	}
	written, own := n.Body().written, b.inner()
	own.steps = true
	var step Step
	var initial, sequences []*Node
	for i, param := range slices.Concat(written.States, written.Elements, written.invariants) {
		f := src[i]
		switch {
		case i < len(written.States):
			first := n.Origin.lift(b.whole(f))
			f = form{first.Param(first.Shape), true}
			initial, step.States = append(initial, first), append(step.States, f.Node)
		case i < len(written.States)+len(written.Elements):
			sequence := f.Node
			if f.batched {
				sequence = f.MoveAxis(0, 1)
			}
			f.Node = n.Origin.lift(sequence).Param(sequence.Shape[1:])
			sequences, step.Elements = append(sequences, sequence), append(step.Elements, f.Node)
		}
		own.forms[param] = f
	}
	for _, result := range written.Results {
		step.Results = append(step.Results, own.whole(own.convert(result)))
	}
	_, _, _, reverse := n.Parts()
	loop := NewLoop(step, n.Shape[0], initial, sequences, reverse)
	if loop == nil {
		panic(Errorf("Vmap", "cannot batch a step of Scan that uses a tensor from the step of another; write that loop with Go's for"))
	}
	if n.Body().Finals != nil {
		loop.KeepFinals()
	}
	return loop
}

// lift is Lift on a tape that may be nil.
func (t *Tape) lift(n *Node) *Node {
	if t == nil {
		return n
	}
	return t.Lift(n)
}
