package lower

import (
	"cmp"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

// vectorLoop returns the loop of a nest that has lanes, or a scalar one, and whether the totals run along it.
func vectorLoop(n *nest.Nest) (loop nest.Loop, inner bool) {
	for i, loop := range slices.Concat(n.Outer, n.Inner.Loops) {
		if loop.Lanes > 1 || loop.Vectors > 1 && n.Chains == 0 {
			return loop, i >= len(n.Outer)
		}
	}
	return nest.NewLoop(), false
}

// accumulators returns a variable that holds the identity for each total, in each of count sets.
func (l *lowerer) accumulators(count int, totals []*nest.Value, lanes int) [][]*ir.Instr {
	sets := make([][]*ir.Instr, count)
	for i := range sets {
		for _, total := range totals {
			sets[i] = append(sets[i], l.Var(l.Splat(l.constant(total.DType, total.Op.Identity(total.DType)), lanes)))
		}
	}
	return sets
}

func (l *lowerer) combine(total *nest.Value, x, y *ir.Instr) *ir.Instr {
	return l.compute(total.Op, total.DType, total.DType, x, y)
}

// include returns a running total with the term at this point in it.
func (p *point) include(total *nest.Value, running *ir.Instr) *ir.Instr {
	term := total.Args[0]
	if total.Op == graph.Add && term.Kind == nest.Compute && term.Op == graph.Mul && term.DType.IsFloat() {
		return p.Do(ir.MulAdd, p.value(term.Args[0]), p.value(term.Args[1]), running)
	}
	return p.combine(total, running, p.value(term))
}

// totals computes a nest's totals at each point. Each block starts afresh, so that a long sum
// does not lose its small terms to a large running one.
func (l *lowerer) totals(points []*point, totals []*nest.Value) {
	n := points[0].nest
	vector, along := vectorLoop(n)
	each := 1 // how many running totals make up one of a point's
	if along {
		each = cmp.Or(n.Chains, len(l.vectors(vector)))
	}

	whole := l.accumulators(len(points), totals, vector.Lanes)
	l.blocks(points, func(number index.Expr) {
		partial := l.accumulators(len(points)*each, totals, vector.Lanes)
		l.block(points, n.Inner, number, func(inner []*point) {
			l.fetchNextRow(n)
			vectors := len(inner) / len(points)
			for j, p := range inner {
				i := j/vectors*each + j%vectors%each
				for t, total := range totals {
					before := l.Get(partial[i][t])
					after := p.include(total, before)
					if along && p.fresh != nil && !total.Op.IsIdempotent() {
						after = l.Do(ir.Select, p.fresh, after, before)
					}
					l.Set(partial[i][t], after)
				}
			}
		})
		for i, set := range partial {
			for t, total := range totals {
				l.Set(whole[i/each][t], l.combine(total, l.Get(whole[i/each][t]), l.Get(set[t])))
			}
		}
	})
	for i, p := range points {
		for t, total := range totals {
			if p.known[total] = l.Get(whole[i][t]); along {
				combine := func(x, y *ir.Instr) *ir.Instr { return l.combine(total, x, y) }
				p.known[total] = p.acrossTeam(l.Fold(p.known[total], combine), combine)
			}
		}
	}
}

// serial runs a scan or a scatter along its axis.
func (p *point) serial() {
	totals := p.nest.Values(nest.Total)
	vector, _ := vectorLoop(p.nest)
	running := p.accumulators(1, totals, vector.Lanes)[0]
	p.loops([]*point{p}, p.nest.Inner.Loops, func(inner []*point) {
		q := inner[0]
		for t, total := range totals {
			q.known[total] = q.include(total, q.Get(running[t]))
			q.Set(running[t], q.known[total])
		}
		q.store()
	})
}
