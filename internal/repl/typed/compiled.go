package typed

import (
	"reflect"
	"runtime"
	"slices"

	"github.com/tinyrepl/tinyrepl/internal/profile"
	"github.com/tinyrepl/tinyrepl/internal/repl/rt"
)

// Go takes arguments and results apart into integers and floats, and passes each in the next machine register of its kind
// (src/cmd/compile/abi-internal.md). So all functions whose parts fit can be called as functions of one type, with no reflect
// in between. The callee ignores the further arguments, and the caller the further results.

const (
	hasRegisterABI = runtime.GOARCH == "amd64" || runtime.GOARCH == "arm64"

	intArgs, floatArgs       = 9, 4
	intResults, floatResults = 5, 2
)

// parts has the offsets of the parts of some registers.
type parts struct {
	ints, floats []uintptr
	isPointer    [intResults]bool
	narrow       bool // some part shares its word with others
	unusual      bool // some part is an array or a complex number
}

func partsOf(registers []register) (p parts) {
	for _, r := range registers {
		first := len(p.ints)
		p.add(r.Type, r.Offset, false)
		for i := first; i < min(len(p.ints), intResults); i++ {
			p.isPointer[i] = slices.Contains(r.Pointers, p.ints[i]-r.Offset)
		}
	}
	return p
}

func (p *parts) add(t reflect.Type, offset uintptr, nested bool) {
	switch t.Kind() {
	case reflect.Struct:
		for field := range t.Fields() {
			p.add(field.Type, offset+field.Offset, true)
		}
	case reflect.Array, reflect.Complex64, reflect.Complex128:
		p.unusual = true
	case reflect.Float32, reflect.Float64:
		p.floats, p.narrow = append(p.floats, offset), p.narrow || nested && t.Size() < rt.Word
	default:
		for word := uintptr(0); word < t.Size(); word += rt.Word {
			p.ints = append(p.ints, offset+word)
		}
		p.narrow = p.narrow || nested && t.Size() < rt.Word
	}
}

// A caller calls the function value fn.
type caller = func(f *frame, fn pointer)

// machineCall has an offset for each machine register. Those that the function does not use have that of a spare word.
type machineCall struct {
	Call
	in        [intArgs]uintptr
	floatsIn  [floatArgs]uintptr
	out       [intResults]uintptr
	floatsOut [floatResults]uintptr
	isPointer [intResults]bool
}

// direct returns the caller of compiled functions with c's arguments and results.
func (c Call) direct(b *Builder) caller {
	in, out := partsOf(c.Args), partsOf(c.Results)
	if !hasRegisterABI || in.unusual || out.unusual || out.narrow ||
		len(in.ints) > intArgs || len(in.floats) > floatArgs || len(out.ints) > intResults || len(out.floats) > floatResults {
		return func(f *frame, _ pointer) { c.Slow(f) }
	}
	m, spare := &machineCall{Call: c, isPointer: out.isPointer}, slices.Repeat([]uintptr{b.Spare().Offset}, intArgs)
	copy(m.in[:], append(in.ints, spare...))
	copy(m.floatsIn[:], append(in.floats, spare...))
	copy(m.out[:], append(out.ints, spare...))
	copy(m.floatsOut[:], append(out.floats, spare...))
	return choose(m, 0, with1[pointer], with1[uintptr])
}

// The arguments stay in the frame, where the collector sees them. A result is in no other place, so its type must say if it is a pointer.

func choose(m *machineCall, result int, ifPointer, otherwise func(*machineCall) caller) caller {
	if m.isPointer[result] {
		return ifPointer(m)
	}
	return otherwise(m)
}

func with1[A any](m *machineCall) caller {
	return choose(m, 1, with2[A, pointer], with2[A, uintptr])
}

func with2[A, B any](m *machineCall) caller {
	return choose(m, 2, with3[A, B, pointer], with3[A, B, uintptr])
}

func with3[A, B, C any](m *machineCall) caller {
	return choose(m, 3, with4[A, B, C, pointer], with4[A, B, C, uintptr])
}

func with4[A, B, C, D any](m *machineCall) caller {
	return choose(m, 4, with5[A, B, C, D, pointer], with5[A, B, C, D, uintptr])
}

//go:noinline
func with5[A, B, C, D, E any](m *machineCall) caller {
	type function = func(_, _, _, _, _, _, _, _, _ uintptr, _, _, _, _ float64) (A, B, C, D, E, float64, float64)
	return func(f *frame, fn pointer) {
		if profile.Locating() { // which asks for the position
			m.Slow(f)
			return
		}
		f.Site = m.Site
		word := func(i int) uintptr { return *rt.At[uintptr](f, m.in[i]) }
		float := func(i int) float64 { return *rt.At[float64](f, m.floatsIn[i]) }
		a, b, c, d, e, x, y := (*(*function)(pointer(&fn)))(
			word(0), word(1), word(2), word(3), word(4), word(5), word(6), word(7), word(8), float(0), float(1), float(2), float(3))
		*rt.At[A](f, m.out[0]), *rt.At[B](f, m.out[1]), *rt.At[C](f, m.out[2]), *rt.At[D](f, m.out[3]), *rt.At[E](f, m.out[4]) = a, b, c, d, e
		*rt.At[float64](f, m.floatsOut[0]), *rt.At[float64](f, m.floatsOut[1]) = x, y
		f.Returned(m.Polls)
	}
}

func funcValue(fn reflect.Value) pointer {
	_, value := rt.Split(fn.Interface())
	return value
}

// Compiled calls a compiled function. If it minds boxes, a call that would give it one is slow.
func (c Call) Compiled(b *Builder, fn reflect.Value, mindsBoxes bool) step {
	call, value := c.direct(b), funcValue(fn)
	if !mindsBoxes {
		return func(f *frame) { call(f, value) }
	}
	return func(f *frame) {
		if slices.ContainsFunc(c.Args, func(arg register) bool { return holdsBox(arg, f) }) {
			c.Slow(f)
		} else {
			call(f, value)
		}
	}
}

func holdsBox(r register, f *frame) bool {
	isBox := func(v any) bool { _, ok := rt.AsBox(v); return ok }
	v := r.Borrow(r.In(f))
	list, _ := v.([]any)
	return isBox(v) || slices.ContainsFunc(list, isBox)
}
