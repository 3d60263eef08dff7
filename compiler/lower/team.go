package lower

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

// teamsOf returns how many teams a group has. A CPU's task is one team of one thread.
func teamsOf(n *nest.Nest) int { return max(n.Threads/max(n.Team, 1), 1) }

// teams writes a GPU kernel in which each team takes one row, or one step of the outer loops.
func (l *lowerer) teams(k *nest.Kernel) {
	n := k.Nests[0]
	steps := make([]size.Size, len(n.Outer))
	for i, loop := range n.Outer {
		steps[i] = loop.Steps()
	}
	items, teams := nest.Steps(n.Outer), teamsOf(n)
	if !k.Rows.Is(0) {
		items = k.Rows
	}
	l.team, l.member = l.variable(l.Thread(), size.Of(n.Threads)).Div(n.Team)
	l.exchange = map[ir.Kind]*ir.Buffer{}
	l.groups(items.CeilDiv(teams), n.Threads, func(task index.Expr) {
		item := task.Times(teams).Add(l.team)
		switch {
		case !k.Rows.Is(0):
			for _, n := range k.Nests {
				p := l.start(n).at(nest.NewLoop(n.Row...), l.named(item.Min(items.Plus(-1))))
				p.owns = l.below(item, items)
				l.loops([]*point{p}, n.Outer, l.teamResults)
				l.Barrier()
			}
		case n.Team > 1:
			// A team with nothing to do repeats the last item, since the others need it at their barriers.
			p := l.item(n, l.named(item.Min(items.Plus(-1))), steps)
			p.owns = l.below(item, items)
			l.teamResults([]*point{p})
		default:
			l.between(item, item.Plus(1).Min(items), nil, items, func(item index.Expr) { l.results([]*point{l.item(n, item, steps)}) })
		}
	})
}

// item returns the point at a step of the outer loops.
func (l *lowerer) item(n *nest.Nest, number index.Expr, steps []size.Size) *point {
	points := []*point{l.start(n)}
	for i, digit := range number.Digits(steps) {
		points = step(points, n.Outer[i], digit)
	}
	return points[0]
}

// below returns whether e, which is not negative, is less than end; or nil if it always is.
func (l *lowerer) below(e index.Expr, end size.Size) *ir.Instr {
	if e.Within(end) {
		return nil
	}
	return l.withSize(ir.Less, l.index(e), end)
}

// teamResults is results for a team, in which one thread stores each result.
func (l *lowerer) teamResults(points []*point) {
	p := points[0]
	if slices.ContainsFunc(p.nest.Outer, func(loop nest.Loop) bool { return loop.ByTeam }) {
		p.owns = l.both(p.owns, p.fresh)
	} else {
		p.owns = l.both(p.owns, l.below(l.member, size.Of(1)))
	}
	l.results(points)
}

// acrossTeam combines a scalar over the threads of the team, and gives each the result. Within a
// warp they swap values, and beyond it they go through shared memory.
func (p *point) acrossTeam(x *ir.Instr, combine func(x, y *ir.Instr) *ir.Instr) *ir.Instr {
	if x.Kind == ir.Bool && p.nest.Team > 1 {
		return p.convert(p.acrossTeam(p.number(x, graph.Bool), func(x, y *ir.Instr) *ir.Instr {
			return p.number(combine(p.convert(x, graph.Bool), p.convert(y, graph.Bool)), graph.Bool)
		}), graph.Bool)
	}
	done := 1 // how many neighbours each thread has combined
	for ; done < min(p.nest.Team, p.Target.Warp); done *= 2 {
		x = combine(x, p.Shuffle(x, done))
	}
	for done < p.nest.Team {
		if p.exchange[x.Kind] == nil {
			p.exchange[x.Kind] = p.Declare(ir.Buffer{Elem: x.Kind, Size: p.nest.Threads, Local: true, Written: true})
		}
		shared, thread, ways := p.exchange[x.Kind], p.variable(p.Thread(), size.Of(p.nest.Threads)), min(p.nest.Team/done, 16)
		p.Store(p.address(shared, thread), x)
		p.Barrier()
		cluster, _ := thread.Div(done * ways)
		x = p.Load(p.address(shared, cluster.Times(done*ways)))
		for i := 1; i < ways; i++ {
			x = combine(x, p.Load(p.address(shared, cluster.Times(done*ways).Plus(i*done))))
		}
		p.Barrier()
		done *= ways
	}
	return x
}

// skipPastLimits returns how many blocks the totals need here: none if a limit has been passed, and
// otherwise the given number, where nil is all. A GPU has no loop over the Axes to stop early.
func (p *point) skipPastLimits(blocks *ir.Instr) *ir.Instr {
	for _, limit := range p.nest.Limits {
		if position, bound := p.vars[limit.Var]; bound {
			if blocks == nil {
				blocks = p.size(ir.I64, p.nest.Inner.Count())
			}
			needed := p.Do(ir.Less, p.Convert(p.index(position), ir.I64), p.value(limit.End))
			blocks = p.Greatest(p.Do(ir.Select, needed, blocks, p.Int(ir.I64, 0)))
		}
	}
	return blocks
}
