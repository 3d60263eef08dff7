package main

import (
	encoding "encoding/binary"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/accel/amd"
	"github.com/tinyrepl/tinyrepl/accel/cuda"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/internal/testenv"
	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
	"github.com/tinyrepl/tinyrepl/tensor"
)

var every = flag.Bool("every", false, "compile every kernel of the workloads with the vendors' compilers, not a sample")

// A dry device collects kernels, and runs nothing.
type dry struct {
	accel.Device
	target  ir.Target
	kernels map[string]*ir.Kernel // by their text
}

func (d *dry) Target() ir.Target                        { return d.target }
func (*dry) Alloc(int) (accel.Block, error)             { return new(int), nil }
func (*dry) Free(accel.Block)                           {}
func (*dry) Write(accel.Span, func([]byte) error) error { return nil }
func (*dry) Copy(_, _ accel.Span) error                 { return nil }
func (*dry) Run([]accel.Launch) error                   { return nil }
func (*dry) Wait() error                                { return nil }

// Read is asked only whether an index was out of range.
func (*dry) Read(s accel.Span, use func([]byte) error) error {
	witness, _ := encoding.Append(nil, encoding.LittleEndian, int64(graph.NoFailure))
	return use(slices.Repeat(witness, s.Size/8+1)[:s.Size])
}

func (d *dry) Compile(kernels []*ir.Kernel) (codes []accel.Code, _ error) {
	for _, k := range kernels {
		d.kernels[k.String()], codes = k, append(codes, k)
	}
	return codes, nil
}

// kernelsOf returns the kernels that some work has for a target.
func kernelsOf(t *testing.T, target ir.Target, work func()) (kernels []*ir.Kernel) {
	d := &dry{target: target, kernels: map[string]*ir.Kernel{}}
	name := fmt.Sprint("dry", rand.Int()) // the engine never forgets a device
	accel.Register(name, func(int) (accel.Device, error) { return d, nil })
	devices.Use(t, name)
	work()
	for _, text := range slices.Sorted(maps.Keys(d.kernels)) {
		kernels = append(kernels, d.kernels[text])
	}
	return kernels
}

// A toolchain is a vendor's compiler for an architecture, and how to read what it makes.
type toolchain struct {
	target       ir.Target
	build        func([]*ir.Kernel) ([]byte, error)
	disassembler []string
	products     map[tensor.DType]string // the matrix instruction for each
	log          *string                 // if set, what ptxas said at the last build
}

func nvidia(t *testing.T, capability int) toolchain {
	t.Setenv("TINY_TF32", "1")
	c, err := cuda.NewCompiler("", 13, capability)
	if err != nil {
		testenv.Missing(t, err.Error())
	}
	c.Options = append(c.Options, "--ptxas-options=-v")
	return toolchain{c.Target, c.Build, []string{os.ExpandEnv("$CUDA_HOME/bin/nvdisasm"), "-c"},
		map[tensor.DType]string{tensor.Float16: "HMMA.16816.F32 ", tensor.BFloat16: "HMMA.16816.F32.BF16 ", tensor.Float32: "HMMA.1688.F32.TF32 "},
		keepLog(&c.DestroyProgram, c.GetProgramLogSize, c.GetProgramLog)}
}

// keepLog has a compiler save the log of each program before it destroys that.
func keepLog[Program, Status any](destroy *func(*Program) Status, size func(Program, *int) Status, get func(Program, *byte) Status) *string {
	log, then := new(string), *destroy
	*destroy = func(program *Program) Status {
		var bytes int
		size(*program, &bytes)
		text := make([]byte, bytes+1)
		get(*program, &text[0])
		*log = string(text)
		return then(program)
	}
	return log
}

func radeon(t *testing.T, arch, instruction string) toolchain {
	c, err := amd.NewCompiler("", arch)
	if err != nil {
		testenv.Missing(t, err.Error())
	}
	return toolchain{c.Target, c.Build, []string{os.ExpandEnv("$ROCM_PATH/bin/llvm-objdump"), "-d"},
		map[tensor.DType]string{tensor.Float16: instruction + "_f16 ", tensor.BFloat16: instruction + "_bf16 "}, nil}
}

var (
	spillCount = regexp.MustCompile(`Function properties for (\w+)\n.*?(\d+) bytes spill stores`)
	function   = regexp.MustCompile(`(?m)^(?:\.text\.|[0-9a-f]+ <)(\w+)>?:$`)
	spill      = regexp.MustCompile(`\bSTL\b|\bscratch_store`)
	wideLoad   = regexp.MustCompile(`LDG\.E\.128|LDGSTS\S*\.128|global_load_(dwordx4|b128)`)
	halfLoad   = regexp.MustCompile(`LDG\.E\.U16|global_load_(ushort|short|u16|d16)`)
)

// disassemble is disassembleEach as one text.
func (c toolchain) disassemble(t *testing.T, kernels []*ir.Kernel) string {
	return strings.Join(c.disassembleEach(t, kernels), "")
}

// disassembleEach returns the code of each kernel, and fails the test if a contraction or a user of the matrix unit keeps registers in memory.
func (c toolchain) disassembleEach(t *testing.T, kernels []*ir.Kernel) []string {
	if _, err := exec.LookPath(c.disassembler[0]); err != nil {
		testenv.Missing(t, "there is no "+c.disassembler[0])
	}
	code, err := c.build(kernels)
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "code")
	if err := os.WriteFile(path, code, 0o644); err != nil {
		t.Fatal(err)
	}
	output, err := exec.Command(c.disassembler[0], c.disassembler[1], path).CombinedOutput()
	text := string(output)
	names, bodies := function.FindAllStringSubmatch(text, -1), function.Split(text, -1)[1:]
	if err != nil || len(names) != len(kernels) {
		t.Fatalf("%d kernels are in the disassembly of %d: %v\n%.500s", len(names), len(kernels), err, text)
	}
	spills := map[string]string{}
	if c.log != nil {
		for _, found := range spillCount.FindAllStringSubmatch(*c.log, -1) {
			spills[found[1]] = found[2]
		}
	}
	codes := make([]string, len(kernels))
	for i, name := range names {
		number, _ := strconv.Atoi(name[1][strings.LastIndex(name[1], "_")+1:]) // a symbol ends with its kernel's
		codes[number] = bodies[i]
		isMain := strings.Contains(name[1], "contract") || multipliesHalves(kernels[number])
		if isMain && (spill.MatchString(bodies[i]) || c.log != nil && spills[name[1]] != "0") {
			t.Errorf("%s spills registers: %q bytes by ptxas", name[1], spills[name[1]])
		}
	}
	return codes
}

// otherTypes uses the types that the workloads do not, in vectors, shuffles and functions.
func otherTypes() {
	var results []*tensor.Tensor
	for _, dtype := range []tensor.DType{tensor.Uint8, tensor.Int32, tensor.Int64, tensor.Float16, tensor.BFloat16, tensor.Float64} {
		x := tensor.NewAs(dtype, make([]float32, 1<<10)).Realize()
		results = append(results, x.Mul(x).Add(x.Max()), x.Cast(tensor.Float64).Sqrt().Exp().Floor())
	}
	tensor.Realize(results...)
}

func TestTheVendorsCompileTheWorkloads(t *testing.T) {
	for arch, find := range map[string]func(*testing.T) toolchain{
		"sm_80":   func(t *testing.T) toolchain { return nvidia(t, 80) },
		"sm_90":   func(t *testing.T) toolchain { return nvidia(t, 90) },
		"gfx942":  func(t *testing.T) toolchain { return radeon(t, "gfx942", "v_mfma_f32_16x16x16") },
		"gfx1100": func(t *testing.T) toolchain { return radeon(t, "gfx1100", "v_wmma_f32_16x16x16") },
	} {
		t.Run(arch, func(t *testing.T) {
			c := find(t)
			usual := c.target
			usual.MatrixUnits = slices.DeleteFunc(slices.Clone(usual.MatrixUnits), func(u *ir.MatrixUnit) bool { return u.Input == ir.TF32 })
			kernels := kernelsOf(t, usual, func() {
				for _, build := range []func() func() *tensor.Tensor{matmul, fused, mlp, convnet, gpt, resnet18} {
					build()()
				}
			})
			if !*every {
				rand.New(rand.NewPCG(uint64(arch[len(arch)-2]), 0)).Shuffle(len(kernels), func(i, j int) { kernels[i], kernels[j] = kernels[j], kernels[i] })
				kernels = kernels[:10]
			}
			t.Log(len(kernels), "kernels")
			c.disassemble(t, kernels)

			c.disassemble(t, kernelsOf(t, c.target, otherTypes))

			for dtype, instruction := range c.products {
				kernels := kernelsOf(t, c.target, func() {
					x := tensor.NewAs(dtype, make([]float32, 1<<20), 1024, 1024).Realize()
					x.MatMul(x).Realize()
				})
				if text := c.disassemble(t, kernels); !strings.Contains(text, instruction) || !wideLoad.MatchString(text) || halfLoad.MatchString(text) {
					t.Errorf("a product of %v has no %s, or does not load vectors", dtype, instruction)
				}
			}
		})
	}
}
