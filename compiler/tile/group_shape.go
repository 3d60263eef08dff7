package tile

import (
	"math"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

// A groupShape has, for the rows and then the columns of a tile, how many threads or warps share them, and how many each of those gets.
type groupShape [2][2]int

var (
	threadShapes = []groupShape{
		{{16, 8}, {16, 8}}, {{16, 8}, {8, 8}}, {{16, 8}, {16, 4}}, {{16, 4}, {16, 8}}, {{16, 4}, {16, 4}}, {{32, 4}, {8, 4}}, {{8, 4}, {32, 4}},
		{{8, 4}, {8, 4}}, {{16, 4}, {4, 4}}, {{4, 4}, {16, 4}}, {{4, 2}, {4, 2}},
	}
	warpShapes = []groupShape{
		{{2, 64}, {4, 64}}, {{4, 64}, {2, 64}}, {{2, 64}, {2, 64}}, {{4, 64}, {1, 64}}, {{1, 64}, {4, 64}}, {{2, 64}, {4, 32}},
		{{2, 64}, {2, 32}}, {{2, 32}, {2, 64}}, {{4, 32}, {2, 32}}, {{2, 32}, {2, 32}}, {{4, 32}, {1, 32}}, {{1, 32}, {4, 32}},
		{{4, 16}, {1, 16}}, {{1, 16}, {4, 16}}, {{2, 16}, {2, 16}}, {{1, 16}, {1, 16}},
	}
)

// What a target needs for the last of the threadShapes.
const (
	leastTileThreads = 16
	leastTileBytes   = 4 << 10
)

// A pipeline is how many bytes of terms a step has, and how many stages there are.
type pipeline struct{ bytes, stages int }

// pipelines lists those that suit a tile, the best first. What goes through registers can only be one step ahead.
func (p planner) pipelines(tile *groupTile) []pipeline {
	all := []pipeline{{128, 3}, {64, 4}, {64, 3}, {64, 2}, {32, 2}}
	switch isAsync := p.isAsync(tile, 0) || p.isAsync(tile, 1); {
	case !isAsync && tile.Unit == nil && p.registersOf(new(tile.with(all[3]))) > p.target.Registers: // which would leave none for a second group
		return all[4:]
	case !isAsync:
		return all[3:]
	case tile.Unit == nil:
		return all[2:]
	}
	return all
}

// isAsync reports whether a factor can go to shared memory without passing through registers.
func (p planner) isAsync(tile *groupTile, side int) bool {
	x := tile.Shares(tile.factors[side])
	return p.target.AsyncCopies && x.Kind == nest.Load && tile.Sides[side].CopyLanes*x.DType.Size() >= 4
}

func (p planner) threadsOf(tile *groupTile) int {
	threads := tile.Sides[0].Threads * tile.Sides[1].Threads
	if tile.Unit != nil {
		threads *= p.target.Warp
	}
	return threads
}

// wordBytes is the size of a sum.
func (tile *groupTile) wordBytes() int { return tile.factors[0].DType.Size() }

// shapeGroupTile gives a tile, of which there is a batch, the shape and the pipeline that should take least time.
// It returns among how many groups to split the sum.
func (p planner) shapeGroupTile(tile *groupTile, batch int) (splits int) {
	shapes := threadShapes
	if tile.Unit != nil {
		shapes = warpShapes
	}
	least, weigh, plain := math.Inf(1), p.search.Weigher(), *tile
	for _, shape := range shapes {
		c := p.withPipeline(p.withShape(plain, shape))
		if !p.fits(&c, p.target.SharedBytes) {
			continue
		}
		cycles, cut := p.bestSplits(&c, batch)
		if cycles = weigh(cycles); cycles < least {
			least, *tile, splits = cycles, c, cut
		}
	}
	bytes := tile.Depth * tile.wordBytes() / tile.PerWord()
	other := tile.with(pipeline{p.search.Either(bytes, 32, 64, 128), p.search.Either(tile.Stages, 2, 3, 4, 5)})
	if p.fits(&other, p.target.SharedBytes) {
		*tile = other
	}
	steps := ceilDiv(nest.Typical(tile.terms), tile.Depth)
	return min(p.search.Vary(splits, min(splits, tile.accurateSplits()), max(1, steps/2)), steps)
}

func (p planner) withShape(tile groupTile, shape groupShape) groupTile {
	for i := range tile.Sides {
		s := &tile.Sides[i]
		switch {
		case tile.Unit != nil:
			s.Lanes = []int{tile.Unit.Rows, tile.Unit.Columns}[i]
		case s.AlongTerms: // neighbouring threads then read neighbouring lines
			s.Lanes = 1
		default:
			s.Lanes = min(shape[i][1], p.target.VectorBytes/tile.wordBytes())
		}
		s.Threads, s.Each = shape[i][0], max(shape[i][1]/s.Lanes, 1)
	}
	return tile
}

// with returns the tile with a pipeline, or as much of it as its terms can fill.
func (tile groupTile) with(pipe pipeline) groupTile {
	terms, shallowest := nest.Typical(tile.terms), 16/tile.wordBytes()
	if tile.Unit != nil {
		shallowest = max(shallowest, tile.Unit.Words) * tile.PerWord()
	}
	tile.Depth = max(shallowest, min(pipe.bytes/tile.wordBytes()*tile.PerWord(), ceilPowerOfTwo(terms)))
	tile.Stages = min(pipe.stages, ceilDiv(terms, tile.Depth)+1)
	return tile
}

// withPipeline gives a tile the best pipeline that its threads have registers for, and that leaves shared memory for a second group,
// unless one takes all the registers anyway. Failing that, it gives the smallest.
func (p planner) withPipeline(tile groupTile) groupTile {
	for _, pipe := range p.pipelines(&tile) {
		tile = tile.with(pipe)
		room := p.target.SharedBytes / 2
		if p.threadsOf(&tile)*p.registersOf(&tile) > p.target.Threads*p.target.Registers {
			room *= 2
		}
		if p.fits(&tile, room) && !p.spills(&tile) {
			break
		}
	}
	return tile
}

func (p planner) fits(tile *groupTile, sharedBytes int) bool {
	return p.threadsOf(tile) <= p.target.Threads && tile.Words()*tile.wordBytes() <= sharedBytes
}

// spills reports whether a thread would lack registers. It can have twice as many as the target says, and needs some for other things:
// more if its compiler is held to the order of the instructions.
func (p planner) spills(tile *groupTile) bool {
	spare := p.target.Registers / 4
	if p.target.KeepsOrder {
		spare *= 2
	}
	return p.registersOf(tile)+spare > 2*p.target.Registers
}

// registersOf estimates how many 32-bit registers a thread needs for its sums, for the factors that it multiplies and for those that it copies.
func (p planner) registersOf(tile *groupTile) int {
	threads := p.threadsOf(tile)
	registers := tile.Sides[0].Width() * tile.Sides[1].Width() / threads * tile.wordBytes() / 4
	for i, s := range tile.Sides {
		if tile.Unit != nil {
			registers += 2 * s.Each * tile.Layout(i).Values()
		} else {
			registers += 4 * s.Each * s.Lanes
		}
		for _, load := range loadsOf(tile.factors[i]) {
			each := 1 + 2*len(load.Args) // for its address and its mask
			if !p.isAsync(tile, i) {
				each += 1 + ceilDiv(s.CopyLanes*load.DType.Size(), 4)
			}
			registers += each * ceilDiv(s.Width()*tile.Depth/s.CopyLanes, threads)
		}
	}
	return registers
}

// The cost model is of an A100 and an H100, in their cycles.
const (
	busyThreads    = 256  // that a processor needs to hide its waits
	startCycles    = 600  // for the first terms to arrive
	stepCycles     = 150  // for a barrier
	launchCycles   = 4000 // of a kernel that adds up the parts of split sums
	bytesPerCycle  = 2000 // of the device's memory
	spillSlowdown  = 4
	manyGroups     = 1024            // with which splits gain no time
	wantedAccuracy = 16 * blockSteps // the most terms in one running sum of floats, unless there are manyGroups
)

// turns is about how many of some groups the busiest processor gets.
func turns(groups int) float64 { return float64(ceilDiv(groups, 108)+ceilDiv(groups, 132)) / 2 }

// accurateSplits is how many parts keep a long sum about as accurate as its factors.
func (tile *groupTile) accurateSplits() int {
	if tile.Unit != nil && tile.Unit.Input != ir.Float32 {
		return 1
	}
	return max(1, nest.Typical(tile.terms)/wantedAccuracy)
}

// bestSplits returns the cycles that a batch of contractions takes with a tile, and among how many groups to split each sum for that.
// Splits fill the device when tiles are few.
func (p planner) bestSplits(tile *groupTile, batch int) (least float64, splits int) {
	rows, columns := tile.Sides[0].Width(), tile.Sides[1].Width()
	tiles := batch * ceilDiv(nest.Typical(tile.sides[0]), rows) * ceilDiv(nest.Typical(tile.sides[1]), columns)
	steps, threads := ceilDiv(nest.Typical(tile.terms), tile.Depth), p.threadsOf(tile)
	partBytes := batch * nest.Typical(tile.sides[0]) * nest.Typical(tile.sides[1]) * tile.wordBytes()
	// Groups that share a processor fill each other's waits.
	room := min(2*p.target.Threads*p.target.Registers/(threads*p.registersOf(tile)), p.target.SharedBytes/(tile.Words()*tile.wordBytes()))
	least = math.Inf(1)
	for cut := max(1, min(tile.accurateSplits(), manyGroups/tiles)); ; cut *= 2 {
		own, together := float64(ceilDiv(steps, cut)), min(turns(tiles*cut), float64(max(room, 1)))
		work := own * p.cyclesOfStep(tile) * max(1, math.Cbrt(busyThreads/(together*float64(threads))))
		waits := startCycles + own*stepCycles + float64(rows*columns)/16
		cycles := turns(tiles*cut) * (work + waits/together)
		if cut > 1 {
			cycles += launchCycles + float64(2*cut*partBytes)/bytesPerCycle
		}
		if cycles < least {
			least, splits = cycles, cut
		}
		if steps < 8*cut || 2*tiles*cut > manyGroups {
			return least, splits
		}
	}
}

// cyclesOfStep is what a processor takes to multiply a step's factors while it copies them to shared memory and reads them there.
func (p planner) cyclesOfStep(tile *groupTile) float64 {
	products := 128.0 // in a cycle
	if tile.Unit != nil && tile.Unit.Input != ir.Float32 {
		products = float64(512 * tile.PerWord())
	}
	moving, size := 0.0, float64(tile.wordBytes()/tile.PerWord())
	for i, s := range tile.Sides {
		copying, reading := max(size/64, 1/float64(8*s.CopyLanes)), float64(tile.Sides[1-i].Threads)*size/256
		moving += float64(s.Width()) * (copying + reading)
	}
	cycles := float64(tile.Depth) * (max(float64(tile.Sides[0].Width()*tile.Sides[1].Width())/products, moving) + moving/4)
	if p.spills(tile) {
		cycles *= spillSlowdown
	}
	return cycles
}
