package rt

import (
	"go/token"
	"reflect"
	"sync"
	"sync/atomic"
	"unsafe"
)

// A Frame is one call of a [Function]. In memory it is followed by the function's registers, each in whole words:
// the parameters, the results, the free variables, and then all the others.
type Frame struct {
	Site int // of the call that is under way, as an index in the function's Sites

	fn     *Function
	thread *thread
	link   *Frame // the caller, or while the frame is idle the next idle one
}

// FirstRegister is the offset of a frame's first register.
const FirstRegister = unsafe.Sizeof(Frame{})

// At returns the register at an offset.
func At[T any](f *Frame, offset uintptr) *T { return (*T)(unsafe.Add(unsafe.Pointer(f), offset)) }

// A Register is a variable in a frame.
type Register struct {
	Offset uintptr
	*Storage
}

// In returns the address of r in a frame.
func (r Register) In(f *Frame) unsafe.Pointer { return unsafe.Add(unsafe.Pointer(f), r.Offset) }

// A Step does the work of one instruction.
type Step = func(*Frame)

// A Block is a run of steps. After them comes Then, unless there is a Test and it fails. A nil block is the return.
type Block struct {
	Steps      []Step
	Test       func(*Frame) bool
	Then, Else *Block
}

// A Function is code that package typed has built.
type Function struct {
	Entry           *Block
	Params, Results []Register
	Free            uintptr          // the offset of the first free variable
	Sites           []token.Position // the first is not valid
	Layout          reflect.Type     // of a frame, as the collector sees it
	Constants       []Step           // fill the registers that never change
	Pointers        []uintptr        // the offsets of the pointers in the other registers

	Exit   *Block  // if the function defers calls: what loads its results once those have run
	Defers uintptr // then, the offset of its *Defers

	list    int       // which of a thread's lists has its idle frames
	threads sync.Pool // for the calls that come from outside
}

var functions atomic.Uint32

// NewFunction returns a Function without code.
func NewFunction() *Function {
	return &Function{Sites: make([]token.Position, 1), list: int(functions.Add(1) % idleLists)}
}

const (
	idleLists = 64
	// maxFrameBytes bounds the frames of a thread, as Go bounds a stack.
	maxFrameBytes = 1 << 30
	// checkBytes is how much a thread may allocate between two looks at its depth.
	checkBytes = 1 << 20
)

// A thread is the stack of frames of one call from outside: from compiled code, from yaegi or from a go statement.
// It keeps the frames of finished calls, so that a call allocates only where the stack is deeper than before.
type thread struct {
	g         *goroutine
	top       *Frame
	idle      [idleLists]*Frame
	allocated uintptr
}

// push starts a call. The frame's registers have no pointers, but are not zero.
func (t *thread) push(c *Closure) *Frame {
	fn := c.fn.Load()
	f := t.idle[fn.list%idleLists]
	if f == nil || f.fn != fn {
		f = t.newFrame(fn)
	}
	t.idle[fn.list%idleLists], f.link, t.top = f.link, t.top, f
	for i, variable := range c.free {
		*At[unsafe.Pointer](f, fn.Free+uintptr(i)*Word) = variable
	}
	return f
}

func (t *thread) newFrame(fn *Function) *Frame {
	before := t.allocated
	if t.allocated += fn.Layout.Size(); t.allocated/checkBytes != before/checkBytes && (t.depthInBytes() > maxFrameBytes || tooDeep()) {
		t.overflow()
	}
	f := (*Frame)(reflect.New(fn.Layout).UnsafePointer())
	f.fn, f.thread = fn, t
	for _, step := range fn.Constants {
		step(f)
	}
	return f
}

func (t *thread) depthInBytes() (bytes uintptr) {
	for f := t.top; f != nil; f = f.link {
		bytes += f.fn.Layout.Size()
	}
	return bytes
}

func (t *thread) overflow() {
	p := &PanicError{text: "stack overflow: the recursion is too deep"}
	if t.top != nil && t.top.site().IsValid() {
		p.Sites = []token.Position{*t.top.site()}
	}
	t.g.die(p)
}

func (f *Frame) site() *token.Position { return &f.fn.Sites[f.Site] }

// Push returns the frame for a call of c. The caller sets its parameters, runs it, takes its results and pops it.
func (f *Frame) Push(c *Closure) *Frame { return f.thread.push(c) }

// Receiver returns the first parameter.
func (f *Frame) Receiver() Register { return f.fn.Params[0] }

// Pop ends the call whose frame f is.
func (f *Frame) Pop() {
	t, fn := f.thread, f.fn
	for _, offset := range fn.Pointers {
		*At[unsafe.Pointer](f, offset) = nil
	}
	t.top, f.link, t.idle[fn.list%idleLists] = f.link, t.idle[fn.list%idleLists], f
}

// Run runs the function.
func (f *Frame) Run() {
	if f.fn.Exit == nil {
		f.run(f.fn.Entry)
	} else {
		f.runWithDefers()
	}
}

func (f *Frame) run(b *Block) {
	for b != nil {
		for _, step := range b.Steps {
			step(f)
		}
		if b.Test == nil || b.Test(f) {
			b = b.Then
		} else {
			b = b.Else
		}
	}
}

func (f *Frame) runWithDefers() {
	defers := new(Defers)
	*At[*Defers](f, f.fn.Defers) = defers
	defers.Protect(func() { f.tracing(func() { f.run(f.fn.Entry) }) })
	f.run(f.fn.Exit)
}

// tracing calls run. If that panics, it notes the sites of the frames from the top down to f, and drops those above f.
func (f *Frame) tracing(run func()) {
	t, returned := f.thread, false
	defer func() {
		if returned {
			return
		}
		for ; t.top != f; t.top = t.top.link {
			t.g.blame(*t.top.site())
		}
		t.g.blame(*f.site())
		f.Site = 0
	}()
	run()
	returned = true
}

// Poll ends the goroutine if its task was stopped.
func (f *Frame) Poll() { f.thread.g.poll() }

// Enter is what a function that makes calls does first. Unless it is a wrapper, those that it calls cannot recover for it.
func (f *Frame) Enter(wrapper bool) {
	g := f.thread.g
	if g.offered.Load() != nil && !wrapper {
		g.offered.Store(nil)
	}
	g.poll()
}

// Claim returns the stack of deferred calls that has just called the function, or nil. One that calls recover calls Claim first.
func (f *Frame) Claim() *Defers { return f.thread.g.offered.Swap(nil) }

// Returned follows a call of compiled code.
func (f *Frame) Returned(polls bool) { f.thread.g.returned(polls) }
