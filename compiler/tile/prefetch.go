package tile

import (
	"cmp"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/loop"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

// A processor fetches ahead only of the loads that it is doing. So a kernel that alternates between reading memory
// and computing on what it has read asks for the next piece while it computes.
const (
	minStreamed  = 1 << 20 // the size of a buffer that is unlikely to be in a core's cache
	maxFetchedAt = 16      // lines at one step
)

// prefetchNextBlock asks, at each step of a tile's sum, for the tile's share of the same step of the next block of the second factor.
func (r *registerTile) prefetchNextBlock(sums *loop.Tree) {
	b, last := r.b, r.terms[len(r.terms)-1]
	if len(b.Data) > 0 || b.Buffer.Bytes().Typical() < minStreamed {
		return
	}
	address, width := sums.Stage.InLoops(b.Address()), r.columns.vectors*r.columns.lanes
	stride, even := address.Stride(last)
	if !even || stride.Least() < width || stride.Most() > 4*width {
		return
	}
	blockTerms := size.Of(1)
	for _, v := range slices.Backward(r.terms) {
		f := sums.At(v).Loop()
		if blockTerms = blockTerms.Mul(f.Steps); f.IsTile {
			break
		}
	}
	perLine := lineBytes / b.DType.Size()
	lines := ceilDiv(width, perLine)
	each := ceilDiv(lines, r.stack)
	_, tile := r.tile.Expr().Div(r.stack)
	_, share := tile.Times(each).Div(lines)
	sums.At(last).Prefetch(b.Buffer, linesFrom(address.Add(share.Times(perLine)).Shift(blockTerms.Mul(stride)), each, b.Buffer)...)
}

// prefetchNextTile asks, at each step of a tile's sum, for what comes after its rows of a first factor whose terms lie far apart.
func (r *registerTile) prefetchNextTile(sums *loop.Tree) {
	a, last := r.a, r.terms[len(r.terms)-1]
	if len(a.Data) > 0 || a.Buffer.Bytes().Typical() < minStreamed/4 {
		return
	}
	along, _ := a.Address().Stride(r.rows.vars[len(r.rows.vars)-1])
	if across, _ := sums.Stage.InLoops(a.Address()).Stride(last); along.Is(1) && across.Typical()*a.DType.Size() >= 4*lineBytes {
		sums.At(last).Prefetch(a.Buffer, a.Address().Plus(r.rows.lanes-1+lineBytes/a.DType.Size()))
	}
}

// prefetchNextPanel asks, all through a task's sums, for what the next task will stage, if that lies in one piece.
func (r *registerTile) prefetchNextPanel(sums *loop.Tree, copier *loop.Tree) {
	for _, load := range copier.Loads() {
		columns, width := nest.Count(r.columns.vars), r.columns.vectors*r.columns.lanes
		stride, even := load.Address().Subst(func(v *index.Var) index.Expr {
			if v == r.lane {
				return v.Expr()
			}
			return index.Const(0)
		}).Stride(r.lane)
		if b := load.Buffer; even && b.Bytes().Typical() >= minStreamed && !stride.IsOpen() && stride.Mul(columns).Equal(b.Size()) {
			prefetchAlong(sums.Root, b, r.panel.Expr().Plus(1).Times(width*stride.Fixed()), width*stride.Fixed())
		}
	}
}

func linesFrom(first index.Expr, count int, b *nest.Buffer) []index.Expr {
	lines := make([]index.Expr, count)
	for i := range lines {
		lines[i] = first.Plus(i * lineBytes / b.DType.Size())
	}
	return lines
}

// prefetchNextStep serves a kernel of several stages that are computed at some loops. It asks for the next step's share
// of the large buffers, a little at each step of the busiest loop. If roughly is set, the elementwise stages are taken to keep near their shares.
func prefetchNextStep(t *loop.Tree, loops []*index.Var, roughly bool) {
	var buffers []*nest.Buffer
	locals, last := t.Locals(), loops[len(loops)-1]
	for _, s := range t.Root.Stages() {
		for _, access := range s.Accesses() {
			if b := access.Buffer; b.Bytes().Typical() >= minStreamed && !slices.Contains(locals, b) && !slices.Contains(buffers, b) &&
				(roughly && s.Kind == nest.Map && s.Uses(access, last) || s.KeepsToShare(access, loops)) {
				buffers = append(buffers, b)
			}
		}
	}
	if buffers == nil {
		return
	}
	busiest, step, steps := busiestLoop(t.At(last), false)
	count, total := nest.Typical(loops), 0
	linesAtAStep := func(b *nest.Buffer) int { return ceilDiv(b.Bytes().Typical()/count, steps*lineBytes) }
	for _, b := range buffers {
		total += linesAtAStep(b)
	}
	if busiest == nil || total > maxFetchedAt {
		return
	}
	for _, b := range buffers {
		share, equal := b.Size().Over(nest.Count(loops))
		if !equal {
			share = size.Of(b.Size().Typical() / count)
		}
		busiest.Prefetch(b, linesFrom(nest.Flat(loops).Plus(1).Scale(share).Add(step.Times(ceilDiv(share.Typical(), steps))), linesAtAStep(b), b)...)
	}
}

// prefetchAlong asks for so many elements of a buffer, a little at each step of the busiest loop under a node.
func prefetchAlong(n *loop.Node, b *nest.Buffer, from index.Expr, elements int) {
	if busiest, step, steps := busiestLoop(n, true); busiest != nil {
		each := ceilDiv(elements, steps)
		busiest.Prefetch(b, linesFrom(from.Add(step.Times(each)), ceilDiv(each*b.DType.Size(), lineBytes), b)...)
	}
}

// busiestLoop returns the innermost serial loop on the costliest way down from a node. For a contraction it is the one over its tiles, unless inSums is set.
// It also returns the number of the current step of that loop, counted from the node, and about how many there are.
func busiestLoop(n *loop.Node, inSums bool) (busiest *loop.Node, step index.Expr, steps int) {
	for steps = 1; len(n.Body) > 0 && (inSums || !loop.Is[loop.Sum](n) || n.Stage.Kind != nest.Contract); {
		n = slices.MaxFunc(n.Body, func(a, b *loop.Node) int { return cmp.Compare(a.Cost(), b.Cost()) })
		if f := n.Loop(); f != nil && f.Kind == loop.Serial && !f.Var.Size.Is(1) {
			busiest, steps = n, steps*f.TypicalSteps()
			step = step.Times(f.TypicalSteps()).Add(f.Var.Expr()).Add(f.From.Times(-1))
		}
	}
	return busiest, step, steps
}
