package tensor

import (
	"encoding/binary"
	"math"
	"reflect"
	"unsafe"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
)

// New copies a Go number or bool, or slices or arrays of them, nested or flat. Floats become Float32
// and int becomes Int64; sized integers keep their type. A shape, which may hold one -1, rearranges the elements.
func New(data any, shape ...int) *Tensor {
	l := readLiteral("New", data)
	return l.tensor(l.dtype, shape)
}

// NewAs is [New] with the type given. A number that is out of an integer type's range is an error.
func NewAs(dtype DType, data any, shape ...int) *Tensor {
	return readLiteral("NewAs", data).tensor(dtype.checked("NewAs"), shape)
}

// A literal is Go data, taken apart.
type literal struct {
	op     string
	shape  []int
	ranked bool // shape has all its axes
	dtype  graph.DType
	runs   []run
}

// A run is elements that lie side by side in the caller's memory.
type run struct {
	dtype graph.DType
	data  []byte
}

func readLiteral(op string, data any) *literal {
	l := &literal{op: op, dtype: graph.Float32}
	l.read(reflect.ValueOf(data), 0)
	return l
}

// elementType returns the type that stores its values as Go stores those of t.
func elementType(t reflect.Type) (graph.DType, bool) {
	switch t.Kind() {
	case reflect.Bool:
		return graph.Bool, true
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		return signed(int(t.Size())), true
	case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64:
		return unsigned(int(t.Size())), true
	case reflect.Float32:
		return graph.Float32, true
	case reflect.Float64:
		return graph.Float64, true
	}
	return 0, false
}

// maxNesting stops a slice that holds itself.
const maxNesting = 64

func (l *literal) read(v reflect.Value, depth int) {
	if v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	if !v.IsValid() {
		panic(graph.Errorf(l.op, "needs numbers or bools, not nil"))
	}
	if v.Kind() != reflect.Slice && v.Kind() != reflect.Array {
		cell := reflect.New(v.Type())
		cell.Elem().Set(v)
		l.add(v.Type(), cell.UnsafePointer(), 1, depth)
		return
	}
	l.measure(v.Len(), depth)
	switch elem := v.Type().Elem(); {
	case v.Len() == 0:
		l.readEmpty(elem, depth+1)
	case v.Kind() == reflect.Slice && elem.Kind() != reflect.Interface && !isList(elem):
		l.add(elem, v.UnsafePointer(), v.Len(), depth+1)
	default:
		for i := range v.Len() {
			l.read(v.Index(i), depth+1)
		}
	}
}

func isList(t reflect.Type) bool { return t.Kind() == reflect.Slice || t.Kind() == reflect.Array }

// readEmpty takes the remaining axes and the element type of an empty list from its Go type.
func (l *literal) readEmpty(elem reflect.Type, depth int) {
	for ; isList(elem); elem, depth = elem.Elem(), depth+1 {
		size := 0
		if elem.Kind() == reflect.Array {
			size = elem.Len()
		}
		l.measure(size, depth)
	}
	if elem.Kind() != reflect.Interface {
		l.add(elem, nil, 0, depth)
	}
}

// measure notes the size of a list that is nested depth deep.
func (l *literal) measure(size, depth int) {
	switch {
	case depth == maxNesting:
		panic(graph.Errorf(l.op, "slices are nested more than %d deep", maxNesting))
	case depth < len(l.shape) && l.shape[depth] != size:
		panic(graph.Errorf(l.op, "ragged slices: axis %d has %d elements in one place and %d in another", depth, l.shape[depth], size))
	case depth == len(l.shape) && l.ranked:
		panic(l.uneven())
	case depth == len(l.shape):
		l.shape = append(l.shape, size)
	}
}

func (l *literal) uneven() *Error {
	return graph.Errorf(l.op, "ragged slices: numbers are nested to different depths")
}

func (l *literal) add(t reflect.Type, first unsafe.Pointer, count, depth int) {
	stored, ok := elementType(t)
	if !ok {
		panic(graph.Errorf(l.op, "needs numbers or bools, not %v", t))
	}
	if depth != len(l.shape) {
		panic(l.uneven())
	}
	natural := min(stored, graph.Float32)
	if l.ranked {
		natural = promote(l.op, l.dtype, natural)
	}
	l.dtype, l.ranked = natural, true
	l.runs = append(l.runs, run{stored, unsafe.Slice((*byte)(first), count*stored.Size())})
}

func (l *literal) tensor(dtype graph.DType, shape []int) *Tensor {
	data := make([]byte, graph.Count(l.shape)*dtype.Size())
	rest := data
	for _, r := range l.runs {
		count := len(r.data) / r.dtype.Size()
		for i := 0; i < count && dtype.IsInt() && dtype != r.dtype; i++ {
			operand{dtype: r.dtype, bits: r.dtype.Get(r.data, i)}.mustFit(l.op, dtype)
		}
		convert(rest, dtype, r.data, r.dtype)
		rest = rest[count*dtype.Size():]
	}
	if len(shape) > 0 {
		l.shape = fitShape(l.op, l.shape, shape)
	}
	return wrap(fromBytes(dtype, l.shape, device.Default(), data))
}

// fromBytes returns a node that takes over data.
func fromBytes(dtype graph.DType, shape []int, device string, data []byte) *graph.Node {
	return graph.NewData(dtype, shape, device, func(dst []byte) error {
		copy(dst, data)
		return nil
	})
}

// convert casts all the elements of src into dst.
func convert(dst []byte, to graph.DType, src []byte, from graph.DType) {
	switch {
	case from == to:
		copy(dst, src)
	case from == graph.Float64 && to == graph.Float32:
		for i := range len(src) / 8 {
			x := math.Float64frombits(binary.LittleEndian.Uint64(src[8*i:]))
			binary.LittleEndian.PutUint32(dst[4*i:], math.Float32bits(float32(x)))
		}
	default:
		for i := range len(src) / from.Size() {
			to.Put(dst, i, from.Convert(from.Get(src, i), to))
		}
	}
}

func bytesOf[T any](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(s[0])))
}

// read computes x and shows its bytes to use.
func read(op string, x *graph.Node, use func(data []byte)) {
	err := handle.Read(op, x, func(data []byte) error {
		use(data[:x.Bytes()])
		return nil
	})
	if err != nil {
		panic(graph.Errorf(op, "%w", err))
	}
}

// elements returns a copy of the elements of x as Go values.
func elements[T bool | int | float32 | float64](op string, x *graph.Node) (out []T) {
	dtype, _ := elementType(reflect.TypeFor[T]())
	read(op, x, func(data []byte) {
		out = make([]T, x.Size())
		convert(bytesOf(out), dtype, data, x.DType)
	})
	return out
}

// Float32s returns a copy of the elements in row-major order, converted from any type.
func (t *Tensor) Float32s() []float32 { return elements[float32]("Float32s", t.node("Float32s")) }

// Float64s returns a copy of the elements in row-major order, converted from any type.
func (t *Tensor) Float64s() []float64 { return elements[float64]("Float64s", t.node("Float64s")) }

// Ints returns a copy of the elements in row-major order, converted from any type.
func (t *Tensor) Ints() []int { return elements[int]("Ints", t.node("Ints")) }

// Bools returns, in row-major order, whether each element is other than zero.
func (t *Tensor) Bools() []bool { return elements[bool]("Bools", t.node("Bools")) }

// Item returns the only element of t.
func (t *Tensor) Item() float64 {
	x := t.node("Item")
	if x.Size() != 1 {
		panic(graph.Errorf("Item", "needs one element, not shape %s", graph.Tuple(x.Shape)))
	}
	return elements[float64]("Item", x)[0]
}
