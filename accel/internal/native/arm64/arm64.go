// Package arm64 selects and encodes instructions for 64-bit Arm with NEON. Its code suits Linux, macOS and Windows alike.
package arm64

import (
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/tinyrepl/tinyrepl/accel/internal/native"
)

// ISA is a native.ISA.
type ISA struct {
	DotProduct bool // it has SDOT
}

const (
	temporary = 16 // for an address whose offset does not fit
	platform  = 18 // the system's own
	goroutine = 28 // Go's own, which its handlers of signals may read
	sp        = 31
)

func general(number int) native.Reg { return native.Real(native.General, number) }

// Machine implements native.ISA.
func (ISA) Machine() native.Machine {
	m := native.Machine{VectorBytes: 16, Arguments: [...]int{0, 1, 2, 3}, MaxOffset: 1 << 23, MaxBytes: 1 << 20}
	m.Registers[native.General], m.Registers[native.Vector] = (1<<goroutine-1)&^(1<<temporary|1<<platform), 1<<32-1
	return m
}

type encoder struct {
	*native.Assembly
	forms *table
}

// Encoder implements native.ISA.
func (ISA) Encoder(a *native.Assembly) native.Encoder { return encoder{a, forms()} }

// word appends an instruction.
func (e encoder) word(bits uint32, describe func() (text, remark string)) {
	if e.Code = binary.LittleEndian.AppendUint32(e.Code, bits); e.Listing {
		text, remark := describe()
		e.Note(len(e.Code)-4, text, remark)
	}
}

// put appends an instruction that touches no memory.
func (e encoder) put(f *form, wide int, imm int64, regs ...native.Reg) {
	bits := f.opcodes[wide]
	for i, field := range f.fields {
		bits |= uint32(regs[i].Number()) << field
	}
	if f.immediate != nil {
		bits |= f.immediate(imm, wide)
	}
	if f == e.forms.named["mov v"] { // an orr of a register with itself
		bits |= uint32(regs[1].Number()) << 16
	}
	e.word(bits, func() (string, string) { return f.fill(wide, imm, regs...), "" })
}

// fill returns the text of an instruction.
func (f *form) fill(wide int, imm int64, regs ...native.Reg) string {
	text := register.ReplaceAllStringFunc(f.text, func(name string) string {
		number := regs[0].Number()
		switch regs = regs[1:]; {
		case number == sp && (name[0] == 'R' || name[0] == 'x'):
			return "sp"
		case name[0] == 'R':
			return fmt.Sprint("wx"[wide:][:1], number)
		case name[0] == 'F':
			return fmt.Sprint("E", number)
		case name[0] == 'V':
			return fmt.Sprint("v", number, []string{".4s", ".2d"}[wide])
		}
		return fmt.Sprint(name[:1], number)
	})
	return strings.NewReplacer("E", "sd"[wide:][:1], "@", fmt.Sprint(imm)).Replace(text)
}

const (
	pageBytes    = 1 << 12
	maxImmediate = pageBytes - 1
)

// access appends a load or store, after the additions that it takes to bring the offset within reach.
func (e encoder) access(f *form, r, base native.Reg, offset int) {
	scaled := func() bool { return offset >= 0 && offset%f.memory == 0 && offset/f.memory <= maxImmediate }
	for !scaled() && (offset < -256 || offset > 255) {
		if pages := min(offset>>12, maxImmediate); pages != 0 {
			e.put(e.forms.named[native.Either(pages > 0, "add pages", "sub pages")], 1, int64(max(pages, -pages)), general(temporary), base)
			offset -= pages << 12
		} else {
			e.put(e.forms.named["add imm"], 1, int64(offset), general(temporary), base)
			offset = 0
		}
		base = general(temporary)
	}
	bits := f.opcodes[0] | uint32(base.Number()<<5|r.Number())
	e.word(native.Either(scaled(), bits|uint32(offset/f.memory)<<10, bits&^(1<<24)|uint32(offset)&0x1ff<<12), func() (string, string) {
		text := (&form{text: f.text + ", [xn" + native.Either(offset != 0, ", #@]", "]")}).fill(0, int64(offset), r, base)
		return native.Either(scaled(), text, text[:2]+"u"+text[2:]), ""
	})
}

func (e encoder) Encode(in *native.Inst) {
	regs := in.Operands()
	f := e.forms.numbered[in.Form]
	inVector := regs[0].Class() == native.Vector
	switch in.Role {
	case native.Copy:
		f = e.forms.named[native.Either(inVector, "mov v", "mov")]
	case native.Reload:
		f = e.forms.named[native.Either(inVector, "ldr v16", "ldr 8")]
	case native.Spill:
		f = e.forms.named[native.Either(inVector, "str v16", "str 8")]
	}
	switch in.Space {
	case native.Nowhere:
		e.put(f, native.Either(in.Bytes == 8, 1, 0), in.Imm, regs[:]...)
	case native.Addressed:
		e.access(f, regs[0], in.Regs[native.Base], int(in.Offset))
	case native.Frame:
		e.access(f, regs[0], general(sp), int(in.Offset))
	case native.Pool:
		distance := int(in.Offset) - len(e.Code)
		e.word(native.Either[uint32](inVector, 0x9c000000, 0x58000000)|relative(distance)|uint32(regs[0].Number()), func() (string, string) {
			return fmt.Sprint(f.fill(0, 0, regs[0]), ", #", distance), e.Remark(in)
		})
	}
}

func relative(distance int) uint32 { return uint32(distance>>2) & (1<<19 - 1) << 5 }

// savedBytes is the room above the frame for x19 to x28 and d8 to d15, which the caller expects to find unchanged.
const savedBytes = 18 * 8

func (e encoder) keep(move string, frame int) {
	for i := range 10 {
		e.access(e.forms.named[move+" 8"], general(19+i), general(sp), frame+8*i)
	}
	for i := range 8 {
		e.access(e.forms.named[move+" v8"], native.Real(native.Vector, 8+i), general(sp), frame+80+8*i)
	}
}

// Enter touches the stack a page at a time, for it to grow on Windows and not to skip its guard elsewhere.
func (e encoder) Enter(frame int) {
	for left := frame + savedBytes; left > 0; left -= pageBytes / 2 {
		e.put(e.forms.named["sub imm"], 1, int64(min(left, pageBytes/2)), general(sp), general(sp))
		e.access(e.forms.named["str 8"], general(0), general(sp), 0)
	}
	e.keep("str", frame)
}

func (e encoder) Leave(frame int) {
	e.keep("ldr", frame)
	for left := frame + savedBytes; left > 0; left -= pageBytes / 2 {
		e.put(e.forms.named["add imm"], 1, int64(min(left, pageBytes/2)), general(sp), general(sp))
	}
	e.put(e.forms.named["ret"], 0, 0)
}

func (e encoder) Branch(ifLess bool, target int) {
	name, distance := native.Either(ifLess, "lt", "ge"), target-len(e.Code)
	e.word(0x54000000|relative(distance)|conditions[name], func() (string, string) {
		return fmt.Sprint("b.", name, " #", distance), fmt.Sprintf("to %x", target)
	})
}

func (e encoder) Align() {
	for len(e.Code)%16 != 0 {
		e.put(e.forms.named["nop"], 0, 0)
	}
}
