package rt

import (
	"go/token"
	"reflect"
	"runtime"
	"runtime/metrics"
	"unsafe"
)

const (
	idleLists = 64
	// maxFrameBytes bounds the frames of a goroutine, as Go bounds a stack.
	maxFrameBytes = 1 << 30
	// maxFrames bounds the compiled frames of a goroutine, well inside Go's 1 GB of stack.
	maxFrames = 500_000
	// checkBytes is how much a goroutine may allocate in frames between two looks at its depth.
	checkBytes = 1 << 20
)

// A stack has the frames of a goroutine. It keeps those of finished calls, so that a call seldom allocates unless it is deeper than before.
type stack struct {
	top       *Frame
	idle      [idleLists]*Frame
	allocated uintptr
}

// push starts a call. The frame's registers have no pointers, but are not zero.
func (g *goroutine) push(c *Closure) *Frame {
	fn := c.fn.Load()
	list := &g.idle[fn.list%idleLists]
	if *list == nil || (*list).fn != fn {
		list = g.find(fn, list)
	}
	f := *list
	*list, f.link, g.top = f.link, g.top, f
	for i, variable := range c.free {
		*At[unsafe.Pointer](f, fn.Free+uintptr(i)*Word) = variable
	}
	return f
}

// find returns the link to an idle frame of fn in a list that other functions share. If there is none near its head,
// a new one takes the place of the rest.
func (g *goroutine) find(fn *Function, list **Frame) **Frame {
	for depth := 0; *list != nil && depth < 8; depth, list = depth+1, &(*list).link {
		if (*list).fn == fn {
			return list
		}
	}
	*list = g.newFrame(fn)
	return list
}

func (g *goroutine) pushMethod(b Box, name string) *Frame {
	m := b.Type.methodSet().find(name).on(b.IValue)
	f := g.push(m.Func)
	m.setReceiver(f, b.IValue)
	return f
}

func (g *goroutine) newFrame(fn *Function) *Frame {
	before := g.allocated
	if g.allocated += fn.Layout.Size(); g.allocated/checkBytes != before/checkBytes && g.top != nil && g.tooDeep() {
		p := &PanicError{text: "stack overflow: the recursion is too deep"}
		for f := g.top; f != nil && p.Sites == nil; f = f.link {
			if f.site().IsValid() {
				p.Sites = []token.Position{*f.site()}
			}
		}
		g.die(p)
	}
	f := (*Frame)(reflect.New(fn.Layout).UnsafePointer())
	f.fn, f.g = fn, g
	for _, step := range fn.Constants {
		step(f)
	}
	return f
}

// tooDeep reports whether the goroutine is past either bound. Counting compiled frames is slow, so it
// waits until the stacks of all goroutines together are large.
func (s *stack) tooDeep() bool {
	var bytes uintptr
	for f := s.top; f != nil; f = f.link {
		bytes += f.fn.Layout.Size()
	}
	stacks := []metrics.Sample{{Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(stacks)
	return bytes > maxFrameBytes || stacks[0].Value.Uint64() >= 256<<20 && runtime.Callers(maxFrames, make([]uintptr, 1)) > 0
}

// unwind drops the frames above another, which a panic has ended, and notes their sites.
func (g *goroutine) unwind(to *Frame) {
	for ; g.top != to; g.top = g.top.link {
		g.blame(*g.top.site())
	}
}
