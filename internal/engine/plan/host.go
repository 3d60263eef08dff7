package plan

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/accel/cpu"
	"github.com/tinyrepl/tinyrepl/compiler"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
)

// mayFail reports whether a step runs a routine that can find fault with its operands.
func mayFail(s compiler.Step) bool {
	return s.Host != nil && s.Host.Call().Fails || s.Loop != nil && slices.ContainsFunc(s.Loop.Body, mayFail)
}

// callHost runs the routine of a step. A CPU lends it the buffers themselves, and any other device copies them.
func (p *Plan) callHost(s *step, spans []accel.Span) {
	array := func(n *graph.Node, data []byte) graph.Array {
		shape := n.Shape
		if n.Open != nil {
			shape = nil
			for _, length := range n.Open.Shape {
				shape = append(shape, length.At(p.symbols))
			}
		}
		return graph.Array{DType: n.DType, Shape: shape, Bytes: data}
	}
	var gather func(operands []graph.Array, args []int) error
	gather = func(operands []graph.Array, args []int) error {
		if len(operands) == len(s.host.Src) {
			return s.device.Write(spans[s.args[0]], func(data []byte) error {
				s.host.Call().Batch(array(s.host, data), operands, s.host.Ints, shareOnCPU)
				return nil
			})
		}
		src := s.host.Src[len(operands)]
		if src.Size() == 0 {
			return gather(append(operands, array(src, nil)), args)
		}
		return s.device.Read(spans[args[0]], func(data []byte) error { return gather(append(operands, array(src, data)), args[1:]) })
	}
	device.Check(gather(nil, s.args[1:]))
}

func shareOnCPU(items, work int, do func(first, end int)) {
	cpu.RunTasks(device.Of("cpu").Device, items, work, do)
}
