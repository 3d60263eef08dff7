package gpu

import (
	"cmp"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// matrixTrial returns a kernel in which a warp uses each unit once, and the buffer in which it does so.
// The elements are whole numbers, small enough that the results are exact in any order of summing.
func matrixTrial(target ir.Target) (kernel *ir.Kernel, data []byte) {
	random := rand.New(rand.NewPCG(1, 1))
	number := func(scale int) uint32 {
		return math.Float32bits(float32(scale * (1 + random.IntN(15)) * (1 - 2*random.IntN(2))))
	}
	halves := map[ir.Input]func(uint32) uint32{
		ir.Float16:  func(x uint32) uint32 { return x>>31<<15 | (x&^(1<<31)>>13 - (127-15)<<10) },
		ir.BFloat16: func(x uint32) uint32 { return x >> 16 },
	}
	b := ir.NewBuilder("matrix_trial", target)
	buffer := b.Declare(ir.Buffer{Elem: ir.U32, Written: true})
	// matrix adds a matrix to the data, and returns where a thread's values are and what they are.
	matrix := func(layout ir.Layout, half func(uint32) uint32, scale int) (places []ir.Address, values []*ir.Instr) {
		words := map[[2]int]uint32{}
		for value := range layout.Values() {
			places = append(places, ir.Address{Buffer: buffer, Index: b.Do(ir.Add, b.Thread(), b.Int(ir.I32, len(data)/4))})
			values = append(values, b.Load(places[value]))
			for thread := range target.Warp {
				place := layout.Place(thread, value)
				word := number(scale)
				if half != nil {
					word = half(word) | half(number(scale))<<16
				}
				words[place] = cmp.Or(words[place], word) // several threads may hold an element
				data = binary.LittleEndian.AppendUint32(data, words[place])
			}
		}
		return places, values
	}
	b.Tasks(1, target.Warp, func(*ir.Instr) {
		for _, unit := range slices.Concat(target.MatrixUnits, target.ConvolutionUnits) {
			scale := 1
			if unit.Input == ir.Float32 {
				scale = 1<<12 + 1 // so that a unit which cuts its factors shows
			}
			_, first := matrix(unit.A, halves[unit.Input], scale)
			_, second := matrix(unit.B, halves[unit.Input], 1)
			places, sums := matrix(unit.C, nil, 1)
			for i, start := range sums {
				sums[i] = b.Var(b.Bitcast(start, ir.F32))
			}
			b.MatrixMulAdd(unit, first, second, sums)
			for i, sum := range sums {
				b.Store(places[i], b.Bitcast(b.Get(sum), ir.U32))
			}
		}
	})
	buffer.Size = len(data) / 4
	return b.Finish(0), data
}
