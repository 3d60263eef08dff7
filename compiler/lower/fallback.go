package lower

import (
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/loop"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

// doubts has a variable for each type of vector, which turns to NaN on meeting a value that is not finite.
type doubts struct{ all, used []*ir.Instr }

func (l *lowerer) speculate(n *loop.Node, points []*point) {
	body := func() { l.body(n.Body, points) }
	l.unlessFinite(n.Stage.Nest, body, body)
}

// unlessFinite writes some of a nest's stores: first without its fallbacks and then, in case one was needed, with them.
func (l *lowerer) unlessFinite(n *nest.Nest, first, second func()) {
	d := &doubts{}
	for _, v := range n.Values(nest.Fallback) {
		for lanes := 1; lanes*v.DType.Size() <= l.Target.VectorBytes; lanes *= 2 {
			d.all = append(d.all, l.Var(l.Splat(l.constant(v.DType, 0), lanes)))
		}
	}
	l.doubts = d
	first()
	if l.doubts = nil; d.used == nil {
		return
	}
	failed := l.Int(ir.I32, 0)
	for _, doubt := range d.used {
		x := l.Get(doubt)
		failed = l.Do(ir.Max, failed, l.anyLane(l.not(l.Do(ir.Equal, x, x))))
	}
	l.Cold = true
	l.Loop(l.Int(ir.I32, 0), failed, func(*ir.Instr) { second() })
	l.Cold = false
}

// fallback computes a Fallback, or only notes whether it needs its sum.
func (p *point) fallback(v *nest.Value) *ir.Instr {
	quick := p.value(v.Args[0])
	zero := p.Float(quick.Kind, 0)
	if d := p.doubts; d != nil {
		doubt := d.all[slices.IndexFunc(d.all, func(x *ir.Instr) bool { return x.Type == quick.Type })]
		if p.Set(doubt, p.Do(ir.MulAdd, quick, zero, p.Get(doubt))); !slices.Contains(d.used, doubt) {
			d.used = append(d.used, doubt)
		}
		return quick
	}
	finite := p.Do(ir.Equal, p.Do(ir.Mul, quick, zero), zero)
	sum := p.Var(p.Do(ir.Select, finite, p.Float(quick.Kind, math.NaN()), zero))
	p.addUntilNaN(sum, v.Args[1], v.Over)
	return p.Do(ir.Select, finite, quick, p.Get(sum))
}

// addUntilNaN adds a term to a variable for all values of some variables. It stops if every lane is NaN at the start or after the first few terms,
// since no other would change that. So a model that has diverged is not slow as well.
func (p *point) addUntilNaN(sum *ir.Instr, term *nest.Value, over []*index.Var) {
	unlessNaN := func(body func()) {
		soFar := p.Get(sum)
		p.ifAny(p.Do(ir.Equal, soFar, soFar), body)
	}
	outer := slices.MaxFunc(over, func(a, b *index.Var) int { return a.Size.Typical() - b.Size.Typical() })
	inner := slices.DeleteFunc(slices.Clone(over), func(v *index.Var) bool { return v == outer })
	step := func(i index.Expr) {
		run := p.Var(p.Splat(p.Float(sum.Kind, 0), sum.Lanes))
		p.moved(outer, i).forAll(inner, func(q *point) { p.Set(run, p.Do(ir.Add, p.Get(run), q.value(term))) })
		p.Set(sum, p.Do(ir.Add, p.Get(sum), p.Get(run)))
	}
	unlessNaN(func() {
		step(index.Const(0))
		unlessNaN(func() { p.between(index.Const(1), index.Of(outer.Size), nil, outer.Size, step) })
	})
}

// forAll writes nested loops over some variables.
func (p *point) forAll(vars []*index.Var, body func(*point)) {
	if len(vars) == 0 {
		body(p)
		return
	}
	p.each(vars[0].Size, func(i index.Expr) { p.moved(vars[0], i).forAll(vars[1:], body) })
}
