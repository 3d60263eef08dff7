package devices

import (
	"cmp"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/accel/opencl"
	"github.com/tinyrepl/tinyrepl/accel/qcom"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/testenv"
)

func init() {
	const pocl = "Portable Computing Language"
	joinOpenCL("adreno", pocl, qcom.Adreno())
	joinOpenCL("adreno-oclgrind", "Oclgrind", qcom.Adreno())
	// With few groups, each does several tasks, which may race for its shared memory.
	joinOpenCL("oclgrind", "Oclgrind", opencl.Limits{Groups: 3})
	joinOpenCL("pocl", pocl, opencl.Limits{})
	onlyByName["pocl"], onlyByName["adreno-oclgrind"] = true, true // the runtimes are too slow to be tried twice unasked
}

// joinOpenCL adds a GPU under a name: the first device of a platform, held to some limits.
func joinOpenCL(name, platform string, limits opencl.Limits) {
	find := func() int {
		found, _ := opencl.List()
		return slices.IndexFunc(found, func(info accel.Info) bool { return strings.Contains(info.Model, platform) })
	}
	accel.Register(name, func(int) (accel.Device, error) { return opencl.Open(find(), limits) })
	gpus[name] = func(t testing.TB) {
		NeedCompiler(t) // PoCL aborts without a linker
		if startOpenCL.Do(func() { listDrivers(t) }); find() < 0 {
			testenv.Missing(t, "there is no OpenCL device of "+platform)
		}
		if platform == "Oclgrind" {
			watchOclgrind(t, name)
		}
	}
}

var startOpenCL sync.Once

// listDrivers has the loader find the runtimes that need no GPU. Oclgrind does not register itself.
func listDrivers(t testing.TB) {
	dir := t.TempDir()
	for name, library := range map[string]string{"pocl": "libpocl.so.2", "oclgrind": "/usr/lib/oclgrind/liboclgrind-rt-icd.so"} {
		if err := os.WriteFile(filepath.Join(dir, name+".icd"), []byte(library), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("OCL_ICD_VENDORS", dir)
	_, _ = opencl.List() // a runtime that is missing is reported by its own test
}

// oclgrindLogs holds, by device, where Oclgrind reports races and stray accesses, since its calls succeed all the same.
var oclgrindLogs = map[string]*os.File{}

func watchOclgrind(t testing.TB, name string) {
	if oclgrindLogs[name] == nil {
		log, err := os.Create(filepath.Join(t.TempDir(), "log"))
		if err != nil {
			t.Fatal(err)
		}
		t.Setenv("OCLGRIND_LOG", log.Name())
		t.Setenv("OCLGRIND_DATA_RACES", "1")
		t.Setenv("OCLGRIND_CHECK_API", "1")
		if _, err := device.Open(name); err != nil {
			t.Fatal(err)
		}
		oclgrindLogs[name] = log
	}
	t.Cleanup(func() {
		if report, err := io.ReadAll(oclgrindLogs[name]); err != nil || len(report) > 0 {
			t.Errorf("Oclgrind reports: %.3000s", cmp.Or[any](err, string(report)))
		}
	})
}
