package typed

import (
	"reflect"
	"sync"

	"github.com/tinyrepl/tinyrepl/internal/repl/rt"
)

// A Call is what all kinds of call have in common.
type Call struct {
	Results, Args []register
	Site          int
	Polls         bool // after compiled code
	Slow          step
}

// A transfer lists the words that go from one frame to another.
type transfer struct{ words, pointers []move }

type move struct{ to, from uintptr }

func (t *transfer) add(to, from uintptr, s *rt.Storage) {
	pointers := s.Pointers
	for offset := uintptr(0); offset < s.Size; offset += rt.Word {
		if len(pointers) > 0 && pointers[0] == offset {
			t.pointers, pointers = append(t.pointers, move{to + offset, from + offset}), pointers[1:]
		} else {
			t.words = append(t.words, move{to + offset, from + offset})
		}
	}
}

func (t *transfer) run(to, from *frame) {
	for _, m := range t.words {
		*rt.At[uintptr](to, m.to) = *rt.At[uintptr](from, m.from)
	}
	for _, m := range t.pointers {
		*rt.At[pointer](to, m.to) = *rt.At[pointer](from, m.from)
	}
}

// A passage leads into a function of the script and out again.
type passage struct {
	in, out transfer
	site    int
}

func (c Call) passage() *passage {
	p, offset := &passage{site: c.Site}, rt.FirstRegister
	for _, arg := range c.Args {
		p.in.add(offset, arg.Offset, arg.Storage)
		offset += rt.Room(arg.Size)
	}
	for _, result := range c.Results {
		p.out.add(result.Offset, offset, result.Storage)
		offset += rt.Room(result.Size)
	}
	return p
}

func (p *passage) call(f *frame, c *rt.Closure) {
	f.Site = p.site
	callee := f.Push(c)
	p.in.run(callee, f)
	callee.Run()
	p.out.run(f, callee)
	callee.Pop()
}

// Script calls a function of the script.
func (c Call) Script(callee *rt.Closure) step {
	p := c.passage()
	return func(f *frame) { p.call(f, callee) }
}

// Value calls the function that a register holds.
func (c Call) Value(b *Builder, fn register) step {
	p, compiled := c.passage(), c.direct(b)
	return func(f *frame) {
		if value := *rt.At[pointer](f, fn.Offset); value == nil {
			c.Slow(f)
		} else if callee := rt.ClosureOf(value); callee != nil {
			p.call(f, callee)
		} else {
			compiled(f, value)
		}
	}
}

// Invoke calls a method of the interface x. The receiver's type is not known yet, so Args leaves it out.
func (c Call) Invoke(b *Builder, x register, name string) step {
	p := c.passage()
	receiver := b.Register(pointerType)
	c.Args = append([]register{receiver}, c.Args...)
	compiled := c.direct(b)
	var methods sync.Map // of compiled pointer types, by their records
	return func(f *frame) {
		v := x.Borrow(x.In(f))
		if box, ok := rt.AsBox(v); ok {
			p.invoke(f, box, name)
			return
		}
		record, data := rt.Split(v)
		method, ok := methods.Load(record)
		if !ok {
			if v == nil || reflect.TypeOf(v).Kind() != reflect.Pointer {
				c.Slow(f)
				return
			}
			method, _ = methods.LoadOrStore(record, funcValue(rt.CompiledMethod(reflect.TypeOf(v), name)))
		}
		*rt.At[pointer](f, receiver.Offset) = data
		compiled(f, method.(pointer))
	}
}

// invoke is call with a receiver, after which the other registers lie further on.
func (p *passage) invoke(f *frame, receiver rt.Box, name string) {
	f.Site = p.site
	callee, taken := f.PushMethod(receiver, name)
	shifted := rt.At[frame](callee, taken)
	p.in.run(shifted, f)
	callee.Run()
	p.out.run(f, shifted)
	callee.Pop()
}

// MakeClosure is to = fn with the free variables that some registers point to.
func MakeClosure(to register, fn *rt.Closure, variables []register) step {
	asFunc := rt.FuncMaker(to.Type)
	return func(f *frame) {
		free := make([]pointer, len(variables))
		for i, r := range variables {
			free[i] = *rt.At[pointer](f, r.Offset)
		}
		*rt.At[pointer](f, to.Offset) = asFunc(fn.With(free))
	}
}
