// Package reference evaluates graphs one node and one element at a time, straight from each
// primitive's definition, and a composite op by its decomposition. Tests hold the compiler to its answers.
package reference

import (
	"cmp"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// Values holds the bits of the elements of nodes.
type Values map[*graph.Node][]uint64

// Of returns the elements of n, evaluating whatever under it is not in v yet. The nodes must not have settled.
func (v Values) Of(n *graph.Node) []uint64 {
	if v[n] == nil && n.Op.IsComposite() {
		v[n] = v.Of(n.Decompose())
	} else if v[n] == nil {
		src := make([][]uint64, len(n.Src))
		for i, s := range n.Src {
			src[i] = v.Of(s)
		}
		v[n] = eval(n, src)
	}
	return v[n]
}

// Data returns a node with the given elements.
func Data(dtype graph.DType, shape []int, device string, bits []uint64) *graph.Node {
	return graph.NewData(dtype, shape, device, func(dst []byte) error {
		for i, element := range bits {
			dtype.Put(dst, i, element)
		}
		return nil
	})
}

func eval(n *graph.Node, src [][]uint64) []uint64 {
	out := make([]uint64, n.Size())
	switch {
	case n.Op.IsMark(), n.Op == graph.Reshape, n.Op == graph.Transfer:
		return src[0]
	case n.Op == graph.Data:
		data := make([]byte, n.Bytes())
		if err := n.Ref.(graph.Loader)(data); err != nil {
			panic(err)
		}
		for i := range out {
			out[i] = n.DType.Get(data, i)
		}
	case n.Op == graph.Reduce:
		reduce(n, src[0], out)
	case n.Op == graph.Scatter:
		copy(out, src[0])
		each(n.Src[1].Shape, func(i int, at []int) {
			at[n.Ints[0]] = int(n.Src[1].DType.Int(src[1][i]))
			if j := flat(n.Shape, at); j >= 0 {
				out[j] = binary(n.Fn, n.DType, out[j], src[2][i])
			}
		})
	case n.Op == graph.Host:
		callHost(n, src, out)
	case n.Op == graph.ArgSort:
		argSort(n, src[0], out)
	default:
		each(n.Shape, func(i int, at []int) { out[i] = element(n, src, out, i, at) })
	}
	return out
}

// element returns the element of n that is at position at, and is number i in row-major order.
func element(n *graph.Node, src [][]uint64, out []uint64, i int, at []int) uint64 {
	switch n.Op {
	case graph.Const, graph.Scalar:
		return n.Bits
	case graph.Iota:
		return n.DType.FromInt(int64(i))
	case graph.Random:
		return n.DType.FromInt(int64(graph.Threefry(src[0][0], uint64(i))))
	case graph.Scan:
		if at[n.Ints[0]]--; at[n.Ints[0]] < 0 {
			return src[0][i]
		}
		return binary(n.Fn, n.DType, out[flat(n.Shape, at)], src[0][i])
	case graph.Where:
		return src[2-src[0][i]][i]
	}
	switch {
	case !n.Op.IsElementwise():
		part, at := source(n, src, i, at)
		if j := flat(n.Src[part].Shape, at); j >= 0 {
			return src[part][j]
		}
		return n.Bits
	case len(src) == 1:
		return unary(n.Op, n.Src[0].DType, n.DType, src[0][i])
	}
	return binary(n.Op, n.Src[0].DType, src[0][i], src[1][i])
}

// source says from which source of n, and from where in it, an element is moved.
func source(n *graph.Node, src [][]uint64, i int, at []int) (part int, from []int) {
	shape := n.Src[0].Shape
	switch n.Op {
	case graph.Permute:
		from = make([]int, len(at))
		for to, axis := range n.Ints {
			from[axis] = at[to]
		}
		return 0, from
	case graph.Expand:
		at = at[len(at)-len(shape):]
		for axis, size := range shape {
			at[axis] = min(at[axis], size-1)
		}
		return 0, at
	}
	along := &at[n.Ints[0]]
	switch n.Op {
	case graph.Slice:
		*along = n.Ints[1] + *along*n.Ints[2]
	case graph.Pad:
		*along -= n.Ints[1]
	case graph.Window:
		*along = *along*n.Ints[1] + at[len(shape)]*n.Ints[2]
	case graph.Gather:
		*along = int(n.Src[1].DType.Int(src[1][i]))
	case graph.Concat:
		for ; *along >= n.Src[part].Shape[n.Ints[0]]; part++ {
			*along -= n.Src[part].Shape[n.Ints[0]]
		}
	}
	return part, at[:len(shape)]
}

func reduce(n *graph.Node, src, out []uint64) {
	wide := n.DType
	if wide.IsFloat() {
		wide = graph.Float64
	}
	for i := range out {
		out[i] = n.Fn.Identity(wide)
	}
	each(n.Src[0].Shape, func(i int, at []int) {
		for _, axis := range n.Ints {
			at[axis] = 0
		}
		j := flat(n.Shape, at)
		out[j] = binary(n.Fn, wide, out[j], n.DType.Convert(src[i], wide))
	})
	for i := range out {
		out[i] = wide.Convert(out[i], n.DType)
	}
}

func callHost(n *graph.Node, src [][]uint64, out []uint64) {
	array := func(n *graph.Node, elements []uint64) graph.Array {
		a := graph.Array{DType: n.DType, Shape: n.Shape, Bytes: make([]byte, n.Bytes())}
		for i, element := range elements {
			n.DType.Put(a.Bytes, i, element)
		}
		return a
	}
	result, operands := array(n, nil), make([]graph.Array, len(src))
	for i, s := range n.Src {
		operands[i] = array(s, src[i])
	}
	if len(out) > 0 {
		n.Call().Batch(result, operands, n.Ints, func(items, _ int, do func(first, end int)) { do(0, items) })
	}
	for i := range out {
		out[i] = n.DType.Get(result.Bytes, i)
	}
}

func argSort(n *graph.Node, keys, out []uint64) {
	length, dtype := n.Shape[len(n.Shape)-1], n.Src[0].DType
	for start := 0; start < len(out); start += length {
		order, keys := out[start:][:length], keys[start:]
		for i := range order {
			order[i] = uint64(i)
		}
		slices.SortStableFunc(order, func(a, b uint64) int { return cmp.Compare(dtype.Int(keys[a]), dtype.Int(keys[b])) })
	}
}

// each calls fn with every position of a shape, in row-major order. fn may change the position.
func each(shape []int, fn func(i int, at []int)) {
	at := make([]int, len(shape))
	for i := range graph.Count(shape) {
		for axis, rest := len(shape)-1, i; axis >= 0; axis-- {
			at[axis], rest = rest%shape[axis], rest/shape[axis]
		}
		fn(i, at)
	}
}

// flat returns the row-major number of a position, or -1 if it is outside the shape.
func flat(shape, at []int) int {
	i := 0
	for axis, size := range shape {
		if at[axis] < 0 || at[axis] >= size {
			return -1
		}
		i = i*size + at[axis]
	}
	return i
}
