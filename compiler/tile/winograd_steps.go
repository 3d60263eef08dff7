package tile

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

const (
	minBlockTiles, maxBlockTiles = 12, 48
	minBlocks                    = 16 // fewer would leave cores idle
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

// cutIntoBlocks decides how many tiles go through all the steps together, so that what lies between the steps stays in the cache.
func (w *winograd) cutIntoBlocks() {
	all := size.Product(w.tiles)
	tiles, tileBytes := all.Typical(), 4*graph.Count(w.sides)*(w.ins+w.outs)
	matrixBytes := 4 * graph.Count(w.sides) * w.ins * w.outs
	height := min(max(cacheBytes/2/tileBytes, minBlockTiles), maxBlockTiles, max(tiles/wantedTasks, minBlockTiles))
	if matrixBytes > cacheBytes || w.OfTaps {
		height = maxBlockTiles // each block passes over all the matrices
	}
	height = share(all.Factor(), height)
	blocks, turns := ceilDiv(tiles, height), 1
	if w.OfTaps {
		turns = share(blocks, max(blocks/wantedTasks, 1))
	}
	// A task of a gradient adds to matrices of its own, which must not outweigh the tiles, nor have register tiles that overlap.
	tasks := ceilDiv(blocks, turns)
	if blocks < minBlocks || height*tileBytes > 4*cacheBytes || w.OfTaps && (2*tasks*matrixBytes > tiles*tileBytes || w.outs%(w.target.VectorBytes/4) != 0) {
		w.tile = index.Over(all)
		return
	}
	w.task, w.turn, w.tile = index.Over(all.CeilDiv(height*turns)), index.NewVar(turns), index.NewVar(height)
}

// block returns the variables that number the blocks.
func (w *winograd) block() []*index.Var {
	if w.task == nil {
		return nil
	}
	return append([]*index.Var{w.task}, varying(w.turn)...)
}

// beginBlocks has the steps up to endBlocks computed at the loops over the blocks, if there are any.
func (w *winograd) beginBlocks() {
	if w.task != nil {
		w.planner = w.within(w.block()...)
	}
}

func (w *winograd) endBlocks() {
	if w.task != nil {
		w.join("winograd", []*index.Var{w.task})
		w.host = nil
	}
}

// gain estimates how many times as fast as the plain sum the method is.
func (w *winograd) gain() float64 {
	lanes := w.target.VectorBytes / 4
	if w.ins < lanes || w.outs < lanes || w.tile.Size.Least() < 2 {
		return 0
	}
	in, out, perVector := float64(w.ins), float64(w.outs), 1/float64(lanes)
	tiles, points := float64(nest.Typical(append(w.block(), w.tile))), float64(graph.Count(w.sides))
	plain := float64(nest.Typical(w.Axes)*nest.Typical(w.Over)) * perVector / 2

	perValue := 2.5 // cycles to take one vector to or from a point
	switch {
	case w.task != nil:
	case tiles*points*(in+out)*4 < 16*cacheBytes:
		perValue = 5
	default:
		perValue = 10
	}
	cycles := tiles*points*in*out*perVector/2*1.1 + tiles*points*(in+out)*perVector*perValue
	if matrices := points * in * out * perVector; w.OfTaps || !w.other.Buffer.Constant {
		cycles += matrices * 14
	} else {
		cycles = max(cycles, matrices*10) // they come from memory
	}
	return plain / cycles
}

// newTiles returns the current element of a new buffer with a value for each point, tile and channel.
func (w *winograd) newTiles(channel *index.Var) *nest.Value {
	// With an odd number of lines from one point to the next, a tile's values do not compete for a set of the cache.
	const perLine = lineBytes / 4
	lines := w.tile.Size.Mul(channel.Size).CeilDiv(perLine).Div(2).Times(2).Plus(1)
	b := &nest.Buffer{DType: graph.Float32, Shape: []size.Size{nest.Count(w.block()), w.point.Size, lines.Times(perLine)}, Device: w.Device()}
	return w.Load(b.RowMajor(), []index.Expr{nest.Flat(w.block()), w.point.Expr(), nest.Flat([]*index.Var{w.tile, channel})})
}

// transform adds an elementwise nest with vectors along the last of its axes.
func (w *winograd) transform(stores []nest.Store, axes ...*index.Var) {
	o := &order{Nest: &nest.Nest{Axes: slices.Concat(w.host.shared(), varying(axes...)), Stores: stores}}
	for _, axis := range varying(axes...) {
		o.outer = append(o.outer, newStrip(axis))
	}
	vector := &o.outer[len(o.outer)-1]
	vector.lanes = w.lanes(newView(o.Nest).epilogue, *vector)
	w.addVectors(o)
}

// multiplyAt adds the nest that multiplies matrices at each point. It sums over the turns of a task too.
func (w *winograd) multiplyAt(place, a, b *nest.Value, rows, terms *index.Var) {
	n := &nest.Nest{Kind: nest.Contract, Axes: varying(w.point, w.panel, rows, w.lane), Over: []*index.Var{terms}}
	n.Stores = []nest.Store{{Place: place, Value: w.Total(graph.Add, w.Compute(graph.Mul, a.DType, a, b))}}
	c := candidate{a: a, b: b, rows: newStrip(rows), columns: newStrip(w.lane)}
	if w.task != nil {
		n.Axes, n.Over, c.exact = slices.Insert(n.Axes, 0, w.task), append(varying(w.turn), terms), !w.turn.Size.Is(1)
	}
	for _, axis := range varying(w.point, w.panel) {
		c.outer = append(c.outer, newStrip(axis))
	}
	c.columns.lanes = w.lanes([]*nest.Value{b}, c.columns)
	w.shape(&c, terms.Size.Typical(), 1, maxVectors)
	w.addRegisterTile(newView(n, w.block()...), c)
}

// masked returns a load or place that is used only where a condition holds. A nil one always does.
func (p planner) masked(load, condition *nest.Value) *nest.Value {
	if condition == nil {
		return load
	}
	if len(load.Args) > 0 {
		condition = p.Both(load.Args[0], condition)
	}
	return p.Make(nest.Value{Kind: nest.Load, DType: load.DType, Buffer: load.Buffer, At: load.At, Args: []*nest.Value{condition}})
}
