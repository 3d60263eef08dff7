package main

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// attentionOfStep returns the kernels of attention in a training step of a transformer's layer.
func attentionOfStep(t *testing.T, target ir.Target, dtype tensor.DType, headSize, length int) []*ir.Kernel {
	const words, heads = 256, 8
	kernels := kernelsOf(t, target, func() {
		model := nn.Sequential{nn.NewEmbedding(words, heads*headSize), newBlock(heads*headSize, heads), nn.NewLinear(heads*headSize, words)}
		halfStep(dtype, model, tensor.RandInt(0, words, 4, length), tensor.RandInt(0, words, 4, length))()
	})
	for _, k := range kernels {
		if slices.ContainsFunc(k.Params, func(b *ir.Buffer) bool { return b.Size >= 4*heads*length*length }) {
			t.Errorf("%s has a buffer as large as the scores", k.Name)
		}
	}
	kernels = slices.DeleteFunc(kernels, func(k *ir.Kernel) bool { return !strings.HasPrefix(k.Name, "attention") })
	if len(kernels) < 3 {
		t.Fatalf("with heads of %d there are %d kernels of attention", headSize, len(kernels))
	}
	return kernels
}

// Each architecture gets one kernel, and with -every all of them: at each size, and in float32 as well.
func TestTheAttentionOfATrainingStepUsesTheHardware(t *testing.T) {
	sizes := [][2]int{{64, 4096}, {128, 4096}, {64, 1000}, {128, 1000}} // of a head, and of the sequence
	for turn, arch := range architectures() {
		t.Run(arch.name, func(t *testing.T) {
			c, exponential := arch.find(t), `MUFU\.EX2`
			if strings.HasPrefix(arch.name, "gfx") {
				exponential = `v_exp_f32`
			}
			for i, size := range sizes {
				if !*every && i != turn%len(sizes) {
					continue
				}
				kernels := attentionOfStep(t, c.target, arch.half, size[0], size[1])
				if !*every {
					kernels = kernels[turn%len(kernels):][:1]
				} else if size == sizes[len(sizes)-1] {
					plain := c.target
					plain.MatrixUnits = nil
					c.disassemble(t, attentionOfStep(t, plain, tensor.Float32, size[0], size[1]))
				}
				for j, code := range c.disassembleEach(t, kernels) { // which fails if one spills
					for _, instruction := range append(arch.instructions, exponential) {
						if !regexp.MustCompile(instruction).MatchString(code) {
							t.Errorf("%s has no %s", kernels[j].Name, instruction)
						}
					}
				}
			}
		})
	}
}
