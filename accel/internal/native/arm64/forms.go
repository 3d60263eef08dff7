package arm64

import (
	"regexp"
	"strings"
	"sync"
)

// A form is an instruction, for operands or lanes of 32 bits and of 64.
type form struct {
	number uint16
	// In the text a register is a letter for its name and one for its field: d, n, m or a. R is w or x by
	// the size, F is s or d, and V is a whole vector. E is the letter of a lane, and @ an immediate.
	text      string
	opcodes   [2]uint32 // 0 for a size that it does not have
	fields    []int     // the lowest bit of each register, in order
	immediate func(x int64, wide int) uint32
	tied      bool
	memory    int // the bytes that it loads or stores
}

var register = regexp.MustCompile(`\b[RFVvwxsdq][dnma]\b`)

type table struct {
	named    map[string]*form
	numbered []*form
}

// forms returns the forms by their mnemonics, with a second word for all but the scalar one where there are several.
var forms = sync.OnceValue(func() *table {
	t := &table{named: map[string]*form{}}
	t.general()
	t.vectors()
	t.moves()
	t.accesses()
	return t
})

// The bits that most often select 64 bits.
const (
	sf = 1 << 31
	sz = 1 << 22
)

// add adds a form whose opcode for 64 bits has some more bits set.
func (t *table) add(key, operands string, opcode, wide uint32) *form {
	name, _, _ := strings.Cut(key, " ")
	f := &form{text: strings.TrimSpace(name + " " + operands), opcodes: [2]uint32{opcode, opcode | wide}}
	for _, r := range register.FindAllString(operands, -1) {
		f.fields = append(f.fields, map[byte]int{'d': 0, 'n': 5, 'a': 10, 'm': 16}[r[1]])
	}
	f.number, t.numbered, t.named[key] = uint16(len(t.numbered)), append(t.numbered, f), f
	return f
}

type opcodes map[string]uint32

func (t *table) each(ending, operands string, wide uint32, all opcodes) {
	for name, opcode := range all {
		t.add(name+ending, operands, opcode, wide)
	}
}

func shifted(by int) func(int64, int) uint32 {
	return func(x int64, _ int) uint32 { return uint32(x) << by }
}

var conditions = map[string]uint32{"eq": 0, "ne": 1, "lo": 3, "ls": 9, "ge": 10, "lt": 11, "le": 13}

func (t *table) general() {
	t.each("", "Rd, Rn, Rm", sf, opcodes{
		"add": 0x0b000000, "sub": 0x4b000000, "and": 0x0a000000, "orr": 0x2a000000, "eor": 0x4a000000, "mul": 0x1b007c00,
		"udiv": 0x1ac00800, "sdiv": 0x1ac00c00, "lsl": 0x1ac02000, "lsr": 0x1ac02400, "asr": 0x1ac02800,
	})
	for name, opcode := range (opcodes{"add": 0x11000000, "sub": 0x51000000}) {
		t.add(name+" imm", "Rd, Rn, #@", opcode, sf).immediate = shifted(10)
		t.add(name+" pages", "xd, xn, #@, lsl #12", opcode|sf|1<<22, 0).immediate = shifted(10)
	}
	t.add("add shifted", "Rd, Rn, Rm, lsl #@", 0x0b000000, sf).immediate = shifted(10)
	t.add("lsl imm", "Rd, Rn, #@", 0x53000000, sf|sz).immediate = func(x int64, wide int) uint32 {
		return uint32((32<<wide-x)<<16 | (32<<wide-1-x)<<10)
	}
	t.add("lsr imm", "Rd, Rn, #@", 0x53007c00, sf|sz|1<<15).immediate = shifted(16)
	t.add("asr imm", "Rd, Rn, #@", 0x13007c00, sf|sz|1<<15).immediate = shifted(16)
	t.add("cmp", "Rn, Rm", 0x6b00001f, sf)
	t.add("cmp imm", "Rn, #@", 0x7100001f, sf).immediate = shifted(10)
	for name, code := range conditions {
		t.add("csel "+name, "Rd, Rn, Rm, "+name, 0x1a800000|code<<12, sf)
		t.add("cset "+name, "wd, "+name, 0x1a9f07e0|(code^1)<<12, 0)
	}
	t.add("umulh", "xd, xn, xm", 0x9bc07c00, 0)
	t.add("umull", "xd, wn, wm", 0x9ba07c00, 0)
	t.add("mov", "Rd, Rm", 0x2a0003e0, sf)
	t.add("sxtw", "xd, wn", 0x93407c00, 0)
	t.add("ret", "", 0xd65f03c0, 0)
	t.add("nop", "", 0xd503201f, 0)
	for letter, double := range (opcodes{"s": 0, "d": sz}) {
		t.each(" "+letter, letter+"d, Rn", sf, opcodes{"scvtf": 0x1e220000 | double, "ucvtf": 0x1e230000 | double})
		t.each(" "+letter, "Rd, "+letter+"n", sf, opcodes{"fcvtzs": 0x1e380000 | double, "fcvtzu": 0x1e390000 | double})
	}
}

func (t *table) vectors() {
	t.each(" v", "Vd, Vn, Vm", sz, opcodes{
		"fadd": 0x4e20d400, "fsub": 0x4ea0d400, "fmul": 0x6e20dc00, "fdiv": 0x6e20fc00, "fmla": 0x4e20cc00,
		"fcmeq": 0x4e20e400, "fcmge": 0x6e20e400, "fcmgt": 0x6ea0e400,
		"add": 0x4ea08400, "sub": 0x6ea08400, "sshl": 0x4ea04400, "ushl": 0x6ea04400,
		"cmeq": 0x6ea08c00, "cmgt": 0x4ea03400, "cmge": 0x4ea03c00, "cmhi": 0x6ea03400, "cmhs": 0x6ea03c00,
		"zip1": 0x4e803800, "zip2": 0x4e807800, "uzp1": 0x4e801800, "uzp2": 0x4e805800,
	})
	for name, opcode := range (opcodes{"mul": 0x4ea09c00, "smin": 0x4ea06c00, "smax": 0x4ea06400, "umin": 0x6ea06c00, "umax": 0x6ea06400}) {
		t.add(name+" v", "Vd, Vn, Vm", opcode, 0).opcodes[1] = 0
	}
	t.each(" v", "vd.16b, vn.16b, vm.16b", 0, opcodes{
		"and": 0x4e201c00, "orr": 0x4ea01c00, "eor": 0x6e201c00, "bsl": 0x6e601c00, "bit": 0x6ea01c00, "bif": 0x6ee01c00,
	})
	t.each(" v", "Vd, Vn", sz, opcodes{
		"fsqrt": 0x6ea1f800, "frintm": 0x4e219800, "frintn": 0x4e218800, "neg": 0x6ea0b800,
		"scvtf": 0x4e21d800, "ucvtf": 0x6e21d800, "fcvtzs": 0x4ea1b800, "fcvtzu": 0x6ea1b800,
	})
	t.add("fmla lane", "Vd, Vn, vm.E[0]", 0x4f801000, sz)
	t.add("sdot v", "vd.4s, vn.16b, vm.16b", 0x4e809400, 0)
	t.add("sdot lane", "vd.4s, vn.16b, vm.4b[0]", 0x4f80e000, 0)
	for _, key := range []string{"fmla v", "fmla lane", "sdot v", "sdot lane", "bsl v", "bit v", "bif v"} {
		t.named[key].tied = true
	}
	t.add("umull v", "vd.2d, vn.2s, vm.2s", 0x2ea0c000, 0)
	t.add("umull2 v", "vd.2d, vn.4s, vm.4s", 0x6ea0c000, 0)
	t.add("shl v", "Vd, Vn, #@", 0x4f005400, 0).immediate = func(x int64, wide int) uint32 { return uint32(32<<wide+x) << 16 }
	for name, opcode := range (opcodes{"sshr v": 0x4f000400, "ushr v": 0x6f000400}) {
		t.add(name, "Vd, Vn, #@", opcode, 0).immediate = func(x int64, wide int) uint32 { return uint32(64<<wide-x) << 16 }
	}
	t.add("fcvtl v", "vd.2d, vn.2s", 0x0e617800, 0)
	t.add("fcvtl halves", "vd.4s, vn.4h", 0x0e217800, 0)
	t.add("fcvtn v", "vd.2s, vn.2d", 0x0e616800, 0)
	// These are known by the bytes of their narrow lanes.
	for i, v := range []struct{ bytes, narrow, wide string }{{"1", "8b", "8h"}, {"2", "4h", "4s"}, {"4", "2s", "2d"}} {
		t.each(" "+v.bytes, "vd."+v.wide+", vn."+v.narrow+", #0", 0, opcodes{"sshll": 0x0f00a400 | 1<<(19+i), "ushll": 0x2f00a400 | 1<<(19+i)})
		t.add("xtn "+v.bytes, "vd."+v.narrow+", vn."+v.wide, 0x0e212800|uint32(i)<<22, 0)
	}
}

func (t *table) moves() {
	lane := func(x int64, wide int) uint32 { return uint32(2*x+1) << (18 + wide) }
	t.add("mov v", "vd.16b, vn.16b", 0x4ea01c00, 0)
	t.add("dup lane", "Vd, vn.E[@]", 0x4e000400, 0).immediate = lane
	t.add("dup v", "Vd, Rn", 0x4e000c00, 0).immediate = func(_ int64, wide int) uint32 { return lane(0, wide) }
	t.add("mov out", "Rd, vn.E[@]", 0x0e003c00, 1<<30).immediate = lane
	for _, f := range []*form{t.add("mov in", "vd.E[@], Rn", 0x4e001c00, 0), t.add("mov lane", "vd.E[@], vn.E[0]", 0x6e000400, 0)} {
		f.immediate, f.tied = lane, true
	}
	t.add("fmov", "Fd, Rn", 0x1e270000, sf|sz)
	t.add("rev64 v", "vd.4s, vn.4s", 0x4ea00800, 0)
	t.add("ext v", "vd.16b, vn.16b, vm.16b, #@", 0x6e000000, 0).immediate = shifted(11)
}

// accesses adds the forms with an unsigned offset, from which the others follow.
func (t *table) accesses() {
	const loads = 1 << 22
	for _, v := range []struct {
		ending, register string
		bytes            int
		store            uint32
	}{
		{"b", "wd", 1, 0x39000000}, {"h", "wd", 2, 0x79000000}, {" 4", "wd", 4, 0xb9000000}, {" 8", "xd", 8, 0xf9000000},
		{" v4", "sd", 4, 0xbd000000}, {" v8", "dd", 8, 0xfd000000}, {" v16", "qd", 16, 0x3d800000},
	} {
		t.add("str"+v.ending, v.register, v.store, 0).memory = v.bytes
		t.add("ldr"+v.ending, v.register, v.store|loads, 0).memory = v.bytes
		if v.bytes < 4 {
			t.add("ldrs"+v.ending, v.register, v.store|3*loads, 0).memory = v.bytes
		}
	}
}
