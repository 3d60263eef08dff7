package distributions

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// MultivariateNormal is over vectors, with the mean loc and a symmetric, positive definite covariance matrix.
// Each method factors that matrix, which [MultivariateNormalTril] saves.
func MultivariateNormal(loc, covariance any) *Distribution {
	return multivariate(loc, argument{"covariance", covariance, symmetric}, (*tensor.Tensor).Cholesky)
}

// MultivariateNormalTril is [MultivariateNormal] with the covariance L Lᵀ, for an L that is lower triangular with a positive diagonal.
func MultivariateNormalTril(loc, scaleTril any) *Distribution {
	return multivariate(loc, argument{"scaleTril", scaleTril, triangular}, func(l *tensor.Tensor) *tensor.Tensor { return l.Tril(0) })
}

// MultivariateNormalPrecision is [MultivariateNormal] with the inverse of precision as its covariance.
func MultivariateNormalPrecision(loc, precision any) *Distribution {
	return multivariate(loc, argument{"precision", precision, symmetric}, func(p *tensor.Tensor) *tensor.Tensor {
		inverse := p.Flip(-2, -1).Cholesky().Flip(-2, -1).T() // of the factor that is wanted
		return inverse.SolveTriangular(tensor.Eye(p.Dim(-1)).Cast(p.DType()).To(p.Device()))
	})
}

var (
	symmetric = constraint{words: "be symmetric", axes: 2,
		holds: func(a *tensor.Tensor) *tensor.Tensor { return a.IsClose(a.T(), 1e-5, 1e-6) }}
	triangular = constraint{words: "be lower triangular, with a diagonal above 0", axes: 2,
		holds: func(l *tensor.Tensor) *tensor.Tensor { return l.Eq(l.Tril(0)).All(-1).And(diagonal(l).Gt(0)) }}
)

func diagonal(a *tensor.Tensor) *tensor.Tensor { return a.Diagonal(0, -2, -1) }

func multivariate(loc any, matrix argument, factor func(*tensor.Tensor) *tensor.Tensor) *Distribution {
	d := family("MultivariateNormal", func(p []*tensor.Tensor) law { return multivariateNormal{p[0], factor(p[1])} },
		argument{"loc", loc, anyReal.vector()}, matrix)
	size, m := d.parameters[0].tensor.Dim(-1), &d.parameters[1]
	if m.tensor.Dim(-1) != size || m.tensor.Dim(-2) != size {
		panic(tensor.Errorf(d.name, "%s has shape %v, but loc has %d elements", matrix.name, tensor.Shape(m.tensor.Shape()), size))
	}
	d.event, m.shape = []int{size}, nil // so that a matrix which the batch shares is factored once
	return d
}

// The batch of tril only broadcasts to that of loc.
type multivariateNormal struct{ loc, tril *tensor.Tensor }

// byColumns applies fn to the vectors in x that share each matrix, as the columns of one matrix.
func (m multivariateNormal) byColumns(x *tensor.Tensor, fn func(columns *tensor.Tensor) *tensor.Tensor) *tensor.Tensor {
	shape := x.Shape()
	split := len(shape) - m.tril.Rank() + 1
	return fn(x.Reshape(slices.Concat([]int{tensor.Shape(shape[:split]).Size()}, shape[split:])...).MoveAxis(0, -1)).MoveAxis(-1, 0).Reshape(shape...)
}

func (m multivariateNormal) draw(shape []int, _ tensor.DType) *tensor.Tensor {
	return m.byColumns(tensor.RandnLike(repeated(m.loc, shape...)), m.tril.MatMul).Add(m.loc)
}

// mahalanobis returns the square of the distance of x from the mean, in standard deviations.
func (m multivariateNormal) mahalanobis(x *tensor.Tensor) *tensor.Tensor {
	return m.byColumns(x.Sub(m.loc), func(columns *tensor.Tensor) *tensor.Tensor { return m.tril.SolveTriangular(columns) }).Square().Sum(-1)
}

// logScale returns half the log determinant of the covariance.
func (m multivariateNormal) logScale() *tensor.Tensor { return diagonal(m.tril).Log().Sum(-1) }

func (m multivariateNormal) size() float64 { return float64(m.loc.Dim(-1)) }

func (m multivariateNormal) logProb(x *tensor.Tensor) *tensor.Tensor {
	return m.mahalanobis(anyReal.value("MultivariateNormal", x)).Div(-2).Sub(m.logScale()).Sub(m.size() * logSqrt2Pi)
}

func (m multivariateNormal) entropy() *tensor.Tensor {
	return m.logScale().Add(m.size() * (0.5 + logSqrt2Pi)).Expand(m.loc.Shape()[:m.loc.Rank()-1]...)
}

func (m multivariateNormal) mean() *tensor.Tensor {
	return m.loc.Assert(diagonal(m.tril).Gt(0), "MultivariateNormal", "the covariance must be positive definite")
}

func (m multivariateNormal) variance() *tensor.Tensor {
	return m.tril.Square().Sum(-1).Expand(m.loc.Shape()...)
}

func (m multivariateNormal) divergence(q multivariateNormal) *tensor.Tensor {
	trace := q.tril.SolveTriangular(m.tril).Square().Sum(-2, -1)
	return trace.Add(q.mahalanobis(m.loc)).Sub(m.size()).Div(2).Add(q.logScale()).Sub(m.logScale())
}
