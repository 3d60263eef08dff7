package graph

import (
	"math/rand/v2"
	"testing"
)

func TestANumberingIsAMap(t *testing.T) {
	random, nodes := rand.New(rand.NewPCG(1, 2)), make([]Node, 30_000)
	var m Numbering
	for _, size := range []int{0, 5, 30_000, 40, 3000, 30_000, 1, 9000, 2048, 2049} {
		want := map[*Node]int{}
		for i := range 2 * size {
			n := &nodes[random.IntN(size)]
			if _, had := want[n]; m.Set(n, i-1) == had {
				t.Fatalf("at size %d, Set is wrong about what is new", size)
			}
			want[n] = i - 1
		}
		for i := range nodes {
			expected, has := want[&nodes[i]]
			if got, ok := m.Of(&nodes[i]); got != expected || ok != has {
				t.Fatalf("at size %d, node %d has %d, %v, want %d, %v", size, i, got, ok, expected, has)
			}
		}
		m.Reset()
	}
}
