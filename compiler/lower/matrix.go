package lower

import (
	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// matrices sums on a matrix unit: each warp has some of the unit's matrices of results.
type matrices struct {
	*lowerer
	sides  [2]side
	terms  int
	unit   *ir.MatrixUnit
	thread index.Expr // within the warp
}

// place returns which element of a matrix one of this thread's values is.
func (m matrices) place(layout ir.Layout, value int) (first, second index.Expr) {
	start := layout.Place(0, value)
	first, second = index.Const(start[0]), index.Const(start[1])
	rest := m.thread
	for _, step := range layout.Thread {
		var bit index.Expr
		rest, bit = rest.Div(2)
		first, second = first.Add(bit.Times(step[0])), second.Add(bit.Times(step[1]))
	}
	return first, second
}

func (m matrices) start() (sums []sum) {
	rows, columns := m.sides[0], m.sides[1]
	for i := range rows.Each * columns.Each {
		for value := range m.unit.C.Values() {
			row, column := m.place(m.unit.C, value)
			sums = append(sums, sum{m.Var(m.Float(ir.F32, 0)), rows.offset(i / columns.Each).Add(row), columns.offset(i % columns.Each).Add(column)})
		}
	}
	return sums
}

func (m matrices) add(sums []sum) {
	vars := make([]*ir.Instr, len(sums))
	for i, s := range sums {
		vars[i] = s.Instr
	}
	m.count(m.terms/m.unit.Input.PerWord()/m.unit.Words, func(step index.Expr) {
		var factors [2][][]*ir.Instr
		for i, layout := range []ir.Layout{m.unit.A, m.unit.B} {
			s := m.sides[i]
			factors[i] = make([][]*ir.Instr, s.Each)
			for matrix := range s.Each {
				for value := range layout.Values() {
					position, word := m.place(layout, value)
					slot := s.slot(s.offset(matrix).Add(position), step.Times(m.unit.Words).Add(word))
					factors[i][matrix] = append(factors[i][matrix], m.Load(m.address(s.shared, slot)))
				}
			}
		}
		each := m.unit.C.Values()
		for i := range len(vars) / each {
			m.MatrixMulAdd(m.unit, factors[0][i/m.sides[1].Each], factors[1][i%m.sides[1].Each], vars[i*each:][:each])
		}
	})
}
