package nn

import "github.com/tinyrepl/tinyrepl/tensor"

// A KVCache keeps the keys and values of one attention layer while a sequence is decoded.
// Both are (batch, heads, capacity, dim).
type KVCache struct{ Keys, Values *tensor.Tensor }

// NewKVCache returns an empty cache of Float32 for capacity positions.
func NewKVCache(batch, heads, capacity, dim int) *KVCache {
	checkSizes("NewKVCache", batch, heads, capacity, dim)
	return &KVCache{tensor.Zeros(batch, heads, capacity, dim), tensor.Zeros(batch, heads, capacity, dim)}
}

// Attend is causal [tensor.Attention] for the positions from start on, whose k and v it stores first.
// start is an integer tensor of one element. In a jitted function the cache is written in place, and
// the work follows start, not the capacity. A nil cache has no earlier positions, and ignores start.
// Gradients reach k and v only with a nil cache.
func (c *KVCache) Attend(q, k, v, start *tensor.Tensor, opts ...tensor.Option) *tensor.Tensor {
	opts = append([]tensor.Option{tensor.Causal()}, opts...)
	if c == nil {
		return tensor.Attention(q, k, v, opts...)
	}
	c.Keys.Assign(c.Keys.PutAt(2, start, k))
	c.Values.Assign(c.Values.PutAt(2, start, v))
	return tensor.Attention(q, c.Keys, c.Values, append(opts, tensor.KeyLength(start.Add(k.Dim(2))))...)
}
