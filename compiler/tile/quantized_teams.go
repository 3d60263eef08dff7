package tile

import (
	"math/bits"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/loop"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

const (
	panelThreads     = 128 // in a group; several groups then fit in a multiprocessor, and some compute while others wait for memory
	threadPanelBytes = 256 // the most of a panel for each thread, unless one row is more
	threadLevels     = 128 // the most that a thread takes at a step from several rows of activations, since they are in registers
)

// planQuantizedTeams plans a GPU's product with quantised blocks. Blocks have odd sizes, so a thread could not load its own in vectors, nor in
// step with its neighbours. But a panel of whole rows lies in one piece, which a group copies to shared memory as it is. A team then takes each row.
//
//	parallel panel
//	  produce words[turn, thread, lane]
//	  thread member of the panel
//	    for tile, unrolled row of the activations
//	      sum over the steps, of which each thread of the team takes its share
func (p planner) planQuantizedTeams(n *nest.Nest) bool {
	if n.Kind != nest.Quantized {
		return false
	}
	v := p.linear(n)
	weight, step := v.body[slices.IndexFunc(v.body, isWeight)], n.Over[0]
	columns := slices.DeleteFunc(slices.Clone(v.axes), func(axis *index.Var) bool { return !weight.Mentions(axis) })
	rows := without(v.axes, columns)
	v.layOut(slices.Concat(rows, columns))
	team, members := p.shapePanel(weight.Buffer, step.Size.Fixed())
	count, most := nest.Count(rows), max(threadLevels/(4*dotsIn(v.body)), 1)
	each := p.search.Vary(min(evenly(count.Typical(), most), count.Least()), 1, min(2*most, count.Least()))

	t := loop.New(p.Table, n)
	t.Reorder(slices.Concat(rows, columns)...)
	row, column := t.Fuse(rows...), t.Fuse(columns...)
	across, along := t.Split(row, each), t.Split(column, members)
	panel, member := along[0], along[1]
	t.Reorder(panel, member, across[0], across[1])
	copier := p.copyPanel(t, weight, panel, member, team*members)
	t.Thread(t.Split(step, team, 1)[1])
	t.Thread(member)
	t.Unroll(across[1])
	computeLocally(t, panel, copier, []*index.Var{panel})
	t.Parallelize(team*members, panel)
	t.Name = nameOf("quantized", n)
	p.add(t)
	return true
}

func dotsIn(values []*nest.Value) (count int) {
	for _, x := range values {
		count += int(graph.BoolBits(x.Op == graph.Dot))
	}
	return count
}

// shapePanel returns how many threads share a row of a matrix that is so many steps long, and how many rows a group takes.
func (p planner) shapePanel(matrix *nest.Buffer, steps int) (team, members int) {
	rows, rowBytes, threads := matrix.Shape[0].Fixed(), matrix.Strides[0].Fixed(), min(panelThreads, p.target.Threads)
	most := min(ceilPowerOfTwo(steps), p.target.Threads)
	team = min(ceilPowerOfTwo(ceilDiv(rowBytes, threadPanelBytes)), most)
	for rows*team < wantedThreads && 2*team <= min(steps, threads) {
		team *= 2
	}
	team = p.search.Vary(team, 1, most)
	room := min(threads*threadPanelBytes, p.target.SharedBytes/2) / rowBytes
	return team, floorPowerOfTwo(max(min(threads/team, room, rows), 1))
}

func floorPowerOfTwo(n int) int { return 1 << (bits.Len(uint(n)) - 1) }

// copyPanel has a tree read the words of its weights from a copy of the panel. It returns the tree in which some threads make that.
func (p planner) copyPanel(t *loop.Tree, weight *nest.Value, panel, member *index.Var, threads int) *loop.Tree {
	matrix, rowBytes := weight.Buffer, weight.Buffer.Strides[0].Fixed()
	bytes := member.Size.Fixed() * rowBytes
	first := t.Stage.InLoops(weight.At[0]).Add(member.Expr().Times(-1))
	word := index.NewVar(ceilDiv(bytes, 4))
	place := p.NewArray(graph.Uint32, matrix.Device, []*index.Var{panel, word})
	t.Stage.Rewrite(&nest.Rewriter{Table: p.Table, Replace: func(x *nest.Value) *nest.Value {
		if !isWeight(x) {
			return x
		}
		return p.wordAt(place, word, member.Expr().Times(rowBytes).Add(index.Dot(x.At[1:], matrix.Strides[1:])))
	}})

	// Every panel starts at a multiple of so many bytes, the last too, which is moved back to fit.
	aligned, offset := size.GCD(size.GCD(bytes, matrix.Size().Fixed()), p.target.VectorBytes), word.Expr().Times(4)
	value := p.Word(matrix, first, index.Const(0), offset)
	if aligned < 4 {
		half := func(offset index.Expr) *nest.Value {
			at := []index.Expr{first, index.Const(0), offset.Min(size.Of(bytes - 2))}
			return p.Compute(graph.Cast, graph.Uint32, p.Make(nest.Value{Kind: nest.Load, DType: graph.Uint16, Buffer: matrix, At: at}))
		}
		value = p.joinBits(half(offset), 16, half(offset.Plus(2)))
	}
	copier := loop.New(p.Table, &nest.Nest{Axes: []*index.Var{panel, word}, Stores: []nest.Store{{Place: place, Value: value}}, Node: t.Stage.Node})
	loops := copier.Split(word, threads, max(aligned/4, 1))
	if loops[0].Size.Fixed() <= threadPanelBytes/4 {
		copier.Unroll(loops[0]) // so that all a thread's loads are under way at once
	}
	copier.Thread(loops[1])
	copier.Vectorize(loops[2])
	return copier
}

// wordAt returns the four bytes at an even offset in an array of words, of which place is the one at a variable.
func (p planner) wordAt(place *nest.Value, word *index.Var, offset index.Expr) *nest.Value {
	at, within := offset.Div(4)
	low := p.With(word, at).Value(place)
	if within.Equal(index.Const(0)) {
		return low
	}
	high := p.With(word, at.Plus(1).Min(word.Size.Plus(-1))).Value(place)
	both := p.joinBits(p.Compute(graph.Cast, graph.Uint64, low), 32, p.Compute(graph.Cast, graph.Uint64, high))
	return p.Compute(graph.Cast, graph.Uint32, p.Compute(graph.Shr, graph.Uint64, both, p.Position(graph.Uint64, within.Times(8))))
}

// joinBits returns the integer that has so many bits of low under those of high.
func (p planner) joinBits(low *nest.Value, bits uint64, high *nest.Value) *nest.Value {
	return p.Compute(graph.Or, low.DType, low, p.Compute(graph.Shl, low.DType, high, p.Const(low.DType, bits)))
}
