package onnx

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/distributions"
	"github.com/tinyrepl/tinyrepl/internal/testenv"
	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/models/encoder"
	"github.com/tinyrepl/tinyrepl/models/onnx/internal/export"
	"github.com/tinyrepl/tinyrepl/models/onnx/internal/format"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// An exported function must give its own results at some sizes, and its file must fail at others.
type exported struct {
	fn      func(state.Dict) state.Dict
	inputs  func(sizes ...int) state.Dict
	sizes   [][]int // the first are the example's
	refused [][]int
	opts    []Option
	ports   string // the inputs of the file, if they matter
	ops     string // some that it has
}

func ofX(fn func(x ten) ten) func(state.Dict) state.Dict {
	return func(in state.Dict) state.Dict { return state.Dict{"y": fn(in["x"])} }
}

func allOfX(fn func(x ten) []ten) func(state.Dict) state.Dict {
	return func(in state.Dict) state.Dict {
		outputs := state.Dict{}
		for i, y := range fn(in["x"]) {
			outputs[fmt.Sprint("y", i)] = y
		}
		return outputs
	}
}

func waveOf(phase int, shape ...int) ten {
	return expect.Wave(phase, shape...).Cast(tensor.Float32).Detach().Realize()
}

func justX(shape ...int) state.Dict { return state.Dict{"x": waveOf(1, shape...)} }

func idsOf(classes int, shape ...int) ten {
	return tensor.Arange(tensor.Shape(shape).Size()).Mul(7).Mod(classes - 3).Add(3).Reshape(shape...).Realize()
}

// budget shortens an export. The smallest trace takes 256 of it.
func budget(ops int) Option { return Option{func(s *export.Sizes) { s.Budget = ops }} }

// check leaves a case for ONNX Runtime at path.
func (e exported) check(t *testing.T, path string) {
	check(t, Export(path, e.fn, e.inputs(e.sizes[0]...), append([]Option{budget(1 << 18)}, e.opts...)...))
	m, err := Load(path)
	check(t, err)
	if ports := strings.Join(mapped(m.Inputs, Port.String), ", "); e.ports != "" && ports != e.ports {
		t.Errorf("the inputs are %s, want %s", ports, e.ports)
	}
	for op := range strings.FieldsSeq(e.ops) {
		if !slices.ContainsFunc(nodesOf(t, path), func(n *format.Node) bool { return n.Op == op }) {
			t.Errorf("the file has no %s", op)
		}
	}
	runs := state.Dict{}
	for i, sizes := range slices.Concat(e.sizes, e.refused) {
		inputs := e.inputs(sizes...)
		got, err := m.Run(inputs)
		for name, x := range inputs {
			runs[fmt.Sprint(i, "/in/", name)] = x
		}
		if i >= len(e.sizes) {
			if err == nil {
				t.Errorf("sizes %v are not refused", sizes)
			}
			continue
		}
		want := e.fn(inputs)
		if err == nil {
			err = compare(got, want, 1e-5)
		}
		if err != nil {
			t.Errorf("at sizes %v: %v", sizes, err)
		}
		for name, y := range want {
			runs[fmt.Sprint(i, "/out/", name)] = y.Detach()
		}
	}
	check(t, state.Save(strings.TrimSuffix(path, "onnx")+"safetensors", runs, state.Metadata(map[string]string{"tolerance": "1e-4"})))
}

func nodesOf(t *testing.T, path string) []*format.Node {
	s := &source{path: path}
	defer s.close()
	file, err := s.read()
	check(t, err)
	return file.Graph.Nodes
}

func checkExports(t *testing.T, cases map[string]exported) {
	folder := t.TempDir()
	for name, e := range cases {
		t.Run(name, func(t *testing.T) { e.check(t, filepath.Join(folder, name+".onnx")) })
	}
	t.Run("in ONNX Runtime", func(t *testing.T) { checkInRuntime(t, folder) })
}

func checkInRuntime(t *testing.T, folder string) {
	python := os.Getenv("TINY_PYTHON")
	if python == "" || exec.Command(python, "-c", "import onnx, onnxruntime").Run() != nil {
		testenv.Missing(t, "TINY_PYTHON does not name a Python with onnx and onnxruntime")
	}
	if output, err := exec.Command(python, "-B", "testdata/run_exports.py", folder).Output(); err != nil || len(output) > 0 {
		t.Errorf("%v\n%s", err, output)
	}
}

var (
	matrices = [][]int{{2, 5}, {1, 1}, {7, 45}}
	images   = [][]int{{2, 3, 8, 8}, {1, 3, 5, 12}, {3, 3, 47, 7}}
)

func TestExportedOpsGiveOurResults(t *testing.T) {
	w, taps, gain := waveOf(2, 6, 4), waveOf(3, 4, 3, 3, 3), waveOf(4, 4).Add(2)
	lstm := nn.NewLSTM(4, 3, nn.Bidirectional())
	quantized := nn.NewLinear(32, 32)
	nn.Quantize(quantized, 8)
	cases := map[string]exported{
		"layers": {inputs: justX, sizes: [][]int{{1, 3, 4}, {5, 1, 4}, {2, 50, 4}}, ports: "x float32 (batch, x_1, 4)",
			ops: "MatMul LayerNormalization Gelu Softmax LogSoftmax Sigmoid Clip LeakyRelu ReduceMean ArgMax",
			fn: allOfX(func(x ten) []ten {
				y := x.LayerNorm(1e-5).Mul(gain).Add(gain).Linear(w, nil)
				return []ten{y.GELU().Softmax(1), y.GELUTanh().LogSoftmax(-1), y.SiLU().RMSNorm(1e-6).Mean(1), y.Mul(4).ReLU6(), y.LeakyReLU(0.1).ArgMax(1)}
			})},
		"windows": {inputs: justX, sizes: images, ports: "x float32 (batch, 3, x_2, x_3)", ops: "Conv BatchNormalization Relu MaxPool AveragePool ConvTranspose",
			fn: allOfX(func(x ten) []ten {
				y := x.Conv2d(taps, gain, tensor.Stride(2), tensor.Padding(1)).BatchNorm(gain, gain, gain, gain, 1e-5).ReLU()
				return []ten{
					y.MaxPool2d(3, tensor.Stride(2), tensor.Padding(1)), x.MaxPool2d(2, tensor.CeilMode()), x.AvgPool2d(2), x.AdaptiveAvgPool(1, 1),
					y.ConvTranspose2d(taps, nil, tensor.Stride(2), tensor.OutputPadding(1)), x.Pad([]int{0, -x.Dim(3) & 7, 1, 1}, tensor.Fill(2)),
				}
			})},
		"interpolation": {inputs: justX, sizes: images, ports: "x float32 (batch, x_1, x_2, x_3)", ops: "Resize", fn: allOfX(func(x ten) []ten {
			return []ten{
				x.Interpolate([]int{2 * x.Dim(2), 9}, "nearest"), x.Interpolate([]int{7}, "nearest-exact"), x.Interpolate([]int{2 * x.Dim(2), 6}, "bilinear"),
				x.Interpolate([]int{6, 6}, "bicubic", tensor.AlignCorners()), x.Interpolate([]int{6, 6}, "bicubic", tensor.Antialias()),
			}
		})},
		"numbers": {inputs: justX, sizes: matrices, ports: "x float32 (batch, x_1)", fn: allOfX(func(x ten) []ten {
			rows, n := x.Dim(0), x.Dim(1)
			return []ten{
				x.Div(math.Sqrt(float64(n))), x.Add(rows*n - 3), x.Mul(n / 37), x.Mul(min(n, 20)), x.Mul(math.Log(float64(n))), x.Narrow(1, n/2, n-n/2),
				x.Add(tensor.Arange(0.5, float64(n))), x.Flip(1).CumSum(1), tensor.Cat(1, x, x.Sum(1).Unsqueeze(1)).Flatten(),
			}
		})},
		"indices": {inputs: justX, sizes: [][]int{{2, 5}, {1, 2}, {3, 300}}, ports: "x float32 (batch, x_1)", refused: [][]int{{2, 1}}, fn: allOfX(func(x ten) []ten {
			best, at := x.TopK(2, 1)
			bytes := x.Mul(100).Cast(tensor.Int8)
			peaks, _ := x.CumMax(1)
			return []ten{best, x.Scatter(1, at, best.Neg()), x.Index(nil, tensor.Ellipsis(), []int{-1, 0}), bytes.Mul(3).Mod(7), peaks, x.Cast(tensor.Float16).Gt(0.1)}
		})},
		"checks": {sizes: [][]int{{3, 5}, {1, 0}}, refused: [][]int{{3, 6}, {3, -1}}, fn: ofX(w.Embedding),
			inputs: func(s ...int) state.Dict { return state.Dict{"x": tensor.Full(s[1], s[0])} }},
		"attention": {sizes: [][]int{{1, 4, 4}, {3, 1, 7}, {2, 9, 1}}, ports: "k float32 (batch, 2, k_2, k_3), mask bool (batch, k_2), q float32 (batch, q_1, q_2, k_3)",
			inputs: func(s ...int) state.Dict {
				return state.Dict{"q": waveOf(1, s[0], 4, s[1], 4), "k": waveOf(2, s[0], 2, s[2], 4), "mask": waveOf(3, s[0], s[2]).Gt(0)}
			},
			fn: func(in state.Dict) state.Dict {
				q, k, mask := in["q"], in["k"], tensor.Mask(in["mask"].Unsqueeze(1).Unsqueeze(1))
				return state.Dict{
					"masked": tensor.Attention(q, k, k, mask, tensor.Causal()),
					"cached": tensor.Attention(q, k, k, tensor.Causal(), tensor.KeyLength((k.Dim(2)+1)/2)),
				}
			}},
		"hidden NaNs": {sizes: [][]int{{2, 5, 4}, {1, 3, 4}}, inputs: justX, fn: allOfX(func(x ten) []ten {
			last := x.Dim(1) - 1
			isReal := tensor.Arange(x.Dim(1)).Lt(last)
			padded := tensor.Where(isReal.Unsqueeze(1), x, math.NaN())
			return []ten{
				tensor.Attention(x, padded, padded, tensor.Mask(isReal)),
				tensor.Attention(x, padded, padded, tensor.KeyLength(last), tensor.Mask(x.Sum(-1).Unsqueeze(1))),
				tensor.Attention(x, padded, x, tensor.Causal()),
			}
		})},
		"loops": {inputs: justX, sizes: [][]int{{2, 5, 4}, {1, 1, 4}, {3, 11, 4}}, ports: "x float32 (batch, x_1, 4)", ops: "Scan", fn: ofX(lstm.Forward)},
		"gradient": {inputs: justX, sizes: images[:2], opts: []Option{Axes("x", "batch", "", "height", "width")}, fn: ofX(func(x ten) ten {
			x = x.Detach().SetRequiresGrad(true)
			return tensor.Gradient(x.Conv2d(taps, nil, tensor.Stride(2)).Tanh().Mean(), x)[0]
		})},
		"fourier":   {inputs: justX, sizes: [][]int{{2, 8}, {1, 15}}, fn: allOfX(func(x ten) []ten { re, im := x.RFFT(1); return []ten{re, im} })},
		"quantized": {inputs: justX, sizes: [][]int{{2, 32}, {5, 32}}, fn: ofX(func(x ten) ten { return quantized.Forward(x.Sign()) })},
		"vmap":      {inputs: justX, sizes: matrices, fn: ofX(func(x ten) ten { return tensor.Vmap(func(xs ...ten) ten { return xs[0].ArgSort(0) }, x) })},
		"jitted":    {inputs: justX, sizes: matrices, fn: ofX(jit.New(func(x ten) ten { return x.Exp().Realize() }))},
	}
	for name, e := range cases {
		e.opts = append(e.opts, Sampled())
		cases[name] = e
	}
	checkExports(t, cases)
}

// above returns a function that changes its ways above a length.
func above(length int, other func(x ten) ten) func(state.Dict) state.Dict {
	return ofX(func(x ten) ten {
		if x.Dim(1) > length {
			return other(x)
		}
		return x.Sin()
	})
}

func stepByStep(x ten) ten {
	total := x.Narrow(1, 0, 1)
	for i := range x.Dim(1) {
		total = total.Mul(0.5).Add(x.Narrow(1, i, 1))
	}
	return total
}

func withSquares(x ten) ten {
	squares := make([]float32, x.Dim(1))
	for i := range squares {
		squares[i] = float32(i * i)
	}
	return x.Add(tensor.New(squares))
}

// croppedAbove masks the positions from 50 on, but only above a length.
func croppedAbove(length int) func(state.Dict) state.Dict {
	return above(length, func(x ten) ten { return x.Sin().Mul(tensor.Arange(x.Dim(1)).Lt(50)) })
}

func TestExportOpensOnlyTheSizesAtWhichItIsRight(t *testing.T) {
	const open, fixed = "x float32 (batch, x_1)", "x float32 (batch, 5)"
	both, others := [][]int{{2, 5}, {1, 5}}, [][]int{{2, 6}}
	sampled := []Option{Sampled()}
	checkExports(t, map[string]exported{
		"named":        {inputs: justX, fn: ofX(ten.Sin), sizes: both, refused: others, opts: []Option{Axes("x", "rows")}, ports: "x float32 (rows, 5)"},
		"fixed":        {inputs: justX, fn: ofX(ten.Sin), sizes: both[:1], opts: []Option{FixedSizes()}, ports: "x float32 (2, 5)"},
		"limited":      {inputs: justX, fn: above(99, ten.Cos), sizes: [][]int{{2, 5}, {2, 99}}, refused: [][]int{{2, 100}}, opts: []Option{Axes("x", "", "n"), Limit("n", 99)}},
		"threshold":    {inputs: justX, fn: above(900, ten.Cos), sizes: [][]int{{2, 5}, {1, 1}, {1, 900}}, refused: [][]int{{1, 901}}, ports: open},
		"far":          {inputs: justX, fn: above(1<<24, func(x ten) ten { return x.Add(0).Sin() }), sizes: [][]int{{2, 5}, {1, 3000}}, ports: open, opts: sampled},
		"least":        {inputs: justX, fn: above(1, ten.Cos), sizes: [][]int{{2, 5}, {1, 2}}, refused: [][]int{{2, 1}}, ports: open},
		"shortcut":     {inputs: justX, fn: croppedAbove(50), sizes: [][]int{{2, 5}, {1, 1}, {1, 51}, {2, 400}}, ports: open, opts: sampled},
		"own shortcut": {inputs: justX, fn: croppedAbove(50), sizes: [][]int{{2, 5}, {1, 1}, {1, 50}}, refused: [][]int{{1, 51}}},
		"no shortcut":  {inputs: justX, fn: croppedAbove(51), sizes: [][]int{{2, 5}, {1, 51}}, refused: [][]int{{1, 52}}, opts: sampled},
		"refusal":      {inputs: justX, fn: above(512, func(ten) ten { panic("too long") }), sizes: [][]int{{2, 5}, {1, 512}}, refused: [][]int{{1, 513}}},
		"go loop":      {inputs: justX, fn: ofX(stepByStep), sizes: both, refused: others, ports: fixed},
		"go table":     {inputs: justX, fn: ofX(withSquares), sizes: both, refused: others, ports: fixed},
		"go ramp": {inputs: justX, sizes: [][]int{{2, 5}, {1, 1}, {7, 30}}, ports: open, fn: ofX(func(x ten) ten {
			places := make([]int, x.Size())
			for i := range places {
				places[i] = i
			}
			return x.Add(tensor.New(places, x.Shape()...))
		})},
		"round":     {inputs: justX, sizes: both, refused: [][]int{{2, 100}}, fn: ofX(func(x ten) ten { return x.Mul(min(x.Dim(1)%100, 1)) })},
		"steps":     {inputs: justX, sizes: [][]int{{2, 5}, {1, 2999}, {1, 3000}, {1, 30000}}, opts: sampled, fn: ofX(func(x ten) ten { return x.Add(x.Dim(1) / 3000) })},
		"go number": {inputs: justX, fn: ofX(func(x ten) ten { return x.Mul(math.Sin(float64(x.Dim(1)))) }), sizes: both, refused: others, ports: fixed},
		"one": {inputs: func(s ...int) state.Dict { return state.Dict{"x": tensor.Zeros(s...)} }, sizes: [][]int{{1, 5}, {1, 7}}, ports: "x float32 (1, x_1)",
			fn: ofX(func(x ten) ten { return x.Mul(min(x.Dim(0), 2)) })},
		"product": {inputs: justX, sizes: both[:1], refused: [][]int{{30, 30}}, fn: ofX(func(x ten) ten {
			if x.Size() > 100 {
				return x.Cos()
			}
			return x.Sin()
		})},
	})
}

// onlyIf returns a function that changes its ways at some sizes.
func onlyIf(is func(x ten) bool, other func(x ten) ten) func(state.Dict) state.Dict {
	return ofX(func(x ten) ten {
		if is(x) {
			return other(x)
		}
		return x.Sin()
	})
}

func at77(other func(x ten) ten) func(state.Dict) state.Dict {
	return onlyIf(func(x ten) bool { return x.Dim(1) == 77 }, other)
}

// attend reads both sizes, and its ops take shortcuts where one is 1.
func attend(x ten, scale float64) ten {
	y := x.Reshape(x.Dim(0), 1, x.Dim(1), 1).Mul(scale)
	return tensor.Attention(y, y, y, tensor.Causal()).CumSum(2).Flatten(1)
}

func TestExportServesNoSizeThatItHasNotChecked(t *testing.T) {
	rare := func(fn func(state.Dict) state.Dict) exported {
		return exported{fn: fn, inputs: justX, sizes: [][]int{{2, 5}, {1, 76}, {2000, 78}, {1, 1024}}, refused: [][]int{{2, 77}, {1, 1025}, {2, 0}}}
	}
	eights := func(fn func(state.Dict) state.Dict, opts ...Option) exported {
		return exported{fn: fn, inputs: justX, opts: opts, sizes: [][]int{{2, 16}, {1, 8}, {3, 1000}}, refused: [][]int{{2, 4}, {2, 20}, {1, 1001}, {1, 100001}}}
	}
	joint := func(is func(x ten) bool, refused ...[]int) exported {
		return exported{
			fn: onlyIf(is, ten.Cos), inputs: justX, opts: []Option{budget(1 << 19)},
			sizes: [][]int{{2, 5}, {7, 12}, {16, 128}, {2, 77}}, refused: append(refused, []int{17, 5}, []int{2, 129}),
		}
	}
	isOdd := func(x ten) bool { return x.Dim(1)%8 != 0 }
	checkExports(t, map[string]exported{
		"rare ops":  rare(at77(ten.Cos)),
		"rare edge": rare(at77(func(x ten) ten { return x.Sin().Clamp(-9, 9) })), // which no made-up input shows
		"rare number": rare(ofX(func(x ten) ten {
			return x.Mul(map[bool]float64{true: 2, false: 3}[x.Dim(1) == 77])
		})),
		"rare table": rare(ofX(func(x ten) ten {
			return x.Unsqueeze(2).Mul(tensor.New([]float32{1, 5, map[bool]float32{true: 2, false: 3}[x.Dim(1) == 77]}))
		})),
		"rare panic": rare(at77(func(ten) ten { panic("not 77") })),
		"goroutine": rare(onlyIf(func(x ten) bool {
			length := make(chan int)
			go func() { length <- x.Dim(1) }()
			return <-length == 77
		}, ten.Cos)),
		"distribution": rare(onlyIf(func(x ten) bool { return distributions.Normal(x.Sum(0), 1).BatchShape()[0] == 77 }, ten.Cos)),
		"batch":        rare(onlyIf(func(x ten) bool { return encoder.Batch{IDs: x}.Time() == 77 }, ten.Cos)),
		"printed":      rare(onlyIf(func(x ten) bool { return strings.Contains(fmt.Sprint(x.Sum(0)), "(77") }, ten.Cos)),
		"jitted": rare(func() func(state.Dict) state.Dict {
			inner := at77(ten.Cos)
			return ofX(jit.New(func(x ten) ten { return inner(state.Dict{"x": x})["y"] }))
		}()),
		"any order": {
			fn: func(in state.Dict) state.Dict {
				outputs := state.Dict{}
				for name, x := range in {
					outputs[name+"2"] = x.Div(x.Dim(-1))
				}
				return outputs
			},
			inputs: func(s ...int) state.Dict {
				return state.Dict{"a": waveOf(1, s[0], 3), "b": waveOf(2, s[0], 4), "c": waveOf(3, s[0], 5)}
			},
			sizes: [][]int{{2}, {9001}}, opts: []Option{Axes("a", "n"), Axes("b", "n"), Axes("c", "n")},
		},
		"pieces":          {fn: onlyIf(func(x ten) bool { return len(x.Split(1, 1000)) == 77 }, ten.Cos), inputs: justX, sizes: [][]int{{2, 5}, {1, 1001}}, refused: [][]int{{1, 76500}}},
		"multiples":       eights(onlyIf(isOdd, func(ten) ten { panic("not a multiple of 8") })),
		"named multiples": eights(onlyIf(isOdd, func(ten) ten { panic("not a multiple of 8") }), Axes("x", "batch", "length")),
		"padded":          eights(onlyIf(isOdd, ten.Cos)),
		"op's multiples":  eights(ofX(func(x ten) ten { return x.Unflatten(1, -1, 8).Sum(2) })),
		"product":         joint(func(x ten) bool { return x.Size() == 77 }, []int{7, 11}, []int{11, 7}, []int{1, 77}),
		"square":          joint(func(x ten) bool { return x.Dim(0) == x.Dim(1) }, []int{1, 1}, []int{5, 5}, []int{13, 13}),
		"short circuit":   joint(func(x ten) bool { return x.Dim(1) == 77 && x.Dim(0) == 13 }, []int{13, 77}),
		"within a shortcut": {
			fn: ofX(func(x ten) ten {
				return attend(x, map[bool]float64{true: 2, false: 3}[x.Dim(0) == 1 && x.Dim(1) == 45])
			}),
			inputs: justX, sizes: [][]int{{2, 5}, {1, 1}, {3, 1}, {1, 44}, {1, 46}, {2, 45}}, refused: [][]int{{1, 45}},
		},
		"unread":  {fn: ofX(func(x ten) ten { return x.Softmax(1) }), inputs: justX, sizes: [][]int{{2, 5}, {1, 70001}, {9001, 3}}},
		"limit":   {fn: ofX(func(x ten) ten { return x.Mul(x.Dim(1)) }), inputs: justX, opts: []Option{Axes("x", "", "n"), Limit("n", 1500)}, sizes: [][]int{{2, 5}, {2, 1500}}, refused: [][]int{{2, 1501}}},
		"default": {fn: ofX(func(x ten) ten { return x.Mul(x.Dim(1)) }), inputs: justX, opts: []Option{budget(export.Budget)}, sizes: [][]int{{2, 5}, {1, 8192}}, refused: [][]int{{1, 8193}}},
		"one name": {
			fn: func(in state.Dict) state.Dict { return state.Dict{"y": in["a"].Add(in["b"])} }, opts: []Option{Axes("a", "n"), Axes("b", "n")},
			inputs: func(s ...int) state.Dict { return state.Dict{"a": waveOf(1, s[0]), "b": waveOf(2, s[1])} },
			sizes:  [][]int{{3, 3}, {1, 1}}, refused: [][]int{{3, 1}},
		},
	})
}

func TestExportNamesTheCauseAndKeepsTheOldFile(t *testing.T) {
	path, count, calls := filepath.Join(t.TempDir(), "model.onnx"), tensor.Zeros().Realize(), 0
	check(t, os.WriteFile(path, []byte("old"), 0o600))
	length, norm := []Option{Axes("x", "batch", "length")}, nn.NewBatchNorm(5)
	for want, c := range map[string]exported{
		"cannot read a tensor":                               {fn: ofX(func(x ten) ten { return x.Mul(x.Max().Item()) })},
		"draws random numbers":                               {fn: ofX(func(x ten) ten { return x.Dropout(0.5) })},
		"changes a tensor":                                   {fn: ofX(func(x ten) ten { count.Assign(count.Add(1)); return x })},
		"a batch norm in training":                           {fn: ofX(norm.Forward)},
		"the same each time":                                 {fn: ofX(func(x ten) ten { calls++; return x.Mul(calls) })},
		"no form of Bitcast from float32 to int32, Cholesky": {fn: ofX(func(x ten) ten { return x.MatMul(x.T()).Cholesky().Bitcast(tensor.Int32) })},
		"an input and of an output":                          {fn: func(in state.Dict) state.Dict { return in }},
		"returns no tensor":                                  {fn: func(state.Dict) state.Dict { return nil }},
		"the function is nil":                                {},
		"as a Go loop":                                       {fn: ofX(stepByStep), opts: length},
		"computed in Go":                                     {fn: ofX(withSquares), opts: length},
		`onnx.Limit("length", 99)`:                           {fn: above(99, ten.Cos), opts: length},
		"at batch = 2, length = 77":                          {fn: at77(ten.Cos), opts: length},
		"a branch of its own":                                {fn: at77(func(x ten) ten { return x.Sin().Clamp(-9, 9) }), opts: length},
		"do not align":                                       {fn: ofX(func(x ten) ten { return x.MatMul(tensor.Ones(5)) }), opts: length},
		"which the example lacks":                            {fn: ofX(ten.Sin), opts: []Option{Axes("z", "batch")}},
		"have sizes 2 and 5":                                 {fn: ofX(ten.Sin), opts: []Option{Axes("x", "n", "n")}},
		"needs a name that Axes give":                        {fn: ofX(ten.Sin), opts: []Option{Limit("n", 3)}},
	} {
		if err := Export(path, c.fn, justX(2, 5), append(c.opts, budget(1<<18))...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error is %v, and lacks %q", err, want)
		}
	}
	if data, _ := os.ReadFile(path); string(data) != "old" || count.Item() != 0 {
		t.Errorf("the file has %q, and the count is %v", data, count.Item())
	}
}

func TestLoadedModelExportsAgain(t *testing.T) {
	path, w := filepath.Join(t.TempDir(), "first.onnx"), waveOf(2, 4)
	check(t, Export(path, above(9, func(ten) ten { panic("too long") }), justX(2, 5)))
	_, err := loaded(Load(path)).Run(justX(2, 10))
	if err == nil || !strings.Contains(err.Error(), "x_1 must be at most 9") {
		t.Errorf("past its limit the error is %v", err)
	}
	check(t, Export(path, ofX(func(x ten) ten { return x.Mul(w).Flatten().Softmax(0) }), justX(2, 5, 4), budget(1<<18)))
	m := loaded(Load(path))
	m.Weights["weight_1"].Assign(w.Neg())
	exported{fn: m.Forward, inputs: justX, sizes: [][]int{{2, 5, 4}, {3, 1, 4}}}.check(t, path)
}

func TestLargeWeightsLieBesideTheExport(t *testing.T) {
	folder := t.TempDir()
	path := filepath.Join(folder, "model.onnx")
	for phase := range 2 {
		first, second := waveOf(phase, 33, 20), waveOf(5, 30, 33)
		fn, inputs := ofX(func(x ten) ten { return x.Linear(first, nil).Linear(second, nil) }), justX(2, 20)
		exported{fn: fn, inputs: justX, sizes: [][]int{{2, 20}}}.check(t, filepath.Join(folder, "whole.onnx"))
		m, err := export.Model(fn, inputs, export.Sizes{})
		check(t, err)
		check(t, export.Write(path, m, 1000))
	}
	check(t, os.Rename(filepath.Join(folder, "whole.safetensors"), filepath.Join(folder, "model.safetensors")))
	check(t, os.Remove(filepath.Join(folder, "whole.onnx")))
	check(t, runCase(path))
	if data, _ := filepath.Glob(path + ".*.data"); len(data) != 1 {
		t.Errorf("the files of weights are %v", data)
	}
	checkInRuntime(t, folder)
}
