package schedule

import (
	"testing"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

func input(dtype graph.DType, shape ...int) *graph.Node {
	return &graph.Node{Op: graph.Input, DType: dtype, Shape: shape, Device: "cpu"}
}

// sumOf adds up so many inputs.
func sumOf(count int) *graph.Node {
	sum := input(graph.Float32, 8)
	for range count - 1 {
		sum = sum.Add(input(graph.Float32, 8))
	}
	return sum
}

func TestEachRuleStoresItsNodeAndNoOther(t *testing.T) {
	x, matrix := input(graph.Float32, 8), input(graph.Float32, 64, 64)
	alone := func(n *graph.Node) *graph.Node { return n.Unary(graph.Neg) }
	twice := func(n *graph.Node) *graph.Node { return n.Unary(graph.Neg).Add(n.Unary(graph.Abs)) }
	broadcast := func(n *graph.Node) *graph.Node { return n.Expand([]int{4, 8}) }
	asWeight := func(n *graph.Node) *graph.Node { return input(graph.Float32, 4, 64).Linear(n) }
	quantised := func(n *graph.Node) *graph.Node {
		q := graph.Quantization(0)
		weight := input(graph.Uint8, 4, 64/q.Values(), q.Bytes()).Dequantize(q)
		return n.Reduce(graph.Add, []int{1}).Reshape([]int{1, 64}).Linear(weight).InIntegers(false, false)
	}
	tested := map[reason]bool{}
	for _, c := range []struct {
		node *graph.Node
		user func(*graph.Node) *graph.Node
		want reason
	}{
		{alone(x), func(n *graph.Node) *graph.Node { return n }, isOutput},
		{alone(x), func(n *graph.Node) *graph.Node { return n.Transfer("cpu:1", graph.Layout{}) }, isWhole},
		{alone(input(graph.Float32, 4, 64)), func(n *graph.Node) *graph.Node { return n.Linear(matrix) }, isPlain},
		{alone(input(graph.Float32, 1, 64)), func(n *graph.Node) *graph.Node { return n.Add(n).Sub(x.Slice(0, 0, 1, 1).Expand(n.Shape)) }, ""},
		{sumOf(6).Less(sumOf(6)), func(n *graph.Node) *graph.Node { return n.Where(sumOf(12), sumOf(12)) }, isOneTooMany},
		{x.Scan(graph.Add, 0), alone, "no expression of its sources"},
		{matrix.Reduce(graph.Add, []int{1}), alone, "a reduction with a loop of its own"},
		{x.Reduce(graph.Add, []int{0}), alone, ""},
		{alone(matrix), asWeight, "a factor that is no wider than what it is made of"},
		{input(graph.Float16, 64, 64).Cast(graph.Float32), asWeight, ""},
		{matrix.Unary(graph.Exp), quantised, "a costly term of a sum that may have no vectors"},
		{alone(matrix), quantised, ""},
		{sumOf(maxReads + 1), alone, "too long an expression"},
		{sumOf(maxReads), alone, ""},
		{alone(x), broadcast, "work on an array, or costly work, that is broadcast"},
		{alone(graph.NewIota(graph.Float32, 8, "cpu")), broadcast, ""},
		{x.Unary(graph.Exp), twice, "work that several users would do again"},
		{alone(x), twice, ""},
	} {
		outputs := []*graph.Node{c.user(c.node)}
		if got := chooseStored(graph.Sorted(outputs), outputs, func(string) ir.Target { return ir.Target{} })[c.node].stored; got != c.want {
			t.Errorf("a node is stored as %q, not as %q, in\n%s", got, c.want, graph.Listing(outputs))
		}
		tested[c.want] = true
	}
	for _, rule := range rules {
		if !tested[rule.reason] {
			t.Errorf("the rule for %s has no case", rule.reason)
		}
	}
}
