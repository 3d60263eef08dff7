package lower

import (
	"cmp"
	"maps"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

// A point is a place in a nest's loops, where its variables have values: one position, or a vector of them.
type point struct {
	*lowerer
	nest  *nest.Nest
	vars  map[*index.Var]index.Expr
	known map[*nest.Value]*ir.Instr
	lanes []index.Expr // of the vector loops around it, outermost first
	owns  *ir.Instr    // if set, whether this thread is the one to store here
	fresh *ir.Instr    // if set, the lanes that an earlier vector has not done already
}

func (l *lowerer) start(n *nest.Nest) *point {
	return &point{lowerer: l, nest: n, vars: map[*index.Var]index.Expr{}, known: map[*nest.Value]*ir.Instr{}}
}

// at returns the point with a loop's variables at a position.
func (p *point) at(loop nest.Loop, position index.Expr) *point {
	q := p.start(p.nest)
	q.lanes, q.owns, q.fresh = p.lanes, p.owns, p.fresh
	maps.Copy(q.vars, p.vars)
	loop.Bind(q.vars, position)
	return q
}

// value computes v at this point.
func (p *point) value(v *nest.Value) *ir.Instr {
	if p.known[v] == nil {
		p.known[v] = p.lower(v)
	}
	return p.known[v]
}

func (p *point) lower(v *nest.Value) *ir.Instr {
	switch {
	case v.Kind == nest.Load && v.DType == graph.Bool:
		return p.convert(p.Load(p.place(v)), graph.Bool)
	case v.Kind == nest.Load:
		return p.load(v, v.DType)
	case isSignedByte(v):
		return p.load(v.Args[0], v.DType)
	case v.Kind == nest.Position:
		return p.Convert(p.index(p.resolve(v.At[0])), kindOf(v.DType))
	case v.Kind == nest.Inside:
		position, end := p.resolve(v.At[0]), v.At[1].Const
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
	case v.Op == graph.Const:
		return p.constant(v.DType, v.Bits)
	}
	args := make([]*ir.Instr, len(v.Args))
	for i, arg := range v.Args {
		args[i] = p.value(arg)
	}
	return p.compute(v.Op, v.Args[0].DType, v.DType, args...)
}

// resolve returns e in terms of the kernel's values.
func (p *point) resolve(e index.Expr) index.Expr {
	return e.Subst(func(v *index.Var) index.Expr {
		if v.Def != nil {
			return p.variable(p.value(v.Def.(*nest.Value)), v.Size)
		}
		value, bound := p.vars[v]
		if !bound {
			panic("lower: a variable is used outside its loop")
		}
		return value
	})
}

// place returns the address of a Load.
func (p *point) place(v *nest.Value) ir.Address {
	var a ir.Address
	if buffer := p.buffers[v.Buffer]; buffer.Local {
		a = p.address(buffer, p.resolve(v.InRow(cmp.Or(p.nest.Stage(), p.nest).Row)).Add(p.team.Times(buffer.Size/teamsOf(p.nest))))
	} else {
		a = p.address(buffer, p.resolve(v.Address()))
	}
	if len(v.Args) > 0 {
		a.Mask = p.value(v.Args[0])
	}
	return a
}

// store does the nest's stores at this point. If the registers can hold all the values, it computes them first,
// so that no load has to wait on a store.
func (p *point) store() {
	if len(p.nest.Stores) <= p.Target.Registers/4 {
		for _, s := range p.nest.Stores {
			p.value(s.Value)
		}
	}
	for _, s := range p.nest.Stores {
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

// inLane returns the point at just one lane of a vector loop.
func (p *point) inLane(lane index.Expr, i int) *point {
	q := p.start(p.nest)
	for v, e := range p.vars {
		q.vars[v] = e.Subst(func(x *index.Var) index.Expr {
			if x == lane.Terms[0].Var {
				return index.Const(i)
			}
			return x.Expr()
		})
	}
	return q
}

// storeSquare does the stores of a nest with Crossed values, at a point that has the lanes of two loops.
func (p *point) storeSquare() {
	size := p.nest.Outer[len(p.nest.Outer)-1].Lanes
	across, along := make([]*point, size), make([]*point, size)
	for i := range size {
		across[i], along[i] = p.inLane(p.lanes[0], i), p.inLane(p.lanes[1], i)
	}
	for _, v := range p.nest.Crossed {
		vectors := make([]*ir.Instr, size)
		for i, q := range across {
			vectors[i] = q.value(v)
		}
		for i, vector := range p.Transpose(vectors) {
			along[i].known[v] = vector
		}
	}
	for _, q := range along {
		q.store()
	}
}
