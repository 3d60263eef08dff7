package gpu

import (
	"testing"

	"github.com/tinyrepl/tinyrepl/compiler"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

func TestCostFollowsTheWork(t *testing.T) {
	input := func(shape ...int) *graph.Node {
		return &graph.Node{Op: graph.Input, DType: graph.Float32, Shape: shape, Device: "gpu"}
	}
	target := func(string) ir.Target {
		return ir.Target{VectorBytes: 16, Registers: 64, Threads: 256, SharedBytes: 32 << 10}
	}
	expect := func(name string, terms int, output *graph.Node, inputs ...*graph.Node) {
		total := 0.0
		for _, s := range compiler.Compile(compiler.Job{Inputs: inputs, Outputs: []*graph.Node{output}, Target: target}).Steps {
			total += Cost(s.Kernel)
		}
		if each := total / float64(terms); each < 1 || each > 300 {
			t.Errorf("%s costs %.3g instructions a term", name, each)
		}
	}
	for _, shape := range [][]int{{4096, 4096, 4096}, {4093, 5003, 3001}, {1, 4099, 32001}, {24, 1000003, 40}} {
		a, b := input(shape[0], shape[1], 1), input(1, shape[1], shape[2])
		expect("a product", graph.Count(shape), a.Expand(shape).Mul(b.Expand(shape)).Reduce(graph.Add, []int{1}), a, b)
	}
	x := input(10007, 50021)
	for name, y := range map[string]*graph.Node{
		"a sum": x.Reduce(graph.Add, []int{0, 1}), "a sum of columns": x.Reduce(graph.Add, []int{0}), "a scan": x.Scan(graph.Add, 1), "an addition": x.Add(x),
	} {
		expect(name, x.Size(), y, x)
	}
}
