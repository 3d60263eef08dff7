package simplify

import (
	"slices"
	"testing"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/graph/reference"
)

func data(shape ...int) *graph.Node {
	bits := make([]uint64, graph.Count(shape))
	for i := range bits {
		bits[i] = graph.Float32.FromInt(int64(i*i%7 - 3))
	}
	return reference.Data(graph.Float32, shape, "cpu", bits)
}

func TestEachRuleGivesItsOpAndTheSameValues(t *testing.T) {
	x, cube := data(2, 3), []int{4, 2, 3}
	products := x.Expand(cube).Mul(data(4, 1, 3).Expand(cube))
	cases := map[string]map[*graph.Node]graph.Op{
		"an op on no elements": {data(2, 0).Reduce(graph.Max, []int{1}): graph.Const, graph.NewContract(data(2, 1, 0), data(3, 0), []int{2}): graph.Const},
		"a view of a constant": {x.Like(2).Permute([]int{1, 0}): graph.Const},
		"two reshapes, or two broadcasts": {
			x.Reshape([]int{6}).Reshape([]int{2, 3}): graph.Data, x.Expand(cube).Expand([]int{5, 4, 2, 3}): graph.Expand,
		},
		"a pad that adds nothing":       {x.Resize(1, 0, 3): graph.Data, x.Resize(1, -1, 2): graph.Slice},
		"a product with one":            {x.Like(1).Mul(x): graph.Data, x.Div(x.Like(1)): graph.Data},
		"a contraction with a constant": {graph.NewContract(data(4, 1, 3).Like(1), x, []int{2}): graph.Reduce},
		"a sum of products": {
			products.Reduce(graph.Add, []int{2}): graph.Contract, products.Masked(products.Less(products.Like(1)), 0).Reduce(graph.Add, []int{2}): graph.Contract,
		},
	}
	for _, rule := range rules {
		if cases[rule.name] == nil {
			t.Errorf("the rule for %s has no case", rule.name)
		}
		for n, want := range cases[rule.name] {
			got, values := rule.apply(n, n.Src[0]), reference.Values{}
			if got == nil || got.Op != want || !slices.Equal(got.Shape, n.Shape) || !slices.Equal(values.Of(got), values.Of(n)) {
				t.Errorf("%s: want %v with the values of\n%s", rule.name, want, graph.Listing([]*graph.Node{n}))
			}
		}
	}
}
