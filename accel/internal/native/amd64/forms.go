package amd64

import (
	"strconv"
	"strings"
	"sync"
)

// A form is an instruction with one arrangement of operands.
type form struct {
	number   uint16
	name     string
	prefix   byte // 0x66, 0xf2, 0xf3 or 0
	page     byte // of opcodes: 1 for 0F, 2 for 0F38, 3 for 0F3A
	opcode   byte
	digit    int // in the reg field, if no operand goes there
	last     int // a fixed immediate, or -1
	operands []string
	flags    flags
}

type flags uint16

const (
	legacy   flags = 1 << iota // it has no VEX or EVEX prefix
	vexOnly                    // and with neither this nor the next, it has whichever the ISA prefers
	evexOnly                   //
	w1                         // the W bit is set
	evexW1                     // in EVEX alone
	sizedW                     // for 64-bit operands
	l1                         // the L bit is set whatever the operands
	tied                       // the first operand is read as well as written
	commutes                   // the last two operands
)

var flagNames = map[string]flags{
	"vex": vexOnly, "evex": evexOnly, "W1": w1, "E1": evexW1, "WG": sizedW, "L1": l1, "tied": tied, "commutes": commutes,
}

// forms returns the forms by name. Where an instruction has several, a second word tells them apart.
//
// An encoding is written much as in Intel's manual: a prefix, a page and an opcode, then /digit, =immediate and flags.
// An operand is a letter for its field, and one for its size:
//
//	r  the reg field            X  a vector              G        a general register of the instruction's size
//	v  the vvvv field           H  half of one           1 2 4 8  a general register of so many bytes
//	m  r/m: register or memory  Q  a quarter             x y z    16, 32 or 64 bytes
//	n  r/m: a register          k  a mask                s d      a scalar of 4 or 8 bytes in a vector register
//	M  r/m: memory              a  an address            ib id    an immediate byte, or a word that may shrink to one
//	u  the immediate's top bits
//
// A gather's memory operand has a third letter for the size of its index.
var forms = sync.OnceValue(func() *table {
	t := &table{named: map[string]*form{}}
	t.general()
	t.floats()
	t.integers()
	t.conversions()
	t.moves()
	return t
})

type table struct {
	named    map[string]*form
	numbered []*form
}

func (t *table) add(key, operands, encoding string) {
	name, _, _ := strings.Cut(key, " ")
	f := &form{name: name, last: -1, operands: strings.Fields(operands)}
	f.flags = map[bool]flags{false: legacy}[name[0] == 'v' || strings.Contains(encoding, "vex")]
	var bytes []byte
	for word := range strings.FieldsSeq(encoding) {
		number, _ := strconv.ParseUint(strings.TrimLeft(word, "/="), 16, 8)
		switch {
		case flagNames[word] != 0:
			f.flags |= flagNames[word]
		case word[0] == '/':
			f.digit = int(number)
		case word[0] == '=':
			f.last = int(number)
		case word[0] == '.':
			f.page = map[string]byte{".0f": 1, ".0f38": 2, ".0f3a": 3}[word]
		default:
			bytes = append(bytes, byte(number))
		}
	}
	if f.opcode = bytes[len(bytes)-1]; len(bytes) > 1 {
		f.prefix = bytes[0]
	}
	f.number, t.numbered, t.named[key] = uint16(len(t.numbered)), append(t.numbered, f), f
}

// each adds a form for each pair of a name and the end of an encoding.
func (t *table) each(operands, common string, pairs ...string) {
	for i := 0; i < len(pairs); i += 2 {
		t.add(pairs[i], operands, common+" "+pairs[i+1])
	}
}

func hex(x int) string { return strconv.FormatInt(int64(x), 16) }

// conditions gives the code of each condition that is used.
var conditions = map[string]int{"b": 2, "e": 4, "ne": 5, "be": 6, "l": 12, "ge": 13, "le": 14}

func (t *table) general() {
	t.add("prefetcht1", "M1", ".0f 18 /2")
	for name, digit := range map[string]int{"add": 0, "or": 1, "and": 4, "sub": 5, "xor": 6, "cmp": 7} {
		flags := map[bool]string{false: " WG tied", true: " WG"}[name == "cmp"]
		t.add(name, "rG mG", hex(8*digit+3)+flags)
		t.add(name+" imm", "nG id", "81 /"+hex(digit)+flags)
	}
	for name, code := range conditions {
		t.add("cmov"+name, "rG mG", ".0f "+hex(0x40+code)+" WG tied")
		t.add("set"+name, "n1", ".0f "+hex(0x90+code))
	}
	t.add("imul", "rG mG", ".0f af WG tied")
	t.add("imul imm", "rG mG id", "69 WG")
	t.each("nG ib", "WG tied c1", "shl imm", "/4", "shr imm", "/5", "sar imm", "/7")
	t.each("rG mG vG", "vex WG .0f38", "shlx", "66 f7", "shrx", "f2 f7", "sarx", "f3 f7")
	t.each("nG", "WG f7", "mul", "/4", "div", "/6", "idiv", "/7")
	t.each("", "", "cdq", "99", "cqo", "99 W1", "ret", "c3", "nop", "90", "vzeroupper", "vex .0f 77")
	t.each("n8", "", "push", "ff /6", "pop", "8f /0")
	t.add("nop long", "M4", ".0f 1f /0")
	t.add("lea", "rG Ma", "8d WG")
	t.add("mov", "rG mG", "8b WG")
	t.add("movsxd", "r8 m4", "63 W1")
	t.each("r4 m1", ".0f", "movzx 1", "b6", "movsx 1", "be")
	t.each("r4 m2", ".0f", "movzx 2", "b7", "movsx 2", "bf")
	t.add("mov store 1", "M1 r1", "88")
	t.add("mov store 2", "M2 r2", "66 89")
	t.add("mov store 4", "M4 r4", "89")
	t.add("mov store 8", "M8 r8", "89 W1")
}

func (t *table) floats() {
	for _, v := range []struct{ suffix, prefix, w, operands string }{
		{"ps", "", "", "X vX mX"}, {"pd", "66", "E1", "X vX mX"}, {"ss", "f3", "", "x vx ms"}, {"sd", "f2", "E1", "x vx md"},
	} {
		s, common := v.suffix, v.prefix+" .0f "+v.w
		t.each("r"+v.operands, common, "vadd"+s, "58 commutes", "vmul"+s, "59 commutes", "vsub"+s, "5c", "vmin"+s, "5d", "vdiv"+s, "5e", "vmax"+s, "5f")
		for predicate, name := range []string{"vcmpeq", "vcmplt", "vcmple"} {
			t.add(name+s, "r"+v.operands, common+" vex c2 ="+hex(predicate))
			t.add(name+s+" k", "rk"+v.operands[1:], common+" evex c2 ="+hex(predicate))
		}
		scalar := map[bool]int{true: 1}[s[0] == 's']
		t.each("r"+v.operands, "66 .0f38 tied "+strings.Replace(v.w, "E", "W", 1),
			"vfmadd213"+s, hex(0xa8+scalar), "vfmadd231"+s, hex(0xb8+scalar)+" commutes")
	}
	t.each("rX mX", ".0f", "vsqrtps", "51", "vsqrtpd", "66 51 E1")
	t.each("rX mX ib", "66 .0f3a", "vroundps", "08 vex", "vroundpd", "09 vex", "vrndscaleps", "08 evex", "vrndscalepd", "09 evex W1")
}

func (t *table) integers() {
	t.each("rX vX mX", "66 .0f", "vpsubd", "fa", "vpsubq", "fb E1", "vpcmpgtd", "66 vex")
	t.each("rX vX mX", "66 .0f commutes", "vpaddd", "fe", "vpaddq", "d4 E1", "vpmuludq", "f4 E1", "vpcmpeqd", "76 vex")
	for name, opcode := range map[string]string{"vpand": "db", "vpor": "eb", "vpxor": "ef"} {
		t.each("rX vX mX", "66 .0f commutes "+opcode, name, "vex", name+"d", "evex", name+"q", "evex W1")
	}
	for name, opcode := range map[string]string{"vpmins": "39", "vpminu": "3b", "vpmaxs": "3d", "vpmaxu": "3f", "vpmull": "40"} {
		t.each("rX vX mX", "66 .0f38 commutes "+opcode, name+"d", "", name+"q", "evex W1")
	}
	t.each("rX vX mX", "66 .0f38", "vpcmpeqq", "29 vex commutes", "vpcmpgtq", "37 vex",
		"vpsllvd", "47", "vpsllvq", "47 W1", "vpsrlvd", "45", "vpsrlvq", "45 W1", "vpsravd", "46", "vpsravq", "46 evex W1")
	t.each("vX nX ib", "66 .0f", "vpslld", "72 /6", "vpsllq", "73 /6 E1", "vpsrld", "72 /2", "vpsrlq", "73 /2 E1",
		"vpsrad", "72 /4", "vpsraq", "72 /4 evex W1", "vprold", "72 /1 evex")
	t.each("rk vX mX", "66 evex commutes", "vpcmpeqd k", ".0f 76", "vpcmpeqq k", ".0f38 29 W1")
	for name, predicate := range map[string]string{"vpcmplt": "=1", "vpcmple": "=2"} {
		t.each("rk vX mX", "66 .0f3a evex "+predicate, name+"d k", "1f", name+"q k", "1f W1", name+"ud k", "1e", name+"uq k", "1e W1")
	}
	t.each("rX vX mX", "66", "vpmaddubsw", ".0f38 04", "vpmaddwd", ".0f f5", "vpaddw", ".0f fd", "vpdpbusd", ".0f38 50 tied")
	t.add("vdpbf16ps", "rX vX mX", "f3 .0f38 52 evex tied commutes")
	t.each("rk vk nk", "vex L1 .0f", "kandw", "41", "korw", "45", "kxorw", "47", "kunpckbw", "66 4b")
	t.add("kshiftrw", "rk nk ib", "vex 66 .0f3a 30 W1")
}

func (t *table) conversions() {
	t.each("rX mX", ".0f", "vcvtdq2ps", "5b", "vcvttps2dq", "f3 5b")
	t.each("rX mH", ".0f", "vcvtdq2pd", "f3 e6", "vcvtps2pd", "5a")
	t.each("rH mX", ".0f E1", "vcvttpd2dq", "66 e6", "vcvtpd2ps", "66 5a")
	t.each("rX mX", ".0f evex", "vcvtudq2ps", "f2 7a", "vcvttps2udq", "78",
		"vcvtqq2pd", "f3 e6 W1", "vcvtuqq2pd", "f3 7a W1", "vcvttpd2qq", "66 7a W1", "vcvttpd2uqq", "66 78 W1")
	t.each("rX mH", ".0f evex", "vcvtudq2pd", "f3 7a", "vcvttps2qq", "66 7a", "vcvttps2uqq", "66 78")
	t.each("rH mX", ".0f evex W1", "vcvtqq2ps", "5b", "vcvtuqq2ps", "f2 7a", "vcvttpd2udq", "78")
	t.each("rx vx mG", ".0f WG", "vcvtsi2ss", "f3 2a", "vcvtsi2sd", "f2 2a")
	t.add("vcvttss2si", "rG ms", "f3 .0f 2c WG")
	t.add("vcvttsd2si", "rG md", "f2 .0f 2c WG")
	t.each("rX mQ", "66 .0f38", "vpmovsxbd", "21", "vpmovzxbd", "31")
	t.each("rX mH", "66 .0f38", "vpmovsxwd", "23", "vpmovzxwd", "33", "vpmovsxdq", "25", "vpmovzxdq", "35")
	t.add("vcvtph2ps", "rX mH", "66 .0f38 13")
	t.add("vpmovdb", "MQ rX", "f3 .0f38 31 evex")
	t.add("vpmovdw", "mH rX", "f3 .0f38 33 evex")
	t.add("vpmovqd", "nH rX", "f3 .0f38 35 evex")
}

func (t *table) moves() {
	for name, v := range map[string]struct{ size, encoding string }{
		"vmovups": {"X", ""}, "vmovupd": {"X", "66 E1"}, "vmovss": {"s", "f3"}, "vmovsd": {"d", "f2 E1"},
	} {
		t.add(name, "r"+v.size+" M"+v.size, v.encoding+" .0f 10")
		t.add(name+" store", "M"+v.size+" r"+v.size, v.encoding+" .0f 11")
	}
	t.add("vmovaps", "rX nX", ".0f 28")
	t.add("kmovw", "rk mk", "vex .0f 90")
	t.add("kmovw store", "Mk rk", "vex .0f 91")
	t.each("rX vX MX", "66 .0f38 vex", "vmaskmovps", "2c", "vmaskmovpd", "2d")
	t.each("MX vX rX", "66 .0f38 vex", "vmaskmovps store", "2e", "vmaskmovpd store", "2f")
	for name, v := range map[string]struct{ result, memory, encoding string }{
		"vgatherdps": {"X", "sX", "92"}, "vgatherdpd": {"X", "dH", "92 W1"}, "vgatherqps": {"H", "sX", "93"}, "vgatherqpd": {"X", "dX", "93 W1"},
	} {
		t.add(name, "r"+v.result+" M"+v.memory+" v"+v.result, "66 .0f38 vex "+v.encoding)
		t.add(name+" k", "r"+v.result+" M"+v.memory, "66 .0f38 evex "+v.encoding)
	}
	t.add("vmovd", "rx n4", "66 .0f 6e")
	t.add("vmovq", "rx n8", "66 .0f 6e W1")
	t.add("vmovd out", "n4 rx", "66 .0f 7e")
	t.add("vmovq out", "n8 rx", "66 .0f 7e W1")
	t.add("vpextrd", "n4 rx ib", "66 .0f3a 16")
	t.add("vpextrq", "n8 rx ib", "66 .0f3a 16 W1")
	t.add("vextractps", "Ms rx ib", "66 .0f3a 17")
	t.add("vpinsrd", "rx vx m4 ib", "66 .0f3a 22")
	t.add("vpinsrq", "rx vx m8 ib", "66 .0f3a 22 W1")
	t.add("vinsertps", "rx vx ms ib", "66 .0f3a 21")
	t.add("vbroadcastss", "rX ms", "66 .0f38 18")
	t.add("vpbroadcastq", "rX md", "66 .0f38 59 E1")
	t.each("rX vX mX", ".0f", "vunpcklps", "14", "vunpckhps", "15", "vunpcklpd", "66 14 E1", "vunpckhpd", "66 15 E1")
	t.add("vpshufd", "rX mX ib", "66 .0f 70")
	t.add("vpshufb", "rX vX mX", "66 .0f38 00 vex")
	t.add("vshufps", "rX vX mX ib", ".0f c6")
	t.add("vpermd", "rX vX mX", "66 .0f38 36")
	t.add("vperm2f128", "ry vy my ib", "66 .0f3a 06 vex")
	t.each("rX vX mX", "66 .0f38 evex", "vpermt2d", "7e tied", "vpermt2q", "7e W1 tied", "vblendmps", "65", "vblendmpd", "65 W1")
	t.each("rX vX mX uX", "66 .0f3a vex", "vblendvps", "4a", "vblendvpd", "4b")
	t.each("ry vy mx ib", "66 .0f3a 18", "vinsertf128", "vex", "vinsertf32x4", "evex")
	t.each("nx ry ib", "66 .0f3a 19", "vextractf128", "vex", "vextractf32x4", "evex")
	t.add("vinsertf64x4", "rz vz my ib", "66 .0f3a 1a evex W1")
	t.add("vextractf64x4", "ny rz ib", "66 .0f3a 1b evex W1")
}
