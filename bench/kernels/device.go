package main

import (
	"encoding/binary"
	"math"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// targets are like those of accel/cpu, of accel/cuda on an Ampere, and of accel/webgpu.
var targets = map[string]ir.Target{
	"avx2":       {VectorBytes: 32, Registers: 16, Widens: true, Prefetches: true, Dots: ir.SmallDots},
	"avx512":     {VectorBytes: 64, Registers: 32, Widens: true, Prefetches: true, Dots: ir.UnsignedDots, Pairs: true},
	"neon":       {VectorBytes: 16, Registers: 32, Dots: ir.SignedDots},
	"gpu":        {VectorBytes: 16, Registers: 64, Threads: 256, SharedBytes: 16 << 10, NoFloat64: true},
	"gpu-matrix": {VectorBytes: 16, Registers: 128, Threads: 256, SharedBytes: 48 << 10, Warp: 32, MatrixUnits: []*ir.MatrixUnit{mma("mma_f16", ir.Float16), mma("mma_bf16", ir.BFloat16)}},
}

func mma(name string, input ir.Input) *ir.MatrixUnit {
	unit := &ir.MatrixUnit{Name: name, Input: input, Rows: 16, Columns: 8, Words: 8}
	unit.A.Thread, unit.A.Value = [][2]int{{0, 1}, {0, 2}, {1, 0}, {2, 0}, {4, 0}}, [][2]int{{8, 0}, {0, 4}}
	unit.B.Thread, unit.B.Value = unit.A.Thread, [][2]int{{0, 4}}
	unit.C.Thread, unit.C.Value = [][2]int{{0, 2}, {0, 4}, {1, 0}, {2, 0}, {4, 0}}, [][2]int{{0, 1}, {8, 0}}
	return unit
}

// A recorder is a device that has no memory and runs nothing. It notes what it is asked to launch.
type recorder struct {
	target   ir.Target
	launched []*ir.Kernel // nil for a copy
}

func (r *recorder) Target() ir.Target              { return r.target }
func (r *recorder) Alloc(int) (accel.Block, error) { return new(byte), nil }
func (r *recorder) Free(accel.Block)               {}
func (r *recorder) Wait() error                    { return nil }

func (r *recorder) Write(dst accel.Span, fill func([]byte) error) error {
	return fill(make([]byte, dst.Size))
}

// Read serves the engine's run-time checks, such as that of an index, and says that each has passed.
func (r *recorder) Read(src accel.Span, use func([]byte) error) error {
	data := make([]byte, src.Size)
	for at := 0; at+8 <= len(data); at += 8 {
		binary.LittleEndian.PutUint64(data[at:], graph.NoFailure&math.MaxUint64)
	}
	return use(data)
}

func (r *recorder) Copy(_, _ accel.Span) error {
	r.launched = append(r.launched, nil)
	return nil
}

func (r *recorder) Compile(kernels []*ir.Kernel) (codes []accel.Code, _ error) {
	for _, k := range kernels {
		codes = append(codes, k)
	}
	return codes, nil
}

func (r *recorder) Run(launches []accel.Launch) error {
	for _, launch := range launches {
		r.launched = append(r.launched, launch.Code.(*ir.Kernel))
	}
	return nil
}
