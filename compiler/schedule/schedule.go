// Package schedule turns a graph into loop nests. [Nests] chooses the nodes to store, and pushes the loop variables of each
// back to the buffers that it reads, so that a movement op becomes index arithmetic and padding a condition:
//
//	a = Permute(x)                        y[i, j] = where(j < 3, exp(x[j, i]), 0)
//	y = Pad(Exp(a))          becomes
//
// Then [Fuse] joins the nests that run over the same elements, [Limit] turns masks into the bounds of loops,
// and [Hoist] moves nests up so that intermediates die sooner.
package schedule

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

type scheduler struct {
	*nest.Program
	target  func(device string) ir.Target
	notes   notes
	buffers map[*graph.Node]*nest.Buffer
	values  map[element]*nest.Value
}

type element struct {
	node *graph.Node
	at   string
}

// Nests returns a program with a nest, or a few, for each node that is worth storing.
func Nests(inputs, outputs []*graph.Node, target func(device string) ir.Target) *nest.Program {
	order := graph.Sorted(outputs)
	s := &scheduler{Program: &nest.Program{Table: nest.NewTable()}, target: target, notes: chooseStored(order, outputs, target), buffers: map[*graph.Node]*nest.Buffer{}}
	visible := func(n *graph.Node) *nest.Buffer {
		b := nest.NewBuffer(n).RowMajor()
		if b.Visible = true; s.buffers[n] == nil {
			s.buffers[n] = b
		}
		return b
	}
	for _, n := range inputs {
		s.Inputs = append(s.Inputs, visible(n))
	}
	twins := map[*graph.Node][]*nest.Buffer{} // outputs that came out the same as an input or another output
	for _, n := range outputs {
		b := visible(n)
		if s.Outputs = append(s.Outputs, b); b != s.buffers[n] {
			twins[n] = append(twins[n], b)
		}
	}
	for _, n := range order {
		since := len(s.Nests)
		switch s.values = (map[element]*nest.Value{}); {
		case n.Op == graph.Loop:
			s.repeat(n, slices.DeleteFunc(slices.Clone(order), func(m *graph.Node) bool { return m.Op != graph.Result || m.Src[0] != n }))
		case n.Op == graph.Stream:
			s.stream(n, slices.DeleteFunc(slices.Clone(order), func(m *graph.Node) bool { return m.Op != graph.Streamed || m.Src[0] != n }))
		case s.notes[n].isStored() && n.Op != graph.Input && n.Op != graph.Result && n.Op != graph.Streamed && n.Size() > 0:
			if s.buffers[n] == nil {
				s.buffers[n] = nest.NewBuffer(n)
			}
			s.store(n, s.buffers[n])
		}
		for _, added := range s.Nests[since:] {
			added.Node = n
		}
		for _, b := range twins[n] {
			s.copy(b, s.buffers[n]) // at once, since the engine overwrites nothing until all asserts have their witnesses
		}
	}
	return s.Program
}

// store adds the nests that compute n into a buffer.
func (s *scheduler) store(n *graph.Node, b *nest.Buffer) {
	switch n.Op {
	case graph.Transfer:
		s.copy(b, s.buffers[n.Src[0]])
	case graph.Collective:
		s.Nests = append(s.Nests, &nest.Nest{Kind: nest.Copy, Collective: n.Bits, Stores: []nest.Store{{Place: s.first(b), Value: s.first(s.buffers[n.Src[0]])}}})
	case graph.Host:
		s.call(n, b)
	case graph.Concat:
		axis, start := n.Ints[0], size.Of(0)
		for _, part := range n.Src {
			s.add(nest.Map, part.Sizes(), nil, func(at []index.Expr) nest.Store {
				return nest.Store{Place: s.Load(b, with(at, axis, at[axis].Shift(start))), Value: s.value(part, at)}
			})
			start = start.Add(part.Sizes()[axis])
		}
	case graph.Scatter:
		s.scatter(n, b)
	case graph.IntegerProduct:
		s.integerProduct(n, b)
	case graph.Scan:
		s.add(nest.Serial, n.Sizes(), n.Ints, func(at []index.Expr) nest.Store {
			term := s.value(n.Src[0], at)
			if n.DType == graph.Float32 && (n.Fn == graph.Add || n.Fn == graph.Mul) && s.target(n.Device).Threads == 0 {
				term = s.Compute(graph.Cast, graph.Float64, term) // on a CPU, a scan is not taken in blocks
			}
			return nest.Store{Place: s.Load(b, at), Value: s.Compute(graph.Cast, n.DType, s.Total(n.Fn, term))}
		})
	case graph.ArgSort:
		if last := len(n.Shape) - 1; n.Shape[last] == 1 {
			s.fill(b, func([]index.Expr) *nest.Value { return s.Const(n.DType, 0) })
		} else {
			s.add(nest.Sort, n.Sizes(), []int{last}, func(at []index.Expr) nest.Store {
				return nest.Store{Place: s.Load(b, at), Value: s.value(n.Src[0], at)}
			})
		}
	default:
		if own := s.notes[n]; own.reduces() && !own.isUnrolled() {
			s.reduce(n, b)
		} else {
			s.fill(b, func(at []index.Expr) *nest.Value { return s.compute(n, at) })
		}
	}
}

// add adds a nest over a shape, with the listed axes as its Over variables.
func (s *scheduler) add(kind nest.Kind, shape []size.Size, over []int, store func(at []index.Expr) nest.Store) {
	if size.Product(shape).Is(0) {
		return
	}
	vars := index.NewVars(shape)
	n := &nest.Nest{Kind: kind, Stores: []nest.Store{store(index.Exprs(vars))}}
	n.Over, n.Axes = partition(vars, over)
	s.Nests = append(s.Nests, n)
}

func (s *scheduler) fill(b *nest.Buffer, value func(at []index.Expr) *nest.Value) {
	s.add(nest.Map, b.Shape, nil, func(at []index.Expr) nest.Store { return nest.Store{Place: s.Load(b, at), Value: value(at)} })
}

func (s *scheduler) copy(dst, src *nest.Buffer) {
	s.add(nest.Copy, dst.Shape, nil, func(at []index.Expr) nest.Store {
		return nest.Store{Place: s.Load(dst.RowMajor(), at), Value: s.Load(src.RowMajor(), at)}
	})
}

func (s *scheduler) reduce(n *graph.Node, b *nest.Buffer) {
	vars := index.NewVars(n.TermSizes())
	at, reduction := index.Exprs(vars), &nest.Nest{Order: s.notes[n].order}
	total := nest.Value{Kind: nest.Total, Op: combiner(n), DType: n.DType, Args: []*nest.Value{s.term(n, at)}}
	if n.Bits > 0 {
		total.Bits = uint64(len(n.Src) - 2)
	}
	for _, axis := range n.Ints {
		at = with(at, axis, index.Const(0))
	}
	reduction.Stores = []nest.Store{{Place: s.Load(b, at), Value: s.Make(total)}}
	if reduction.Over, reduction.Axes = partition(vars, n.Ints); s.notes[n].tiled {
		reduction.Kind, reduction.Convolution = nest.Contract, convolutionOf(n.ConvAxes(), vars)
	}
	s.Nests = append(s.Nests, reduction)
}

func convolutionOf(axes *graph.ConvAxes, vars []*index.Var) *nest.Convolution {
	if axes == nil {
		return nil
	}
	c := &nest.Convolution{In: vars[axes.In], Out: vars[axes.Out], OfTaps: axes.OfTaps}
	for i, axis := range axes.Positions {
		c.Positions, c.Taps = append(c.Positions, vars[axis]), append(c.Taps, vars[axes.Taps[i]])
	}
	_, c.Batch = partition(vars, slices.Concat(axes.Positions, axes.Taps, []int{axes.In, axes.Out}))
	return c
}

// combiner returns the op by which a Reduce or a Contract combines its terms.
func combiner(n *graph.Node) graph.Op {
	if n.Op == graph.Contract {
		return graph.Add
	}
	return n.Fn
}

// term returns one of the elements that a Reduce or a Contract combines.
func (s *scheduler) term(n *graph.Node, at []index.Expr) *nest.Value {
	if n.Op == graph.Reduce {
		return s.value(n.Src[0], at)
	}
	source := func(x *graph.Node) *nest.Value { return s.value(x, broadcastFrom(at, x.Sizes())) }
	product := s.Compute(graph.Mul, n.DType, source(n.Src[0]), source(n.Src[1]))
	for _, mask := range n.Src[2:] {
		product = s.Compute(graph.Where, n.DType, source(mask), product, s.Const(n.DType, 0))
	}
	return product
}

func (s *scheduler) scatter(n *graph.Node, b *nest.Buffer) {
	axis, base, positions, values := n.Ints[0], n.Src[0], n.Src[1], n.Src[2]
	if base.Op == graph.Input {
		s.copy(b, s.buffers[base]) // which the engine can skip, if it may overwrite the input
	} else {
		s.fill(b, func(at []index.Expr) *nest.Value { return s.value(base, at) })
	}
	s.add(nest.Serial, positions.Sizes(), n.Ints, func(at []index.Expr) nest.Store {
		position, valid := s.position(positions, at, n.Sizes()[axis])
		place := s.Make(nest.Value{Kind: nest.Load, DType: n.DType, Buffer: b, At: with(at, axis, position), Args: []*nest.Value{valid}})
		value := s.value(values, at)
		if n.Fn != graph.Replace {
			value = s.Compute(n.Fn, n.DType, place, value)
		}
		return nest.Store{Place: place, Value: value}
	})
}

// position returns an element of n as an index into an axis of the given size, and whether it is in range. If not, the index is 0.
func (s *scheduler) position(n *graph.Node, at []index.Expr, end size.Size) (position index.Expr, valid *nest.Value) {
	i := s.Compute(graph.Cast, graph.Int64, s.value(n, at))
	valid = s.Compute(graph.Less, graph.Bool, s.Compute(graph.Cast, graph.Uint64, i), s.Compute(graph.Bitcast, graph.Uint64, s.Size(end)))
	return s.Index(s.Compute(graph.Where, graph.Int64, valid, i, s.Const(graph.Int64, 0)), end), valid
}

// value returns an element of n.
func (s *scheduler) value(n *graph.Node, at []index.Expr) *nest.Value {
	if s.notes[n].isStored() {
		return s.Load(s.buffers[n], at)
	}
	key := element{n, string(index.AppendKey(nil, at...))}
	if s.values[key] == nil {
		s.values[key] = s.compute(n, at)
	}
	return s.values[key]
}

// compute returns an element of n in terms of its sources.
func (s *scheduler) compute(n *graph.Node, at []index.Expr) *nest.Value {
	orElse := func(valid, value *nest.Value) *nest.Value {
		if valid == nil {
			return value
		}
		return s.Compute(graph.Where, n.DType, valid, value, s.Const(n.DType, n.Bits))
	}
	switch n.Op {
	case graph.Const:
		return s.Const(n.DType, n.Bits)
	case graph.Iota:
		return s.Compute(graph.Cast, n.DType, s.Position(counterType(n), at[0]))
	case graph.Random:
		return s.Compute(graph.Random, n.DType, s.value(n.Src[0], nil), s.Position(counterType(n), at[0]))
	case graph.Pad:
		axis, from := n.Ints[0], through(n, at)
		return orElse(s.Inside(from[axis:axis+1], n.Src[0].Sizes()[axis:]), s.value(n.Src[0], from))
	case graph.Gather:
		axis := n.Ints[0]
		position, valid := s.position(n.Src[1], at, n.Src[0].Sizes()[axis])
		return orElse(valid, s.value(n.Src[0], with(at, axis, position)))
	case graph.Reduce, graph.Contract:
		return s.unroll(n, at, n.Ints)
	}
	if n.Op.IsView() {
		return s.value(n.Src[0], through(n, at))
	}
	args := make([]*nest.Value, len(n.Src))
	for i, src := range n.Src {
		args[i] = s.value(src, at)
	}
	return s.Compute(n.Op, n.DType, args...)
}

func counterType(n *graph.Node) graph.DType {
	if size.Product(n.Sizes()).Most() > 1<<31 {
		return graph.Int64
	}
	return graph.Int32
}

// unroll writes out a reduction over some of its axes.
func (s *scheduler) unroll(n *graph.Node, at []index.Expr, axes []int) *nest.Value {
	if len(axes) == 0 {
		return s.term(n, at)
	}
	var total *nest.Value
	for i := range n.TermSizes()[axes[0]].Fixed() {
		term := s.unroll(n, with(at, axes[0], index.Const(i)), axes[1:])
		if total != nil {
			term = s.Compute(combiner(n), n.DType, total, term)
		}
		total = term
	}
	return total
}
