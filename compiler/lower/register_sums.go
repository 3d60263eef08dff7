package lower

import (
	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// registers sums by plain multiply-adds: each thread has some rows of some vectors of columns.
type registers struct {
	*lowerer
	sides [2]side
	depth int
	kind  ir.Kind

	sums []*ir.Instr // the Vars of one row after another
}

func (r *registers) start(index.Expr) (sums []sum) {
	rows, columns := r.sides[0], r.sides[1]
	for row := range rows.Each * rows.Lanes {
		for i := range columns.Each {
			s := sum{row: rows.offset(row / rows.Lanes).Plus(row % rows.Lanes), column: columns.offset(i)}
			for range columns.Lanes {
				s.vars = append(s.vars, r.Var(r.Float(r.kind, 0)))
			}
			sums, r.sums = append(sums, s), append(r.sums, s.vars...)
		}
	}
	return sums
}

// add takes a chunk's worth of terms at a time, so that a factor is read in vectors whichever way it lies.
func (r *registers) add(stage index.Expr, advance func() index.Expr) {
	terms := chunkBytes / r.kind.Size()
	r.count(r.depth/terms, func(i index.Expr) {
		rows, columns := r.load(r.sides[0], stage, i.Times(terms), terms), r.load(r.sides[1], stage, i.Times(terms), terms)
		for term := range terms {
			for j, sum := range r.sums {
				width := len(columns[term])
				r.Set(sum, r.Do(ir.MulAdd, rows[term][j/width], columns[term][j%width], r.Get(sum)))
			}
		}
	})
	advance()
}

// load returns this thread's elements of a factor, for each of some terms.
func (r *registers) load(s side, stage, first index.Expr, terms int) [][]*ir.Instr {
	tile, elements := s.tile.shifted(stage), make([][]*ir.Instr, terms)
	if s.AlongTerms {
		for i := range s.Each * s.Lanes {
			run := r.Load(tile.place(s.offset(i/s.Lanes).Plus(i%s.Lanes), first, terms))
			for term := range terms {
				elements[term] = append(elements[term], r.Lane(run, term))
			}
		}
		return elements
	}
	for term := range terms {
		for i := range s.Each {
			run := r.Load(tile.place(first.Plus(term), s.offset(i), s.Lanes))
			for lane := range s.Lanes {
				elements[term] = append(elements[term], r.Lane(run, lane))
			}
		}
	}
	return elements
}
