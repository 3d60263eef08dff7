package compiler_test

import (
	"math"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/accel/cpu"
	"github.com/tinyrepl/tinyrepl/compiler"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
)

// The interpreter can stand in for a processor with any vectors, or for a GPU.
type retargeted struct {
	accel.Device
	target ir.Target
}

func (d retargeted) Target() ir.Target { return d.target }

var targets = map[string]ir.Target{
	"wide":   {VectorBytes: 64, Registers: 32, Widens: true, Dots: ir.UnsignedDots, Pairs: true},
	"medium": {VectorBytes: 32, Registers: 16, Dots: ir.SmallDots}, "narrow": {VectorBytes: 16, Registers: 32, Dots: ir.SignedDots},
	"plain":    {VectorBytes: 32, Registers: 16},
	"warps":    {VectorBytes: 16, Registers: 128, Threads: 256, Warp: 8, SharedBytes: 48 << 10, Dots: ir.SignedDots, MatrixUnits: units},
	"barriers": {VectorBytes: 16, Registers: 64, Threads: 64, SharedBytes: 16 << 10},
}

// units are made-up matrix units for a warp of 8, in which half the threads hold the same words of B.
var units = []*ir.MatrixUnit{unit("f16", ir.Float16), unit("bf16", ir.BFloat16)}

func unit(name string, input ir.Input) *ir.MatrixUnit {
	return &ir.MatrixUnit{
		Name: name, Input: input, Rows: 8, Columns: 4, Words: 2,
		A: ir.Layout{Thread: [][2]int{{0, 1}, {1, 0}, {2, 0}}, Value: [][2]int{{4, 0}}},
		B: ir.Layout{Thread: [][2]int{{1, 0}, {2, 0}, {0, 0}}, Value: [][2]int{{0, 1}}},
		C: ir.Layout{Thread: [][2]int{{0, 2}, {1, 0}, {2, 0}}, Value: [][2]int{{0, 1}, {4, 0}}},
	}
}

func init() {
	// Not among the targets, since the random graphs have Float64.
	accel.Register("single", func(int) (accel.Device, error) {
		d, err := cpu.Open("interp")
		return retargeted{d, ir.Target{VectorBytes: 16, Registers: 64, Threads: 64, SharedBytes: 16 << 10, NoFloat64: true}}, err
	})
	// As little as OpenCL lets a device have.
	accel.Register("least", func(int) (accel.Device, error) {
		d, err := cpu.Open("interp")
		return retargeted{d, ir.Target{VectorBytes: 16, Registers: 64, Threads: 1, SharedBytes: 1 << 10}}, err
	})
	accel.Register("exact", func(int) (accel.Device, error) {
		d, err := cpu.Open("interp")
		target := targets["warps"]
		target.MatrixUnits = []*ir.MatrixUnit{unit("exact", ir.Float32)}
		return retargeted{d, target}, err
	})
	for name, target := range targets {
		accel.Register(name, func(int) (accel.Device, error) {
			d, err := cpu.Open("interp")
			return retargeted{d, target}, err
		})
	}
}

// jobFor returns the job of compiling a node, and the node that each of its inputs stands for.
func jobFor(output *graph.Node) (job compiler.Job, data []*graph.Node) {
	copies := map[*graph.Node]*graph.Node{}
	for _, n := range graph.Sorted([]*graph.Node{output}) {
		var src []*graph.Node
		for _, s := range n.Src {
			src = append(src, copies[s])
		}
		switch {
		case n.Op == graph.Data || n.Op == graph.Scalar || n.Storage() != nil:
			copies[n] = n.Blank(graph.Input)
			job.Inputs, data = append(job.Inputs, copies[n]), append(data, n)
		case n.Op.IsMark():
			copies[n] = src[0]
		default:
			copies[n] = n.With(src...)
		}
	}
	job.Outputs, job.Target = []*graph.Node{copies[output]}, device.TargetOf
	return job, data
}

// compute realizes the nodes in one plan, and returns the bits of their elements.
func compute(t interface{ Fatal(...any) }, nodes ...*graph.Node) [][]uint64 {
	handle.Realize(nodes...)
	results := make([][]uint64, len(nodes))
	for i, n := range nodes {
		if err := handle.Read("test", n, func(data []byte) error {
			for j := range n.Size() {
				results[i] = append(results[i], n.DType.Get(data, j))
			}
			return nil
		}); err != nil {
			t.Fatal(err)
		}
	}
	return results
}

// agree reports whether two elements are the same, or for floats both NaN or within a tolerance.
func agree(d graph.DType, got, want uint64, tolerance float64) bool {
	x, y := d.Float(got), d.Float(want)
	return got == want || d.IsFloat() && (x == y || math.IsNaN(x) && math.IsNaN(y) || math.Abs(x-y) <= tolerance)
}
