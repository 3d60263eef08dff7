//go:build linux

// Kit tests and times tinyrepl on an NVIDIA GPU beside PyTorch, and writes a report. It is the command of the
// archive that `go run ./internal/release -kit` builds, and runs the programs that lie beside it there:
//
//	./kit [-o REPORT] [-python PATH] [-device cuda:N] [-limit DURATION] [PART...]
//
// Without parts it runs them all. The report has the latest result of each, also of those that earlier commands ran.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

var (
	output  = flag.String("o", "report.md", "the `file` to write the report to")
	python  = flag.String("python", cmp.Or(os.Getenv("TINY_PYTHON"), "python3"), "a Python that has PyTorch for CUDA")
	device  = flag.String("device", "cuda", "the GPU, such as cuda:1")
	limit   = flag.Duration("limit", 9*time.Minute, "the time after which a part is stopped")
	standIn = flag.String("stand-in", "", "rehearse a little of each part on this `library`, in place of the driver and NVRTC")
)

func main() {
	log.SetFlags(0)
	flag.Usage = func() {
		fmt.Fprintf(os.Stderr, "Usage: kit [FLAG...] [PART...]\nThe parts are %s.\n", strings.Join(names(allParts()), ", "))
		flag.PrintDefaults()
	}
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	k := kit{folder: filepath.Dir(self), report: *output, limit: *limit, parts: allParts()}
	if k.env, err = environment(); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	return k.run(ctx, flag.Args())
}

// environment returns the variables for all the programs.
func environment() ([]string, error) {
	interpreter, err := exec.LookPath(*python)
	if err == nil {
		interpreter, err = filepath.Abs(interpreter) // the programs run in the kit's folder
	}
	if err != nil {
		interpreter = *python // the parts that need it fail, and the others go on
	}
	env := append(os.Environ(), "TINY_PYTHON="+interpreter, "TINY_DEVICE=", "TINY_TF32=0", "TINY_TEST_GPUS="+*device, "TINY_REQUIRE_ALL=1", "PYTHONUNBUFFERED=1")
	if *standIn != "" {
		library, err := filepath.Abs(*standIn)
		return append(env, "TINY_CUDA_LIBRARY="+library, "TINY_NVRTC_LIBRARY="+library), err
	}
	if library := torchsNVRTC(interpreter); library != "" && os.Getenv("TINY_NVRTC_LIBRARY") == "" {
		env = append(env, "TINY_NVRTC_LIBRARY="+library)
	}
	return env, nil
}

// torchsNVRTC returns the NVRTC that pip has brought for a Python's PyTorch, or "".
func torchsNVRTC(interpreter string) string {
	ctx, stop := context.WithTimeout(context.Background(), 30*time.Second)
	defer stop()
	// PyTorch is slow to import, so its version.py is run alone.
	const script = `import importlib.util, pathlib, runpy
torch = pathlib.Path(importlib.util.find_spec("torch").origin).parent
major = runpy.run_path(str(torch / "version.py"))["cuda"].split(".")[0]
print(next(torch.parent.glob("nvidia/*/lib/libnvrtc.so." + major)))`
	path, _ := exec.CommandContext(ctx, interpreter, "-c", script).Output() // without one, tinyrepl looks for itself
	return strings.TrimSpace(string(path))
}

func names(parts []part) (all []string) {
	for _, p := range parts {
		all = append(all, p.name)
	}
	return all
}

// A kit is an unpacked archive, and what is to be done with it.
type kit struct {
	folder, report string
	env            []string
	limit          time.Duration
	parts          []part
}

// run runs the named parts, or all. It writes the report before and after each, in case it is killed.
func (k kit) run(ctx context.Context, asked []string) error {
	for _, name := range asked {
		if !slices.Contains(names(k.parts), name) {
			return fmt.Errorf("there is no part %q; there are %s", name, strings.Join(names(k.parts), ", "))
		}
	}
	if err := os.MkdirAll(filepath.Join(k.folder, "results"), 0o777); err != nil {
		return err
	}
	var failed []string
	for _, p := range k.parts {
		if len(asked) > 0 && !slices.Contains(asked, p.name) || ctx.Err() != nil {
			continue
		}
		fmt.Printf("== %s\n", p.name)
		if err := k.note(p, "did not finish"); err != nil {
			return err
		}
		start, outcome := time.Now(), "passed"
		if err := k.perform(ctx, p); err != nil {
			failed, outcome = append(failed, p.name), "FAILED: "+err.Error()
		}
		outcome += fmt.Sprintf(" (%v)", time.Since(start).Round(time.Second))
		fmt.Printf("== %s %s\n", p.name, outcome)
		if err := k.note(p, outcome); err != nil {
			return err
		}
	}
	if fmt.Println("The report is", k.report); failed != nil {
		return fmt.Errorf("failed: %s", strings.Join(failed, ", "))
	}
	return nil
}
