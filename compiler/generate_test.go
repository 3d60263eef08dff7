package compiler_test

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/graph/reference"
	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
)

// A generator grows a random graph. Its data are small whole numbers, so most results are exact
// whatever the order of a sum. One that is not is marked, and kept from ops that would magnify its error.
type generator struct {
	*rand.Rand
	device  string
	smooth  bool // for finite differences: Float64 alone, with no ties
	values  reference.Values
	inexact map[*graph.Node]bool
	nodes   []*graph.Node
	leaves  []*graph.Node
}

func newGenerator(seed uint64, device string, smooth bool) *generator {
	return &generator{Rand: rand.New(rand.NewPCG(seed, 0)), device: device, smooth: smooth, values: reference.Values{}, inexact: map[*graph.Node]bool{}}
}

func choose[T any](g *generator, options ...T) T { return options[g.IntN(len(options))] }

func (g *generator) size() int {
	if g.smooth {
		return choose(g, 1, 2, 3, 4, 5, 7)
	}
	return choose(g, 1, 2, 3, 4, 5, 6, 7, 12, 13, 16, 17, 19, 32, 33, 67)
}

func (g *generator) dtype() graph.DType {
	switch {
	case g.smooth:
		return graph.Float64
	case g.IntN(2) == 0:
		return graph.Float32
	}
	return min(graph.DType(g.IntN(int(graph.Float64)+1)), widestFloat())
}

func widestFloat() graph.DType {
	if devices.HasFloat64() {
		return graph.Float64
	}
	return graph.Float32
}

func (g *generator) data(dtype graph.DType, shape []int, element func() float64) *graph.Node {
	bits := make([]uint64, graph.Count(shape))
	for i := range bits {
		bits[i] = dtype.FromFloat(element())
	}
	return reference.Data(dtype, shape, g.device, bits).Place(g.device, g.layout(shape))
}

func (g *generator) leaf(dtype graph.DType, shape []int) *graph.Node {
	if g.smooth {
		g.leaves = append(g.leaves, g.data(dtype, shape, g.NormFloat64).Leaf(nil, 0))
		return g.leaves[len(g.leaves)-1]
	}
	return g.data(dtype, shape, func() float64 { return float64(g.IntN(7) - 3) })
}

// partner returns a node with the shape of x and the given type: an earlier one, a new one, or one that is broadcast.
func (g *generator) partner(x *graph.Node, dtype graph.DType) *graph.Node {
	for _, i := range g.Perm(len(g.nodes)) {
		if n := g.nodes[i]; n.DType == dtype && n.Size() == x.Size() && g.IntN(3) > 0 {
			return n.Reshape(x.Shape)
		}
	}
	shape := slices.Clone(x.Shape)
	switch g.IntN(6) {
	case 0:
		return graph.NewConst(dtype, shape, g.device, dtype.FromInt(int64(g.IntN(3)+1)))
	case 1:
		return graph.NewScalar(dtype, shape, g.device, dtype.FromInt(int64(g.IntN(3)+1)))
	case 2, 3:
		for axis := range shape {
			shape[axis] = choose(g, 1, shape[axis])
		}
	}
	return g.leaf(dtype, shape).Expand(x.Shape)
}

// positions returns indices along an axis of x, a few of them out of range.
func (g *generator) positions(x *graph.Node, axis int) *graph.Node {
	shape := graph.Resized(x.Shape, axis, g.size())
	own := slices.Clone(shape)
	for i := range own {
		own[i] = choose(g, 1, own[i], own[i])
	}
	return g.data(choose(g, graph.Int64, graph.Int32), own, func() float64 { return float64(g.IntN(x.Shape[axis]+2) - 1) }).Expand(shape)
}

func (g *generator) fn() graph.Op {
	return choose(g, graph.Add, graph.Add, graph.Add, graph.Max, graph.Min, graph.Mul)
}

// apply returns a random op of x, or nil.
func (g *generator) apply(x *graph.Node) *graph.Node {
	if len(x.Shape) == 0 || x.Size() == 0 {
		return x.Reshape([]int{1, x.Size()}).Pad(1, 1, 2, 0)
	}
	axis := g.IntN(len(x.Shape))
	size := x.Shape[axis]
	switch g.IntN(30) {
	case 0, 1:
		return g.unary(x)
	case 2, 3, 4:
		return g.binary(x)
	case 5:
		return g.partner(x, x.DType).Binary(choose(g, graph.Less, graph.LessEq, graph.Equal), x).Where(x, g.partner(x, x.DType))
	case 6:
		if to := g.dtype(); to.Size() == x.DType.Size() && to != graph.Bool && x.DType.IsInt() {
			return x.Bitcast(to)
		}
		return x.Cast(g.dtype())
	case 7:
		return x.Reshape(g.factors(x.Size()))
	case 8:
		return x.Permute(g.Perm(len(x.Shape)))
	case 9:
		return x.Expand(slices.Concat([]int{g.size()}, x.Shape))
	case 10:
		step := choose(g, 1, 1, 2, 3)
		start := g.IntN(size)
		return choose(g, x, x.Flip(axis)).Slice(axis, start, g.IntN((size-start+step-1)/step+1), step)
	case 11:
		return x.Pad(axis, g.IntN(4)-1, g.IntN(3), x.DType.FromInt(int64(g.IntN(2))))
	case 12:
		dilation := 1 + g.IntN(2)
		return x.Window(axis, 1+g.IntN(min((size-1)/dilation+1, 4)), 1+g.IntN(3), dilation)
	case 13:
		return x.Gather(axis, g.positions(x, axis))
	case 14:
		fn, index := choose(g, g.fn(), graph.Replace), g.positions(x, axis)
		if fn == graph.Replace && g.smooth {
			index = index.Slice(axis, 0, 1, 1) // as in PyTorch, a value that a later one overwrites still gets a gradient
		}
		return x.Scatter(fn, axis, index, g.partner(index, x.DType))
	case 15:
		return graph.Join(axis, x, g.leaf(x.DType, graph.Resized(x.Shape, axis, g.size()-1)), g.partner(x, x.DType))
	case 16, 17:
		return x.Reduce(g.fn(), g.Perm(len(x.Shape))[:1+g.IntN(len(x.Shape))])
	case 18: // as in a softmax
		return x.Binary(choose(g, graph.Sub, graph.Mul), x.Reduce(g.fn(), []int{choose(g, axis, len(x.Shape)-1)}).Expand(x.Shape))
	case 19:
		return x.Scan(g.fn(), axis)
	case 20:
		return x.Gather(len(x.Shape)-1, x.ArgSort(g.IntN(2) == 0))
	case 23: // as with a cache that is partly full
		fn, last := g.fn(), len(x.Shape)-1
		terms := g.before(x, axis).Where(x, graph.NewConst(x.DType, x.Shape, g.device, fn.Identity(x.DType)))
		total := choose(g, x, terms).Reduce(fn, []int{axis})
		return choose(g, total, g.before(total, last).Where(total, g.partner(total, x.DType)))
	case 21, 22:
		return g.contract(x)
	case 24, 25, 26, 27:
		return g.composite(x)
	}
	return choose(g,
		x.Add(graph.NewIota(x.DType, x.Size(), g.device).Reshape(x.Shape)),
		x.Add(graph.NewScalar(graph.Uint64, nil, g.device, g.Uint64()).Random(choose(g, graph.Uint32, graph.Uint64), x.Size()).
			Reshape(x.Shape).Cast(graph.Uint8).Cast(x.DType)),
		g.travel(x))
}

// before returns whether each position of x along an axis comes before some length, which may be out of range.
func (g *generator) before(x *graph.Node, axis int) *graph.Node {
	size := x.Shape[axis]
	position := graph.NewIota(graph.Int32, size, g.device).Reshape(graph.Resized(slices.Repeat([]int{1}, len(x.Shape)), axis, size))
	lengths := g.data(graph.Int32, choose(g, nil, graph.Resized(x.Shape, axis, 1)), func() float64 { return float64(g.IntN(size+3) - 1) })
	return position.Expand(x.Shape).Binary(choose(g, graph.Less, graph.LessEq), lengths.Expand(x.Shape))
}

// travel copies x to another device and back. Without a history, it would just be made anew there.
func (g *generator) travel(x *graph.Node) *graph.Node {
	if !x.Tracked {
		x = x.Leaf(nil, 0)
	}
	return x.To(g.elsewhere()).Place(g.device, g.layout(x.Shape))
}

func (g *generator) unary(x *graph.Node) *graph.Node {
	op := graph.Neg + graph.Op(g.IntN(int(graph.Erf-graph.Neg)+1))
	switch {
	case op > graph.Round && !x.DType.IsFloat():
		return nil
	case op == graph.Sqrt || op == graph.Log || op == graph.Log1p:
		return x.Unary(graph.Abs).Add(x.Like(1)).Unary(op)
	}
	return x.Unary(op)
}

func (g *generator) binary(x *graph.Node) *graph.Node {
	op, y := graph.Add+graph.Op(g.IntN(int(graph.Shr-graph.Add)+1)), g.partner(x, x.DType)
	switch {
	case op >= graph.And && x.DType.IsFloat() && !g.smooth:
		return x.Cast(graph.Int32).Binary(op, y.Cast(graph.Int32)).Cast(x.DType)
	case op >= graph.And && x.DType.IsFloat(), op == graph.Pow && !x.DType.IsFloat():
		return nil
	case op == graph.Pow:
		return x.Mul(x).Add(x.Like(1)).Binary(op, y)
	case (op == graph.Div || op == graph.Rem) && x.DType.IsFloat():
		y = y.Mul(y).Add(y.Like(1))
	}
	return x.Binary(op, y)
}

// contract multiplies x by weights over some of its axes, with some others as a batch.
func (g *generator) contract(x *graph.Node) *graph.Node {
	shape := slices.Concat([]int{g.size()}, x.Shape)
	own, summed := slices.Clone(shape), []int(nil)
	for axis := 1; axis < len(shape); axis++ {
		switch g.IntN(5) {
		case 0, 1:
			summed = append(summed, axis)
		case 2, 3:
			own[axis] = 1
		}
	}
	order := g.Perm(len(own)) // in which the weights are stored
	stored, inverse := make([]int, len(own)), make([]int, len(own))
	for i, axis := range order {
		stored[i], inverse[axis] = own[axis], i
	}
	if graph.Count(shape) > 10*maxSize {
		return nil
	}
	product := x.Expand(shape).Mul(g.leaf(choose(g, x.DType, g.dtype()), stored).Cast(x.DType).Permute(inverse).Expand(shape))
	if len(summed) > 0 && g.IntN(4) == 0 {
		product = g.before(product, summed[0]).Where(product, product.Like(0))
	}
	total := product.Reduce(graph.Add, summed)
	return choose(g, total, total, g.before(total, g.IntN(len(shape))).Where(total, total.Like(1)))
}

func (g *generator) factors(size int) []int {
	var shape []int
	for range g.IntN(4) {
		f := 1 + g.IntN(size)
		for size%f != 0 {
			f--
		}
		shape, size = append(shape, f), size/f
	}
	return append(shape, size)
}

const maxSize = 6000

// grow adds count nodes.
func (g *generator) grow(count int) {
	g.nodes = []*graph.Node{g.leaf(g.dtype(), []int{g.size(), g.size(), choose(g, 1, 2, 3)}[:1+g.IntN(3)])}
	for len(g.nodes) <= count {
		x := choose(g, g.nodes[len(g.nodes)-1], g.nodes[len(g.nodes)-1], choose(g, g.nodes...))
		if n := g.apply(x); n != nil && n != x && n.Size() <= maxSize && len(n.Shape) <= 5 && g.isSound(n) {
			g.nodes = append(g.nodes, n)
		}
	}
}

// isSound reports whether every back end must come close to the reference on n.
func (g *generator) isSound(root *graph.Node) bool {
	for _, n := range graph.Sorted([]*graph.Node{root}) {
		if n.Op == graph.Loop {
			g.inexact[n] = slices.ContainsFunc(n.Src, func(s *graph.Node) bool { return g.inexact[s] || !g.isWhole(s) })
			continue
		}
		whole := true
		for _, bits := range g.values.Of(n) {
			x := n.DType.Float(bits)
			if whole = whole && x == math.Floor(x); n.DType.IsFloat() && !(math.Abs(x) <= 500) {
				return false
			}
		}
		fromInexact := slices.ContainsFunc(n.Src, func(s *graph.Node) bool { return g.inexact[s] })
		jumps := slices.Contains([]graph.Op{graph.Cast, graph.Bitcast, graph.Floor, graph.Round, graph.Rem, graph.Less, graph.LessEq, graph.Equal}, n.Op)
		approximate := graph.Exp <= n.Op && n.Op <= graph.Erf || n.Op == graph.Pow || n.Op == graph.Attend || n.Op == graph.AttendGrad
		reordered := (n.Fn == graph.Add || n.Fn == graph.Mul || n.Op.IsComposite() && n.Op != graph.Result) && n.DType.IsFloat() &&
			(!whole || slices.ContainsFunc(n.Src, func(s *graph.Node) bool { return !g.isWhole(s) }))
		if g.inexact[n] = fromInexact || approximate || reordered; !g.smooth && (fromInexact && jumps || g.inexact[n] && n.DType.IsSmallFloat()) {
			return false
		}
		if (n.Op == graph.Reduce || n.Op == graph.Scan) && n.Fn == graph.Mul && n.DType.IsFloat() && g.mayOverflow(n) {
			return false
		}
	}
	return true
}

// mayOverflow reports whether some of a product's factors together overflow. If another is zero, the order then decides between 0 and NaN.
func (g *generator) mayOverflow(product *graph.Node) bool {
	x := product.Src[0]
	most := x.Unary(graph.Abs).Binary(graph.Max, x.Like(1)).Reduce(graph.Mul, product.Ints)
	return slices.Contains(g.values.Of(most), x.DType.Highest())
}

func (g *generator) isWhole(n *graph.Node) bool {
	return !slices.ContainsFunc(g.values.Of(n), func(bits uint64) bool { return n.DType.Float(bits) != math.Floor(n.DType.Float(bits)) })
}
