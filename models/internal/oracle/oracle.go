// Package oracle lets tests compare models, and how their files are read, with Python's libraries.
package oracle

import (
	"cmp"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv"
)

// Answers runs a Python script with a new folder and the names of models, and returns the answers.json
// that it writes there. That downloads the models, so it happens only if TINY_TEST_MODELS is set.
func Answers[T any](t *testing.T, script string, models ...string) (answers map[string]T) {
	t.Helper()
	if os.Getenv("TINY_TEST_MODELS") == "" {
		testenv.Missing(t, "TINY_TEST_MODELS is not set; the test needs the network, and transformers in the Python that TINY_PYTHON names")
	}
	folder, python := t.TempDir(), cmp.Or(os.Getenv("TINY_PYTHON"), "python3")
	command := exec.Command(python, append([]string{script, folder}, models...)...)
	command.Env = append(os.Environ(), "PYTHONPATH=../..") // where a script in a package of models finds testdata/tiny.py by its full name
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	text, err := os.ReadFile(filepath.Join(folder, "answers.json"))
	if err == nil {
		err = json.Unmarshal(text, &answers)
	}
	if err != nil || len(answers) != len(models) {
		t.Fatalf("%s gave %d answers for %d models: %v", script, len(answers), len(models), err)
	}
	return answers
}
