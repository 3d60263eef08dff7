package compiler_test

import (
	"flag"
	"math"
	"slices"
	"strconv"
	"testing"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/graph/reference"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/testenv"
	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
	"pgregory.net/rapid"
)

var graphs = flag.Int("graphs", 30, "how many random graphs to try on each back end")

// checkGraph compares the ends of a random graph, computed together, with the reference. It returns all the nodes.
func checkGraph(t interface {
	Fatal(...any)
	Fatalf(string, ...any)
}, seed uint64, length int, device string) (used []*graph.Node) {
	g := newGenerator(seed, device, false)
	g.grow(length)
	outputs := []*graph.Node{choose(g, g.nodes...)}
	for _, n := range slices.Backward(g.nodes) {
		if !slices.Contains(graph.Sorted(outputs), n) {
			outputs = append(outputs, n)
		}
	}
	used, listing := graph.Sorted(outputs), graph.Listing(outputs)
	for i, got := range compute(t, outputs...) {
		n, tolerance := outputs[i], 0.0
		if g.inexact[n] {
			tolerance = 0.02
		}
		for j, want := range g.values[n] {
			if !agree(n.DType, got[j], want, tolerance) {
				t.Fatalf("seed %d: element %d of output %d is %v, not %v, in\n%s", seed, j, i, n.DType.Float(got[j]), n.DType.Float(want), listing)
			}
		}
	}
	return used
}

func TestRandomGraphsAgreeWithTheReference(t *testing.T) {
	devices.Each(t, func(t *testing.T) {
		used := map[graph.Op]bool{}
		for seed := range *graphs {
			for _, n := range checkGraph(t, uint64(seed), 30, device.Default()) {
				used[n.Op] = true
			}
		}
		for op := graph.Const; op < graph.Param; op++ {
			if !used[op] && !op.IsMark() && op != graph.Collective && op != graph.Host && op != graph.IntegerProduct { // these take several processes or a routine, or only the compiler makes them
				t.Errorf("no graph has %v", op)
			}
		}
	})
}

func TestRandomGraphsOnGPUs(t *testing.T) {
	devices.EachGPU(t, func(t *testing.T) {
		for _, seed := range devices.Sample(1, *graphs) {
			t.Run(strconv.Itoa(seed), func(t *testing.T) { checkGraph(t, uint64(seed), 30, device.Default()) })
		}
	})
}

func TestRandomGraphsOnEveryTarget(t *testing.T) {
	for name := range targets {
		t.Run(name, func(t *testing.T) {
			testenv.Property(t, func(t *rapid.T) {
				checkGraph(t, rapid.Uint64().Draw(t, "seed"), rapid.IntRange(1, 20).Draw(t, "length"), name)
			})
		})
	}
}

// Each input is moved a little in a random direction, which tests its whole gradient at once.
func TestGradientsAgreeWithFiniteDifferences(t *testing.T) {
	devices.Each(t, func(t *testing.T) {
		compared := 0
		for seed := range *graphs {
			g := newGenerator(uint64(seed), device.Default(), true)
			g.grow(12)
			y := g.nodes[0].Like(0).Reduce(graph.Add, graph.Axes(len(g.nodes[0].Shape))).Reshape(nil)
			for _, n := range g.nodes {
				y = y.Add(n.Mul(g.data(n.DType, n.Shape, g.NormFloat64)).Reduce(graph.Add, graph.Axes(len(n.Shape))).Reshape(nil))
			}
			leaves, grads := graph.Gradients(y, y.Like(1), func(n *graph.Node) bool { return slices.Contains(g.leaves, n) })
			directions, slopes := make([][]float64, len(leaves)), make([]float64, len(leaves))
			for i, leaf := range leaves {
				for range leaf.Size() {
					directions[i] = append(directions[i], g.NormFloat64())
				}
				slopes[i] = g.slope(y, leaf.Src[0], directions[i])
			}
			listing := graph.Listing([]*graph.Node{y})
			for i, grad := range compute(t, grads...) {
				slope := 0.0
				for j, bits := range grad {
					slope += math.Float64frombits(bits) * directions[i][j]
				}
				if math.IsNaN(slopes[i]) {
					continue
				}
				if compared++; !(math.Abs(slope-slopes[i]) <= 1e-4*(1+math.Abs(slope))) {
					t.Fatalf("seed %d: the gradient of input %d gives a slope of %v, not %v, in\n%s", seed, i, slope, slopes[i], listing)
				}
			}
		}
		if compared < 2**graphs {
			t.Errorf("only %d gradients were compared", compared)
		}
	})
}

// slope returns the derivative of y as x moves in a direction, or NaN at a kink.
func (g *generator) slope(y, x *graph.Node, direction []float64) float64 {
	at := func(distance float64) float64 {
		values := reference.Values{}
		values[x] = slices.Clone(g.values.Of(x))
		for i, bits := range values[x] {
			values[x][i] = math.Float64bits(math.Float64frombits(bits) + distance*direction[i])
		}
		return math.Float64frombits(values.Of(y)[0])
	}
	const h = 1e-6
	before, after := (at(0)-at(-h))/h, (at(h)-at(0))/h
	if math.Abs(before-after) > 1e-2*(1+math.Abs(after)) {
		return math.NaN()
	}
	return (before + after) / 2
}
