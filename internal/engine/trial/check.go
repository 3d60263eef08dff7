package trial

import (
	"fmt"
	"math"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// product multiplies two matrices.
func product(a, b *graph.Node) *graph.Node {
	shape := []int{a.Shape[0], a.Shape[1], b.Shape[1]}
	terms := a.Reshape([]int{shape[0], shape[1], 1}).Expand(shape).Mul(b.Reshape([]int{1, shape[1], shape[2]}).Expand(shape))
	return terms.Reduce(graph.Add, []int{1}).Reshape([]int{shape[0], shape[2]})
}

func softmax(x *graph.Node) *graph.Node {
	e := x.Sub(x.Reduce(graph.Max, []int{1}).Expand(x.Shape)).Unary(graph.Exp)
	return e.Div(e.Reduce(graph.Add, []int{1}).Expand(x.Shape))
}

// sampler has a little of each kind of kernel, and of what drivers tend to get wrong. Most sizes are odd, so that tiles have ragged edges.
func sampler() *problem {
	p := new(problem)
	edges := []float64{math.NaN(), math.Inf(1), math.Inf(-1), 0, 1, -2.5, 0.1, 465, 65520}
	pairs := func(dtype graph.DType) (x, y *graph.Node) {
		return p.input(dtype, func(i int) float64 { return edges[i/len(edges)] }, len(edges)*len(edges)),
			p.input(dtype, func(i int) float64 { return edges[i%len(edges)] }, len(edges)*len(edges))
	}
	x, y := pairs(graph.Float32)
	p.output("arithmetic", x.Sub(y), x.Div(y), x.Binary(graph.Max, y), x.Less(y), x.Equal(y))
	p.output("a function", x.Unary(graph.Exp), x.Unary(graph.Log), x.Unary(graph.Sqrt))
	p.output("a cast", x.Cast(graph.Float16), x.Cast(graph.BFloat16), x.Cast(graph.Int32))
	i, j := pairs(graph.Int64)
	p.output("arithmetic on integers", i.Mul(j), i.Div(j), i.Binary(graph.Min, j), i.Cast(graph.Uint8))
	p.output("random bits", p.input(graph.Uint64, func(int) float64 { return 1 }).Random(graph.Uint32, 103))

	rows := p.data(19, 301)
	p.output("a reduction", p.data(67, 523).Reduce(graph.Add, []int{0, 1}), rows.Reduce(graph.Min, []int{0}))
	p.output("a softmax", softmax(rows).Mul(rows.Like(301)))
	p.output("a scan", rows.Scan(graph.Add, 1))
	p.output("a sort", p.data(3, 37).ArgSort(false))
	places, table := p.input(graph.Int64, func(i int) float64 { return float64(i * i % 19) }, 40, 12), p.data(17, 12)
	p.output("a gather", table.Gather(0, places))
	p.output("a scatter", table.Add(table).Scatter(graph.Add, 0, places, p.data(40, 12)))

	p.output("a product", product(p.data(67, 45), p.data(45, 131)))
	for _, half := range []graph.DType{graph.Float16, graph.BFloat16} {
		factor := func(shape ...int) *graph.Node { return p.data(shape...).Cast(half).Cast(graph.Float32) }
		p.output("a product of "+half.String(), product(factor(48, 64), factor(64, 32)))
	}
	windows := p.data(37, 8).Pad(0, 1, 1, 0).Window(0, 3, 1, 1)
	p.output("a convolution", product(windows.Reshape([]int{37, 24}), p.data(24, 16)))
	return p
}

// tolerance is relative to a value or to 1, whichever is greater. It allows for a device with no fused multiply-add.
const tolerance = 1e-4

// compare passes a GPU that gets the CPU's results.
func compare(gpu, cpu accel.Device) verdict {
	p := sampler()
	wanted, err := p.results(cpu)
	if err != nil {
		return troubled(err)
	}
	results, err := p.results(gpu)
	if err != nil {
		return troubled(err)
	}
	for i, result := range results {
		i %= len(wanted)
		d := p.outputs[i].DType
		for j := range p.outputs[i].Size() {
			got, want := d.Get(result, j), d.Get(wanted[i], j)
			x, y := d.Float(got), d.Float(want)
			near := math.IsNaN(x) && math.IsNaN(y) || !math.IsInf(y, 0) && math.Abs(x-y) <= tolerance*max(1, math.Abs(y))
			if got != want && (!d.IsFloat() || !near) {
				return verdict{Outcome: failed, Reason: fmt.Sprintf("in %s it gets %v where the CPU gets %v%s", p.names[i], x, y, remedy)}
			}
		}
	}
	return verdict{Outcome: passed}
}
