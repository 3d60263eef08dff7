package lower

import (
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// acrossTeam combines a scalar over a team of so many neighbouring threads, and gives each the result. Within a
// warp they swap values, and beyond it they go through shared memory.
func (l *lowerer) acrossTeam(team int, x *ir.Instr, combine func(x, y *ir.Instr) *ir.Instr) *ir.Instr {
	if x.Kind == ir.Bool && team > 1 {
		return l.convert(l.acrossTeam(team, l.number(x, graph.Bool), func(x, y *ir.Instr) *ir.Instr {
			return l.number(combine(l.convert(x, graph.Bool), l.convert(y, graph.Bool)), graph.Bool)
		}), graph.Bool)
	}
	done := 1 // how many neighbours each thread has combined
	for ; done < min(team, l.Target.Warp); done *= 2 {
		x = combine(x, l.Shuffle(x, done))
	}
	for done < team {
		if l.exchange[x.Kind] == nil {
			l.exchange[x.Kind] = l.Declare(ir.Buffer{Elem: x.Kind, Size: l.threads, Local: true, Written: true})
		}
		shared, ways := l.exchange[x.Kind], min(team/done, 16)
		l.Store(l.address(shared, l.thread), x)
		l.Barrier()
		cluster, _ := l.thread.Div(done * ways)
		x = l.Load(l.address(shared, cluster.Times(done*ways)))
		for i := 1; i < ways; i++ {
			x = combine(x, l.Load(l.address(shared, cluster.Times(done*ways).Plus(i*done))))
		}
		l.Barrier()
		done *= ways
	}
	return x
}
