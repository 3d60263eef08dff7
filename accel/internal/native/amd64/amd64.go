// Package amd64 selects and encodes instructions for x86-64 with AVX2, FMA, F16C and BMI2, or with AVX-512 (F, DQ, BW and VL).
package amd64

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/accel/internal/native"
)

// An ISA is a native.ISA.
type ISA struct {
	AVX512  bool
	VNNI    bool // AVX-512's, or else AVX-VNNI
	Windows bool // its calling convention, not System V's
}

// The general registers that have a special use.
const (
	rax = iota
	rcx
	rdx
	rbx
	rsp
	rbp
	rsi
	rdi
)

func general(number int) native.Reg { return native.Real(native.General, number) }

// Machine implements native.ISA.
func (isa ISA) Machine() native.Machine {
	m := native.Machine{VectorBytes: 32, Arguments: [...]int{rdi, rsi, rdx, rcx}, Indexed: true, MaxOffset: math.MaxInt32, MaxBytes: math.MaxInt32}
	m.Registers[native.General], m.Registers[native.Vector] = 0xffff&^(1<<rsp), 0xffff
	if isa.AVX512 {
		m.VectorBytes, m.Registers[native.Vector], m.Registers[native.Masks] = 64, 0xffffffff, 0xfe
	}
	if isa.Windows {
		m.Arguments = [...]int{rcx, rdx, 8, 9}
	}
	return m
}

// Encoder implements native.ISA.
func (isa ISA) Encoder(a *native.Assembly) native.Encoder { return encoder{a, isa, forms()} }

// do appends an instruction on registers, or on them and the frame if in says so.
func (e encoder) do(name string, in native.Inst, regs ...native.Reg) {
	copy(in.Regs[native.A:], regs)
	e.put(e.forms.named[name], &in)
}

func inFrame(bytes uint8, offset int) native.Inst {
	return native.Inst{Bytes: bytes, Space: native.Frame, Offset: int32(offset)}
}

// kept returns the general registers that the caller expects to find unchanged.
func (e encoder) kept() []int {
	return append([]int{rbx, rbp, 12, 13, 14, 15}, native.Either(e.Windows, []int{rsi, rdi}, nil)...)
}

// keepVectors moves the vectors that Windows expects to find unchanged to or from their places above the frame.
func (e encoder) keepVectors(move string, frame int) {
	for i := 0; i < 10 && e.Windows; i++ {
		e.do(move, inFrame(16, frame+16+16*i), native.Real(native.Vector, 6+i))
	}
}

const (
	pageBytes  = 4096
	savedBytes = 16 + 10*16 // above the frame: the old stack pointer, and vectors
)

func (e encoder) Enter(frame int) {
	word := native.Inst{Bytes: 8}
	for _, r := range e.kept() {
		e.do("push", word, general(r))
	}
	e.do("mov", word, general(rax), general(rsp))
	e.do("and imm", native.Inst{Bytes: 8, Imm: -native.Alignment}, general(rsp))
	// The stack must be touched a page at a time, for it to grow on Windows and not to skip its guard elsewhere.
	for left := frame + (savedBytes+native.Alignment-1)&-native.Alignment; left > 0; left -= pageBytes / 2 {
		e.do("sub imm", native.Inst{Bytes: 8, Imm: int64(min(left, pageBytes/2))}, general(rsp))
		e.do("mov store 8", inFrame(8, native.Either(left > pageBytes/2, 0, frame)), general(rax))
	}
	e.keepVectors("vmovups store", frame)
}

func (e encoder) Leave(frame int) {
	e.do("vzeroupper", native.Inst{})
	e.keepVectors("vmovups", frame)
	e.do("mov", inFrame(8, frame), general(rsp))
	for _, r := range slices.Backward(e.kept()) {
		e.do("pop", native.Inst{Bytes: 8}, general(r))
	}
	e.do("ret", native.Inst{})
}

// moves gives, by role and class, the form that moves a whole register.
var moves = [...][3]string{
	native.Copy: {"mov", "vmovaps", "kmovw"}, native.Reload: {"mov", "vmovups", "kmovw"}, native.Spill: {"mov store 8", "vmovups store", "kmovw store"},
}

func (e encoder) Encode(in *native.Inst) {
	switch {
	case in.Role != native.Plain:
		e.put(e.forms.named[moves[in.Role][in.Operands()[0].Class()]], in)
	case in.Clobbers != 0:
		e.doubleWidth(in)
	case in.Regs[native.Temp] != 0:
		e.gather(*in)
	default:
		e.put(e.forms.numbered[in.Form], in)
	}
}

// doubleWidth appends a multiplication or division, which works in rdx and rax. Imm says which has the result.
func (e encoder) doubleWidth(in *native.Inst) {
	sized, name := native.Inst{Bytes: in.Bytes}, e.forms.numbered[in.Form].name
	e.do("mov", sized, general(rax), in.Regs[native.A])
	switch name {
	case "div":
		e.do("xor", native.Inst{Bytes: 4}, general(rdx), general(rdx))
	case "idiv":
		e.do(native.Either(in.Bytes == 8, "cqo", "cdq"), sized)
	}
	e.do(name, sized, in.Regs[native.B])
	e.do("mov", sized, in.Regs[native.Def], general(int(in.Imm)))
}

// gather appends a gather, which destroys its mask and leaves alone the lanes that are off.
func (e encoder) gather(in native.Inst) {
	def, temp := in.Regs[native.Def], in.Regs[native.Temp]
	e.do(moves[native.Copy][temp.Class()], native.Inst{Bytes: in.Bytes}, temp, in.Regs[native.Mask])
	e.do(native.Either(e.AVX512, "vpxord", "vpxor"), native.Inst{}, def, def, def)
	in.Regs[native.Mask] = 0
	in.Regs[native.Either(e.AVX512, native.Mask, native.A)] = temp
	e.put(e.forms.numbered[in.Form], &in)
}

func (e encoder) Branch(ifLess bool, target int) {
	start, name := len(e.Code), native.Either(ifLess, "l", "ge")
	if distance := target - start - 2; target < start && distance >= math.MinInt8 {
		e.Code = append(e.Code, byte(0x70+conditions[name]), byte(distance))
	} else {
		e.Code = binary.LittleEndian.AppendUint32(append(e.Code, 0x0f, byte(0x80+conditions[name])), uint32(distance-4))
	}
	if e.Listing {
		e.Note(start, fmt.Sprint("j", name, " ", target-len(e.Code)), fmt.Sprintf("to %x", target))
	}
}

// loopAlignment is the size of the blocks in which instructions are fetched.
const loopAlignment = 32

// Align uses instructions that do nothing, of up to eight bytes each.
func (e encoder) Align() {
	for left := -len(e.Code) & (loopAlignment - 1); left > 0; left = -len(e.Code) & (loopAlignment - 1) {
		in := native.Inst{Space: native.Addressed}
		in.Regs[native.Base] = general(rax)
		switch {
		case left >= 8:
			in = inFrame(0, pageBytes)
		case left >= 4:
			in.Offset = 1
		}
		e.do(native.Either(left >= 3, "nop long", "nop"), native.Either(left >= 3, in, native.Inst{}))
	}
}
