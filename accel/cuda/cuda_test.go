package cuda

import (
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel/internal/cuhip"
	"github.com/tinyrepl/tinyrepl/accel/internal/cuhip/cuhiptest"
	"github.com/tinyrepl/tinyrepl/accel/internal/gpu/gputest"
	"github.com/tinyrepl/tinyrepl/internal/testenv/standin"
)

var vendor = cuhiptest.Vendor{
	StandIn: standin.CUDA, BackEnd: BackEnd, DriverPrefix: "cu", CompilerPrefix: "nvrtc",
	Driver: []any{cuhip.API{}, driverAPI{}}, Compiler: []any{cuhip.RTC{}, compilerAPI{}},
}

func TestBindingsAgreeWithTheHeaders(t *testing.T) {
	p := vendor.Proof()
	p.Layout("CUDA_KERNEL_NODE_PARAMS_v2", kernelNode{}, "func", "gridDimX", "blockDimX", "sharedMemBytes", "kernelParams", "extra", "kern", "ctx")
	for name, value := range map[string]int{
		"CU_STREAM_NON_BLOCKING": cuhip.StreamNonBlocking, "CU_EVENT_DISABLE_TIMING": cuhip.EventDisableTiming,
		"CUDA_ERROR_NOT_READY":                            int(cuhip.NotReady),
		"CUDA_ERROR_NO_DEVICE":                            int(cuhip.NoDevice),
		"CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES": attributeSharedBytes,
		"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR":    attributeMajor, "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR": attributeMinor,
	} {
		p.Assert("%s == %d", name, value)
	}
	p.Check(t, standin.CUDA.Flags(t)...)
}

func TestHostCode(t *testing.T) { vendor.Test(t) }

func TestArchitectures(t *testing.T) {
	path := standin.CUDA.Path(t)
	for capability, want := range map[int]string{75: "=sm_75", 90: "=sm_90", 86: "=compute_80", 120: "=compute_90"} {
		c, err := NewCompiler(path, 12, capability)
		if gputest.Must(t, err); !strings.HasSuffix(c.Options[0], want) || (len(c.Target.MatrixUnits) > 1) != (capability >= 80) {
			t.Errorf("%d gets %s and %d matrix units", capability, c.Options[0], len(c.Target.MatrixUnits))
		}
	}
	if _, err := NewCompiler(path, 12, 61); err == nil || !strings.Contains(err.Error(), "no longer compiles for sm_61") {
		t.Errorf("the error is %v", err)
	}
}

func TestTheNewestNVRTCThatKnowsTheGPUIsChosen(t *testing.T) {
	library, toolkit := standin.CUDA.Path(t), t.TempDir()
	twelve, thirteen := gputest.Install(t, library, toolkit, "lib64/libnvrtc.so.12"), gputest.Install(t, library, toolkit, "lib64/libnvrtc.so.13")
	gputest.Unset(t, "TINY_NVRTC_LIBRARY")
	t.Setenv("CUDA_HOME", toolkit)
	for _, c := range []struct {
		driver, capability int
		want               string
	}{{13, 90, thirteen}, {13, 75, thirteen}, {13, 70, twelve}, {13, 61, twelve}, {12, 90, twelve}} {
		if compiler, err := NewCompiler("", c.driver, c.capability); err != nil || !strings.HasPrefix(compiler.Identity, c.want) {
			t.Errorf("driver %d and sm_%d get %v, %v", c.driver, c.capability, compiler, err)
		}
	}
}

// Each system's places are tried here, with the stand-in under that system's name for NVRTC.
func TestNVRTCIsFoundByThePath(t *testing.T) {
	library := standin.CUDA.Path(t)
	for _, c := range []struct{ system, onPath, file string }{
		{"windows", "tools", "tools/nvrtc64_120_0.dll"},
		{"windows", "python", "python/Lib/site-packages/torch/lib/nvrtc64_120_0.dll"},
		{"windows", "venv/Scripts", "venv/Lib/site-packages/nvidia/cu13/bin/x86_64/nvrtc64_130_0.dll"},
		{"linux", "venv/bin", "venv/lib/python3.12/site-packages/nvidia/cu13/lib/libnvrtc.so.13"},
		{"linux", "venv/bin", "venv/lib/python3.10/site-packages/nvidia/cuda_nvrtc/lib/libnvrtc.so.12"},
	} {
		root, s := t.TempDir(), compilerSearch(13, 90)
		want := gputest.Install(t, library, root, c.file)
		s.Variable, s.Places[runtime.GOOS] = "", slices.DeleteFunc(s.Places[c.system], func(place string) bool { return !strings.HasPrefix(place, "$PATH") })
		t.Setenv("PATH", t.TempDir()+":"+filepath.Join(root, c.onPath))
		if found, err := s.Open(); err != nil || found.Path != want {
			t.Errorf("for %s, got %v, %v", c.file, found, err)
		}
		t.Chdir(root)
		t.Setenv("PATH", c.onPath)
		if found, err := s.Open(); err == nil {
			t.Errorf("%s was loaded from under the working folder", found.Path)
		}
	}
}

func TestTF32IsForConvolutionsUnlessSet(t *testing.T) {
	b := BackEnd(standin.CUDA.Path(t))
	for value, want := range map[string][2]int{"": {2, 1}, "0": {2, 0}, "1": {3, 0}} {
		t.Setenv("TINY_TF32", value)
		d, err := b.Open(0)
		gputest.Must(t, err)
		if got := [2]int{len(d.Target().MatrixUnits), len(d.Target().ConvolutionUnits)}; got != want {
			t.Errorf("with %q, the sound units for all products and for convolutions alone are %v", value, got)
		}
	}
	t.Setenv("TINY_TF32", "yes")
	if _, err := b.Open(0); err == nil || !strings.Contains(err.Error(), "must be 0 or 1") {
		t.Errorf("the error is %v", err)
	}
}
