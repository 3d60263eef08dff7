package lower

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

// maxUnrolledTail is the most that the work after a sum may cost, if it is to be written out for each register of a tile.
const maxUnrolledTail = 5

// A stack is the tiles of one task of a contraction: some row tiles of one panel of columns.
type stack struct {
	*point
	*nest.Tile
	total         *nest.Value
	number, panel index.Expr
	sums          *ir.Buffer // [tile][row][vector][lane]
}

// contraction writes a Contract. A task sums each of its tiles in registers, a block at a time,
// into a local buffer. Then it takes the sums through the elementwise work that follows.
// each writes the loop over the tasks.
func (p *point) contraction(each func(count size.Size, body func(index.Expr))) {
	l, n := p.lowerer, p.nest
	t, total := n.Tile, n.Values(nest.Total)[0]
	sums := l.Declare(ir.Buffer{Elem: elems[total.DType], Size: t.Stack * t.Rows.Lanes * t.Columns.Vectors * t.Columns.Lanes, Local: true, Written: true})
	counts := []size.Size{nest.Steps(n.Outer), t.Rows.Steps().CeilDiv(t.Stack), t.Columns.Steps()}
	if t.PanelsFirst {
		slices.Reverse(counts[1:])
	}
	each(size.Product(counts), func(task index.Expr) {
		digits := task.Digits(counts)
		if t.PanelsFirst {
			slices.Reverse(digits[1:])
		}
		s := stack{p.at(nest.NewLoop(nest.VarsOf(n.Outer...)...), l.named(digits[0])), t, total, l.named(digits[1]), l.named(digits[2]), sums}
		if t.Stage != nil {
			zero := index.Const(0)
			p := s.element(s.number, zero, zero, zero)
			p.nest = t.Stage
			l.loops([]*point{p}, t.Stage.Outer, l.results)
		}
		if !s.storesAtOnce() {
			s.sum(false)
			l.optimistically(n, s.finish)
			return
		}
		l.unlessFinite(n, func() { s.sum(true) }, func() {
			s.sum(false)
			s.finish()
		})
	})
}

// named returns a variable with the value of e, which is never negative. That keeps expressions built on it short.
func (l *lowerer) named(e index.Expr) index.Expr {
	_, hi := e.Range()
	return l.variable(l.index(e), hi.Plus(1))
}

// tiles writes a loop over the tiles of the stack.
func (s stack) tiles(body func(tile index.Expr)) {
	s.piece(s.number, s.Stack, s.Rows.Steps(), nil, body)
}

// slot returns where in sums a vector of a tile starts.
func (s stack) slot(tile, row, vector index.Expr) index.Expr {
	first := s.number.Times(-s.Stack)
	return tile.Add(first).Times(s.Rows.Lanes).Add(row).Times(s.Columns.Vectors).Add(vector).Times(s.Columns.Lanes)
}

// element returns the point at a row of a tile, and at the given lanes of a vector of the panel.
func (s stack) element(tile, row, vector, lane index.Expr) *point {
	p := s.at(s.Rows, s.Rows.Start(tile, index.Const(0)).Add(row)).at(s.Columns, s.Columns.Start(s.panel, vector).Add(lane))
	p.vars[s.Number], p.vars[s.Row], p.vars[s.Panel], p.vars[s.Vector], p.vars[s.Lane] = tile, row, s.panel, vector, lane
	return p
}

// storesAtOnce reports whether the sums are so short, and the work after them so little, that a tile is stored from its registers.
func (s stack) storesAtOnce() bool {
	return s.nest.Inner.Count().Is(1) && s.TailLanes == s.Columns.Lanes && nest.CostOf(s.nest.Roots()...) <= maxUnrolledTail
}

// sum adds up each tile, a block at a time, and leaves it in sums unless it stores at once.
func (s stack) sum(atOnce bool) {
	lanes, vectors, lane := s.Columns.Lanes, s.Columns.Vectors, s.lane(s.Columns.Lanes)
	inBlocks := !s.nest.Inner.Count().Is(1)
	if inBlocks {
		s.count(s.sums.Size/lanes, func(i index.Expr) { s.Store(s.address(s.sums, i.Times(lanes).Add(lane)), s.constant(s.total.DType, 0)) })
	}
	s.blocks([]*point{s.point}, func(block index.Expr) {
		s.tiles(func(tile index.Expr) {
			// The first factor is the same along a row and the second along a column, so a point for each is enough.
			var points []*point
			for row := range s.Rows.Lanes {
				points = append(points, s.element(tile, index.Const(row), index.Const(0), lane))
			}
			for vector := range vectors {
				points = append(points, s.element(tile, index.Const(0), index.Const(vector), lane))
			}
			registers := s.accumulators(s.Rows.Lanes*vectors, []*nest.Value{s.total}, lanes)
			factors := s.total.Args[0].Args
			s.fetchNextRow(s.nest)
			s.unlessMasked(tile, lane, func() {
				s.block(points, s.nest.Inner, block, func(points []*point) {
					rows, columns := points[:s.Rows.Lanes], points[s.Rows.Lanes:]
					s.fetchNextTile(rows[0])
					s.fetchNextBlock(columns[0], tile)
					for i, register := range registers {
						a, b := rows[i/vectors].value(factors[0]), columns[i%vectors].value(factors[1])
						s.Set(register[0], s.Do(ir.MulAdd, a, b, s.Get(register[0])))
					}
				})
			})
			for i, register := range registers {
				row, vector, sum := index.Const(i/vectors), index.Const(i%vectors), s.Get(register[0])
				if atOnce {
					p := s.element(tile, row, vector, lane)
					p.known[s.total] = sum
					p.store()
					continue
				}
				slot := s.address(s.sums, s.slot(tile, row, vector).Add(lane))
				if inBlocks {
					sum = s.Do(ir.Add, s.Load(slot), sum)
				}
				s.Store(slot, sum)
			}
		})
	})
}

// unlessMasked runs body unless the nest's guard discards every result of a tile, as a causal mask does for nearly half.
func (s stack) unlessMasked(tile, lane index.Expr, body func()) {
	if s.nest.Guard == nil {
		body()
		return
	}
	needed := s.Int(ir.Bool, 0)
	for i := range s.Rows.Lanes * s.Columns.Vectors {
		p := s.element(tile, index.Const(i/s.Columns.Vectors), index.Const(i%s.Columns.Vectors), lane)
		needed = s.Do(ir.Or, needed, p.value(s.nest.Guard))
	}
	s.ifAny(needed, body)
}

// finish takes what is in sums through the work that follows, and stores the results.
func (s stack) finish() {
	s.tiles(func(tile index.Expr) {
		s.count(s.Rows.Lanes, func(row index.Expr) {
			s.count(s.Columns.Vectors, func(vector index.Expr) {
				s.count(s.Columns.Lanes/s.TailLanes, func(piece index.Expr) {
					lane := piece.Times(s.TailLanes).Add(s.lane(s.TailLanes))
					p := s.element(tile, row, vector, lane)
					p.known[s.total] = s.Load(s.address(s.sums, s.slot(tile, row, vector).Add(lane)))
					p.store()
				})
			})
		})
	})
}
