package checkup

import (
	"math"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// ofEachType returns checks that put every type through the primitives that take it.
func ofEachType() (list []check) {
	add := func(name string, d graph.DType, tolerance float64, nodes func(graph.DType) []*graph.Node) {
		list = append(list, check{name: name, tolerance: tolerance, hasFloat64: d == graph.Float64, compute: func() (results tensors) {
			for _, n := range nodes(d) {
				results = append(results, (*tensor.Tensor)(handle.New(n)))
			}
			return results
		}})
	}
	for d := graph.Bool; d <= graph.Float64; d++ {
		add(d.String(), d, 0, func(d graph.DType) []*graph.Node { return append(arithmetic(d), rearrangements(d)...) })
	}
	// A small float goes through these as a float32.
	add("functions of float32", graph.Float32, 1e-5, functions)
	add("functions of float64", graph.Float64, 1e-13, functions)
	return list
}

const side = 28 // how many edges a type has

// square returns a square of elements, given the bits of each by its row-major number.
func square(d graph.DType, bits func(i int) uint64) *graph.Node {
	return graph.NewData(d, []int{side, side}, device.Default(), func(data []byte) error {
		for i := range side * side {
			d.Put(data, i, bits(i))
		}
		return nil
	})
}

// edges returns two squares that between them have every pair of a type's awkward values. None is subnormal in float32.
func edges(d graph.DType) (x, y *graph.Node) {
	values := []uint64{d.Lowest(), d.Highest(), d.FromFloat(math.NaN()), d.FromInt(0x123456789abcdef)}
	for _, v := range []float64{0, 0x1p-20, 0.1, 0.5, 1, 2.5, 3, 31, 32, 64, 465, 65520} {
		values = append(values, d.FromFloat(v), d.FromFloat(-v))
	}
	return square(d, func(i int) uint64 { return values[i/side] }), square(d, func(i int) uint64 { return values[i%side] })
}

func apply(op graph.Op, x, y *graph.Node) *graph.Node {
	if op < graph.Add {
		return x.Unary(op)
	}
	return x.Binary(op, y)
}

// isFunction reports whether the last bits of an op on floats may differ from one device to another.
func isFunction(op graph.Op) bool {
	return graph.Sqrt <= op && op <= graph.Erf || op == graph.Pow || op == graph.Div
}

// arithmetic returns the exact elementwise ops of a type, and its casts to and from each type before it.
func arithmetic(d graph.DType) (nodes []*graph.Node) {
	x, y := edges(d)
	for op := graph.Neg; op < graph.Where; op++ {
		if ofIntegers := graph.And <= op && op <= graph.Shr || op == graph.Div; ofIntegers && !d.IsFloat() || !ofIntegers && !isFunction(op) {
			nodes = append(nodes, apply(op, x, y))
		}
	}
	for other := range d {
		from, _ := edges(other)
		if nodes = append(nodes, x.Cast(other), x.Less(y).Where(from.Cast(d), y)); other.Size() == d.Size() && other.IsInt() {
			nodes = append(nodes, x.Equal(x).Where(x, x.Like(0)).Bitcast(other)) // a device may change the bits of NaN
		}
	}
	return nodes
}

// rearrangements returns the ops that move or combine a type's elements.
func rearrangements(d graph.DType) []*graph.Node {
	x, _ := edges(d)
	// Sums and products of these are exact in any order.
	small := square(d, func(i int) uint64 { return d.FromInt([]int64{1, -1, 2, 1, 1}[i*i/7%5]) })
	places := square(graph.Int64, func(i int) uint64 { return uint64(i * i % 31) }) // some are out of range
	windows := x.Permute([]int{1, 0}).Flip(1).Pad(1, 1, 2, d.Highest()).Window(1, 2, 2, 1).Reshape([]int{side, side + 2})
	nodes := []*graph.Node{
		graph.Join(1, windows, x.Gather(0, places)), x.Scatter(graph.Replace, 0, places, small),
		small.Scan(graph.Add, 1), x.Reshape([]int{2, side * side / 2}).Permute([]int{1, 0}).ArgSort(false),
	}
	for _, fn := range []graph.Op{graph.Add, graph.Mul, graph.Max, graph.Min} {
		nodes = append(nodes, small.Reduce(fn, []int{1}))
	}
	return nodes
}

func functions(d graph.DType) (nodes []*graph.Node) {
	x, y := edges(d)
	moderate := square(d, func(i int) uint64 { return d.FromFloat(float64(i)/37 - 10) })
	x = x.Less(x.Like(-1e6)).Binary(graph.Or, x.Like(1e6).Less(x)).Where(moderate, x) // a huge angle is reduced less exactly without float64
	for op := graph.Neg; op < graph.Where; op++ {
		if isFunction(op) {
			nodes = append(nodes, apply(op, x, y))
		}
	}
	return nodes
}
