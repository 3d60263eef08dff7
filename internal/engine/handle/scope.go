package handle

import (
	"sync"
	"sync/atomic"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/goroutine"
)

// A scope is the state of a goroutine that is inside NoGrad, a trace, a step of Scan, or work of the library's own.
type scope struct {
	noGrad   bool
	call     *noGradCall // of the goroutine's own outermost NoGrad
	internal bool        // the handles that are made are not the user's, so none is kept or adds to a running sum
	inStep   bool        // see InStep
	trace    *Context
	guard    func(used any) // see Guard
}

// A scoped goroutine has a scope that is not the zero one. Only it reads or writes that.
// What the goroutines that it starts get of the scope is in nograd.go and uses.go.
type scoped struct {
	id    uintptr
	scope *scope
	next  *scoped
}

// scopes is a hash table of lists that are replaced whole, since every op looks into it several times.
var scopes struct {
	sync.Mutex
	count   atomic.Int32
	buckets [256]atomic.Pointer[scoped]
}

func bucketOf(id uintptr) *atomic.Pointer[scoped] {
	return &scopes.buckets[uint64(id)*0x9e3779b97f4a7c15>>56]
}

var noScope scope

// currentScope returns the caller's scope, which only within may change.
func currentScope() *scope {
	if scopes.count.Load() != 0 {
		id := goroutine.ID()
		for s := bucketOf(id).Load(); s != nil; s = s.next {
			if s.id == id {
				return s.scope
			}
		}
	}
	return &noScope
}

func currentTrace() *Context { return currentScope().trace }

// within runs fn in the current scope as changed by change.
func within(change func(*scope), fn func()) {
	s := currentScope()
	if s == &noScope {
		s = &scope{noGrad: GradientsOff()}
		id := goroutine.ID()
		relink(id, 1, func(list *scoped) *scoped { return &scoped{id, s, list} })
		defer relink(id, -1, func(list *scoped) *scoped { return list.without(id) })
	}
	outer := *s
	defer func() { *s = outer }()
	change(s)
	fn()
}

func relink(id uintptr, added int32, edit func(*scoped) *scoped) {
	scopes.Lock()
	defer scopes.Unlock()
	bucketOf(id).Store(edit(bucketOf(id).Load()))
	scopes.count.Add(added)
}

func (s *scoped) without(id uintptr) *scoped {
	if s.id == id {
		return s.next
	}
	return &scoped{s.id, s.scope, s.next.without(id)}
}

func internally(fn func()) { within(func(s *scope) { s.internal = true }, fn) }

// InStep runs a step of Scan. That is not called once for each element, so changing a tensor in it is an error.
func InStep(step func()) { within(func(s *scope) { s.inStep = true }, step) }

// Stepping reports whether the caller is inside a step of Scan.
func Stepping() bool { return currentScope().inStep }

func checkNotInStep(op string) {
	if Stepping() {
		panic(graph.Errorf(op, "a step of Scan may not change a tensor, such as a gradient or a batch norm's statistics; "+
			"carry it as a state, or write that loop with Go's for"))
	}
}
