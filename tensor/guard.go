package tensor

import (
	"unsafe"

	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
)

// Guard runs fn, and calls check with each *Tensor whose value that uses and each *Switch that it reads, even under [NoGrad].
// check may panic to forbid the use, but may not use tensors itself. Other goroutines are not covered.
func Guard(check func(used any), fn func()) {
	needFunction("Guard", check != nil && fn != nil)
	handle.Guard(func(used any) {
		switch used := used.(type) {
		case *handle.Var:
			check((*Tensor)(used))
		case *handle.Switch:
			check((*Switch)(unsafe.Pointer(used))) // whose only field it is
		}
	}, fn)
}
