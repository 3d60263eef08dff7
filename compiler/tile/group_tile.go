package tile

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/loop"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

// A groupTile is a loop.GroupTile as it is being chosen, with its factors and the variables of its sides and its terms.
type groupTile struct {
	loop.GroupTile
	factors [2]*nest.Value
	sides   [2][]*index.Var
	terms   []*index.Var
}

// planGroupTile plans a Contract for a GPU. One that no tile suits becomes a Map.
//
// While a group multiplies one step's terms, it copies those of a later step to another stage of shared memory. From sm_80 on, cp.async does that,
// two or three steps ahead. Elsewhere, and for a factor that is computed or unaligned, the next step waits in registers.
// A cost model picks the tile, up to 128×256, and how many groups split each sum. A search can also vary the depth, the stages and the patches.
// A convolution is the same kernel, with its channels last and its padding as a mask on the copy.
func (p planner) planGroupTile(n *nest.Nest) bool {
	if n.Kind != nest.Contract {
		return false
	}
	v := p.linear(n)
	factors, axes := slices.Clone(v.totals[0].Args[0].Args), ordered(v.Axes, v.accesses...)
	if v.totals[0].Args[0].Op != graph.Mul || len(only(axes, factors[0], factors[1])) == 0 || len(only(axes, factors[1], factors[0])) == 0 ||
		p.target.Threads < leastTileThreads || p.target.SharedBytes < leastTileBytes {
		n.Kind = nest.Map
		return false
	}
	if v.suitsColumns(factors[0], factors[1], axes[len(axes)-1]) {
		slices.Reverse(factors)
	}
	p.maskPadding(factors)
	p.putChannelsLast(v, factors)
	tile := p.newGroupTile(v, factors, axes)
	p.packScattered(tile)
	p.multiply(v, tile.factors[0], tile.factors[1])
	outer := without(axes, slices.Concat(tile.sides[:]...))
	order := slices.Concat(outer, tile.sides[0], tile.sides[1])
	v.layOut(order)
	splits := p.shapeGroupTile(tile, nest.Typical(outer))

	t := loop.New(p.Table, n)
	t.Reorder(order...)
	t.Reorder(tile.terms...)
	rows, columns, terms := t.Fuse(tile.sides[0]...), t.Fuse(tile.sides[1]...), t.Fuse(tile.terms...)
	tiles := []*index.Var{t.Tile(rows, tile.Sides[0].Width()), t.Tile(columns, tile.Sides[1].Width())}
	t.Reorder(tiles[0], tiles[1], rows, columns)
	steps := t.Tile(terms, tile.Depth)
	var rest *nest.Nest
	if splits > 1 {
		var split *index.Var
		split, rest = t.SplitSum(steps, splits, order)
		outer = slices.Insert(outer, 0, split)
	}
	tiles = p.inPatches(t, tiles)
	tile.StoreLanes = p.storeLanes(tile, newView(n))
	t.Cooperate(rows, columns, terms, tile.GroupTile)
	t.Parallelize(p.threadsOf(tile), slices.Concat(outer, tiles)...)
	p.addThen(t, rest)
	return true
}

// maskPadding makes a factor that is padded with zeros a single load with a mask, which can be copied as it is.
func (p planner) maskPadding(factors []*nest.Value) {
	r := &nest.Rewriter{Table: p.Table, Replace: func(x *nest.Value) *nest.Value {
		if x.Kind != nest.Compute || x.Op != graph.Where || x.Args[1].Kind != nest.Load || x.Args[2] != p.Const(x.DType, 0) || len(loadsOf(x)) > 1 {
			return x
		}
		masked := *x.Args[1]
		if masked.Args = []*nest.Value{x.Args[0]}; len(x.Args[1].Args) > 0 {
			masked.Args[0] = p.Both(x.Args[0], x.Args[1].Args[0])
		}
		return p.Make(masked)
	}}
	for i, x := range factors {
		factors[i] = r.Value(x)
	}
}

// newGroupTile gives a tile what does not depend on its shape. The terms run as the larger factor lies, and so does a side whose factor lies along it.
func (p planner) newGroupTile(v *view, factors []*nest.Value, axes []*index.Var) *groupTile {
	larger := slices.MaxFunc(factors, func(a, b *nest.Value) int { return nest.Typical(a.Deps) - nest.Typical(b.Deps) })
	tile := &groupTile{factors: [2]*nest.Value(factors), terms: ordered(v.Over, loadsOf(larger)...)}
	tile.Unit = p.unitFor(factors)
	for i, x := range factors {
		side, loads := &tile.Sides[i], loadsOf(x)
		tile.sides[i] = only(axes, x, factors[1-i])
		line := ordered(tile.sides[i], loads...)
		ends := []*index.Var{tile.terms[len(tile.terms)-1], line[len(line)-1]}
		if side.AlongTerms = ordered(ends, loads...)[0] != ends[0]; side.AlongTerms {
			line = tile.terms
		} else {
			tile.sides[i] = line
		}
		widest := tile.Shares(x).DType.Size()
		for _, load := range loads {
			widest = max(widest, load.DType.Size())
		}
		side.CopyLanes = alignedLanes(line, loads, p.target.VectorBytes/widest)
	}
	return tile
}

// minPackedUses is how many results each element of a factor must go into for a copy of it to cost little.
const minPackedUses = 2048

// packScattered has a factor that cannot be read in vectors, such as some of a convolution's taps, copied first to a buffer in which it can.
func (p planner) packScattered(tile *groupTile) {
	for i, x := range tile.factors {
		side, load := &tile.Sides[i], tile.Shares(x)
		lanes := p.target.VectorBytes / load.DType.Size()
		if side.CopyLanes > 1 || load.Kind != nest.Load || nest.Typical(load.Deps) > load.Buffer.Size().Typical() ||
			!nest.Count(tile.terms).IsMultipleOf(lanes) || len(without(tile.terms, load.Deps)) > 0 || !p.search.Flip(nest.Typical(tile.sides[1-i]) >= minPackedUses) {
			continue
		}
		vars := slices.Concat(without(load.Deps, slices.Concat(tile.sides[i], tile.terms)), tile.sides[i], tile.terms)
		packed := p.NewArray(load.DType, load.Buffer.Device, vars)
		packed.Buffer.Constant = !slices.ContainsFunc(loadsOf(load), func(x *nest.Value) bool { return !x.Buffer.Constant })
		p.plan(&nest.Nest{Axes: vars, Stores: []nest.Store{{Place: packed, Value: load}}})
		tile.factors[i], side.AlongTerms, side.CopyLanes = p.Replacing(load, packed).Value(x), true, lanes
	}
}

// unitFor returns the matrix unit that can multiply the factors, or nil.
func (p planner) unitFor(factors []*nest.Value) *ir.MatrixUnit {
	takes := func(input ir.Input, x *nest.Value) bool {
		half, isHalf := map[ir.Input]graph.DType{ir.Float16: graph.Float16, ir.BFloat16: graph.BFloat16}[input]
		return x.DType == graph.Float32 && (!isHalf || x.Kind == nest.Compute && x.Op == graph.Cast && x.Args[0].DType == half)
	}
	for _, input := range []ir.Input{ir.Float16, ir.BFloat16, ir.TF32, ir.Float32} {
		for _, unit := range p.target.MatrixUnits {
			if unit.Input == input && takes(input, factors[0]) && takes(input, factors[1]) {
				return unit
			}
		}
	}
	return nil
}

// alignedLanes returns the most lanes, up to a power of two, in which some fused loops can do each of some accesses at once:
// as one element or an aligned vector, with one mask.
func alignedLanes(vars []*index.Var, accesses []*nest.Value, lanes int) int {
	count := nest.Count(vars)
	for ; lanes > 1; lanes /= 2 {
		if !count.IsMultipleOf(lanes) {
			continue
		}
		lane := index.NewVar(lanes)
		digits := digitsOf(vars, index.Over(count.Div(lanes)).Expr().Times(lanes).Add(lane.Expr()))
		inLanes := func(e index.Expr) index.Expr {
			return e.Subst(func(v *index.Var) index.Expr {
				if digit, isFused := digits[v]; isFused {
					return digit
				}
				if slices.ContainsFunc(vars, v.Expr().Mentions) { // data, which may differ from lane to lane
					return lane.Expr().Times(lanes)
				}
				return v.Expr()
			})
		}
		whole := true
		for _, access := range accesses {
			vector, within := inLanes(access.Address()).Div(lanes)
			whole = whole && !vector.Mentions(lane) && (within.Equal(lane.Expr()) || !within.Mentions(lane))
			nest.Walk(access.Args, false, func(x *nest.Value) {
				whole = whole && !slices.ContainsFunc(x.At, func(e index.Expr) bool { return inLanes(e).Mentions(lane) })
			})
		}
		if whole {
			break
		}
	}
	return lanes
}

// storeLanes returns how many neighbouring results a thread can store at once.
func (p planner) storeLanes(tile *groupTile, v *view) int {
	rows, columns := tile.Sides[0], tile.Sides[1]
	least := rows.Threads * rows.Lanes * columns.Width() / p.threadsOf(tile) // that a thread gets at a time
	return alignedLanes(tile.sides[1], v.Places(), min(least, p.lanes(v.epilogue, newStrip(tile.sides[1]...))))
}

// patchTiles is about the side, in tiles, of a square that a GPU works on at one time.
const patchTiles = 8

// inPatches orders the loops over the rows and the columns of tiles so that those which run together make a patch, and not a long strip.
// Then they find more of their factors in the cache. It returns the new loops.
//
//	for i < 32         becomes   for i0 < 4
//	  for j < 32                   for j < 32
//	                                 for i1 < 8
func (p planner) inPatches(t *loop.Tree, tiles []*index.Var) []*index.Var {
	if tiles[1].Size.Typical() < 2*patchTiles {
		return tiles
	}
	most := p.search.Either(patchTiles, 1, patchTiles/2, 2*patchTiles)
	for count := most; count > most/2 && count > 1; count-- {
		for i, v := range tiles {
			if v.Size.IsMultipleOf(count) {
				parts := t.Split(v, count)
				tiles = []*index.Var{parts[0], tiles[1-i], parts[1]}
				t.Reorder(tiles...)
				return tiles
			}
		}
	}
	return tiles
}
