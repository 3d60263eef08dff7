package lower

import (
	"cmp"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/loop"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

// A runningSum is the variables of a Sum that is being written.
type runningSum struct {
	totals []*nest.Value
	vars   [][]*ir.Instr // a set of one for each total; each point has so many sets in a row
	each   int
}

// accumulators returns a variable that holds the identity for each total, in each of count sets.
func (l *lowerer) accumulators(count int, totals []*nest.Value, lanes int) [][]*ir.Instr {
	sets := make([][]*ir.Instr, count)
	for i := range sets {
		for _, total := range totals {
			sets[i] = append(sets[i], l.Var(l.Splat(l.constant(total.DType, total.Op.Identity(total.DType)), lanes)))
		}
	}
	return sets
}

func (l *lowerer) combine(total *nest.Value, x, y *ir.Instr) *ir.Instr {
	return l.compute(total.Op, total.DType, total.DType, x, y)
}

// inside returns how many steps the loops of a kind have between a Sum and its Term, and whether another Sum lies there too.
func inside(sum *loop.Node, kind loop.Kind) (steps int, hasBlocks bool) {
	steps = 1
	for _, n := range sum.Path(loop.Is[loop.Term])[1:] {
		if hasBlocks = hasBlocks || loop.Is[loop.Sum](n); n.Loop() != nil && n.Loop().Kind == kind {
			steps *= n.Loop().Steps.Fixed()
		}
	}
	return steps, hasBlocks
}

// sumOf writes a Sum. It adds the totals to those of the Sum around it, or else makes them known at the points.
func (l *lowerer) sumOf(n *loop.Node, op *loop.Sum, points []*point) {
	lanes, hasBlocks := inside(n, loop.Vector)
	s, outer := &runningSum{totals: n.Stage.Values(nest.Total), each: 1}, l.sum
	if unrolled, _ := inside(n, loop.Unrolled); !hasBlocks {
		s.each = cmp.Or(op.Accumulators, unrolled)
	}
	s.vars, l.sum = l.accumulators(len(points)*s.each, s.totals, lanes*nest.Typical(l.vectors)), s
	l.body(n.Body, points)
	l.sum = outer

	team, _ := inside(n, loop.Thread)
	for i, p := range points {
		for t, total := range s.totals {
			combine := func(x, y *ir.Instr) *ir.Instr { return l.combine(total, x, y) }
			x := l.Get(s.vars[i*s.each][t])
			for _, set := range s.vars[i*s.each+1 : (i+1)*s.each] {
				x = combine(x, l.Get(set[t]))
			}
			switch {
			case outer != nil:
				l.Set(outer.vars[i][t], combine(l.Get(outer.vars[i][t]), x))
			case lanes > 1:
				p.know(total, l.acrossTeam(team, l.Fold(x, combine), combine))
			default:
				p.know(total, l.acrossTeam(team, x, combine))
			}
		}
	}
}

// term adds the term at each point to its totals. In a scan, those are then known there.
func (l *lowerer) term(stage *loop.Stage, points []*point) {
	s, at := l.sum, make([]*point, len(points))
	for i, p := range points {
		at[i] = p.in(stage)
	}
	if stage.Kind == nest.Quantized {
		l.addProducts(s.totals[0].Args[0], at)
		return
	}
	operands := map[*nest.Value]func(i int) *ir.Instr{}
	operand := func(v *nest.Value, i int) *ir.Instr {
		if operands[v] == nil {
			operands[v] = l.sharedAmong(at, v)
		}
		return operands[v](i)
	}
	steps := len(points) / (len(s.vars) / s.each) // for each result
	for i := range points {
		for t, total := range s.totals {
			running := s.vars[i/steps*s.each+i%steps%s.each][t]
			var before, after *ir.Instr
			if product, masks := fusedProduct(total, stage.Order); product != nil {
				a, b := operand(product.Args[0], i), operand(product.Args[1], i)
				before = l.Get(running)
				after = l.mulAdd(product.Op, a, b, before)
				for _, mask := range masks {
					after = l.Do(ir.Select, operand(mask, i), after, before)
				}
			} else {
				before = l.Get(running)
				after = l.combine(total, before, at[i].value(total.Args[0]))
			}
			if stage.FirstTerm != nil && !total.Op.IsIdempotent() {
				after = l.Do(ir.Select, at[i].value(stage.FirstTerm), after, before)
			}
			if l.Set(running, after); stage.Kind == nest.Serial {
				points[i].know(total, after)
			}
		}
	}
}

// fusedProduct returns the product that a total adds by a fused multiply-add where all of some masks are true. It is nil for any other term.
func fusedProduct(total *nest.Value, order nest.Order) (product *nest.Value, masks []*nest.Value) {
	is := func(op graph.Op) bool { return product.Kind == nest.Compute && product.Op == op }
	for product = total.Args[0]; order == nest.FixedProducts && is(graph.Where); product = product.Args[1] {
		masks = append(masks, product.Args[0])
	}
	if total.Op != graph.Add || order == nest.FixedTerms || !product.DType.IsFloat() || !is(graph.Mul) && !is(graph.PairMul) {
		return nil, nil
	}
	return product, masks
}

// mulAdd adds a Mul or a PairMul to a sum.
func (l *lowerer) mulAdd(op graph.Op, a, b, sum *ir.Instr) *ir.Instr {
	if op == graph.Mul {
		return l.Do(ir.MulAdd, a, b, sum)
	}
	return l.Do(ir.PairMulAdd, a, b, sum)
}

// addProducts adds a sum of products to the one total at each point. All points get one product before any gets the next,
// so that what they share is soon done with.
func (l *lowerer) addProducts(term *nest.Value, points []*point) {
	if term.Op == graph.Add {
		l.addProducts(term.Args[0], points)
		term = term.Args[1]
	}
	isShared := func(v *nest.Value) bool {
		return !slices.ContainsFunc(l.unrolled, func(loop *index.Var) bool { return points[0].stage.Uses(v, loop) })
	}
	var share func(v *nest.Value)
	share = func(v *nest.Value) {
		if isShared(v) {
			for _, p := range points {
				p.know(v, points[0].value(v))
			}
			return
		}
		for _, arg := range v.Args {
			share(arg)
		}
	}
	share(term)
	for i, p := range points {
		x, y, total := p.value(term.Args[0]), p.value(term.Args[1]), l.sum.vars[i][0]
		before := l.Get(total)
		after := l.Do(ir.MulAdd, x, y, before)
		if first := p.stage.FirstTerm; first != nil {
			after = l.Do(ir.Select, p.value(first), after, before)
		}
		l.Set(total, after)
	}
}

// sharedAmong returns what computes a value at one of the points. It does so once for all that differ only along loops which the value does not use.
func (l *lowerer) sharedAmong(points []*point, v *nest.Value) func(i int) *ir.Instr {
	var unused [][2]int // the stride and the steps of each such loop
	stride := 1
	for _, loop := range slices.Backward(l.unrolled) {
		if !points[0].stage.Uses(v, loop) {
			unused = append(unused, [2]int{stride, loop.Size.Fixed()})
		}
		stride *= loop.Size.Fixed()
	}
	return func(i int) *ir.Instr {
		for _, u := range unused {
			i -= i / u[0] % u[1] * u[0]
		}
		return points[i].value(v)
	}
}
