// Package lower writes a loop tree as kernel instructions. It decides nothing: each statement has one way to be written.
// What is inside an unrolled loop is written once for each step, with variables of its own, and a vector loop gives its values lanes:
//
//	unrolled i < 2             s0 = var 0;  s1 = var 0
//	  vector j < 8             loop k from 0 to 100
//	    sum                      b = load 8 lanes of w[8*k]
//	      for k < 100            set s0, muladd(x[k], b, s0)
//	        term                 set s1, muladd(x[100+k], b, s1)
//	    store                  store y[0], s0;  store y[8], s1
package lower

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/loop"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

// gpuLanes is about how many elements a GPU does in the time of a CPU's instruction.
const gpuLanes = 1024

type lowerer struct {
	ops
	buffers map[*nest.Buffer]*ir.Buffer
	locals  map[*nest.Buffer]local
	retyped map[retyped]*ir.Buffer // see paramAs
	params  []*nest.Buffer
	symbols *nest.Buffer

	values    map[*index.Var]*ir.Instr  // of the variables that stand for instructions
	loops     map[*index.Var]index.Expr // where the loops around the place of writing are, but for the unrolled ones
	positions map[use]index.Expr        // see position

	unrolled []*index.Var // the unrolled loops around the place of writing
	vectors  []*index.Var // and the vector loops
	sum      *runningSum  // the innermost Sum
	doubts   *doubts      // set while fallbacks are put off

	threads  int        // of a group; 1 on a CPU
	thread   index.Expr // the number of this one
	alike    int        // how many neighbouring threads no loop has told apart
	exchange map[ir.Kind]*ir.Buffer
}

// A local says how to find the current share of a buffer that is in a task's own memory.
type local struct {
	shares []*index.Var
	start  index.Expr // each team of a GPU's threads has a share in the group's memory
}

// Kernel returns the code of a tree, and the buffer for each of its parameters.
func Kernel(t *loop.Tree, symbols *nest.Buffer, target ir.Target) (*ir.Kernel, []*nest.Buffer) {
	l := &lowerer{
		ops: ops{ir.NewBuilder(t.Name, target)}, symbols: symbols, threads: max(t.Threads, 1), alike: max(t.Threads, 1),
		buffers: map[*nest.Buffer]*ir.Buffer{}, locals: map[*nest.Buffer]local{}, exchange: map[ir.Kind]*ir.Buffer{},
		values: map[*index.Var]*ir.Instr{}, loops: map[*index.Var]index.Expr{}, positions: map[use]index.Expr{},
		retyped: map[retyped]*ir.Buffer{},
	}
	l.declare(t)
	if t.Threads == 0 {
		l.tasks(t)
		return l.Finish(t.Root.Cost()), l.params
	}
	l.thread = l.variable(l.Thread(), size.Of(t.Threads))
	l.tasks(t)
	work := 0
	for _, n := range t.Nests {
		work += nest.Typical(n.Axes) * nest.Typical(n.Over) / gpuLanes
	}
	return ir.Scalarize(l.Finish(work)), l.params
}

// declare declares the parameters of a kernel.
func (l *lowerer) declare(t *loop.Tree) {
	stages := t.Root.Stages()
	for _, b := range t.Locals() {
		l.locals[b] = local{}
	}
	signed := signedBytes(stages)
	add := func(b *nest.Buffer, written bool) {
		if _, isLocal := l.locals[b]; b == nil || isLocal || l.buffers[b] != nil {
			return
		}
		declared := ir.Buffer{Elem: elems[b.DType], Size: b.Size().Most(), Written: written}
		declared.Shared = slices.ContainsFunc(t.Stage.Shared, func(pair [2]*nest.Buffer) bool { return slices.Contains(pair[:], b) })
		if signed[b] && !written {
			declared.Elem = ir.I8
		}
		l.buffers[b], l.params = l.Declare(declared), append(l.params, b)
	}
	for _, b := range t.Root.Produced() {
		add(b, true)
	}
	for _, s := range stages {
		add(s.Scratch, true)
		for _, load := range s.Loads() {
			if load.Span() == 1 || t.Threads == 0 {
				add(load.Buffer, false)
			}
		}
	}
}

// body writes statements, for all the steps of the unrolled loops around them. There is a point for each combination of those.
func (l *lowerer) body(body []*loop.Node, points []*point) {
	for _, n := range body {
		switch op := n.Op.(type) {
		case *loop.For:
			l.loop(n, op, points)
		case *loop.Sum:
			l.sumOf(n, op, points)
		case *loop.GroupTile:
			l.groupTile(n, op, points[0])
		case *loop.StreamTile:
			points[0].in(n.Stage).streamTile(op)
		case *loop.Term:
			l.term(n.Stage, points)
		case *loop.Store:
			l.store(n.Stage, op, points)
		case *loop.If:
			holds := l.Int(ir.Bool, 0)
			for _, p := range points {
				holds = l.Do(ir.Or, holds, p.in(n.Stage).value(op.Condition))
			}
			l.ifAny(holds, func() { l.body(n.Body, points) })
		case *loop.Speculate:
			l.speculate(n, points)
		case *loop.Produce:
			l.produce(n, op, points)
		case *loop.Prefetch:
			for _, at := range op.At {
				l.Prefetch(l.buffers[op.Buffer], l.index(points[0].in(n.Stage).resolve(at).Subst(l.inFirstLane)))
			}
		}
	}
}

func (l *lowerer) produce(n *loop.Node, op *loop.Produce, points []*point) {
	team, _ := l.thread.Div(l.alike)
	for _, b := range op.Local {
		share := b.Size().Share(nest.Count(op.Shares)).Most()
		l.buffers[b] = l.Declare(ir.Buffer{Elem: elems[b.DType], Size: share * l.threads / l.alike, Written: true, Local: true})
		l.locals[b] = local{op.Shares, team.Times(share)}
	}
	if l.body(n.Body, points); l.Target.Threads > 0 {
		l.Barrier()
	}
	for _, b := range n.Produced() {
		l.Seal(l.buffers[b])
	}
}

func (l *lowerer) store(s *loop.Stage, op *loop.Store, points []*point) {
	for _, p := range points {
		if p = p.in(s); l.Target.Threads > 0 { // of the threads that come to one result, the first stores it
			_, member := l.thread.Div(l.alike)
			if p.owns = l.below(member, size.Of(1)); s.FirstResult != nil {
				p.owns = l.both(p.owns, p.value(s.FirstResult))
			}
		} else if s.Shared != nil && s.FirstResult != nil {
			p.owns = p.value(s.FirstResult)
		}
		switch {
		case s.Kind == nest.Sort:
			p.sort()
		case s.Kind == nest.Merge:
			p.pinned().merge()
		case op.Transposed != nil && !l.Cold:
			p.storeSquare(op.Transposed, op.Side)
		default:
			p.store()
		}
	}
}
