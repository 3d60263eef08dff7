package amd

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/tinyrepl/tinyrepl/accel/internal/cfamily"
	"github.com/tinyrepl/tinyrepl/accel/internal/cuhip"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// compilerAPI holds the functions that NVRTC has no match for.
type compilerAPI struct {
	GetCodeSize func(program cuhip.Handle, size *int) cuhip.Status
	GetCode     func(program cuhip.Handle, code *byte) cuhip.Status
}

// withDots matches the architectures that have a dot product of signed bytes.
var withDots = regexp.MustCompile(`^gfx(90[68a]|9[45].|101[12]|103.|1[12]..)$`)

// NewCompiler returns a compiler for an architecture, such as gfx942. It uses the library at path or, if that is empty, the system's.
func NewCompiler(path, arch string) (*cuhip.Compiler, error) {
	library, err := compilerSearch.OpenOr(path)
	if err != nil {
		return nil, err
	}
	rtc, own := new(cuhip.RTC), new(compilerAPI)
	if err := cmp.Or(library.Bind(rtc, "hiprtc"), library.Bind(own, "hiprtc")); err != nil {
		return nil, err
	}
	wave := 64
	if len(arch) == len("gfx1000") { // RDNA
		wave = 32
	}
	target := cuhip.Target(wave, 64<<10, matrixUnits(arch))
	target.KeepsOrder = true
	if withDots.MatchString(arch) {
		target.Dots = ir.SignedDots
	}
	return &cuhip.Compiler{
		RTC: rtc, Identity: library.Path, Target: target, Dialect: cfamily.HIP(), CodeSize: own.GetCodeSize, Code: own.GetCode,
		Options: []string{"--offload-arch=" + arch, "-O3", "-ffp-contract=off", "-fhip-fp32-correctly-rounded-divide-sqrt", "-fno-gpu-flush-denormals-to-zero", "-w"},
	}, nil
}

// matrixUnits returns the instructions that multiply 16 by 16 matrices. gfx90a has them too, but there they flush subnormal halves.
func matrixUnits(arch string) []*ir.MatrixUnit {
	var name string
	var factor, sums ir.Layout
	switch {
	case strings.HasPrefix(arch, "gfx94"), strings.HasPrefix(arch, "gfx95"):
		name = "mfma"
		factor = ir.Layout{Thread: [][2]int{{1, 0}, {2, 0}, {4, 0}, {8, 0}, {0, 2}, {0, 4}}, Value: [][2]int{{0, 1}}}
		sums = ir.Layout{Thread: [][2]int{{0, 1}, {0, 2}, {0, 4}, {0, 8}, {4, 0}, {8, 0}}, Value: [][2]int{{1, 0}, {2, 0}}}
	case strings.HasPrefix(arch, "gfx11"):
		name = "wmma"
		factor = ir.Layout{Thread: [][2]int{{1, 0}, {2, 0}, {4, 0}, {8, 0}, {0, 0}}, Value: [][2]int{{0, 1}, {0, 2}, {0, 4}}}
		sums = ir.Layout{Thread: [][2]int{{0, 1}, {0, 2}, {0, 4}, {0, 8}, {1, 0}}, Value: [][2]int{{2, 0}, {4, 0}, {8, 0}}}
	default:
		return nil
	}
	unit := func(suffix string, input ir.Input) *ir.MatrixUnit {
		return &ir.MatrixUnit{Name: name + suffix, Input: input, Rows: 16, Columns: 16, Words: 8, A: factor, B: factor, C: sums}
	}
	return []*ir.MatrixUnit{unit("_f16", ir.Float16), unit("_bf16", ir.BFloat16)}
}
