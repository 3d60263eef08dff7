package compiler_test

import (
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/accel/cpu"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/graph/reference"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/engine/plan"
	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
)

func init() {
	accel.Register("converting", func(int) (accel.Device, error) {
		d, err := cpu.Open("interp")
		target := targets["barriers"]
		target.Widens, target.Narrows, target.Exp2 = true, [2]bool{true, true}, true
		return retargeted{d, target}, err
	})
}

// conversions returns the ops that a GPU has instructions for, at the edges of their ranges.
func conversions(device string) (nodes []*graph.Node) {
	bits := samples(graph.Float32, 3000)
	for x := -105.0; x < 90; x += 0.0173 {
		bits = append(bits, graph.Float32.FromFloat(x))
	}
	for half := uint64(0); half < 1<<16; half += 37 { // the ties between halves
		bits = append(bits, half<<16|1<<15, graph.Float32.FromFloat(graph.Float16.Float(half)/2+graph.Float16.Float(half^1)/2))
	}
	x := reference.Data(graph.Float32, []int{len(bits)}, device, bits)
	halves := samples(graph.Float16, 3000)
	return []*graph.Node{
		x.Cast(graph.Float16), x.Cast(graph.BFloat16), x.Unary(graph.Exp),
		reference.Data(graph.Float16, []int{len(halves)}, device, halves).Cast(graph.Float32),
	}
}

func TestConversionsAndExpByInstructions(t *testing.T) {
	nodes := conversions("converting")
	for i, instruction := range []string{"narrow", "narrow", "exp2", "widen"} {
		if !strings.Contains(plan.Describe(nodes[i]), " = "+instruction) {
			t.Errorf("%v to %v does without %s", nodes[i].Op, nodes[i].DType, instruction)
		}
	}
	checkElementwise(t, reference.Values{}, nodes)
}

func TestConversionsAndExpOnGPUs(t *testing.T) {
	devices.EachGPU(t, func(t *testing.T) {
		if device.TargetOf(device.Default()).Exp2 {
			checkElementwise(t, reference.Values{}, conversions(device.Default()))
		} else {
			t.Skip("it has no such instructions")
		}
	})
}
