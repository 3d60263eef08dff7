package assembly

import "unsafe"

// Runs reports whether assembly can run on this processor.
const Runs = true

// call copies the record to the stack, where assembly expects it, calls the code, and copies the results back.
func call(code, record unsafe.Pointer, results, size uintptr)
