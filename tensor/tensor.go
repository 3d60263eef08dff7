package tensor

import (
	"weak"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
)

// A Tensor is a handle on an n-dimensional array. Only [Tensor.Assign], [Tensor.Convert], the updates and the methods named Set
// change a handle, and they change no other. Tensors are safe for concurrent use.
// Hold one by pointer, as the constructors return it: the zero Tensor has no value.
type Tensor opaque

// opaque lets the module's other packages convert between a *Tensor and the engine's handle, which has
// no exported field, while users get none of its methods.
type opaque = handle.Var

// An Error is what misuse of tensors, or a failure to compute them, panics with. It has no fields, and a *Error has two methods:
//
//	Error() string // starts with the name of the op
//	Unwrap() error // the cause, for errors.Is and errors.As
type Error = failure

// The type lies below this package, since the engine panics with it too.
type failure = graph.Error

// Errorf returns the error for an op or a layer of your own to panic with. The format may hold %w.
func Errorf(op, format string, args ...any) *Error { return graph.Errorf(op, format, args...) }

// Try runs fn, and returns the [*Error] with which it panics, if it does.
func Try(fn func()) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case *Error:
			err = r
		default:
			panic(r)
		}
	}()
	fn()
	return nil
}

func wrap(n *graph.Node) *Tensor { return (*Tensor)(handle.New(n)) }

// kept wraps a node that is computed only once, however often it is used.
func kept(n *graph.Node) *Tensor {
	n.Set(graph.Keep)
	return wrap(n)
}

func (t *Tensor) handle() *handle.Var { return (*handle.Var)(t) }

func appendHandles(vars []*handle.Var, ts []*Tensor) []*handle.Var {
	for _, t := range ts {
		vars = append(vars, t.handle())
	}
	return vars
}

// node returns the value of t for op to build on.
func (t *Tensor) node(op string) *graph.Node {
	if t == nil {
		panic(graph.Errorf(op, "a tensor is nil"))
	}
	x := t.handle().Load()
	handle.NoteOperand(x)
	return autocast(op, x)
}

func (t *Tensor) peek() *graph.Node { return t.handle().Peek() }

func nodes(op string, ts []*Tensor) []*graph.Node {
	ns := make([]*graph.Node, len(ts))
	for i, t := range ts {
		ns[i] = t.node(op)
	}
	return ns
}

func wrapAll(ns []*graph.Node) []*Tensor {
	ts := make([]*Tensor, len(ns))
	for i, n := range ns {
		ts[i] = wrap(n)
	}
	return ts
}

// A Shape is the size of each axis. Convert an []int to one to count or print it.
type Shape []int

// Size returns the number of elements.
func (s Shape) Size() int { return graph.Count(s) }

// String formats s as errors do: (), (3,) or (2, 3).
func (s Shape) String() string { return graph.Tuple(s) }

// Shape returns the size of each axis, in a new slice.
func (t *Tensor) Shape() []int {
	x := t.peek()
	handle.NoteSizes(x, 0, x.Shape...)
	return append([]int{}, x.Shape...)
}

// Dim returns the size of one axis.
func (t *Tensor) Dim(axis int) int {
	x := t.peek()
	size := x.Shape[axisOf("Dim", x.Shape, axis)]
	handle.NoteSizes(x, axis, size)
	return size
}

// Rank returns the number of axes.
func (t *Tensor) Rank() int {
	x := t.peek()
	handle.NoteSizes(x, 0, len(x.Shape))
	return len(x.Shape)
}

// Size returns the number of elements.
func (t *Tensor) Size() int {
	x := t.peek()
	size := x.Size()
	handle.NoteSizes(x, 0, size)
	return size
}

// DType returns the type of the elements.
func (t *Tensor) DType() DType { return DType(t.peek().DType) }

// Device returns the name of the device that holds t, or of the group: "cuda,cuda:1".
func (t *Tensor) Device() string { return t.peek().Device }

// SetDefaultDevice says where new tensors go: "cpu", "cuda:1".
//
// If neither this nor TINY_DEVICE names a device, each GPU is tested until one agrees with the CPU and is faster at a layer of
// 1024 by 1024. The verdict is cached for that model of GPU, driver, compiler and build. A GPU that cannot be opened is tried
// again by the next program, one that crashes it is tried once more, and one that takes over two minutes is not. "tinyrepl
// devices --check" resets the verdict of a GPU that passes it, and bars one that fails until it passes or has a new driver. A
// CPU that emulates a GPU is never chosen.
func SetDefaultDevice(name string) error { return device.SetDefault(name) }

// DefaultDevice returns the name of the device where new tensors go. See [SetDefaultDevice].
func DefaultDevice() string { return device.Default() }

// To returns t on the device with a name: "cpu", "cuda:1". A constructor that is not yet realized is made there
// instead of copied. Gradients flow back through the copy. For several devices, see [Tensor.Shard].
func (t *Tensor) To(name string) *Tensor {
	name, x := device.MustOpen("To", name), t.node("To")
	return placed(x, x.To(name))
}

// Realize computes and stores the tensors, together, and waits until that is done.
func Realize(ts ...*Tensor) { handle.Realize(nodes("Realize", ts)...) }

// Realize computes and stores t, and returns it.
func (t *Tensor) Realize() *Tensor {
	Realize(t)
	return t
}

// IsRealized reports whether the elements of t are stored.
func (t *Tensor) IsRealized() bool { return t.peek().Detach().Storage() != nil }

// Retain has t stored by whichever plan first computes it on the way to something else, and returns t.
// Reading it afterwards then costs nothing, where otherwise it would be computed again.
func (t *Tensor) Retain() *Tensor {
	t.node("Retain").Set(graph.KeepAlong)
	return t
}

// A Version stands for the value that a tensor had at some time, and holds none of its memory. It can only be compared.
type Version struct{ node weak.Pointer[graph.Node] }

// Version returns the version of t, by which a cache can tell that t has been given another value since.
func (t *Tensor) Version() Version { return Version{weak.Make(t.handle().Identity())} }

// Assign makes t hold value, and returns t. The value is broadcast, cast and moved to fit.
// No other tensor changes: not a view of t, nor an expression written before.
//
// t.Assign(t.Put(row, i)) costs what the row does, however large t is. What still needs the old value then gets a copy.
//
// No gradient passes through Assign. If t is a parameter, frozen or not, this sets it, as under [NoGrad].
// If t is any other tensor and value has history, differentiating t is an error until the parameters in that history are updated.
func (t *Tensor) Assign(value *Tensor) *Tensor {
	like, source := t.peek(), value.node("Assign")
	t.handle().Assign(expand("Assign", source.Detach().Cast(like.DType).To(like.Device), like.Shape), source)
	return t
}
