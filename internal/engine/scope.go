package engine

import (
	"sync"
	"sync/atomic"
)

// A scope is the state of a goroutine that is inside NoGrad, a trace, or work of the library's own.
type scope struct {
	noGrad   bool
	internal bool // the handles that are made are not the user's, so none is kept or adds to a running sum
	trace    *trace
}

// A scoped goroutine has a scope that is not the zero one. Only it reads or writes that.
type scoped struct {
	goroutine uintptr
	scope     *scope
	next      *scoped
}

// scopes is a hash table of lists that are replaced whole, since every op looks into it several times.
var scopes struct {
	sync.Mutex
	count   atomic.Int32
	buckets [256]atomic.Pointer[scoped]
}

func bucketOf(goroutine uintptr) *atomic.Pointer[scoped] {
	return &scopes.buckets[uint64(goroutine)*0x9e3779b97f4a7c15>>56]
}

var noScope scope

// currentScope returns the caller's scope, which only within may change.
func currentScope() *scope {
	if scopes.count.Load() != 0 {
		id := goroutineID()
		for s := bucketOf(id).Load(); s != nil; s = s.next {
			if s.goroutine == id {
				return s.scope
			}
		}
	}
	return &noScope
}

func currentTrace() *trace { return currentScope().trace }

func gradientsOff() bool { return currentScope().noGrad }

// within runs fn in the current scope as changed by change.
func within(change func(*scope), fn func()) {
	s := currentScope()
	if s == &noScope {
		s = new(scope)
		id := goroutineID()
		relink(id, 1, func(list *scoped) *scoped { return &scoped{id, s, list} })
		defer relink(id, -1, func(list *scoped) *scoped { return list.without(id) })
	}
	outer := *s
	defer func() { *s = outer }()
	change(s)
	fn()
}

func relink(goroutine uintptr, added int32, edit func(*scoped) *scoped) {
	scopes.Lock()
	defer scopes.Unlock()
	bucketOf(goroutine).Store(edit(bucketOf(goroutine).Load()))
	scopes.count.Add(added)
}

func (s *scoped) without(goroutine uintptr) *scoped {
	if s.goroutine == goroutine {
		return s.next
	}
	return &scoped{s.goroutine, s.scope, s.next.without(goroutine)}
}

// NoGrad runs fn such that what it builds has no history.
func NoGrad(fn func()) { within(func(s *scope) { s.noGrad = true }, fn) }

func internally(fn func()) { within(func(s *scope) { s.internal = true }, fn) }
