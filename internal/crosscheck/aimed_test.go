package crosscheck

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/quant"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// aimedLayers each arrange for a fast path of the compiler. They pass on an image, (batch, channels, height, width),
// or tokens, (batch, time, channels), so that any can follow any other.
var aimedLayers = []layer{
	winograd, winograd, winograd, winograd, selfAttention, selfAttention, selfAttention, feedForward,
	narrowLinear, narrowLinear, narrowLinear, narrowLinear, covariance, pooledUpToLength, addTransposed, norm, softmax, crop, recurrence, fewRows,
}

const (
	minChannels = 16      // for a vector of any processor
	minChained  = 300_000 // elements between two products, for them to run as a chain
)

func (p *program) channels() int { return pick(p, 16, 32, 32, 48, 64, 64, minChannels+p.IntN(64)) }

func (p *program) aimedShape() []int {
	if p.oneIn(2) {
		return []int{1 + p.IntN(3), p.channels(), 12 + p.IntN(16), 12 + p.IntN(16)}
	}
	return []int{1 + p.IntN(3), 150 + p.size(400), p.channels()}
}

func (p *program) tokens(x *value) *value {
	if x.Rank() == 4 {
		return p.unary(x, func(x T) T { return x.Flatten(2).Transpose(1, 2) }, "tokens")
	}
	return p.withRank(x, 3)
}

// image lays tokens out in a row, or the most of them that make a square.
func (p *program) image(x *value) *value {
	if x.Rank() == 4 {
		return x
	}
	x = p.unary(p.tokens(x), func(x T) T { return x.Transpose(1, 2) }, "channels first")
	if p.oneIn(3) {
		return x
	}
	side := int(math.Sqrt(float64(x.Dim(2))))
	return p.unary(x, func(x T) T { return x.Narrow(2, 0, side*side).Unflatten(2, side, side) }, "square")
}

// epilogue adds elementwise work, which can join the kernel of a product.
func (p *program) epilogue(x *value) *value {
	for range p.IntN(3) {
		x = pick(p, activation, activation, residual, mask, addTransposed)(p, x)
	}
	return x
}

func winograd(p *program, x *value) *value {
	x = p.image(x)
	in, out, taps := x.Dim(1), p.channels(), pick(p, 3, 3, 3, 5)
	kernel, padding := slices.Repeat([]int{taps}, x.Rank()-2), pick(p, 0, taps/2, taps/2, taps/2, taps-1)
	if x.Size()*out*graph.Count(kernel) > 2*maxProducts {
		return nil
	}
	op := []func(x, w, b T, options ...tensor.Option) T{T.Conv1d, T.Conv2d}[len(kernel)-1]
	w := p.weight(in*graph.Count(kernel), append([]int{out, in}, kernel...)...)
	return p.epilogue(p.apply([]*value{x, w, p.normal(0.3, out)}, func(in ...T) T {
		return op(in[0], in[1], in[2], tensor.Padding(padding))
	}, "convolution: padding", padding))
}

// selfAttention has enough heads to run as a chain. Its keys and values may go through a cache.
func selfAttention(p *program, x *value) *value {
	x = p.tokens(x)
	batch, time := x.Dim(0), x.Dim(1)
	shared := p.remembered(min(max(minChained/(batch*time*time), 800/(batch*time))+1, 8))
	heads, dim, limited := shared*pick(p, 1, 1, 2), pick(p, 16, 32, p.size(48)), p.oneIn(2)
	if batch*heads*time*time > 2*maxSize {
		return nil
	}
	q, k, v := p.heads(x, heads, dim), p.heads(x, shared, dim), p.heads(x, shared, dim)
	if room := p.size(100); limited && p.oneIn(2) {
		k, v = p.put(p.normal(1, batch, shared, time+room, dim), k, 2), p.put(p.normal(1, batch, shared, time+room, dim), v, 2)
	}
	return p.epilogue(p.mergeHeads(p.attend(q, k, v, limited)))
}

// feedForward is wide enough to run as a chain.
func feedForward(p *program, x *value) *value {
	x = p.tokens(x)
	width := x.Dim(2)
	hidden := p.remembered(min(minChained*width/x.Size()+p.size(100), 1500))
	if x.Size()*hidden > maxProducts {
		return nil
	}
	y := p.apply([]*value{x, p.weight(width, hidden, width), p.normal(0.3, hidden)}, func(in ...T) T { return in[0].Linear(in[1], in[2]) }, "linear")
	y = pick(p, activation, activation, softmax, mask)(p, y)
	return p.epilogue(p.binary(y, p.weight(hidden, hidden, p.channels()), T.MatMul, "matmul"))
}

// narrowLinear has a weight of halves or of quantised blocks. Tasks widen it for themselves only if it is
// larger than the other factor, so it has many rows, or is for the first few tokens alone.
func narrowLinear(p *program, x *value) *value {
	x = p.tokens(x)
	few := p.size(x.Dim(2) / x.Dim(0)) // so that it is also larger than the gradient
	y, in, isWhole := x, x.Dim(2), p.remembered(x.Size()/x.Dim(2)) < 600 && p.oneIn(3)
	if !isWhole {
		y = p.unary(x, func(x T) T { return x.Narrow(1, 0, min(few, x.Dim(1))) }, "first")
	}
	out := p.remembered(y.Size()/in + p.size(200))
	linear := func(y, w T) T { return y.Linear(w, nil) }
	switch spare := -in & (quant.Block - 1); p.IntN(5) {
	case 0, 1:
		y = p.binary(y, p.halfWeight(1/math.Sqrt(float64(in)), out, in), linear, "linear")
	case 2: // a product in integers rounds its activations, which leaves signs as they are
		shape := []int{y.Dim(0), y.Dim(1), 2 * (in + spare)}
		signs := p.leaf("signs", func(data, _ *rand.Rand) T { return normal(data, 1, shape...).Sign().Cast(tensor.Int8) })
		y = p.apply([]*value{signs, p.packedWeight(out, shape[2], true), y}, func(in ...T) T {
			return linear(in[0].Cast(in[2].DType()), in[1]).Add(in[2].MeanKeep(2))
		}, "in integers")
	default:
		y = p.unary(y, func(y T) T { return y.Pad([]int{0, spare}) }, "pad", spare)
		y = p.binary(y, p.packedWeight(out, in+spare, false), func(y, w T) T { return y.MatMul(w.T()) }, "matmul")
	}
	y = p.epilogue(y)
	y = p.binary(y, p.weight(out, out, in), T.MatMul, "matmul")
	return p.binary(x, y, func(x, y T) T { return x.Add(y.Pad([]int{0, 0, 0, x.Dim(1) - y.Dim(1)})) }, "add")
}

// fewRows takes the first few tokens through a wide layer, as a step of decoding does.
func fewRows(p *program, x *value) *value {
	x = p.tokens(x)
	few, in, wide, out := p.size(5), x.Dim(2), 512+p.size(200), 64+p.size(70)
	linear := func(y, w T) T { return y.Linear(w, nil) }
	y := p.unary(x, func(x T) T { return x.Narrow(1, 0, min(few, x.Dim(1))) }, "first")
	y = p.binary(y, p.weight(in, wide, in), linear, "linear")
	if p.oneIn(2) {
		y = p.binary(y, p.halfWeight(1/math.Sqrt(float64(wide)), out, wide), linear, "linear")
	} else {
		y = p.binary(y, p.weight(wide, out, wide), linear, "linear")
	}
	y = p.binary(p.epilogue(y), p.weight(out, out, in), T.MatMul, "matmul")
	return p.binary(x, y, func(x, y T) T { return x.Add(y.Pad([]int{0, 0, 0, x.Dim(1) - y.Dim(1)})) }, "add")
}

// covariance has a sum over all the tokens with few results, which is worth splitting.
func covariance(p *program, x *value) *value {
	x = p.tokens(x)
	count, width := x.Size()/x.Dim(2), x.Dim(2)
	if x.Size()*width > maxProducts {
		return nil
	}
	c := p.unary(x, func(x T) T { return x.Flatten(0, 1).T().MatMul(x.Flatten(0, 1)).Div(count).Tanh() }, "covariance")
	return p.binary(x, p.epilogue(c), func(x, c T) T { return x.MatMul(c).Div(math.Sqrt(float64(width))).Tanh() }, "matmul")
}

// pooledUpToLength adds to each token the mean of those before a length.
func pooledUpToLength(p *program, x *value) *value {
	x = p.tokens(x)
	time := x.Dim(1)
	pooled := p.binary(x, p.integers(0, time, pick(p, 1, x.Dim(0)), 1, 1), func(x, length T) T {
		return tensor.Where(tensor.Arange(time).To(x.Device()).Unsqueeze(1).Lt(length), x, 0).SumKeep(1).Div(time)
	}, "pooled")
	return p.binary(x, pooled, func(x, y T) T { return x.Add(y) }, "add")
}

// addTransposed adds a leaf whose last axis is another, so that a kernel has to transpose one of the two.
func addTransposed(p *program, x *value) *value {
	axis, shape := p.IntN(x.Rank()), x.Shape()
	shape[axis], shape[len(shape)-1] = shape[len(shape)-1], shape[axis]
	return p.binary(x, p.normal(0.5, shape...), func(x, y T) T { return x.Add(y.Transpose(axis, -1)) }, "add transposed", axis)
}
