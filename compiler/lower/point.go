package lower

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/loop"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

// A point is a place in the loops, where all variables have values: one position, or a vector of them.
type point struct {
	*lowerer
	stage *loop.Stage
	vars  map[*index.Var]index.Expr // those that it has for itself, such as the steps of unrolled loops
	known map[*nest.Value]*ir.Instr
	owns  *ir.Instr // if set, whether this thread is the one to store here
}

// in returns the point at which to write a statement of a stage. It knows no values but the totals that p does.
func (p *point) in(s *loop.Stage) *point {
	return &point{lowerer: p.lowerer, stage: s, vars: p.vars, known: maps.Clone(p.known)}
}

// moved returns the point with a variable at another position.
func (p *point) moved(v *index.Var, position index.Expr) *point {
	q := &point{lowerer: p.lowerer, stage: p.stage, owns: p.owns, vars: map[*index.Var]index.Expr{}}
	maps.Copy(q.vars, p.vars)
	q.vars[v] = position
	return q
}

// pinned returns the same point, at which a variable of the nest itself can be given another position.
func (p *point) pinned() *point {
	q := &point{lowerer: p.lowerer, stage: &loop.Stage{Nest: p.stage.Nest}, owns: p.owns, vars: map[*index.Var]index.Expr{}}
	for _, v := range p.stage.Axes {
		q.vars[v] = p.resolve(v.Expr())
	}
	return q
}

func (p *point) know(v *nest.Value, x *ir.Instr) {
	if p.known == nil {
		p.known = map[*nest.Value]*ir.Instr{}
	}
	p.known[v] = x
}

// value computes v at this point.
func (p *point) value(v *nest.Value) *ir.Instr {
	if p.known[v] == nil {
		p.know(v, p.lower(v))
	}
	return p.known[v]
}

func (p *point) lower(v *nest.Value) *ir.Instr {
	switch {
	case v.Kind == nest.Load && v.DType == graph.Bool:
		return p.convert(p.Load(p.place(v)), graph.Bool)
	case v.Kind == nest.Load && v.Span() > 1:
		return p.loadWord(v)
	case v.Kind == nest.Load:
		return p.load(v, v.DType)
	case isSignedByte(v):
		return p.load(v.Args[0], v.DType)
	case v.Kind == nest.Position:
		return p.Convert(p.index(p.position(v)), kindOf(v.DType))
	case v.Kind == nest.Inside:
		position, end := p.position(v), v.At[1].Const
		if lo, hi := position.Range(); position.Within(end) || hi.Most() < 0 || end.AtMost(lo) {
			return p.Bits(ir.Bool, graph.BoolBits(position.Within(end)))
		}
		x := p.unsigned(p.index(position))
		if x.Kind == ir.U32 {
			end = end.Min(size.Of(1 << 31))
		}
		return p.withSize(ir.Less, x, end)
	case v.Kind == nest.Fallback:
		return p.fallback(v)
	case v.Kind == nest.Inner:
		return p.inner(v)
	case v.Op == graph.Exp2:
		return p.exp2(p.value(v.Args[0]))
	case v.Op == graph.Const:
		return p.constant(v.DType, v.Bits)
	}
	args := make([]*ir.Instr, len(v.Args))
	for i, arg := range v.Args {
		args[i] = p.value(arg)
	}
	if v.Op == graph.Dot {
		return p.Dot(args[0], args[1], args[2], v.Bits)
	}
	return p.compute(v.Op, v.Args[0].DType, v.DType, args...)
}

// resolve returns e in terms of the kernel's values.
func (p *point) resolve(e index.Expr) index.Expr { return p.stage.InLoops(e).Subst(p.at) }

func (p *point) at(v *index.Var) index.Expr {
	if v.Def != nil {
		return p.variable(p.value(v.Def.(*nest.Value)), v.Size)
	}
	if position, isOwn := p.vars[v]; isOwn {
		return position
	}
	position, bound := p.loops[v]
	if !bound {
		panic("lower: a variable is used outside its loop")
	}
	return position
}

// A use is a value in a stage.
type use struct {
	*loop.Stage
	*nest.Value
}

// position resolves the address of a Load, or else the first expression of a value.
func (p *point) position(v *nest.Value) index.Expr {
	e, known := p.positions[use{p.stage, v}]
	if !known {
		if own, isLocal := p.locals[v.Buffer]; isLocal {
			e, _ = loop.InShare(v, own.shares)
		} else if v.Kind == nest.Load {
			e = v.Address()
		} else {
			e = v.At[0]
		}
		e = p.stage.InLoops(e)
		p.positions[use{p.stage, v}] = e
	}
	return e.Subst(p.at)
}

// place returns the address of a Load.
func (p *point) place(v *nest.Value) ir.Address {
	a := p.address(p.buffers[v.Buffer], p.position(v).Add(p.locals[v.Buffer].start))
	if len(v.Args) > 0 {
		a.Mask = p.value(v.Args[0])
	}
	// Of the threads that come to a result which is updated in place, only the one that stores it may read the old value.
	if p.Target.Threads > 0 && slices.ContainsFunc(p.stage.Shared, func(pair [2]*nest.Buffer) bool { return pair[1] == v.Buffer }) {
		a.Mask = p.both(a.Mask, p.owns)
	}
	return a
}

// store does the nest's stores at this point. If the registers can hold all the values, it computes them first,
// so that no load has to wait on a store.
func (p *point) store() {
	if len(p.stage.Stores) <= p.Target.Registers/4 {
		for _, s := range p.stage.Stores {
			p.value(s.Value)
		}
	}
	for _, s := range p.stage.Stores {
		value := p.value(s.Value)
		if s.Value.DType == graph.Bool {
			value = p.number(value, graph.Bool)
		}
		place := p.place(s.Place)
		place.Mask = p.both(place.Mask, p.owns)
		p.Store(place, value)
	}
}

// both returns x and y, where nil is true.
func (l *lowerer) both(x, y *ir.Instr) *ir.Instr {
	if x == nil || y == nil {
		return cmp.Or(x, y)
	}
	return l.Do(ir.And, x, y)
}

// storeSquare does the stores at a point that has the lanes of two loops, with some values computed along the inner one.
func (p *point) storeSquare(transposed []*nest.Value, side int) {
	across, along := make([]*point, side), make([]*point, side)
	for i := range side {
		across[i], along[i] = p.moved(p.vectors[0], index.Const(i)), p.moved(p.vectors[1], index.Const(i))
	}
	for _, v := range transposed {
		vectors := make([]*ir.Instr, side)
		for i, q := range across {
			vectors[i] = q.value(v)
		}
		for i, vector := range p.Transpose(vectors) {
			along[i].know(v, vector)
		}
	}
	for _, q := range along {
		q.store()
	}
}
