// Package goroutine tells goroutines apart, and gives them values that the goroutines which they start inherit.
//
// The one thing that Go hands down from a goroutine to those that it starts is its set of profiler labels.
// So a value belongs to the address of such a set: a copy of the caller's, which leaves profiles as they were.
package goroutine

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
)

// A Key names a value that each goroutine may have. Its zero value is ready for use.
type Key[T any] struct{ _ byte } // so that each has an address of its own

type binding struct{ key, value any }

// An entry has the bindings of the set of labels at an address.
type entry struct {
	address  uintptr
	bindings []binding
}

var (
	entries sync.Map                   // by address, for each set that Bind has made and that is still in use
	cache   [256]atomic.Pointer[entry] // since the interpreter asks at each turn of a loop
)

func cacheOf(address uintptr) *atomic.Pointer[entry] {
	return &cache[uint64(address)*0x9e3779b97f4a7c15>>56]
}

// bindings returns those of the caller's own labels, which cannot be freed meanwhile.
func (l Labels) bindings() []binding {
	address := uintptr(l.set)
	if address == 0 {
		return nil
	}
	if e := cacheOf(address).Load(); e != nil && e.address == address {
		return e.bindings
	}
	found, ok := entries.Load(address)
	if !ok {
		return nil
	}
	e := found.(*entry)
	cacheOf(address).Store(e)
	return e.bindings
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
	e := &entry{uintptr(l.set), append(list, binding{k, value})}
	entries.Store(e.address, e)
	runtime.SetFinalizer(l.typed(), func(any) { // a cleanup would run after the address is free for others
		entries.Delete(e.address)
		cacheOf(e.address).CompareAndSwap(e, nil)
	})
	return l
}
