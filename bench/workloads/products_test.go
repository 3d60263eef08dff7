package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// halfStep returns a training step of a model in a half type.
func halfStep(dtype tensor.DType, model nn.Sequential, x, y *tensor.Tensor) func() *tensor.Tensor {
	nn.Cast(model, dtype)
	return trainStep(append(model, nn.Func(func(x *tensor.Tensor) *tensor.Tensor { return x.Cast(tensor.Float32) })), x, y)
}

// gpt2Step is that of a layer of GPT-2, with its vocabulary of an odd size.
func gpt2Step(dtype tensor.DType) {
	const words, width = 50257, 768
	model := nn.Sequential{nn.NewEmbedding(words, width), newBlock(width, 12), nn.NewLayerNorm(width), nn.NewLinear(width, words)}
	halfStep(dtype, model, tensor.RandInt(0, words, 8, 1024), tensor.RandInt(0, words, 8, 1024))()
}

// resnetStep is that of some of ResNet's layers.
func resnetStep(dtype tensor.DType) {
	model := nn.Sequential{
		convNorm(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(2), convNorm(64, 64, 3, 1), nn.ReLU(), convNorm(64, 256, 3, 2), nn.ReLU(), convNorm(256, 256, 3, 1),
		nn.Func(func(x *tensor.Tensor) *tensor.Tensor { return x.Mean(2, 3) }),
	}
	halfStep(dtype, model, tensor.Randn(64, 3, 224, 224).Cast(dtype), tensor.RandInt(0, 256, 64))()
}

// multipliesHalves reports whether a kernel gives halves to the matrix unit.
func multipliesHalves(k *ir.Kernel) (does bool) {
	ir.Walk(k.Body, func(in *ir.Instr) { does = does || in.Op == ir.MatrixMulAdd && in.Unit.Input.PerWord() == 2 })
	return does
}

// An architecture is a GPU's compiler, the half type that its matrix unit should get, and what its products should be made of.
type architecture struct {
	name         string
	find         func(*testing.T) toolchain
	half         tensor.DType
	instructions []string
}

func architectures() []architecture {
	sm := func(capability int) architecture {
		find := func(t *testing.T) toolchain { return nvidia(t, capability) }
		if capability < 80 { // which has neither bfloat16 nor asynchronous copies
			return architecture{"sm_75", find, tensor.Float16, []string{`HMMA\.1688\.F32 `, `LDSM\.16\.MT?88\.4`, `LDG\.E\.128`, `STS\.128`}}
		}
		return architecture{fmt.Sprint("sm_", capability), find, tensor.BFloat16, []string{`HMMA\.16816\.F32\.BF16 `, `LDSM\.16\.MT?88\.4`, `LDGSTS\.E\.BYPASS\S*\.128`}}
	}
	gfx := func(name, product string) architecture {
		find := func(t *testing.T) toolchain { return radeon(t, name, product) }
		return architecture{name, find, tensor.BFloat16, []string{product + "_bf16 ", wideLoad.String(), `ds_(write|store)_b128`}}
	}
	return []architecture{sm(75), sm(80), sm(86), sm(89), sm(90), gfx("gfx942", "v_mfma_f32_16x16x16"), gfx("gfx1100", "v_wmma_f32_16x16x16")}
}

// Each architecture gets a few of the products, and with -every all the kernels. Turing then gets bfloat16 as well, without a matrix unit.
func TestTheProductsOfATrainingStepUseTheHardware(t *testing.T) {
	for turn, arch := range architectures() {
		t.Run(arch.name, func(t *testing.T) {
			c := arch.find(t)
			for _, step := range []func(tensor.DType){gpt2Step, resnetStep} {
				kernels := kernelsOf(t, c.target, func() { step(arch.half) })
				products := slices.DeleteFunc(slices.Clone(kernels), func(k *ir.Kernel) bool { return !multipliesHalves(k) || isOfPixels(k) })
				if len(products) < 12 {
					t.Fatalf("only %d kernels give halves to the matrix unit", len(products))
				}
				if !*every {
					kernels = []*ir.Kernel{products[turn*len(products)/len(architectures())]}
				} else if arch.half != tensor.BFloat16 {
					c.disassemble(t, kernelsOf(t, c.target, func() { step(tensor.BFloat16) }))
				}
				for i, code := range c.disassembleEach(t, kernels) {
					for _, instruction := range arch.instructions {
						if k := kernels[i]; slices.Contains(products, k) && !regexp.MustCompile(instruction).MatchString(code) {
							t.Errorf("%s has no %s", k.Name, instruction)
						}
					}
				}
			}
		})
	}
}

// isOfPixels reports whether a kernel convolves the pictures themselves, whose three channels make no vector.
func isOfPixels(k *ir.Kernel) bool { return strings.Contains(k.Name, "112x112") }

var sassLine = regexp.MustCompile(`(?m)^(?:(\.L_x_\d+):|\s+/\*[0-9a-f]+\*/\s+(?:@!?U?P\d )?\s*([A-Z0-9]+)[^;]*?(\.L_x_\d+)?\)? ?;)`)

// mainLoop counts each instruction in the first loop of NVIDIA's code that has some one.
func mainLoop(code, with string) map[string]int {
	var ops []string
	labels := map[string]int{}
	for _, line := range sassLine.FindAllStringSubmatch(code, -1) {
		if line[1] != "" {
			labels[line[1]] = len(ops)
			continue
		}
		ops = append(ops, line[2])
		if start, isBack := labels[line[3]]; isBack && line[2] == "BRA" && slices.Contains(ops[start:], with) {
			counts := map[string]int{}
			for _, op := range ops[start:] {
				counts[op]++
			}
			return counts
		}
	}
	return nil
}

// A matrix instruction takes 16 cycles of a quarter of an A100's processor, in which that can issue as many others.
func TestALargeProductDoesLittleElseThanMultiply(t *testing.T) {
	c := nvidia(t, 80)
	kernels := kernelsOf(t, c.target, func() {
		x, w := tensor.Ones(4096, 4096).Cast(tensor.BFloat16).Realize(), tensor.Ones(4096, 4096).Cast(tensor.BFloat16).Realize()
		tensor.Realize(x.MatMul(w), x.MatMul(w.T()), x.T().MatMul(w), x.T().MatMul(w.T()))
	})
	kernels = slices.DeleteFunc(kernels, func(k *ir.Kernel) bool { return !multipliesHalves(k) })
	if len(kernels) != 4 {
		t.Fatalf("four layouts have %d kernels", len(kernels))
	}
	for _, code := range c.disassembleEach(t, kernels) {
		loop, all := mainLoop(code, "HMMA"), 0
		for _, count := range loop {
			all += count
		}
		if t.Log(loop); loop["HMMA"] < 64 || 4*loop["LDSM"] > loop["HMMA"] || loop["LDGSTS"] == 0 || loop["BAR"] != 1 || all > 2*loop["HMMA"] {
			t.Errorf("the main loop has %d instructions: %v", all, loop)
		}
	}
}
