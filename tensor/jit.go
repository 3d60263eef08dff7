package tensor

import (
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
)

// Memoize returns what build returns. It is your promise that this follows from the key and the inputs alone, so that a jitted
// function need not run build again when it comes here with the same. The key must be comparable, and should be of a type
// of your own that holds each Go value that build depends on. An input may be nil.
func Memoize(key any, build func() []*Tensor, inputs ...*Tensor) []*Tensor {
	if !handle.Tracing() {
		return build()
	}
	vars := handle.MemoizeAll(make([]*handle.Var, 0, 4), graph.Key{Owner: key}, func() []*handle.Var { return appendHandles(nil, build()) }, appendHandles(make([]*handle.Var, 0, 12), inputs))
	results := make([]*Tensor, len(vars))
	for i, v := range vars {
		results[i] = (*Tensor)(v)
	}
	return results
}

// composed is Memoize for an op that has one result.
func composed(key graph.Key, build func() *Tensor, inputs ...*Tensor) *Tensor {
	return (*Tensor)(handle.Memoize(key, func() *handle.Var { return build().handle() }, appendHandles(make([]*handle.Var, 0, 6), inputs)...))
}

// A Switch is a bool, such as a layer's mode, that a function under jit.Frozen is traced again for when it changes.
// What a jitted function sets takes effect when that returns. The zero Switch is off. It is safe for concurrent use.
type Switch struct{ state handle.Switch }

// On returns the setting.
func (s *Switch) On() bool { return s.state.On() }

// Set changes the setting.
func (s *Switch) Set(on bool) { s.state.Set(on) }
