package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

// A result is what a side's turns at a job come to.
type result struct {
	title   string
	ms, miB float64
}

// jobs compares us with the fastest peer at each job of bench/jobs.
func jobs() error { return compareJobs("jobs", jobPeers) }

// zoo compares each task of bench/tasks with its model's own library.
func zoo() error { return compareJobs("tasks", libraries) }

func compareJobs(program string, peers []jobPeer) error {
	if *data == "" {
		fmt.Printf("\nWithout -data, no %s were run.\n", program)
		return nil
	}
	ours, err := ourJobs(program)
	if err != nil {
		return err
	}
	names := chosen(ours.names, "workloads")
	if len(names) == 0 {
		return nil
	}
	others, err := peerJobs(peers)
	if err != nil {
		return err
	}
	header(fmt.Sprintf("Milliseconds a call: the median of %d turns of %.3g s, each in a new process. MiB is the most that any of them had resident.", *rounds, *seconds),
		"Job", "tinyrepl", "Fastest peer", "Its time", "Our speed over it", "Our MiB", "Its MiB")
	var speedups []float64
	for _, name := range names {
		results, err := inNewProcesses(append([]jobSide{ours}, others...), name)
		if err != nil {
			return err
		}
		cells, speedup := besideFastest(results[0], results[1:])
		if row(name, cells...); !math.IsNaN(speedup) {
			speedups = append(speedups, speedup)
		}
	}
	if len(speedups) > 0 {
		fmt.Printf("\nThe geometric mean is %.2f×, over %d of %d jobs.\n", geometricMean(speedups), len(speedups), len(ours.names))
	}
	return nil
}

// besideFastest formats a job's row, and returns our speed over the fastest of the others. That is NaN if there are none.
func besideFastest(ours result, others []result) (cells []string, speedup float64) {
	if len(others) == 0 {
		return []string{figure(ours.ms), "none", "", "", figure(ours.miB), ""}, math.NaN()
	}
	best := slices.MinFunc(others, func(a, b result) int { return cmp.Compare(a.ms, b.ms) })
	speedup = best.ms / ours.ms
	return []string{figure(ours.ms), best.title, figure(best.ms), fmt.Sprintf("%.2f×", speedup), figure(ours.miB), figure(best.miB)}, speedup
}

func geometricMean(all []float64) float64 {
	logs := 0.0
	for _, x := range all {
		logs += math.Log(x)
	}
	return math.Exp(logs / float64(len(all)))
}

// inNewProcesses has the sides that know a job take turns at it, and returns their results in order.
// Only one process lives at a time, since the models of several may not fit in memory together.
func inNewProcesses(sides []jobSide, name string) ([]result, error) {
	sides = slices.DeleteFunc(slices.Clone(sides), func(s jobSide) bool { return !slices.Contains(s.names, name) })
	times, results := make([][]float64, len(sides)), make([]result, len(sides))
	for range *rounds {
		for i, s := range sides {
			ms, miB, err := s.turn(name)
			if err != nil {
				return nil, err
			}
			times[i] = append(times[i], ms)
			results[i] = result{s.title, median(times[i]), max(miB, results[i].miB)}
		}
	}
	return results, nil
}
