package compiler_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/tinyrepl/tinyrepl/compiler"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// kernelsFor returns the kernels that compute a tensor.
func kernelsFor(y *tensor.Tensor) (kernels []*ir.Kernel) {
	job, _ := jobFor((*handle.Var)(y).Peek())
	for _, step := range compiler.Compile(job).Steps {
		kernels = append(kernels, step.Kernel)
	}
	return kernels
}

func hasOp(kernels []*ir.Kernel, op ir.Op) (has bool) {
	for _, k := range kernels {
		ir.Walk(k.Body, func(in *ir.Instr) { has = has || in.Op == op })
	}
	return has
}

// checkTeams multiplies so many rows by a matrix of so many results and steps on the default device, and compares that with the CPU's floats.
func checkTeams(t *testing.T, q graph.Quantization, rows, results, steps int) {
	t.Helper()
	blocks := steps * q.StepBlocks()
	x, w := levels(rand.New(rand.NewPCG(1, 2)), rows, blocks*q.Values()), func() *tensor.Tensor {
		return randomBlocks(rand.New(rand.NewPCG(3, 4)), q, results, blocks)
	}
	y := x.Linear(w(), nil)
	if !hasOp(kernelsFor(y), ir.Dot) {
		t.Errorf("%v, with %d rows, %d results and %d steps, is not in integers", q, rows, results, steps)
	}
	y, x = y.To("cpu").Realize(), x.To("cpu").Realize()
	defer devices.Use(t, device.Default())
	devices.Use(t, "cpu")
	if miss := missOf(y, x, w()); !(miss < 1e-6) {
		t.Errorf("%v, with %d rows, %d results and %d steps, is off by %v", q, rows, results, steps, miss)
	}
}

func TestTeamsMultiplyEveryQuantizationInIntegers(t *testing.T) {
	devices.Use(t, "warps")
	for q := range graph.Quantizations {
		// Panels start at multiples of 16, 8, 4 and 2 bytes, the last is moved back, and some threads of a team have no step.
		for _, s := range [][3]int{{1, 8, 2}, {2, 6, 3}, {5, 11, 1}} {
			checkTeams(t, q, s[0], s[1], s[2])
		}
	}
	checkTeams(t, graph.Q3K, 1, 1, 1)
	checkTeams(t, graph.Q4K, 1, 3, 19) // a team is several warps
	checkTeams(t, graph.Q80, 32, 5, 2)
	checkTeams(t, graph.Q80, 1, 2, 600) // a row takes most of the shared memory
}

func TestRoundingTheActivationsIsOneKernel(t *testing.T) {
	devices.Use(t, "warps")
	for q := range graph.Quantizations {
		w := randomBlocks(rand.New(rand.NewPCG(3, 4)), q, 8, 1024/q.Values())
		if kernels := kernelsFor(tensor.Ones(1+int(q)%2, 1024).Realize().Linear(w, nil)); len(kernels) != 2 {
			t.Errorf("a product with %v has %d kernels", q, len(kernels))
		}
	}
}

func TestGPUsMultiplyEveryQuantizationInIntegers(t *testing.T) {
	devices.EachGPU(t, func(t *testing.T) {
		if device.TargetOf(device.Default()).Dots == ir.NoDots {
			t.Skip("it has no dot products of bytes")
		}
		shapes := [][3]int{{1, 24, 4}, {3, 7, 3}, {1, 3, 70}}
		for _, i := range devices.Sample(1, len(shapes)*int(graph.Quantizations)) {
			s := shapes[i%len(shapes)]
			checkTeams(t, graph.Quantization(i/len(shapes)), s[0], s[1], s[2])
		}
	})
}

func TestTeamsTakeAnyNumberOfRowsAndAnEpilogue(t *testing.T) {
	devices.Use(t, "warps")
	r := rand.New(rand.NewPCG(5, 6))
	w, bias := randomBlocks(r, graph.Q40, 12, 4), tensor.Randn(12).Realize()
	heads := func(y *tensor.Tensor) *tensor.Tensor { return y.Add(bias).Tanh().Unflatten(1, 2, 6).Transpose(0, 1) }
	layer := jit.New(func(x *tensor.Tensor) *tensor.Tensor { return heads(x.Linear(w, nil)) })
	for _, rows := range []int{9, 11, 7, 13, 6, 2, 1} {
		x := levels(r, rows, 128).Div(16).Realize()
		if miss := layer(x).Sub(heads(x.MatMul(w.T()))).Abs().Max().Item(); !(miss < 1e-5) {
			t.Errorf("%d rows are off by %v", rows, miss)
		}
	}
}

func TestTeamsRoundAsTheCPUDoesAndKeepNaNToItsRow(t *testing.T) {
	x := tensor.Randn(4, 768).Float32s()
	x[768+40], x[2*768+300] = float32(math.NaN()), float32(math.Inf(1))
	var results []*tensor.Tensor
	for _, name := range []string{"warps", "narrow"} {
		devices.Use(t, name)
		results = append(results, tensor.New(x, 4, 768).Linear(randomBlocks(rand.New(rand.NewPCG(7, 8)), graph.Q4K, 6, 3), nil).To("narrow").Realize())
	}
	if got := fmt.Sprint(results[0].IsFinite().Sum(1).Ints()); got != "[6 0 0 6]" {
		t.Errorf("the finite results of each row are %s", got)
	}
	got, want := results[0].Index(3), results[1].Index(3)
	if miss := got.Sub(want).Abs().Max().Div(want.Abs().Max()).Item(); !(miss < 1e-5) {
		t.Errorf("the results differ from the CPU's by %v", miss)
	}
}

func TestManyRowsMeetQuantizedWeightsOnAMatrixUnit(t *testing.T) {
	w := func() *tensor.Tensor { return randomBlocks(rand.New(rand.NewPCG(7, 8)), graph.Q80, 12, 4) }
	x := tensor.Randn(40, 128).Mul(1e25).Float32s() // which is beyond Float16
	rms := map[string]float64{}
	for _, name := range []string{"warps", "narrow", "barriers"} {
		devices.Use(t, name)
		x := tensor.New(x, 40, 128).Realize()
		y := x.Linear(w(), nil)
		if got := hasOp(kernelsFor(y), ir.MatrixMulAdd); got != (name == "warps") {
			t.Errorf("on %s, that a matrix unit does it is %v", name, got)
		}
		want := x.Cast(tensor.Float64).Linear(w().Cast(tensor.Float64), nil)
		rms[name] = y.Sub(want).Square().Sum().Div(want.Square().Sum()).Sqrt().Item()
	}
	if !(rms["warps"] < rms["narrow"] && rms["narrow"] < 1e-2 && rms["barriers"] < 1e-6) {
		t.Errorf("BFloat16 should lose less than a CPU's integers, and floats nothing, but the errors are %v", rms)
	}
}

func TestARowBeyondSharedMemoryIsWidened(t *testing.T) {
	devices.Use(t, "warps")
	y := tensor.Ones(32*1500).Realize().Linear(randomBlocks(rand.New(rand.NewPCG(7, 8)), graph.Q80, 2, 1500), nil)
	if hasOp(kernelsFor(y), ir.Dot) {
		t.Error("it is in integers")
	}
}
