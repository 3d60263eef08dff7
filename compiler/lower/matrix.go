package lower

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// matrices sums on a matrix unit: each warp has some of the unit's matrices of results.
// It loads the fragments for each product while the one before is done, also from one step to the next.
type matrices struct {
	*lowerer
	sides [2]side
	depth int
	unit  *ir.MatrixUnit

	sums   []*ir.Instr      // the Vars of one matrix after another
	loaded [2][][]*ir.Instr // the Vars that hold the first fragments of the next step
}

func (m *matrices) start(stage index.Expr) (sums []sum) {
	rows, columns, lanes := m.sides[0], m.sides[1], valuesInLine(m.unit.C, 1, chunkBytes/4)
	for i := range rows.Each * columns.Each {
		for value := 0; value < m.unit.C.Values(); value += lanes {
			row, column := m.placeIn(m.unit.C, value)
			s := sum{row: rows.offset(i / columns.Each).Add(row), column: columns.offset(i % columns.Each).Add(column)}
			for range lanes {
				s.vars = append(s.vars, m.Var(m.Float(ir.F32, 0)))
			}
			sums, m.sums = append(sums, s), append(m.sums, s.vars...)
		}
	}
	m.loaded = mapFragments(m.load(stage, 0), m.Var)
	return sums
}

// load returns the fragments of both factors from a term of a stage on.
func (m *matrices) load(stage index.Expr, term int) (factors [2][][]*ir.Instr) {
	for i, layout := range []ir.Layout{m.unit.A, m.unit.B} {
		s := m.sides[i]
		factors[i] = s.tile.shifted(stage).fragments(matrixRow{
			layout: layout, transposed: !s.AlongTerms, position: s.offset(0), term: index.Const(term), count: s.Each, stride: s.Threads * s.Lanes,
		})
	}
	return factors
}

func mapFragments(factors [2][][]*ir.Instr, f func(*ir.Instr) *ir.Instr) (mapped [2][][]*ir.Instr) {
	for i, factor := range factors {
		for _, words := range factor {
			words = slices.Clone(words)
			for j, word := range words {
				words[j] = f(word)
			}
			mapped[i] = append(mapped[i], words)
		}
	}
	return mapped
}

func (m *matrices) add(stage index.Expr, advance func() index.Expr) {
	factors, terms, each := mapFragments(m.loaded, m.Get), m.unit.Words*m.unit.Input.PerWord(), m.unit.C.Values()
	for term := terms; term <= m.depth; term += terms {
		if term == m.depth {
			stage = advance()
		}
		next := m.load(stage, term%m.depth)
		for row, first := range factors[0] {
			for column, second := range factors[1] {
				m.MatrixMulAdd(m.unit, first, second, m.sums[(row*len(factors[1])+column)*each:][:each])
			}
		}
		factors = next
	}
	words := slices.Concat(slices.Concat(factors[:]...)...)
	for i, v := range slices.Concat(slices.Concat(m.loaded[:]...)...) {
		m.Set(v, words[i])
	}
}
