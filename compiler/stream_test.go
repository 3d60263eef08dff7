package compiler_test

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/accel/cpu"
	"github.com/tinyrepl/tinyrepl/accel/cuda"
	"github.com/tinyrepl/tinyrepl/compiler"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	"github.com/tinyrepl/tinyrepl/internal/engine/plan"
	"github.com/tinyrepl/tinyrepl/internal/quant"
	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/internal/testenv/standin"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// streamTargets are for the interpreter. Beside the made-up units they have NVIDIA's, with and without its other instructions.
var streamTargets = func() map[string]ir.Target {
	mma := func(input ir.Input) *ir.MatrixUnit {
		factor := [][2]int{{0, 1}, {0, 2}, {1, 0}, {2, 0}, {4, 0}}
		return &ir.MatrixUnit{
			Name: "mma", Input: input, Rows: 16, Columns: 8, Words: 8,
			A: ir.Layout{Thread: factor, Value: [][2]int{{8, 0}, {0, 4}}}, B: ir.Layout{Thread: factor, Value: [][2]int{{0, 4}}},
			C: ir.Layout{Thread: [][2]int{{0, 2}, {0, 4}, {1, 0}, {2, 0}, {4, 0}}, Value: [][2]int{{0, 1}, {8, 0}}},
		}
	}
	plain := ir.Target{VectorBytes: 16, Registers: 128, Threads: 256, Warp: 32, SharedBytes: 64 << 10}
	ampere, words, exact, small := plain, plain, targets["warps"], targets["warps"]
	ampere.MatrixUnits, ampere.AsyncCopies, ampere.LoadsMatrices = []*ir.MatrixUnit{mma(ir.Float16), mma(ir.BFloat16)}, true, true
	ampere.Widens, ampere.Narrows, ampere.Exp2, ampere.Dots = true, [2]bool{true, true}, true, ir.SignedDots
	words.MatrixUnits = []*ir.MatrixUnit{mma(ir.Float32)} // as TF32's, but exact
	exact.MatrixUnits = []*ir.MatrixUnit{unit("exact", ir.Float32)}
	small.Registers = 56 // too few for the gradients of keys and values together
	all := map[string]ir.Target{"stream-ampere": ampere, "stream-words": words, "stream-exact": exact, "stream-small": small, "stream-plain": plain}
	for name, target := range all {
		accel.Register(name, func(int) (accel.Device, error) {
			d, err := cpu.Open("interp")
			return retargeted{d, target}, err
		})
	}
	return all
}()

// An attentionCase is a call of tensor.Attention. Its data follow from the seed.
type attentionCase struct {
	seed                                         uint64
	dtype                                        tensor.DType
	batch, heads, group, queries, keys, dim, out int

	layout          string // "", "projection", or one that cannot be read in vectors: "transposed" or "shifted"
	mask            string // "", "bools", "padding", "floats" or "lowest"
	causal, dropout bool
	length          int  // of the keys in use, if it is not negative
	spoilt          bool // some elements are not finite
}

func randomAttention(seed uint64) attentionCase {
	g := newGenerator(seed, "cpu", false)
	c := attentionCase{
		seed: seed, dtype: choose(g, tensor.Float16, tensor.BFloat16, tensor.Float32), batch: 1, heads: 1 + g.IntN(2), group: choose(g, 1, 1, 2),
		queries: choose(g, 16, 32, 17+g.IntN(50)), dim: choose(g, 8, 16, 16, 24, 32), length: -1, causal: g.IntN(2) == 0, dropout: g.IntN(6) == 0, spoilt: g.IntN(3) == 0,
		layout: choose(g, "", "", "projection", "projection", "transposed", "shifted"), mask: choose(g, "", "", "", "bools", "padding", "floats", "lowest"),
	}
	c.keys, c.out = choose(g, c.queries, 64, 16+g.IntN(70)), choose(g, c.dim, c.dim, 16)
	if g.IntN(3) == 0 {
		c.length = choose(g, c.keys, g.IntN(c.keys), g.IntN(c.keys), 0)
	}
	return c
}

// results returns the output and the three gradients, in a type that holds the case's numbers.
func (c attentionCase) results(dtype tensor.DType, on string) []*tensor.Tensor {
	random := rand.New(rand.NewPCG(c.seed, 1))
	data := func(spoilt bool, shape ...int) *tensor.Tensor {
		numbers := make([]float64, graph.Count(shape))
		for i := range numbers {
			numbers[i] = math.Round(random.NormFloat64()*32) / 32 // which every type holds
		}
		if spoilt && random.IntN(2) == 0 {
			numbers[random.IntN(len(numbers))] = []float64{math.NaN(), math.Inf(1)}[random.IntN(2)]
		}
		return tensor.NewAs(dtype, numbers, shape...).To(on).Realize()
	}
	var leaves []*tensor.Tensor
	leaf := func(shape ...int) *tensor.Tensor {
		leaves = append(leaves, data(c.spoilt, shape...).SetRequiresGrad(true))
		return leaves[len(leaves)-1]
	}
	operand := func(heads, positions, depth int) *tensor.Tensor {
		switch c.layout {
		case "projection":
			return leaf(c.batch, positions, 2, heads, depth).Unbind(2)[1].Transpose(1, 2)
		case "transposed":
			return leaf(c.batch, heads, depth, positions).Transpose(2, 3)
		case "shifted":
			return leaf(c.batch, heads, positions, depth+3).Narrow(3, 1, depth)
		}
		return leaf(c.batch, heads, positions, depth)
	}
	heads := c.heads * c.group
	q, k, v, g := operand(heads, c.queries, c.dim), operand(c.heads, c.keys, c.dim), operand(c.heads, c.keys, c.out), operand(heads, c.queries, c.out)
	var options []tensor.Option
	switch bias := data(false, heads, c.queries, c.keys); c.mask {
	case "bools": // some rows see nothing
		options = append(options, tensor.Mask(bias.Gt(-0.5).And(bias.Narrow(2, 0, 1).Gt(-1))))
	case "padding":
		options = append(options, tensor.Mask(data(false, c.batch, 1, 1, c.keys).Gt(0)))
	case "floats":
		options = append(options, tensor.Mask(tensor.Where(bias.Gt(-1).And(bias.Narrow(2, 0, 1).Gt(-1)), bias, math.Inf(-1))))
	case "lowest": // as transformers hides keys, which leaves a row that sees nothing with equal weights
		options = append(options, tensor.Mask(tensor.Where(bias.Gt(-1).And(bias.Narrow(2, 0, 1).Gt(-1)), tensor.ZerosLike(bias.Cast(tensor.Float32)), -math.MaxFloat32)))
	}
	if c.causal {
		options = append(options, tensor.Causal())
	}
	if c.length >= 0 {
		options = append(options, tensor.KeyLength(tensor.New(c.length).To(on)))
	}
	if c.dropout {
		tensor.Seed(c.seed)
		options = append(options, tensor.DropoutRate(0.25))
	}
	y := tensor.Attention(q, k, v, options...)
	return append([]*tensor.Tensor{y}, tensor.VJP(y, g, leaves[:3]...)...)
}

var stepName, attentionKernel = regexp.MustCompile(`// step .*`), regexp.MustCompile(`// step \d+: attention_`)

func nodesOf(ts []*tensor.Tensor) (nodes []*graph.Node) {
	for _, x := range ts {
		nodes = append(nodes, (*handle.Var)(x).Load())
	}
	return nodes
}

// check compares the default device with the decomposition in float64.
func (c attentionCase) check(t *testing.T) {
	t.Helper()
	got := c.results(c.dtype, device.Default())
	if kernels := len(attentionKernel.FindAllString(plan.Describe(nodesOf(got)...), -1)); kernels < 3 {
		t.Errorf("%+v has %d kernels of attention", c, kernels)
	}
	tensor.Realize(got...)
	for i, want := range c.results(tensor.Float64, "cpu") {
		c.compare(t, i, got[i].Float64s(), want.Float64s())
	}
}

// compare checks one of the results. Where a gradient is not finite, whether it is NaN depends on the order of its sums.
func (c attentionCase) compare(t *testing.T, result int, got, want []float64) {
	t.Helper()
	isFinite := func(x float64) bool { return x-x == 0 }
	largest := 1.0
	for _, x := range want {
		if isFinite(x) {
			largest = max(largest, math.Abs(x))
		}
	}
	tolerance := largest * map[tensor.DType]float64{tensor.Float16: 2e-3, tensor.BFloat16: 1.6e-2, tensor.Float32: 5e-6}[c.dtype]
	if slices.ContainsFunc(device.TargetOf(device.Default()).MatrixUnits, func(u *ir.MatrixUnit) bool { return u.Input == ir.TF32 }) {
		tolerance = max(tolerance, largest*2e-3)
	}
	for i, x := range got {
		bothNaN := math.IsNaN(x) && math.IsNaN(want[i]) || result > 0 && !isFinite(x) && !isFinite(want[i])
		if x != want[i] && !bothNaN && !(math.Abs(x-want[i]) <= tolerance) {
			t.Errorf("%+v: element %d of %s is %v, not %v", c, i, []string{"y", "dq", "dk", "dv"}[result], x, want[i])
			return
		}
	}
}

func TestStreamedAttentionAgreesWithItsDefinition(t *testing.T) {
	for i, name := range slices.Sorted(maps.Keys(streamTargets)) {
		t.Run(name, func(t *testing.T) {
			devices.Use(t, name)
			for seed := range *graphs / 30 {
				randomAttention(uint64(seed*len(streamTargets) + i)).check(t)
			}
		})
	}
}

// At these sizes an I32 would not reach the end of the operands, nor of the mask.
func TestIndicesOfLargeBuffersAreWide(t *testing.T) {
	devices.Use(t, "stream-ampere")
	input := func(dtype graph.DType, shape ...int) *tensor.Tensor {
		return (*tensor.Tensor)(handle.New(graph.NewScalar(dtype, shape, device.Default(), 0).Blank(graph.Data)))
	}
	q, k := input(graph.BFloat16, 32, 32, 1<<15, 128).SetRequiresGrad(true), input(graph.BFloat16, 32, 32, 1<<15, 128).SetRequiresGrad(true)
	y := tensor.Attention(q, k, k, tensor.Causal(), tensor.Mask(input(graph.Bool, 32, 1, 1<<15, 1<<15)))
	x, head := input(graph.BFloat16, 1<<14, 1<<14).SetRequiresGrad(true), input(graph.BFloat16, 1<<18, 1<<14).SetRequiresGrad(true)
	logits := x.Linear(head, nil)
	results := slices.Concat(tensor.VJP(y, y.Detach(), q, k), tensor.VJP(logits, logits.Detach(), x, head))
	for i, result := range append(results, input(graph.Float32, 1, 1<<14).Linear(quant.Unpack(input(graph.Uint8, 1<<19, 512, 34)), nil)) {
		indices := map[*ir.Buffer]*ir.Instr{} // the last of each, since a pipeline's first copies are near the start
		for _, kernel := range kernelsFor(result) {
			ir.Walk(kernel.Body, func(in *ir.Instr) {
				switch {
				case in.Buffer == nil || in.Buffer.Size <= math.MaxInt32:
				case in.Op == ir.Load:
					indices[in.Buffer] = in.Args[0]
				default:
					indices[in.Buffer] = in.Args[1]
				}
			})
		}
		for buffer, index := range indices {
			if index.Kind != ir.I64 {
				t.Errorf("result %d has an index of %v into %d elements", i, index.Kind, buffer.Size)
			}
		}
		if len(indices) == 0 {
			t.Errorf("result %d needs no large buffer", i)
		}
	}
}

// With a scaled loss, the gradients of the scores may pass the range of Float16 while those of the operands do not.
func TestAStreamsWeightsMayOverflowFloat16(t *testing.T) {
	results := func(dtype tensor.DType) []*tensor.Tensor {
		operand := func(seed int, scale float64) *tensor.Tensor {
			return expect.Wave(seed, 16, 16).Mul(scale).Cast(tensor.Float16).Cast(dtype).Realize().SetRequiresGrad(true)
		}
		q, k, v := operand(1, 0.01), operand(2, 0.01), operand(3, 100)
		return tensor.VJP(tensor.Attention(q, k, v, tensor.Causal()), operand(4, 4000).Detach(), q, k, v)
	}
	want := results(tensor.Float64)
	devices.Use(t, "stream-ampere")
	for i, got := range results(tensor.Float16) {
		attentionCase{dtype: tensor.Float16}.compare(t, 1+i, got.Float64s(), want[i].Float64s())
	}
}

// What all keys and all values have in common cancels in the gradients of the queries and the keys, and so must its rounding.
func TestAStreamsGradientsDoNotRoundWhatItsValuesShare(t *testing.T) {
	results := func(dtype tensor.DType) []*tensor.Tensor {
		tensor.Seed(1)
		operand := func(scale, shared float64) *tensor.Tensor {
			x := tensor.Randn(64, 16).Mul(scale).Add(shared)
			return x.Cast(tensor.BFloat16).Cast(dtype).Realize().SetRequiresGrad(true)
		}
		q, k, v := operand(0.3, 0), operand(1, 4), operand(1, 12)
		return tensor.VJP(tensor.Attention(q, k, v), operand(1, 0).Detach(), q, k)
	}
	want := results(tensor.Float64)
	devices.Use(t, "stream-ampere")
	for i, got := range results(tensor.BFloat16) {
		miss := got.To("cpu").Cast(tensor.Float64).Sub(want[i]).Square().Sum().Div(want[i].Square().Sum()).Sqrt().Item()
		if !(miss < 0.15) {
			t.Errorf("gradient %d is off by %v of its size", i, miss)
		}
	}
}

// The stand-ins run every other group's threads backward, and each case has several groups.
func TestStreamedAttentionOnGPUs(t *testing.T) {
	cases := []attentionCase{
		{dtype: tensor.BFloat16, heads: 2, group: 1, queries: 70, keys: 70, dim: 32, out: 32, length: -1, causal: true, layout: "projection", spoilt: true},
		{dtype: tensor.Float16, heads: 1, group: 2, queries: 20, keys: 150, dim: 64, out: 64, length: 131, causal: true},
		{dtype: tensor.Float32, heads: 2, group: 1, queries: 33, keys: 50, dim: 40, out: 16, length: -1, mask: "bools", spoilt: true},
		{dtype: tensor.BFloat16, heads: 2, group: 1, queries: 64, keys: 64, dim: 128, out: 128, length: -1, mask: "floats"},
		{dtype: tensor.Float32, heads: 2, group: 1, queries: 40, keys: 40, dim: 128, out: 128, length: -1, causal: true, dropout: true},
		{dtype: tensor.Float16, heads: 2, group: 1, queries: 48, keys: 32, dim: 80, out: 80, length: -1, mask: "padding"},
	}
	devices.EachGPU(t, func(t *testing.T) {
		if device.TargetOf(device.Default()).Warp == 0 {
			t.Skip("without warps, attention is decomposed")
		}
		for _, i := range devices.Sample(1, len(cases)) {
			cases[i].batch, cases[i].seed = 1, uint64(i)
			cases[i].check(t)
		}
	})
}

func TestStreamedAttentionInTF32(t *testing.T) {
	t.Setenv("TINY_TF32", "1")
	accel.Register("stream-tf32", cuda.BackEnd(standin.CUDA.Path(t)).Open)
	devices.Use(t, "stream-tf32")
	c := attentionCase{dtype: tensor.Float32, batch: 1, heads: 2, group: 1, queries: 20, keys: 40, dim: 16, out: 16, length: 37, causal: true}
	if code := plan.Describe(nodesOf(c.results(c.dtype, device.Default()))...); !strings.Contains(code, "tf32") {
		t.Error("the matrix unit is not used")
	}
	c.check(t)
}

func TestStreamedAttentionAtOpenSizes(t *testing.T) {
	devices.Use(t, "stream-ampere")
	c := attentionCase{dtype: tensor.Float16, batch: 1, heads: 1, group: 2, dim: 16, out: 16, causal: true, layout: "projection", mask: "padding"}
	for i, queries := range []int{20, 31, 25, 17, 40, 32} {
		c.seed, c.queries, c.keys, c.length = uint64(i), queries, queries+9+i%3, queries+3
		got := c.results(c.dtype, device.Default())
		var code string
		plans := expect.Work(func() {
			code = plan.Describe(nodesOf(got)...)
			tensor.Realize(got...)
		}).Plans
		if i > 2 && (plans > 0 || !strings.Contains(code, "attention_gradient_nx16_2xn")) {
			t.Errorf("%d queries need %d plans, with the steps %q", queries, plans, stepName.FindAllString(code, -1))
		}
		for j, want := range c.results(tensor.Float64, "cpu") {
			c.compare(t, j, got[j].Float64s(), want.Float64s())
		}
	}
}

func TestEveryShapeOfAStreamGivesTheSameResults(t *testing.T) {
	for i, name := range []string{"stream-ampere", "stream-exact"} {
		for turn := range *graphs / 30 {
			seed := uint64(2*turn + i)
			g := newGenerator(seed, name, false)
			operand := func(positions int) *graph.Node {
				return g.data(graph.Float16, []int{positions, 16}, g.NormFloat64).Cast(graph.Float32).Leaf(nil, 0)
			}
			a := graph.Attention{Query: operand(35), Key: operand(40), Value: operand(40), Causal: true, Precision: graph.Float16}
			a.Scale = graph.NewScalar(graph.Float32, nil, name, graph.Float32.FromFloat(0.25))
			y := a.Node(a.Query.Shape)
			_, grads := graph.Gradients(y, operand(35), func(n *graph.Node) bool { return n == a.Query || n == a.Key || n == a.Value })
			all := graph.Join(0, append(grads, y)...)
			g.inexact[all] = true
			checkTuned(t, g, all, seed)
		}
	}
}

func TestAStreamsMemoryIsLinearInTheLength(t *testing.T) {
	for _, name := range []string{"stream-ampere", "stream-plain"} {
		for _, dtype := range []tensor.DType{tensor.BFloat16, tensor.Float32} {
			devices.Use(t, name)
			const length = 2048
			qkv := tensor.NewAs(dtype, make([]float32, length*3*64), 1, length, 3, 2, 32).Realize().SetRequiresGrad(true)
			parts := qkv.Permute(2, 0, 3, 1, 4).Unbind(0)
			loss := tensor.Attention(parts[0], parts[1], parts[2], tensor.Causal()).Sum()
			job, _ := jobFor(nodesOf(tensor.Gradient(loss, qkv))[0])
			for _, b := range compiler.Compile(job).Buffers {
				if b.Bytes.Fixed() > 4*qkv.Size() {
					t.Errorf("%s, %v: a buffer has %v bytes", name, dtype, b.Bytes)
				}
			}
		}
	}
}

func TestNoNaNCrossesTheMaskOfAStream(t *testing.T) {
	devices.Use(t, "stream-small")
	const length, spoilt = 20, 13
	for i, name := range []string{"q", "k", "v", "dy"} {
		var in []*tensor.Tensor
		for j := range 4 {
			x := expect.Wave(j, length, 8)
			if j == i {
				x = x.Put(math.NaN(), spoilt)
			}
			in = append(in, x.Cast(tensor.Float16).Realize().SetRequiresGrad(true))
		}
		y := tensor.Attention(in[0], in[1], in[2], tensor.Causal())
		results := append([]*tensor.Tensor{y}, tensor.VJP(y, in[3].Detach(), in[:3]...)...)
		tensor.Realize(results...)
		// For y, dq, dk and dv, the rows from the first up to the second.
		alone, later, earlier, all, none := [2]int{spoilt, spoilt + 1}, [2]int{spoilt, length}, [2]int{0, spoilt + 1}, [2]int{0, length}, [2]int{}
		for j, rows := range [][4][2]int{{alone, alone, earlier, earlier}, {later, later, all, all}, {later, later, all, none}, {none, alone, earlier, earlier}}[i] {
			for element, x := range results[j].Float64s() {
				if row := element / 8; math.IsNaN(x) != (rows[0] <= row && row < rows[1]) {
					t.Fatalf("with a NaN in %s, row %d of result %d has %v", name, row, j, x)
				}
			}
		}
	}
}

// Halves that the user has widened are float32s like any others.
func TestOnlyAttentionOfHalvesRoundsItsWeights(t *testing.T) {
	devices.Use(t, "stream-ampere")
	x := expect.Wave(1, 20, 16).Cast(tensor.BFloat16).Realize()
	attend := func(x *tensor.Tensor) []float64 { return tensor.Attention(x, x, x).Float64s() }
	expect.Close(t, "attention", attend(x.Cast(tensor.Float32)), attend(x.Cast(tensor.Float64)), 1e-5)
}

func TestAStreamRoundsItsOwnResults(t *testing.T) {
	devices.Use(t, "stream-ampere")
	c := attentionCase{dtype: tensor.BFloat16, batch: 2, heads: 2, group: 2, queries: 32, keys: 32, dim: 16, out: 16, length: -1}
	results := c.results(c.dtype, device.Default())
	for i, result := range results {
		results[i] = result.Flatten().Max()
	}
	if code := plan.Describe(nodesOf(results)...); strings.Contains(code, ": map_") {
		t.Errorf("there is an elementwise kernel among %q", stepName.FindAllString(code, -1))
	}
}

func TestAttentionThatIsStreamedInPartOrNotAtAll(t *testing.T) {
	type T = *tensor.Tensor
	of := func(y T, xs ...T) []T { return append(tensor.Gradient(y.Square().Sum(), xs...), y) }
	for name, c := range map[string]struct {
		kernels int
		results func(wave func(shape ...int) T) []T
	}{
		"one query": {0, func(wave func(...int) T) []T {
			q, k := wave(2, 1, 8), wave(2, 20, 8)
			return of(tensor.Attention(q, k, k), q, k)
		}},
		"an odd head": {0, func(wave func(...int) T) []T {
			x := wave(17, 6)
			return of(tensor.Attention(x, x, x), x)
		}},
		"shared queries": {0, func(wave func(...int) T) []T {
			q, k := wave(1, 16, 8), wave(2, 20, 8)
			return of(tensor.Attention(q, k, k), q, k)
		}},
		"keys that are shared without their values": {0, func(wave func(...int) T) []T {
			q, k := wave(2, 16, 8), wave(1, 16, 8)
			return of(tensor.Attention(q, k, q), q, k)
		}},
		"keys that a batch shares": {3, func(wave func(...int) T) []T {
			q, k := wave(2, 2, 16, 8), wave(2, 18, 8)
			return of(tensor.Attention(q, k, k), q, k)
		}},
		"operands that repeat a row or a column": {3, func(wave func(...int) T) []T {
			q, k, v := wave(1, 8), wave(18, 1), wave(18, 8)
			return of(tensor.Attention(q.Expand(16, 8), k.Expand(18, 8), v, tensor.Causal()), q, k, v)
		}},
		"the gradient of the values alone": {2, func(wave func(...int) T) []T {
			q, v := wave(16, 8), wave(16, 16)
			return tensor.Gradient(tensor.Attention(q, q, v, tensor.Causal()).Sum(), v)
		}},
		"the gradient of a mask": {2, func(wave func(...int) T) []T {
			q, k, bias := wave(2, 16, 8), wave(2, 18, 8), wave(16, 18)
			return of(tensor.Attention(q, k, k, tensor.Mask(bias), tensor.Scale(-0.5)), q, bias)
		}},
		"a second gradient": {3, func(wave func(...int) T) []T {
			x := wave(16, 8)
			return of(of(tensor.Attention(x, x, x, tensor.Causal()), x)[0], x)
		}},
		"samples": {3, func(wave func(...int) T) []T {
			q, k := wave(2, 16, 8), wave(18, 8)
			return of(tensor.Vmap(func(qs ...T) T { return tensor.Attention(qs[0], k, k) }, q), q, k)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			devices.Use(t, "stream-small")
			results := func(dtype tensor.DType) []T {
				return c.results(func(shape ...int) T {
					return expect.Wave(graph.Count(shape), shape...).Cast(dtype).Realize().SetRequiresGrad(true)
				})
			}
			got := results(tensor.Float32)
			if kernels := len(attentionKernel.FindAllString(plan.Describe(nodesOf(got)...), -1)); kernels < c.kernels || kernels > 0 && c.kernels == 0 {
				t.Errorf("there are %d kernels of attention, not %d", kernels, c.kernels)
			}
			tensor.Realize(got...)
			devices.Use(t, "cpu")
			for i, want := range results(tensor.Float64) {
				expect.Close(t, fmt.Sprint("result ", i), got[i].Float64s(), want.Float64s(), 1e-4)
			}
		})
	}
}
