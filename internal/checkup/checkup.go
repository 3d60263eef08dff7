// Package checkup lists the machine's devices, and tests them against the CPU.
package checkup

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"text/tabwriter"

	"github.com/tinyrepl/tinyrepl/internal/accel"
	"github.com/tinyrepl/tinyrepl/internal/engine"
	"github.com/tinyrepl/tinyrepl/internal/graph"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// List writes a line for each device, and for each back end that has none. It fails if the default device cannot be had.
func List(out io.Writer) error {
	var chosen string
	failure := tensor.Try(func() { chosen = engine.DefaultDevice() })
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	marked := failure != nil
	line := func(name, text string) {
		if name == chosen {
			name, marked = name+" (default)", true
		}
		fmt.Fprintf(w, "%s\t%s\n", name, text)
	}
	line("cpu", fmt.Sprintf("%s, %d cores", runtime.GOARCH, runtime.NumCPU()))
	for _, b := range accel.GPUs() {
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
	case graph.IsGroup(chosen):
		line(chosen, fmt.Sprintf("a group of %d devices", len(graph.Devices(chosen))))
	default:
		line(chosen, "the CPU under another name")
	}
	return errors.Join(w.Flush(), failure)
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
func Run(out io.Writer, names []string) error {
	if len(names) == 0 {
		for _, b := range accel.GPUs() {
			names = append(names, b.RealDevices()...)
		}
	}
	if len(names) == 0 {
		return errors.New("there is no GPU to check; `tinyrepl devices` says why, and an emulated one can be checked by its name")
	}
	var failed []string
	for _, name := range names {
		if _, err := engine.OpenDevice(name); err != nil {
			return err
		}
	}
	for _, name := range names {
		fmt.Fprintln(out, name)
		if !report(out, name) {
			failed = append(failed, name)
		}
	}
	if failed != nil {
		return fmt.Errorf("failed: %s", strings.Join(failed, ", "))
	}
	return nil
}

// report writes a line for each check and timing of a device, and returns whether all went well.
func report(out io.Writer, device string) (passed bool) {
	passed = true
	line := func(name, result string, err error) {
		if err != nil {
			passed, result = false, "FAILED: "+err.Error()
		}
		fmt.Fprintf(out, "  %-26s %s\n", name, result)
	}
	for _, c := range checks {
		if c.suits(device) {
			line(c.name, "ok", c.compare(device))
		} else {
			line(c.name, "not on this device", nil)
		}
	}
	for _, t := range timings {
		result, err := t.beside(device)
		line(t.name, result, err)
	}
	return passed
}

// on calls fn with the same random numbers each time, on a device that stays the default afterwards.
func on(device string, fn func()) error {
	if err := tensor.SetDefaultDevice(device); err != nil {
		return err
	}
	tensor.Seed(1)
	return tensor.Try(fn)
}
