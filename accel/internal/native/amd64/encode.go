package amd64

import (
	"encoding/binary"
	"math/bits"

	"github.com/tinyrepl/tinyrepl/accel/internal/native"
)

type encoder struct {
	*native.Assembly
	ISA
	forms *table
}

// fields is an instruction's operands, sorted into the places that they are encoded in.
type fields struct {
	reg, vvvv, rm, top int
	memory             int  // the size of the memory operand, if there is one
	length             int  // the L bits
	byteRegister       bool // one that can be named only with a REX prefix
	immediate          string
}

// size returns the bytes of an operand, given its letter.
func size(letter byte, in *native.Inst) int {
	vector := max(int(in.Bytes), 16)
	switch letter {
	case 'X':
		return vector
	case 'H':
		return vector / 2
	case 'Q':
		return vector / 4
	case 'G':
		return int(in.Bytes)
	}
	return int([128]byte{'1': 1, '2': 2, 'k': 2, '4': 4, 's': 4, '8': 8, 'd': 8, 'a': 8, 'x': 16, 'y': 32, 'z': 64}[letter])
}

func inMemory(operand string, in *native.Inst) bool {
	return operand[0] == 'M' || operand[0] == 'm' && in.Space != native.Nowhere
}

func sortFields(f *form, in *native.Inst) fields {
	x, list := fields{reg: f.digit, length: native.Either(f.flags&l1 != 0, 1, 0)}, in.Operands()
	regs := list[:]
	for _, operand := range f.operands {
		if operand[0] == 'i' {
			x.immediate = native.Either(in.Imm == int64(int8(in.Imm)), "ib", operand)
			continue
		}
		x.length = max(x.length, size(operand[1], in)/32, size(operand[len(operand)-1], in)/32)
		if inMemory(operand, in) {
			x.memory = size(operand[1], in)
			continue
		}
		number := regs[0].Number()
		x.byteRegister, regs = x.byteRegister || operand[1] == '1' && number >= 4, regs[1:]
		switch operand[0] {
		case 'r':
			x.reg = number
		case 'v':
			x.vvvv = number
		case 'u':
			x.top = number
		default:
			x.rm = number
		}
	}
	if in.Broadcast {
		x.memory = native.Either(f.flags&(w1|evexW1) != 0, 8, 4)
	}
	return x
}

func bit(number, which int) byte { return byte(number >> which & 1) }

func flag(is bool) byte { return native.Either[byte](is, 1, 0) }

// put appends one instruction.
func (e encoder) put(f *form, in *native.Inst) {
	start, x := len(e.Code), sortFields(f, in)
	base, index := x.rm, 0
	if x.memory > 0 {
		base, index = baseOf(in), max(in.Regs[native.Index].Number(), 0)
	}
	evex := f.flags&evexOnly != 0 || e.AVX512 && f.flags&(legacy|vexOnly) == 0
	w := flag(f.flags&w1 != 0 || f.flags&evexW1 != 0 && evex || f.flags&sizedW != 0 && in.Bytes == 8)
	rxb, opcode, unit := bit(x.reg, 3)<<2|bit(index, 3)<<1|bit(base, 3), f.opcode, 1
	tail := ^byte(x.vvvv)&15<<3 | [256]byte{0x66: 1, 0xf3: 2, 0xf2: 3}[f.prefix]
	switch {
	case f.flags&legacy != 0:
		if f.prefix != 0 {
			e.Code = append(e.Code, f.prefix)
		}
		if rex := w<<3 | rxb; rex != 0 || x.byteRegister {
			e.Code = append(e.Code, 0x40|rex)
		}
		if f.page != 0 {
			e.Code = append(e.Code, 0x0f)
		}
		if x.immediate == "ib" && f.operands[len(f.operands)-1] == "id" {
			opcode += 2
		}
	case evex:
		mask := byte(max(in.Regs[native.Mask].Number(), 0))
		rxb, unit = rxb|bit(base, 4)<<1, max(x.memory, 1)
		e.Code = append(e.Code, 0x62, ^(rxb<<1|bit(x.reg, 4))<<4|f.page, w<<7|tail|4,
			flag(zeroes(f, in))<<7|byte(x.length)<<5|flag(in.Broadcast)<<4|(1^bit(x.vvvv|index, 4))<<3|mask)
	case rxb&3 == 0 && w == 0 && f.page == 1:
		e.Code = append(e.Code, 0xc5, ^rxb&4<<5|tail|byte(x.length)<<2)
	default:
		e.Code = append(e.Code, 0xc4, ^rxb<<5|f.page, w<<7|tail|byte(x.length)<<2)
	}
	e.Code = append(e.Code, opcode)
	if x.memory > 0 {
		e.address(byte(x.reg)&7<<3, in, unit)
	} else if len(f.operands) > 0 {
		e.Code = append(e.Code, 0xc0|byte(x.reg)&7<<3|byte(x.rm)&7)
	}
	displacement := len(e.Code) - 4
	switch {
	case x.immediate == "id":
		e.Code = binary.LittleEndian.AppendUint32(e.Code, uint32(in.Imm))
	case x.immediate == "ib":
		e.Code = append(e.Code, byte(in.Imm))
	case f.last >= 0:
		e.Code = append(e.Code, byte(f.last))
	case len(f.operands) == 4:
		e.Code = append(e.Code, byte(x.top)<<4)
	}
	if in.Space == native.Pool {
		binary.LittleEndian.PutUint32(e.Code[displacement:], uint32(int(in.Offset)-len(e.Code)))
	}
	if e.Listing {
		e.Note(start, text(f, in, x.memory, len(e.Code)), e.Remark(in))
	}
}

// zeroes reports whether an instruction clears the lanes that its mask turns off, as a load does unless it gathers.
func zeroes(f *form, in *native.Inst) bool {
	return in.Regs[native.Mask] != 0 && len(f.operands) == 2 && f.operands[0][0] == 'r' && len(f.operands[1]) == 2
}

func baseOf(in *native.Inst) int {
	return native.Either(in.Space == native.Frame, rsp, max(in.Regs[native.Base].Number(), 0))
}

// address appends the ModRM byte and what follows it. A short offset counts in the given unit.
func (e encoder) address(reg byte, in *native.Inst, unit int) {
	if in.Space == native.Pool {
		e.Code = append(e.Code, reg|5, 0, 0, 0, 0)
		return
	}
	base, offset, mode := byte(baseOf(in)&7), int(in.Offset), byte(2)
	if offset == 0 && base != rbp {
		mode = 0
	} else if offset%unit == 0 && offset/unit == int(int8(offset/unit)) {
		mode = 1
	}
	switch index := in.Regs[native.Index]; {
	case index != 0:
		e.Code = append(e.Code, mode<<6|reg|4, byte(bits.TrailingZeros8(in.Scale))<<6|byte(index.Number())&7<<3|base)
	case base == rsp:
		e.Code = append(e.Code, mode<<6|reg|4, rsp<<3|base)
	default:
		e.Code = append(e.Code, mode<<6|reg|base)
	}
	switch mode {
	case 1:
		e.Code = append(e.Code, byte(offset/unit))
	case 2:
		e.Code = binary.LittleEndian.AppendUint32(e.Code, uint32(offset))
	}
}
