// Package stats counts the work that the engine has done since the program began.
package stats

import "sync/atomic"

// The counters. [Counts] says what each counts.
var Plans, Kernels, Captures, Runs, Launches, Copied atomic.Int64

// Counts is the counters at one time.
type Counts struct {
	Plans    int64 // scheduled and lowered
	Kernels  int64 // handed to a device to compile
	Captures int64 // of jitted functions, each for all sizes
	Runs     int64 // of plans
	Launches int64 // of kernels
	Copied   int64 // bytes, by the copy steps of plans
}

// Read returns the counts so far.
func Read() Counts {
	return Counts{Plans.Load(), Kernels.Load(), Captures.Load(), Runs.Load(), Launches.Load(), Copied.Load()}
}
