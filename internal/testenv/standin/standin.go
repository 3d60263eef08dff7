// Package standin builds libraries that stand in for a GPU vendor's, so that the real host code can be
// tested where there is no such GPU. They compile a kernel's source as C++ and emulate its threads.
package standin

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/cachedir"
	"github.com/tinyrepl/tinyrepl/internal/testenv"
)

//go:embed source
var sources embed.FS

// A StandIn is one vendor's library.
type StandIn struct {
	name     string
	compiler string   // that it needs for kernels
	headers  []string // the vendor's
	folders  []string // where those may be
	flags    []string

	once sync.Once
	path string
	err  error
}

// The stand-ins. Each has two devices: an sm_80 and one that is newer than the compiler; a gfx942 and a gfx1100; Apple's and another.
var (
	CUDA = &StandIn{name: "cuda", compiler: "c++", headers: []string{"cuda.h", "nvrtc.h"},
		folders: []string{"$CUDA_HOME/include", "$CUDA_HOME/targets/*/include", "/usr/local/cuda/include"}}
	// NCCL is the stand-in for CUDA, and for NCCL too. Of CUDA's runtime, nccl.h needs only two names.
	NCCL = &StandIn{name: "nccl", compiler: "c++", headers: append(CUDA.headers, "nccl.h"), folders: append(CUDA.folders, "$NCCL_HOME/include"),
		flags: []string{"-D__CUDA_RUNTIME_H__", "-D__CUDA_FP16_H__", "-DcudaStream_t=CUstream", "-DcudaEvent_t=CUevent"}}
	HIP = &StandIn{name: "hip", compiler: "c++", headers: []string{"hip/hip_runtime_api.h", "hip/hiprtc.h"},
		folders: []string{"$ROCM_PATH/include", "/usr/include"}, flags: []string{"-D__HIP_PLATFORM_AMD__", "-D__HIP_DISABLE_CPP_FUNCTIONS__"}}
	Metal = &StandIn{name: "metal", compiler: "clang++"}
)

// Includes returns the lines that include the vendor's headers.
func (s *StandIn) Includes() string {
	return "#include <" + strings.Join(s.headers, ">\n#include <") + ">"
}

// Flags returns what a C++ compiler needs to read the vendor's headers, or else calls testenv.Missing.
func (s *StandIn) Flags(t testing.TB) []string {
	t.Helper()
	flags := slices.Clone(s.flags)
	for _, header := range s.headers {
		before := len(flags)
		for _, folder := range s.folders {
			if found, _ := filepath.Glob(filepath.Join(os.ExpandEnv(folder), header)); len(found) > 0 {
				flags = append(flags, "-I"+strings.TrimSuffix(found[0], header))
			}
		}
		if len(flags) == before {
			testenv.Missing(t, fmt.Sprint("there is no ", header, " in ", s.folders))
		}
	}
	return flags
}

// Path returns where the library is, having built it if the cache lacks it.
func (s *StandIn) Path(t testing.TB) string {
	t.Helper()
	if _, err := exec.LookPath(s.compiler); err != nil || runtime.GOOS+"/"+runtime.GOARCH != "linux/amd64" {
		testenv.Missing(t, "the stand-ins need linux/amd64 and "+s.compiler)
	}
	command := exec.Command(s.compiler, append(s.Flags(t), "-std=c++17", "-O2", "-shared", "-fPIC")...)
	if s.once.Do(func() { s.path, s.err = s.build(command) }); s.err != nil {
		t.Fatal(s.err)
	}
	return s.path
}

func (s *StandIn) build(command *exec.Cmd) (string, error) {
	hash := sha256.New()
	fmt.Fprint(hash, command.Args)
	files, _ := fs.Glob(sources, "source/*") // the files are embedded, so reading them cannot fail
	for _, file := range files {
		text, _ := sources.ReadFile(file)
		hash.Write(text)
	}
	cache, err := cachedir.Path("stand-ins")
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, fmt.Sprintf("%s-%.8x", s.name, hash.Sum(nil)))
	library := filepath.Join(dir, "standin.so")
	if _, err := os.Stat(library); err == nil {
		return library, nil
	}
	// The tests of several packages may be building it at once, so it appears whole or not at all.
	scratch, err := os.MkdirTemp(cache, "building")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	if err := os.CopyFS(scratch, sources); err != nil {
		return "", err
	}
	command.Dir = scratch
	command.Args = append(command.Args, fmt.Sprintf("-DSOURCES=%q", filepath.Join(dir, "source")), "source/"+s.name+".cc", "-o", "standin.so", "-ldl")
	if output, err := command.CombinedOutput(); err != nil {
		return "", fmt.Errorf("cannot build the stand-in: %w\n%s", err, output)
	}
	_ = os.Rename(scratch, dir) // it fails if another was first
	_, err = os.Stat(library)
	return library, err
}
