package lower

import (
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

// loadWord reads several elements of a buffer as one integer. On a GPU they must be aligned, and are read from a parameter of that integer's type.
// One that has a known place in an aligned vector is taken from a load of the whole vector, which its neighbours share.
func (p *point) loadWord(v *nest.Value) *ir.Instr {
	if p.Target.Threads == 0 {
		place := p.place(v)
		place.Words = true
		return p.Load(place)
	}
	buffer := p.paramAs(v.Buffer, elems[v.DType])
	at, _ := p.position(v).Div(v.Span())
	lanes := p.Target.VectorBytes / 4
	vector, lane := at.Div(lanes)
	if buffer.Elem != ir.U32 || !v.Buffer.Bytes().IsMultipleOf(4*lanes) || len(lane.Terms) > 0 || p.lanesOf(at) > 1 {
		return p.Load(p.address(buffer, at))
	}
	return p.Lane(p.Load(p.address(buffer, vector.Times(lanes).Add(p.lane(lanes)))), lane.Const.Fixed())
}

// paramAs returns a parameter through which a kernel reads a buffer as elements of a kind.
func (l *lowerer) paramAs(b *nest.Buffer, elem ir.Kind) *ir.Buffer {
	key := retyped{b, elem}
	if l.retyped[key] == nil {
		l.retyped[key], l.params = l.Declare(ir.Buffer{Elem: elem, Size: b.Bytes().Most() / elem.Size()}), append(l.params, b)
	}
	return l.retyped[key]
}

type retyped struct {
	buffer *nest.Buffer
	elem   ir.Kind
}
