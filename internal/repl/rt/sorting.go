package rt

import (
	"container/heap"
	"sort"
)

// Sorting calls the script back a great many times for very little each. So these stand-ins enter its functions once,
// and run the same frames again and again.

// A pair is the frame of a function that takes two indices. It is on the stack only while it runs.
type pair struct {
	*Frame
	i, j, result uintptr
	method       *Method // nil for a function
	receiver     any
	polls        bool // a sort may be stopped, but a heap must stay one
}

func newPair(f *Frame) pair {
	f.g.top = f.link
	params := f.fn.Params[len(f.fn.Params)-2:]
	return pair{Frame: f, i: params[0].Offset, j: params[1].Offset, result: params[1].Offset + Word, polls: true}
}

func (p *pair) call(i, j int) {
	*At[int](p.Frame, p.i), *At[int](p.Frame, p.j) = i, j
	if p.method != nil {
		p.method.setReceiver(p.Frame, p.receiver)
	}
	p.g.top = p.Frame
	p.Run()
	p.g.top = p.link
}

func (p *pair) less(i, j int) bool {
	if p.polls {
		p.Poll()
	}
	p.call(i, j)
	return *At[bool](p.Frame, p.result)
}

func sortingSlice(sorter func(any, func(i, j int) bool)) func(any, func(i, j int) bool) {
	return func(x any, less func(i, j int) bool) {
		if less == nil || ClosureOf(split(less).data) == nil {
			sorter(x, less)
			return
		}
		p := newPair(ClosureOf(split(less).data).enter())
		p.during(func() { sorter(x, p.less) })
		p.Pop()
	}
}

// An entered is a heap.Interface or a sort.Interface whose Less and Swap have their frames.
type entered struct {
	sort.Interface
	less, swap pair
}

func (e *entered) Less(i, j int) bool { return e.less.less(i, j) }
func (e *entered) Swap(i, j int)      { e.swap.call(i, j) }
func (e *entered) Push(x any)         { e.Interface.(heap.Interface).Push(x) }
func (e *entered) Pop() any           { return e.Interface.(heap.Interface).Pop() }

// sorting calls use with data, or with an entered in its place.
func sorting[I sort.Interface](data I, use func(I)) {
	b, boxed := AsBox(data)
	if !boxed {
		use(data)
		return
	}
	enter := func(name string) pair {
		m := b.Type.methodSet().find(name).on(b.IValue)
		p := newPair(m.Func.enter())
		p.method, p.receiver = m, b.IValue
		return p
	}
	e := &entered{data, enter("Less"), enter("Swap")}
	_, isHeap := any(use).(func(heap.Interface))
	e.less.polls = !isHeap
	e.less.during(func() { use(any(e).(I)) })
	e.swap.Pop()
	e.less.Pop()
}

func sortData(data sort.Interface)   { sorting(data, sort.Sort) }
func sortStable(data sort.Interface) { sorting(data, sort.Stable) }

func heapPush(h heap.Interface, x any) { sorting(h, func(h heap.Interface) { heap.Push(h, x) }) }

func heapPop(h heap.Interface) (x any) {
	sorting(h, func(h heap.Interface) { x = heap.Pop(h) })
	return x
}

func heapFix(h heap.Interface, i int) { sorting(h, func(h heap.Interface) { heap.Fix(h, i) }) }
