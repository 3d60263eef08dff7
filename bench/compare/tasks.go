package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
)

// manyTasks is enough to keep a large machine busy.
const manyTasks = 64

func tasks() error {
	header("The share of one thread's time that is in kernels which split so finely. The split is the same for any number of threads.",
		"Workload", fmt.Sprint(manyTasks, " tasks or more"))
	for _, name := range chosen(training, "workloads") {
		events, err := profile(name)
		if err != nil {
			return err
		}
		var split, total float64
		for _, e := range events {
			if e.Args.Plan != events[len(events)-1].Args.Plan {
				continue // it made the weights or the data
			}
			if total += e.Dur; e.Args.Tasks >= manyTasks {
				split += e.Dur
			}
		}
		row(name, fmt.Sprintf("%.1f%%", 100*split/total))
	}
	return nil
}

type event struct {
	Dur  float64
	Args struct{ Plan, Tasks int }
}

// profile returns the launches of one turn at a workload.
func profile(name string) (events []event, _ error) {
	dir, err := os.MkdirTemp("", "profile")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	// On one thread, a kernel's time is its work, however it splits.
	s, err := start("tinyrepl", setting{seconds: *seconds, env: []string{"TINY_PROFILE=" + dir, "TINY_THREADS=1"}})
	if err != nil {
		return nil, err
	}
	_, _, err = s.time(name)
	if s.stop(); err != nil {
		return nil, err
	}
	trace, err := os.ReadFile(filepath.Join(dir, "trace.json"))
	if err == nil {
		err = json.Unmarshal(trace, &events)
	}
	return events, err
}
