package pattern

import (
	"slices"
	"testing"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// describe returns the nodes that build makes at some sizes, sources first, with their key and numbers.
func describe(build func(a, b int) *graph.Node, a, b int) (nodes []*graph.Node, key []byte, numbers []int) {
	var visit func(*graph.Node)
	visit = func(n *graph.Node) {
		if slices.Contains(nodes, n) {
			return
		}
		for _, src := range n.Src {
			visit(src)
		}
		if nodes = append(nodes, n); !n.Op.IsElementwise() {
			key, numbers = Describe(n, key, numbers)
		}
	}
	visit(build(a, b))
	return nodes, key, numbers
}

func input(shape ...int) *graph.Node {
	return &graph.Node{Op: graph.Input, DType: graph.Float32, Shape: shape, Device: "cpu"}
}

func TestWhatAPatternServes(t *testing.T) {
	type pairs = [][2]int
	for name, c := range map[string]struct {
		build                    func(a, b int) *graph.Node
		samples, served, refused pairs
		lengths                  int
	}{
		"a product of two lengths": {
			func(a, b int) *graph.Node { return input(a, b, 3).Reshape([]int{a * b, 3}) },
			pairs{{20, 31}, {25, 37}, {23, 41}}, pairs{{16, 128}, {64, 16}}, pairs{{15, 40}, {20, 129}}, 2,
		},
		"lengths that were equal by chance": {
			func(a, b int) *graph.Node { return input(a, b) },
			pairs{{20, 20}, {25, 25}, {23, 23}}, pairs{{30, 30}}, pairs{{30, 31}}, 1,
		},
		"a length that was fixed by chance": {
			func(a, b int) *graph.Node { return input(a, b) },
			pairs{{20, 7}, {25, 7}, {23, 7}}, pairs{{30, 7}}, pairs{{30, 8}}, 1,
		},
		"every second element": {
			func(a, _ int) *graph.Node { return input(a).Slice(0, 0, (a+1)/2, 2) },
			pairs{{20, 0}, {26, 0}, {24, 0}}, pairs{{31, 0}, {32, 0}}, nil, 1,
		},
		"an offset": {
			func(a, _ int) *graph.Node { return input(100).Slice(0, a, 5, 1) },
			pairs{{1, 0}, {2, 0}, {3, 0}}, pairs{{0, 0}, {95, 0}}, nil, 0,
		},
		"a constant that follows a length": {
			func(a, _ int) *graph.Node { x := input(a); return x.Div(x.Like(float64(a))) },
			pairs{{20, 0}, {25, 0}, {23, 0}}, pairs{{40, 0}}, nil, 1,
		},
	} {
		var nodes []*graph.Node
		var key []byte
		var samples [][]int
		for _, s := range c.samples {
			var numbers []int
			nodes, key, numbers = describe(c.build, s[0], s[1])
			samples = append(samples, numbers)
		}
		p := Find(nodes, samples)
		if p == nil || p.LengthCount() != c.lengths {
			t.Errorf("%s: the pattern is %q, want %d lengths", name, p, c.lengths)
			continue
		}
		for _, s := range slices.Concat(c.served, c.refused) {
			_, other, numbers := describe(c.build, s[0], s[1])
			if _, _, ok := p.Bind(numbers); !slices.Equal(key, other) || ok != slices.Contains(c.served, s) {
				t.Errorf("%s: the pattern%v serves %v: %v", name, p, s, ok)
			}
		}
	}
}
