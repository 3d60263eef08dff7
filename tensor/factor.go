package tensor

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/linalg"
)

// FullMatrices makes [Tensor.QR] and [Tensor.SVD] complete their orthonormal factors to squares.
// Unless t is square, the results then have no gradient.
func FullMatrices() Option {
	return Option{"FullMatrices", func(s *settings) { s.fullMatrices = true }}
}

// QR factors each m×n matrix in the last two axes into q, with k = min(m, n) orthonormal columns, times
// the upper triangular r. It computes at once, on the host, so a jitted function cannot call it.
// It takes [FullMatrices].
func (t *Tensor) QR(opts ...Option) (q, r *Tensor) {
	f := newFactoring("QR", t, opts)
	k := f.inner(f.m)
	parts := onHost("QR", f.x, [][]int{{f.m, k}, {k, f.n}}, func(a []float64) [][]float64 {
		q, r := linalg.QR(a, f.m, f.n, k)
		return [][]float64{q, r}
	})
	ts := f.results(parts, qrGradient)
	return ts[0], ts[1]
}

// SVD factors each m×n matrix in the last two axes into u, times the diagonal matrix of the k = min(m, n)
// descending singular values s, times vh. u has k orthonormal columns, and vh has k such rows. It computes
// at once, on the host, so a jitted function cannot call it. It takes [FullMatrices].
// The signs of the singular vectors may differ from PyTorch's.
func (t *Tensor) SVD(opts ...Option) (u, s, vh *Tensor) {
	f := newFactoring("SVD", t, opts)
	parts := onHost("SVD", f.x, [][]int{{f.m, f.inner(f.m)}, {min(f.m, f.n)}, {f.inner(f.n), f.n}}, func(a []float64) [][]float64 {
		u, s, vh, err := linalg.SVD(a, f.m, f.n, f.full)
		if err != nil {
			panic(graph.Errorf("SVD", "%w", err))
		}
		return [][]float64{u, s, vh}
	})
	ts := f.results(parts, svdGradient)
	return ts[0], ts[1], ts[2]
}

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

// A factoring is the checked arguments of QR or SVD.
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

// onHost computes x now, and calls fn on each matrix in its last two axes, for results of the given shapes.
func onHost(op string, x *graph.Node, shapes [][]int, fn func(a []float64) [][]float64) []*graph.Node {
	lead := x.Shape[:len(x.Shape)-2]
	data, size := elements[float64](op, x), graph.Count(x.Shape[len(lead):])
	values := make([][]float64, len(shapes))
	for i := range graph.Count(lead) {
		for j, part := range fn(data[i*size:][:size]) {
			values[j] = append(values[j], part...)
		}
	}
	results := make([]*graph.Node, len(shapes))
	for j, shape := range shapes {
		stored := make([]byte, len(values[j])*x.DType.Size())
		convert(stored, x.DType, bytesOf(values[j]), graph.Float64)
		results[j] = fromBytes(x.DType, slices.Concat(lead, shape), x.Device, stored)
	}
	return results
}

// chain multiplies matrices that are known to fit.
func chain(x *graph.Node, more ...*graph.Node) *graph.Node {
	for _, next := range more {
		x = matmul("MatMul", x, next)
	}
	return x
}

func invertUpper(r *graph.Node) *graph.Node {
	n := r.Shape[len(r.Shape)-1]
	inverse := onHost("QR", r, [][]int{{n, n}}, func(a []float64) [][]float64 { return [][]float64{linalg.InvertUpper(a, n)} })[0]
	return withGradient(inverse, r, func(g, y *graph.Node) *graph.Node { return neg(chain(transposed(y), g, transposed(y))) })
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

	gq = gq.Add(chain(rest(x), transposed(rest(gr))))
	m := chain(head(r), transposed(head(gr))).Sub(chain(transposed(gq), q))
	mirrored := above(offDiagonal(m), 0).Where(transposed(m), m)
	return graph.Join(last, chain(gq.Add(chain(q, mirrored)), transposed(invertUpper(head(r)))), chain(q, rest(gr)))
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
