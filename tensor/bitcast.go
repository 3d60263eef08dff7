package tensor

import "github.com/tinyrepl/tinyrepl/compiler/graph"

// Bitcast reads the bytes of t as another type. If that has another size, the last axis grows or
// shrinks to match, in little-endian order. Neither type may be Bool.
func (t *Tensor) Bitcast(dtype DType) *Tensor {
	const op = "Bitcast"
	x, to := t.node(op), numbers(op, dtype.checked(op))
	from, last := numbers(op, x.DType), len(x.Shape)-1
	if from.Size() == to.Size() {
		return wrap(x.Bitcast(to))
	}
	if last < 0 || x.Shape[last]*from.Size()%to.Size() != 0 {
		panic(graph.Errorf(op, "the last axis of %v %s does not make a whole number of %v", from, graph.Tuple(x.Shape), to))
	}
	narrow, wide := unsigned(min(from.Size(), to.Size())), unsigned(max(from.Size(), to.Size()))
	count, parts := x.Shape[last]*from.Size()/wide.Size(), wide.Size()/narrow.Size()
	shape := spliced(x.Shape, last, last+1, count, parts)
	shifts := times(spread(graph.NewIota(graph.Int32, parts, x.Device), shape, last+1), float64(8*narrow.Size())).Cast(wide)
	if from.Size() > to.Size() {
		x = unsqueeze(x.Bitcast(wide), last+1).Expand(shape).Binary(graph.Shr, shifts).Cast(narrow)
	} else {
		x = sum(x.Bitcast(narrow).Cast(wide).Reshape(shape).Binary(graph.Shl, shifts), []int{last + 1})
	}
	return wrap(x.Bitcast(to).Reshape(spliced(shape, last, last+2, count*wide.Size()/to.Size())))
}

// unsigned returns the unsigned integer type of a size in bytes.
func unsigned(size int) graph.DType {
	return [...]graph.DType{1: graph.Uint8, 2: graph.Uint16, 4: graph.Uint32, 8: graph.Uint64}[size]
}

// signed returns the signed integer type of a size in bytes.
func signed(size int) graph.DType {
	return [...]graph.DType{1: graph.Int8, 2: graph.Int16, 4: graph.Int32, 8: graph.Int64}[size]
}
