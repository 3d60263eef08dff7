package lower

import (
	"math/bits"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/loop"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

// A side is the rows or the columns of the tile that a group is summing.
type side struct {
	loop.Side
	factor *nest.Value // as it is in shared memory
	tile   sharedTile  // in the first stage
	first  index.Expr  // the tile's first position
	thread index.Expr  // which of the side's threads or warps this is
}

func (s side) length() size.Size { return s.Loop.Var.Size }

// offset returns where in the tile one of this thread's vectors, or this warp's matrices, starts.
func (s side) offset(vector int) index.Expr { return s.thread.Plus(vector * s.Threads).Times(s.Lanes) }

// A sum is variables that hold some of a tile's results, in a row from a column on.
type sum struct {
	vars        []*ir.Instr
	row, column index.Expr
}

// A summer keeps a thread's share of a tile's sums. It names a stage by how many words that lies after the first.
type summer interface {
	// start returns new sums, at zero, in the order of the rows' vectors. The first terms are in the given stage.
	start(stage index.Expr) []sum
	// add adds to them the terms in a stage. Once it has read those, it calls advance, which returns the next.
	add(stage index.Expr, advance func() index.Expr)
}

// A groupTile is a GroupTile that is being written.
type groupTile struct {
	*loop.GroupTile
	*point
	summer
	total  *nest.Value
	shared *ir.Buffer // holds the stages, and then the results
	sides  [2]side
}

func (l *lowerer) groupTile(n *loop.Node, op *loop.GroupTile, p *point) {
	t := p.in(n.Stage).newGroupTile(op)
	t.storeAll(t.sumAll(n.Body[0].Loop()))
}

// newGroupTile declares the shared memory of a tile.
func (p *point) newGroupTile(op *loop.GroupTile) *groupTile {
	t := &groupTile{GroupTile: op, point: p, total: p.stage.Values(nest.Total)[0]}
	elem := elems[t.total.DType]
	if op.Unit != nil {
		elem = ir.U32
	}
	t.shared = p.Declare(ir.Buffer{Elem: elem, Size: op.Words(), Local: true, Written: true})
	owners, start := []int{op.Sides[0].Threads, op.Sides[1].Threads}, 0
	digits := p.thread.Digits(size.List(append(owners, p.threads/owners[0]/owners[1])...))
	for i, plan := range op.Sides {
		s := side{Side: plan, factor: op.Shares(t.total.Args[0].Args[i]), first: p.resolve(plan.Loop.From), thread: digits[i]}
		s.tile = sharedTile{lowerer: p.lowerer, buffer: t.shared, start: index.Const(start), lines: s.Width(), length: op.Depth, perWord: op.PerWord()}
		if !s.AlongTerms {
			s.tile.lines, s.tile.length, s.tile.unswizzled = op.Depth, s.Width(), op.Unit == nil
		}
		if !s.AlongTerms && op.Unit != nil && !p.Target.LoadsMatrices {
			own := valuesInLine(op.Layout(i), 1, op.Unit.Words) // how many neighbouring lines a thread reads
			s.tile.pairsLines, s.tile.skippedBits = op.PerWord() == 2, bits.TrailingZeros(uint(own))
		}
		t.sides[i], start = s, start+s.tile.words()
	}
	if t.summer = (&registers{lowerer: p.lowerer, sides: t.sides, depth: op.Depth, kind: elem}); op.Unit != nil {
		t.summer = &matrices{lowerer: p.lowerer, sides: t.sides, depth: op.Depth, unit: op.Unit}
	}
	return t
}

// sumAll takes the steps of the sum through a ring of stages. Each step fetches a later one's terms into the stage that the step before it read,
// so a step needs only one barrier.
func (t *groupTile) sumAll(steps *loop.For) []sum {
	from, to, ahead := t.resolve(steps.From), t.resolve(steps.To), t.Stages-1
	t.count(ahead, func(i index.Expr) { t.fetch(from.Add(i), to, i.Times(t.StageWords()))() })
	t.awaitCopies(ahead - 1)
	sums := t.start(index.Const(0))

	stageAt := func(number *ir.Instr) index.Expr { return t.variable(number, size.Of(t.Stages)).Times(t.StageWords()) }
	reading, filling := t.Var(t.Int(ir.I32, 0)), t.Var(t.Int(ir.I32, ahead))
	t.between(from, to, nil, steps.Var.Size, func(step index.Expr) {
		current := t.Get(reading)
		next := t.Do(ir.Select, t.with(ir.Equal, current, ahead), t.Int(ir.I32, 0), t.with(ir.Add, current, 1))
		finish := t.fetch(step.Plus(ahead), to, stageAt(t.Get(filling)))
		t.add(stageAt(current), func() index.Expr {
			finish()
			t.awaitCopies(ahead - 1)
			return stageAt(next)
		})
		t.Set(filling, current)
		t.Set(reading, next)
	})
	t.awaitCopies(0)
	return sums
}

// fetch starts to copy the terms of a step to a stage. Past the last position it repeats that one, and past the last term it puts zeros.
// Nothing sums the steps from the end on. A mask saves an asynchronous copy the work, but a load would pay for it with a branch.
func (t *groupTile) fetch(step, end, stage index.Expr) (finish func()) {
	var isStep *ir.Instr
	terms := t.Terms.Var
	if t.Target.AsyncCopies {
		isStep = t.Do(ir.Less, t.Convert(t.index(step), ir.I32), t.Convert(t.index(end), ir.I32))
	} else {
		step = step.Min(terms.Size.CeilDiv(t.Depth).Plus(-1))
	}
	var finishes [2]func()
	for i, s := range t.sides {
		at := func(term, position index.Expr, lanes int) (*point, *ir.Instr) {
			positions, run, mask := lanes, 1, isStep
			if s.AlongTerms {
				term, position, positions, run = position, term, 1, lanes
			}
			if term = term.Add(step.Times(t.Depth)); !terms.Size.IsMultipleOf(t.Depth) {
				mask = t.both(mask, t.below(term, terms.Size))
			}
			if !isPlainLoad(s.factor) {
				term = term.Min(terms.Size.Plus(-run))
			}
			position = s.first.Add(position).Min(s.length().Plus(-positions))
			return t.moved(s.Loop.Var, position.Add(t.lane(positions))).moved(terms, term.Add(t.lane(run))), mask
		}
		finishes[i] = s.tile.shifted(stage).fetch(tileSource{s.factor, s.CopyLanes, at})
	}
	t.commitCopies()
	return func() {
		finishes[0]()
		finishes[1]()
	}
}

// storeAll takes the sums through shared memory, as many rows at a time as fit, so that neighbouring threads get neighbouring vectors of results.
func (t *groupTile) storeAll(sums []sum) {
	rows, columns := t.sides[0], t.sides[1]
	band := sharedTile{lowerer: t.lowerer, buffer: t.shared, lines: rows.Width(), length: columns.Width(), perWord: 1}
	if t.Unit == nil {
		band.skippedBits = bits.TrailingZeros(uint(rows.Lanes))
	}
	for band.words() > t.shared.Size {
		band.lines /= 2
	}
	bands := rows.Width() / band.lines
	t.count(bands, func(number index.Expr) {
		for i, own := range slices.Collect(slices.Chunk(sums, len(sums)/bands)) {
			put := func() {
				for _, s := range own {
					values := make([]*ir.Instr, len(s.vars))
					for j, v := range s.vars {
						values[j] = t.Bitcast(t.Get(v), t.shared.Elem)
					}
					t.Store(band.place(s.row.Plus(-i*band.lines), s.column, len(values)), t.vector(values))
				}
			}
			if bands == 1 {
				put()
			} else {
				t.ifAny(t.with(ir.Equal, t.index(number), i), put)
			}
		}
		t.Barrier()
		t.storeBand(band, rows.first.Add(number.Times(band.lines)))
		t.Barrier()
	})
}

// storeBand does the stores for the sums of some rows, from one on.
func (t *groupTile) storeBand(band sharedTile, firstRow index.Expr) {
	rows, columns, lanes := t.sides[0], t.sides[1], t.StoreLanes
	t.count(band.words()/lanes/t.threads, func(round index.Expr) {
		line, word := round.Times(t.threads).Add(t.thread).Times(lanes).Div(band.length)
		totals, row, column := t.Bitcast(t.Load(band.place(line, word, lanes)), elems[t.total.DType]), firstRow.Add(line), columns.first.Add(word)
		store := func() {
			p := t.moved(rows.Loop.Var, row.Min(rows.length().Plus(-1))).moved(columns.Loop.Var, column.Min(columns.length().Plus(-lanes)).Add(t.lane(lanes)))
			p.know(t.total, totals)
			p.owns = t.both(t.below(row, rows.length()), t.below(column, columns.length()))
			p.store()
		}
		t.unlessFinite(t.stage.Nest, store, store)
	})
}
