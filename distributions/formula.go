package distributions

import (
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

var (
	inf        = math.Inf(1)
	logSqrt2Pi = math.Log(2*math.Pi) / 2
)

// wider returns the float type that holds those among a and b.
func wider(a, b tensor.DType) tensor.DType {
	switch {
	case !b.IsFloat(), a == b:
		return a
	case !a.IsFloat():
		return b
	}
	return max(a, b, tensor.Float32)
}

// working returns the type in which a result of a float type is computed, to be rounded once.
func working(dtype tensor.DType) tensor.DType { return max(dtype, tensor.Float32) }

func cast(x *tensor.Tensor, dtype tensor.DType) *tensor.Tensor {
	if x.DType() == dtype {
		return x
	}
	return x.Cast(dtype)
}

// rounded returns a result as dtype, unless it is of integers.
func rounded(y *tensor.Tensor, dtype tensor.DType) *tensor.Tensor {
	if !y.DType().IsFloat() {
		return y
	}
	return cast(y, dtype)
}

// limits returns the least normal number of a float type, and the step from 1 to the next.
func limits(dtype tensor.DType) (tiny, eps float64) {
	switch dtype {
	case tensor.Float64:
		return 0x1p-1022, 0x1p-52
	case tensor.Float16:
		return 0x1p-14, 0x1p-10
	case tensor.BFloat16:
		return 0x1p-126, 0x1p-7
	default:
		return 0x1p-126, 0x1p-23
	}
}

// repeated gives x the leading axes in shape.
func repeated(x *tensor.Tensor, shape ...int) *tensor.Tensor {
	if len(shape) == 0 {
		return x
	}
	return x.Expand(slices.Concat(shape, x.Shape())...)
}

// openUnit draws uniformly from between 0 and 1, neither included, in the form of like.
func openUnit(like *tensor.Tensor) *tensor.Tensor {
	_, eps := limits(like.DType())
	return tensor.RandLike(like).Maximum(eps / 4) // the middle of the step that starts at 0
}

// xlogy returns x log y, which is 0 where both are.
func xlogy(x, y *tensor.Tensor) *tensor.Tensor {
	return x.Mul(tensor.Where(x.Eq(0).And(y.Eq(0)), 1, y).Log())
}

// weighted returns p times a logarithm, which is 0 where p is 0 and that is not finite.
func weighted(p, log *tensor.Tensor) *tensor.Tensor {
	return p.Mul(tensor.Where(p.Ne(0).Or(log.IsFinite()), log, 0))
}

// series evaluates a polynomial of two or more coefficients, whose constant comes first.
func series(x *tensor.Tensor, coefficients ...float64) *tensor.Tensor {
	y := tensor.FullLike(x, coefficients[len(coefficients)-1])
	for _, c := range slices.Backward(coefficients[:len(coefficients)-1]) {
		y = y.Mul(x).Add(c)
	}
	return y
}

// sumLast adds up the last count axes.
func sumLast(x *tensor.Tensor, count int) *tensor.Tensor {
	if count == 0 {
		return x
	}
	return x.Flatten(-count, -1).Sum(-1)
}

// rounds returns how many candidates a rejection sampler draws, each of which fails with the given chance. They are drawn at
// once, since a kernel cannot go on until one passes. The chance that all fail is far below the least that a uniform number can express.
func rounds(failure float64, dtype tensor.DType) int {
	_, eps := limits(dtype)
	return int(math.Ceil(math.Log(eps/256) / math.Log(failure)))
}

// firstAccepted picks from candidates along their first axis. If none is accepted it gives 0.
func firstAccepted(candidates, accepted *tensor.Tensor) *tensor.Tensor {
	return tensor.Where(accepted, candidates, 0).Gather(0, accepted.ArgMax(0).Unsqueeze(0)).Squeeze(0)
}
