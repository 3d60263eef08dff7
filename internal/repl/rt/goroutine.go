package rt

import (
	"context"
	"errors"
	"fmt"
	"go/token"
	"os"
	"reflect"
	"runtime"
	"sync/atomic"
	"time"

	local "github.com/tinyrepl/tinyrepl/internal/goroutine"
	"github.com/tinyrepl/tinyrepl/internal/profile"
)

// ErrInterrupted is the result of a run whose context ended.
var ErrInterrupted = errors.New("interrupted")

var errGoexit = errors.New("runtime.Goexit on the main goroutine is not supported")

// ExitError is the result of a run that called os.Exit.
type ExitError struct{ Code int }

func (e *ExitError) Error() string { return fmt.Sprintf("exit status %d", e.Code) }

// PanicError is the result of a run that panicked.
type PanicError struct {
	Value any
	Sites []token.Position // where it panicked, then the calls that led there
	text  string           // of Value, made inside the run, since that may call the script's methods
}

func (e *PanicError) Error() string { return "panic: " + e.text }

const (
	// grace is how long Run waits for stopped code that is inside a compiled function.
	grace = 700 * time.Millisecond
	// maxSites bounds the calls that a PanicError lists.
	maxSites = 8
)

// A task is one call of Run, with the goroutines that it starts.
type task struct {
	ctx      context.Context
	stop     context.CancelCauseFunc
	stopped  atomic.Bool
	returned atomic.Bool
	overdue  chan struct{} // closed when half of the grace after an interrupt is over
}

func newTask(parent context.Context) *task {
	t := &task{overdue: make(chan struct{})}
	t.ctx, t.stop = context.WithCancelCause(parent)
	context.AfterFunc(t.ctx, func() { t.stopped.Store(true) })
	return t
}

// fail ends the task. Once Run has returned there is nobody to tell, so it prints the error.
func (t *task) fail(err error) {
	if t.returned.Load() {
		if p, ok := errors.AsType[*PanicError](err); ok && len(p.Sites) > 0 {
			err = fmt.Errorf("%s: %w", p.Sites[0], err)
		}
		fmt.Fprintln(os.Stderr, "a goroutine ended:", err)
		return
	}
	t.stop(err)
}

// goroutine is the state of a goroutine that runs interpreted code.
type goroutine struct {
	id   uintptr
	task *task
	stack
	sites   []token.Position // of the panic in flight
	calling *token.Position  // the innermost call of an Op
	offered *Defers          // to the deferred function that is about to start
	leaving atomic.Bool      // it was stopped, and runs its deferred calls
	dying   bool             // it ends without its deferred calls
}

// states holds each goroutine's state. A goroutine that compiled code starts inherits it, and so joins its task.
var states local.Key[goroutine]

func (t *task) adopt() *goroutine {
	g := &goroutine{id: local.ID(), task: t}
	states.Bind(g).Install()
	return g
}

func current() *goroutine {
	if g := states.Get(); g != nil && g.id == local.ID() {
		return g
	} else if g != nil {
		return g.task.adopt()
	}
	t := newTask(context.Background())
	t.returned.Store(true)
	return t.adopt()
}

// run runs fn as a goroutine of t on the calling goroutine.
func (t *task) run(fn func()) {
	g := t.adopt()
	if p := g.catch(fn); p != nil {
		if g.catch(func() { p.text = fmt.Sprint(p.Value) }) != nil {
			p.text = "a value of the type " + typeName(p.Value) + " that cannot be printed"
		}
		t.fail(p)
	}
}

// Run runs interpreted code on a new goroutine. It stops that goroutine and those that it starts
// when ctx ends, or when one of them panics or exits. Goroutines that outlive the call run on
// until life ends.
func Run(ctx, life context.Context, fn func()) error {
	t := newTask(life)
	defer t.returned.Store(true)
	defer context.AfterFunc(ctx, func() {
		t.stop(ErrInterrupted)
		time.AfterFunc(grace/2, func() { close(t.overdue) })
	})()
	done := make(chan struct{})
	go func() {
		defer close(done)
		returned := false
		defer func() {
			if !returned {
				t.stop(errGoexit) // unless it was stopped already
			}
		}()
		t.run(fn)
		returned = true
	}()
	select {
	case <-done:
	case <-t.ctx.Done():
		select {
		case <-done:
		case <-time.After(grace):
		}
	}
	return context.Cause(t.ctx)
}

// Go is the go statement.
func Go(op Op) Op {
	return func(args []reflect.Value) []reflect.Value {
		go current().task.run(func() { op(args) })
		return nil
	}
}

// Poll ends the calling goroutine if its task was stopped. Goexit does the unwinding, since unlike a panic it cannot be recovered.
func Poll() { current().poll() }

func (g *goroutine) poll() {
	if g.task.stopped.Load() {
		g.leave()
	}
}

func (g *goroutine) leave() {
	if !errors.Is(context.Cause(g.task.ctx), ErrInterrupted) {
		g.dying = true
	} else if g.leaving.Swap(true) {
		return
	} else {
		time.AfterFunc(grace/2, func() { g.leaving.Store(false) }) // a deferred call may loop too
	}
	runtime.Goexit()
}

// die ends the task and the calling goroutine, as a fatal error ends a program.
func (g *goroutine) die(err error) {
	g.task.fail(err)
	g.dying = true
	runtime.Goexit()
}

// Refuse returns the Op that stands for code that cannot be run faithfully.
func Refuse(message string) Op {
	return func([]reflect.Value) []reflect.Value {
		refuse(errors.New(message))
		return nil
	}
}

// refuse ends the task for an operation that is not supported.
func refuse(err error) {
	g := current()
	if err = fmt.Errorf("%w in the interpreter: build the program with `go run`", err); g.calling != nil {
		err = fmt.Errorf("%s: %w", g.calling, err)
	}
	g.die(err)
}

// resume goes on with a panic that was caught.
func (g *goroutine) resume(p *PanicError) {
	g.sites = p.Sites
	panic(p.Value)
}

// Locate returns op such that a panic in it is reported at site. If polls is set, it polls afterwards.
func Locate(site token.Position, op Op, polls bool) Op {
	return func(args []reflect.Value) []reflect.Value {
		g, returned := current(), false
		outer := g.calling
		if site.IsValid() {
			g.calling = &site
		}
		defer func() {
			if g.calling = outer; !returned {
				g.blame(site)
			}
		}()
		results := op(args)
		returned = true
		g.returned(polls)
		return results
	}
}

func (g *goroutine) returned(polls bool) {
	if g.sites != nil { // compiled code recovered
		g.sites = nil
	}
	if polls {
		g.poll()
	}
}

func init() {
	profile.Interpreted = func() *token.Position { return current().calling }
	local.Interrupted = func() <-chan struct{} {
		if g := states.Get(); g != nil && !g.task.returned.Load() { // a library's goroutine may outlive the cell that started it
			return g.task.overdue
		}
		return nil
	}
}

func (g *goroutine) blame(site token.Position) {
	if site.IsValid() && len(g.sites) < maxSites {
		g.sites = append(g.sites, site)
	}
}

// catch calls fn and returns its panic, if any.
func (g *goroutine) catch(fn func()) (p *PanicError) {
	defer func() {
		if value := recover(); value != nil {
			p, g.sites = &PanicError{Value: value, Sites: g.sites}, nil
		}
	}()
	fn()
	return nil
}
