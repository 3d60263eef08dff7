// Package tensorboard lets tests read a log with TensorBoard's own reader.
package tensorboard

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv"
)

//go:embed read.py
var script string

// An Event has a step, and the fields of its kind.
type Event struct {
	Step      int
	Value     float64
	Histogram struct {
		Min, Max, Num, Sum float64
		Squares            float64   `json:"sum_squares"`
		Limits             []float64 `json:"bucket_limit"`
		Counts             []float64 `json:"bucket"`
	}
	Width, Height int
	PNG           []byte
	Text          string
}

// Reader returns a function that gives the events in a folder by tag. It calls testenv.Missing if there is no TensorBoard.
func Reader(t *testing.T) func(folder string) map[string][]Event {
	python := cmp.Or(os.Getenv("TINY_PYTHON"), "python3")
	if exec.Command(python, "-c", "import tensorboard.version").Run() != nil {
		testenv.Missing(t, "needs tensorboard in python3, or in the Python that TINY_PYTHON names")
	}
	return func(folder string) (events map[string][]Event) {
		t.Helper()
		var log strings.Builder
		cmd := exec.Command(python, "-c", script, folder)
		cmd.Stderr = &log
		output, err := cmd.Output()
		if err = cmp.Or(err, json.Unmarshal(output, &events)); err != nil {
			t.Fatalf("TensorBoard's reader: %v\n%s", err, &log)
		}
		return events
	}
}
