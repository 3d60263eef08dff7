package compiler_test

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/testenv"
)

// layout returns a random layout for a node on the generator's devices.
func (g *generator) layout(shape []int) graph.Layout {
	if len(shape) == 0 || !graph.IsGroup(g.device) || g.IntN(4) == 0 {
		return graph.Layout{}
	}
	axis := g.IntN(len(shape))
	return graph.Split(shape, axis, choose(g, shape[axis], g.factors(max(shape[axis], 1))[0]), g.device)
}

// elsewhere returns a device to travel to: for a group, it may be that group itself, a member, or another group.
func (g *generator) elsewhere() string {
	if !graph.IsGroup(g.device) {
		return "cpu:1"
	}
	return choose(g, g.device, "narrow", "wide:1,narrow")
}

// The devices differ in kind, and are more than some axes are long.
func TestRandomGraphsOverGroups(t *testing.T) {
	members := []string{"narrow", "warps", "wide", "narrow:1", "barriers"}
	split := map[graph.Op]bool{}
	testenv.Property(t, func(t *rapid.T) {
		group := strings.Join(members[:rapid.IntRange(2, len(members)).Draw(t, "devices")], ",")
		checkGraph(t, rapid.Uint64().Draw(t, "seed"), rapid.IntRange(1, 20).Draw(t, "length"), group)
	})
	for seed := range *graphs {
		for _, n := range checkGraph(t, uint64(seed), 30, "narrow,narrow:1,narrow:2") {
			split[n.Op] = split[n.Op] || n.Layout.IsSplit()
		}
	}
	for op := graph.Reshape; op <= graph.Transfer; op++ {
		if !split[op] {
			t.Errorf("no graph has a split %v", op)
		}
	}
}
