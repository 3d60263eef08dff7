// Package nest is the compiler's middle form: what to compute, as stores of scalar expressions for all values of some variables.
//
//	y[i, j] = max(total over k of x[i, k] * w[j, k], 0)
//
// Package schedule makes nests from a graph. In what order their work is done is said by the trees of package loop.
package nest

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

const (
	// MaxBuffers is the most that nests may have between them if they are to be joined, since a GPU's kernel takes few.
	MaxBuffers = 28
	// MaxUnrolled is the most elements in a reduction that is written out.
	MaxUnrolled = 9
	// Alignment is the number of bytes of which the start of every buffer is a multiple.
	Alignment = 64
)

// A Store writes Value to where the Load Place would read.
type Store struct{ Place, Value *Value }

// A Kind says how a nest uses its Over variables.
type Kind uint8

// The kinds of nest.
const (
	Map       Kind = iota // it stores once, after the Totals, if it has any, have run over them
	Contract              // a Map whose one Total is a sum of products of loads, each used many times
	Quantized             // a Map whose one Total multiplies quantised blocks by bytes; a term is a sum of products, for one or two whole blocks
	Streaming             // its Totals are sums over the weights of attention; see Stream
	Serial                // it stores at each step of the one variable, in order; a Total is the running one
	Sort                  // it stores the stable order, along the one variable, of its one store's Value
	Merge                 // one pass of a sort, of which each result is found alone; see Run
	Copy                  // it has none: its one store copies a whole row-major buffer, perhaps between devices
	Repeat                // it has none: it stands for a graph.Loop, and its stores and their operands for whole row-major buffers
	Call                  // it has none: it stands for its Node, a graph.Host, as a Repeat does for a loop
)

// An Order says how a nest's one Total, over one variable, is to be added up. A fixed order gives a sum the same bits
// whatever the nest's other sizes and its layouts are, and whatever zeros follow the terms:
//
//	(0 + t[0] + t[1] + ... + t[Block-1]) + (0 + t[Block] + ...) + ...
type Order uint8

// The orders.
const (
	AnyOrder      Order = iota // as the schedule likes
	FixedTerms                 // each term is rounded before it is added
	FixedProducts              // each term is a product, perhaps under masks, which is added by a fused multiply-add
)

// Block is how many terms of a fixed order make a block. Short ones of scalars overlap in a processor, and long ones suit a register tile.
func (o Order) Block() int {
	if o == FixedTerms {
		return 32
	}
	return 256
}

// A Limit says that a variable need only run while it is less than an Int64. Running further does no harm.
type Limit struct {
	Var *index.Var
	End *Value
}

// LimitOf returns where a variable may stop, or nil.
func (n *Nest) LimitOf(v *index.Var) *Value {
	for _, limit := range n.Limits {
		if limit.Var == v {
			return limit.End
		}
	}
	return nil
}

// A Nest does its stores for every value of its variables.
type Nest struct {
	Kind   Kind
	Axes   []*index.Var // independent of one another, so in any order and at once
	Over   []*index.Var
	Stores []Store
	Limits []Limit
	Order  Order
	Guard  *Value // if set, a Bool: where it is false, the stores make no use of a Contract's total

	Collective  uint64        // if not 0, a Copy stands for the collective of this number; those keep their order
	Run         int           // of a Merge: the length of the runs that are sorted already
	Results     []*graph.Node // of a Repeat: the Result that each store is
	Convolution *Convolution  // of a Contract that was made for one, or nil
	Stream      *Stream       // of a Streaming nest
	Scratch     *Buffer       // of a Sort: two arrays like its result

	Node *graph.Node // what it was made for, or the nest that it was made for was; nil for a copy of an output
}

// A Convolution gives the variables of a nest the parts that graph.ConvAxes gives to axes.
type Convolution struct {
	Batch, Positions, Taps []*index.Var
	In, Out                *index.Var
	OfTaps                 bool
}

// IsKernel reports whether the nest becomes code of its own.
func (n *Nest) IsKernel() bool { return n.Kind != Copy && n.Kind != Repeat && n.Kind != Call }

// Clone returns copies of nests that can be planned without changing them.
func Clone(nests []*Nest) []*Nest {
	copies := make([]*Nest, len(nests))
	for i, n := range nests {
		c := *n
		c.Axes, c.Over, c.Stores, c.Limits = slices.Clone(n.Axes), slices.Clone(n.Over), slices.Clone(n.Stores), slices.Clone(n.Limits)
		copies[i] = &c
	}
	return copies
}

// Roots returns the values that the nest needs.
func (n *Nest) Roots() []*Value {
	roots := append([]*Value{n.Guard}, n.Stream.roots()...)
	for _, limit := range n.Limits {
		roots = append(roots, limit.End)
	}
	for _, s := range n.Stores {
		roots = append(append(roots, s.Value), s.Place.Operands()...)
	}
	return roots
}

// Values returns all the values of a kind that the nest needs.
func (n *Nest) Values(kind ValueKind) []*Value {
	var found []*Value
	Walk(n.Roots(), true, func(v *Value) {
		if v.Kind == kind {
			found = append(found, v)
		}
	})
	return found
}

// Terms returns what each of the nest's totals combines.
func (n *Nest) Terms() []*Value {
	terms := n.Values(Total)
	for i, total := range terms {
		terms[i] = total.Args[0]
	}
	return terms
}

// Loads returns where the nest and its fallbacks read.
func (n *Nest) Loads() (loads []*Value) {
	var visit func(v *Value)
	visit = func(v *Value) {
		switch v.Kind {
		case Load:
			loads = append(loads, v)
		case Fallback:
			Walk(v.Args[1:], true, visit)
		}
	}
	Walk(n.Roots(), true, visit)
	return loads
}

// Places returns where the nest stores.
func (n *Nest) Places() []*Value {
	places := make([]*Value, len(n.Stores))
	for i, s := range n.Stores {
		places[i] = s.Place
	}
	return places
}

// Accesses returns where the nest loads and stores.
func (n *Nest) Accesses() []*Value { return append(n.Values(Load), n.Places()...) }

// Rewrite changes the nest's values.
func (n *Nest) Rewrite(r *Rewriter) {
	n.Stores, n.Guard, n.Stream = r.Stores(n.Stores), r.Value(n.Guard), n.Stream.rewritten(r)
	for i, limit := range n.Limits {
		n.Limits[i].End = r.Value(limit.End)
	}
}

// Device is where the nest runs.
func (n *Nest) Device() string { return n.Stores[0].Place.Buffer.Device }

// Sizes returns the size of each variable.
func Sizes(vars []*index.Var) []size.Size {
	sizes := make([]size.Size, len(vars))
	for i, v := range vars {
		sizes[i] = v.Size
	}
	return sizes
}

// Count is how many combinations of values the variables have.
func Count(vars []*index.Var) size.Size {
	count := size.Of(1)
	for _, v := range vars {
		count = count.Mul(v.Size)
	}
	return count
}

// Typical is the typical Count, for estimates.
func Typical(vars []*index.Var) int {
	count := 1
	for _, v := range vars {
		count *= v.Size.Typical()
	}
	return count
}

// Flat returns the row-major number of the variables' combination.
func Flat(vars []*index.Var) index.Expr {
	return index.Dot(index.Exprs(vars), size.Strides(Sizes(vars)))
}

// A Program is nests in the order in which they must run.
type Program struct {
	*Table
	Inputs, Outputs []*Buffer
	Symbols         []*Buffer // the inputs, one on each device, with an Int64 for each symbol in its sizes
	Nests           []*Nest
}

// SymbolsOn returns the input that has the values of the symbols on a device, or nil.
func (p *Program) SymbolsOn(device string) *Buffer {
	for _, b := range p.Symbols {
		if b.Device == device {
			return b
		}
	}
	return nil
}
