package tensor

import (
	"math"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
)

// Seed restarts the random numbers. The same seed and the same calls give the same numbers on every device.
// The generator is Threefry, so they are not PyTorch's.
func Seed(seed uint64) { handle.SetRandomState(seed, 0) }

// RandomState returns the seed, and how many keys have been drawn from it: one for each random op.
func RandomState() (seed, drawn uint64) { return handle.RandomState() }

// SetRandomState makes the random numbers go on from what [RandomState] has returned.
func SetRandomState(seed, drawn uint64) { handle.SetRandomState(seed, drawn) }

// A Key is 64 random bits, with which Go code can seed a generator of its own and so follow [Seed].
type Key uint64

// DrawKey draws a key, as a random op does. It panics inside a jitted function, which draws its numbers when it returns, and inside [Vmap].
func DrawKey() Key {
	if handle.Tracing() {
		panic(graph.Errorf("DrawKey", "cannot draw a key inside a jitted function, which draws its numbers when it returns"))
	}
	if handle.CurrentMode().Vmap {
		panic(graph.Errorf("DrawKey", "cannot draw a key inside Vmap, where all the samples would get the same one"))
	}
	return Key(handle.DrawKeys(1)[0])
}

// FoldIn returns an independent key for each number, such as that of a sample.
func (k Key) FoldIn(number int) Key { return Key(graph.Threefry(uint64(k), uint64(number))) }

// uniform draws multiples of a float type's precision from [0, 1).
func uniform(dtype graph.DType, shape []int, device string) *graph.Node {
	return uniformFrom(handle.RandomKey(device), dtype, shape)
}

func uniformFrom(key *graph.Node, dtype graph.DType, shape []int) *graph.Node {
	size, digits := working(dtype).Size(), 24
	if dtype == graph.Float64 {
		digits = 53
	} else if dtype.IsSmallFloat() {
		digits = dtype.Format().Mantissa + 1
	}
	x := key.Random(unsigned(size), graph.Count(shape))
	x = x.Binary(graph.Shr, integer(x, 8*size-digits)).Bitcast(signed(size)).Cast(working(dtype))
	return times(x, math.Ldexp(1, -digits)).Cast(dtype).Reshape(shape)
}

// normal draws from the standard normal distribution by the Box-Muller transform.
func normal(dtype graph.DType, shape []int, device string) *graph.Node {
	u := uniform(dtype, []int{2, graph.Count(shape)}, device)
	radius, angle := sqrt(times(log(oneMinus(u.Slice(0, 0, 1, 1))), -2)), times(u.Slice(0, 1, 1, 1), 2*math.Pi)
	return radius.Mul(angle.Unary(graph.Cos)).Reshape(shape)
}

// Rand draws Float32s uniformly from [0, 1).
func Rand(shape ...int) *Tensor {
	return kept(uniform(graph.Float32, newShape("Rand", shape), device.Default()))
}

// Randn draws Float32s from the standard normal distribution.
func Randn(shape ...int) *Tensor {
	return kept(normal(graph.Float32, newShape("Randn", shape), device.Default()))
}

// Uniform draws Float32s uniformly from between low and high.
func Uniform(low, high float64, shape ...int) *Tensor {
	if !(low <= high) {
		panic(graph.Errorf("Uniform", "low %v is not at or below high %v", low, high))
	}
	u := uniform(graph.Float32, newShape("Uniform", shape), device.Default())
	return kept(u.Mul(argument(u, high-low)).Add(argument(u, low)))
}

// Normal draws Float32s from the normal distribution with the given mean and standard deviation.
func Normal(mean, std float64, shape ...int) *Tensor {
	if !(std >= 0) {
		panic(graph.Errorf("Normal", "the standard deviation must be 0 or more, not %v", std))
	}
	z := normal(graph.Float32, newShape("Normal", shape), device.Default())
	return kept(z.Mul(argument(z, std)).Add(argument(z, mean)))
}

// RandInt draws Int64s uniformly from low up to but not including high.
func RandInt(low, high int, shape ...int) *Tensor {
	if low >= high {
		panic(graph.Errorf("RandInt", "low %d is not below high %d", low, high))
	}
	shape = newShape("RandInt", shape)
	x := handle.RandomKey(device.Default()).Random(graph.Uint64, graph.Count(shape))
	word := func(n int) *graph.Node { return graph.NewScalar(x.DType, x.Shape, x.Device, uint64(n)) }
	return kept(x.Binary(graph.Rem, word(high-low)).Add(word(low)).Bitcast(graph.Int64).Reshape(shape))
}

// Dropout zeroes each element with probability p, and scales the rest by 1/(1-p). It always does:
// the layer in package nn is the one that knows whether a model is training.
func (t *Tensor) Dropout(p float64) *Tensor {
	return t.formula("Dropout", floats, func(x *graph.Node) *graph.Node { return dropout("Dropout", x, p) }, p)
}

func dropout(op string, x *graph.Node, p float64) *graph.Node {
	needFraction(op, "the dropout probability", p)
	switch p {
	case 0:
		return x
	case 1:
		return times(x, 0)
	}
	u := uniformFrom(handle.OwnRandomKey(x.Device), graph.Float32, x.Shape)
	return x.Mul(masked(atMost(argument(u, p), u), argument(x, 1/(1-p)), 0))
}

func needFraction(op, what string, value float64) {
	if !(0 <= value && value <= 1) {
		panic(graph.Errorf(op, "%s must be from 0 to 1, not %v", what, value))
	}
}

// RandLike is [Rand] with the shape, float type and device of t.
func RandLike(t *Tensor) *Tensor {
	x := t.peek()
	return kept(uniform(floats("RandLike", x.DType), x.Shape, x.Device))
}

// RandnLike is [Randn] with the shape, float type and device of t.
func RandnLike(t *Tensor) *Tensor {
	x := t.peek()
	return kept(normal(working(floats("RandnLike", x.DType)), x.Shape, x.Device).Cast(x.DType))
}

// RandPerm returns the Int64s from 0 to n-1 in a random order.
func RandPerm(n int) *Tensor {
	checkShape("RandPerm", []int{n})
	return kept(handle.RandomKey(device.Default()).Random(graph.Uint64, n).ArgSort(false))
}

// Bernoulli draws 1 with the probability that each element gives, and else 0.
func (t *Tensor) Bernoulli() *Tensor {
	const op = "Bernoulli"
	x := t.node(op).Detach()
	p := x.Cast(working(floats(op, x.DType)))
	p = require(p, and(atMost(p.Like(0), p), atMost(p, p.Like(1))), op, "a probability is not from 0 to 1")
	return kept(uniform(p.DType, p.Shape, p.Device).Less(p).Cast(x.DType))
}

// Multinomial draws count Int64 positions along the last axis, with chances in proportion to the
// elements there. Without replacement, no position is drawn twice.
// It is then an error if fewer than count elements are above zero.
func (t *Tensor) Multinomial(count int, replacement bool) *Tensor {
	const op = "Multinomial"
	p := t.node(op).Detach()
	p = p.Cast(working(floats(op, p.DType)))
	needRank(op, p, 1)
	needPositive(op, "the count", count)
	last, distinct := len(p.Shape)-1, count
	if replacement {
		distinct = 1
	}
	if distinct > p.Shape[last] {
		panic(graph.Errorf(op, "cannot draw %d from shape %s", count, graph.Tuple(p.Shape)))
	}
	var drawn *graph.Node
	if replacement && count > 1 {
		drawn = drawByShare(p, count)
	} else {
		drawn = drawByRace(p, count)
	}
	// One check serves both faults: a bad weight counts for less than all the others together.
	counts := above(p, 0).Cast(graph.Int64)
	possible := sum(and(atMost(p.Like(0), p), isFinite(p)).Where(counts, integer(counts, -p.Shape[last])), []int{last})
	return kept(drawn.Assert(possible.Less(integer(possible, distinct)), neg(possible), func(lack int64) *Error {
		if lack > 0 {
			return graph.Errorf(op, "a weight is negative, infinite or NaN")
		}
		return graph.Errorf(op, "too few weights are above zero")
	}))
}

// drawByShare finds in whose share of [0, 1) each of count uniform numbers falls.
func drawByShare(p *graph.Node, count int) *graph.Node {
	last := len(p.Shape) - 1
	shape := checkShape("Multinomial", graph.Resized(p.Shape, last, count))
	// The running maximum keeps a weight of zero from gaining a share by the order of the additions.
	ends := masked(above(p, 0), p.Scan(graph.Add, last), 0).Scan(graph.Max, last)
	ends = ends.Div(ends.Slice(last, p.Shape[last]-1, 1, 1).Expand(p.Shape))
	return bisect(ends, uniform(p.DType, shape, p.Device), true)
}

// drawByRace gives each position an exponential clock that runs at the rate of its weight, and takes the first to ring.
func drawByRace(p *graph.Node, count int) *graph.Node {
	last := len(p.Shape) - 1
	speed := masked(above(p, 0), p.Div(neg(log(uniform(p.DType, p.Shape, p.Device)))), -1)
	if count == 1 {
		return argExtreme("Multinomial", graph.Max, speed, last)
	}
	return speed.ArgSort(true).Slice(last, 0, count, 1)
}
