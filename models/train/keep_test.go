package train

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

const checkpoint = "run.safetensors"

// started returns a run whose weight tells it from others.
func started(t *testing.T, value float32) *Run {
	t.Helper()
	r, weight := newRun(checkpoint, false, "")
	weight.Assign(tensor.New([]float32{value}))
	wantError(t, r.Start(), "")
	return r
}

// stored returns the weight in each checkpoint of the working folder, by its name between "run" and the extension.
func stored(t *testing.T) map[string]float64 {
	t.Helper()
	files, _ := filepath.Glob("run*")
	weights := map[string]float64{}
	for _, file := range files {
		r, weight := newRun(file, true, "")
		wantError(t, r.Restore(file), "")
		weights[strings.TrimSuffix(file, ".safetensors")[len("run"):]] = weight.Item()
	}
	return weights
}

func wantStored(t *testing.T, want string) {
	t.Helper()
	if got := fmt.Sprint(stored(t)); got != want {
		t.Fatalf("the checkpoints are %s, want %s", got, want)
	}
}

func TestNoRunDestroysAnEarlierOne(t *testing.T) {
	t.Chdir(t.TempDir())
	for i := range 4 {
		r := started(t, float32(i+1))
		r.Every = 0
		wantError(t, r.Stepped(), "")
		wantError(t, r.Finish(), "")
	}
	wantStored(t, "map[:4 .previous:3 .previous-1:1 .previous-2:2]")

	wantError(t, os.Remove("run.previous-1.safetensors"), "")
	r, _ := newRun(checkpoint, true, "")
	wantError(t, r.Start(), "")
	wantError(t, r.Finish(), "")
	wantStored(t, "map[:4 .previous:3 .previous-2:2]")

	r.Resume, r.Model = false, map[string]*tensor.Tensor{"weight": tensor.Full(5.0, 1)} // as in a REPL
	wantError(t, r.Start(), "")
	wantError(t, r.Finish(), "")
	wantStored(t, "map[:5 .previous:4 .previous-2:2 .previous-3:3]")
	if hidden, _ := filepath.Glob(".*"); hidden != nil {
		t.Errorf("left behind: %q", hidden)
	}
}

// In one process, as on a file system without locks, both runs start.
func TestRunsThatOverlapLoseNothing(t *testing.T) {
	t.Chdir(t.TempDir())
	a, b := started(t, 1), started(t, 2)
	wantError(t, a.save(), "")
	wantError(t, b.Finish(), "")
	wantError(t, a.Finish(), "")
	wantStored(t, "map[:1 .previous:2 .previous-1:1]")
}

func TestASaveThatStopsAfterAnyStepLosesNothing(t *testing.T) {
	for stopped, step := range map[string]func(*Run) error{
		"map[:2 .previous:1]":   func(*Run) error { return nil },
		"map[:2 .previous-1:1]": func(*Run) error { return number("run.previous", ".safetensors") },
		"map[:2 .previous:2 .previous-1:1]": func(r *Run) error {
			r.Notes["unwritable"] = "\xff"
			wantError(t, r.Finish(), "not UTF-8")
			return nil
		},
	} {
		t.Chdir(t.TempDir())
		wantError(t, started(t, 1).Finish(), "")
		wantError(t, started(t, 2).Finish(), "")
		wantError(t, step(started(t, 3)), "")
		wantStored(t, stopped)
		wantError(t, started(t, 4).Finish(), "")
		wantStored(t, "map[:4 .previous:2 .previous-1:1]")
	}
}

// child starts the test again in the working folder, and waits for its first line.
func child(t *testing.T) (*exec.Cmd, *bufio.Scanner) {
	program, err := os.Executable()
	wantError(t, err, "")
	cmd := exec.CommandContext(t.Context(), program, "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "TRAIN_CHILD=1")
	out, err := cmd.StdoutPipe()
	wantError(t, err, "")
	wantError(t, cmd.Start(), "")
	lines := bufio.NewScanner(out)
	if !lines.Scan() || lines.Text() != "saved" {
		t.Fatalf("the child said %q", lines.Text())
	}
	return cmd, lines
}

func TestASecondProcessDoesNotStart(t *testing.T) {
	if os.Getenv("TRAIN_CHILD") != "" {
		wantError(t, started(t, 1).save(), "")
		fmt.Println("saved")
		time.Sleep(time.Minute)
	}
	t.Chdir(t.TempDir())
	first, _ := child(t)
	for _, resume := range []bool{false, true} {
		r, _ := newRun(checkpoint, resume, "")
		wantError(t, r.Start(), "another run is saving to it")
	}
	_, _ = first.Process.Kill(), first.Wait()
	wantError(t, started(t, 2).Finish(), "")
	wantStored(t, "map[:2 .previous:1]")
}

// The child makes one run after another, and is killed at some moment.
func TestKilledRuns(t *testing.T) {
	for i := float32(0); os.Getenv("TRAIN_CHILD") != ""; i++ {
		wantError(t, started(t, i).Finish(), "")
		fmt.Println("saved")
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 10 {
		t.Chdir(t.TempDir())
		cmd, lines := child(t)
		time.Sleep(time.Duration(random.IntN(10_000)) * time.Microsecond)
		wantError(t, cmd.Process.Kill(), "")
		finished := 1
		for ; lines.Scan(); finished++ {
		}
		_ = cmd.Wait()

		latest, err := state.Load(checkpoint)
		if wantError(t, err, ""); int(latest["model.weight"].Item()) < finished-1 {
			t.Fatalf("after %d runs the checkpoints are %v", finished, stored(t))
		}
		found := make([]bool, finished+1)
		for _, run := range stored(t) {
			found[int(run)] = true
		}
		if slices.Contains(found[:finished], false) {
			t.Fatalf("after %d runs the checkpoints are %v", finished, stored(t))
		}
	}
}
