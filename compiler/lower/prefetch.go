package lower

import (
	"cmp"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

// A processor fetches ahead only of the loads that it is doing. So a kernel that alternates between reading memory
// and computing on what it has read asks for the next piece while it computes.
const (
	minStreamed  = 1 << 20 // the size of a buffer that is unlikely to be in a core's cache
	maxFetchedAt = 16      // lines at one step
)

// fetchNextBlock asks, at a step of a tile's sum, for the tile's share of the same step of the next block of the second factor.
func (s stack) fetchNextBlock(p *point, tile index.Expr) {
	b, loops := s.total.Args[0].Args[1], s.nest.Inner.Loops
	if b.Kind != nest.Load || len(b.Data) > 0 || s.buffers[b.Buffer].Local || b.Buffer.Bytes().Typical() < minStreamed {
		return
	}
	width, last := s.Columns.Vectors*s.Columns.Lanes, loops[len(loops)-1]
	stride, even := b.Address().Stride(last.Vars[len(last.Vars)-1])
	if !even || stride.Least() < width || stride.Most() > 4*width {
		return
	}
	perLine, first := nest.LineBytes/b.DType.Size(), p.resolve(b.Address()).Subst(p.inFirstLane)
	lines := nest.CeilDiv(width, perLine)
	each := nest.CeilDiv(lines, s.Stack)
	_, share := s.variable(s.index(tile.Add(s.number.Times(-s.Stack))), size.Of(s.Stack)).Times(each).Div(lines)
	first = first.Add(share.Times(perLine)).Shift(nest.Steps(loops[s.nest.Inner.Cut+1:]).Times(s.nest.Inner.Size).Mul(stride))
	for i := range each {
		s.Prefetch(s.buffers[b.Buffer], s.index(first.Plus(i*perLine)))
	}
}

// fetchNextTile asks, at a step of a tile's sum, for what comes after its rows of a first factor whose terms lie far apart.
func (s stack) fetchNextTile(p *point) {
	a, loops := s.total.Args[0].Args[0], s.nest.Inner.Loops
	last := loops[len(loops)-1]
	if a.Kind != nest.Load || len(a.Data) > 0 || s.buffers[a.Buffer].Local || a.Buffer.Bytes().Typical() < minStreamed/4 {
		return
	}
	along, _ := a.Address().Stride(s.Rows.Vars[len(s.Rows.Vars)-1])
	if across, _ := a.Address().Stride(last.Vars[len(last.Vars)-1]); along.Is(1) && across.Typical()*a.DType.Size() >= 4*nest.LineBytes {
		s.Prefetch(s.buffers[a.Buffer], s.index(p.resolve(a.Address()).Plus(s.Rows.Lanes-1+nest.LineBytes/a.DType.Size())))
	}
}

func (l *lowerer) inFirstLane(v *index.Var) index.Expr {
	if l.values[v].Op == ir.Ramp {
		return index.Const(0)
	}
	return v.Expr()
}

// A lookahead fetches the next row of a kernel's large buffers, a little at each step of its busiest nest.
type lookahead struct {
	nest    *nest.Nest
	steps   int
	step    *ir.Instr // a variable that counts them
	row     index.Expr
	rows    size.Size
	buffers []*nest.Buffer
}

// lookAhead returns nil if the kernel has nothing that is worth fetching, or too much.
func (l *lowerer) lookAhead(k *nest.Kernel, row index.Expr) *lookahead {
	if !l.Target.Prefetches {
		return nil
	}
	n := slices.MaxFunc(k.Nests, func(a, b *nest.Nest) int {
		return cmp.Compare(nest.Steps(a.Outer).Typical()*stepCost(a), nest.Steps(b.Outer).Typical()*stepCost(b))
	})
	a := &lookahead{nest: n, steps: nest.Steps(n.Outer).Mul(nest.Steps(n.Inner.Loops)).Typical(), row: row, rows: k.Rows, step: l.Var(l.Int(ir.I64, 0))}
	if n.Kind == nest.Contract {
		a.steps = nest.Steps(append(slices.Clone(n.Outer), n.Tile.Rows, n.Tile.Columns)).Mul(n.Inner.Count()).Typical()
	}
	lines := 0
	for _, m := range k.Nests {
		for _, access := range m.Accesses() {
			// The tiles of a slab are in the order of the buffers that they come from, so it has about its share of those.
			b, inOrder := access.Buffer, m.Slab != nil && m.Kind == nest.Map && access.Mentions(m.Row[len(m.Row)-1]) || access.StaysInRow(m.Row)
			if inOrder && !k.Local[b] && b.Bytes().Typical() >= minStreamed && !slices.Contains(a.buffers, b) {
				a.buffers, lines = append(a.buffers, b), lines+a.linesAtAStep(b)
			}
		}
	}
	if lines == 0 || lines > maxFetchedAt {
		return nil
	}
	return a
}

func (a *lookahead) linesAtAStep(b *nest.Buffer) int {
	return nest.CeilDiv(b.Bytes().Typical()/a.rows.Typical(), a.steps*nest.LineBytes)
}

// fetchNextRow is called at each step of a nest's innermost loop, or for each tile of a contraction.
func (l *lowerer) fetchNextRow(n *nest.Nest) {
	a := l.ahead
	if a == nil || a.nest != n {
		return
	}
	step := l.Get(a.step)
	l.Set(a.step, l.with(ir.Add, step, 1))
	for _, b := range a.buffers {
		share, equal := b.Size().Over(a.rows)
		if !equal {
			share = size.Of(b.Size().Typical() / a.rows.Typical())
		}
		first := a.row.Plus(1).Scale(share).Add(l.variable(step, size.Of(a.steps)).Times(nest.CeilDiv(share.Typical(), a.steps)))
		for i := range a.linesAtAStep(b) {
			l.Prefetch(l.buffers[b], l.index(first.Plus(i*nest.LineBytes/b.DType.Size())))
		}
	}
}
