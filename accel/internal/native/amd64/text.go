package amd64

import (
	"fmt"
	"math"
	"strings"

	"github.com/tinyrepl/tinyrepl/accel/internal/native"
)

// text returns an instruction in Intel's syntax, given the size of its memory operand and where it ends.
func text(f *form, in *native.Inst, memory, end int) string {
	var operands []string
	list := in.Operands()
	regs := list[:]
	for _, operand := range f.operands {
		switch {
		case operand[0] == 'i':
			operands = append(operands, fmt.Sprint(native.Either(in.Bytes == 4 && in.Imm < math.MinInt8, in.Imm+1<<32, in.Imm)))
		case inMemory(operand, in):
			operands = append(operands, memoryText(operand, in, memory, end))
		default:
			operands, regs = append(operands, registerName(regs[0], size(operand[1], in))), regs[1:]
		}
	}
	if mask := in.Regs[native.Mask]; mask != 0 {
		operands[0] += " {" + registerName(mask, 0) + native.Either(zeroes(f, in), "} {z}", "}")
	}
	return strings.TrimSpace(f.name + " " + strings.Join(operands, ", "))
}

func registerName(r native.Reg, bytes int) string {
	switch number := r.Number(); {
	case r.Class() == native.Masks:
		return fmt.Sprint("k", number)
	case r.Class() == native.Vector:
		return fmt.Sprintf("%cmm%d", "xyz"[bytes/32], number)
	case number >= 8:
		return fmt.Sprint("r", number, map[int]string{1: "b", 2: "w", 4: "d"}[bytes])
	}
	word := []string{"ax", "cx", "dx", "bx", "sp", "bp", "si", "di"}[r.Number()]
	return map[int]string{1: strings.TrimSuffix(word, "x") + "l", 2: word, 4: "e" + word, 8: "r" + word}[bytes]
}

func memoryText(operand string, in *native.Inst, bytes, end int) string {
	address, offset := registerName(general(baseOf(in)), 8), int(in.Offset)
	if in.Space == native.Pool {
		address, offset = "rip", offset-end
	}
	if index := in.Regs[native.Index]; index != 0 {
		address += " + " + native.Either(in.Scale > 1, fmt.Sprint(in.Scale, "*"), "")
		address += registerName(index, native.Either(len(operand) > 2, size(operand[len(operand)-1], in), 8))
	}
	if offset != 0 {
		address += fmt.Sprint(native.Either(offset > 0, " + ", " - "), max(offset, -offset))
	}
	address = "[" + address + "]"
	if in.Broadcast {
		address += fmt.Sprintf("{1to%d}", int(in.Bytes)/bytes)
	}
	if operand[1] == 'a' {
		return address
	}
	return map[int]string{1: "byte", 2: "word", 4: "dword", 8: "qword", 16: "xmmword", 32: "ymmword", 64: "zmmword"}[bytes] + " ptr " + address
}
