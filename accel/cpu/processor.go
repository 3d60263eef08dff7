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
		return processor{ir.Target{VectorBytes: 64, Registers: 32, Widens: true, Prefetches: true}, cfamily.X86(64),
			[]string{"-mfma", "-mf16c", "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl", "-mprefer-vector-width=512"}, x86ISA(true)}
	case hasAVX2:
		return processor{ir.Target{VectorBytes: 32, Registers: 16, Widens: true, Prefetches: true}, cfamily.X86(32), []string{"-mfma", "-mf16c", "-mavx2"}, x86ISA(false)}
	case runtime.GOARCH == "arm64":
		return processor{target: ir.Target{VectorBytes: 16, Registers: 32}, dialect: cfamily.C(), isa: arm64.ISA{}}
	}
	return processor{target: ir.Target{VectorBytes: 16, Registers: 16}, dialect: cfamily.C()}
}

func x86ISA(avx512 bool) native.ISA {
	if runtime.GOARCH != "amd64" || !cpu.X86.HasBMI2 {
		return nil
	}
	return amd64.ISA{AVX512: avx512, Windows: runtime.GOOS == "windows"}
}
