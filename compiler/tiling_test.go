package compiler_test

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/compiler"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	"github.com/tinyrepl/tinyrepl/internal/engine/plan"
	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// large builds graphs that are too big for the random ones to meet: with several blocks, parts, panels or stacks of tiles.
func large(g *generator) map[string]*graph.Node {
	data := func(shape ...int) *graph.Node { return g.leaf(graph.Float32, shape) }
	product := func(a, b *graph.Node) *graph.Node { // of (m, k) and (k, n)
		shape := []int{a.Shape[0], a.Shape[1], b.Shape[1]}
		return a.Reshape([]int{shape[0], shape[1], 1}).Expand(shape).Mul(b.Expand(shape)).Reduce(graph.Add, []int{1})
	}
	flipped := func(x *graph.Node) *graph.Node { return x.Permute([]int{1, 0}) }
	nodes := map[string]*graph.Node{}
	for _, s := range [][3]int{{2, 300, 131}, {401, 3, 67}, {7, 4999, 5}, {131, 9, 259}, {1, 523, 37}} {
		m, k, n := s[0], s[1], s[2]
		nodes[fmt.Sprint("product ", s)] = product(data(m, k), data(k, n))
		nodes[fmt.Sprint("transposed ", s)] = flipped(product(flipped(data(k, m)), flipped(data(n, k))).Reshape([]int{m, n})).Cast(widestFloat())
	}
	// Weights that are widened inside the product: as halves in either layout, and as bytes with a scale for each block.
	half := func(shape ...int) *graph.Node { return g.leaf(graph.Float16, shape).Cast(graph.Float32) }
	blocks := []int{67, 9, 32}
	quantised := g.leaf(graph.Int8, blocks).Cast(graph.Float32).Mul(half(67, 9, 1).Expand(blocks)).Reshape([]int{67, 288})
	nodes["half"], nodes["half, transposed"] = product(data(5, 70), half(70, 131)), product(data(21, 70), flipped(half(131, 70)))
	nodes["quantised"] = product(data(19, 288), flipped(quantised))
	brain := func(shape ...int) *graph.Node { return g.leaf(graph.BFloat16, shape).Cast(graph.Float32) }
	nodes["halves"], nodes["bfloat16s"] = product(half(37, 75), flipped(half(70, 75))), product(brain(9, 3), brain(3, 131))
	nodes["aligned halves"] = product(half(40, 72), half(72, 36)).Add(product(flipped(half(20, 40)), flipped(half(36, 20))))
	nodes["aligned"] = product(data(132, 36), data(36, 68)).Add(product(flipped(data(36, 132)), flipped(data(68, 36))))
	windows := data(2, 1, 3, 13, 11).Pad(3, 1, 1, 0).Window(3, 3, 2, 1).Window(4, 2, 1, 2)
	shape := graph.Resized(windows.Shape, 1, 19)
	image := windows.Expand(shape).Mul(data(19, 3, 1, 1, 3, 2).Expand(shape)).Reduce(graph.Add, []int{2, 5, 6})
	nodes["convolution"] = image.Window(3, 2, 2, 1).Reduce(graph.Max, []int{7})
	// The first has its channels moved last, and the second finds them so.
	padded := func(x, weights *graph.Node) *graph.Node {
		x = x.Pad(3, 1, 1, 0).Pad(4, 1, 1, 0).Window(3, 3, 1, 1).Window(4, 3, 1, 1)
		shape := graph.Resized(x.Shape, 1, weights.Shape[0])
		return x.Expand(shape).Mul(weights.Expand(shape)).Reduce(graph.Add, []int{2, 5, 6}).Reshape([]int{shape[0], 1, shape[1], shape[3], shape[4]})
	}
	first := padded(half(2, 1, 8, 5, 3), half(12, 8, 1, 1, 3, 3))
	nodes["two convolutions"] = padded(first.Binary(graph.Max, first.Like(-2)).Binary(graph.Min, first.Like(2)), data(4, 12, 1, 1, 3, 3))
	patches := data(3, 1, 40, 4, 4).Window(3, 3, 1, 1).Window(4, 3, 1, 1)
	shape = graph.Resized(patches.Shape, 1, 19)
	nodes["weight gradient"] = patches.Expand(shape).Mul(data(3, 19, 1, 2, 2, 1, 1).Expand(shape)).Reduce(graph.Add, []int{0, 3, 4})
	nodes["channel sums"] = image.Reduce(graph.Add, []int{0, 3, 4})
	nodes["whole sum"] = data(100_003).Reduce(graph.Add, []int{0})
	nodes["column extremes"] = data(5003, 19).Reduce(graph.Max, []int{0})
	nodes["long rows"] = data(3, 20_011).Reduce(graph.Add, []int{1})
	nodes["transpose"] = flipped(data(67, 37)).Add(data(37, 67))
	nodes["large transposed weights"] = product(data(3, 1031), flipped(data(523, 1031)))
	nodes["few rows"] = product(data(11, 363), flipped(data(67, 363))).Add(data(11, 1, 67))
	nodes["few rows of halves"] = product(data(2, 4203), flipped(brain(65, 4203)))
	nodes["long scan"] = data(2, 4201).Scan(graph.Add, 1)
	rows := data(5, 1003)
	nodes["wide softmax"] = rows.Sub(rows.Reduce(graph.Max, []int{1}).Expand(rows.Shape))
	nodes["long sort"] = data(2, 1025).ArgSort(true)
	// The sums of these values depend on their order. Some indices are out of range.
	scatter := func(fn graph.Op, axis, size int, lists, shape []int) *graph.Node {
		index := g.data(graph.Int32, lists, func() float64 { return float64(g.IntN(size+2) - 1) }).Expand(shape)
		return data(graph.Resized(shape, axis, size)...).Scatter(fn, axis, index, g.data(graph.Float32, shape, g.NormFloat64))
	}
	nodes["scatter of rows"] = scatter(graph.Add, 0, 41, []int{300, 1}, []int{300, 8})
	nodes["scatter in rows"] = scatter(graph.Replace, 1, 500, []int{3, 257}, []int{3, 257})
	nodes["scatter to one place"] = scatter(graph.Add, 0, 1, []int{512}, []int{512})
	return nodes
}

func TestTilesBlocksAndParts(t *testing.T) {
	check := func(t *testing.T) {
		g := newGenerator(1, device.Default(), false)
		var names []string
		var nodes []*graph.Node
		all := large(g)
		sorted := slices.Sorted(maps.Keys(all))
		for _, i := range devices.Sample(3, len(sorted)) {
			names, nodes = append(names, sorted[i]), append(nodes, all[sorted[i]])
			g.values.Of(all[sorted[i]])
		}
		for i, got := range compute(t, nodes...) {
			n := nodes[i]
			if !slices.EqualFunc(got, g.values[n], func(x, y uint64) bool { return agree(n.DType, x, y, 0) }) {
				t.Errorf("%s is wrong", names[i])
			}
		}
	}
	devices.Each(t, check)
	devices.EachGPU(t, check)
	for _, name := range []string{"medium", "warps", "barriers"} {
		t.Run(name, func(t *testing.T) {
			devices.Use(t, name)
			check(t)
		})
	}
}

func TestHalfWeightsAreNeverWidenedWhole(t *testing.T) {
	const size = 2048
	for name, target := range targets {
		for _, rows := range []int{1, 7, 300} {
			for _, order := range [][]int{{0, 1}, {1, 0}} {
				x := &graph.Node{Op: graph.Input, DType: graph.Float32, Shape: []int{rows, size, 1}}
				w := &graph.Node{Op: graph.Input, DType: graph.Float16, Shape: []int{size, size}}
				shape := []int{rows, size, size}
				y := x.Expand(shape).Mul(w.Cast(graph.Float32).Permute(order).Expand(shape)).Reduce(graph.Add, []int{1})
				p := compiler.Compile(compiler.Job{Inputs: []*graph.Node{x, w}, Outputs: []*graph.Node{y}, Target: func(string) ir.Target { return target }})
				if slices.ContainsFunc(p.Buffers, func(b compiler.Buffer) bool { return b.Bytes.Fixed() >= w.Cast(graph.Float32).Bytes() }) {
					t.Errorf("%s, %d rows, order %v: the buffers are %v", name, rows, order, p.Buffers)
				}
			}
		}
	}
}

func TestAFewRowsReadTheirWeightsWhereTheyLie(t *testing.T) {
	devices.Use(t, "cpu")
	for _, dtype := range []tensor.DType{tensor.Float32, tensor.BFloat16} {
		w := tensor.Ones(512, 512).Cast(dtype).Realize()
		for _, rows := range []int{2, 7, 16} {
			y := tensor.Ones(rows, 512).Realize().Linear(w, nil)
			if code := plan.Describe((*handle.Var)(y).Load()); !strings.Contains(code, "dots_") || strings.Contains(code, "map_") || y.Min().Item() != 512 {
				t.Errorf("%d rows by %v:\n%.1500s", rows, dtype, code)
			}
		}
	}
}

func TestAGPUSpreadsALongScatter(t *testing.T) {
	const tokens, width = 4096, 64
	input := func(dtype graph.DType, shape ...int) *graph.Node {
		return &graph.Node{Op: graph.Input, DType: dtype, Shape: shape}
	}
	table, index, rows := input(graph.Float32, 1000, width), input(graph.Int64, tokens, 1), input(graph.Float32, tokens, width)
	p := compiler.Compile(compiler.Job{
		Inputs: []*graph.Node{table, index, rows}, Outputs: []*graph.Node{table.Scatter(graph.Add, 0, index.Expand(rows.Shape), rows)},
		Target: func(string) ir.Target { return targets["warps"] },
	})
	if k := p.Steps[len(p.Steps)-1].Kernel; k.Tasks*k.Threads != tokens*width/4 {
		t.Errorf("%s has %d groups of %d threads", k.Name, k.Tasks, k.Threads)
	}
}

func TestHalvesAreReadSixteenBytesAtOnceForAMatrixUnit(t *testing.T) {
	devices.Use(t, "warps")
	x := tensor.Ones(64, 64).Cast(tensor.Float16).Realize()
	code := plan.Describe((*handle.Var)(x.MatMul(x.T())).Load())
	if loads := regexp.MustCompile(`load \S+ p\d`).FindAllString(code, -1); len(loads) == 0 || slices.ContainsFunc(loads, func(load string) bool { return !strings.Contains(load, "x8") }) {
		t.Errorf("the loads are %q:\n%.1500s", loads, code)
	}
}

func TestOnlyHalvesUseTheMatrixUnit(t *testing.T) {
	devices.Use(t, "warps")
	for dtype, want := range map[tensor.DType]string{tensor.Float16: "matrixmuladd f32 f16", tensor.BFloat16: "matrixmuladd f32 bf16", tensor.Float32: " muladd"} {
		x, w := tensor.Ones(2, 8, 9, 9).Cast(dtype).Realize(), tensor.Ones(16, 8, 3, 3).Cast(dtype).Realize()
		for _, y := range []*tensor.Tensor{x.Conv2d(w, nil, tensor.Padding(1)), x.Reshape(18, 72).MatMul(w.Reshape(72, 16))} {
			if code := plan.Describe((*handle.Var)(y).Load()); !strings.Contains(code, want) || y.Max().Item() != 72 {
				t.Errorf("%v of shape %v is not 72 at most by %q:\n%.1500s", dtype, y.Shape(), want, code)
			}
		}
	}
}

func TestAFloat32UnitTakesEveryFloatAndCutsNothing(t *testing.T) {
	devices.Use(t, "exact")
	for dtype, value := range map[tensor.DType]float64{tensor.Float16: 1 + 0x1p-5, tensor.BFloat16: 1 + 0x1p-5, tensor.Float32: 1 + 0x1p-20} {
		x, w := tensor.Ones(18, 4).Mul(value).Cast(dtype).Realize(), tensor.Ones(4, 16).Cast(dtype).Realize()
		y := x.MatMul(w)
		if code := plan.Describe((*handle.Var)(y).Load()); !strings.Contains(code, "matrixmuladd f32 exact") || y.Min().Item() != 4*value {
			t.Errorf("%v gives %v, and should give %v by the unit:\n%.1500s", dtype, y.Min().Item(), 4*value, code)
		}
	}
}

func TestAGPUWithNoRoomForATileStillMultiplies(t *testing.T) {
	for seed := range uint64(*graphs / 3) {
		checkGraph(t, seed, 30, "least")
	}
	devices.Use(t, "least")
	x := tensor.Ones(20, 24).Realize()
	if y := x.MatMul(x.T()); y.Min().Item() != 24 || y.Max().Item() != 24 {
		t.Errorf("the product is %v", y)
	}
}
