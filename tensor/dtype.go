package tensor

import (
	"fmt"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// A DType is the type of a tensor's elements. Its number may change between releases, so store its name.
//
// Types promote as in PyTorch. Uint16, Uint32 and Uint64 have all the integer ops and promote as in NumPy, but Uint64 with a
// signed type is an error. A Go integer that the result's type cannot hold wraps in Add, Sub, Mul and the bitwise ops, is
// compared by its true value, and is an error in other ops. At a NaN, an infinity or a point outside an op's domain, a gradient
// may be NaN where PyTorch's is not, or the reverse.
type DType uint8

// The element types. The 8-bit floats are for storage: cast them before mixing them with other types.
const (
	Bool DType = iota
	Uint8
	Int8
	Uint16
	Int16
	Uint32
	Int32
	Uint64
	Int64
	Float8E4M3
	Float8E5M2
	Float16
	BFloat16
	Float32
	Float64
)

// String returns PyTorch's name for d, such as "float32".
func (d DType) String() string {
	if d > Float64 {
		return fmt.Sprintf("DType(%d)", uint8(d))
	}
	return graph.DType(d).String()
}

// Size returns the bytes that one element takes.
func (d DType) Size() int { return d.checked("Size").Size() }

// IsFloat reports whether d is a floating-point type.
func (d DType) IsFloat() bool { return d.checked("IsFloat").IsFloat() }

func (d DType) checked(op string) graph.DType {
	if d > Float64 {
		panic(graph.Errorf(op, "%v is not an element type", d))
	}
	return graph.DType(d)
}

// Cast converts the elements. A float becomes an integer by truncation, and an integer that does not fit wraps.
func (t *Tensor) Cast(dtype DType) *Tensor { return wrap(t.node("Cast").Cast(dtype.checked("Cast"))) }

// promote returns the least type that holds the values of a and of b.
func promote(op string, a, b graph.DType) graph.DType {
	a, b = min(a, b), max(a, b) // the types are in order of kind, then size, then signedness
	isFloat8 := func(d graph.DType) bool { return d.IsFloat() && d.Size() == 1 }
	switch {
	case a == b:
		return a
	case isFloat8(a), isFloat8(b), b == graph.Uint64 && a.IsSigned(), a == graph.Uint64 && b.IsSigned():
		panic(graph.Errorf(op, "%v and %v have no common type; Cast one of them", a, b))
	case a == graph.Float16 && b == graph.BFloat16:
		return graph.Float32
	case a == graph.Bool, b.IsFloat(), a.IsSigned() == b.IsSigned(), b.IsSigned() && b.Size() > a.Size():
		return b
	case b.Size() == 2:
		return graph.Int32
	case b.Size() == 4:
		return graph.Int64
	}
	return graph.Int16
}

// A domain is the types on which an op is defined. Given the common type of the operands, it
// returns that of the result, or panics.
type domain func(op string, d graph.DType) graph.DType

func anyType(_ string, d graph.DType) graph.DType { return d }

func truths(string, graph.DType) graph.DType { return graph.Bool }

// reals takes integers and bools as Float32.
func reals(_ string, d graph.DType) graph.DType {
	if d.IsFloat() {
		return d
	}
	return graph.Float32
}

// totals takes integers and bools in 64 bits.
func totals(_ string, d graph.DType) graph.DType {
	if d.IsFloat() || d == graph.Uint64 {
		return d
	}
	return graph.Int64
}

func numbers(op string, d graph.DType) graph.DType  { return only(op, d, d != graph.Bool, "numbers") }
func floats(op string, d graph.DType) graph.DType   { return only(op, d, d.IsFloat(), "floats") }
func integers(op string, d graph.DType) graph.DType { return only(op, d, d.IsInt(), "integers") }
func bitwise(op string, d graph.DType) graph.DType {
	return only(op, d, !d.IsFloat(), "integers or bools")
}

func only(op string, d graph.DType, ok bool, want string) graph.DType {
	if !ok {
		panic(graph.Errorf(op, "needs %s, not %v", want, d))
	}
	return d
}

// working returns the type in which a result of type d is computed, to be rounded once.
func working(d graph.DType) graph.DType {
	if d.IsSmallFloat() {
		return graph.Float32
	}
	return d
}
