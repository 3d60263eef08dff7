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

const (
	minPositions   = 16   // queries and keys. Fewer queries, as in decoding, would leave a stream's rows empty and its tasks few
	streamedLanes  = 8    // a head's size is a multiple of this, so that its halves make whole vectors
	maxWidth       = 128  // the most columns in a step
	wantedWarps    = 1024 // to fill a GPU
	spareRegisters = 32   // that a stream's thread needs for addresses
)

// CanStream reports whether a target can do attention and its gradients without storing the scores.
func CanStream(a graph.Attention, target ir.Target) bool {
	last := len(a.Query.Shape) - 1
	if target.Warp < 8 || a.Query.DType != graph.Float32 || a.Query.Size() == 0 || a.Value.Size() == 0 {
		return false
	}
	for _, x := range []*graph.Node{a.Query, a.Value} {
		positions, depth := x.Sizes()[last-1], x.Sizes()[last]
		if positions.Typical() < minPositions || positions.Most() > 1<<29 || depth.IsOpen() || !depth.IsMultipleOf(streamedLanes) {
			return false
		}
	}
	both, p := []int{a.Query.Shape[last], a.Value.Shape[last]}, planner{target: target}
	masks := int(graph.BoolBits(a.Mask != nil || a.Dropout != nil))
	fits := func(inners, sums []int) bool {
		return p.shapeStream(streamWork{dtype: a.Precision, inners: inners, sums: sums, tiles: both, masks: masks, batch: 1, rows: 1, columns: 1}) != nil
	}
	return fits(both[:1], both[1:]) && fits(both, both[:1]) // the output is like the gradient of the values, and that of the queries like that of the keys
}

// A streamWork is what the shape of a stream's tile depends on.
type streamWork struct {
	dtype                graph.DType
	inners, sums, tiles  []int // the depths of the inner products, of the weighted sums, and of the columns' factors
	masks                int   // 1 if a mask or a dropout has a number for each pair, and otherwise 0
	batch, rows, columns int
	causal               bool
}

// planStream plans a Streaming nest. If the sums of its stores do not fit a thread's registers together, each gets a kernel.
func (p planner) planStream(n *nest.Nest) bool {
	if n.Kind != nest.Streaming {
		return false
	}
	s := n.Stream
	p.alignFactors(n)
	ofRows, _ := n.StreamedFactors()
	lead := n.Axes[:slices.Index(n.Axes, s.Row)]
	for _, place := range n.Places() {
		if place.Buffer.Strides == nil && s.Depth(place) == nil {
			place.Buffer.RowMajor()
		}
	}
	newView(n).layOut(append(ordered(append(slices.Clone(lead), s.Row), loadsOf(ofRows[0])...), s.Depths...))

	tile := p.shapeStream(workOfStream(n, nest.Typical(lead)))
	if tile == nil {
		for _, store := range n.Stores {
			part := *n
			part.Stores = []nest.Store{store}
			p.addStream(&part, lead, p.shapeStream(workOfStream(&part, nest.Typical(lead))))
		}
		return true
	}
	p.addStream(n, lead, tile)
	return true
}

func (p planner) addStream(n *nest.Nest, lead []*index.Var, tile *loop.StreamTile) {
	t := loop.New(p.Table, n)
	tiles := t.Tile(n.Stream.Row, tile.Height())
	t.Stream(tiles, *tile)
	t.Parallelize(tile.Warps*p.target.Warp, append(slices.Clone(lead), tiles)...)
	t.Name = nameOf("attention_gradient", n)
	if n.Stream.Peak != nil {
		t.Name = nameOf("attention", n)
	}
	p.add(t)
}

// alignFactors makes a copy of each factor that cannot be read in aligned vectors along its depth.
func (p planner) alignFactors(n *nest.Nest) {
	ofRows, ofColumns := n.StreamedFactors()
	for _, factor := range slices.Concat(ofRows, ofColumns) {
		load, depth := loadsOf(factor)[0], n.Stream.Depth(factor)
		_, offset := load.Address().Add(depth.Expr().Times(-1)).Div(p.target.VectorBytes / load.DType.Size())
		if len(load.Args) == 0 && hasStride(load.Address(), newStrip(depth), 1) && offset.Equal(index.Const(0)) {
			continue
		}
		vars := append(ordered(without(load.Deps, n.Stream.Depths), load), depth)
		aligned := p.NewArray(load.DType, n.Device(), vars)
		p.plan(&nest.Nest{Axes: vars, Stores: []nest.Store{{Place: aligned, Value: load}}})
		n.Rewrite(p.Replacing(load, aligned))
	}
}

func workOfStream(n *nest.Nest, batch int) streamWork {
	s := n.Stream
	_, ofColumns := n.StreamedFactors()
	w := streamWork{
		dtype: loadsOf(ofColumns[0])[0].DType, batch: batch, rows: s.Row.Size.Typical(), columns: s.Column.Size.Typical(),
		causal: s.Start.Mentions(s.Row) || s.End.Mentions(s.Row),
	}
	if slices.ContainsFunc(n.Loads(), func(load *nest.Value) bool { return load.Mentions(s.Row) && load.Mentions(s.Column) }) {
		w.masks = 1
	}
	for _, inner := range n.Values(nest.Inner) {
		w.inners = append(w.inners, nest.Typical(inner.Over))
	}
	for _, sum := range n.WeightedSums() {
		w.sums = append(w.sums, sum.Depth.Size.Fixed())
	}
	for _, factor := range ofColumns {
		w.tiles = append(w.tiles, s.Depth(factor).Size.Fixed())
	}
	return w
}

// shapeStream returns the tile that should take least time, or nil if none fits.
func (p planner) shapeStream(w streamWork) (best *loop.StreamTile) {
	t := streamLayouts(p.target, w.dtype, slices.Min(w.tiles))
	least, weigh := math.Inf(1), p.search.Weigher()
	for t.Warps = 1; t.Warps <= min(8, p.target.Threads/p.target.Warp); t.Warps *= 2 {
		for t.Each = 1; t.Each*rowsOfThread(t.Scores.C) <= 8; t.Each *= 2 {
			for t.Width = max(t.Scores.Columns, t.Sums.Words*t.PerWord(), 8); t.Width <= maxWidth; t.Width *= 2 {
				for variant := range 4 {
					t.Stages, t.Holds = 1+variant%2, variant >= 2
					if time := weigh(w.time(&t, p.target)); time < least {
						least, best = time, new(t)
					}
				}
			}
		}
	}
	return best
}

// time estimates how long a tile takes, in cycles of all a GPU's cores together. It is infinite if the tile does not fit.
func (w streamWork) time(t *loop.StreamTile, target ir.Target) float64 {
	total := func(depths []int) (sum int) {
		for _, depth := range depths {
			sum += t.Padded(depth)
		}
		return sum
	}
	inners, sums, rows, threads := total(w.inners), total(w.sums), t.Each*t.Scores.Rows, t.Warps*target.Warp
	stage, terms := t.Width*total(w.tiles)/t.PerWord(), t.Scores.Words*t.PerWord()
	ownWords := t.Each * inners / terms * t.Scores.A.Values()

	// These count words: that a thread keeps, that a group shares, and that a thread reads from there in a step.
	registers := rows*(sums+t.Width*(len(w.inners)+w.masks))/target.Warp + 4*(t.Scores.A.Values()+t.Scores.B.Values())
	registers += 3 * t.Each * rowsOfThread(t.Scores.C) // each row's peak, mass and end
	shared := t.Stages * stage
	reads := t.Width * (inners*t.Scores.B.Values()/t.Scores.Columns + sums*t.Sums.B.Values()/t.Sums.Columns) / terms
	if t.Holds {
		registers += ownWords
	} else {
		shared, reads = shared+t.Height()*inners/t.PerWord(), reads+ownWords
	}
	if t.Exchanges {
		shared += len(w.sums) * t.Height() * t.Width
		reads += len(w.sums) * t.Each * t.Width / t.Sums.Words * t.Sums.A.Values()
	}
	if !target.AsyncCopies && t.Stages == 2 {
		registers += stage / threads
	}
	if registers > target.Registers*3/2 || 4*shared > target.SharedBytes || t.Holds && t.Unit == nil {
		return math.Inf(1)
	}

	perCycle := 128 // multiply-adds
	if t.Unit != nil {
		perCycle = 512 * t.PerWord()
	}
	step := float64(rows*t.Width*(inners+sums)/perCycle + reads + stage/16/t.Warps + rows*sums/target.Warp/4 + 48)
	steps := ceilDiv(w.columns, t.Width)
	if w.causal {
		steps = ceilDiv(max(2*w.columns-w.rows, w.columns)+t.Height(), 2*t.Width)
	}
	// A core hides a warp's waits behind the other warps that it has room for, and a barrier behind the other groups.
	groups := max(1, min(target.SharedBytes/(4*shared), 512*target.Registers/(threads*(registers+spareRegisters))))
	waits := float64(3-t.Stages) * (4/float64(groups*t.Warps) + 0.25/float64(groups))
	return float64(max(w.batch*ceilDiv(w.rows, t.Height())*t.Warps, wantedWarps)*steps) * step * (1 + waits)
}
