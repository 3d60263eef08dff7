package tile

import (
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

// A basis is the points at which Winograd's method multiplies: 0, each of these with either sign, and infinity.
// For data d, taps g and two weights y, the sum of y[i]*g[k]*d[i+k] is the sum over the points of
//
//	evaluate(y) * scaled(evaluate(g)) * spread(d)
//
// So leaving out y gives a convolution, and leaving out g the gradient of its taps.
type basis struct {
	*nest.Table
	pairs []float64
}

// pairsFor has the points for each number of taps. Those for five are chosen to keep the rounding error small.
var pairsFor = map[int][]float64{3: {1}, 5: {0.625, 1.5}}

// A line is the values along one axis of a tile.
type line = []*nest.Value

func (b basis) size() int { return 2*len(b.pairs) + 2 }

// evaluate returns the values at the points of the polynomial with coefficients x.
func (b basis) evaluate(x line) line {
	values := line{x[0]}
	for _, p := range b.pairs {
		even, odd := b.dot(powers(1, p*p, len(x)), everyOther(x)), b.dot(powers(p, p*p, len(x)), everyOther(x[1:]))
		values = append(values, b.add(even, odd), b.sub(even, odd))
	}
	return append(values, x[len(x)-1])
}

// gather is the transpose of evaluate, for a polynomial of count coefficients.
func (b basis) gather(values line, count int) line {
	x := make(line, count)
	for i := range x {
		var weights []float64
		var terms line
		for j, p := range b.pairs {
			pair := [2]func(x, y *nest.Value) *nest.Value{b.add, b.sub}[i%2](values[2*j+1], values[2*j+2])
			weights, terms = append(weights, math.Pow(p, float64(i))), append(terms, pair)
		}
		x[i] = b.dot(weights, terms)
	}
	x[0], x[count-1] = b.add(x[0], values[0]), b.add(x[count-1], values[len(values)-1])
	return x
}

// spread weighs the data, for each point, by the coefficients of the polynomial that is 0 at all the other points.
// The first datum reaches only the point 0 and the last only infinity, so a NaN gets into no result that does not read it.
func (b basis) spread(d line) line {
	all := withRoots(b.pairs)
	values := line{b.dot(all, everyOther(d))}
	for j, p := range b.pairs {
		others := withRoots(slices.Delete(slices.Clone(b.pairs), j, j+1))
		even, odd := b.dot(others, everyOther(d[2:])), b.times(p, b.dot(others, everyOther(d[1:])))
		values = append(values, b.add(even, odd), b.sub(even, odd))
	}
	return append(values, b.dot(all, everyOther(d[1:])))
}

// scaled divides the value for each point by the value there of spread's polynomial.
func (b basis) scaled(values line) line {
	result := line{b.times(1/withRoots(b.pairs)[0], values[0])}
	for j, p := range b.pairs {
		divisor := 2 * p * p
		for _, q := range b.pairs {
			if q != p {
				divisor *= p*p - q*q
			}
		}
		result = append(result, b.times(1/divisor, values[2*j+1]), b.times(1/divisor, values[2*j+2]))
	}
	return append(result, values[len(values)-1])
}

// withRoots returns the coefficients, lowest first, of the polynomial whose roots are the squares of the given numbers.
func withRoots(roots []float64) []float64 {
	c := []float64{1}
	for _, root := range roots {
		c = slices.Insert(c, 0, 0)
		for i := range c[1:] {
			c[i] -= root * root * c[i+1]
		}
	}
	return c
}

func powers(first, ratio float64, count int) []float64 {
	list := []float64{first}
	for len(list) < count {
		list = append(list, list[len(list)-1]*ratio)
	}
	return list
}

func everyOther(x line) (kept line) {
	for i := 0; i < len(x); i += 2 {
		kept = append(kept, x[i])
	}
	return kept
}

// dot returns a weighted sum, of as many terms as there are both weights and values.
func (b basis) dot(weights []float64, x line) *nest.Value {
	last := min(len(weights), len(x)) - 1
	sum := b.times(weights[last], x[last])
	for i, weight := range weights[:last] {
		if term := b.times(math.Abs(weight), x[i]); weight < 0 {
			sum = b.sub(sum, term)
		} else {
			sum = b.add(sum, term)
		}
	}
	return sum
}

func (b basis) add(x, y *nest.Value) *nest.Value { return b.Compute(graph.Add, x.DType, x, y) }
func (b basis) sub(x, y *nest.Value) *nest.Value { return b.Compute(graph.Sub, x.DType, x, y) }

func (b basis) times(c float64, x *nest.Value) *nest.Value {
	if c == 1 {
		return x
	}
	return b.Compute(graph.Mul, x.DType, x, b.Const(x.DType, x.DType.FromFloat(c)))
}

// alongEachAxis passes the lines along each axis of a row-major tile through a function of that axis's basis.
func alongEachAxis(tile []*nest.Value, sizes []int, bases []basis, change func(basis, line) line) []*nest.Value {
	// Each round changes the last axis and makes it the first.
	for axis, size := range slices.Backward(sizes) {
		var lines []line
		for old := range slices.Chunk(tile, size) {
			lines = append(lines, change(bases[axis], old))
		}
		tile = nil
		for i := range lines[0] {
			for _, l := range lines {
				tile = append(tile, l[i])
			}
		}
	}
	return tile
}
