package lower

import (
	"math/bits"

	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

// passes is how many times runs must be merged in pairs before one holds so many elements.
func passes(length int) int { return bits.Len(uint(length - 1)) }

// sort orders the positions of one row by a bottom-up merge sort, which passes them back and forth
// between the two halves of the scratch buffer.
func (p *point) sort() {
	n := p.stage
	along, length := n.Over[0], nest.Count(n.Over)
	last, rounds := length.Plus(-1), passes(length.Most())
	row := p.resolve(nest.Flat(n.Axes)).Scale(length)
	slot := func(half, i index.Expr) ir.Address {
		return p.address(p.buffers[n.Scratch], half.Scale(n.Scratch.Shape[1]).Add(row).Add(i))
	}
	key := func(position *ir.Instr) *ir.Instr {
		return p.moved(along, p.variable(position, length)).value(n.Stores[0].Value)
	}

	p.each(length, func(i index.Expr) { p.Store(slot(index.Const(0), i), p.index(i)) })
	p.count(rounds, func(pass index.Expr) {
		_, from := pass.Div(2)
		to, width := from.Times(-1).Plus(1), p.Do(ir.Shl, p.Int(ir.I64, 1), p.index(pass))
		pair := p.Do(ir.Add, width, width)
		p.Loop(p.Int(ir.I64, 0), p.with(ir.Add, p.Do(ir.Div, p.size(ir.I64, last), pair), 1), func(run *ir.Instr) {
			start := p.Do(ir.Mul, run, pair)
			middle, end := p.withSize(ir.Min, p.Do(ir.Add, start, width), length), p.withSize(ir.Min, p.Do(ir.Add, start, pair), length)
			nextLeft, nextRight := p.Var(start), p.Var(middle)
			p.Loop(start, end, func(out *ir.Instr) {
				head := func(i *ir.Instr) *ir.Instr {
					return p.Load(slot(from, p.variable(p.withSize(ir.Min, i, last), length)))
				}
				i, j := p.Get(nextLeft), p.Get(nextRight)
				left, right := head(i), head(j)
				leftFirst := p.Do(ir.Or, p.Do(ir.Equal, j, end), p.Do(ir.LessEq, key(left), key(right)))
				takeLeft := p.Do(ir.And, p.Do(ir.Less, i, middle), leftFirst)
				p.Store(slot(to, p.variable(out, length)), p.Do(ir.Select, takeLeft, left, right))
				p.Set(nextLeft, p.Do(ir.Select, takeLeft, p.with(ir.Add, i, 1), i))
				p.Set(nextRight, p.Do(ir.Select, takeLeft, j, p.with(ir.Add, j, 1)))
			})
		})
	})
	p.each(length, func(i index.Expr) {
		p.Store(p.moved(along, i).place(n.Stores[0].Place), p.Load(slot(index.Const(rounds%2), i)))
	})
}

// merge finds one result of merging two sorted runs. A binary search tells how many of the results
// before it come from the left run; then it is the lesser of the next ones of the two runs.
func (p *point) merge() {
	n := p.stage
	along, store := n.Axes[len(n.Axes)-1], n.Stores[0]
	length, position := along.Size, p.vars[along]
	pair, _ := position.Div(2 * n.Run)
	start := pair.Times(2 * n.Run)
	long := func(e index.Expr) *ir.Instr { return p.Convert(p.index(e), ir.I64) }
	middle, end := long(start.Plus(n.Run).Min(length)), long(start.Plus(2*n.Run).Min(length))
	at := func(place *ir.Instr) *point {
		return p.moved(along, p.variable(p.with(ir.Max, p.withSize(ir.Min, place, length.Plus(-1)), 0), length))
	}
	// If the left run has come to a place, the right one has come to this one.
	opposite := func(left *ir.Instr) *ir.Instr { return p.Do(ir.Sub, p.Do(ir.Add, middle, long(position)), left) }
	leftFirst := func(left, right *ir.Instr) *ir.Instr {
		inOrder := p.Do(ir.LessEq, at(left).value(store.Value.Args[1]), at(right).value(store.Value.Args[1]))
		return p.Do(ir.And, p.Do(ir.Less, left, middle), p.Do(ir.Or, p.Do(ir.LessEq, end, right), inOrder))
	}

	found := p.Var(long(start))
	p.count(passes(n.Run)+1, func(round index.Expr) {
		more := p.Do(ir.Add, p.Get(found), p.Do(ir.Shr, p.Int(ir.I64, n.Run), long(round)))
		taken := p.Do(ir.And, p.Do(ir.LessEq, more, long(position)), leftFirst(p.with(ir.Sub, more, 1), opposite(more)))
		p.Set(found, p.Do(ir.Select, taken, more, p.Get(found)))
	})
	left := p.Get(found)
	p.know(store.Value, at(p.Do(ir.Select, leftFirst(left, opposite(left)), left, opposite(left))).value(store.Value.Args[0]))
	p.store()
}
