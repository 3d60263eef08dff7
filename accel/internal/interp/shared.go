package interp

import (
	endian "encoding/binary"
	"fmt"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// A transfer is a copy that has been started. One with no source gives zeros.
type transfer struct {
	to, from []byte
	batch    int
}

// bytesAt returns the bytes of a buffer from an index on, which must be a multiple of their count.
func (m *machine) bytesAt(in *ir.Instr, b *ir.Buffer, index *ir.Instr, count int) []byte {
	memory, at := either(b.Local, m.locals, m.params)[b.Index], int(lanes[int64](m, index)[0])
	if index.Kind == ir.I32 {
		at = int(lanes[int32](m, index)[0])
	}
	start := at * b.Elem.Size()
	if start < 0 || start+count > min(b.Size*b.Elem.Size(), len(memory)) || start%count != 0 {
		panic(fmt.Sprintf("interp: v%d strays to element %d of %v in %v", in.ID, at, b, m.kernel))
	}
	return memory[start:][:count]
}

// copying prepares a step of a copy. Its target is spoilt as early, and filled as late, as a device may do so.
func (m *machine) copying(in *ir.Instr) func() {
	switch in.Op {
	case ir.CommitCopies:
		return func() { m.batches++ }
	case ir.AwaitCopies:
		return func() {
			for ; len(m.transfers) > 0 && m.transfers[0].batch < m.batches-int(in.Bits); m.transfers = m.transfers[1:] {
				clear(m.transfers[0].to)
				copy(m.transfers[0].to, m.transfers[0].from)
			}
		}
	}
	return func() {
		t := transfer{to: m.bytesAt(in, in.Into, in.Args[0], int(in.Bits)), batch: m.batches}
		if len(in.Args) == 2 || lanes[int32](m, in.Args[2])[0] != 0 {
			t.from = m.bytesAt(in, in.Buffer, in.Args[1], int(in.Bits))
		}
		for i := range t.to {
			t.to[i] = 0xff
		}
		m.transfers = append(m.transfers, t)
	}
}

// loadMatrices does a LoadMatrices for one warp.
func loadMatrices(in *ir.Instr, warp []*machine) {
	for matrix := range in.Lanes {
		var rows [8][]byte
		for i := range rows {
			rows[i] = warp[8*matrix+i].bytesAt(in, in.Buffer, in.Args[0], 16)
		}
		half := func(row, column int) uint32 {
			if in.Bits != 0 {
				row, column = column, row
			}
			return uint32(endian.LittleEndian.Uint16(rows[row][2*column:]))
		}
		for thread, m := range warp {
			lanes[uint32](m, in)[matrix] = half(thread/4, thread%4*2) | half(thread/4, thread%4*2+1)<<16
		}
	}
}
