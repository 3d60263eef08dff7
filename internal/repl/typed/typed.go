// Package typed builds functions out of Go closures, for the code that yaegi would run too slowly.
//
// Every value has a register at a fixed offset in an [rt.Frame], where it lies as compiled Go would store it.
// An instruction becomes a step that knows its types and its offsets, so `z = x + y` on strings is
//
//	func(f *rt.Frame) { *rt.At[string](f, z) = *rt.At[string](f, x) + *rt.At[string](f, y) }
//
// The commonest have an [rt.Opcode] in place of a step. Together they cover what is usual. For the rest, and to panic,
// most take a step named slow or fail, which is an [Apply] of the operation that yaegi's code would call.
// Only in [Compute] may a result share an operand's register.
package typed

import (
	"fmt"
	"go/token"
	"reflect"
	"unsafe"

	"github.com/tinyrepl/tinyrepl/internal/repl/rt"
)

type (
	frame    = rt.Frame
	step     = rt.Step
	register = rt.Register
	pointer  = unsafe.Pointer
)

var (
	intType     = reflect.TypeFor[int]()
	wordType    = reflect.TypeFor[uintptr]()
	pointerType = reflect.TypeFor[pointer]()
)

// A Builder lays out the frame of a function.
type Builder struct {
	*rt.Function
	size   uintptr
	blocks []*Block
	spare  register
	traced []register // those that hold pointers
}

// New starts a function.
func New() *Builder { return &Builder{Function: rt.NewFunction(), size: rt.FirstRegister} }

// Begin makes the first registers, and returns those of the free variables, which are pointers.
func (b *Builder) Begin(params, results, free []reflect.Type) []register {
	b.Params, b.Results = b.Registers(params), b.Registers(results)
	b.Free = b.size
	return b.Registers(free)
}

// reserve returns a register that keeps its value from call to call.
func (b *Builder) reserve(t reflect.Type) register {
	r := register{Offset: b.size, Storage: rt.StorageOf(t)}
	b.size += rt.Room(r.Size)
	if r.Pointers != nil {
		b.traced = append(b.traced, r)
	}
	return r
}

// Register returns a new register, whose pointers are dropped when a call ends.
func (b *Builder) Register(t reflect.Type) register {
	r := b.reserve(t)
	for _, offset := range r.Pointers {
		b.Pointers = append(b.Pointers, r.Offset+offset)
	}
	return r
}

// Registers returns a new register for each type.
func (b *Builder) Registers(types []reflect.Type) (list []register) {
	for _, t := range types {
		list = append(list, b.Register(t))
	}
	return list
}

// Spare returns a word for the results that nothing reads.
func (b *Builder) Spare() register {
	if b.spare.Storage == nil {
		b.spare = b.Register(wordType)
	}
	return b.spare
}

// Constant returns a register that always holds v.
func (b *Builder) Constant(v reflect.Value) register {
	r, value := b.reserve(v.Type()), rt.Variable(v).Addr().UnsafePointer()
	b.Constants = append(b.Constants, func(f *frame) { r.Copy(r.In(f), value) })
	return r
}

// AddressOf returns a register of the pointer type t that always points to a place in the frame.
func (b *Builder) AddressOf(variable Place, t reflect.Type) register {
	r := b.reserve(t)
	b.Constants = append(b.Constants, func(f *frame) { *rt.At[pointer](f, r.Offset) = pointer(rt.At[byte](f, variable.at.Offset)) })
	return r
}

// Site returns the number by which steps refer to a position.
func (b *Builder) Site(position token.Position) int {
	if b.Sites[len(b.Sites)-1] != position {
		b.Sites = append(b.Sites, position)
	}
	return len(b.Sites) - 1
}

// Finish returns the function, once it has all its registers and blocks. exit is nil unless it defers calls.
func (b *Builder) Finish(entry, exit *Block) *rt.Function {
	for _, block := range b.blocks {
		block.link()
	}
	b.Entry, b.Exit = entry.first(), exit.first()
	parts, end := []reflect.Type{reflect.TypeFor[frame]()}, rt.FirstRegister
	for _, r := range b.traced {
		parts, end = append(parts, words(r.Offset-end), r.Type), r.Offset+r.Size
	}
	b.Layout = record(append(parts, words(b.size+rt.Word-end))) // one more, since a narrow field may be read as a whole word
	return b.Function
}

func words(bytes uintptr) reflect.Type { return reflect.ArrayOf(int(bytes/rt.Word), wordType) }

// record returns a struct type with fields of some types.
func record(types []reflect.Type) reflect.Type {
	fields := make([]reflect.StructField, len(types))
	for i, t := range types {
		fields[i] = reflect.StructField{Name: fmt.Sprint("R", i), Type: t}
	}
	return reflect.StructOf(fields)
}

// Apply returns the step that calls op, which notes its own position if it panics.
func Apply(op rt.Op, results, args []register) step {
	return func(f *frame) {
		values := make([]reflect.Value, len(args))
		for i, arg := range args {
			values[i] = arg.Value(f)
		}
		f.Site = 0
		values = op(values)
		for i, result := range results {
			result.View(result.In(f)).Set(values[i])
		}
	}
}

// Recover is recover().
func (b *Builder) Recover(to register) step {
	if b.Recovers == 0 {
		b.Recovers = b.Register(pointerType).Offset
	}
	caller := b.Recovers
	return func(f *frame) { *rt.At[any](f, to.Offset) = (*rt.At[*rt.Defers](f, caller)).Recover() }
}
