package enginetest

import (
	"iter"
	"runtime"
	"sync"
	"testing"

	"github.com/tinyrepl/tinyrepl/tensor"
	"golang.org/x/sync/errgroup"
)

// Together calls fn on n goroutines, and waits for them.
func Together(n int, fn func(i int)) {
	var group sync.WaitGroup
	for i := range n {
		group.Go(func() { fn(i) })
	}
	group.Wait()
}

// A Runner runs a job on another goroutine, and waits for it.
type Runner func(job func())

// Fresh has the ways to run a job on a goroutine that is started for it.
var Fresh = map[string]Runner{
	"errgroup": func(job func()) {
		var group errgroup.Group
		group.Go(func() error { return tensor.Try(job) })
		if err := group.Wait(); err != nil {
			panic(err)
		}
	},
	"grandchild": func(job func()) { Together(1, func(int) { Together(1, func(int) { job() }) }) },
	"pull": func(job func()) {
		next, stop := iter.Pull(func(func(int) bool) { job() })
		defer stop()
		next()
	},
}

// Lasting has the ways to start a goroutine that runs jobs until the test ends.
var Lasting = map[string]func(*testing.T) Runner{
	"pool": func(t *testing.T) Runner {
		jobs, done := make(chan func()), make(chan struct{})
		t.Cleanup(func() { close(jobs) })
		go func() {
			for job := range jobs {
				job()
				done <- struct{}{}
			}
		}()
		return func(job func()) { jobs <- job; <-done }
	},
	"pull": func(t *testing.T) Runner {
		var job func()
		next, stop := iter.Pull(func(yield func(int) bool) {
			for job(); yield(0); {
				job()
			}
		})
		t.Cleanup(stop)
		return func(j func()) { job = j; next() }
	},
}

// Each runs a test for each of the ways, where goroutines inherit scopes.
func Each[T any](t *testing.T, ways map[string]T, test func(*testing.T, T)) {
	if runtime.GOARCH != "amd64" && runtime.GOARCH != "arm64" {
		t.Skip("goroutines inherit nothing on " + runtime.GOARCH)
	}
	for name, way := range ways {
		t.Run(name, func(t *testing.T) { test(t, way) })
	}
}
