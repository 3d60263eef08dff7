package lower

import (
	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/loop"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

// A side is the rows or the columns of the tile that a group is summing.
type side struct {
	loop.Side
	factor *nest.Value
	shared *ir.Buffer
	// The strides in shared of a position and of a term, or a word of terms. One is padded, to spread accesses over the memory's banks.
	strides []int
	first   index.Expr // the tile's first position
	thread  index.Expr // which of the side's threads or warps this is
}

func (s side) length() size.Size { return s.Loop.Var.Size }

// offset returns where in the tile one of this thread's vectors, or this warp's matrices, starts.
func (s side) offset(vector int) index.Expr { return s.thread.Plus(vector * s.Threads).Times(s.Lanes) }

func (s side) slot(position, term index.Expr) index.Expr {
	return index.Dot([]index.Expr{position, term}, size.List(s.strides...))
}

// A sum is a variable that holds some of a tile's results, from a row and a column on.
type sum struct {
	*ir.Instr
	row, column index.Expr
}

// A summer keeps a thread's share of a tile's sums.
type summer interface {
	// start returns new sums, at zero.
	start() []sum
	// add adds to them all the terms that are in shared memory.
	add(sums []sum)
}

// A groupTile is a GroupTile that is being written.
type groupTile struct {
	*loop.GroupTile
	summer
	sides [2]side
	sums  []sum
}

func (l *lowerer) groupTile(n *loop.Node, op *loop.GroupTile, p *point) {
	p = p.in(n.Stage)
	total := n.Stage.Values(nest.Total)[0]
	t := p.newGroupTile(op, total)
	t.sums, l.tile = t.start(), t
	l.body(n.Body[:len(n.Body)-1], []*point{p})
	l.tile = nil

	rows, columns := t.sides[0], t.sides[1]
	store := func(s sum, value *ir.Instr) {
		row, column := rows.first.Add(s.row), columns.first.Add(s.column)
		q := p.moved(rows.Loop.Var, row.Min(rows.length().Plus(-1))).moved(columns.Loop.Var, column.Min(columns.length().Plus(-s.Lanes)).Add(l.lane(s.Lanes)))
		q.know(total, value)
		q.owns = l.both(l.below(row, rows.length()), l.below(column, columns.length()))
		q.store()
	}
	l.unlessFinite(n.Stage.Nest, func() {
		for _, s := range t.sums {
			store(s, l.Get(s.Instr))
		}
	}, func() { // in a loop, since a fallback is too much code to repeat for each register
		l.count(len(t.sums), func(i index.Expr) {
			s := l.oneOf(t.sums, i, rows.Width(), columns.Width())
			store(s, s.Instr)
		})
	})
}

// newGroupTile declares the shared memory of a tile.
func (p *point) newGroupTile(op *loop.GroupTile, total *nest.Value) *groupTile {
	t, owners := &groupTile{GroupTile: op}, []int{op.Sides[0].Threads, op.Sides[1].Threads}
	digits := p.thread.Digits(size.List(append(owners, p.threads/owners[0]/owners[1])...))
	for i, plan := range op.Sides {
		s := side{Side: plan, factor: total.Args[0].Args[i], strides: []int{1, plan.Width() + 4}, first: p.resolve(plan.Loop.From), thread: digits[i]}
		elem, words := elems[total.DType], op.Depth
		if op.Unit != nil {
			// A unit's threads fetch single words, so the tile can lie as the factor does, and be copied in vectors.
			elem, words = ir.U32, words/op.Unit.Input.PerWord()
			if s.strides[1] = s.Width() + 8; s.AlongTerms {
				s.strides = []int{words + 4, 1}
			}
		}
		s.shared = p.Declare(ir.Buffer{Elem: elem, Size: max(s.Width()*s.strides[0], words*s.strides[1]), Local: true, Written: true})
		t.sides[i] = s
	}
	if t.summer = (registers{p.lowerer, t.sides, op.Depth, total}); op.Unit != nil {
		t.summer = matrices{p.lowerer, t.sides, op.Depth, op.Unit, digits[2]}
	}
	return t
}

// addTerms takes the current tile of terms through shared memory.
func (t *groupTile) addTerms(p *point) {
	for _, s := range t.sides {
		t.share(p, s)
	}
	p.Barrier()
	t.add(t.sums)
	p.Barrier()
}

// oneOf returns the value and the place of a sum, in a tile of the given size, whose number is known only at run time.
func (l *lowerer) oneOf(sums []sum, number index.Expr, rows, columns int) sum {
	value, row, column := l.Get(sums[0].Instr), l.index(sums[0].row), l.index(sums[0].column)
	for i, s := range sums[1:] {
		chosen := l.with(ir.Equal, l.index(number), i+1)
		value = l.Do(ir.Select, chosen, l.Get(s.Instr), value)
		row, column = l.Do(ir.Select, chosen, l.index(s.row), row), l.Do(ir.Select, chosen, l.index(s.column), column)
	}
	return sum{value, l.variable(row, size.Of(rows)), l.variable(column, size.Of(columns))}
}

// share has the group copy some terms of a factor to shared memory. Neighbouring threads take elements
// that are neighbours in the factor. Past the last position it repeats that one, and past the last term it puts zeros.
func (t *groupTile) share(p *point, s side) {
	terms, firstTerm, unit := t.Terms.Var, p.resolve(t.Terms.From), t.Unit
	factor, perWord := s.factor, 1
	if unit != nil && unit.Input.PerWord() == 2 {
		factor, perWord = factor.Args[0], 2
	}
	// These are by word and by position.
	shape, lanes, fast := []int{t.Depth / perWord, s.Width()}, []int{1, 1}, 1
	if s.AlongTerms {
		fast = 0
	}
	lanes[fast] = s.CopyLanes
	copies := size.Of(shape[0] * shape[1] / s.CopyLanes)
	for round := range copies.CeilDiv(p.threads).Fixed() {
		element, digits := p.thread.Plus(round*p.threads), make([]index.Expr, 2)
		digits[1-fast], digits[fast] = element.Min(copies.Plus(-1)).Times(s.CopyLanes).Div(shape[fast])
		wordLane, positionLane := p.lane(lanes[0]), p.lane(lanes[1])
		q := p.moved(s.Loop.Var, s.first.Add(digits[1]).Min(s.length().Plus(-lanes[1])).Add(positionLane))
		run := func(skip, length int) *ir.Instr { // of terms
			number := firstTerm.Add(digits[0].Times(perWord)).Plus(skip)
			value := q.moved(terms, number.Min(terms.Size.Plus(-length)).Add(p.lane(length))).value(factor)
			if exists := p.below(number, terms.Size); exists != nil {
				value = p.Do(ir.Select, exists, value, p.Bits(value.Kind, 0))
			}
			return p.Bitcast(value, s.shared.Elem)
		}
		var word *ir.Instr
		switch {
		case perWord == 1:
			word = run(0, lanes[0])
		case lanes[0] == 1:
			word = p.pair(run(0, 1), run(1, 1))
		default:
			halves, words := p.Splat(run(0, 2*lanes[0]), 2*lanes[0]), make([]*ir.Instr, lanes[0])
			for i := range words {
				words[i] = p.pair(p.Lane(halves, 2*i), p.Lane(halves, 2*i+1))
			}
			word = p.Join(words)
		}
		place := p.address(s.shared, s.slot(digits[1].Add(positionLane), digits[0].Add(wordLane)))
		place.Mask = p.below(element, copies)
		p.Store(place, word)
	}
}

// pair returns the word that holds two halves.
func (o ops) pair(low, high *ir.Instr) *ir.Instr { return o.Do(ir.Or, low, o.with(ir.Shl, high, 16)) }

// registers sums by plain multiply-adds: each thread has some rows of some vectors of columns.
type registers struct {
	*lowerer
	sides [2]side
	terms int
	total *nest.Value
}

func (r registers) start() (sums []sum) {
	rows, columns := r.sides[0], r.sides[1]
	for row := range rows.Each * rows.Lanes {
		for i, zero := range r.accumulators(columns.Each, []*nest.Value{r.total}, columns.Lanes) {
			sums = append(sums, sum{zero[0], rows.offset(row / rows.Lanes).Plus(row % rows.Lanes), columns.offset(i)})
		}
	}
	return sums
}

func (r registers) add(sums []sum) {
	r.count(r.terms, func(term index.Expr) {
		var vectors [2][]*ir.Instr
		for i, s := range r.sides {
			for vector := range s.Each {
				vectors[i] = append(vectors[i], r.Load(r.address(s.shared, s.slot(s.offset(vector).Add(r.lane(s.Lanes)), term))))
			}
		}
		for i, s := range sums {
			row := i / r.sides[1].Each
			a, b := r.Lane(vectors[0][row/r.sides[0].Lanes], row%r.sides[0].Lanes), vectors[1][i%r.sides[1].Each]
			r.Set(s.Instr, r.Do(ir.MulAdd, a, b, r.Get(s.Instr)))
		}
	})
}
