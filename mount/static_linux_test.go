package mount_test

import (
	"debug/elf"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv"
	"github.com/tinyrepl/tinyrepl/models/lm"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func TestAStaticProgramAnswersAloneInAnEmptyRoot(t *testing.T) {
	root, overlay := t.TempDir(), filepath.Join(t.TempDir(), "overlay.json")
	program := filepath.Join(root, "shipped")
	check(os.WriteFile(overlay, must(json.Marshal(map[string]any{"Replace": map[string]string{"testdata/shipped/llama.gguf": llama}})), 0o600))
	build := exec.Command("go", "build", "-tags=static", "-ldflags=-s", "-overlay", overlay, "-o", program, "./testdata/shipped")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	file := must(elf.Open(program))
	defer file.Close()
	if libraries := must(file.ImportedLibraries()); len(libraries) > 0 {
		t.Fatalf("the program needs %v", libraries)
	}

	const nobody = 65534 // who may write nothing there
	check(errors.Join(os.Chmod(root, 0o755), os.Chmod(program, 0o755)))
	run := exec.Command("/shipped")
	run.Dir, run.Env = "/", []string{}
	run.SysProcAttr = &syscall.SysProcAttr{Chroot: root, Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	output, err := run.CombinedOutput() // so it must not warn either, as it would of the interpreter
	if errors.Is(err, syscall.EPERM) || errors.Is(err, syscall.EINVAL) {
		testenv.Missing(t, "this user may not change the root and the user of a process")
	}
	model := must(lm.Load(llama))
	want := fmt.Sprintf("%q %v", must(model.Generate("the cat", lm.Tokens(8))), model.Forward(tensor.New([][]int{{1, 2, 3}})).Float32s())
	if got, refusal, _ := strings.Cut(string(output), "\n"); err != nil || got != want || !strings.Contains(refusal, "-tags static") {
		t.Errorf("%v: it wrote\n%.300s\n%s\nand not\n%.300s", err, got, refusal, want)
	}
}

func TestNothingStaticLoadsALibrary(t *testing.T) {
	imports := must(exec.Command("go", "list", "-tags=static", "-deps", "../cmd/tinyrepl", "../models/...").Output())
	if strings.Contains(string(imports), "purego") {
		t.Error("a static build imports purego")
	}
}
