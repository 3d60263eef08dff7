package train

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tinyrepl/tinyrepl/datasets"
	"github.com/tinyrepl/tinyrepl/internal/testenv"
	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func newRun(path string, resume bool, classes string) (*Run, *tensor.Tensor) {
	r, weight := &Run{Path: path, Resume: resume, Every: time.Hour}, tensor.Zeros(1)
	r.Model, r.Notes = map[string]*tensor.Tensor{"weight": weight}, map[string]string{"classes": classes}
	return r, weight
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if (err == nil) != (text == "") || err != nil && !strings.Contains(err.Error(), text) {
		t.Fatalf("got the error %v, want %q", err, text)
	}
}

func TestInterruptAndResume(t *testing.T) {
	path := filepath.Join(t.TempDir(), "run.safetensors")
	r, weight := newRun(path, false, "ab")
	wantError(t, r.Start(), "")
	weight.Assign(tensor.Full(7.0, 1))
	wantError(t, r.Stepped(), "")
	r.signals <- os.Interrupt
	wantError(t, r.Stepped(), "interrupted at step 2")

	r, _ = newRun(path, true, "ba")
	for range 2 {
		wantError(t, r.Start(), `classes "ab", not "ba"`)
	}

	r, _ = newRun(path, false, "ab") // -resume is forgotten
	r.Every = 0
	wantError(t, r.Start(), "")
	wantError(t, r.Stepped(), "")
	wantError(t, r.Finish(), "")

	r, weight = newRun(filepath.Join(filepath.Dir(path), "run.previous.safetensors"), true, "ab")
	wantError(t, r.Start(), "")
	wantError(t, r.Stepped(), "")
	wantError(t, r.Finish(), "")
	if expect.Values(t, "the weight", weight, 7); r.Step != 3 {
		t.Errorf("the step is %d, want 3", r.Step)
	}
}

func TestBadPathsFailBeforeTraining(t *testing.T) {
	folder := t.TempDir()
	for path, text := range map[string]string{
		folder: "is a folder", folder + "/no/run.pt": "cannot write", folder + "/run.pt": "cannot resume",
		folder + "/run.npz": "cannot hold one", folder + "/run.gguf": "cannot hold one",
	} {
		r, _ := newRun(path, true, "")
		wantError(t, r.Start(), text)
	}
}

func TestARunWithoutAModelDoesNotStart(t *testing.T) {
	wantError(t, (&Run{Path: filepath.Join(t.TempDir(), "run.pt")}).Start(), "Model is not set")
}

func TestAccuracyDoesNotBroadcastLabels(t *testing.T) {
	x, y := tensor.New([][]float32{{0, 1}, {0, 1}, {1, 0}, {1, 0}}), tensor.New([]int{1, 1, 0, 1})
	if got := Accuracy(nn.ReLU(), datasets.Split{X: x, Y: y}.Batches(3)); got != 0.75 {
		t.Errorf("the accuracy is %v, want 0.75", got)
	}
	expect.Error(t, "not (4, 1)", func() { Accuracy(nn.ReLU(), datasets.Split{X: x, Y: y.Unsqueeze(1)}.Batches(4)) })
}

func TestACheckpointThatIsALinkStaysOne(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.Symlink("run.pt", "link.pt"); err != nil {
		testenv.Missing(t, err.Error())
	}
	for range 2 {
		r, _ := newRun("link.pt", false, "")
		wantError(t, r.Start(), "")
		wantError(t, r.Finish(), "")
	}
	files, _ := filepath.Glob("*")
	if target, _ := os.Readlink("link.pt"); target != "run.pt" || strings.Join(files, " ") != "link.pt run.previous.pt run.pt" {
		t.Errorf("the link leads to %q, and the files are %q", target, files)
	}
}
