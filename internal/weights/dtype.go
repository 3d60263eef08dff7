package weights

import (
	"math"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// A spelling is what each format calls a dtype. It is empty where the format has no such type.
type spelling struct {
	safetensors string
	numpy       string // without the byte order
	storage     string // PyTorch's class, without "Storage"; its dtype is spelled as ours
}

var spellings = [...]spelling{
	graph.Bool:       {"BOOL", "b1", "Bool"},
	graph.Uint8:      {"U8", "u1", "Byte"},
	graph.Int8:       {"I8", "i1", "Char"},
	graph.Uint16:     {"U16", "u2", ""},
	graph.Int16:      {"I16", "i2", "Short"},
	graph.Uint32:     {"U32", "u4", ""},
	graph.Int32:      {"I32", "i4", "Int"},
	graph.Uint64:     {"U64", "u8", ""},
	graph.Int64:      {"I64", "i8", "Long"},
	graph.Float8E4M3: {"F8_E4M3", "", ""},
	graph.Float8E5M2: {"F8_E5M2", "", ""},
	graph.Float16:    {"F16", "f2", "Half"},
	graph.BFloat16:   {"BF16", "", "BFloat16"},
	graph.Float32:    {"F32", "f4", "Float"},
	graph.Float64:    {"F64", "f8", "Double"},
}

func safetensorsName(d graph.DType) string { return spellings[d].safetensors }
func numpyName(d graph.DType) string       { return spellings[d].numpy }
func storageName(d graph.DType) string     { return spellings[d].storage }

// dtypeNamed returns the dtype that spell spells as name.
func dtypeNamed(name string, spell func(graph.DType) string) (graph.DType, bool) {
	for d := range graph.DType(len(spellings)) {
		if name != "" && spell(d) == name {
			return d, true
		}
	}
	return 0, false
}

// number returns an element as a value of metadata: a bool, a float64, or an int if it fits one.
func number(d graph.DType, bits uint64) any {
	switch {
	case d == graph.Bool:
		return bits != 0
	case d.IsFloat():
		return d.Float(bits)
	case d == graph.Uint64 && bits > math.MaxInt64:
		return bits
	}
	return int(d.Int(bits))
}
