// Package engine computes graphs. It is the one place where the compiler meets a device: it caches
// plans, lays out and pools their memory, runs them, and keeps the state behind each tensor handle,
// which includes gradients and the captures of the JIT.
//
// Failures panic with a *graph.Error.
//
// Locks are taken in this order: a JIT's; those of handles, several only through lockAll; then that of a
// plan being compiled, graph.Hold or a pool's. A graph.Loader may compute tensors, so none is first called under a lock.
package engine

import (
	"fmt"
	"os"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// check panics if a device, or a file behind a tensor, has failed.
func check(err error) {
	if err != nil {
		panic(graph.Errorf("Realize", "%w", err))
	}
}

// Warn tells the user of something that is probably a mistake.
func Warn(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "tinyrepl: warning: "+format+"\n", args...)
}
