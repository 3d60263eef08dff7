package trial

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/accel/cpu"
)

// A fake is the CPU, with something done before each run.
type fake struct {
	accel.Device
	run func() (skip bool, _ error)
}

func (f fake) Run(launches []accel.Launch) error {
	if skip, err := f.run(); skip || err != nil {
		return err
	}
	return f.Device.Run(launches)
}

func taking(delay time.Duration) func() (bool, error) {
	return func() (bool, error) {
		time.Sleep(delay)
		return false, nil
	}
}

func opener(run func() (bool, error)) func(int) (accel.Device, error) {
	return func(int) (accel.Device, error) {
		d, err := cpu.Open("")
		return fake{d, run}, err
	}
}

// behaviours holds what each model of a GPU does. The CPU takes 30 ms.
var behaviours = map[string]func() (bool, error){
	"fast": taking(0), "slow": taking(90 * time.Millisecond), "hanging": taking(time.Hour),
	"wrong":    func() (bool, error) { return true, nil },
	"full":     func() (bool, error) { return false, errors.New("out of memory") },
	"crashing": func() (bool, error) { os.Exit(9); return false, nil },
}

// A machine has one back end, cuda.
type machine struct {
	driver  string
	started func() error
	opens   atomic.Int32
}

func newMachine(t *testing.T, models ...string) *machine {
	if os.Getenv("CHILD") == "" {
		t.Setenv("TINY_CACHE", t.TempDir())
	}
	for _, b := range accel.GPUs() {
		t.Cleanup(func() { accel.RegisterGPU(b) })
		accel.RegisterGPU(accel.BackEnd{Name: b.Name})
	}
	usualSizes, usualTime := sizes, timedFor
	sizes, timedFor = []int{8}, 0
	t.Cleanup(func() {
		sizes, timedFor = usualSizes, usualTime
		accel.Register("cpu", func(int) (accel.Device, error) { return cpu.Open("") })
	})
	m := &machine{started: func() error { return nil }}
	accel.Register("cpu", opener(taking(30*time.Millisecond)))
	accel.RegisterGPU(accel.BackEnd{
		Name: "cuda", Likely: func() bool { return models != nil },
		List: func() (found []accel.Info, _ error) {
			for _, model := range models {
				found = append(found, accel.Info{Model: model, Driver: m.driver, Emulated: model == "emulator"})
			}
			return found, m.started()
		},
		Open: func(index int) (accel.Device, error) {
			m.opens.Add(1)
			return opener(behaviours[models[index]])(index)
		},
	})
	return m
}

func choose(local int) string {
	c := Choose(local, func(string) error { return nil })
	text := c.Name
	for _, f := range c.Findings {
		text += fmt.Sprintf(" | %s%s: %s", map[bool]string{true: "warning of "}[f.Fault], f.Name, f.Reason)
	}
	return text
}

func expectChoice(t *testing.T, start string) {
	t.Helper()
	if got := choose(0); !strings.HasPrefix(got, start) {
		t.Errorf("the choice is %q, want %q", got, start)
	}
}

func TestOnlyARightAndFasterGPUIsChosen(t *testing.T) {
	for model, c := range map[string]struct {
		want  string
		opens int32
	}{
		"fast": {"cuda | cuda: it agrees with the CPU, and is faster", 1}, "slow": {"cpu | cuda: it is slower", 1},
		"wrong": {"cpu | warning of cuda: in arithmetic it gets", 1}, "full": {"cpu | warning of cuda: out of memory", 2}, "emulator": {"cpu", 0},
	} {
		t.Run(model, func(t *testing.T) {
			m := newMachine(t, model)
			expectChoice(t, c.want)
			if expectChoice(t, c.want); m.opens.Load() != c.opens {
				t.Errorf("two choices took %d trials", m.opens.Load())
			}
		})
	}
}

func TestANewDriverOrBuildGetsANewTrial(t *testing.T) {
	m, usual := newMachine(t, "fast"), build
	defer func() { build = usual }()
	for i, change := range []func(){func() {}, func() { m.driver = "new" }, func() { build = func() string { return "new" } }} {
		change()
		if expectChoice(t, "cuda "); int(m.opens.Load()) != i+1 {
			t.Errorf("there were %d trials after %d changes", m.opens.Load(), i)
		}
	}
}

func TestTheFullCheckOverrules(t *testing.T) {
	newMachine(t, "fast", "slow")
	usual := build
	defer func() { build = usual }()
	expectChoice(t, "cuda ")
	Review(map[string]bool{"cuda:0": false, "cpu:1": true})
	expectChoice(t, "cpu | warning of cuda: it failed the full check")
	Review(map[string]bool{"cuda:1": true})
	build = func() string { return "a program of the user's" }
	expectChoice(t, "cpu | warning of cuda: it failed the full check")
	Review(map[string]bool{"cuda": true})
	expectChoice(t, "cuda ")
}

func TestAMachineWithNoGPUPaysNothing(t *testing.T) {
	newMachine(t).started = func() error { panic("a driver was started") }
	if files, _ := os.ReadDir(os.Getenv("TINY_CACHE")); choose(0) != "cpu" || len(files) > 0 {
		t.Errorf("the choice is %q, and the cache has %v", choose(0), files)
	}
}

func TestWhatCannotBeOpenedIsPassedOver(t *testing.T) {
	m := newMachine(t, "fast", "fast")
	c := Choose(0, func(name string) error { return map[string]error{"cuda": errors.New("busy")}[name] })
	if c.Name != "cuda:1" || c.Findings[1] != (Finding{Name: "cuda", Reason: "busy", Fault: true}) {
		t.Errorf("the choice is %v", c)
	}
	m.started = func() error { return accel.ErrDriver }
	expectChoice(t, "cuda | warning of cuda:2: the driver cannot be used")
}

func TestRanksShareOneTrialAndTakeTheFitInTurn(t *testing.T) {
	m := newMachine(t, "fast", "wrong", "fast")
	var ranks sync.WaitGroup
	for local, want := range []string{"cuda ", "cuda:2 ", "cuda ", "cuda:2 "} {
		ranks.Go(func() {
			if got := choose(local); !strings.HasPrefix(got, want) {
				t.Errorf("rank %d chose %q", local, got)
			}
		})
	}
	if ranks.Wait(); m.opens.Load() != 2 {
		t.Errorf("two models took %d trials", m.opens.Load())
	}
}

func TestADriverThatHangsIsWaitedForOnce(t *testing.T) {
	usual := patience
	defer func() { patience = usual }()
	patience = 400 * time.Millisecond
	for _, what := range []string{"its check", "starting its driver"} {
		t.Run(what, func(t *testing.T) {
			m := newMachine(t, "hanging")
			if what != "its check" {
				m.started = func() error { select {} }
			}
			expectChoice(t, "cpu | warning of cuda: "+what+" did not end within 400ms")
			patience = time.Hour
			expectChoice(t, "cpu | warning of cuda: "+what+" did not end within 400ms")
			patience = 400 * time.Millisecond
		})
	}
}

func TestADriverThatCrashesIsLeftAlone(t *testing.T) {
	if what := os.Getenv("CHILD"); what != "" {
		if m := newMachine(t, "crashing"); what != "its check" {
			m.started = func() error { os.Exit(9); return nil }
		}
		expectChoice(t, "cpu | warning of cuda: 2 programs in a row crashed or were stopped during "+what)
		return
	}
	for _, what := range []string{"its check", "starting its driver"} {
		t.Setenv("TINY_CACHE", t.TempDir())
		for run, want := range []int{9, 9, 0, 0} {
			child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
			child.Env = append(os.Environ(), "CHILD="+what)
			if output, _ := child.CombinedOutput(); child.ProcessState.ExitCode() != want {
				t.Errorf("with a crash in %s, run %d has %v:\n%s", what, run, child.ProcessState, output)
			}
		}
	}
}
