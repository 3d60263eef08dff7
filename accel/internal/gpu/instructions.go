package gpu

import (
	"encoding/binary"
	"math"
	"math/rand/v2"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// instructionTrial returns a kernel that uses each special instruction that a target has, but for its matrix units, and the buffer in which it does so.
// That starts with four random words for each thread, which are finite as floats and as halves. The results follow.
func instructionTrial(target ir.Target) (kernel *ir.Kernel, data []byte) {
	const threads, inputs = 32, 4 * 32
	random := rand.New(rand.NewPCG(1, 1))
	for range inputs {
		x := float32(math.Ldexp(random.NormFloat64(), random.IntN(44)-28)) // from a Float16's zero to its infinity
		data = binary.LittleEndian.AppendUint32(data, math.Float32bits(x)&^(1<<14))
	}
	b := ir.NewBuilder("instruction_trial", target)
	buffer := b.Declare(ir.Buffer{Elem: ir.U32, Written: true})
	with := func(op ir.Op, x *ir.Instr, c int) *ir.Instr { return b.Do(op, x, b.Int(x.Kind, c)) }
	at := func(of *ir.Buffer, first, step int) ir.Address {
		return ir.Address{Buffer: of, Index: with(ir.Add, with(ir.Mul, b.Thread(), step), first)}
	}
	keep := func(results ...*ir.Instr) {
		for _, result := range results {
			b.Store(at(buffer, len(data)/4, 1), b.Bitcast(result, ir.U32))
			data = append(data, make([]byte, 4*threads)...)
		}
	}
	b.Tasks(1, threads, func(*ir.Instr) {
		x, y := b.Load(at(buffer, 0, 4)), b.Load(at(buffer, 1, 4))
		if target.Widens {
			keep(b.Widen(with(ir.And, x, 0xffff)))
		}
		for to, has := range target.Narrows {
			if has {
				keep(b.Narrow(b.Bitcast(x, ir.F32), b.Bitcast(y, ir.F32), ir.Input(to)))
			}
		}
		if target.Exp2 { // of which the last places may differ
			exponent := b.Do(ir.Mul, b.Convert(b.Thread(), ir.F32), b.Float(ir.F32, 0.25))
			keep(b.Do(ir.Round, b.Do(ir.Exp2, exponent)))
		}
		if largest, has := map[ir.Dots]int{ir.SmallDots: 0x7f, ir.SignedDots: 0, ir.UnsignedDots: 0xff}[target.Dots]; has {
			first := x
			if target.Dots == ir.SmallDots {
				first = with(ir.And, x, 0x7f7f7f7f)
			}
			keep(b.Dot(first, y, b.Thread(), uint64(largest)))
		}
		if !target.AsyncCopies && !target.LoadsMatrices {
			return
		}
		shared := b.Declare(ir.Buffer{Elem: ir.U32, Size: inputs, Local: true, Written: true})
		if target.AsyncCopies {
			from := at(buffer, 0, 4)
			from.Mask = with(ir.Less, b.Thread(), threads-3)
			b.CopyAsync(at(shared, 0, 4), from, 16)
			b.CommitCopies()
			b.AwaitCopies(0)
		} else {
			for i := range 4 {
				b.Store(at(shared, i, 4), b.Load(at(buffer, i, 4)))
			}
		}
		b.Barrier()
		keep(b.Load(at(shared, inputs-1, -4)))
		for count := 1; count <= 4 && target.LoadsMatrices; count *= 2 {
			keep(b.LoadMatrices(at(shared, 0, 4), count, false)...)
			keep(b.LoadMatrices(at(shared, 0, 4), count, true)...)
		}
	})
	buffer.Size = len(data) / 4
	return ir.Scalarize(b.Finish(0)), data
}
