package tensor

import "github.com/tinyrepl/tinyrepl/internal/engine/handle"

// Observe runs fn, which looks on at a computation as a layer's hook does, and may keep the given tensors and those that it makes.
// The given ones are retained, as by [Tensor.Retain]. A jitted function that comes here runs its Go code at each call,
// even if it is frozen, and gives all those tensors their values when it returns.
func Observe(fn func(), shown ...*Tensor) {
	for _, t := range shown {
		t.Retain()
	}
	handle.Observe(fn, appendHandles(nil, shown))
}
