// Package lower turns planned nests into kernel instructions.
package lower

import (
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

// A task has about taskCost instructions, to outweigh finding where it starts. It has down to minTaskCost if there would be few tasks.
const (
	taskCost    = 2048
	minTaskCost = 256
	minShares   = 256  // of an open number of tasks
	gpuLanes    = 1024 // about how many elements a GPU does in the time of a CPU's instruction
)

type lowerer struct {
	ops
	buffers map[*nest.Buffer]*ir.Buffer
	params  []*nest.Buffer
	values  map[*index.Var]*ir.Instr
	symbols *nest.Buffer
	ahead   *lookahead
	doubts  *doubts // set while fallbacks are put off

	// On a GPU: which team of its group a thread is in, and which member of that.
	team, member index.Expr
	exchange     map[ir.Kind]*ir.Buffer // through which the threads of a team combine their totals
}

// Kernel returns the code of a kernel, and the buffer for each of its parameters.
func Kernel(k *nest.Kernel, symbols *nest.Buffer, target ir.Target) (*ir.Kernel, []*nest.Buffer) {
	l := &lowerer{ops: ops{ir.NewBuilder(name(k), target)}, buffers: map[*nest.Buffer]*ir.Buffer{}, values: map[*index.Var]*ir.Instr{}, symbols: symbols}
	l.declare(k)
	n := k.Nests[0]
	switch {
	case n.Shared != nil:
		l.sharedTile(n)
	case n.Threads > 0:
		l.teams(k)
	case n.Slab != nil:
		turns := n.Slab.Turn.Size
		l.tasks(k.Rows.Share(turns), func(task index.Expr) {
			l.each(turns, func(turn index.Expr) { l.row(k, task.Scale(turns).Add(turn)) })
		})
	case !k.Rows.Is(0):
		l.tasks(k.Rows, func(row index.Expr) { l.row(k, row) })
	case n.Kind == nest.Contract:
		l.start(n).contraction(l.tasks)
	default:
		tasks := nest.NewBlocks(n.Outer, min(max(nest.Steps(n.Outer).Typical()/nest.WantedTasks, minTaskCost/stepCost(n)), taskCost/stepCost(n)))
		l.tasks(tasks.Count(), func(task index.Expr) {
			l.optimistically(n, func() { l.block([]*point{l.start(n)}, tasks, task, l.results) })
		})
	}
	work := 0
	for _, n := range k.Nests {
		if target.Threads > 0 {
			work += nest.Typical(n.Axes) * nest.Typical(n.Over) / gpuLanes
		} else {
			work += nest.Typical(n.Row) * nest.Steps(n.Outer).Typical() * stepCost(n)
		}
	}
	if target.Threads > 0 {
		return ir.Scalarize(l.Finish(work)), l.params
	}
	return l.Finish(work), l.params
}

func name(k *nest.Kernel) string {
	n := k.Nests[0]
	kind := n.Kind.String()
	switch {
	case n.Slab != nil:
		kind, n = "slabs", k.Nests[max(0, slices.IndexFunc(k.Nests, func(n *nest.Nest) bool { return n.Kind == nest.Contract }))]
	case !k.Rows.Is(0):
		kind = "rows"
	case n.Kind == nest.Map && len(n.Over) > 0:
		kind = "reduce"
	}
	sizes := func(vars []*index.Var) string {
		parts := make([]string, len(vars))
		for i, v := range vars {
			if parts[i] = "n"; !v.Size.IsOpen() {
				parts[i] = v.Size.String()
			}
		}
		return strings.Join(parts, "x")
	}
	return strings.TrimRight(kind+"_"+sizes(n.Axes)+"_"+sizes(n.Over), "_")
}

// declare declares the buffers of a kernel.
func (l *lowerer) declare(k *nest.Kernel) {
	signed := signedBytes(k)
	add := func(b *nest.Buffer, written bool) {
		if b == nil || l.buffers[b] != nil {
			return
		}
		declared := ir.Buffer{Elem: elems[b.DType], Size: b.Size().Most(), Written: written, Local: k.Local[b]}
		if signed[b] && !written {
			declared.Elem = ir.I8
		}
		if declared.Local {
			declared.Size = b.Size().Share(k.Rows).Most() * teamsOf(k.Nests[0])
		} else {
			l.params = append(l.params, b)
		}
		l.buffers[b] = l.Declare(declared)
	}
	for _, n := range k.Nests {
		if stage := n.Stage(); stage != nil {
			b := stage.Stores[0].Place.Buffer
			l.buffers[b] = l.Declare(ir.Buffer{Elem: elems[b.DType], Size: b.Size().Share(nest.Count(stage.Row)).Most(), Written: true, Local: true})
		}
		for _, place := range n.Places() {
			add(place.Buffer, true)
		}
		add(n.Scratch, true)
		for _, load := range n.Loads() {
			add(load.Buffer, false)
		}
	}
}

// stepCost is roughly how many instructions one step of a nest's outer loops takes.
func stepCost(n *nest.Nest) int {
	inner, stores := nest.Steps(n.Inner.Loops).Typical(), nest.CostOf(n.Roots()...)+len(n.Stores)
	if n.Part != nil {
		inner = nest.CeilDiv(inner, n.Part.Size.Fixed())
	}
	terms, vectors := n.Terms(), 1
	for _, loop := range slices.Concat(n.Outer, n.Inner.Loops) {
		vectors *= loop.Vectors
	}
	if n.Crossed != nil {
		vectors = n.Outer[len(n.Outer)-1].Lanes
	}
	switch n.Kind {
	case nest.Contract:
		return n.Tile.Rows.Size().Mul(n.Tile.Columns.Steps()).Typical() * n.Tile.Columns.Vectors * (inner + stores)
	case nest.Sort:
		return inner * passes(inner) * 20
	case nest.Serial:
		return inner * (nest.CostOf(terms...) + stores)
	}
	return vectors * (inner*(nest.CostOf(terms...)+len(terms)) + stores)
}

// row takes one row through each nest of a kernel.
func (l *lowerer) row(k *nest.Kernel, row index.Expr) {
	l.ahead = l.lookAhead(k, row)
	for _, n := range k.Nests {
		start := func() *point { return l.start(n).at(nest.NewLoop(n.Row...), row) }
		if n.Kind == nest.Contract {
			start().contraction(l.each)
		} else {
			l.optimistically(n, func() { l.loops([]*point{start()}, n.Outer, l.results) })
		}
		for _, place := range n.Places() {
			l.Seal(l.buffers[place.Buffer])
		}
	}
}

// results computes and stores what a nest gives at one step of its outer loops.
func (l *lowerer) results(points []*point) {
	switch n := points[0].nest; {
	case n.Kind == nest.Sort:
		points[0].sort()
	case n.Kind == nest.Merge:
		points[0].merge()
	case n.Kind == nest.Serial:
		points[0].serial()
	case n.Crossed != nil:
		points[0].storeSquare()
	default:
		if totals := n.Values(nest.Total); len(totals) > 0 {
			l.totals(points, totals)
		} else {
			l.fetchNextRow(n)
		}
		for _, p := range points {
			p.store()
		}
	}
}
