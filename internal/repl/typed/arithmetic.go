package typed

import (
	"cmp"
	"reflect"

	"github.com/tinyrepl/tinyrepl/internal/repl/rt"
)

type (
	integer interface {
		int | int8 | int16 | int32 | int64 | uint | uint8 | uint16 | uint32 | uint64 | uintptr
	}
	realNumber interface{ integer | float32 | float64 }
	number     interface {
		realNumber | complex64 | complex128
	}
	ordered interface{ realNumber | string }
)

// operands are the offsets of a step's result and of what it reads.
type operands struct{ z, x, y uintptr }

// operators makes the steps for one kind of basic type.
type operators struct {
	compute func(op string, o operands, fail step) step
	compare func(op string, x, y uintptr) test
	convert func(to reflect.Kind, z, x uintptr) step
}

var kinds = map[reflect.Kind]operators{
	reflect.Int: integers[int](), reflect.Int8: integers[int8](), reflect.Int16: integers[int16](),
	reflect.Int32: integers[int32](), reflect.Int64: integers[int64](), reflect.Uintptr: integers[uintptr](),
	reflect.Uint: integers[uint](), reflect.Uint8: integers[uint8](), reflect.Uint16: integers[uint16](),
	reflect.Uint32: integers[uint32](), reflect.Uint64: integers[uint64](),
	reflect.Float32:    {onReals[float32], order[float32], fromReal[float32]},
	reflect.Float64:    {onReals[float64], order[float64], fromReal[float64]},
	reflect.Complex64:  {onNumbers[complex64], equality[complex64], nil},
	reflect.Complex128: {onNumbers[complex128], equality[complex128], nil},
	reflect.String:     {onOrdered[string], order[string], nil},
	reflect.Bool:       {onBools, equality[bool], nil},
}

func integers[T integer]() operators { return operators{onIntegers[T], order[T], fromReal[T]} }

// Compute is z = x op y, where op is one of Go's binary operators, "min", "max" or "cmp" for cmp.Compare, or z = op x, where it is "-x", "^x" or "!x".
// The count of a shift has 64 bits. fail is run for a divisor of zero, or unless it is nil for a negative count.
func Compute(op string, z, x, y register, fail step) rt.Instr {
	opcode := rt.Do
	if x.Type.Kind() == reflect.Float64 {
		opcode = floatOpcodes[op]
	} else if x.Type.Kind() <= reflect.Uintptr && x.Size == 8 {
		opcode = intOpcodes[op]
	}
	if opcode != rt.Do {
		return rt.Instr{Op: opcode, Z: z.Offset, X: x.Offset, Y: y.Offset}
	}
	return Do(kinds[x.Type.Kind()].compute(op, operands{z.Offset, x.Offset, y.Offset}, fail))
}

var (
	intOpcodes   = map[string]rt.Opcode{"+": rt.AddInt, "-": rt.SubInt, "*": rt.MulInt}
	floatOpcodes = map[string]rt.Opcode{"+": rt.AddFloat, "-": rt.SubFloat, "*": rt.MulFloat, "/": rt.DivFloat}
)

func onIntegers[T integer](op string, o operands, fail step) step {
	z, x, y := o.z, o.x, o.y
	switch op {
	case "&":
		return func(f *frame) { *rt.At[T](f, z) = *rt.At[T](f, x) & *rt.At[T](f, y) }
	case "|":
		return func(f *frame) { *rt.At[T](f, z) = *rt.At[T](f, x) | *rt.At[T](f, y) }
	case "^":
		return func(f *frame) { *rt.At[T](f, z) = *rt.At[T](f, x) ^ *rt.At[T](f, y) }
	case "&^":
		return func(f *frame) { *rt.At[T](f, z) = *rt.At[T](f, x) &^ *rt.At[T](f, y) }
	case "^x":
		return func(f *frame) { *rt.At[T](f, z) = ^*rt.At[T](f, x) }
	case "/":
		return func(f *frame) {
			if *rt.At[T](f, y) == 0 {
				fail(f)
			}
			*rt.At[T](f, z) = *rt.At[T](f, x) / *rt.At[T](f, y)
		}
	case "%":
		return func(f *frame) {
			if *rt.At[T](f, y) == 0 {
				fail(f)
			}
			*rt.At[T](f, z) = *rt.At[T](f, x) % *rt.At[T](f, y)
		}
	case "<<":
		return func(f *frame) {
			if *rt.At[int64](f, y) < 0 && fail != nil {
				fail(f)
			}
			*rt.At[T](f, z) = *rt.At[T](f, x) << *rt.At[uint64](f, y)
		}
	case ">>":
		return func(f *frame) {
			if *rt.At[int64](f, y) < 0 && fail != nil {
				fail(f)
			}
			*rt.At[T](f, z) = *rt.At[T](f, x) >> *rt.At[uint64](f, y)
		}
	}
	return onReals[T](op, o, nil)
}

func onReals[T realNumber](op string, o operands, _ step) step {
	if op == "min" || op == "max" || op == "cmp" {
		return onOrdered[T](op, o, nil)
	}
	return onNumbers[T](op, o, nil)
}

func onNumbers[T number](op string, o operands, _ step) step {
	z, x, y := o.z, o.x, o.y
	switch op {
	case "+":
		return func(f *frame) { *rt.At[T](f, z) = *rt.At[T](f, x) + *rt.At[T](f, y) }
	case "-":
		return func(f *frame) { *rt.At[T](f, z) = *rt.At[T](f, x) - *rt.At[T](f, y) }
	case "*":
		return func(f *frame) { *rt.At[T](f, z) = *rt.At[T](f, x) * *rt.At[T](f, y) }
	case "/":
		return func(f *frame) { *rt.At[T](f, z) = *rt.At[T](f, x) / *rt.At[T](f, y) }
	case "-x":
		return func(f *frame) { *rt.At[T](f, z) = -*rt.At[T](f, x) }
	}
	return nil
}

func onOrdered[T ordered](op string, o operands, _ step) step {
	z, x, y := o.z, o.x, o.y
	switch op {
	case "+":
		return func(f *frame) { *rt.At[T](f, z) = *rt.At[T](f, x) + *rt.At[T](f, y) }
	case "cmp":
		return func(f *frame) { *rt.At[int](f, z) = cmp.Compare(*rt.At[T](f, x), *rt.At[T](f, y)) }
	case "min":
		return func(f *frame) { *rt.At[T](f, z) = min(*rt.At[T](f, x), *rt.At[T](f, y)) }
	case "max":
		return func(f *frame) { *rt.At[T](f, z) = max(*rt.At[T](f, x), *rt.At[T](f, y)) }
	}
	return nil
}

func onBools(_ string, o operands, _ step) step {
	return func(f *frame) { *rt.At[bool](f, o.z) = !*rt.At[bool](f, o.x) }
}
