package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
)

// A target is what this program needs of an entry of bench/workloads/targets.json.
type target struct {
	Name, Op string
	Calls    float64 // that are timed together
	Goal     float64 // our speed over PyTorch's
}

// targets times the work by which a GPU's kernels are judged, and prints each row as soon as it has it.
// Those whose names begin with small-target are for a rehearsal, and must be asked for.
func targets() error {
	var all []target
	text, err := os.ReadFile("bench/workloads/targets.json")
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, &all); err != nil {
		return err
	}
	header(method(*seconds)+" These are in bfloat16, and several calls share a wait.", "Target", "Milliseconds", "Goal", "Results")
	var failures error
	for _, t := range all {
		if selection.MatchString(t.Name) && (flag.NArg() > 0 || strings.HasPrefix(t.Name, "target/")) {
			failures = errors.Join(failures, t.measure())
		}
	}
	return failures
}

// measure starts the sides anew, so that none still holds the memory of another target, and one that fails costs only its row.
func (t target) measure() error {
	f, err := enter(setting{seconds: *seconds}, "eager", "compiled")
	if err != nil {
		return err
	}
	defer f.stop()
	same := agreeInBFloat16
	if t.Op == "gpt2" {
		same = learnAlike
	}
	medians, err := inTurnsBy(same, f, t.Name)
	results := map[bool]string{true: "agree", false: "not compared"}[len(f) > 1]
	if errors.Is(err, errDiffer) {
		results = "DIFFER"
	} else if err != nil {
		row(t.Name, "FAILED", "", "")
		return err
	}
	times := slices.Clone(medians[t.Name])
	for i := range times {
		times[i] /= t.Calls
	}
	cells, speedup := f.cells(times)
	for i, title := range f.titles() {
		cells[i] = title + ": " + cells[i]
	}
	row(t.Name, strings.Join(cells, "; "), t.verdict(speedup), results)
	return err
}

// verdict says whether a speed over PyTorch's, which is NaN if it is not known, meets the goal.
func (t target) verdict(speedup float64) string {
	goal := fmt.Sprintf("%.1f×", t.Goal)
	switch {
	case speedup >= t.Goal:
		return goal + ", met"
	case speedup < t.Goal:
		return goal + ", missed"
	}
	return goal
}

// agreeInBFloat16 is agree for results with 8 bits. A weighted sum can be much larger than its norm, and so can its share of their bias.
func agreeInBFloat16(a, b []float64) bool {
	for i := range min(len(a), len(b)) {
		if !(math.Abs(a[i]-b[i]) <= 0.01*max(a[i&^1], math.Abs(a[i]))) {
			return false
		}
	}
	return len(a) == len(b)
}
