package lower

import (
	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/loop"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

// minShares is the fewest tasks that a device is told of if their real number is open.
const minShares = 256

// tasks writes the parallel loops of a tree, which are its outermost, as the kernel's one loop over tasks.
// A device is told a fixed number of tasks, so if the count is open, each of those takes its share of the real ones, which may be none.
func (l *lowerer) tasks(t *loop.Tree) {
	var vars []*index.Var
	body := t.Root.Body
	for ; len(body) == 1 && body[0].Loop() != nil && body[0].Loop().Kind == loop.Parallel; body = body[0].Body {
		vars = append(vars, body[0].Loop().Var)
	}
	do := func(task index.Expr) {
		for i, digit := range task.Digits(nest.Sizes(vars)) {
			l.loops[vars[i]] = l.variable(l.index(digit), vars[i].Size)
		}
		l.body(body, []*point{{lowerer: l}})
	}
	count := nest.Count(vars)
	shares := min(count.Most(), max(count.Typical(), minShares))
	l.Tasks(shares, t.Threads, func(task *ir.Instr) {
		share := l.variable(task, size.Of(shares))
		if !count.IsOpen() {
			if do(share); t.Threads > 0 && len(t.Locals()) > 0 {
				l.Barrier() // since the group may go on to another task
			}
			return
		}
		first, _ := share.Scale(count).Div(shares)
		end, _ := share.Plus(1).Scale(count).Div(shares)
		l.between(first, end, nil, count, func(task index.Expr) {
			if do(task); t.Threads > 0 && len(l.Locals()) > 0 {
				l.Barrier() // before the next task writes what the threads share
			}
		})
	})
}

func (l *lowerer) loop(n *loop.Node, f *loop.For, points []*point) {
	at := func(i index.Expr) {
		l.loops[f.Var] = i
		l.body(n.Body, points)
	}
	switch kind := f.Kind; {
	case l.Cold && isRolled(n):
		l.each(f.Steps, at)
	case kind == loop.Vector:
		l.vectors = append(l.vectors, f.Var)
		at(l.lane(f.Steps.Fixed()))
		l.vectors = l.vectors[:len(l.vectors)-1]
	case kind == loop.Unrolled:
		var steps []*point
		for _, p := range points {
			for i := range f.Steps.Fixed() {
				steps = append(steps, p.moved(f.Var, index.Const(i)))
			}
		}
		l.unrolled = append(l.unrolled, f.Var)
		l.body(n.Body, steps)
		l.unrolled = l.unrolled[:len(l.unrolled)-1]
	case kind == loop.Thread:
		l.threadLoop(f, points[0].in(n.Stage), at)
	default:
		p := points[0].in(n.Stage)
		from, limit := p.resolve(f.From), l.limit(n.Stage, f, points)
		if limit == nil && f.To.Equal(f.From.Shift(f.Steps)) {
			l.each(f.Steps, func(i index.Expr) { at(from.Add(i)) })
		} else {
			l.between(from, p.resolve(f.To), limit, f.Var.Size, at)
		}
	}
}

// isRolled reports whether a loop over results becomes a serial one when the fallbacks are done, since those are seldom needed, and much code.
// A sum keeps its vectors, or a model that has diverged would be slow as well.
func isRolled(n *loop.Node) bool {
	f := n.Loop()
	return !f.Summed && (f.Kind == loop.Unrolled || f.Kind == loop.Vector && n.Find(loop.Is[loop.Sum]) == nil)
}

// threadLoop takes a loop's variable from the next digit of the thread's number.
func (l *lowerer) threadLoop(f *loop.For, p *point, body func(i index.Expr)) {
	steps := f.Steps.Fixed()
	l.alike /= steps
	leading, _ := l.thread.Div(l.alike)
	if _, digit := leading.Div(steps); f.IsTile {
		i := p.resolve(f.From).Add(digit)
		l.between(i, i.Plus(1).Min(f.Var.Size), nil, f.Var.Size, body)
	} else {
		body(digit)
	}
	l.alike *= steps
}

// limit returns how far these points need a loop to run, or nil if they need all of it.
func (l *lowerer) limit(s *loop.Stage, f *loop.For, points []*point) *ir.Instr {
	if f.Limit == nil || f.Var.Size.Is(1) && f.Per > 1 {
		return nil
	}
	end := l.Int(ir.I64, 0)
	for _, p := range points {
		end = l.Do(ir.Max, end, l.Greatest(p.in(s).value(f.Limit)))
	}
	return l.with(ir.Div, l.with(ir.Add, end, f.Per-1), f.Per)
}

// count writes a loop from 0 to end-1.
func (l *lowerer) count(end int, body func(i index.Expr)) { l.each(size.Of(end), body) }

// each is count for a size.
func (l *lowerer) each(end size.Size, body func(i index.Expr)) {
	l.between(index.Const(0), index.Of(end), nil, end, body)
}

// between writes a loop from start up to end, or up to limit if that is set and less. Its values lie in [0, bound).
func (l *lowerer) between(start, end index.Expr, limit *ir.Instr, bound size.Size, body func(i index.Expr)) {
	if limit == nil && start.Plus(1).Equal(end) {
		body(start)
		return
	}
	last := l.index(end)
	if limit != nil {
		last = l.Convert(l.Do(ir.Min, l.Convert(last, limit.Kind), limit), last.Kind)
	}
	l.Loop(l.index(start), last, func(i *ir.Instr) { body(l.variable(i, bound)) })
}

// anyLane returns 1 if a condition holds in some lane, and otherwise 0.
func (l *lowerer) anyLane(condition *ir.Instr) *ir.Instr {
	return l.Greatest(l.Do(ir.Select, condition, l.Int(ir.I32, 1), l.Int(ir.I32, 0)))
}

// ifAny writes code that runs if a condition holds in some lane.
func (l *lowerer) ifAny(condition *ir.Instr, body func()) {
	l.Loop(l.Int(ir.I32, 0), l.anyLane(condition), func(*ir.Instr) { body() })
}

// below returns whether e, which is not negative, is less than end; or nil if it always is.
func (l *lowerer) below(e index.Expr, end size.Size) *ir.Instr {
	if e.Within(end) {
		return nil
	}
	return l.withSize(ir.Less, l.index(e), end)
}
