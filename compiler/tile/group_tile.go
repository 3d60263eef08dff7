package tile

import (
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/loop"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

// sharedShapes lists the tiles to choose from, as threads and results of each thread, for the rows and then the columns. The last is the smallest.
var sharedShapes = [][2][2]int{
	{{16, 8}, {16, 8}}, {{16, 4}, {16, 4}}, {{32, 4}, {8, 4}}, {{8, 4}, {32, 4}}, {{8, 4}, {8, 4}}, {{16, 4}, {4, 4}}, {{4, 4}, {16, 4}}, {{4, 2}, {4, 2}},
}

const (
	sharedDepth  = 16  // terms in shared memory at a time
	wantedGroups = 256 // to fill a GPU
)

// A groupTile is a loop.GroupTile as it is being chosen, with the variables of its sides and its terms.
type groupTile struct {
	loop.GroupTile
	sides [2][]*index.Var
	terms []*index.Var
}

// planGroupTile plans a Contract for a GPU. One that no tile suits becomes a Map.
func (p planner) planGroupTile(n *nest.Nest) bool {
	if n.Kind != nest.Contract {
		return false
	}
	v := p.linear(n)
	factors, axes := slices.Clone(v.totals[0].Args[0].Args), ordered(v.Axes, v.accesses...)
	if v.totals[0].Args[0].Op != graph.Mul || len(only(axes, factors[0], factors[1])) == 0 || len(only(axes, factors[1], factors[0])) == 0 ||
		!p.hasRoomFor(sharedShapes[len(sharedShapes)-1], 2*sharedDepth, v.totals[0].DType.Size()) {
		n.Kind = nest.Map
		return false
	}
	if v.suitsColumns(factors[0], factors[1], axes[len(axes)-1]) {
		slices.Reverse(factors)
	}
	p.putChannelsLast(v, factors)
	p.multiply(v, factors[0], factors[1])
	tile := newGroupTile(v, factors, axes)
	outer := without(axes, slices.Concat(tile.sides[:]...))
	order := slices.Concat(outer, tile.sides[0], tile.sides[1])
	v.layOut(order)
	threads, splits := p.shapeGroupTile(tile, factors, nest.Typical(outer))

	t := loop.New(p.Table, n)
	t.Reorder(order...)
	t.Reorder(tile.terms...)
	rows, columns, terms := t.Fuse(tile.sides[0]...), t.Fuse(tile.sides[1]...), t.Fuse(tile.terms...)
	tiles := []*index.Var{t.Tile(rows, tile.Sides[0].Width()), t.Tile(columns, tile.Sides[1].Width())}
	t.Reorder(tiles[0], tiles[1], rows, columns)
	steps := t.Tile(terms, tile.Depth)
	var rest *nest.Nest
	if blocks := inBlocks(t, []*index.Var{steps}, ceilDiv(steps.Size.Typical(), splits))[0]; blocks.Size.Typical() > 1 {
		var split *index.Var
		split, rest = t.SplitSum(blocks, blocks.Size.Typical(), order)
		outer = slices.Insert(outer, 0, split)
	}
	t.Cooperate(rows, columns, terms, tile.GroupTile)
	t.Parallelize(threads, slices.Concat(outer, tiles)...)
	p.addThen(t, rest)
	return true
}

func newGroupTile(v *view, factors []*nest.Value, axes []*index.Var) *groupTile {
	larger := slices.MaxFunc(factors, func(a, b *nest.Value) int { return nest.Typical(a.Deps) - nest.Typical(b.Deps) })
	tile := &groupTile{terms: ordered(v.Over, loadsOf(larger)...)}
	for i, x := range factors {
		tile.sides[i] = only(axes, x, factors[1-i])
		ends := []*index.Var{tile.terms[len(tile.terms)-1], tile.sides[i][len(tile.sides[i])-1]}
		tile.Sides[i].AlongTerms = ordered(ends, loadsOf(x)...)[0] != ends[0]
	}
	return tile
}

// shapeGroupTile shares out a tile, of which there is a batch, among threads. It returns how many, and among how many groups to split the sum.
func (p planner) shapeGroupTile(tile *groupTile, factors []*nest.Value, batch int) (threads, splits int) {
	tile.Depth = min(p.search.Either(sharedDepth, sharedDepth/2, 2*sharedDepth), ceilPowerOfTwo(nest.Typical(tile.terms)))
	splits = p.shapeSides(tile, factors[0].DType.Size(), batch)
	threads = tile.Sides[0].Threads * tile.Sides[1].Threads
	if tile.Unit = p.unitFor(factors); tile.Unit != nil {
		threads = p.shapeWarps(tile)
	}
	for i, x := range factors {
		tile.Sides[i].CopyLanes = p.copyLanes(tile, i, x)
	}
	return threads, splits
}

// copyLanes returns how many neighbouring words of a factor a thread can copy to shared memory at once.
func (p planner) copyLanes(tile *groupTile, side int, x *nest.Value) int {
	fast, width, perWord := tile.sides[side], tile.Sides[side].Width(), 1
	if tile.Sides[side].AlongTerms {
		if fast, width = tile.terms, tile.Depth; tile.Unit != nil {
			perWord = tile.Unit.Input.PerWord()
		}
	}
	last := newStrip(fast[len(fast)-1])
	if slices.ContainsFunc(loadsOf(x), func(load *nest.Value) bool { return !isContiguous(load, last) }) {
		return 1
	}
	lanes := p.target.VectorBytes / x.DType.Size()
	for lanes > 1 && (!last.size().IsMultipleOf(lanes*perWord) || width%(lanes*perWord) != 0) {
		lanes /= 2
	}
	return lanes
}

// hasRoomFor reports whether a group can sum a tile of one of the sharedShapes, with so many terms at a time of so many bytes.
func (p planner) hasRoomFor(shape [2][2]int, terms, size int) bool {
	rows, columns := shape[0], shape[1]
	return rows[0]*columns[0] <= p.target.Threads && rows[1]*columns[1]*size <= 2*p.target.Registers &&
		(rows[0]*rows[1]+columns[0]*columns[1]+8)*terms*size <= p.target.SharedBytes
}

// shapeSides gives a tile, whose elements have a size, the shape that should take least time. It returns among how many groups to split the sum.
func (p planner) shapeSides(tile *groupTile, size, batch int) (splits int) {
	terms := nest.Typical(tile.terms)
	least, weigh := math.Inf(1), p.search.Weigher()
	for _, shape := range sharedShapes {
		if !p.hasRoomFor(shape, tile.Depth, size) {
			continue
		}
		sides := tile.Sides
		for i := range sides {
			s := &sides[i]
			for s.Lanes = min(shape[i][1], p.target.VectorBytes/size); i == 1 && !nest.Count(tile.sides[i]).IsMultipleOf(s.Lanes); {
				s.Lanes /= 2 // a vector of results is stored whole or not at all
			}
			s.Threads, s.Each = shape[i][0], shape[i][1]/s.Lanes
		}
		rows, columns := sides[0].Width(), sides[1].Width()
		// Splits keep a long sum accurate, and fill the device when tiles are few.
		groups := batch * ceilDiv(nest.Typical(tile.sides[0]), rows) * ceilDiv(nest.Typical(tile.sides[1]), columns)
		cut := max(1, min(wantedGroups/groups, terms/blockSteps), min(terms/(16*blockSteps), 4*wantedGroups/groups))
		// A multiply-add costs 1, a read of shared memory 1 and a copy there 16.
		each := rows*columns + rows*sides[1].Threads + columns*sides[0].Threads + 16*(rows+columns)
		if cut > 1 {
			each += 64 * rows * columns * cut / terms // for storing the partial sums and reading them again
		}
		if time := weigh(float64(max(groups*cut, wantedGroups)) * float64(each) / float64(cut)); time < least {
			least, tile.Sides, splits = time, sides, cut
		}
	}
	return p.search.Vary(splits, min(splits, max(1, terms/(16*blockSteps))), max(1, terms/(4*sharedDepth)))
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

// shapeWarps shares a tile of about the size that it has among warps, and returns how many threads that makes.
func (p planner) shapeWarps(tile *groupTile) (threads int) {
	const widest = 32 // of a warp's part, which keeps its sums in few registers
	unit := tile.Unit
	threads = p.target.Warp
	for i, lanes := range []int{unit.Rows, unit.Columns} {
		s := &tile.Sides[i]
		width := max(s.Width(), lanes)
		s.Lanes, s.Each = lanes, max(min(width, widest)/lanes, 1)
		s.Threads = max(min(width/(s.Each*lanes), 4-2*i, p.target.Threads/threads), 1)
		threads *= s.Threads
	}
	tile.Depth = max(unit.Words, min(sharedDepth, tile.Depth)) * unit.Input.PerWord()
	return threads
}
