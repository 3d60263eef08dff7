package native_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel/internal/native"
	"github.com/tinyrepl/tinyrepl/accel/internal/native/amd64"
	"github.com/tinyrepl/tinyrepl/accel/internal/native/arm64"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// tile returns a kernel that sums a register tile of a matrix product.
func tile(rows, vectors, lanes int) *ir.Kernel {
	const terms = 64
	b := ir.NewBuilder("tile", ir.Target{})
	input, output := b.Declare(ir.Buffer{Elem: ir.F32, Size: 1 << 20}), b.Declare(ir.Buffer{Elem: ir.F32, Size: 1 << 20, Written: true})
	at := func(buffer *ir.Buffer, i *ir.Instr, times, plus, lanes int) ir.Address {
		return ir.Address{Buffer: buffer, Index: b.Do(ir.Add, b.Do(ir.Mul, i, b.Int(ir.I64, times)), b.Int(ir.I64, plus)), Lanes: lanes, Stride: 1}
	}
	b.Tasks(1, 0, func(task *ir.Instr) {
		sums := make([]*ir.Instr, rows*vectors)
		for i := range sums {
			sums[i] = b.Var(b.Splat(b.Float(ir.F32, 0), lanes))
		}
		b.Loop(b.Int(ir.I64, 0), b.Int(ir.I64, terms), func(k *ir.Instr) {
			for i, sum := range sums {
				x, y := b.Load(at(input, k, 1, i/vectors*terms, 1)), b.Load(at(input, k, vectors*lanes, i%vectors*lanes, lanes))
				b.Set(sum, b.Do(ir.MulAdd, x, y, b.Get(sum)))
			}
		})
		for i, sum := range sums {
			b.Store(at(output, task, 1, i*lanes, lanes), b.Get(sum))
		}
	})
	return b.Finish(0)
}

func TestATileThatFillsTheRegistersNeitherSpillsNorMoves(t *testing.T) {
	const loopControl = 5 // two pointers and the counter, a comparison and a branch
	for _, c := range []struct {
		isa                   native.ISA
		rows, vectors, rounds int
	}{{amd64.ISA{}, 6, 2, 4}, {amd64.ISA{}, 4, 3, 4}, {amd64.ISA{AVX512: true}, 9, 3, 1}, {amd64.ISA{AVX512: true}, 6, 4, 1}, {arm64.ISA{}, 9, 3, 1}} {
		f, err := native.Compile(tile(c.rows, c.vectors, c.isa.Machine().VectorBytes/4), c.isa)
		if err != nil {
			t.Fatal(err)
		}
		lines := f.Lines()
		branch := slices.IndexFunc(lines, func(l native.Line) bool { return strings.HasPrefix(l.Text, "jl") || strings.HasPrefix(l.Text, "b.lt") })
		top := slices.IndexFunc(lines, func(l native.Line) bool { return lines[branch].Remark == fmt.Sprintf("to %x", l.Start) })
		if got, want := branch+1-top, c.rounds*(c.rows*c.vectors+c.rows+c.vectors)+loopControl; got != want {
			t.Errorf("%+v: the loop has %d instructions, not %d:\n%v", c, got, want, f)
		}
	}
}

func TestATranspositionUnderAVX2CrossesHalvesOnceForEachRow(t *testing.T) {
	const size = 8
	b := ir.NewBuilder("transpose", ir.Target{})
	square := b.Declare(ir.Buffer{Elem: ir.F32, Size: size * size, Written: true})
	row := func(i int) ir.Address {
		return ir.Address{Buffer: square, Index: b.Int(ir.I64, i*size), Lanes: size, Stride: 1}
	}
	b.Tasks(1, 0, func(*ir.Instr) {
		rows := make([]*ir.Instr, size)
		for i := range rows {
			rows[i] = b.Load(row(i))
		}
		for i, column := range b.Transpose(rows) {
			b.Store(row(i), column)
		}
	})
	f, err := native.Compile(b.Finish(0), amd64.ISA{})
	if err != nil {
		t.Fatal(err)
	}
	if text := f.String(); strings.Count(text, "vperm") != size || strings.Count(text, "vunpck") != 3*size {
		t.Errorf("there are more shuffles than it takes:\n%v", text)
	}
}
