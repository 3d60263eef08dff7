package compiler_test

import (
	"fmt"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/accel/cpu"
	"github.com/tinyrepl/tinyrepl/compiler"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/engine/stats"
	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// likeGPUs has targets for the interpreter that are like real GPUs, and plain ones without their matrix units.
var likeGPUs = func() map[string]ir.Target {
	type steps = [][2]int
	gpu := func(warp, kib int, unit ir.MatrixUnit, inputs ...ir.Input) ir.Target {
		target := ir.Target{VectorBytes: 16, Registers: 128, Threads: 256, Warp: warp, SharedBytes: kib << 10}
		for _, unit.Input = range inputs {
			unit.Name = fmt.Sprint("unit", unit.Rows, unit.Words, warp, unit.Input)
			target.MatrixUnits = append(target.MatrixUnits, new(unit))
		}
		return target
	}
	square := steps{{0, 1}, {0, 2}, {1, 0}, {2, 0}, {4, 0}}
	mma := ir.MatrixUnit{
		Rows: 16, Columns: 8, Words: 8, A: ir.Layout{Thread: square, Value: steps{{8, 0}, {0, 4}}}, B: ir.Layout{Thread: square, Value: steps{{0, 4}}},
		C: ir.Layout{Thread: steps{{0, 2}, {0, 4}, {1, 0}, {2, 0}, {4, 0}}, Value: steps{{0, 1}, {8, 0}}},
	}
	ampere := gpu(32, 163, mma, ir.Float16, ir.BFloat16, ir.TF32)
	ampere.AsyncCopies, ampere.LoadsMatrices = true, true
	plain := ampere
	plain.MatrixUnits = nil

	mma.Words, mma.A.Value, mma.B.Value = 4, mma.A.Value[:1], nil
	turing := gpu(32, 64, mma, ir.Float16)
	turing.LoadsMatrices = true

	factor := ir.Layout{Thread: steps{{1, 0}, {2, 0}, {4, 0}, {8, 0}, {0, 2}, {0, 4}}, Value: steps{{0, 1}}}
	sums := ir.Layout{Thread: steps{{0, 1}, {0, 2}, {0, 4}, {0, 8}, {4, 0}, {8, 0}}, Value: steps{{1, 0}, {2, 0}}}
	cdna := gpu(64, 64, ir.MatrixUnit{Rows: 16, Columns: 16, Words: 8, A: factor, B: factor, C: sums}, ir.Float16, ir.BFloat16)
	return map[string]ir.Target{"like-ampere": ampere, "like-ampere-plain": plain, "like-turing": turing, "like-cdna": cdna}
}()

func init() {
	for name, target := range likeGPUs {
		accel.Register(name, func(int) (accel.Device, error) {
			d, err := cpu.Open("interp")
			return retargeted{d, target}, err
		})
	}
}

// eachGPUOrLike runs a test on the interpreter's likenesses of GPUs, and on the stand-ins. Real runtimes are slow to compile, so TINY_TEST_GPUS must name them.
func eachGPUOrLike(t *testing.T, test func(*testing.T)) {
	for _, name := range slices.Sorted(maps.Keys(likeGPUs)) {
		t.Run(name, func(t *testing.T) {
			devices.Use(t, name)
			test(t)
		})
	}
	devices.EachGPU(t, func(t *testing.T) {
		if strings.HasSuffix(device.Default(), "-standin") || os.Getenv("TINY_TEST_GPUS") != "" {
			test(t)
		}
	})
}

// fewOf returns the numbers of some of a test's cases, which differ from device to device. A greater -graphs gives more.
func fewOf(few, count int) []int {
	cases := devices.Sample(few, count)
	random := rand.New(rand.NewPCG(uint64(crc32.ChecksumIEEE([]byte(device.Default()))), 0))
	random.Shuffle(len(cases), func(i, j int) { cases[i], cases[j] = cases[j], cases[i] })
	return cases[:min(len(cases), few**graphs/30)]
}

// laidOut returns the product of an (m, k) and a (k, n) matrix, each of which is transposed in memory if its bit of the layout is set.
func laidOut(leaf func(shape ...int) *graph.Node, m, k, n, layout int) *graph.Node {
	matrix := func(rows, columns, isTransposed int) *graph.Node {
		if isTransposed == 0 {
			return leaf(rows, columns).Cast(graph.Float32)
		}
		return leaf(columns, rows).Cast(graph.Float32).Permute([]int{1, 0})
	}
	shape := []int{m, k, n}
	return matrix(m, k, layout&1).Reshape([]int{m, k, 1}).Expand(shape).Mul(matrix(k, n, layout>>1&1).Expand(shape)).Reduce(graph.Add, []int{1})
}

var factorTypes = []graph.DType{graph.Float16, graph.Float32, graph.BFloat16}

// The decisions are whether to pack a scattered factor, and then the tile's shape, its depth, its stages and its splits.
// Small products get small tiles, unless others are chosen.
func TestAllTilesGiveTheSameProduct(t *testing.T) {
	const shapes = 16
	eachGPUOrLike(t, func(t *testing.T) {
		for _, i := range fewOf(2, 8*shapes) {
			g := newGenerator(uint64(i), device.Default(), false)
			dtype, layout := choose(g, factorTypes...), g.IntN(4)
			m, k, n := choose(g, 24, 37, 136), choose(g, 8, 75, 104, 200), choose(g, 40, 19, 72)
			choices := []int{1 + i%shapes, g.IntN(4), g.IntN(5), choose(g, 0, 0, 4)}
			y := laidOut(func(shape ...int) *graph.Node { return g.leaf(dtype, shape) }, m, k, n, layout)
			checkChosen(t, g, y, fmt.Sprint("choices ", choices), func(piece *compiler.Piece) []int {
				_, options := piece.With(nil)
				packs := slices.IndexFunc(options, func(all []int) bool { return len(all) > 1 })
				return append(slices.Repeat([]int{i / shapes % 2}, max(packs, 0)), choices...)
			})
		}
	})
}

// wholeNumbers returns what makes tensors of -1, 0 and 1, whose sums are exact in any order.
func wholeNumbers(device string, dtype tensor.DType) func(shape ...int) *tensor.Tensor {
	random := rand.New(rand.NewPCG(1, 1))
	return func(shape ...int) *tensor.Tensor {
		elements := make([]float32, graph.Count(shape))
		for i := range elements {
			elements[i] = float32(random.IntN(3) - 1)
		}
		return tensor.NewAs(dtype, elements, shape...).To(device).Realize()
	}
}

// withGradients returns a function's result and its gradients.
func withGradients(f func(x, w *tensor.Tensor) *tensor.Tensor, x, w *tensor.Tensor) []*tensor.Tensor {
	y := f(x.SetRequiresGrad(true), w.SetRequiresGrad(true))
	return append(tensor.Gradient(y.Mul(y.Detach().Clamp(-1, 1)).Sum(), x, w), y)
}

// Each problem is done at four sizes, so that the last two share a plan in which the size is open.
func TestProductsOnGPUsAtOpenSizes(t *testing.T) {
	type maker = func(shape ...int) *tensor.Tensor
	problems := []func(data maker, n int) []*tensor.Tensor{
		func(data maker, n int) []*tensor.Tensor {
			return withGradients(func(x, w *tensor.Tensor) *tensor.Tensor { return x.Linear(w, nil).ReLU() }, data(9*n, 40), data(24, 40))
		},
		func(data maker, n int) []*tensor.Tensor {
			return []*tensor.Tensor{data(2, 17, 11*n).MatMul(data(2, 11*n, 11*n)).Add(data(11 * n))}
		},
		func(data maker, n int) []*tensor.Tensor {
			return withGradients(func(x, w *tensor.Tensor) *tensor.Tensor { return x.Conv2d(w, nil, tensor.Padding(1)) }, data(n, 8, 3, 4), data(8, 8, 3, 3))
		},
	}
	eachGPUOrLike(t, func(t *testing.T) {
		for _, i := range fewOf(1, 2*len(problems)) {
			dtype, problem := []tensor.DType{tensor.Float16, tensor.Float32}[i%2], problems[i/2]
			for turn, n := range []int{5, 6, 7, 4} {
				want, got := problem(wholeNumbers("cpu", dtype), n), problem(wholeNumbers(device.Default(), dtype), n)
				tensor.Realize(want...)
				before := stats.Read().Plans
				if tensor.Realize(got...); turn == 3 && stats.Read().Plans != before {
					t.Errorf("problem %d of %v has no plan for open sizes", i/2, dtype)
				}
				for j := range want {
					if !slices.Equal(got[j].Float32s(), want[j].Float32s()) {
						t.Errorf("problem %d of %v at size %d: result %d differs from the CPU's", i/2, dtype, n, j)
					}
				}
			}
		}
	})
}

// programFor compiles a graph whose leaves are inputs.
func programFor(target ir.Target, build func(input func(dtype graph.DType, shape ...int) *graph.Node) *graph.Node) *compiler.Program {
	job := compiler.Job{Target: func(string) ir.Target { return target }}
	job.Outputs = []*graph.Node{build(func(dtype graph.DType, shape ...int) *graph.Node {
		job.Inputs = append(job.Inputs, &graph.Node{Op: graph.Input, DType: dtype, Shape: shape})
		return job.Inputs[len(job.Inputs)-1]
	})}
	return compiler.Compile(job)
}

// productFor returns the program of a product of inputs.
func productFor(target ir.Target, dtype graph.DType, m, k, n, layout int) *compiler.Program {
	return programFor(target, func(input func(graph.DType, ...int) *graph.Node) *graph.Node {
		return laidOut(func(shape ...int) *graph.Node { return input(dtype, shape...) }, m, k, n, layout)
	})
}

// Tiles that go in patches are too many for the reference, so these factors make each result the number of its place.
func TestPatchesOfTilesCoverTheResults(t *testing.T) {
	devices.Use(t, "barriers")
	for _, shape := range [][2]int{{250, 500}, {90, 570}} {
		m, n := shape[0], shape[1]
		places := tensor.Arange(m*n).Cast(tensor.Float32).Reshape(m, n)
		x := tensor.Stack(1, places.Narrow(1, 0, 1).Flatten(), tensor.Ones(m)).Realize()
		w := tensor.Stack(0, tensor.Ones(n), places.Index(0)).Realize()
		if miss := x.MatMul(w).Realize().Sub(places).Abs().Max().Item(); miss != 0 {
			t.Errorf("a product of shape %v is off by %v", shape, miss)
		}
	}
}

func TestPaddingIsAMaskedCopy(t *testing.T) {
	for _, dtype := range factorTypes {
		p := programFor(likeGPUs["like-ampere"], func(input func(graph.DType, ...int) *graph.Node) *graph.Node {
			x, w := input(dtype, 64, 30, 30, 64).Permute([]int{0, 3, 1, 2}), input(dtype, 64, 3, 3, 64).Permute([]int{0, 3, 1, 2})
			slide := graph.Slide{Kernel: 3, Stride: 1, Dilation: 1, Before: 1, After: 1}
			c := graph.Convolution{Groups: 1, Out: 64, In: 64, Slides: []graph.Slide{slide, slide}}
			return c.Forward(x.Cast(graph.Float32), w.Cast(graph.Float32), []int{64, 64, 30, 30})
		})
		if code := p.Steps[0].Kernel.String(); len(p.Steps) != 1 || !strings.Contains(code, "copyasync") || loadsParameter(p.Steps[0].Kernel) {
			t.Errorf("a convolution of %v has %d kernels, or loads to registers:\n%.1500s", dtype, len(p.Steps), code)
		}
	}
}

func loadsParameter(k *ir.Kernel) (does bool) {
	ir.Walk(k.Body, func(in *ir.Instr) { does = does || in.Op == ir.Load && !in.Buffer.Local })
	return does
}

func TestAScatteredFactorThatIsUsedOftenIsPacked(t *testing.T) {
	for rows, kernels := range map[int]int{64: 1, 4096: 2} {
		p := programFor(likeGPUs["like-ampere"], func(input func(graph.DType, ...int) *graph.Node) *graph.Node {
			x, w, shape := input(graph.Float32, rows, 128, 1), input(graph.Float32, 128, 64).Slice(1, 0, 32, 2), []int{rows, 128, 32}
			return x.Expand(shape).Mul(w.Expand(shape)).Reduce(graph.Add, []int{1})
		})
		if k := p.Steps[len(p.Steps)-1].Kernel; len(p.Steps) != kernels || k.Params[2].Size != 128*64/kernels {
			t.Errorf("%d rows take %d kernels, of which the last is\n%.200v", rows, len(p.Steps), k)
		}
	}
}

func TestALongSumWithFewResultsIsSplit(t *testing.T) {
	for _, c := range []struct{ m, k, kernels int }{{512, 1 << 14, 2}, {4096, 4096, 1}} {
		p := productFor(likeGPUs["like-ampere"], graph.BFloat16, c.m, c.k, c.m, 1)
		if k := p.Steps[0].Kernel; len(p.Steps) != c.kernels || k.Tasks < 100 {
			t.Errorf("%s has %d groups, and is one of %d kernels", k.Name, k.Tasks, len(p.Steps))
		}
	}
}
