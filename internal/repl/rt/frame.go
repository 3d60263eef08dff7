package rt

import (
	"go/token"
	"reflect"
	"sync/atomic"
	"unsafe"
)

// A Frame is one call of a [Function]. In memory it is followed by the function's registers, each in whole words:
// the parameters, the results, the free variables, and then all the others.
type Frame struct {
	Site int // of the call that is under way, as an index in the function's Sites
	zero uintptr

	fn   *Function
	g    *goroutine
	link *Frame // the caller, or while the frame is idle the next idle one
}

// The offsets of a word that is always 0, and of the first register.
const Zero, FirstRegister = unsafe.Offsetof(Frame{}.zero), unsafe.Sizeof(Frame{})

// At returns the register at an offset.
func At[T any](f *Frame, offset uintptr) *T { return (*T)(unsafe.Add(unsafe.Pointer(f), offset)) }

// A Register is a variable in a frame.
type Register struct {
	Offset uintptr
	*Storage
}

// In returns the address of r in a frame.
func (r Register) In(f *Frame) unsafe.Pointer { return unsafe.Add(unsafe.Pointer(f), r.Offset) }

// Room returns the bytes that the register of a value takes. One of no size has a word too, so that its address lies inside the frame.
func Room(size uintptr) uintptr { return max(Word, (size+Word-1)&^(Word-1)) }

// A Function is code that package typed has built.
type Function struct {
	Entry           *Instr
	Calls, Wrapper  bool // it makes calls; it only passes one on, so its callee may recover for it
	Params, Results []Register
	Free            uintptr          // the offset of the first free variable
	Sites           []token.Position // the first is not valid
	Layout          reflect.Type     // of a frame, as the collector sees it
	Constants       []Step           // fill the registers that never change
	Pointers        []uintptr        // the offsets of the pointers in the other registers

	Recovers uintptr // if the function calls recover: the offset of the *Defers that has called it, if one has
	Deferred uintptr // if it defers calls: the offset of its *Defers
	Exit     *Instr  // then, what loads its results once those have run

	list uint32 // which of a goroutine's lists has its idle frames
}

var functions atomic.Uint32

// NewFunction returns a Function without code.
func NewFunction() *Function {
	return &Function{Sites: make([]token.Position, 1), list: functions.Add(1)}
}

func (f *Frame) site() *token.Position { return &f.fn.Sites[f.Site] }

// Push returns the frame for a call of c. The caller sets its parameters, runs it, takes its results and pops it.
func (f *Frame) Push(c *Closure) *Frame { return f.g.push(c) }

// PushMethod is Push for a method of b. It sets the receiver, and also returns the bytes that this takes.
func (f *Frame) PushMethod(b Box, name string) (callee *Frame, receiver uintptr) {
	callee = f.g.pushMethod(b, name)
	return callee, Room(callee.fn.Params[0].Size)
}

// Pop ends the call whose frame f is.
func (f *Frame) Pop() {
	g, fn := f.g, f.fn
	for _, offset := range fn.Pointers {
		*At[unsafe.Pointer](f, offset) = nil
	}
	g.top, f.link, g.idle[fn.list%idleLists] = f.link, g.idle[fn.list%idleLists], f
}

// Run runs the function.
func (f *Frame) Run() {
	fn := f.fn
	if fn.Calls && (f.g.offered != nil || f.g.task.stopped.Load()) || fn.Recovers != 0 {
		f.enter()
	}
	if fn.Deferred != 0 {
		f.runWithDefers()
		f.run(fn.Exit)
	} else {
		f.run(fn.Entry)
	}
}

func (f *Frame) runWithDefers() {
	defers := new(Defers)
	*At[*Defers](f, f.fn.Deferred) = defers
	defers.Protect(func() {
		returned := false
		defer func() {
			if !returned {
				f.g.unwind(f)
				f.g.blame(*f.site())
			}
			f.Site = 0 // its deferred calls note their own
		}()
		f.run(f.fn.Entry)
		returned = true
	})
}

// Poll ends the goroutine if its task was stopped.
func (f *Frame) Poll() { f.g.poll() }

func (f *Frame) enter() {
	if f.fn.Recovers != 0 {
		*At[*Defers](f, f.fn.Recovers) = f.g.offered
	}
	if !f.fn.Wrapper {
		f.g.offered = nil
	}
	if f.fn.Calls {
		f.Poll()
	}
}

// Returned follows a call of compiled code.
func (f *Frame) Returned(polls bool) { f.g.returned(polls) }
