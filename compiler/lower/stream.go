package lower

import (
	"math"

	"github.com/tinyrepl/tinyrepl/compiler/approx"
	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/loop"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

// A stream is a StreamTile that is being written. This file has its steps, stream_products.go its factors and their products,
// and stream_results.go what comes after the last step.
type stream struct {
	*point
	*loop.StreamTile
	*nest.Stream
	first index.Expr // the tile's first row
	own   index.Expr // this warp's first row within the tile

	tiles      map[*nest.Value]sharedTile      // of the factors; for those of the columns, the first stage
	held       map[*nest.Value][][][]*ir.Instr // the fragments of the rows' factors, by step along the depth and by matrix
	stageWords int                             // how many words apart the stages lie
	exchanged  []sharedTile                    // for the weights of each sum

	sums       []weightedSum
	peak, mass map[int]*ir.Instr // the Vars of a softmax, by row. A thread has only its own share of the mass
}

type weightedSum struct {
	nest.WeightedSum
	*grid
}

func (p *point) streamTile(op *loop.StreamTile) {
	warp, _ := p.thread.Div(p.Target.Warp)
	s := &stream{point: p, StreamTile: op, Stream: p.stage.Stream, first: p.resolve(op.Rows.From), own: warp.Times(op.Each * op.Scores.Rows)}
	s.declareTiles()
	s.fetchRows()
	for _, sum := range p.stage.WeightedSums() {
		s.sums = append(s.sums, weightedSum{sum, s.newGrid(&s.Sums, s.Padded(sum.Depth.Size.Fixed()))})
	}
	if s.Peak != nil {
		s.peak, s.mass = map[int]*ir.Instr{}, map[int]*ir.Instr{}
		for _, row := range s.rows() {
			s.peak[row], s.mass[row] = s.Var(s.Float(ir.F32, -math.MaxFloat32)), s.Var(s.Float(ir.F32, 0))
		}
	}
	s.forAll(p.stage.Over[:len(p.stage.Over)-1], s.sweep)
	s.finish()
}

// ofTile returns a value at one of the tile's rows.
func (s *stream) ofTile(v *nest.Value, row int) *ir.Instr {
	return s.moved(s.Row, s.first.Plus(row).Min(s.Row.Size.Plus(-1))).value(v)
}

// sweep takes the tile past the columns that any of its rows sees.
func (s *stream) sweep(p *point) {
	end, steps := s.ofTile(s.End, s.Height()-1), s.Column.Size.CeilDiv(s.Width)
	from := s.with(ir.Div, s.ofTile(s.Start, 0), s.Width)
	// The bound changes nothing, but tells a back end how long the kernel may take.
	count := s.withSize(ir.Min, s.Do(ir.Sub, s.with(ir.Div, s.with(ir.Add, end, s.Width-1), s.Width), from), steps)
	if s.Stages == 2 {
		s.fetchColumns(p, s.variable(from, steps.Plus(1)).Times(s.Width), end, index.Const(0))()
		s.awaitCopies(0)
	}
	s.Loop(s.Int(ir.I32, 0), count, func(i *ir.Instr) {
		column := s.variable(s.Do(ir.Add, from, i), steps).Times(s.Width)
		if s.Stages == 1 {
			s.fetchColumns(p, column, end, index.Const(0))()
			s.awaitCopies(0)
			s.step(p, column, index.Const(0))
			s.Barrier()
			return
		}
		stage := s.variable(s.with(ir.And, i, 1), size.Of(2)).Times(s.stageWords)
		finish := s.fetchColumns(p, column.Plus(s.Width), end, stage.Times(-1).Plus(s.stageWords))
		s.step(p, column, stage)
		finish()
		s.awaitCopies(0)
	})
}

// step adds the terms of the columns in a stage to the sums.
func (s *stream) step(p *point, first, stage index.Expr) {
	pairs, shape := map[cell]*point{}, s.shapeOf(&s.Scores, s.Width)
	for _, c := range shape.cells {
		pairs[c] = s.atRow(p, c.row).moved(s.Column, first.Add(shape.start).Plus(c.column).Min(s.Column.Size.Plus(-1)))
	}
	for _, inner := range s.stage.Values(nest.Inner) {
		products := s.innerProducts(inner, stage)
		for _, c := range shape.cells {
			pairs[c].know(inner, s.Get(products.at[c]))
		}
	}
	weights := make([]*grid, len(s.sums))
	if s.Peak == nil {
		for i, sum := range s.sums {
			weights[i] = shape.with(func(c cell) *ir.Instr { return s.unlessMasked(pairs[c], sum.Weight, 0) })
		}
		s.hideEdges(weights, first, 0)
	} else {
		scores := []*grid{shape.with(func(c cell) *ir.Instr { return s.unlessMasked(pairs[c], s.Score, math.Inf(-1)) })}
		s.hideEdges(scores, first, math.Inf(-1))
		s.softmax(scores[0], pairs)
		for i, sum := range s.sums {
			weights[i] = shape.with(func(c cell) *ir.Instr { return pairs[c].value(sum.Weight) })
		}
	}
	s.addWeighted(weights, stage)
}

// unlessMasked returns a value of a pair, or a number if the mask hides that pair.
func (s *stream) unlessMasked(pair *point, v *nest.Value, hidden float64) *ir.Instr {
	if s.Seen == nil {
		return pair.value(v)
	}
	return s.Do(ir.Select, pair.value(s.Seen), pair.value(v), s.Float(ir.F32, hidden))
}

// hideEdges puts a number in place of each value whose column is not between its row's Start and End. Few steps have any, so the others skip that.
func (s *stream) hideEdges(grids []*grid, first index.Expr, hidden float64) {
	hasStart := s.Start.Kind != nest.Position || !s.Start.At[0].Equal(index.Const(0))
	hasEnd := s.End.Kind != nest.Position || !s.End.At[0].Equal(index.Of(s.Column.Size)) || !s.Column.Size.IsMultipleOf(s.Width)
	if !hasStart && !hasEnd {
		return
	}
	for i, g := range grids {
		grids[i] = g.with(func(c cell) *ir.Instr { return s.Var(g.at[c]) })
	}
	column := s.index(first)
	isEdge := s.Do(ir.Or, s.Do(ir.Less, column, s.ofTile(s.Start, s.Height()-1)), s.Do(ir.Less, s.ofTile(s.End, 0), s.with(ir.Add, column, s.Width)))
	s.ifAny(isEdge, func() {
		own := s.pin(s.index(first.Add(grids[0].start)))
		for _, c := range grids[0].cells {
			var seen *ir.Instr
			row, offset := s.atRow(s.point, c.row), s.Int(ir.I32, c.column)
			if hasStart {
				seen = s.Do(ir.LessEq, s.Do(ir.Sub, row.value(s.Start), own), offset)
			}
			if hasEnd {
				seen = s.both(seen, s.Do(ir.Less, offset, s.Do(ir.Sub, row.value(s.End), own)))
			}
			for _, g := range grids {
				s.Set(g.at[c], s.Do(ir.Select, seen, s.Get(g.at[c]), s.Float(ir.F32, hidden)))
			}
		}
	})
	for i, g := range grids {
		grids[i] = g.with(func(c cell) *ir.Instr { return s.Get(g.at[c]) })
	}
}

// softmax raises each row's peak to the greatest of its new scores, scales down what the row has added up, and adds the new weights to its mass.
func (s *stream) softmax(scores *grid, pairs map[cell]*point) {
	for _, row := range s.rows() {
		old := s.Get(s.peak[row])
		peak := old
		for _, c := range scores.inRow(row) {
			peak = s.Do(ir.Max, scores.at[c], peak) // which passes over a NaN; its weight will not
		}
		peak = s.acrossRow(ir.Max, peak)
		s.Set(s.peak[row], peak)
		weight := func(p *point, score *ir.Instr) *ir.Instr {
			p.know(s.Score, score)
			p.know(s.Peak, peak)
			return p.value(s.Weight)
		}
		shrink := weight(s.atRow(s.point, row), old)
		for _, sum := range s.sums {
			for _, c := range sum.inRow(row) {
				s.Set(sum.at[c], s.Do(ir.Mul, s.Get(sum.at[c]), shrink))
			}
		}
		var mass *ir.Instr
		for i, c := range scores.inRow(row) {
			if w := weight(pairs[c], scores.at[c]); i == 0 {
				mass = w
			} else {
				mass = s.Do(ir.Add, mass, w)
			}
		}
		s.Set(s.mass[row], s.Do(ir.MulAdd, s.Get(s.mass[row]), shrink, mass))
	}
}

// acrossRow combines a number over the threads that share a row, and gives each the result.
func (s *stream) acrossRow(op ir.Op, x *ir.Instr) *ir.Instr {
	for bit, step := range s.Scores.C.Thread {
		if step[1] != 0 {
			x = s.Do(op, x, s.Shuffle(x, 1<<bit))
		}
	}
	return x
}

// pin returns x such that what is computed from it stays in the branch that is being written, where the builder would move it out.
func (o ops) pin(x *ir.Instr) *ir.Instr { return o.Get(o.Var(x)) }

// exp2 returns two to the power of an F32.
func (o ops) exp2(x *ir.Instr) *ir.Instr {
	if o.Target.Exp2 {
		return o.Do(ir.Exp2, x)
	}
	return approx.Exp(o.Builder, o.Do(ir.Mul, x, o.Float(ir.F32, math.Ln2)))
}
