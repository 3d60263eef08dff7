package tile

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

const (
	minGain       = 1.15 // over the plain sum, by the estimate; a search may try down to half of it
	maxJoinedTail = 32   // the most that the work after a convolution may cost, if it is to be written out for each position of a tile
)

// A winograd does a convolution in tiles of two positions each way. It takes both factors to the points of a basis,
// multiplies matrices there, and takes the products back: 16 products in place of 36 for 3×3 taps, and 36 in place of 100 for 5×5.
type winograd struct {
	tiler
	*convolution
	bases     []basis
	sides     []int       // the points along each axis
	kernel    []int       // and the taps
	ins, outs int         // the channels
	tiles     []size.Size // the batch, and the tiles along each axis

	slab        *nest.Slab // nil if all the tiles go through each step together
	tile        *index.Var // within the slab
	point       *index.Var
	panel, lane *index.Var // the digits of out
}

func (t tiler) newWinograd(c *convolution) *winograd {
	w := &winograd{tiler: t, convolution: c, tiles: nest.Sizes(c.batch), ins: c.in.Size.Fixed(), outs: c.out.Size.Fixed()}
	for i, tap := range c.taps {
		b := basis{t.Table, pairsFor[tap.Size.Fixed()]}
		w.kernel = append(w.kernel, tap.Size.Fixed())
		w.bases, w.sides, w.tiles = append(w.bases, b), append(w.sides, b.size()), append(w.tiles, c.positions[i].Size.CeilDiv(2))
	}
	width := w.outs
	if lanes := t.target.VectorBytes / 4; width%lanes == 0 {
		width = lanes * share(width/lanes, t.target.Registers/8)
	}
	if w.outs%width != 0 {
		width = t.target.VectorBytes / 4
	}
	w.point, w.panel, w.lane = index.NewVar(graph.Count(w.sides)), index.NewVar(w.outs/width), index.NewVar(width)
	w.cutIntoSlabs()
	return w
}

// planWinograd plans a Contract by Winograd's method if that applies and is faster, and reports whether it did.
func (t tiler) planWinograd(n *nest.Nest) bool {
	c := convolutionOf(newView(n))
	if c == nil {
		return false
	}
	w := t.newWinograd(c)
	if gain := w.gain(); gain < minGain/2 || t.Search.Flip(gain < minGain) {
		return false
	}
	t.keepPlainSum(c.view)
	w.image, w.other = w.withLast(w.image, w.in), w.withLast(w.other, w.out)
	if w.gradient {
		w.planGradient()
	} else {
		w.planForward()
	}
	return true
}

func (w *winograd) planForward() {
	taps := w.eachIn(w.kernel, func(offsets []int) *nest.Value {
		vars := map[*index.Var]index.Expr{w.out: nest.Flat([]*index.Var{w.panel, w.lane})}
		for i, tap := range w.taps {
			vars[tap] = index.Const(offsets[i])
		}
		return (&nest.Rewriter{Table: w.Table, Vars: vars}).Value(w.other)
	})
	filters := w.newBuffer(w.Nest, graph.Float32, []*index.Var{w.point, w.panel, w.in, w.lane})
	taps = alongEachAxis(taps, w.kernel, w.bases, func(b basis, g line) line { return b.scaled(b.evaluate(g)) })
	w.transform(nil, w.storesAt(filters, taps), w.panel, w.in, w.lane)

	data, products := w.spreadImage(), w.newTiles(w.out)
	w.multiplyAt(w.inPanels(products), data, filters, w.tile, w.in)
	results := alongEachAxis(w.eachPoint(products), w.sides, w.bases, func(b basis, m line) line { return b.gather(m, 2) })

	tail, joined := w.Stores, w.canJoinTail()
	var result *nest.Value
	if !joined {
		result = w.newBuffer(w.Nest, graph.Float32, slices.Concat(w.batch, w.positions, []*index.Var{w.out}))
		tail = []nest.Store{{Place: result, Value: w.totals[0]}}
	}
	var stores []nest.Store
	for i, offsets := range corners(w.twos()) {
		r, inside := w.at(offsets)
		r.Replace = replacingTotal(results[i])
		for _, s := range r.Stores(tail) {
			stores = append(stores, nest.Store{Place: w.masked(s.Place, inside), Value: s.Value})
		}
	}
	w.transform(w.slab, stores, w.tile, w.out)
	if !joined {
		w.finishFrom(result)
	}
}

// canJoinTail lays out the results with the channels last, and reports whether the work after the sum can run that way.
func (w *winograd) canJoinTail() bool {
	w.layOut(slices.Concat(w.batch, w.positions, []*index.Var{w.out}))
	return nest.CostOf(w.Roots()...) <= maxJoinedTail && !slices.ContainsFunc(w.tail, func(x *nest.Value) bool {
		return x.Kind == nest.Load && !isContiguous(x, nest.NewLoop(w.out))
	})
}

func (w *winograd) planGradient() {
	data, weights := w.spreadImage(), w.newTiles(w.out)
	tile := w.eachIn(w.twos(), func(offsets []int) *nest.Value {
		r, inside := w.at(offsets)
		return w.masked(r.Value(w.other), inside)
	})
	w.transform(w.slab, w.storesAt(weights, alongEachAxis(tile, w.twos(), w.bases, basis.evaluate)), w.tile, w.out)

	vars := []*index.Var{w.point, w.in, w.out}
	products := w.newBuffer(w.Nest, graph.Float32, vars)
	if w.slab == nil {
		w.multiplyAt(w.inPanels(products), data, w.inPanels(weights), w.in, w.tile)
	} else {
		parts := w.newBuffer(w.Nest, graph.Float32, slices.Concat(w.slab.Task, vars))
		w.multiplyAt(w.inPanels(parts), data, w.inPanels(weights), w.in, w.tile)
		w.plan(&nest.Nest{Axes: vars, Over: w.slab.Task, Stores: []nest.Store{{Place: products, Value: w.Total(graph.Add, parts)}}})
	}

	result := w.newBuffer(w.Nest, graph.Float32, slices.Concat(w.taps, vars[1:]))
	taps := alongEachAxis(w.eachPoint(products), w.sides, w.bases, func(b basis, m line) line { return b.gather(b.scaled(m), len(m)-1) })
	var stores []nest.Store
	for i, offsets := range corners(w.kernel) {
		at := slices.Clone(result.At)
		for axis, offset := range offsets {
			at[axis] = index.Const(offset)
		}
		stores = append(stores, nest.Store{Place: w.Load(result.Buffer, at), Value: taps[i]})
	}
	w.transform(nil, stores, w.in, w.out)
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
	data := w.newTiles(w.in)
	tile := w.eachIn(w.sides, func(offsets []int) *nest.Value {
		vars, starts := w.start()
		for i, position := range w.positions {
			vars[position], vars[w.taps[i]] = starts[i].Plus(offsets[i]).Min(position.Size.Plus(w.kernel[i]-2)), index.Const(0)
		}
		return (&nest.Rewriter{Table: w.Table, Vars: vars}).Value(w.image)
	})
	w.transform(w.slab, w.storesAt(data, alongEachAxis(tile, w.sides, w.bases, basis.spread)), w.tile, w.in)
	return data
}

// number is that of the current tile among all. The last slab may go past the end.
func (w *winograd) number() index.Expr { return nest.Flat(append(w.slab.Vars(), w.tile)) }

// start returns the batch of the current tile, and its first positions.
func (w *winograd) start() (vars map[*index.Var]index.Expr, starts []index.Expr) {
	vars = map[*index.Var]index.Expr{}
	for i, digit := range w.number().Min(size.Product(w.tiles).Plus(-1)).Digits(w.tiles) {
		if i < len(w.batch) {
			vars[w.batch[i]] = digit
		} else {
			starts = append(starts, digit.Times(2))
		}
	}
	return vars, starts
}

// at returns a rewriter to one position of the current tile, and whether there is such a position, or nil if there always is.
func (w *winograd) at(offsets []int) (r *nest.Rewriter, inside *nest.Value) {
	vars, at := w.start()
	for i, position := range w.positions {
		at[i] = at[i].Plus(offsets[i])
		vars[position] = at[i].Min(position.Size.Plus(-1))
	}
	return &nest.Rewriter{Table: w.Table, Vars: vars}, w.Inside(append(at, w.number()), append(nest.Sizes(w.positions), size.Product(w.tiles)))
}

func (w *winograd) twos() []int { return slices.Repeat([]int{2}, len(w.taps)) }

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
	return w.With(w.out, nest.Flat([]*index.Var{w.panel, w.lane})).Value(load)
}
