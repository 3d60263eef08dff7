package tile

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

const (
	minGain           = 1.15 // over the plain sum, by the estimate; a search may try down to half of it
	maxJoinedEpilogue = 32   // the most that the work after a convolution may cost, if it is to be written out for each position of a tile
)

// A winograd does a convolution in tiles of two positions each way. It takes both factors to the points of a basis,
// multiplies matrices there, and takes the products back: 16 products in place of 36 for 3×3 taps, and 36 in place of 100 for 5×5.
type winograd struct {
	planner
	*convolution
	bases     []basis
	sides     []int       // the points along each axis
	kernel    []int       // and the taps
	ins, outs int         // the channels
	tiles     []size.Size // the batch, and the tiles along each axis

	// A task takes blocks of tiles in turn, each through all the steps. These are nil if all the tiles go through each step together.
	task, turn *index.Var

	tile        *index.Var // within the block
	point       *index.Var
	panel, lane *index.Var // the digits of out
}

func (p planner) newWinograd(c *convolution) *winograd {
	w := &winograd{planner: p, convolution: c, tiles: nest.Sizes(c.Batch), ins: c.In.Size.Fixed(), outs: c.Out.Size.Fixed()}
	for i, tap := range c.Taps {
		b := basis{p.Table, pairsFor[tap.Size.Fixed()]}
		w.kernel = append(w.kernel, tap.Size.Fixed())
		w.bases, w.sides, w.tiles = append(w.bases, b), append(w.sides, b.size()), append(w.tiles, c.Positions[i].Size.CeilDiv(2))
	}
	width := w.outs
	if lanes := p.target.VectorBytes / 4; width%lanes == 0 {
		width = lanes * share(width/lanes, p.target.Registers/8)
	}
	if w.outs%width != 0 {
		width = p.target.VectorBytes / 4
	}
	w.point, w.panel, w.lane = index.NewVar(graph.Count(w.sides)), index.NewVar(w.outs/width), index.NewVar(width)
	w.cutIntoBlocks()
	return w
}

// planWinograd plans a Contract by Winograd's method if that applies and is faster, and reports whether it did.
func (p planner) planWinograd(n *nest.Nest) bool {
	c := suitsWinograd(n)
	if c == nil || p.host != nil {
		return false
	}
	w := p.newWinograd(c)
	if gain := w.gain(); gain < minGain/2 || p.search.Flip(gain < minGain) {
		return false
	}
	p.keepPlainSum(c.view)
	w.image, w.other = w.withLast(w.image, w.In), w.withLast(w.other, w.Out)
	if w.OfTaps {
		w.planGradient()
	} else {
		w.planForward()
	}
	return true
}

func (w *winograd) planForward() {
	taps := w.eachIn(w.kernel, func(offsets []int) *nest.Value {
		vars := map[*index.Var]index.Expr{w.Out: nest.Flat([]*index.Var{w.panel, w.lane})}
		for i, tap := range w.Taps {
			vars[tap] = index.Const(offsets[i])
		}
		return (&nest.Rewriter{Table: w.Table, Vars: vars}).Value(w.other)
	})
	filters := w.NewArray(graph.Float32, w.Device(), []*index.Var{w.point, w.panel, w.In, w.lane})
	taps = alongEachAxis(taps, w.kernel, w.bases, func(b basis, g line) line { return b.scaled(b.evaluate(g)) })
	w.transform(w.storesAt(filters, taps), w.panel, w.In, w.lane)

	w.beginBlocks()
	data, products := w.spreadImage(), w.newTiles(w.Out)
	w.multiplyAt(w.inPanels(products), data, filters, w.tile, w.In)
	results := alongEachAxis(w.eachPoint(products), w.sides, w.bases, func(b basis, m line) line { return b.gather(m, 2) })

	epilogue, joined := w.Stores, w.canJoinEpilogue()
	var result *nest.Value
	if !joined {
		result = w.NewArray(graph.Float32, w.Device(), slices.Concat(w.Batch, w.Positions, []*index.Var{w.Out}))
		epilogue = []nest.Store{{Place: result, Value: w.totals[0]}}
	}
	var stores []nest.Store
	for i, offsets := range corners(w.twos()) {
		r, inside := w.at(offsets)
		r.Replace = replacingTotal(results[i])
		for _, s := range r.Stores(epilogue) {
			stores = append(stores, nest.Store{Place: w.masked(s.Place, inside), Value: s.Value})
		}
	}
	w.transform(stores, w.tile, w.Out)
	if w.endBlocks(); !joined {
		w.finishFrom(result)
	}
}

// canJoinEpilogue lays out the results with the channels last, and reports whether the work after the sum can run that way.
func (w *winograd) canJoinEpilogue() bool {
	w.layOut(slices.Concat(w.Batch, w.Positions, []*index.Var{w.Out}))
	return nest.CostOf(w.Roots()...) <= maxJoinedEpilogue && !slices.ContainsFunc(w.epilogue, func(x *nest.Value) bool {
		return x.Kind == nest.Load && !isContiguous(x, newStrip(w.Out))
	})
}

func (w *winograd) planGradient() {
	w.beginBlocks()
	data, weights := w.spreadImage(), w.newTiles(w.Out)
	tile := w.eachIn(w.twos(), func(offsets []int) *nest.Value {
		r, inside := w.at(offsets)
		return w.masked(r.Value(w.other), inside)
	})
	w.transform(w.storesAt(weights, alongEachAxis(tile, w.twos(), w.bases, basis.evaluate)), w.tile, w.Out)

	vars := []*index.Var{w.point, w.In, w.Out}
	products := w.NewArray(graph.Float32, w.Device(), vars)
	if w.task == nil {
		w.multiplyAt(w.inPanels(products), data, w.inPanels(weights), w.In, w.tile)
	} else {
		partial := w.NewArray(graph.Float32, w.Device(), slices.Insert(slices.Clone(vars), 0, w.task))
		w.multiplyAt(w.inPanels(partial), data, w.inPanels(weights), w.In, w.tile)
		w.endBlocks()
		w.plan(&nest.Nest{Axes: vars, Over: []*index.Var{w.task}, Stores: []nest.Store{{Place: products, Value: w.Total(graph.Add, partial)}}})
	}

	result := w.NewArray(graph.Float32, w.Device(), slices.Concat(w.Taps, vars[1:]))
	taps := alongEachAxis(w.eachPoint(products), w.sides, w.bases, func(b basis, m line) line { return b.gather(b.scaled(m), len(m)-1) })
	var stores []nest.Store
	for i, offsets := range corners(w.kernel) {
		at := slices.Clone(result.At)
		for axis, offset := range offsets {
			at[axis] = index.Const(offset)
		}
		stores = append(stores, nest.Store{Place: w.Load(result.Buffer, at), Value: taps[i]})
	}
	w.transform(stores, w.In, w.Out)
	w.finishFrom(result)
}

// finishFrom plans the work after the sum, which it loads from the given place.
func (w *winograd) finishFrom(sum *nest.Value) {
	for _, place := range w.free {
		place.Buffer.Strides = nil
	}
	w.plan(&nest.Nest{Axes: w.Axes, Stores: (&nest.Rewriter{Table: w.Table, Replace: replacingTotal(sum)}).Stores(w.Stores)})
}

func replacingTotal(by *nest.Value) func(*nest.Value) *nest.Value {
	return func(x *nest.Value) *nest.Value {
		if x.Kind == nest.Total {
			return by
		}
		return x
	}
}

// spreadImage takes the tiles of the image to the points, and returns the current element there.
func (w *winograd) spreadImage() *nest.Value {
	data := w.newTiles(w.In)
	tile := w.eachIn(w.sides, func(offsets []int) *nest.Value {
		vars, starts := w.start()
		for i, position := range w.Positions {
			vars[position], vars[w.Taps[i]] = starts[i].Plus(offsets[i]).Min(position.Size.Plus(w.kernel[i]-2)), index.Const(0)
		}
		return (&nest.Rewriter{Table: w.Table, Vars: vars}).Value(w.image)
	})
	w.transform(w.storesAt(data, alongEachAxis(tile, w.sides, w.bases, basis.spread)), w.tile, w.In)
	return data
}

// number is that of the current tile among all. The last block may go past the end.
func (w *winograd) number() index.Expr { return nest.Flat(append(w.block(), w.tile)) }

// start returns the batch of the current tile, and its first positions.
func (w *winograd) start() (vars map[*index.Var]index.Expr, starts []index.Expr) {
	vars = map[*index.Var]index.Expr{}
	for i, digit := range w.number().Min(size.Product(w.tiles).Plus(-1)).Digits(w.tiles) {
		if i < len(w.Batch) {
			vars[w.Batch[i]] = digit
		} else {
			starts = append(starts, digit.Times(2))
		}
	}
	return vars, starts
}

// at returns a rewriter to one position of the current tile, and whether there is such a position, or nil if there always is.
func (w *winograd) at(offsets []int) (r *nest.Rewriter, inside *nest.Value) {
	vars, at := w.start()
	for i, position := range w.Positions {
		at[i] = at[i].Plus(offsets[i])
		vars[position] = at[i].Min(position.Size.Plus(-1))
	}
	return &nest.Rewriter{Table: w.Table, Vars: vars}, w.Inside(append(at, w.number()), append(nest.Sizes(w.Positions), size.Product(w.tiles)))
}

func (w *winograd) twos() []int { return slices.Repeat([]int{2}, len(w.Taps)) }

// corners lists the positions in a small shape, in row-major order.
func corners(shape []int) [][]int {
	list := make([][]int, graph.Count(shape))
	for i := range list {
		for _, digit := range index.Const(i).Digits(size.List(shape...)) {
			list[i] = append(list[i], digit.Const.Fixed())
		}
	}
	return list
}

func (w *winograd) eachIn(shape []int, value func(offsets []int) *nest.Value) (values []*nest.Value) {
	for _, offsets := range corners(shape) {
		values = append(values, value(offsets))
	}
	return values
}

// eachPoint returns a load at each of the points.
func (w *winograd) eachPoint(load *nest.Value) []*nest.Value {
	loads := make([]*nest.Value, w.point.Size.Fixed())
	for i := range loads {
		loads[i] = w.With(w.point, index.Const(i)).Value(load)
	}
	return loads
}

// storesAt returns stores of a value for each point.
func (w *winograd) storesAt(place *nest.Value, values []*nest.Value) (stores []nest.Store) {
	for i, place := range w.eachPoint(place) {
		stores = append(stores, nest.Store{Place: place, Value: values[i]})
	}
	return stores
}

func (w *winograd) inPanels(load *nest.Value) *nest.Value {
	return w.With(w.Out, nest.Flat([]*index.Var{w.panel, w.lane})).Value(load)
}
