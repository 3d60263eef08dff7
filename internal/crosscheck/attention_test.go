package crosscheck

import (
	"math"

	"github.com/tinyrepl/tinyrepl/tensor"
)

func attention(p *program, x *value) *value {
	q := x
	if q.Rank() != 4 || q.Dim(3) > 128 {
		q = p.withRank(q, 3)
		heads, dim := pick(p, 1, 2, 3, 4, 6, 8), p.size(64)
		if q.Size()*heads*dim > maxProducts {
			return nil
		}
		q = p.heads(q, heads, dim)
	}
	if p.oneIn(5) {
		few := min(q.Dim(2), pick(p, 1, 1, 2, 5))
		q = p.unary(q, func(q T) T { return q.Narrow(2, 0, few) }, "first")
	}
	batch, heads, queries, dim := q.Dim(0), q.Dim(1), q.Dim(2), q.Dim(3)
	shared, keys := pick(p, heads, p.divisor(heads)), pick(p, queries, p.size(min(700, maxSize/(batch*heads*queries))))
	if batch*heads*queries*keys > 2*maxSize {
		return nil
	}
	k, v := p.normal(1, batch, shared, keys, dim), p.normal(1, batch, shared, keys, pick(p, dim, p.size(64)))
	limited := p.oneIn(3)
	if shared == heads && keys == queries && p.oneIn(2) {
		k, v = activation(p, q), pick(p, q, v)
	} else if limited && keys >= queries && shared == heads {
		k = p.put(k, q, 2)
	}
	y := p.attend(q, k, v, limited)
	if p.oneIn(2) {
		return y
	}
	return p.mergeHeads(y)
}

// heads projects (batch, time, width) to (batch, count, time, dim).
func (p *program) heads(x *value, count, dim int) *value {
	y := p.binary(x, p.weight(x.Dim(2), x.Dim(2), count*dim), T.MatMul, "matmul")
	return p.unary(y, func(y T) T { return y.Unflatten(2, count, dim).Transpose(1, 2) }, "heads")
}

func (p *program) mergeHeads(x *value) *value {
	return p.unary(x, func(x T) T { return x.Transpose(1, 2).Flatten(2) }, "merge heads")
}

// attend is attention with any mask. If it is limited, it has a count of keys that is known only when it runs.
func (p *program) attend(q, k, v *value, limited bool) *value {
	batch, heads, queries, dim, shared, keys := q.Dim(0), q.Dim(1), q.Dim(2), q.Dim(3), k.Dim(1), k.Dim(2)
	causal, masking := p.oneIn(2), pick(p, "", "", "", "bools", "floats")
	in := []*value{q, k, v, p.integers(0, keys), p.normal(1, p.broadcast([]int{batch, heads, queries, keys})...)}
	return p.apply(in, p.rounded(func(in ...T) T {
		q, k, v, length, bias := in[0], in[1], in[2], in[3], in[4]
		var options []tensor.Option
		key, query, visible := tensor.Arange(keys).To(q.Device()), tensor.Arange(queries).To(q.Device()).Unsqueeze(1), tensor.Full(true).To(q.Device())
		if limited {
			options, visible, query = append(options, tensor.KeyLength(length)), key.Lt(length), query.Add(length).Sub(queries)
		}
		if causal {
			options, visible = append(options, tensor.Causal()), visible.And(key.Le(query))
		}
		switch masking {
		case "bools":
			options, visible = append(options, tensor.Mask(bias.Gt(-1))), visible.And(bias.Gt(-1))
		case "floats":
			options = append(options, tensor.Mask(bias))
		}
		if q.DType() != tensor.Float64 || p.spoilt { // the products below would take a NaN across the mask
			return tensor.Attention(q, k, v, options...)
		}
		// Alone, Attention would still be limited and run as a chain.
		scores := q.MatMul(k.RepeatInterleave(1, heads/shared).Realize().Transpose(2, 3)).Realize().Div(math.Sqrt(float64(dim)))
		if masking == "floats" {
			scores = scores.Add(bias)
		}
		weights := tensor.Where(visible.Realize(), scores, -1e30).Softmax(3).Mul(visible).Realize()
		return weights.MatMul(v.RepeatInterleave(1, heads/shared).Realize())
	}), "attention: causal", causal, "limited", limited, "mask", masking)
}

// put writes x into a leaf, which keeps it for the next call.
func (p *program) put(store, x *value, axis int) *value {
	start := p.integers(0, store.Dim(axis)-x.Dim(axis))
	store.next = p.apply([]*value{store, start, x}, func(in ...T) T { return in[0].PutAt(axis, in[1], in[2]) }, "put", axis)
	return store.next
}

// cache reads from a leaf, before or after it has written x there.
func cache(p *program, x *value) *value {
	axis, shape := p.IntN(x.Rank()), x.Shape()
	size := shape[axis]
	shape[axis] += p.size(2 * size)
	store := p.normal(1, shape...)
	from := pick(p, store, p.put(store, x, axis))
	options := p.IntN(2)
	return residual(p, p.apply([]*value{from, p.integers(0, shape[axis]-size), p.integers(1, size)}, func(in ...T) T {
		return in[0].NarrowAt(axis, in[1], size, []tensor.Option{tensor.Length(in[2])}[:options]...)
	}, "narrow at", axis, options))
}
