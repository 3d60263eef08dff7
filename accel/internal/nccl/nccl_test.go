package nccl

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel/internal/gpu"
	"github.com/tinyrepl/tinyrepl/accel/internal/gpu/gputest"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/internal/testenv"
	"github.com/tinyrepl/tinyrepl/internal/testenv/header"
	"github.com/tinyrepl/tinyrepl/internal/testenv/standin"
)

func TestBindingsAgreeWithTheHeader(t *testing.T) {
	p := header.New(standin.NCCL.Includes())
	p.Functions(api{}, "nccl")
	p.Layout("ncclUniqueId", ID{}, "internal")
	p.Assert("ncclSum == %d && ncclSuccess == 0", sum)
	for kind, name := range map[ir.Kind]string{ir.U8: "Uint8", ir.I32: "Int32", ir.I64: "Int64", ir.F32: "Float32", ir.F64: "Float64"} {
		p.Assert("nccl%s == %d", name, elems[kind])
	}
	p.Check(t, standin.NCCL.Flags(t)...)
}

func TestPipsLibraryIsFound(t *testing.T) {
	// The stand-in would bring the system's C++ library with it, which may be too old for the real NCCL of the next test.
	environment, empty := t.TempDir(), filepath.Join(t.TempDir(), "empty.so")
	if err := exec.Command("cc", "-shared", "-xc", os.DevNull, "-o", empty).Run(); err != nil || runtime.GOOS != "linux" {
		testenv.Missing(t, "it needs Linux and a C compiler")
	}
	want := gputest.Install(t, empty, environment, "lib/python3.12/site-packages/nvidia/nccl/lib/libnccl.so.2")
	if _, err := gpu.Load("libnccl.so.2"); err == nil {
		t.Skip("the system has NCCL")
	}
	gputest.Unset(t, "TINY_NCCL_LIBRARY", "NCCL_HOME", "CUDA_HOME", "CONDA_PREFIX", "VIRTUAL_ENV", "PYTHONPATH")
	t.Setenv("PATH", filepath.Join(environment, "bin"))
	if library, err := search().Open(); err != nil || library.Path != want {
		t.Errorf("got %v, %v", library, err)
	}
}

// It comes last, since a library that is loaded answers to its bare name.
func TestTheRealLibraryBinds(t *testing.T) {
	if _, err := search().Open(); err != nil {
		testenv.Missing(t, err.Error())
	}
	c, err := Load()
	if err != nil {
		t.Fatal(err)
	}
	if text := c.api.GetErrorString(0); text != "no error" {
		t.Errorf("success is called %q", text)
	}
}
