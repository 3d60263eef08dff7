// Package expect holds the checks that tests of tensors, layers and optimizers share.
package expect

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/stats"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A reporter is a *testing.T, or its like in a property test.
type reporter interface {
	Helper()
	Errorf(format string, args ...any)
}

// Close checks that each number is within tolerance of what is wanted, relative to that if it is above 1.
func Close(t reporter, what string, got, want []float64, tolerance float64) {
	t.Helper()
	ok := len(got) == len(want)
	for i := 0; ok && i < len(got); i++ {
		ok = got[i] == want[i] || math.Abs(got[i]-want[i]) <= tolerance*max(1, math.Abs(want[i]))
	}
	if !ok {
		t.Errorf("%s: got %.8g, want %.8g", what, got, want)
	}
}

// Values checks the elements of x, to the precision of a Float32.
func Values(t testing.TB, what string, x *tensor.Tensor, want ...float64) {
	t.Helper()
	if x == nil {
		t.Fatalf("%s is nil, want %v", what, want)
	}
	Close(t, what, x.Float64s(), want, 1e-5)
}

// Error checks that fn panics with a *tensor.Error that holds the given text.
func Error(t testing.TB, text string, fn func()) {
	t.Helper()
	if err := tensor.Try(fn); err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one with %q", err, text)
	}
}

// Work returns what the engine does during fn. No other test may run meanwhile.
func Work(fn func()) stats.Counts {
	before := stats.Read()
	fn()
	work := stats.Read()
	work.Plans -= before.Plans
	work.Kernels -= before.Kernels
	work.Captures -= before.Captures
	work.Runs -= before.Runs
	work.Launches -= before.Launches
	work.Copied -= before.Copied
	return work
}

// Stderr returns what fn writes to standard error. No other test may run meanwhile.
func Stderr(t testing.TB, fn func()) string {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	defer func(stderr *os.File) { os.Stderr = stderr }(os.Stderr)
	os.Stderr = file
	fn()
	text, err := os.ReadFile(file.Name())
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// Recorded returns the answers in a JSON file of the package's testdata.
func Recorded[T any](t testing.TB, name string) (answers map[string]T) {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	if err == nil {
		err = json.Unmarshal(data, &answers)
	}
	if err != nil {
		t.Fatal(err)
	}
	return answers
}

// Wave returns irregular numbers from -1 to 1, the same that the scripts which record answers use.
func Wave(phase int, shape ...int) *tensor.Tensor {
	data := make([]float64, graph.Count(shape))
	for i := range data {
		x := float64(i)
		data[i] = math.Sin(0.37*x*x + x + float64(phase))
	}
	return tensor.New(data).Reshape(shape...).Realize()
}
