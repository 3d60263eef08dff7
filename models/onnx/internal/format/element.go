package format

import (
	"fmt"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// An Element is the type of a tensor's elements.
type Element int64

// The types that have no [tensor.DType] of their own. For the others, see [ElementOf].
const (
	String Element = 8
	Uint4  Element = 21
	Int4   Element = 22
	Uint2  Element = 25
	Int2   Element = 26
)

var dtypes = map[Element]tensor.DType{
	1: tensor.Float32, 2: tensor.Uint8, 3: tensor.Int8, 4: tensor.Uint16, 5: tensor.Int16, 6: tensor.Int32, 7: tensor.Int64, 9: tensor.Bool,
	10: tensor.Float16, 11: tensor.Float64, 12: tensor.Uint32, 13: tensor.Uint64, 16: tensor.BFloat16, 17: tensor.Float8E4M3, 19: tensor.Float8E5M2,
}

var otherNames = map[Element]string{
	String: "string", 14: "complex64", 15: "complex128", 18: "float8_e4m3fnuz", 20: "float8_e5m2fnuz",
	Uint4: "uint4", Int4: "int4", 23: "float4_e2m1", 24: "float8_e8m0", Uint2: "uint2", Int2: "int2",
}

// ElementOf returns ONNX's type for one of ours.
func ElementOf(dtype tensor.DType) Element {
	for e, d := range dtypes {
		if d == dtype {
			return e
		}
	}
	return 0
}

// DType returns the same type of ours, if there is one.
func (e Element) DType() (dtype tensor.DType, ok bool) {
	dtype, ok = dtypes[e]
	return dtype, ok
}

// Packed describes a type of which a byte holds several: its bits, and the type that it is widened to. Any other has 0 bits.
func (e Element) Packed() (bits int, wide tensor.DType) {
	switch e {
	case Uint4:
		return 4, tensor.Uint8
	case Int4:
		return 4, tensor.Int8
	case Uint2:
		return 2, tensor.Uint8
	case Int2:
		return 2, tensor.Int8
	}
	return 0, 0
}

func (e Element) String() string {
	if dtype, ok := dtypes[e]; ok {
		return dtype.String()
	}
	if name, ok := otherNames[e]; ok {
		return name
	}
	return fmt.Sprint("number ", int64(e))
}
