package cuda

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/tinyrepl/tinyrepl/accel/internal/cfamily"
	"github.com/tinyrepl/tinyrepl/accel/internal/cuhip"
	"github.com/tinyrepl/tinyrepl/accel/internal/gpu"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// turing is the oldest compute capability that NVRTC 13 compiles for.
const turing = 75

// compilerSearch looks for the releases of NVRTC that compile for a GPU and whose code its driver loads, the newest first.
func compilerSearch(driverMajor, capability int) gpu.Search {
	s := gpu.Search{
		What: "NVRTC, CUDA's compiler library,", Variable: "TINY_NVRTC_LIBRARY", Places: map[string][]string{},
		Hint: "install the CUDA toolkit 12, conda's cuda-nvrtc 12 or pip's nvidia-cuda-nvrtc-cu12",
	}
	newest, pip := min(driverMajor, 13), gpu.PipFolders()
	if capability < turing {
		newest, s.What = 12, fmt.Sprintf("NVRTC 12, the last of CUDA's compiler libraries to know sm_%d,", capability)
	}
	for major := newest; major >= 12; major-- {
		so, dll := fmt.Sprint("libnvrtc.so.", major), fmt.Sprintf("nvrtc64_%d0_0.dll", major)
		s.Add("linux", so, "$CUDA_HOME/lib*/", "$CUDA_PATH/lib*/", "$CONDA_PREFIX/lib/", "", "/usr/local/cuda*/lib64/", "/opt/cuda/lib64/")
		s.Add("linux", so, pip["linux"]...)
		s.Add("windows", dll, "$CUDA_PATH/bin/", "$CUDA_PATH/bin/x64/", "$CONDA_PREFIX/Library/bin/", "", "$PATH/")
		s.Add("windows", dll, pip["windows"]...)
	}
	return s
}

// compilerAPI holds the functions that hiprtc has no match for, or none of use.
type compilerAPI struct {
	Version                  func(major, minor *int32) cuhip.Status
	GetNumSupportedArchs     func(count *int32) cuhip.Status
	GetSupportedArchs        func(archs *int32) cuhip.Status
	GetCUBINSize, GetPTXSize func(program cuhip.Handle, size *int) cuhip.Status
	GetCUBIN, GetPTX         func(program cuhip.Handle, code *byte) cuhip.Status
}

// NewCompiler returns a compiler for a driver's major version and a compute capability, such as 80.
// It uses the library at path or, if that is empty, the system's.
func NewCompiler(path string, driverMajor, capability int) (*cuhip.Compiler, error) {
	library, err := compilerSearch(driverMajor, capability).OpenOr(path)
	if err != nil {
		return nil, err
	}
	c, own := &cuhip.Compiler{RTC: new(cuhip.RTC), Dialect: cfamily.CUDA()}, new(compilerAPI)
	if err := cmp.Or(library.Bind(c.RTC, "nvrtc"), library.Bind(own, "nvrtc")); err != nil {
		return nil, err
	}
	var major, minor, count int32
	if err := c.Check("describe itself", cmp.Or(own.Version(&major, &minor), own.GetNumSupportedArchs(&count))); err != nil {
		return nil, err
	}
	archs := make([]int32, count+1)
	if err := c.Check("list its architectures", own.GetSupportedArchs(&archs[0])); err != nil {
		return nil, err
	}
	arch := int(slices.Max(slices.DeleteFunc(archs, func(arch int32) bool { return int(arch) > capability })))
	if arch == 0 {
		return nil, fmt.Errorf("NVRTC %d.%d no longer compiles for sm_%d; set TINY_NVRTC_LIBRARY to an older one", major, minor, capability)
	}
	loadBuiltins(library.Path, major, minor)

	kind := "sm"
	c.CodeSize, c.Code = own.GetCUBINSize, own.GetCUBIN
	if arch != capability { // the GPU is newer than the compiler, so its driver finishes the job
		kind, c.CodeSize, c.Code = "compute", own.GetPTXSize, own.GetPTX
	}
	c.Identity = fmt.Sprint(library.Path, " ", major, minor)
	c.Options = []string{fmt.Sprintf("--gpu-architecture=%s_%d", kind, arch), "--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true", "-w"}
	c.Target = cuhip.Target(32, sharedBytes(capability), matrixUnits(arch))
	c.Target.Narrows[ir.BFloat16], c.Target.AsyncCopies, c.Target.LoadsMatrices = arch >= 80, arch >= 80, arch >= turing
	if arch >= 61 {
		c.Target.Dots = ir.SignedDots
	}
	return c, allowTF32(&c.Target)
}

// sharedBytes returns the most shared memory that a group can ask for.
func sharedBytes(capability int) int {
	if kib, ok := map[int]int{70: 96, 75: 64, 80: 163, 87: 163, 90: 227, 100: 227}[capability]; ok {
		return kib << 10
	}
	if capability > 80 {
		return 99 << 10
	}
	return 48 << 10
}

// loadBuiltins loads the library beside NVRTC that it will ask for by name alone. If that fails, NVRTC says so when it compiles.
func loadBuiltins(path string, major, minor int32) {
	for _, format := range []string{"libnvrtc-builtins.so.%d.%d", "nvrtc-builtins64_%d%d.dll"} {
		if builtins := filepath.Join(filepath.Dir(path), fmt.Sprintf(format, major, minor)); filepath.IsAbs(builtins) {
			_, _ = gpu.Load(builtins)
		}
	}
}

// matrixUnits returns the mma instructions of an architecture. In words, m16n8k16 of halves and m16n8k8 of TF32 are laid out alike.
func matrixUnits(arch int) []*ir.MatrixUnit {
	if arch < turing {
		return nil
	}
	unit := func(name string, input ir.Input) *ir.MatrixUnit {
		factor := [][2]int{{0, 1}, {0, 2}, {1, 0}, {2, 0}, {4, 0}}
		return &ir.MatrixUnit{
			Name: name, Input: input, Rows: 16, Columns: 8, Words: 8,
			A: ir.Layout{Thread: factor, Value: [][2]int{{8, 0}, {0, 4}}},
			B: ir.Layout{Thread: factor, Value: [][2]int{{0, 4}}},
			C: ir.Layout{Thread: [][2]int{{0, 2}, {0, 4}, {1, 0}, {2, 0}, {4, 0}}, Value: [][2]int{{0, 1}, {8, 0}}},
		}
	}
	if arch < 80 { // half as deep
		u := unit("mma8_f16", ir.Float16)
		u.Words, u.A.Value, u.B.Value = 4, u.A.Value[:1], nil
		return []*ir.MatrixUnit{u}
	}
	return []*ir.MatrixUnit{unit("mma_f16", ir.Float16), unit("mma_bf16", ir.BFloat16), unit("mma_tf32", ir.TF32)}
}

// allowTF32 leaves the target's unit for TF32 to the work that TINY_TF32 allows it. By default that is convolutions, as in PyTorch.
func allowTF32(target *ir.Target) error {
	setting := os.Getenv("TINY_TF32")
	if setting != "" && setting != "0" && setting != "1" {
		return fmt.Errorf("TINY_TF32 is %q, but must be 0 or 1", setting)
	}
	i := slices.IndexFunc(target.MatrixUnits, func(u *ir.MatrixUnit) bool { return u.Input == ir.TF32 })
	if i < 0 || setting == "1" {
		return nil
	}
	if setting == "" {
		target.ConvolutionUnits = []*ir.MatrixUnit{target.MatrixUnits[i]}
	}
	target.MatrixUnits = slices.Delete(target.MatrixUnits, i, i+1)
	return nil
}
