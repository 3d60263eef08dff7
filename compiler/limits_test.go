package compiler_test

import (
	"math"
	"regexp"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/compiler"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// overACache is attention in whole numbers. Some of its masks are missing or have another length, and some intermediates are results too.
func (g *generator) overACache() []*graph.Node {
	queries, keys, dim := choose(g, 1, 2, 3, 17), choose(g, 12, 19, 67, 300), choose(g, 3, 16, 19)
	shape := []int{queries, keys, dim}
	length := func() *graph.Node {
		n := g.data(graph.Int32, choose(g, []int{1}, []int{12}), func() float64 { return float64(g.IntN(keys+3) - 1) })
		return n.Reduce(graph.Min, []int{0}) // which, of twelve, is ready only after a nest of its own
	}
	usual := length()
	masked := func(x *graph.Node, otherwise float64) *graph.Node {
		if g.IntN(10) == 0 {
			return x
		}
		end := usual
		if g.IntN(10) == 0 {
			end = length()
		}
		position := graph.NewIota(graph.Int32, keys, g.device).Reshape([]int{keys, 1})
		return position.Expand(x.Shape).Less(end.Expand(x.Shape)).Where(x, x.Like(otherwise))
	}
	data := func(shape ...int) *graph.Node { return g.leaf(graph.Float32, shape) }
	scores := masked(data(queries, 1, dim).Expand(shape).Mul(data(keys, dim).Expand(shape)).Reduce(graph.Add, []int{2}), 1)
	peak := masked(scores, math.Inf(-1)).Reduce(graph.Max, []int{1})
	e := scores.Sub(peak.Binary(graph.Max, peak.Like(0)).Expand(scores.Shape)).Add(data(keys, 1).Expand(scores.Shape))
	mass := masked(e, 0).Reduce(graph.Add, []int{1})
	weights := e.Binary(graph.Max, mass.Binary(graph.Min, mass.Like(5)).Expand(e.Shape))
	weights = choose(g, weights, weights, weights, weights.Flip(1))
	y := masked(weights.Expand(shape).Mul(data(keys, dim).Expand(shape)), 0).Reduce(graph.Add, []int{1})
	return []*graph.Node{y, choose(g, mass, mass, mass, peak, scores, e)}
}

func TestRandomLengthsAgreeWithTheReference(t *testing.T) { onEveryTarget(t, (*generator).overACache) }

func TestAttentionToNoKeysGivesZeros(t *testing.T) {
	devices.Each(t, func(t *testing.T) {
		q, cache := tensor.Randn(6, 2, 32).Realize(), tensor.Ones(2, 40, 32).Realize()
		for _, length := range []int{40, 0} { // the first leaves ones in memory
			y := tensor.Attention(q, cache, cache, tensor.KeyLength(length)).Realize()
			if off := y.Sub(min(length, 1)).Abs().Max().Item(); !(off < 1e-5) {
				t.Errorf("with %d keys, a result is off by %v", length, off)
			}
		}
	})
}

func TestNoLoopOfDecodingRunsOverACachesCapacity(t *testing.T) {
	devices.Use(t, "wide")
	q, cache, length := tensor.Randn(6, 1, 32), tensor.Randn(2, 4099, 32), tensor.New(5)
	tensor.Realize(q, cache, length)
	y := tensor.Attention(q, cache, cache, tensor.Causal(), tensor.KeyLength(length))

	var dump strings.Builder
	job, _ := jobFor((*handle.Var)(y).Load())
	job.Dump = &dump
	compiler.Compile(job)
	nests := regexp.MustCompile(`(?s)== after limit(.*?)== after`).FindStringSubmatch(dump.String())[1]
	if long, limited := len(regexp.MustCompile(`(?m)^\w.*4099`).FindAllString(nests, -1)), strings.Count(nests, " stops at "); long == 0 || limited != long {
		t.Errorf("of %d nests along the cache, %d stop early:%s", long, limited, nests)
	}
}
