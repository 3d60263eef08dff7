package tile

import (
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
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

// planSharedTile is planContraction for a GPU.
func (t tiler) planSharedTile(v *view) (parts int) {
	factors := slices.Clone(v.totals[0].Args[0].Args)
	axes := ordered(v.Axes, v.accesses...)
	if v.totals[0].Args[0].Op != graph.Mul || len(only(axes, factors[0], factors[1])) == 0 || len(only(axes, factors[1], factors[0])) == 0 ||
		!t.hasRoomFor(sharedShapes[len(sharedShapes)-1], 2*sharedDepth, v.totals[0].DType.Size()) {
		v.Kind = nest.Map
		return 1
	}
	if v.suitsColumns(factors[0], factors[1], axes[len(axes)-1]) {
		slices.Reverse(factors)
	}
	t.putChannelsLast(v, factors)
	t.multiply(v, factors[0], factors[1])
	larger := slices.MaxFunc(factors, func(a, b *nest.Value) int { return nest.Typical(a.Deps) - nest.Typical(b.Deps) })
	tile := &nest.SharedTile{Terms: nest.NewLoop(ordered(v.Over, loadsOf(larger)...)...)}
	for i, x := range factors {
		side := &tile.Sides[i]
		side.Loop = nest.NewLoop(only(axes, x, factors[1-i])...)
		ends := []*index.Var{tile.Terms.Vars[len(tile.Terms.Vars)-1], side.Vars[len(side.Vars)-1]}
		side.AlongTerms = ordered(ends, loadsOf(x)...)[0] != ends[0]
	}
	for _, axis := range axes {
		if factors[0].Mentions(axis) == factors[1].Mentions(axis) {
			v.Outer = append(v.Outer, nest.NewLoop(axis))
		}
	}
	v.layOut(nest.VarsOf(append(slices.Clone(v.Outer), tile.Sides[0].Loop, tile.Sides[1].Loop)...))

	tile.Terms.Lanes = min(t.Search.Either(sharedDepth, sharedDepth/2, 2*sharedDepth), ceilPowerOfTwo(nest.Typical(tile.Terms.Vars)))
	parts = t.shapeShared(v, tile)
	v.Shared, v.Threads = tile, tile.Sides[0].Threads*tile.Sides[1].Threads
	if tile.Unit = t.unitFor(factors); tile.Unit != nil {
		v.Threads = t.shapeWarps(tile)
	}
	for i, x := range factors {
		tile.Sides[i].CopyLanes = t.copyLanes(tile, tile.Sides[i], x)
	}
	v.Inner = nest.NewBlocks([]nest.Loop{tile.Terms}, nest.CeilDiv(tile.Terms.Steps().Typical(), parts))
	return v.Inner.Count().Typical()
}

// copyLanes returns how many neighbouring words of a factor a thread can copy to shared memory at once.
func (t tiler) copyLanes(tile *nest.SharedTile, side nest.Side, x *nest.Value) int {
	fast, width, perWord := side.Loop, side.Width(), 1
	if side.AlongTerms {
		if fast, width = tile.Terms, tile.Terms.Lanes; tile.Unit != nil {
			perWord = tile.Unit.Input.PerWord()
		}
	}
	last := nest.NewLoop(fast.Vars[len(fast.Vars)-1])
	if slices.ContainsFunc(loadsOf(x), func(load *nest.Value) bool { return !isContiguous(load, last) }) {
		return 1
	}
	lanes := t.target.VectorBytes / x.DType.Size()
	for lanes > 1 && (!last.Size().IsMultipleOf(lanes*perWord) || width%(lanes*perWord) != 0) {
		lanes /= 2
	}
	return lanes
}

// hasRoomFor reports whether a group can sum a tile of one of the sharedShapes, with so many terms at a time of so many bytes.
func (t tiler) hasRoomFor(shape [2][2]int, terms, size int) bool {
	rows, columns := shape[0], shape[1]
	return rows[0]*columns[0] <= t.target.Threads && rows[1]*columns[1]*size <= 2*t.target.Registers &&
		(rows[0]*rows[1]+columns[0]*columns[1]+8)*terms*size <= t.target.SharedBytes
}

// shapeShared gives a tile the shape that should take least time, and returns into how many parts to cut the sum.
func (t tiler) shapeShared(v *view, tile *nest.SharedTile) (parts int) {
	size, terms := v.totals[0].DType.Size(), nest.Typical(tile.Terms.Vars)
	least, weigh := math.Inf(1), t.Search.Weigher()
	for _, shape := range sharedShapes {
		if !t.hasRoomFor(shape, tile.Terms.Lanes, size) {
			continue
		}
		sides := tile.Sides
		for i := range sides {
			s := &sides[i]
			for s.Lanes = min(shape[i][1], t.target.VectorBytes/size); i == 1 && !s.Size().IsMultipleOf(s.Lanes); {
				s.Lanes /= 2 // a vector of results is stored whole or not at all
			}
			s.Threads, s.Each = shape[i][0], shape[i][1]/s.Lanes
		}
		rows, columns := sides[0].Width(), sides[1].Width()
		// Parts keep a long sum accurate, and fill the device when tiles are few.
		groups := nest.Steps(v.Outer).Mul(sides[0].Tiles()).Mul(sides[1].Tiles()).Typical()
		cut := max(1, min(wantedGroups/groups, terms/blockSteps), min(terms/(16*blockSteps), 4*wantedGroups/groups))
		// A multiply-add costs 1, a read of shared memory 1 and a copy there 16.
		each := rows*columns + rows*sides[1].Threads + columns*sides[0].Threads + 16*(rows+columns)
		if cut > 1 {
			each += 64 * rows * columns * cut / terms // for storing the partial sums and reading them again
		}
		if time := weigh(float64(max(groups*cut, wantedGroups)) * float64(each) / float64(cut)); time < least {
			least, tile.Sides, parts = time, sides, cut
		}
	}
	return t.Search.Vary(parts, min(parts, max(1, terms/(16*blockSteps))), max(1, terms/(4*sharedDepth)))
}

// unitFor returns the matrix unit that can multiply the factors, or nil.
func (t tiler) unitFor(factors []*nest.Value) *ir.MatrixUnit {
	takes := func(input ir.Input, x *nest.Value) bool {
		half, isHalf := map[ir.Input]graph.DType{ir.Float16: graph.Float16, ir.BFloat16: graph.BFloat16}[input]
		return x.DType == graph.Float32 && (!isHalf || x.Kind == nest.Compute && x.Op == graph.Cast && x.Args[0].DType == half)
	}
	for _, input := range []ir.Input{ir.Float16, ir.BFloat16, ir.TF32, ir.Float32} {
		for _, unit := range t.target.MatrixUnits {
			if unit.Input == input && takes(input, factors[0]) && takes(input, factors[1]) {
				return unit
			}
		}
	}
	return nil
}

// shapeWarps shares a tile of about the size that it has among warps, and returns how many threads that makes.
func (t tiler) shapeWarps(tile *nest.SharedTile) (threads int) {
	const widest = 32 // of a warp's part, which keeps its sums in few registers
	unit := tile.Unit
	threads = t.target.Warp
	for i, lanes := range []int{unit.Rows, unit.Columns} {
		s := &tile.Sides[i]
		width := max(s.Width(), lanes)
		s.Lanes, s.Each = lanes, max(min(width, widest)/lanes, 1)
		s.Threads = max(min(width/(s.Each*lanes), 4-2*i, t.target.Threads/threads), 1)
		threads *= s.Threads
	}
	tile.Terms.Lanes = max(unit.Words, min(sharedDepth, tile.Terms.Lanes)) * unit.Input.PerWord()
	return threads
}
