package tile

import (
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

// A source says where a contraction finds a factor: where it lies, or in a copy that is in the order in which the tiles want it.
type source uint8

const (
	inPlace source = iota
	packed         // copied whole beforehand
	staged         // each task copies the part that it needs, so widened weights are never stored whole
)

const (
	gatherCycles  = 3        // to copy an element that has an address of its own
	farBytes      = 1024     // a stride that a processor does not fetch ahead along, and that uses few sets of its cache
	maxCopyBytes  = 64 << 20 // of a factor that can be read in place
	farLineCycles = 40       // of waiting for a line at such a stride
)

// priceCopies chooses the source of a candidate's second factor, and returns the cycles of its copies.
func (p planner) priceCopies(v *view, c *candidate) float64 {
	terms, size, elements := nest.Typical(v.over), c.b.DType.Size(), nest.Typical(c.b.Deps)
	var cycles float64
	if c.a.Kind != nest.Load {
		if c.rows.lanes*terms*size > cacheBytes {
			return math.Inf(1)
		}
		cycles = p.copyCycles(c.a, v.over, nil) * float64(c.columns.steps().Typical())
	} else {
		cycles = waitCycles(v, c) * float64(c.columns.steps().Typical())
	}
	isPlain := c.b.Kind == nest.Load && len(c.b.Args) == 0
	if isFolded(c.b) {
		c.source = packed
		return cycles
	}
	if isPlain && isContiguous(c.b, c.columns) {
		// Then a copy pays only if the vectors are far apart and used often.
		stride, _ := c.b.Address().Stride(ordered(v.over, loadsOf(c.a)...)[len(v.over)-1])
		if stride.Magnitude().Typical()*size < farBytes || nest.Typical(c.rows.vars)*nest.Typical(only(v.shared, c.a, c.b)) < 128 ||
			elements > c.b.Buffer.Size().Typical() || elements*size > maxCopyBytes {
			return cycles
		}
	}
	copying, stacks := p.copyCycles(c.b, c.columns.vars, v.over), ceilDiv(c.rows.steps().Typical(), maxStagedStack)
	if len(runs(c.columns.vars, addressesOf(loadsOf(c.b)))) > 1 {
		copying = gatherCycles * float64(elements) // each lane has to work out its own address
	}
	leavesCache := elements*size > 4*cacheBytes
	if c.canStage(terms) && (c.b.Kind != nest.Load || leavesCache && stacks == 1) {
		c.source = staged
		return cycles + copying*float64(stacks)
	}
	if c.source = packed; leavesCache {
		copying += float64(elements) / 2
	}
	return cycles + copying
}

// isFolded reports whether a copy of a factor would be made once for many runs.
func isFolded(x *nest.Value) bool {
	return x.Kind == nest.Load && len(x.Args) == 0 && x.Buffer.Constant && len(x.Data) == 0 && nest.Typical(x.Deps) <= x.Buffer.Size().Typical()
}

// waitCycles is how long one pass over a first factor waits for memory, if that is large and its terms lie far apart.
func waitCycles(v *view, c *candidate) float64 {
	size := c.a.DType.Size()
	stride := func(x *index.Var) int {
		s, _ := c.a.Address().Stride(x)
		return s.Magnitude().Typical() * size
	}
	bytes, far := min(nest.Typical(c.a.Deps), c.a.Buffer.Size().Typical())*size, stride(ordered(v.over, c.a)[0])
	if bytes < 4*cacheBytes || far < farBytes || slices.ContainsFunc(c.rows.vars, func(row *index.Var) bool { return stride(row) > far }) {
		return 0
	}
	return float64(bytes / lineBytes * farLineCycles)
}

// canStage reports whether each task could copy its own panel, and keep it in the cache. A task has only one stage.
func (c *candidate) canStage(terms int) bool {
	return c.a.Kind == nest.Load && c.columns.lanes*c.columns.vectors*terms*c.b.DType.Size() <= 2*cacheBytes
}

// copyCycles estimates the cycles of computing all of x, with vectors along one of some variables, or across one and transposed.
func (p planner) copyCycles(x *nest.Value, along, across []*index.Var) float64 {
	var values []*nest.Value
	nest.Walk([]*nest.Value{x}, false, func(v *nest.Value) { values = append(values, v) })
	least := math.Inf(1)
	for i, v := range slices.Concat(along, across) {
		s := newStrip(v)
		if i >= len(along) {
			s = innermostRun(across, loadsOf(x))
		}
		s.lanes = p.lanes(values, s)
		each := cost(values, s) + 1
		if i >= len(along) {
			each += transposeCost
		}
		least = min(least, each/float64(s.lanes))
	}
	return least * float64(nest.Typical(x.Deps)) / 2
}

func loadsOf(x *nest.Value) []*nest.Value {
	var loads []*nest.Value
	nest.Walk([]*nest.Value{x}, false, func(v *nest.Value) {
		if v.Kind == nest.Load {
			loads = append(loads, v)
		}
	})
	return loads
}

func addressesOf(loads []*nest.Value) []index.Expr {
	addresses := make([]index.Expr, len(loads))
	for i, load := range loads {
		addresses[i] = load.Address()
	}
	return addresses
}
