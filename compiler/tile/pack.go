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
	gatherCycles  = 3    // to copy an element that has an address of its own
	farBytes      = 1024 // a stride that a processor does not fetch ahead along, and that uses few sets of its cache
	farLineCycles = 40   // of waiting for a line at such a stride
)

// priceCopies chooses the source of a candidate's second factor, and returns the cycles of its copies.
func (t tiler) priceCopies(v *view, c *candidate) float64 {
	terms, size, elements := nest.Typical(v.Over), c.b.DType.Size(), nest.Typical(c.b.Deps)
	var cycles float64
	if c.a.Kind != nest.Load {
		if c.rows.Lanes*terms*size > cacheBytes {
			return math.Inf(1)
		}
		cycles = t.copyCycles(c.a, v.Over, nil) * float64(c.columns.Steps().Typical())
	} else {
		cycles = waitCycles(v, c) * float64(c.columns.Steps().Typical())
	}
	isPlain := c.b.Kind == nest.Load && len(c.b.Args) == 0
	if isPlain && c.b.Buffer.Constant && len(c.b.Data) == 0 && elements <= c.b.Buffer.Size().Typical() {
		c.source = packed // which is done once
		return cycles
	}
	if isPlain && isContiguous(c.b, c.columns) {
		// Then a copy pays only if the vectors are far apart and used often.
		stride, _ := c.b.Address().Stride(ordered(v.Over, loadsOf(c.a)...)[len(v.Over)-1])
		if stride.Magnitude().Typical()*size < farBytes || nest.Typical(c.rows.Vars)*nest.Typical(only(v.Row, c.a, c.b)) < 128 || elements > c.b.Buffer.Size().Typical() {
			return cycles
		}
	}
	copying, stacks := t.copyCycles(c.b, c.columns.Vars, v.Over), nest.CeilDiv(c.rows.Steps().Typical(), maxStagedStack)
	if len(runs(c.columns.Vars, addressesOf(loadsOf(c.b)))) > 1 {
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

// waitCycles is how long one pass over a first factor waits for memory, if that is large and its terms lie far apart.
func waitCycles(v *view, c *candidate) float64 {
	size := c.a.DType.Size()
	stride := func(x *index.Var) int {
		s, _ := c.a.Address().Stride(x)
		return s.Magnitude().Typical() * size
	}
	bytes, far := min(nest.Typical(c.a.Deps), c.a.Buffer.Size().Typical())*size, stride(ordered(v.Over, c.a)[0])
	if bytes < 4*cacheBytes || far < farBytes || slices.ContainsFunc(c.rows.Vars, func(row *index.Var) bool { return stride(row) > far }) {
		return 0
	}
	return float64(bytes / nest.LineBytes * farLineCycles)
}

// canStage reports whether each task could copy its own panel, and keep it in the cache. A task has only one stage.
func (c *candidate) canStage(terms int) bool {
	return c.a.Kind == nest.Load && c.columns.Lanes*c.columns.Vectors*terms*c.b.DType.Size() <= 2*cacheBytes
}

// copyCycles estimates the cycles of computing all of x, with vectors along one of some variables, or across one and transposed.
func (t tiler) copyCycles(x *nest.Value, along, across []*index.Var) float64 {
	var values []*nest.Value
	nest.Walk([]*nest.Value{x}, false, func(v *nest.Value) { values = append(values, v) })
	least := math.Inf(1)
	for i, v := range slices.Concat(along, across) {
		loop := nest.NewLoop(v)
		if i >= len(along) {
			loop = innermostRun(across, loadsOf(x))
		}
		loop.Lanes = t.lanes(values, loop)
		each := cost(values, loop) + 1
		if i >= len(along) {
			each += transposeCost
		}
		least = min(least, each/float64(loop.Lanes))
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

// packRows returns a nest that copies the first factor, a tile after a tile.
func (t tiler) packRows(v *view, a *nest.Value, over []*index.Var) *nest.Nest {
	tile := v.Tile
	position := tile.Rows.Start(tile.Number.Expr(), index.Const(0)).Add(tile.Row.Expr())
	return t.copier(v, a, tile.Rows, position, slices.Concat([]*index.Var{tile.Number, tile.Row}, over))
}

// packColumns returns a nest that copies the second factor, a panel after a panel.
func (t tiler) packColumns(v *view, b *nest.Value, over []*index.Var) *nest.Nest {
	tile := v.Tile
	position := tile.Columns.Start(tile.Panel.Expr(), tile.Vector.Expr()).Add(tile.Lane.Expr())
	return t.copier(v, b, tile.Columns, position, slices.Concat([]*index.Var{tile.Panel}, over, []*index.Var{tile.Vector, tile.Lane}))
}

// copier returns a nest that copies a factor, with a loop's variables at a position, to a buffer with the given last axes.
func (t tiler) copier(v *view, x *nest.Value, loop nest.Loop, position index.Expr, last []*index.Var) *nest.Nest {
	vars := slices.DeleteFunc(slices.Concat(v.Row, nest.VarsOf(v.Outer...)), func(axis *index.Var) bool { return !x.Mentions(axis) })
	vars = varying(append(vars, last...)...)
	r := &nest.Rewriter{Table: t.Table, Vars: map[*index.Var]index.Expr{}}
	loop.Bind(r.Vars, position)
	n := &nest.Nest{Axes: vars, Stores: []nest.Store{{Place: t.newBuffer(v.Nest, x.DType, vars), Value: r.Value(x)}}}
	if v.Slab != nil && len(vars) >= len(v.Row) && slices.Equal(vars[:len(v.Row)], v.Row) { // each slab has a copy of its own
		n.Slab, n.Row, n.Axes = v.Slab, v.Row, vars[len(v.Row):]
	}
	return n
}

// stage makes a copier the stage of a contraction, and returns the load of its copy. A task fixes the outer variables and piece.
func (t tiler) stage(v *view, copier *nest.Nest, piece *index.Var) *nest.Value {
	fixed := append(nest.VarsOf(v.Outer...), piece)
	for len(copier.Axes) > 0 && slices.Contains(fixed, copier.Axes[0]) {
		copier.Row, copier.Axes = append(copier.Row, copier.Axes[0]), copier.Axes[1:]
	}
	load := copier.Stores[0].Place // before its variables are split
	t.splitVars(copier)
	t.planLoops(newView(copier))
	v.Tile.Stage = copier
	return load
}
