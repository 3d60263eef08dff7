package graph

import (
	"fmt"
	"slices"
	"sync"
	"unsafe"
)

// A Routine is Go code that a plan runs between its kernels, on the host, whatever the device. It is for algorithms that
// no nest can say, such as a factorisation with pivots. It has no gradient: its caller gives it one with [Node.Custom].
type Routine struct {
	// Run fills all of the result for one item of a batch. It may neither change nor keep the operands, and may be called from several goroutines at once.
	Run func(result Array, operands []Array, params []int) error
	// Fails says that Run may return an error. A plan then runs it before it overwrites anything.
	Fails bool
	// Cheap says that Run takes little longer than a copy. The result of any other is stored, since it may hold several that are read one by one.
	Cheap bool
}

// An Array is row-major elements in the host's memory.
type Array struct {
	DType DType
	Shape []int
	Bytes []byte
}

// Elements returns the memory of an array, whose type must be T.
func Elements[T any](a Array) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(a.Bytes))), Count(a.Shape))
}

// A Call is a routine, with the name of the op that its errors start with.
type Call struct {
	*Routine
	Name string
}

// calls lists each distinct Call. The Bits of a Host node is a place in it.
var calls struct {
	sync.Mutex
	all []Call
}

// Of returns the Host node that runs the routine on some sources. Those all start with the same number of batch axes,
// which broadcast, and shape is that of the result for one item.
func (c Call) Of(dtype DType, shape []int, batchAxes int, params []int, src ...*Node) *Node {
	calls.Lock()
	number := slices.Index(calls.all, c)
	if number < 0 {
		number, calls.all = len(calls.all), append(calls.all, c)
	}
	calls.Unlock()
	batch, detached := slices.Repeat([]int{1}, batchAxes), make([]*Node, len(src))
	for i, s := range src {
		for axis, length := range s.Shape[:batchAxes] {
			if length != 1 {
				batch[axis] = length
			}
		}
		detached[i] = s.Detach()
	}
	ints := append([]int{batchAxes}, params...)
	n := (&Node{Op: Host, DType: dtype, Shape: append(batch, shape...), Device: src[0].Device, Ints: ints, Bits: uint64(number)}).build(detached...)
	if !c.Cheap {
		n.Set(KeepAlong)
	}
	return n
}

// Call returns what a Host node runs.
func (n *Node) Call() Call {
	calls.Lock()
	defer calls.Unlock()
	return calls.all[n.Bits]
}

// HostOf returns what the Host node n does, for sources that have the same number of further leading axes, perhaps of size 1.
func (n *Node) HostOf(more int, src []*Node) *Node {
	return n.Call().Of(n.DType, n.Shape[n.Ints[0]:], n.Ints[0]+more, n.Ints[1:], src...)
}

// Batch runs the routine for each item of whole arrays, given the Ints of a Host node. It panics with the error of the first item that has one.
// share must call do, perhaps from several goroutines, for runs that cover the items. work guesses at the instructions for them all.
func (c Call) Batch(result Array, operands []Array, ints []int, share func(items, work int, do func(first, end int))) {
	batch, bytes := result.Shape[:ints[0]], len(result.Bytes)
	for _, a := range operands {
		bytes += len(a.Bytes)
	}
	var failure struct {
		sync.Mutex
		item  int
		cause any
	}
	share(Count(batch), 4*bytes, func(i, end int) {
		defer func() {
			if cause := recover(); cause != nil {
				failure.Lock()
				defer failure.Unlock()
				if failure.cause == nil || i < failure.item {
					failure.item, failure.cause = i, cause
				}
			}
		}()
		for items := make([]Array, len(operands)); i < end; i++ {
			for j, a := range operands {
				items[j] = a.item(batch, i)
			}
			if err := c.Run(result.item(batch, i), items, ints[1:]); err != nil {
				panic(Errorf(c.Name, "%s%w", inBatch(batch, i), err))
			}
		}
	})
	if failure.cause != nil {
		panic(failure.cause)
	}
}

// item returns item i of a batch, to which the leading axes of a broadcast.
func (a Array) item(batch []int, i int) Array {
	shape := a.Shape[len(batch):]
	bytes, at, stride := Count(shape)*a.DType.Size(), 0, 1
	for axis, length := range slices.Backward(batch) {
		at, stride, i = at+i%length%a.Shape[axis]*stride, stride*a.Shape[axis], i/length
	}
	return Array{a.DType, shape, a.Bytes[at*bytes:][:bytes:bytes]}
}

// inBatch names an item for an error, unless it is the only one.
func inBatch(batch []int, i int) string {
	if Count(batch) == 1 {
		return ""
	}
	at := make([]int, len(batch))
	for axis, length := range slices.Backward(batch) {
		at[axis], i = i%length, i/length
	}
	return fmt.Sprintf("at %v of the batch, ", at)
}
