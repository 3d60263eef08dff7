package repl

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/repl/randomgo"
)

var (
	randomPrograms = flag.Int("programs", 3, "how many random programs to compare with Go")
	firstSeed      = flag.Uint64("first", 1, "the seed of the first random program")
)

// Each line that a program prints starts with the number of the line that prints it.
func TestRandomProgramsPrintWhatGoPrints(t *testing.T) {
	dir := t.TempDir()
	write(t, filepath.Join(dir, "go.mod"), "module random\n\ngo 1.26\n")
	var names []string
	for i := range uint64(*randomPrograms) {
		name := fmt.Sprint("seed", *firstSeed+i)
		if err := os.Mkdir(filepath.Join(dir, name), 0o755); err != nil {
			t.Fatal(err)
		}
		write(t, filepath.Join(dir, name, "main.go"), randomgo.Program(*firstSeed+i))
		names = append(names, name)
	}
	build := exec.CommandContext(t.Context(), "go", "build", "-ldflags=-s", "-o", "bin/", "./...")
	build.Dir = dir
	build.Env = append(build.Environ(), "GOWORK=off")
	if out, err := build.CombinedOutput(); err != nil {
		t.Errorf("go build: %v\n%s", err, out)
	}
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			text := read(t, filepath.Join(dir, name, "main.go"))
			defer keepIfFailed(t, name, text)
			want, err := exec.CommandContext(t.Context(), filepath.Join(dir, "bin", name)).CombinedOutput()
			if err != nil {
				t.Fatalf("the compiled program: %v", err)
			}
			got, err := interpret(t, name+".go", text)
			if err != nil {
				t.Error(err)
			}
			compareLines(t, got, string(want))
		})
	}
}

// keepIfFailed leaves a failed program in a file that outlives the test.
func keepIfFailed(t *testing.T, name, text string) {
	if !t.Failed() {
		return
	}
	file, err := os.CreateTemp("", name+"-*.go")
	if err != nil {
		t.Fatal(err)
	}
	file.Close()
	t.Logf("the program is in %s", write(t, file.Name(), text))
}
