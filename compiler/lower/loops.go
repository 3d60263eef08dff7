package lower

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

// count writes a loop from 0 to end-1.
func (l *lowerer) count(end int, body func(i index.Expr)) { l.each(size.Of(end), body) }

// each is count for a size.
func (l *lowerer) each(end size.Size, body func(i index.Expr)) {
	l.between(index.Const(0), index.Of(end), nil, end, body)
}

// anyLane returns 1 if a condition holds in some lane, and otherwise 0.
func (l *lowerer) anyLane(condition *ir.Instr) *ir.Instr {
	return l.Greatest(l.Do(ir.Select, condition, l.Int(ir.I32, 1), l.Int(ir.I32, 0)))
}

// ifAny writes code that runs if a condition holds in some lane.
func (l *lowerer) ifAny(condition *ir.Instr, body func()) {
	l.Loop(l.Int(ir.I32, 0), l.anyLane(condition), func(*ir.Instr) { body() })
}

// tasks writes the loop over the tasks of a CPU's kernel.
func (l *lowerer) tasks(count size.Size, body func(task index.Expr)) { l.groups(count, 0, body) }

// groups writes the loop over tasks of so many threads each. A device is told a fixed number of tasks,
// so if the count is open, each of those takes its share of the real ones, which may be none.
func (l *lowerer) groups(count size.Size, threads int, body func(task index.Expr)) {
	shares := min(count.Most(), max(count.Typical(), minShares))
	l.Tasks(shares, threads, func(task *ir.Instr) {
		share := l.variable(task, size.Of(shares))
		if !count.IsOpen() {
			body(share)
			return
		}
		first, _ := share.Scale(count).Div(shares)
		end, _ := share.Plus(1).Scale(count).Div(shares)
		l.between(first, end, nil, count, func(task index.Expr) {
			if body(task); threads > 0 && len(l.Locals()) > 0 {
				l.Barrier() // before the next task writes what the threads share
			}
		})
	})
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

// piece writes a loop over one of the pieces of the given length into which [0, whole) is cut.
func (l *lowerer) piece(number index.Expr, length int, whole size.Size, limit *ir.Instr, body func(i index.Expr)) {
	start := number.Times(length)
	if limit == nil && whole.IsMultipleOf(length) {
		l.count(length, func(i index.Expr) { body(start.Add(i)) })
		return
	}
	l.between(start, start.Plus(length).Min(whole), limit, whole, body)
}

// vectors returns the numbers of the vectors of a step that this thread takes.
func (l *lowerer) vectors(loop nest.Loop) []index.Expr {
	if loop.ByTeam {
		return []index.Expr{l.member}
	}
	numbers := make([]index.Expr, loop.Vectors)
	for i := range numbers {
		numbers[i] = index.Const(i)
	}
	return numbers
}

// step returns, for each point in turn, a point for each vector of a step of a loop.
func step(points []*point, loop nest.Loop, number index.Expr) []*point {
	var result []*point
	for _, p := range points {
		lane := p.lane(loop.Lanes)
		for _, vector := range p.vectors(loop) {
			position := loop.Start(number, vector).Add(lane)
			q := p.at(loop, position)
			if loop.Lanes > 1 {
				q.lanes = append(slices.Clip(p.lanes), lane)
			}
			if !loop.Size().IsMultipleOf(loop.Lanes * loop.Vectors) {
				due := number.Times(loop.Vectors).Add(vector).Times(loop.Lanes)
				if loop.Size().IsMultipleOf(loop.Lanes) {
					q.fresh = p.withSize(ir.Less, p.index(due), loop.Size())
				} else {
					ahead := p.index(position.Add(due.Times(-1)))
					q.fresh = p.Do(ir.LessEq, p.Int(ahead.Kind, 0), ahead)
				}
			}
			result = append(result, q)
		}
	}
	return result
}

// limit returns how many steps of a loop these points need, or nil if they need all.
func (l *lowerer) limit(points []*point, loop nest.Loop) *ir.Instr {
	if len(loop.Vars) != 1 || points[0].nest.LimitOf(loop.Vars[0]) == nil {
		return nil
	}
	end := l.Int(ir.I64, 0)
	for _, p := range points {
		end = l.Do(ir.Max, end, l.Greatest(p.value(p.nest.LimitOf(loop.Vars[0]))))
	}
	return l.ceilDiv(end, loop.Lanes*loop.Vectors)
}

func (l *lowerer) ceilDiv(x *ir.Instr, c int) *ir.Instr {
	return l.with(ir.Div, l.with(ir.Add, x, c-1), c)
}

// loops writes nested loops around body.
func (l *lowerer) loops(points []*point, loops []nest.Loop, body func([]*point)) {
	if len(loops) == 0 {
		body(points)
		return
	}
	steps := loops[0].Steps()
	l.between(index.Const(0), index.Of(steps), l.limit(points, loops[0]), steps, func(i index.Expr) { l.loops(step(points, loops[0], i), loops[1:], body) })
}

// block writes the loops of one block around body.
func (l *lowerer) block(points []*point, b nest.Blocks, number index.Expr, body func([]*point)) {
	digits := number.Digits(b.Counts())
	for i, loop := range b.Loops[:b.Cut] {
		points = step(points, loop, digits[i])
	}
	cut := b.Loops[b.Cut]
	l.piece(digits[b.Cut], b.Size, cut.Steps(), l.limit(points, cut), func(i index.Expr) { l.loops(step(points, cut, i), b.Loops[b.Cut+1:], body) })
}

// blocks writes a loop over the blocks of the totals at some points: all that they need, or those of their part.
func (l *lowerer) blocks(points []*point, body func(number index.Expr)) {
	p := points[0]
	count, limit := p.nest.Inner.Count(), l.limit(points, p.nest.Inner.Loops[0])
	if count.Is(1) {
		limit = nil // a lone block runs even with no terms, since it may be what writes the results
	} else if limit != nil {
		limit = l.ceilDiv(limit, p.nest.Inner.Size) // a total with a limit has only that loop
	}
	if p.Target.Threads > 0 {
		limit = p.skipPastLimits(limit)
	}
	start, end := index.Const(0), index.Of(count)
	if part := p.nest.Part; part != nil {
		start, _ = p.vars[part].Scale(count).DivMod(part.Size)
		end, _ = p.vars[part].Plus(1).Scale(count).DivMod(part.Size)
	}
	p.between(start, end, limit, count, body)
}
