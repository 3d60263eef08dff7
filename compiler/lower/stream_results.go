package lower

import (
	"maps"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

// finish does the stores of each of this thread's rows.
func (s *stream) finish() {
	for _, row := range s.rows() {
		totals := map[*nest.Value]*ir.Instr{} // of the whole row
		for _, total := range s.stage.Values(nest.Total) {
			if total == s.Peak {
				totals[total] = s.Get(s.peak[row])
			} else if total.Args[0] == s.Weight {
				totals[total] = s.acrossRow(ir.Add, s.Get(s.mass[row]))
			}
		}
		s.mend(row, totals)
		for _, store := range s.stage.Stores {
			s.storeRow(store, row, totals)
		}
	}
}

func (s *stream) storeRow(store nest.Store, row int, totals map[*nest.Value]*ir.Instr) {
	put := func(p *point, owns *ir.Instr) {
		for total, x := range totals {
			p.know(total, x)
		}
		value, place := p.value(store.Value), p.place(store.Place)
		place.Mask = s.both(owns, s.below(s.first.Add(s.inTile(row)), s.Row.Size))
		s.Store(place, value)
	}
	depth := s.Depth(store.Place)
	if depth == nil {
		_, column := s.placeIn(s.Scores.C, 0)
		put(s.atRow(s.point, row), s.below(column, size.Of(1)))
		return
	}
	totalsOfStore := (&nest.Nest{Stores: []nest.Store{store}}).Values(nest.Total)
	sum := s.sums[slices.IndexFunc(s.sums, func(sum weightedSum) bool { return slices.Contains(totalsOfStore, sum.Total) })]
	values := sum.with(func(c cell) *ir.Instr { return s.Get(sum.at[c]) })
	for run := range slices.Chunk(sum.inRow(row), valuesInLine(s.Sums.C, 1, chunkBytes/4)) {
		column := sum.start.Plus(run[0].column)
		p := s.atRow(s.point, row).moved(depth, column.Min(depth.Size.Plus(-len(run))).Add(s.lane(len(run))))
		p.know(sum.Total, s.lanesAt(values.at, run))
		put(p, s.below(column, depth.Size))
	}
}

// mend adds up this thread's sums of a row again, term by term, if any is not finite. The products took in the hidden columns with weights
// of zero, which is right only while their factors are finite. It stops once all the sums are NaN, so that a model that has diverged is not slow as well.
func (s *stream) mend(row int, totals map[*nest.Value]*ir.Instr) {
	each := func(do func(sum weightedSum, c cell)) {
		for _, sum := range s.sums {
			for _, c := range sum.inRow(row) {
				do(sum, c)
			}
		}
	}
	zero := s.Float(ir.F32, 0)
	doubt := zero
	each(func(sum weightedSum, c cell) { doubt = s.Do(ir.MulAdd, s.Get(sum.at[c]), zero, doubt) })
	s.ifAny(s.not(s.Do(ir.Equal, doubt, doubt)), func() {
		each(func(sum weightedSum, c cell) { s.Set(sum.at[c], zero) })
		hasNumber, over := s.Var(s.Int(ir.Bool, 1)), s.stage.Over
		s.atRow(s.point, row).forAll(over[:len(over)-1], func(p *point) {
			// The end is pinned so that a back end, when it estimates the kernel's time, takes this for a branch.
			s.Loop(p.value(s.Start), s.pin(p.value(s.End)), func(column *ir.Instr) {
				counts := s.Get(hasNumber)
				if s.Seen != nil {
					counts = s.both(counts, p.moved(s.Column, s.variable(column, s.Column.Size)).value(s.Seen))
				}
				s.ifAny(counts, func() {
					pair, isNumber := p.moved(s.Column, s.variable(s.pin(column), s.Column.Size)), s.Int(ir.Bool, 0)
					pair.known = maps.Clone(totals)
					each(func(sum weightedSum, c cell) {
						factor := pair.moved(sum.Depth, sum.start.Plus(c.column).Min(sum.Depth.Size.Plus(-1))).value(sum.Factor)
						x := s.Do(ir.MulAdd, pair.value(sum.Weight), factor, s.Get(sum.at[c]))
						s.Set(sum.at[c], x)
						isNumber = s.Do(ir.Or, isNumber, s.Do(ir.Equal, x, x))
					})
					s.Set(hasNumber, isNumber)
				})
			})
		})
	})
}

// inner computes an Inner product alone.
func (p *point) inner(v *nest.Value) *ir.Instr {
	const lanes = 4
	depth, sum := v.Over[0], p.Var(p.Float(ir.F32, 0))
	p.each(depth.Size.Div(lanes), func(i index.Expr) {
		q := p.moved(depth, i.Times(lanes).Add(p.lane(lanes)))
		for lane := range lanes {
			p.Set(sum, p.Do(ir.MulAdd, p.Lane(q.value(v.Args[0]), lane), p.Lane(q.value(v.Args[1]), lane), p.Get(sum)))
		}
	})
	return p.Get(sum)
}
