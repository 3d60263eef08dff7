package export

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// A size is an integer as a formula of the open axes. It knows its value in each sample.
type size struct {
	op     string // ONNX's name for what combines x and y, or else "" for the number n, or "axis" for that of number n
	x, y   *size
	n      int
	values []int
}

func (s *size) isFixed() bool { return s.op == "" }
func (s *size) is(n int) bool { return s.op == "" && s.n == n }

// at returns the value of s, given that of each axis.
func (s *size) at(axes []int) int {
	switch s.op {
	case "":
		return s.n
	case "axis":
		return axes[s.n]
	}
	return arithmetic[s.op](s.x.at(axes), s.y.at(axes))
}

var arithmetic = map[string]func(x, y int) int{
	"Add": func(x, y int) int { return x + y },
	"Sub": func(x, y int) int { return x - y },
	"Mul": func(x, y int) int { return x * y },
	"Div": func(x, y int) int { return x / y }, // by a number above 0
	"Min": func(x, y int) int { return min(x, y) },
	"Max": func(x, y int) int { return max(x, y) },
}

func (s *size) text(axes []axis) string {
	switch s.op {
	case "":
		return fmt.Sprint(s.n)
	case "axis":
		return axes[s.n].name
	}
	form := map[string]string{"Add": "(%s+%s)", "Sub": "(%s-%s)", "Mul": "(%s*%s)", "Div": "(%s//%s)", "Min": "min(%s,%s)", "Max": "max(%s,%s)"}
	return fmt.Sprintf(form[s.op], s.x.text(axes), s.y.text(axes))
}

// A table has one size for each list of values, so that those which it has given out are equal only if they are the same pointer.
type table struct {
	samples int
	numbers map[int]*size
	open    map[string]*size
	known   []*size // the open ones, in the order in which they were found
}

func (t *table) fixed(n int) *size {
	if t.numbers[n] == nil {
		t.numbers[n] = &size{n: n, values: slices.Repeat([]int{n}, t.samples)}
	}
	return t.numbers[n]
}

// find returns the size that has some values, or nil.
func (t *table) find(values []int) *size {
	if isUniform(values) {
		return t.fixed(values[0])
	}
	return t.open[keyOf(values)]
}

// intern returns the table's own size for s.
func (t *table) intern(s *size) *size {
	if own := t.find(s.values); own != nil {
		return own
	}
	t.open[keyOf(s.values)], t.known = s, append(t.known, s)
	return s
}

func keyOf(values []int) string {
	key := make([]byte, 0, 3*len(values))
	for _, x := range values {
		key = binary.AppendVarint(key, int64(x))
	}
	return string(key)
}

func isUniform[T comparable](values []T) bool {
	return !slices.ContainsFunc(values, func(x T) bool { return x != values[0] })
}

// combine returns a size that is not interned.
func combine(op string, x, y *size) *size {
	switch {
	case y.is(0) && (op == "Add" || op == "Sub"), y.is(1) && (op == "Mul" || op == "Div"):
		return x
	case x.is(0) && op == "Add", x.is(1) && op == "Mul":
		return y
	}
	s, do := &size{op: op, x: x, y: y, values: make([]int, len(x.values))}, arithmetic[op]
	for i := range s.values {
		s.values[i] = do(x.values[i], y.values[i])
	}
	return s
}

// affine returns a*x + b, not interned.
func (t *table) affine(a int, x *size, b int) *size {
	if x = combine("Mul", x, t.fixed(a)); b < 0 {
		return combine("Sub", x, t.fixed(-b))
	}
	return combine("Add", x, t.fixed(b))
}

func (t *table) do(op string, x, y *size) *size { return t.intern(combine(op, x, y)) }

func (t *table) product(sizes ...*size) *size {
	product := t.fixed(1)
	for _, s := range sizes {
		product = t.do("Mul", product, s)
	}
	return product
}

// A number is a scalar of any type: scale * curve(of) + shift. If it is the same at all sizes it has no of, and is its first bits.
type number struct {
	dtype        graph.DType
	bits         []uint64 // in each sample
	of           *size
	curve        curve
	scale, shift float64
}

// A curve is some of ONNX's functions of one float, applied in turn.
type curve []string

var curves = []curve{nil, {"Reciprocal"}, {"Sqrt"}, {"Sqrt", "Reciprocal"}, {"Log"}}

func (c curve) at(n int) float64 {
	x := float64(n)
	for _, op := range c {
		switch op {
		case "Reciprocal":
			x = 1 / x
		case "Sqrt":
			x = math.Sqrt(x)
		default:
			x = math.Log(x)
		}
	}
	return x
}

// isSize reports whether n is just its size.
func (n *number) isSize() bool { return n.of != nil && n.curve == nil && n.scale == 1 && n.shift == 0 }

// at returns the bits of n, given the value of each axis.
func (n *number) at(axes []int) uint64 {
	switch {
	case n.of == nil:
		return n.bits[0]
	case n.isSize():
		return n.dtype.FromInt(int64(n.of.at(axes)))
	}
	return n.dtype.FromFloat(n.scale*n.curve.at(n.of.at(axes)) + n.shift)
}

// is reports whether n is always x, as its type has that.
func (n *number) is(x float64) bool { return n.of == nil && n.bits[0] == n.dtype.FromFloat(x) }

// equals reports whether n is always a size, as its type has that.
func (n *number) equals(s *size) bool {
	return slices.EqualFunc(n.bits, s.values, func(bits uint64, x int) bool { return bits == n.dtype.FromInt(int64(x)) })
}
