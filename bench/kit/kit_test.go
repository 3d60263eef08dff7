//go:build linux

package main

import (
	"cmp"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tinyrepl/tinyrepl/internal/testenv"
	"github.com/tinyrepl/tinyrepl/internal/testenv/standin"
)

var rehearse = flag.String("rehearse", "", "build the kit, and run these `parts` of it, or all, on the stand-in for CUDA")

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectReport(t *testing.T, path string, texts ...string) {
	t.Helper()
	report, err := os.ReadFile(path)
	for _, want := range texts {
		if !strings.Contains(string(report), want) {
			t.Errorf("%q is not in\n%s%v", want, report, err)
		}
	}
}

func TestPartsGoOnAndAreGathered(t *testing.T) {
	shell := func(name string, scripts ...string) (p part) {
		for _, script := range scripts {
			p.commands = append(p.commands, []string{"sh", "-c", script})
		}
		p.name = name
		return p
	}
	k := kit{folder: t.TempDir(), report: filepath.Join(t.TempDir(), "report.md"), env: os.Environ(), limit: time.Second, parts: []part{
		shell("bad", "exit 3", "echo the second"), shell("slow", "echo so far; sleep 60 & sleep 60"), shell("good", "echo fine"), shell("later", "echo at last"),
	}}
	start := time.Now()
	if err := k.run(t.Context(), []string{"bad", "slow", "good"}); err == nil || err.Error() != "failed: bad, slow" || time.Since(start) > 5*time.Second {
		t.Errorf("got %v after %v", err, time.Since(start))
	}
	earlier := []string{"| bad |  | FAILED: sh: exit status 3", "\n    the second", "FAILED: it ran out of time at 1s", "\n    so far", "| good |  | passed"}
	expectReport(t, k.report, append(earlier, "| later |  | not run |")...)
	must(t, k.run(t.Context(), []string{"later"}))
	expectReport(t, k.report, append(earlier, "| later |  | passed", "\n    at last")...)
	if err := k.run(t.Context(), []string{"god"}); err == nil || !strings.Contains(err.Error(), "there are bad, slow") {
		t.Errorf("got %v for an unknown part", err)
	}
}

func TestNVRTCIsPyTorchs(t *testing.T) {
	interpreter, err := exec.LookPath(*python)
	if err != nil {
		testenv.Missing(t, err.Error())
	}
	packages := t.TempDir()
	for name, text := range map[string]string{
		"torch/__init__.py": "", "torch/version.py": "cuda = '13.0'", "nvidia/cuda_nvrtc/lib/libnvrtc.so.12": "", "nvidia/cu13/lib/libnvrtc.so.13": "",
	} {
		path := filepath.Join(packages, name)
		must(t, cmp.Or(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(text), 0o666)))
	}
	t.Setenv("PYTHONPATH", packages)
	if got := torchsNVRTC(interpreter); got != filepath.Join(packages, "nvidia/cu13/lib/libnvrtc.so.13") {
		t.Errorf("got %q", got)
	}
}

func TestRehearsal(t *testing.T) {
	if *rehearse == "" {
		t.Skip("it links six programs, so -rehearse must ask for it")
	}
	library, folder, tools := standin.CUDA.Path(t), t.TempDir(), t.TempDir()
	run := func(dir string, env []string, args ...string) {
		t.Helper()
		c := exec.Command(args[0], args[1:]...)
		c.Dir, c.Env, c.Stdout, c.Stderr = dir, env, os.Stdout, os.Stderr
		must(t, c.Run())
	}
	run("../..", nil, "go", "run", "./internal/release", "-kit", "-o", folder)
	run(folder, nil, "tar", "xzf", "tinyrepl-kit-linux-amd64.tar.gz")
	for _, tool := range []string{"c++", "g++", "as", "ld", "openssl"} { // for the stand-in and torch.compile
		path, err := exec.LookPath(tool)
		must(t, cmp.Or(err, os.Symlink(path, filepath.Join(tools, tool))))
	}
	interpreter, err := exec.LookPath(*python)
	must(t, err)
	asked := strings.Split(*rehearse, ",")
	if *rehearse == "all" {
		asked = names(allParts())
	}
	run(folder, []string{"PATH=" + tools, "HOME=" + t.TempDir()},
		append([]string{"tinyrepl-kit-linux-amd64/kit", "-stand-in", library, "-python", interpreter}, asked...)...)
	// A command passes too if its pattern matches nothing.
	proofs := map[string]string{
		"machine": "Of cuda: it is slower", "check": "matrix units", "ops": "PASS: TestOpsOnGPUs/cuda", "compiler": "PASS: TestRandomGraphsOnGPUs/cuda/0",
		"targets": "| small-target/gpt2 |", "targets-compiled": "| small-target/gpt2 |",
		"training": "| A step |", "workloads": "| mlp |", "compiled": "| mlp |", "products": "agree", "convolutions": "agree", "reductions": "agree",
	}
	for _, name := range asked {
		expectReport(t, filepath.Join(folder, "report.md"), "## "+name+"\n", "in a rehearsal with no GPU")
		expectReport(t, filepath.Join(folder, "tinyrepl-kit-linux-amd64/results", name+".txt"), proofs[strings.TrimRight(name, "-0123456789")])
	}
}
