package tile

import (
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

const (
	minSlabTiles, maxSlabTiles = 12, 48
	minSlabs                   = 16 // fewer would leave cores idle
)

// share returns the largest divisor of total from half of most up to most, or else most.
func share(total, most int) int {
	for size := most; 2*size >= most && size > 0; size-- {
		if total%size == 0 {
			return size
		}
	}
	return most
}

// cutIntoSlabs decides how many tiles go through all the steps together, so that what lies between the steps stays in the cache.
func (w *winograd) cutIntoSlabs() {
	all := size.Product(w.tiles)
	tiles, tileBytes := all.Typical(), 4*graph.Count(w.sides)*(w.ins+w.outs)
	matrixBytes := 4 * graph.Count(w.sides) * w.ins * w.outs
	height := min(max(cacheBytes/2/tileBytes, minSlabTiles), maxSlabTiles, max(tiles/nest.WantedTasks, minSlabTiles))
	if matrixBytes > cacheBytes || w.gradient {
		height = maxSlabTiles // each slab passes over all the matrices
	}
	height = share(all.Factor(), height)
	slabs, turns := nest.CeilDiv(tiles, height), 1
	if w.gradient {
		turns = share(slabs, max(slabs/nest.WantedTasks, 1))
	}
	// A task of a gradient adds to matrices of its own, which must not outweigh the tiles, nor have register tiles that overlap.
	tasks := nest.CeilDiv(slabs, turns)
	if slabs < minSlabs || height*tileBytes > 4*cacheBytes || w.gradient && (2*tasks*matrixBytes > tiles*tileBytes || w.outs%(w.target.VectorBytes/4) != 0) {
		w.tile = index.Over(all)
		return
	}
	w.tile, w.slab = index.NewVar(height), &nest.Slab{Task: []*index.Var{index.Over(all.CeilDiv(height * turns))}, Turn: index.NewVar(turns)}
}

// gain estimates how many times as fast as the plain sum the method is.
func (w *winograd) gain() float64 {
	lanes := w.target.VectorBytes / 4
	if w.ins < lanes || w.outs < lanes || w.tile.Size.Least() < 2 {
		return 0
	}
	in, out, perVector := float64(w.ins), float64(w.outs), 1/float64(lanes)
	tiles, points := float64(nest.Typical(append(w.slab.Vars(), w.tile))), float64(graph.Count(w.sides))
	plain := float64(nest.Typical(w.Axes)*nest.Typical(w.Over)) * perVector / 2

	perValue := 2.5 // cycles to take one vector to or from a point
	switch {
	case w.slab != nil:
	case tiles*points*(in+out)*4 < 16*cacheBytes:
		perValue = 5
	default:
		perValue = 10
	}
	cycles := tiles*points*in*out*perVector/2*1.1 + tiles*points*(in+out)*perVector*perValue
	if matrices := points * in * out * perVector; w.gradient || !w.other.Buffer.Constant {
		cycles += matrices * 14
	} else {
		cycles = max(cycles, matrices*10) // they come from memory
	}
	return plain / cycles
}

// newTiles returns the current element of a new buffer with a value for each point, tile and channel.
func (w *winograd) newTiles(channel *index.Var) *nest.Value {
	// With an odd number of lines from one point to the next, a tile's values do not compete for a set of the cache.
	const perLine = nest.LineBytes / 4
	lines := w.tile.Size.Mul(channel.Size).CeilDiv(perLine).Div(2).Times(2).Plus(1)
	b := &nest.Buffer{DType: graph.Float32, Shape: []size.Size{nest.Count(w.slab.Vars()), w.point.Size, lines.Times(perLine)}, Device: w.Device()}
	return w.Load(b.RowMajor(), []index.Expr{nest.Flat(w.slab.Vars()), w.point.Expr(), nest.Flat([]*index.Var{w.tile, channel})})
}

// transform adds an elementwise nest with vectors along the last of its axes.
func (w *winograd) transform(slab *nest.Slab, stores []nest.Store, axes ...*index.Var) {
	n := &nest.Nest{Axes: varying(axes...), Stores: stores}
	for _, axis := range n.Axes {
		n.Outer = append(n.Outer, nest.NewLoop(axis))
	}
	vector := &n.Outer[len(n.Outer)-1]
	vector.Lanes, n.Inner = w.lanes(newView(n).tail, *vector), nest.NewBlocks(nil, blockSteps)
	w.addTo(slab, n)
}

// multiplyAt adds the nest that multiplies matrices at each point. Over the turns of a task, it adds up the products.
func (w *winograd) multiplyAt(place, a, b *nest.Value, rows, terms *index.Var) {
	value, inTurns := w.Total(graph.Add, w.Compute(graph.Mul, a.DType, a, b)), w.slab != nil && !w.slab.Turn.Size.Is(1)
	if inTurns {
		later := w.Inside([]index.Expr{w.slab.Turn.Expr().Plus(-1)}, []size.Size{w.slab.Turn.Size})
		value = w.Compute(graph.Add, a.DType, w.masked(place, later), value)
	}
	n := &nest.Nest{Kind: nest.Contract, Axes: varying(w.point, w.panel, rows, w.lane), Over: []*index.Var{terms}, Stores: []nest.Store{{Place: place, Value: value}}}
	c := candidate{a: a, b: b, rows: nest.NewLoop(rows), columns: nest.NewLoop(w.lane), exact: inTurns}
	for _, axis := range varying(w.point, w.panel) {
		c.outer = append(c.outer, nest.NewLoop(axis))
	}
	c.columns.Lanes = w.lanes([]*nest.Value{b}, c.columns)
	w.shape(&c, terms.Size.Typical())
	n.Slab = w.slab
	parts := w.adopt(newView(n), c)
	if w.addTo(w.slab, n); parts > 1 {
		w.plan(w.cutIntoParts(n, parts))
	}
}

// masked returns a load or place that is used only where a condition holds. A nil one always does.
func (t tiler) masked(load, condition *nest.Value) *nest.Value {
	if condition == nil {
		return load
	}
	if len(load.Args) > 0 {
		condition = t.Compute(graph.And, graph.Bool, load.Args[0], condition)
	}
	return t.Make(nest.Value{Kind: nest.Load, DType: load.DType, Buffer: load.Buffer, At: load.At, Args: []*nest.Value{condition}})
}
