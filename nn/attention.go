package nn

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// MultiheadAttention is the attention of a transformer. InProjWeight is (3·dim, dim), for the queries,
// keys and values in that order. The biases may be nil.
type MultiheadAttention struct {
	InProjWeight, InProjBias *tensor.Tensor
	OutProj                  *Linear

	heads int
	mode  Mode
	opts  options
	hooks Hooks
}

// NewMultiheadAttention returns attention over dim features, which the heads share out.
// It takes BatchFirst, Causal, DropoutRate and NoBias.
func NewMultiheadAttention(dim, heads int, opts ...Option) *MultiheadAttention {
	const op = "NewMultiheadAttention"
	if checkSizes(op, dim, heads); dim%heads != 0 {
		panic(tensor.Errorf(op, "%d heads do not divide %d features", heads, dim))
	}
	l := &MultiheadAttention{heads: heads, opts: accept(op, opts, "BatchFirst", "Causal", "DropoutRate", "NoBias")}
	l.InProjWeight = uniform(float64(dim+3*dim)/6, 3*dim, dim) // Glorot's bound
	l.OutProj = NewLinear(dim, dim, NoBias())
	if !l.opts.has("NoBias") {
		l.InProjBias, l.OutProj.Bias = constant(0, 3*dim), constant(0, dim)
	}
	return l
}

// Forward lets x, which is (time, batch, dim), attend to itself.
func (l *MultiheadAttention) Forward(x *tensor.Tensor) *tensor.Tensor { return l.Attend(x, x, x) }

// Attend returns what each query gathers from the values, by its likeness to the keys. All are (time, batch, dim).
// The options are those of tensor.Attention, to which a mask is given against (batch, heads, queries, keys).
func (l *MultiheadAttention) Attend(query, key, value *tensor.Tensor, opts ...tensor.Option) *tensor.Tensor {
	return l.hooks.Call(query, func(x *tensor.Tensor) *tensor.Tensor {
		same := func(t *tensor.Tensor) *tensor.Tensor { // a hook that replaces the input of self-attention does so in all its roles
			if t == query {
				return x
			}
			return t
		}
		return l.attend(x, same(key), same(value), opts)
	})
}

func (l *MultiheadAttention) attend(query, key, value *tensor.Tensor, opts []tensor.Option) *tensor.Tensor {
	if opts = slices.Concat(l.opts.forOp(), opts); l.mode.Training() {
		if p := setting(l.opts, "DropoutRate", 0.0); p > 0 {
			opts = append(opts, tensor.DropoutRate(p))
		}
	}
	y := tensor.Attention(l.project(0, query), l.project(1, key), l.project(2, value), opts...).Transpose(1, 2)
	if !l.opts.has("BatchFirst") {
		y = y.Transpose(0, 1)
	}
	return l.OutProj.Forward(y.Reshape(query.Shape()...))
}

// project applies one of the three projections, and returns (batch, heads, time, dim/heads).
func (l *MultiheadAttention) project(which int, x *tensor.Tensor) *tensor.Tensor {
	if x.Rank() != 3 {
		panic(tensor.Errorf("MultiheadAttention", "needs a batch of sequences, with three axes, not %s", shapeOf(x)))
	}
	type projection struct {
		which, heads int
		batchFirst   bool
	}
	return memoized(projection{which, l.heads, l.opts.has("BatchFirst")}, func() *tensor.Tensor {
		dim, bias := l.InProjWeight.Dim(1), l.InProjBias
		if bias != nil {
			bias = bias.Narrow(0, which*dim, dim)
		}
		y := l.opts.timeFirst(x.Linear(l.InProjWeight.Narrow(0, which*dim, dim), bias))
		return y.Reshape(y.Dim(0), y.Dim(1), l.heads, dim/l.heads).Permute(1, 2, 0, 3)
	}, x, l.InProjWeight, l.InProjBias)
}
