package main

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/internal/quant"
	"github.com/tinyrepl/tinyrepl/tensor"
)

var (
	byteDot    = regexp.MustCompile(`IDP\.4A|v_dot4`)
	narrowLoad = regexp.MustCompile(`LDG\.E\.[US](8|16)|global_load_([us]byte|[us]short|[ui]8|[ui]16|d16)`)
)

// quantizedStep multiplies some rows by a layer's quantised weights, and adds the result to the rows.
func quantizedStep(q graph.Quantization, rows int) {
	const width = 4096
	w := tensor.FromBytes(tensor.Uint8, make([]byte, width*width/q.Values()*q.Bytes()), width, width/q.Values(), q.Bytes()).Realize()
	x := tensor.New(make([]float32, rows*width), rows, width).Realize()
	x.Linear(quant.Unpack(w), nil).Add(x).Realize()
}

func TestTheVendorsMultiplyQuantizedWeightsInIntegers(t *testing.T) {
	for i, arch := range []string{"sm_75", "sm_80", "sm_86", "sm_89", "sm_90", "gfx942", "gfx1100", "gfx90a", "gfx1030"} {
		if !*every && i%2 == 1 {
			continue
		}
		t.Run(arch, func(t *testing.T) {
			var c toolchain
			if capability := map[string]int{"sm_75": 75, "sm_80": 80, "sm_86": 86, "sm_89": 89, "sm_90": 90}[arch]; capability > 0 {
				c = nvidia(t, capability)
			} else {
				c = radeon(t, arch, "")
			}
			for q := range graph.Quantizations {
				for _, rows := range []int{1, 8} {
					if !*every && (q != graph.Quantizations-1-graph.Quantization(i) || rows > 1) {
						continue
					}
					kernels := slices.DeleteFunc(kernelsOf(t, c.target, func() { quantizedStep(q, rows) }), func(k *ir.Kernel) bool {
						return !strings.HasPrefix(k.Name, "quantized")
					})
					text := c.disassemble(t, kernels)
					if !byteDot.MatchString(text) || !wideLoad.MatchString(text) || narrowLoad.MatchString(text) {
						t.Errorf("%d rows times %v have no dot products of bytes, or do not load vectors", rows, q)
					}
					if spills := spill.FindAllString(text, -1); spills != nil {
						t.Errorf("%d rows times %v spill %d times", rows, q, len(spills))
					}
				}
			}
		})
	}
}
