package cfamily

import (
	"fmt"
	"strings"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// X86 returns the dialect of gcc and clang for a processor with AVX2 and FMA, or with AVX-512 if
// vectors have 64 bytes. It names instructions, since immintrin.h takes longer to read than a kernel to compile.
func X86(vectorBytes int, vnni bool) Dialect {
	d := C()
	d.Dots = map[DotOf]string{}
	d.Functions, d.MaskedLoads, d.WideningLoads = map[Operation]string{}, map[ir.Type]string{}, map[ir.Type]string{}
	for lanes, body := range map[int]string{
		1:  `__asm__("vmovd %1, %0; vcvtph2ps %0, %0" : "=x"(r) : "r"(a));`,
		4:  `__asm__("vpackusdw %1, %1, %0; vcvtph2ps %0, %0" : "=x"(r) : "x"(a));`,
		8:  `__asm__("vextracti128 $1, %1, %x0; vpackusdw %x0, %x1, %x0; vcvtph2ps %x0, %0" : "=&x"(r) : "x"(a));`,
		16: `__asm__("vpmovdw %1, %t0; vcvtph2ps %t0, %0" : "=v"(r) : "v"(a));`,
	} {
		d.Functions[Operation{ir.Widen, ir.Type{Kind: ir.F32, Lanes: lanes}}] = body
	}
	for lanes := 1; lanes <= vectorBytes/4; lanes *= 2 { // in a whole register, whatever the lanes
		d.Functions[Operation{ir.PairMulAdd, ir.Type{Kind: ir.F32, Lanes: lanes}}] = fmt.Sprintf(`float __attribute__((vector_size(%d))) x = {0}, y = {0}, z = {0};
	__builtin_memcpy(&x, &a, sizeof a); __builtin_memcpy(&y, &b, sizeof b); __builtin_memcpy(&z, &c, sizeof c);
	__asm__("vdpbf16ps %%2, %%1, %%0" : "+v"(z) : "v"(x), "v"(y)); __builtin_memcpy(&r, &z, sizeof r);`, max(4*lanes, 16))
	}
	for bytes := 16; bytes <= vectorBytes; bytes *= 2 {
		register, round := "x", "vround"
		if vectorBytes == 64 {
			register, round = "v", "vrndscale"
		}
		asm := func(instruction string, operands ...string) string {
			template, inputs := "%0", make([]string, len(operands))
			for i, operand := range operands {
				template, inputs[i] = fmt.Sprint("%", i+1, ", ", template), fmt.Sprintf("%q(%s)", register, operand)
			}
			return fmt.Sprintf(`__asm__("%s %s" : "=%s"(r) : %s);`, instruction, template, register, strings.Join(inputs, ", "))
		}
		for kind, suffix := range map[ir.Kind]string{ir.F32: "ps", ir.F64: "pd"} {
			t := ir.Type{Kind: kind, Lanes: bytes / kind.Size()}
			builtin := map[int]string{16: "(a, b, c)", 32: "256(a, b, c)", 64: "512_mask(a, b, c, -1, 4)"}[bytes]
			for op, body := range map[ir.Op]string{
				ir.Sqrt: asm("vsqrt"+suffix, "a"), ir.Min: asm("vmin"+suffix, "a", "b"), ir.Max: asm("vmax"+suffix, "a", "b"),
				ir.Round: asm(round+suffix+" $8,", "a"), ir.Floor: asm(round+suffix+" $9,", "a"),
				ir.MulAdd: "\n#if defined __clang__ && __clang_major__ >= 18\n\tr = __builtin_elementwise_fma(a, b, c);\n" +
					"#else\n\tr = __builtin_ia32_vfmadd" + suffix + builtin + ";\n#endif\n",
			} {
				d.Functions[Operation{op, t}] = body
			}
		}
		for kind, instruction := range map[ir.Kind]string{ir.I8: "vpmovsxbd", ir.U8: "vpmovzxbd", ir.I16: "vpmovsxwd", ir.U16: "vpmovzxwd"} {
			d.WideningLoads[ir.Type{Kind: kind, Lanes: bytes / 4}] = fmt.Sprintf(`__asm__("%s %%1, %%0" : "=%s"(r) : "m"(*(const char (*)[%d])p));`,
				instruction, register, bytes/4*kind.Size())
		}
		d.Dots[DotOf{ir.SmallDots, bytes / 4}] = asm("vpmaddubsw", "a", "b") + asm("vpmaddwd", "r", "c * 0 + 0x10001") + "r += c;"
		if prefix := map[bool]string{true: "%{vex%} "}[vectorBytes < 64]; vnni {
			dot := fmt.Sprintf(`r = c; __asm__("%svpdpbusd %%2, %%1, %%0" : "+%s"(r) : "%[2]s"(a), "%[2]s"(b));`, prefix, register)
			d.Dots[DotOf{ir.SmallDots, bytes / 4}], d.Dots[DotOf{ir.UnsignedDots, bytes / 4}] = dot, dot
		}
		load := `__asm__("vmaskmovps %1, %2, %0" : "=x"(r) : "m"(*(const char (*)[sizeof r])p), "x"(m));`
		if vectorBytes == 64 {
			load = `unsigned short k; __asm__("vpmovd2m %3, %1; vmovups %2, %0%{%1%}%{z%}" : "=v"(r), "=&Yk"(k) : "m"(*(const char (*)[sizeof r])p), "v"(m));`
		}
		d.MaskedLoads[ir.Type{Kind: ir.F32, Lanes: bytes / 4}] = load
	}
	return d
}
