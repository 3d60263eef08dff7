package show

import (
	"bytes"
	"fmt"
	"image/png"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/internal/testenv/tensorboard"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func newWriter(t *testing.T, folder string, opts ...Option) *SummaryWriter {
	t.Helper()
	w, err := NewSummaryWriter(folder, opts...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { w.Close() })
	return w
}

func TestTensorBoardReadsWhatIsLogged(t *testing.T) {
	read, folder := tensorboard.Reader(t), filepath.Join(t.TempDir(), "runs", "one")
	killed := newWriter(t, folder) // it is not closed, and its last record is cut off
	killed.AddText("notes", "é **b**", 0)
	killed.AddImage("grid", tensor.New([]float64{0.2, 2, -1, 1, 0.6, 0.4}, 3, 1, 1, 2), 1, Columns(2))
	warning := expect.Stderr(t, func() { killed.AddHistogram("weights", []float64{-1, 0, 0, 0.5, math.NaN(), 1e30}, 1) })
	for step := range 6 {
		killed.AddScalar("loss", tensor.New(float64(step)/2), step)
	}
	info, _ := killed.file.Stat()
	if err := killed.file.Truncate(info.Size() - 5); err != nil {
		t.Fatal(err)
	}
	resumed := newWriter(t, folder, PurgeStep(3))
	resumed.AddScalar("loss", 30, 3)
	resumed.AddScalar("loss", -0.25, 1<<40)

	log, got := read(folder), ""
	for _, e := range log["loss"] {
		got += fmt.Sprint(e.Step, "=", e.Value, " ")
	}
	got += log["notes/text_summary"][0].Text
	h := log["weights"][0].Histogram
	got += fmt.Sprint(" ", h.Min, h.Max, h.Num, h.Sum, float32(h.Squares/1e60))
	for i, count := range h.Counts {
		if count > 0 {
			got += fmt.Sprintf(" %v in [%.3g, %.3g)", count, h.Limits[i-1], h.Limits[i])
		}
	}
	grid := log["grid"][0]
	picture, err := png.Decode(bytes.NewReader(grid.PNG))
	if err != nil {
		t.Fatal(err)
	}
	for i := range grid.Width * grid.Height {
		_, green, _, _ := picture.At(i%grid.Width, i/grid.Width).RGBA()
		got += fmt.Sprint(" ", green>>8)
	}
	const want = "0=0 1=0.5 2=1 3=30 1099511627776=-0.25 é **b** -1 1e+30 5 1e+30 1 " +
		"1 in [-1.01, -0.917) 2 in [0, 1e-12) 1 in [0.471, 0.518) 1 in [9.92e+19, 1.8e+308) 51 255 0 255 153 102 0 0"
	if got != want || !strings.Contains(warning, "leaves out 1 of 6") {
		t.Errorf("got\n%s, want\n%s; the warning is %q", got, want, warning)
	}
}

func TestSummaryWriterReportsMisuseAndFailure(t *testing.T) {
	w := newWriter(t, t.TempDir())
	expect.Error(t, "not one number", func() { w.AddScalar("x", tensor.Ones(2), 0) })
	expect.Error(t, "is not N×C×H×W", func() { w.AddImage("x", tensor.Ones(4, 4, 3), 0) })
	expect.Error(t, "inside a jitted function", func() { jit.New(func(x *tensor.Tensor) { w.AddScalar("x", x, 0) })(tensor.Ones()) })
	if _, err := NewSummaryWriter(w.file.Name()); err == nil || !strings.Contains(err.Error(), "cannot log to") {
		t.Errorf("in a file, the error is %v", err)
	}
	w.file.Close()
	warnings := expect.Stderr(t, func() { w.AddScalar("x", 1, 0); w.AddScalar("x", 1, 1) })
	if err := w.Close(); err == nil || !strings.Contains(err.Error(), os.ErrClosed.Error()) || strings.Count(warnings, "nothing more is logged") != 1 {
		t.Errorf("the error is %v, and the warnings are %q", err, warnings)
	}
	expect.Error(t, "is closed", func() { w.AddScalar("x", 1, 0) })
}
