package compiler_test

import (
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/graph/reference"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	"github.com/tinyrepl/tinyrepl/internal/engine/plan"
	"github.com/tinyrepl/tinyrepl/internal/quant"
	"github.com/tinyrepl/tinyrepl/internal/testenv"
	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
	"github.com/tinyrepl/tinyrepl/tensor"
	"pgregory.net/rapid"
)

// onEveryTarget checks random graphs, whose values must be exact, on each of the made-up targets and on the real back ends.
func onEveryTarget(t *testing.T, build func(g *generator) []*graph.Node) {
	check := func(t interface {
		Fatal(...any)
		Fatalf(string, ...any)
	}, seed uint64, device string) {
		g := newGenerator(seed, device, false)
		outputs := build(g)
		listing := graph.Listing(outputs)
		for _, n := range outputs {
			g.values.Of(n)
		}
		for i, got := range compute(t, outputs...) {
			if n := outputs[i]; !slices.EqualFunc(got, g.values[n], func(x, y uint64) bool { return agree(n.DType, x, y, 0) }) {
				t.Fatalf("seed %d: output %d is wrong in\n%s", seed, i, listing)
			}
		}
	}
	t.Run("made up", func(t *testing.T) {
		testenv.Property(t, func(t *rapid.T) {
			check(t, rapid.Uint64().Draw(t, "seed"), rapid.SampledFrom(slices.Sorted(maps.Keys(targets))).Draw(t, "target"))
		})
	})
	devices.Each(t, func(t *testing.T) {
		for seed := range *graphs / 5 {
			check(t, uint64(seed), device.Default())
		}
	})
	devices.EachGPU(t, func(t *testing.T) {
		for _, seed := range devices.Sample(1, *graphs/5) {
			check(t, uint64(seed), device.Default())
		}
	})
}

// inBlocks reduces rows whose terms come in blocks of groups, with fields of bytes for codes and a scale for each block and each group.
func (g *generator) inBlocks() []*graph.Node {
	shape := []int{choose(g, 1, 3, 17), choose(g, 1, 2, 5, 19), choose(g, 1, 2, 3, 8), choose(g, 4, 16, 24, 32, 48)}
	bytes := g.data(graph.Uint8, graph.Resized(shape, 2, 1), func() float64 { return float64(g.IntN(256)) })
	codes := choose(g, bytes, bytes.Bitcast(graph.Int8)).Expand(shape).Cast(graph.Int32)
	if g.IntN(2) == 0 {
		shifts := graph.NewIota(graph.Int32, shape[2], g.device).Reshape([]int{shape[2], 1}).Expand(shape)
		codes = codes.Binary(choose(g, graph.Shr, graph.Shl), shifts).Binary(graph.And, codes.Like(choose(g, 3.0, 15, 255)))
	}
	ofBlock := g.leaf(graph.Float16, []int{shape[0], shape[1], 1, 1}).Cast(graph.Float32)
	groups := graph.Resized(shape, 3, 1)
	ofGroup := ofBlock.Expand(groups).Mul(bytes.Slice(3, 1, 1, 1).Binary(graph.And, g.leaf(graph.Uint8, ofBlock.Shape).Unary(graph.Abs)).
		Binary(graph.Rem, graph.NewConst(graph.Uint8, ofBlock.Shape, g.device, 3)).Cast(graph.Float32).Expand(groups))
	weights := codes.Cast(graph.Float32).Mul(choose(g, ofBlock, ofGroup).Expand(shape))
	if g.IntN(3) == 0 {
		weights = weights.Sub(ofBlock.Unary(graph.Neg).Expand(shape))
	}
	weights = choose(g, weights, weights.Reshape([]int{shape[0], weights.Size() / shape[0]}))
	terms := weights.Mul(g.leaf(graph.Float32, weights.Shape[1:]).Expand(weights.Shape))
	total := terms.Reduce(choose(g, graph.Add, graph.Add, graph.Max), graph.Axes(len(terms.Shape))[1:])
	return choose(g, []*graph.Node{total}, []*graph.Node{total}, []*graph.Node{total, ofGroup})
}

func TestRandomBlocksAgreeWithTheReference(t *testing.T) { onEveryTarget(t, (*generator).inBlocks) }

func TestAVectorTimesPackedWeightsIsOneLoopOverTheirBlocks(t *testing.T) {
	devices.Use(t, "plain")
	x := tensor.Ones(1024).Realize()
	for q := range graph.Quantizations {
		w := tensor.Ones(70, 1024/q.Values(), q.Bytes()).Cast(tensor.Uint8).Realize()
		code := plan.Describe((*handle.Var)(x.Linear(quant.Unpack(w), nil)).Load())
		if strings.Count(code, "// step") != 1 || strings.Count(code, "= loop") != 1 || strings.Count(code, "= store") != 1 {
			t.Errorf("%v:\n%.3000s", q, code)
		}
	}
}

func TestEveryHalfWidensExactly(t *testing.T) {
	devices.Each(t, func(t *testing.T) {
		bits := make([]uint64, 1<<16)
		for i := range bits {
			bits[i] = uint64(i)
		}
		for _, lanes := range []int{1, 2, 4, 8, 16} {
			// The gap after each row keeps a vector to its length.
			rows := reference.Data(graph.Float16, []int{len(bits) / 32, 32}, device.Default(), bits)
			for start, got := range compute(t, rows.Slice(1, 0, lanes, 1).Cast(graph.Float32), rows.Slice(1, 16, lanes, 1).Cast(graph.Float32)) {
				for i, x := range got {
					half := uint64(i/lanes*32 + 16*start + i%lanes)
					if want := graph.Float16.Float(half); x != graph.Float32.FromFloat(want) && !(math.IsNaN(want) && math.IsNaN(graph.Float32.Float(x))) {
						t.Fatalf("in rows of %d, %#x becomes %v, not %v", lanes, half, graph.Float32.Float(x), want)
					}
				}
			}
		}
	})
}
