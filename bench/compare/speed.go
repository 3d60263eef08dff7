package main

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
)

// A field is the sides of one table. Ours is the first.
type field []*side

// enter starts our side, and those of the given kinds that -peers lists.
func enter(how setting, kinds ...string) (f field, _ error) {
	for _, kind := range append([]string{"tinyrepl"}, kinds...) {
		if kind != "tinyrepl" && !slices.Contains(list(*peers), kind) {
			continue
		}
		s, err := start(kind, how)
		if err != nil {
			f.stop()
			return nil, err
		}
		f = append(f, s)
	}
	return f, nil
}

func (f field) stop() {
	for _, s := range f {
		s.stop()
	}
}

func (f field) titles() (titles []string) {
	for _, s := range f {
		titles = append(titles, s.title)
	}
	return titles
}

// cells formats each side's time, and gives ours their speed over the better PyTorch, which it also returns.
func (f field) cells(times []float64) (cells []string, speedup float64) {
	if *untimed {
		return slices.Repeat([]string{"not timed"}, len(f)), math.NaN()
	}
	best := math.NaN()
	for i, s := range f {
		if (s.kind == "eager" || s.kind == "compiled") && !(best < times[i]) {
			best = times[i]
		}
	}
	for i, s := range f {
		cell := figure(times[i])
		if peerScripts[s.kind] == nil && !math.IsNaN(best) {
			cell += fmt.Sprintf(" (%.2f×)", best/times[i])
		}
		cells = append(cells, cell)
	}
	return cells, best / times[0]
}

// figure gives three digits, or all that are before the point.
func figure(x float64) string {
	switch {
	case math.IsNaN(x):
		return ""
	case x >= 100:
		return fmt.Sprintf("%.0f", x)
	}
	return fmt.Sprintf("%.3g", x)
}

func header(method, corner string, titles ...string) {
	fmt.Printf("\n%s\n\n", method)
	row(corner, titles...)
	fmt.Printf("|---%s|\n", strings.Repeat("|---", len(titles)))
}

func row(name string, cells ...string) { fmt.Printf("| %s | %s |\n", name, strings.Join(cells, " | ")) }

// chosen returns those of the names of a part that were asked for.
func chosen(names []string, part string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !selection.MatchString(name) || partOf(name) != part })
}

func partOf(name string) string {
	switch {
	case strings.HasPrefix(name, "training/"):
		return "training"
	case strings.Contains(name, "target/"):
		return "targets"
	case strings.HasPrefix(name, "research/"):
		return "research"
	case strings.Contains(name, "/"):
		return "sweep"
	}
	return "workloads"
}

func method(seconds float64) string {
	return fmt.Sprintf("Milliseconds a call: the median of %d turns of %.3g s. In brackets, the speed over the faster PyTorch.", *rounds, seconds)
}

func workloads() error {
	return timeWorkloads("workloads", "plain", "eager", "compiled", "tinygrad", "onnx")
}

// research has the loops and ops of agents.go and research.go, which are written without a JIT on both sides.
func research() error { return timeWorkloads("research", "eager") }

func timeWorkloads(part string, kinds ...string) error {
	f, err := enter(setting{seconds: *seconds}, kinds...)
	if err != nil {
		return err
	}
	defer f.stop()
	header(method(*seconds), "Workload", f.titles()...)
	for _, name := range chosen(f[0].names, part) {
		times, err := inTurns(f, name)
		if err != nil {
			return err
		}
		cells, _ := f.cells(times[name])
		row(name, cells...)
	}
	return nil
}

func sweep() error {
	f, err := enter(setting{seconds: *seconds / 20}, "eager", "compiled")
	if err != nil {
		return err
	}
	defer f.stop()
	names := chosen(f[0].names, "sweep")
	header(method(*seconds/20), "Problem", f.titles()...)
	logs, lowest, worst := 0.0, math.Inf(1), ""
	var differences error
	for some := range slices.Chunk(names, 20) { // a pause after each problem would take longer than the timing
		times, err := inTurns(f, some...)
		if errors.Is(err, errDiffer) { // which says nothing of the other problems
			differences = errors.Join(differences, err)
		} else if err != nil {
			return errors.Join(differences, err)
		}
		for _, name := range some {
			cells, speedup := f.cells(times[name])
			if logs += math.Log(speedup); speedup < lowest {
				lowest, worst = speedup, name
			}
			row(name, cells...)
		}
	}
	if differences != nil {
		return differences
	}
	if len(names) > 0 && len(f) > 1 {
		fmt.Println("\nThe results agree.")
	}
	if worst != "" {
		fmt.Printf("The geometric mean is %.2f×, and the lowest is %.2f× (%s).\n", math.Exp(logs/float64(len(names))), lowest, worst)
	}
	return nil
}

// training lists the workloads whose scaling and memory are measured.
var training = []string{"convnet", "gpt"}
