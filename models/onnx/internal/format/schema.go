// Package format reads and writes ONNX files.
//
// A file is one message of Protocol Buffers, a [Model]. The types here are its schema: a `wire` tag is the number of a field,
// and a field without a place here is skipped. Weights stay in the file until they are asked for, and are written without a copy.
package format

import "io"

// A Model is a whole file.
type Model struct {
	IRVersion       int64       `wire:"1"`
	Producer        string      `wire:"2"`
	ProducerVersion string      `wire:"3"`
	Domain          string      `wire:"4"`
	Version         int64       `wire:"5"`
	Doc             string      `wire:"6"`
	Graph           *Graph      `wire:"7"`
	Opsets          []*Opset    `wire:"8"`
	Metadata        []*Entry    `wire:"14"`
	Functions       []*Function `wire:"25"`
}

// An Opset says which version of a domain's operators the nodes mean. The standard domain is "".
type Opset struct {
	Domain  string `wire:"1"`
	Version int64  `wire:"2"`
}

// An Entry is a named string.
type Entry struct {
	Key   string `wire:"1"`
	Value string `wire:"2"`
}

// A Graph computes its outputs from its inputs and initializers. Nodes are joined by the names of their values.
type Graph struct {
	Nodes        []*Node     `wire:"1"`
	Name         string      `wire:"2"`
	Initializers []*Tensor   `wire:"5"`
	Inputs       []*Port     `wire:"11"`
	Outputs      []*Port     `wire:"12"`
	Sparse       []*struct{} `wire:"15"` // initializers, which are only counted
}

// A Function defines an operator by other operators.
type Function struct {
	Name       string       `wire:"1"`
	Inputs     []string     `wire:"4"`
	Outputs    []string     `wire:"5"`
	Attributes []string     `wire:"6"` // those without a default
	Nodes      []*Node      `wire:"7"`
	Opsets     []*Opset     `wire:"9"`
	Domain     string       `wire:"10"`
	Defaults   []*Attribute `wire:"11"`
	Overload   string       `wire:"13"`
}

// A Node is one use of an operator. An input or output that is left out has the name "".
type Node struct {
	Inputs     []string     `wire:"1"`
	Outputs    []string     `wire:"2"`
	Name       string       `wire:"3"`
	Op         string       `wire:"4"`
	Attributes []*Attribute `wire:"5"`
	Domain     string       `wire:"7"`
	Overload   string       `wire:"8"`
}

// An Attribute is a setting of a node. Kind says which field holds it.
type Attribute struct {
	Name      string    `wire:"1"`
	Float     float32   `wire:"2"`
	Int       int64     `wire:"3"`
	String    string    `wire:"4"`
	Tensor    *Tensor   `wire:"5"`
	Graph     *Graph    `wire:"6"`
	Floats    []float32 `wire:"7"`
	Ints      []int64   `wire:"8"`
	Strings   []string  `wire:"9"`
	Type      *Type     `wire:"14"`
	Kind      Kind      `wire:"20"`
	Reference string    `wire:"21"` // in a function: the attribute of the call that stands here
}

// A Kind is what an attribute holds.
type Kind int64

// The kinds of attributes.
const (
	FloatKind Kind = iota + 1
	IntKind
	StringKind
	TensorKind
	GraphKind
	FloatsKind
	IntsKind
	StringsKind
)

// A Port is an input or an output of a graph.
type Port struct {
	Name string `wire:"1"`
	Type *Type  `wire:"2"`
}

// A Type has one of its fields.
type Type struct {
	Tensor   *TensorType `wire:"1"`
	Sequence *Container  `wire:"4"`
	Map      *MapType    `wire:"5"`
	Optional *Container  `wire:"9"`
}

// A TensorType has no Shape if its rank is unknown.
type TensorType struct {
	Element Element `wire:"1"`
	Shape   *Shape  `wire:"2"`
}

// A Container is the type of a sequence or an optional.
type Container struct {
	Of *Type `wire:"1"`
}

// A MapType is the type of a map.
type MapType struct {
	Key   Element `wire:"1"`
	Value *Type   `wire:"2"`
}

// A Shape lists axes.
type Shape struct {
	Axes []*Axis `wire:"1"`
}

// An Axis has a size, or a name for a size that is open, or neither.
type Axis struct {
	Size *int64 `wire:"1"`
	Name string `wire:"2"`
}

// A Tensor has its elements in Raw, in another file, or in the one list that suits their type.
type Tensor struct {
	Shape    []int64           `wire:"1"`
	Element  Element           `wire:"2"`
	Floats   []float32         `wire:"4"`
	Narrow   []int32           `wire:"5"` // the bits of each element of up to 16 bits, and Int32s
	Strings  []string          `wire:"6"`
	Int64s   []int64           `wire:"7"`
	Name     string            `wire:"8"`
	Raw      *io.SectionReader `wire:"9"` // little-endian and row-major
	Doubles  []float64         `wire:"10"`
	Unsigned []uint64          `wire:"11"` // Uint32s and Uint64s
	Location []*Entry          `wire:"13"` // "location", and perhaps "offset" and "length"
	External bool              `wire:"14"` // Location applies
}
