// Package checkup does what the command does with the machine's devices: it lists them, tests them against the CPU, and lends one.
package checkup

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/engine/trial"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// List writes a line for each device, and for each back end that has none, and then why the default is what it is.
// It fails if the default device cannot be had.
func List(out io.Writer) error {
	var choice trial.Choice
	failure := tensor.Try(func() {
		if choice.Name = device.Default(); os.Getenv("TINY_DEVICE") == "" {
			choice.Findings = device.Choice().Findings
		}
	})
	return errors.Join(list(out, choice), failure)
}

func list(out io.Writer, choice trial.Choice) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	marked := choice.Name == ""
	line := func(name, text string) {
		if name == choice.Name {
			name, marked = name+" (default)", true
		}
		fmt.Fprintf(w, "%s\t%s\n", name, text)
	}
	line("cpu", fmt.Sprintf("%s, %d cores", runtime.GOARCH, runtime.NumCPU()))
	for _, b := range accel.GPUs() {
		if slices.ContainsFunc(choice.Findings, func(f trial.Finding) bool { return f.Unsafe && f.Name == b.Name }) {
			line(b.Name, "not asked")
			continue
		}
		found, err := b.List()
		for i, info := range found {
			line(b.DeviceName(i), describe(info))
		}
		if err != nil {
			line(b.DeviceName(len(found)), "none: "+err.Error())
		}
	}
	switch {
	case marked:
	case graph.IsGroup(choice.Name):
		line(choice.Name, fmt.Sprintf("a group of %d devices", len(graph.Devices(choice.Name))))
	case strings.HasPrefix(choice.Name, "remote:"):
		line(choice.Name, "on another machine")
	default:
		line(choice.Name, "the CPU under another name")
	}
	if choice.Name != "" {
		explain(w, choice)
	}
	return w.Flush()
}

// explain says why a device is the default, and why each before it is not.
func explain(out io.Writer, choice trial.Choice) {
	why, others := "no GPU is known to be right and faster", map[string]string{}
	if os.Getenv("TINY_DEVICE") != "" {
		why = "TINY_DEVICE names it"
	}
	for _, f := range choice.Findings {
		if others[f.Name] = f.Reason; f.Name == choice.Name {
			why = f.Reason
		}
	}
	delete(others, choice.Name)
	fmt.Fprintf(out, "\nThe default is %s: %s.\n", choice.Name, why)
	for _, name := range slices.Sorted(maps.Keys(others)) {
		fmt.Fprintf(out, "Of %s: %s.\n", name, others[name])
	}
}

func describe(info accel.Info) string {
	text := info.Model
	if info.Memory > 0 {
		text += fmt.Sprintf(", %.1f GiB", float64(info.Memory)/(1<<30))
	}
	if info.Emulated {
		text += ", emulated on the CPU"
	}
	return text
}

// Run tests the named devices, or else every GPU that is not emulated, and times them beside the CPU.
// The choice of the default device then heeds what it has found. It turns TF32 off for the process, unless TINY_TF32 is set.
func Run(out io.Writer, names []string) error {
	if err := os.Setenv("TINY_TF32", cmp.Or(os.Getenv("TINY_TF32"), "0")); err != nil {
		return err
	}
	var unopened error
	if len(names) == 0 {
		for _, b := range accel.GPUs() {
			if _, err := b.List(); errors.Is(err, accel.ErrDriver) {
				unopened = errors.Join(unopened, fmt.Errorf("%s: %w", b.Name, err))
			}
			names = append(names, b.RealDevices()...)
		}
	}
	if len(names) == 0 && unopened == nil {
		return errors.New("there is no GPU to check; `tinyrepl devices` says why, and an emulated one can be checked by its name")
	}
	var failed []string
	agreed := map[string]bool{}
	for _, name := range names {
		if _, err := device.Open(name); err != nil {
			unopened = errors.Join(unopened, err)
			continue
		}
		fmt.Fprintln(out, name)
		r := &report{out: out}
		if agreed[name] = r.test(name); r.failed {
			failed = append(failed, name)
		}
	}
	if trial.Review(agreed); failed != nil {
		return errors.Join(unopened, fmt.Errorf("failed: %s", strings.Join(failed, ", ")))
	}
	return unopened
}

// A report has a line for each check and timing of a device.
type report struct {
	out    io.Writer
	failed bool
}

func (r *report) line(name, result string, err error) {
	if err != nil {
		r.failed, result = true, "FAILED: "+err.Error()
	}
	fmt.Fprintf(r.out, "  %-26s %s\n", name, result)
}

// test returns whether a device gives the CPU's results, which it may even if its matrix units have failed.
func (r *report) test(name string) (agrees bool) {
	for _, c := range checks {
		if c.suits(name) {
			r.line(c.name, "ok", c.compare(name))
		} else {
			r.line(c.name, "not on this device", nil)
		}
	}
	agrees = !r.failed
	if err := device.SelfTest(name); err != nil || len(device.TargetOf(name).MatrixUnits) > 0 {
		r.line("matrix units", "ok", err)
	}
	for _, t := range timings {
		result, err := t.beside(name)
		r.line(t.name, result, err)
	}
	return agrees
}

// on calls fn with the same random numbers each time, on a device that stays the default afterwards.
func on(device string, fn func()) error {
	if err := tensor.SetDefaultDevice(device); err != nil {
		return err
	}
	tensor.Seed(1)
	return tensor.Try(fn)
}
