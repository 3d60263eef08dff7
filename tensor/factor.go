package tensor

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/host/linalg"
)

// FullMatrices makes [Tensor.QR] and [Tensor.SVD] complete their orthonormal factors to squares.
// Unless t is square, the results then have no gradient.
func FullMatrices() Option {
	return Option{"FullMatrices", func(s *settings) { s.fullMatrices = true }}
}

// QR factors each m×n matrix in the last two axes into q, with k = min(m, n) orthonormal columns, times
// the upper triangular r. It takes [FullMatrices]. The gradient is an error unless the first k columns are independent.
func (t *Tensor) QR(opts ...Option) (q, r *Tensor) {
	f := newFactoring("QR", t, opts)
	k := f.inner(f.m)
	ts := f.results(f.factors(qrRoutine, k, []int{f.m, k}, []int{k, f.n}), qrGradient)
	return ts[0], ts[1]
}

var qrRoutine = inFloat64(false, func(a []float64, m, n, k int) ([]float64, error) {
	q, r := linalg.QR(a, m, n, k)
	return append(q, r...), nil
})

// SVD factors each m×n matrix in the last two axes into u, times the diagonal matrix of the k = min(m, n)
// descending singular values s, times vh. u has k orthonormal columns, and vh has k such rows. It takes [FullMatrices].
// The signs of the singular vectors may differ from PyTorch's. Computing them panics if t is not finite.
func (t *Tensor) SVD(opts ...Option) (u, s, vh *Tensor) {
	f := newFactoring("SVD", t, opts)
	ts := f.results(f.factors(svdRoutine, asParam(f.full), []int{f.m, f.inner(f.m)}, []int{min(f.m, f.n)}, []int{f.inner(f.n), f.n}), svdGradient)
	return ts[0], ts[1], ts[2]
}

var svdRoutine = inFloat64(true, func(a []float64, m, n, full int) ([]float64, error) {
	u, s, vh, err := linalg.SVD(a, m, n, full == 1)
	return slices.Concat(u, s, vh), err
})

// Eigh returns the ascending eigenvalues of each symmetric matrix in the last two axes, and its orthonormal eigenvectors
// as columns. It reads only the lower triangle, and computing them panics if that is not finite. The signs of the vectors may
// differ from PyTorch's. As there, a gradient that comes through the vectors is not finite where two values are equal.
func (t *Tensor) Eigh() (values, vectors *Tensor) {
	f := newFactoring("Eigh", t, nil)
	needSquare(f.op, f.x)
	ts := f.results(f.factors(eighRoutine, 0, []int{f.n}, []int{f.n, f.n}), eighGradient)
	return ts[0], ts[1]
}

var eighRoutine = inFloat64(true, func(a []float64, n, _, _ int) ([]float64, error) {
	values, vectors, err := linalg.Eigh(a, n)
	return append(values, vectors...), err
})

// NewtonSchulz brings each matrix in the last two axes near an orthonormal one. It divides it by its
// norm, plus 1e-7, and then at each step applies an odd polynomial to its singular values. The
// coefficients are those of x, x³, x⁵ and so on.
func (t *Tensor) NewtonSchulz(steps int, coefficients ...float64) *Tensor {
	const op = "NewtonSchulz"
	if steps < 0 || len(coefficients) == 0 {
		panic(graph.Errorf(op, "needs 0 or more steps and a coefficient, not %d and %v", steps, coefficients))
	}
	return t.apply(op, floats, func(x *graph.Node) *graph.Node {
		needRank(op, x, 2)
		axes := graph.AxesFrom(len(x.Shape)-2, 2)
		wide := func(x *graph.Node) *graph.Node { return x } // which has the smaller Gram matrix
		if x.Shape[axes[0]] > x.Shape[axes[1]] {
			wide = transposed
		}
		x = wide(x.Div(plus(norm(op, 2)(x, axes), 1e-7).Expand(x.Shape)))
		for range steps {
			gram, y := chain(x, transposed(x)), x.Mul(argument(x, coefficients[len(coefficients)-1]))
			for _, c := range slices.Backward(coefficients[:len(coefficients)-1]) {
				y = chain(gram, y).Add(x.Mul(argument(x, c)))
			}
			x = y
		}
		return wide(x)
	})
}

// A factoring is the checked arguments of QR, SVD or Eigh.
type factoring struct {
	op    string
	x     *graph.Node // in the working type
	dtype graph.DType
	m, n  int
	full  bool
}

func newFactoring(op string, t *Tensor, opts []Option) factoring {
	x := t.node(op)
	needRank(op, x, 2)
	d, last := floats(op, x.DType), len(x.Shape)-1
	return factoring{op, x.Cast(working(d)), d, x.Shape[last-1], x.Shape[last], configure(op, opts, "FullMatrices").fullMatrices}
}

// inner returns how many orthonormal vectors of the given length a factor has.
func (f factoring) inner(length int) int {
	if f.full {
		return length
	}
	return min(f.m, f.n)
}

// results gives the factors their history. rule returns the gradient of x, given that of factor i.
func (f factoring) results(factors []*graph.Node, rule func(x *graph.Node, factors []*graph.Node, i int, g *graph.Node) *graph.Node) []*Tensor {
	ts := make([]*Tensor, len(factors))
	for i, factor := range factors {
		if f.x.Tracked && f.full && f.m != f.n {
			factors[i] = factor.Barrier(f.op + " with FullMatrices has no gradient unless the matrix is square")
		} else {
			factors[i] = withGradient(factor, f.x, func(g, _ *graph.Node) *graph.Node { return rule(f.x, factors, i, g) })
		}
		ts[i] = wrap(factors[i].Cast(f.dtype))
	}
	return ts
}

// factors returns what a routine makes of each matrix: factors of the given shapes, which it puts one after another.
func (f factoring) factors(r *graph.Routine, param int, shapes ...[]int) (factors []*graph.Node) {
	batch, start, total := f.x.Shape[:len(f.x.Shape)-2], 0, 0
	for _, shape := range shapes {
		total += graph.Count(checkShape(f.op, shape))
	}
	all := onHost(f.op, r, []int{total}, len(batch), []int{param}, f.x)
	for _, shape := range shapes {
		factors = append(factors, all.Slice(len(batch), start, graph.Count(shape), 1).Reshape(slices.Concat(batch, shape)))
		start += graph.Count(shape)
	}
	return factors
}

// chain multiplies matrices that are known to fit.
func chain(x *graph.Node, more ...*graph.Node) *graph.Node {
	for _, next := range more {
		x = matmul("MatMul", x, next)
	}
	return x
}

// qrGradient follows Roberts and Roberts, "QR and LQ decomposition matrix backpropagation algorithms".
// It splits x into its first k columns, which decide q, and the rest.
func qrGradient(x *graph.Node, factors []*graph.Node, i int, g *graph.Node) *graph.Node {
	q, r := factors[0], factors[1]
	gq, gr := g, r.Like(0)
	if i == 1 {
		gq, gr = q.Like(0), g
	}
	last := len(x.Shape) - 1
	k := q.Shape[last]
	head := func(a *graph.Node) *graph.Node { return a.Slice(last, 0, k, 1) }
	rest := func(a *graph.Node) *graph.Node { return a.Slice(last, k, x.Shape[last]-k, 1) }

	var ofRest []*graph.Node
	if k < x.Shape[last] {
		gq, ofRest = gq.Add(chain(rest(x), transposed(rest(gr)))), append(ofRest, chain(q, rest(gr)))
	}
	m := chain(head(r), transposed(head(gr))).Sub(chain(transposed(gq), q))
	mirrored := above(offDiagonal(m), 0).Where(transposed(m), m)
	ofHead := solveTriangular("QR", head(r), transposed(gq.Add(chain(q, mirrored))), true, false)
	return graph.Join(last, slices.Insert(ofRest, 0, transposed(ofHead))...)
}

// svdGradient follows Townsend, "Differentiating the singular value decomposition".
func svdGradient(_ *graph.Node, factors []*graph.Node, i int, g *graph.Node) *graph.Node {
	u, s, vh := factors[0], factors[1], factors[2]
	switch i {
	case 0:
		return leftVectorGradient(u, s, vh, g)
	case 1:
		return chain(u.Mul(byColumn(g, u)), vh)
	}
	return transposed(leftVectorGradient(transposed(vh), s, transposed(u), transposed(g)))
}

// byColumn spreads the last axis of v over the columns of matrices like m.
func byColumn(v, m *graph.Node) *graph.Node { return unsqueeze(v, len(v.Shape)-1).Expand(m.Shape) }

func leftVectorGradient(u, s, vh, g *graph.Node) *graph.Node {
	inside := chain(transposed(u), g)
	values := byColumn(s, inside)
	gaps := equals(offDiagonal(inside), 0).Where(values.Like(1), square(values).Sub(transposed(square(values))))
	turn := chain(u, inside.Sub(transposed(inside)).Div(gaps).Mul(values))
	if u.Size() > inside.Size() { // g may also point out of the span of u
		turn = turn.Add(g.Sub(chain(u, inside)).Div(byColumn(s, g)))
	}
	return chain(turn, vh)
}

// eighGradient follows Giles, "An extended collection of matrix derivative results". It is symmetric.
func eighGradient(_ *graph.Node, factors []*graph.Node, i int, g *graph.Node) *graph.Node {
	values, v := factors[0], factors[1]
	if i == 0 {
		return chain(v.Mul(byColumn(g, v)), transposed(v))
	}
	inside, values := chain(transposed(v), g), byColumn(values, v)
	gaps := equals(offDiagonal(v), 0).Where(v.Like(1), values.Sub(transposed(values)))
	return chain(v, times(inside.Sub(transposed(inside)), 0.5).Div(gaps), transposed(v))
}
