//go:build !amd64

package assembly

import "unsafe"

// Runs reports whether assembly can run on this processor.
const Runs = false

func call(_, _ unsafe.Pointer, _, _ uintptr) { panic("assembly: not on this processor") }
