package rt

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"sort"
	"sync"
	"time"

	"github.com/tinyrepl/tinyrepl/internal/builtin"
)

// StandIn returns what interpreted code calls in place of the function with this full name.
// It returns nil and true for a function that cannot work there.
func StandIn(name string) (fn any, ok bool) {
	fn, ok = standIns[name]
	return fn, ok
}

var standIns = map[string]any{
	// These would end the process.
	"os.Exit":                 exit,
	"log.Fatal":               func(v ...any) { fatal(log.Default(), fmt.Sprint(v...)) },
	"log.Fatalf":              func(format string, v ...any) { fatal(log.Default(), fmt.Sprintf(format, v...)) },
	"log.Fatalln":             func(v ...any) { fatal(log.Default(), fmt.Sprintln(v...)) },
	"(*log.Logger).Fatal":     func(l *log.Logger, v ...any) { fatal(l, fmt.Sprint(v...)) },
	"(*log.Logger).Fatalf":    func(l *log.Logger, format string, v ...any) { fatal(l, fmt.Sprintf(format, v...)) },
	"(*log.Logger).Fatalln":   func(l *log.Logger, v ...any) { fatal(l, fmt.Sprintln(v...)) },
	"flag.Parse":              func() { _ = parseFlags(flag.CommandLine, os.Args[1:]) },
	"(*flag.FlagSet).Parse":   parseFlags,
	"(*sync.Mutex).Unlock":    func(m *sync.Mutex) { unlock(m, m.Unlock) },
	"(*sync.RWMutex).Unlock":  func(m *sync.RWMutex) { unlock(m, m.Unlock) },
	"(*sync.RWMutex).RUnlock": func(m *sync.RWMutex) { unlock(m, m.RUnlock) },

	// These wait, or start goroutines.
	"time.Sleep":             func(d time.Duration) { current().receive(time.After(d)) },
	"context.AfterFunc":      afterContext,
	"time.AfterFunc":         afterFunc,
	"(*sync.WaitGroup).Go":   goInGroup,
	"(*sync.WaitGroup).Wait": waitForGroup,

	// These call back often.
	"sort.Slice":          sortingSlice(sort.Slice),
	"sort.SliceStable":    sortingSlice(sort.SliceStable),
	"sort.Sort":           sortData,
	"sort.Stable":         sortStable,
	"container/heap.Push": heapPush,
	"container/heap.Pop":  heapPop,
	"container/heap.Fix":  heapFix,

	// These look at types.
	"errors.Is": errorsIs,
	"errors.As": errorsAs,

	// These would see the interpreter's frames and objects.
	"runtime.Caller":       nil,
	"runtime.Callers":      nil,
	"runtime.FuncForPC":    nil,
	"runtime.SetFinalizer": nil,
}

func init() { builtin.Exit = exit }

func exit(code int) { current().die(&ExitError{code}) }

func fatal(l *log.Logger, message string) {
	l.Print(message)
	exit(1)
}

func parseFlags(set *flag.FlagSet, args []string) error {
	if set.ErrorHandling() != flag.ExitOnError {
		return set.Parse(args)
	}
	set.Init(set.Name(), flag.ContinueOnError)
	defer set.Init(set.Name(), flag.ExitOnError)
	if err := set.Parse(args); errors.Is(err, flag.ErrHelp) {
		exit(0)
	} else if err != nil {
		exit(2)
	}
	return nil
}

func unlock(m interface {
	TryLock() bool
	Unlock()
}, release func()) {
	if m.TryLock() {
		m.Unlock()
		panic(runtimeError("sync: unlock of unlocked mutex"))
	}
	release()
}

func afterFunc(d time.Duration, fn func()) *time.Timer {
	t := current().task
	return time.AfterFunc(d, func() { t.run(fn) })
}

func afterContext(ctx context.Context, fn func()) (stop func() bool) {
	t := current().task
	return context.AfterFunc(ctx, func() { t.run(fn) })
}

func goInGroup(group *sync.WaitGroup, fn func()) {
	t := current().task
	group.Go(func() { t.run(fn) })
}

func waitForGroup(group *sync.WaitGroup) {
	g, done := current(), make(chan *PanicError, 1)
	go func() { done <- new(goroutine).catch(group.Wait) }()
	if p := g.receive(done).(*PanicError); p != nil {
		panic(p.Value)
	}
}
