package graph

import "math"

// A DType is the type of a node's elements.
type DType uint8

// The element types.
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

var dtypes = [...]struct {
	name string
	size int
}{
	Bool: {"bool", 1}, Uint8: {"uint8", 1}, Int8: {"int8", 1}, Uint16: {"uint16", 2}, Int16: {"int16", 2},
	Uint32: {"uint32", 4}, Int32: {"int32", 4}, Uint64: {"uint64", 8}, Int64: {"int64", 8},
	Float8E4M3: {"float8_e4m3fn", 1}, Float8E5M2: {"float8_e5m2", 1},
	Float16: {"float16", 2}, BFloat16: {"bfloat16", 2}, Float32: {"float32", 4}, Float64: {"float64", 8},
}

func (d DType) String() string { return dtypes[d].name }

// Size is the bytes that one element takes.
func (d DType) Size() int { return dtypes[d].size }

// IsFloat reports whether d is a floating-point type.
func (d DType) IsFloat() bool { return d >= Float8E4M3 }

// IsInt reports whether d is an integer type. Bool is not one.
func (d DType) IsInt() bool { return d != Bool && !d.IsFloat() }

// IsSigned reports whether d is a signed integer type.
func (d DType) IsSigned() bool { return d == Int8 || d == Int16 || d == Int32 || d == Int64 }

// IsSmallFloat reports whether d is a float that is computed as a Float32 and rounded.
func (d DType) IsSmallFloat() bool { return d.IsFloat() && d < Float32 }

// An element travels as its "bits": the bytes that store it, in the low end of a uint64.

// FromFloat returns the bits of x as a d. An integer type truncates x and wraps it; what does
// not fit 32 bits (64, for the types that need them) counts as the lowest such integer, as on amd64.
func (d DType) FromFloat(x float64) uint64 {
	switch {
	case d == Float64:
		return math.Float64bits(x)
	case d == Float32:
		return uint64(math.Float32bits(float32(x)))
	case d.IsFloat():
		return d.Format().encode(float64(float32(x)))
	case d == Bool:
		return BoolBits(x != 0)
	case d == Uint64 && x >= 1<<63 && x < 1<<64:
		return uint64(x)
	}
	limit := float64(1 << 63)
	if d.Size() < 4 || d == Int32 {
		limit = 1 << 31
	}
	if !(math.Abs(x) < limit) {
		x = -limit
	}
	return d.FromInt(int64(x))
}

// FromInt returns the bits of x as a d. An integer type wraps it.
func (d DType) FromInt(x int64) uint64 {
	switch {
	case d == Float64:
		return d.FromFloat(float64(x))
	case d.IsFloat():
		return d.FromFloat(float64(float32(x)))
	case d == Bool:
		return BoolBits(x != 0)
	}
	return uint64(x) & (math.MaxUint64 >> (64 - 8*d.Size()))
}

// Float returns the value of a d with the given bits.
func (d DType) Float(bits uint64) float64 {
	switch {
	case d == Float64:
		return math.Float64frombits(bits)
	case d == Float32:
		return float64(math.Float32frombits(uint32(bits)))
	case d.IsFloat():
		return d.Format().decode(bits)
	case d.IsSigned():
		return float64(d.Int(bits))
	}
	return float64(bits)
}

// Int returns the value of a d with the given bits, as a cast to Int64 would.
func (d DType) Int(bits uint64) int64 {
	switch {
	case d.IsFloat():
		return int64(Int64.FromFloat(d.Float(bits)))
	case d.IsSigned():
		spare := 64 - 8*d.Size()
		return int64(bits) << spare >> spare
	}
	return int64(bits)
}

// Convert returns the bits of a cast from a d to another type.
func (d DType) Convert(bits uint64, to DType) uint64 {
	switch {
	case d == to:
		return bits
	case d.IsFloat(), d == Uint64 && to == Float64:
		return to.FromFloat(d.Float(bits))
	case d == Uint64 && to.IsFloat():
		return to.FromFloat(float64(float32(bits)))
	}
	return to.FromInt(d.Int(bits))
}

// Lowest returns the bits of the least d: minus infinity, where there is one.
func (d DType) Lowest() uint64 {
	switch {
	case d.IsFloat():
		return d.FromFloat(math.Inf(-1))
	case d.IsSigned():
		return 1 << (8*d.Size() - 1)
	}
	return 0
}

// Highest returns the bits of the greatest d: infinity, where there is one.
func (d DType) Highest() uint64 {
	if d.IsFloat() {
		return d.FromFloat(math.Inf(1))
	}
	return d.FromInt(-1) ^ d.Lowest()
}

// Get returns the bits of element i of little-endian data.
func (d DType) Get(data []byte, i int) uint64 {
	var bits uint64
	for j, b := range data[i*d.Size():][:d.Size()] {
		bits |= uint64(b) << (8 * j)
	}
	return bits
}

// Put sets the bits of element i of little-endian data.
func (d DType) Put(data []byte, i int, bits uint64) {
	for j := range d.Size() {
		data[i*d.Size()+j] = byte(bits >> (8 * j))
	}
}

// BoolBits returns the bits of a Bool.
func BoolBits(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}
