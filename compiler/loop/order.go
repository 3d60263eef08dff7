package loop

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

// Split puts nested loops in place of one: the inner ones have the given sizes, and the outermost what it takes.
// It returns them all, outermost first. A run of the innermost that would pass the end is shifted back until it fits,
// so odd sizes need no second copy of the code:
//
//	for i < 20   becomes   for i0 < 3
//	                         for i1 < 8      with i = min(8*i0, 12) + i1
func (t *Tree) Split(v *index.Var, sizes ...int) []*index.Var {
	n, run := t.At(v), sizes[len(sizes)-1]
	f, each := n.Loop(), graph.Count(sizes)
	need("Split", f.isPlain() && !t.stopsExactly(f), "the loop is not a plain one")
	need("Split", run <= v.Size.Least(), "the loop may be shorter than one run")
	vars := append([]*index.Var{index.Over(v.Size.CeilDiv(each))}, index.NewVars(size.List(sizes...))...)
	due := nest.Flat(vars[:len(sizes)]).Times(run)
	position, repeats := due.Min(v.Size.Plus(-run)).Add(vars[len(sizes)].Expr()), !v.Size.IsMultipleOf(each)
	if repeats {
		need("Split", t.Stage.Kind != nest.Serial && !t.accumulates(), "a position would be added twice")
		t.noteRepeats(n, t.isFirst(v, due, position, run))
	}
	n.define(let{[]*index.Var{v}, []index.Expr{position}, repeats})
	outer := over(vars[0], f.Summed)
	outer.Limit, outer.Per, n.Op = f.Limit, f.Per*each, outer
	for _, inner := range slices.Backward(vars[1:]) {
		n.wrap(over(inner, f.Summed))
	}
	return vars
}

// stopsExactly reports whether a loop may not run past its limit, since its terms have no mask.
func (t *Tree) stopsExactly(f *For) bool {
	return f.Limit != nil && f.Summed && (t.Stage.Kind == nest.Contract || t.Stage.Order != nest.AnyOrder)
}

// isFirst returns whether a position of a split variable is met for the first time, given where its run was due to start.
func (t *Tree) isFirst(v *index.Var, due, position index.Expr, run int) *nest.Value {
	if v.Size.IsMultipleOf(run) {
		return t.table.Inside([]index.Expr{due}, []size.Size{v.Size})
	}
	return t.table.Compute(graph.LessEq, graph.Bool, t.table.Const(graph.Int32, 0), t.table.Position(graph.Int32, position.Add(due.Times(-1))))
}

func (t *Tree) noteRepeats(n *Node, first *nest.Value) {
	for _, s := range n.involved() {
		if n.Loop().Summed {
			s.FirstTerm = t.table.Both(s.FirstTerm, first)
		} else {
			s.FirstResult = t.table.Both(s.FirstResult, first)
		}
	}
}

// Tile cuts a loop into tiles of so many steps, of which the last may be shorter. It returns the new loop over the tiles:
//
//	for i < 20   becomes   for i0 < 3
//	                         for i from 8*i0 to min(8*i0+8, 20)
func (t *Tree) Tile(v *index.Var, steps int) *index.Var {
	n, tiles := t.At(v), index.Over(v.Size.CeilDiv(steps))
	f := n.Loop()
	need("Tile", f.isPlain(), "the loop is not a plain one")
	outer := over(tiles, f.Summed)
	outer.Limit, outer.Per = f.Limit, f.Per*steps
	f.From, f.Steps, f.IsTile = tiles.Expr().Times(steps), size.Of(steps), true
	if f.To = f.From.Plus(steps); !v.Size.IsMultipleOf(steps) {
		f.To = f.To.Min(v.Size)
	}
	n.wrap(f)
	n.Op = outer
	return tiles
}

// Fuse makes one loop of some that lie directly inside one another, and returns it. Of none, it makes an outermost loop of one step.
//
//	for i < 5        becomes   for n < 35      with i = n / 7 and j = n % 7
//	  for j < 7
func (t *Tree) Fuse(vars ...*index.Var) *index.Var {
	if len(vars) == 1 {
		return vars[0]
	}
	fused := index.Over(nest.Count(vars))
	if len(vars) == 0 {
		t.Root.wrap(over(fused, false))
		return fused
	}
	first := t.At(vars[0])
	band := first.band()
	need("Fuse", len(band) >= len(vars), "the loops are not directly inside one another")
	for i, v := range vars {
		f := band[i].Loop()
		need("Fuse", f.Var == v && f.Summed == first.Loop().Summed, "the loops are not directly inside one another")
		need("Fuse", f.isPlain() && !t.stopsExactly(f), "a loop is not a plain one")
	}
	first.define(let{vars: vars, values: fused.Expr().Digits(nest.Sizes(vars))})
	first.Op, first.Body = over(fused, first.Loop().Summed), band[len(vars)-1].Body
	return fused
}

// band returns a loop and those inside it, as far as each is the whole body of the one before.
func (n *Node) band() []*Node {
	band := append(make([]*Node, 0, 12), n)
	for len(n.Body) == 1 && n.Body[0].Loop() != nil {
		n = n.Body[0]
		band = append(band, n)
	}
	return band
}

// Reorder puts some loops in the given order, outermost first, in the places that they have between them.
func (t *Tree) Reorder(vars ...*index.Var) {
	if len(vars) < 2 {
		return
	}
	isListed := func(n *Node) bool {
		return n.Stage == t.Stage && n.Loop() != nil && slices.Contains(vars, n.Loop().Var)
	}
	first := t.Root.Find(isListed)
	need("Reorder", first != nil, "there is no such loop")
	band := first.band()
	places := slices.DeleteFunc(slices.Clone(band), func(n *Node) bool { return !isListed(n) })
	need("Reorder", len(places) == len(vars), "the loops are not directly inside one another")
	need("Reorder", t.Stage.Kind != nest.Serial || !first.Loop().Summed, "the steps of a scan or a scatter have an order")
	loops := make([]*For, len(vars))
	for _, n := range places {
		loops[slices.Index(vars, n.Loop().Var)] = n.Loop()
	}
	for i, n := range places {
		n.Op = loops[i]
	}
	for i, n := range band {
		if f := n.Loop(); f.IsTile {
			from := t.Stage.InLoops(f.From)
			need("Reorder", !slices.ContainsFunc(band[i:], func(inner *Node) bool { return from.Mentions(inner.Loop().Var) }), "a tile would be outside the loop over the tiles")
		}
	}
}
