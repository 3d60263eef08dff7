package tensor

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// Diagonal replaces axes a and b by a last one that runs along their diagonal, offset places further along b.
func (t *Tensor) Diagonal(offset, a, b int) *Tensor {
	x := t.node("Diagonal")
	needRank("Diagonal", x, 2)
	axes := axesOf("Diagonal", x.Shape, []int{a, b})
	return wrap(diagonal(x, offset, axes[0], axes[1]))
}

func diagonal(x *graph.Node, offset, a, b int) *graph.Node {
	rows, columns, axis := x.Shape[a], x.Shape[b], len(x.Shape)-2
	others := slices.DeleteFunc(graph.Axes(len(x.Shape)), func(i int) bool { return i == a || i == b })
	x = x.Permute(append(others, a, b))
	offset = min(max(offset, -rows), columns)
	row, column := max(-offset, 0), max(offset, 0)
	count := min(rows-row, columns-column)
	return x.Reshape(spliced(x.Shape, axis, axis+2, rows*columns)).Slice(axis, min(count, 1)*(row*columns+column), count, columns+1)
}

// Diag returns the diagonal of a matrix, or the square matrix that has a vector as its diagonal. That
// diagonal is offset places above the main one.
func (t *Tensor) Diag(offset int) *Tensor {
	x := t.node("Diag")
	switch len(x.Shape) {
	case 1:
		offset = min(max(offset, -maxSize), maxSize)
		x = x.Pad(0, max(offset, 0), max(-offset, 0), 0)
		x = x.Expand(checkShape("Diag", []int{x.Size(), x.Size()}))
		d := offDiagonal(x)
		return wrap(masked(d.Equal(integer(d, offset)), x, 0))
	case 2:
		return wrap(diagonal(x, offset, 0, 1))
	}
	panic(graph.Errorf("Diag", "needs a vector or a matrix, not shape %s", graph.Tuple(x.Shape)))
}

// offDiagonal returns how far above the main diagonal of the last two axes each element of x is.
func offDiagonal(x *graph.Node) *graph.Node {
	last := len(x.Shape) - 1
	dtype := graph.IndexType(max(x.Shape[last], x.Shape[last-1]))
	return positions(x, last, dtype).Sub(positions(x, last-1, dtype))
}

// Tril zeroes the elements of the last two axes that are more than offset places above the diagonal.
func (t *Tensor) Tril(offset int) *Tensor {
	return wrap(triangle("Tril", t.node("Tril"), offset, false))
}

// Triu zeroes the elements of the last two axes that are less than offset places above the diagonal.
func (t *Tensor) Triu(offset int) *Tensor {
	return wrap(triangle("Triu", t.node("Triu"), offset, true))
}

func triangle(op string, x *graph.Node, offset int, upper bool) *graph.Node {
	needRank(op, x, 2)
	d, last := offDiagonal(x), len(x.Shape)-1
	edge := integer(d, min(max(offset, -x.Shape[last-1]), x.Shape[last]))
	if upper {
		return masked(atMost(edge, d), x, 0)
	}
	return masked(atMost(d, edge), x, 0)
}
