package engine

import (
	"sync"
	"sync/atomic"
)

// A scope is the state of a goroutine that is inside NoGrad or a trace.
type scope struct {
	noGrad bool
	trace  *trace
}

var (
	scopes sync.Map // by goroutine

	// The lookup is made only while some goroutine is in such a scope.
	noGradCount, traceCount atomic.Int32
)

func currentScope() scope {
	if s, ok := scopes.Load(goroutineID()); ok {
		return s.(scope)
	}
	return scope{}
}

func currentTrace() *trace {
	if traceCount.Load() == 0 {
		return nil
	}
	return currentScope().trace
}

func gradientsOff() bool { return noGradCount.Load() != 0 && currentScope().noGrad }

// within runs fn in the current scope as changed by change.
func within(count *atomic.Int32, change func(*scope), fn func()) {
	id, outer := goroutineID(), currentScope()
	inner := outer
	change(&inner)
	scopes.Store(id, inner)
	count.Add(1)
	defer func() {
		count.Add(-1)
		if outer == (scope{}) {
			scopes.Delete(id)
		} else {
			scopes.Store(id, outer)
		}
	}()
	fn()
}

// NoGrad runs fn such that what it builds has no history.
func NoGrad(fn func()) { within(&noGradCount, func(s *scope) { s.noGrad = true }, fn) }
