package cpu

import (
	"runtime"

	"golang.org/x/sys/cpu"

	"github.com/tinyrepl/tinyrepl/accel/internal/cfamily"
	"github.com/tinyrepl/tinyrepl/accel/internal/native"
	"github.com/tinyrepl/tinyrepl/accel/internal/native/amd64"
	"github.com/tinyrepl/tinyrepl/accel/internal/native/arm64"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// A processor is an instruction set, and how to ask a C compiler for it. The flags name each
// extension, so that cached code suits any machine that would ask for the same.
type processor struct {
	target  ir.Target
	dialect cfamily.Dialect
	flags   []string
	isa     native.ISA // or nil if there is no encoder for it
}

func hostProcessor() processor {
	x86 := &cpu.X86
	hasAVX2 := x86.HasAVX2 && x86.HasFMA && x86.HasF16C // a virtual machine may hide any one of them
	switch {
	case hasAVX2 && x86.HasAVX512F && x86.HasAVX512DQ && x86.HasAVX512BW && x86.HasAVX512VL:
		return x86Processor(amd64.ISA{AVX512: true, VNNI: x86.HasAVX512VNNI}, "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl", "-mprefer-vector-width=512")
	case hasAVX2:
		return x86Processor(amd64.ISA{VNNI: x86.HasAVXVNNI}, "-mavx2")
	case runtime.GOARCH == "arm64":
		p := processor{target: ir.Target{VectorBytes: 16, Registers: 32}, dialect: cfamily.C(), isa: arm64.ISA{DotProduct: cpu.ARM64.HasASIMDDP}}
		if cpu.ARM64.HasASIMDDP {
			p.target.Dots = ir.SignedDots
		}
		return p
	}
	return processor{target: ir.Target{VectorBytes: 16, Registers: 16}, dialect: cfamily.C()}
}

func x86Processor(isa amd64.ISA, flags ...string) processor {
	bytes := isa.Machine().VectorBytes
	p := processor{
		target:  ir.Target{VectorBytes: bytes, Registers: bytes / 2, Widens: true, Prefetches: true, Dots: ir.SmallDots},
		dialect: cfamily.X86(bytes, isa.VNNI), flags: append([]string{"-mfma", "-mf16c"}, flags...),
	}
	p.target.Pairs = isa.AVX512 && cpu.X86.HasAVX512BF16 && !cpu.X86.HasAMXBF16 // Intel's, which have AMX, do it no faster than two MulAdds
	if isa.VNNI {
		p.target.Dots = ir.UnsignedDots
	}
	if isa.Windows = runtime.GOOS == "windows"; runtime.GOARCH == "amd64" && cpu.X86.HasBMI2 {
		p.isa = isa
	}
	return p
}
