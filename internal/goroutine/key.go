// Package goroutine tells goroutines apart, and gives them values that the goroutines which they start inherit.
//
// The one thing that Go hands down from a goroutine to those that it starts is its set of profiler labels.
// So a value belongs to the address of such a set: a copy of the caller's, which leaves profiles as they were.
package goroutine

import (
	"runtime"
	"slices"
	"sync"
)

// A Key names a value that each goroutine may have. Its zero value is ready for use.
type Key[T any] struct{ _ byte } // so that each has an address of its own

type binding struct{ key, value any }

// bindings holds a []binding for the address of each set of labels that Bind has made and that is still in use.
var bindings sync.Map

func (l Labels) bindings() []binding {
	if l.set == nil {
		return nil
	}
	found, _ := bindings.Load(uintptr(l.set))
	list, _ := found.([]binding)
	return list
}

// Get returns the calling goroutine's value, or nil.
func (k *Key[T]) Get() *T {
	for _, b := range Current().bindings() {
		if key, ok := b.key.(*Key[T]); ok && key == k {
			return b.value.(*T)
		}
	}
	return nil
}

// Bind returns labels that are like the caller's, but under which k has the given value. That must not refer to them.
func (k *Key[T]) Bind(value *T) Labels {
	outer := Current()
	list := slices.DeleteFunc(slices.Clone(outer.bindings()), func(b binding) bool { return b.key == k })
	l := outer.clone()
	address := uintptr(l.set)
	bindings.Store(address, append(list, binding{k, value}))
	runtime.SetFinalizer(l.typed(), func(any) { bindings.Delete(address) }) // a cleanup would run after the address is free for others
	return l
}
