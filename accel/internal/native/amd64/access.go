package amd64

import (
	"strconv"

	"github.com/tinyrepl/tinyrepl/accel/internal/native"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

func (isa ISA) hasAccess(o *native.Operation) bool {
	narrow, masked := o.Elem.Size() < 4, o.Args[native.MaskArg] != nil
	if o.Args[native.IndexArg] != nil {
		return o.Op == ir.Load && !narrow && o.Lanes >= 4
	}
	return (o.Bytes() >= 16 || !narrow && !masked) && (isa.AVX512 || !narrow || !masked)
}

// moveName returns the name of the form that loads so many bytes into a vector register.
func moveName(bytes int, t native.Type) string {
	switch bytes {
	case 4:
		return "vmovss"
	case 8:
		return "vmovsd"
	}
	return "vmovu" + packed(t)
}

// access returns an instruction with the address of v, and its mask if that goes in a mask register.
func (s selector) access(name string, v value, operands ...reg) native.Inst {
	in := s.At(inst(name, v.Bytes(), operands...), v)
	if mask := v.Args[native.MaskArg]; mask != nil && s.AVX512 {
		in.Regs[native.Mask] = s.Reg(mask)
	}
	return in
}

func (s selector) load(v value) reg {
	index, mask, size := v.Args[native.IndexArg], v.Args[native.MaskArg], v.Elem.Size()
	name := moveName(v.Bytes(), v.Type)
	switch extend := native.Either(v.Elem.IsSigned(), "sx", "zx"); {
	case v.General():
		name = native.Either(size < 4, "mov"+extend+" "+strconv.Itoa(size), "mov")
	case size < 4:
		name = "vpmov" + extend + native.Either(size == 1, "bd", "wd")
	case index != nil && index.Lanes > 1:
		return s.gather(v, index, mask)
	case mask != nil && !s.AVX512:
		return s.Give(v.Type, s.access("vmaskmov"+packed(v.Type), v, s.Reg(mask)))
	}
	return s.Give(v.Type, s.access(name, v))
}

func (s selector) gather(v, index, mask value) reg {
	maskType := native.Type{Kind: v.Kind, Mask: true, Lanes: v.Lanes}
	in := s.At(inst("vgather"+whole(index.Type)+packed(v.Type)+native.Either(s.AVX512, " k", ""), max(v.Bytes(), index.Bytes())), v)
	if in.Regs[native.Temp] = s.New(maskType); mask == nil {
		in.Regs[native.Mask] = s.uniform(maskType, ^uint64(0))
	} else {
		in.Regs[native.Mask] = s.Reg(mask)
	}
	return s.Give(v.Type, in)
}

func (s selector) store(v value) {
	x, mask, size := v.Args[native.ValueArg], v.Args[native.MaskArg], v.Elem.Size()
	switch {
	case x.Op == ir.Extract && x.Lanes == 1 && size == 4:
		s.Emit(withImm(s.access("vextractps", v, s.Reg(x.Args[0])), int64(x.Bits)))
	case v.General():
		s.Emit(s.access("mov store "+strconv.Itoa(size), v, s.Reg(x)))
	case size < 4 && s.AVX512:
		s.Emit(s.access(native.Either(size == 1, "vpmovdb", "vpmovdw"), v, s.Reg(x)))
	case size < 4:
		bytes := size * v.Lanes
		s.Emit(s.At(inst(moveName(bytes, v.Type)+" store", bytes, s.narrow(x, size)), v))
	case mask != nil && !s.AVX512:
		s.Emit(s.access("vmaskmov"+packed(v.Type)+" store", v, s.Reg(mask), s.Reg(x)))
	default:
		s.Emit(s.access(moveName(v.Bytes(), v.Type)+" store", v, s.Reg(x)))
	}
}

// narrow gathers the low bytes of each lane at the start of a register: within each 16 bytes, and then across them.
func (s selector) narrow(x value, size int) reg {
	order := native.Either(size == 1, [...]uint64{0x0c080400, 0}, [...]uint64{0x05040100, 0x0d0c0908})
	r := s.op("vpshufb", x.Type, s.Reg(x), s.Constant(x.Type, func(lane int) uint64 { return order[lane%2] }))
	if x.Bytes() <= 16 {
		return r
	}
	return s.op("vpermd", x.Type, s.Constant(eightWords, func(lane int) uint64 { return uint64(lane/size%2*4 + lane%size) }), r)
}
