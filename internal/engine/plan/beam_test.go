package plan_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A GPU takes a while over so many kernels, so it is tried only if TINY_TEST_GPUS names it.
func TestASearchChangesNoResult(t *testing.T) {
	check := func(t *testing.T) {
		const rows, terms, columns = 18, 40, 33
		a, b, want := make([]float32, rows*terms), make([]float32, terms*columns), make([]float32, rows*columns)
		for i := range rows * terms * columns {
			r, k, c := i/columns/terms, i/columns%terms, i%columns
			a[r*terms+k], b[k*columns+c] = float32((r+2*k)%7), float32((k+3*c)%5-2)
			want[r*columns+c] += a[r*terms+k] * b[k*columns+c]
		}
		t.Setenv("TINY_BEAM", "1")
		t.Setenv("TINY_CACHE", t.TempDir())
		if got := tensor.New(a, rows, terms).MatMul(tensor.New(b, terms, columns)).Float32s(); !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
		if entries, _ := filepath.Glob(filepath.Join(os.Getenv("TINY_CACHE"), "tunings", "*")); len(entries) == 0 {
			t.Error("no tuning was kept")
		}
	}
	devices.Each(t, check)
	if os.Getenv("TINY_TEST_GPUS") != "" {
		devices.EachGPU(t, check)
	}
}

func TestABadBeamIsNamed(t *testing.T) {
	for _, text := range []string{"wide", "-1", "65"} {
		t.Setenv("TINY_BEAM", text)
		if err := tensor.Try(func() { tensor.Ones(3, 1, 7).Exp().Realize() }); err == nil || !strings.Contains(err.Error(), "TINY_BEAM is") {
			t.Errorf("%s: %v", text, err)
		}
	}
}
