package rt

import (
	"context"
	"reflect"
	"sync"
)

// Defers is the stack of deferred calls of one call of a function.
type Defers struct {
	mu      sync.Mutex // the body of a range over a function may run on another goroutine
	calls   []deferred
	first   [1]deferred // room for calls
	pending *PanicError
}

type deferred struct {
	op         Op
	args       []reflect.Value
	mayRecover bool
}

// Defer is the defer statement. Its first argument is the *Defers, and op gets the others.
// mayRecover is false if op calls compiled code, whose callbacks are not the deferred function.
func Defer(op Op, mayRecover bool) Op {
	return func(args []reflect.Value) []reflect.Value {
		d := args[0].Interface().(*Defers)
		d.mu.Lock()
		if d.calls == nil {
			d.calls = d.first[:0]
		}
		d.calls = append(d.calls, deferred{op, args[1:], mayRecover})
		d.mu.Unlock()
		return nil
	}
}

// Protect calls body and then its deferred calls, which may recover its panic.
func (d *Defers) Protect(body func()) {
	defer func() {
		if len(d.calls) > 0 { // runtime.Goexit
			d.pending = nil
			d.run()
		}
	}()
	d.pending = current().catch(body)
	d.run()
}

// Finish makes the deferred calls that earlier runs have left. If ctx has ended, they get a moment only.
func (d *Defers) Finish(ctx, life context.Context) error {
	if ctx.Err() != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(life, grace/2)
		defer cancel()
	}
	return Run(ctx, life, func() { d.Protect(func() {}) })
}

// run makes the deferred calls, and then goes on with a panic that none of them recovered.
func (d *Defers) run() {
	g := current()
	for len(d.calls) > 0 && !g.dying {
		last := d.calls[len(d.calls)-1]
		d.calls = d.calls[:len(d.calls)-1]
		g.offered = nil
		if last.mayRecover {
			g.offered = d
		}
		if p := g.catch(func() { last.op(last.args) }); p != nil {
			d.pending = p
		}
		g.offered = nil
	}
	if p := d.pending; p != nil {
		d.pending = nil
		g.resume(p)
	}
}

// Recover is recover, in a function that d has called.
func (d *Defers) Recover() any {
	if d == nil || d.pending == nil {
		return nil
	}
	value := d.pending.Value
	d.pending = nil
	return value
}
