package main

import (
	"flag"
	"fmt"
	"runtime"
)

// threadSettings are the columns of the table.
var threadSettings = []string{"TINY_THREADS=1", fmt.Sprint("TINY_THREADS=", runtime.NumCPU())}

// threads compares one thread with all.
func threads() error {
	header("Milliseconds a call, and the speed over one thread's.", "Workload", "`"+threadSettings[0]+"`", "`"+threadSettings[1]+"`")
	if err := workloadThreads(); err != nil || *data == "" {
		return err
	}
	return jobThreads()
}

func threadsRow(name string, one, all float64) {
	row(name, figure(one), fmt.Sprintf("%s (%.2f×)", figure(all), one/all))
}

func workloadThreads() error {
	var f field
	defer func() { f.stop() }()
	for _, env := range threadSettings {
		s, err := start("tinyrepl", setting{seconds: *seconds, env: []string{env}})
		if err != nil {
			return err
		}
		f = append(f, s)
	}
	for _, name := range chosen(training, "workloads") {
		times, err := inTurns(f, name)
		if err != nil {
			return err
		}
		threadsRow(name, times[name][0], times[name][1])
	}
	return nil
}

// jobThreads takes the jobs that were asked for, or else one of inference and one of training.
func jobThreads() error {
	one, err := ourJobs("jobs")
	if err != nil {
		return err
	}
	all := one
	one.env, all.env = threadSettings[:1], threadSettings[1:]
	names := []string{"vit", "train-gpt2"}
	if flag.NArg() > 0 {
		names = chosen(one.names, "workloads")
	}
	for _, name := range names {
		results, err := inNewProcesses([]jobSide{one, all}, name)
		if err != nil {
			return err
		}
		threadsRow(name, results[0].ms, results[1].ms)
	}
	return nil
}
