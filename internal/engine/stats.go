package engine

import "sync/atomic"

// Stats counts the work that the engine has done since the program began.
type Stats struct {
	Plans    int64 // scheduled and lowered
	Kernels  int64 // handed to a device to compile
	Captures int64 // of jitted functions
	Runs     int64 // of plans
	Launches int64 // of kernels
	Copied   int64 // bytes, by the copy steps of plans
}

var stats struct{ plans, kernels, captures, runs, launches, copied atomic.Int64 }

// ReadStats returns the counts so far.
func ReadStats() Stats {
	return Stats{stats.plans.Load(), stats.kernels.Load(), stats.captures.Load(), stats.runs.Load(), stats.launches.Load(), stats.copied.Load()}
}
