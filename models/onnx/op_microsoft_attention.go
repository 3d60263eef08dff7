package onnx

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// paddedAttention returns the attention that Attention and MultiHeadAttention have in common. Its queries are the last of the keys.
// padding is the length of each sequence; or its end, and after all those its start; or a 0 for each key that is padding.
func paddedAttention(n *spec) func(q, k, v, padding, bias ten) ten {
	s, filter, isCausal := scoring{scale: n.float("scale", 0)}, n.float("mask_filter_value", -10000), n.flag("unidirectional")
	return func(q, k, v, padding, bias ten) ten {
		batch, keys := q.Dim(0), positions(k.Dim(2), q)
		var seen ten
		switch {
		case padding == nil:
		case padding.Rank() == 1 && padding.Size() == batch:
			seen = keys.Lt(along(padding, 0, 4))
		case padding.Rank() == 1 && padding.Size() == 2*batch:
			seen = keys.Lt(along(padding.Narrow(0, 0, batch), 0, 4)).And(keys.Ge(along(padding.Narrow(0, batch, batch), 0, 4)))
		case padding.Rank() == 2, padding.Rank() == 3:
			seen = padding.Gt(0).Reshape(padding.Dim(0), 1, -1, padding.Dim(-1))
		default:
			refuse("a mask of shape %v", tensor.Shape(padding.Shape()))
		}
		if seen != nil {
			bias = masked(bias, tensor.Where(seen, 0.0, filter))
		}
		if isCausal {
			bias = masked(bias, causal(q, k, k.Dim(2)-q.Dim(2)))
		}
		return mergeHeads(s.attend(q, k, v, bias))
	}
}

// projectedAttention returns self-attention of queries, keys and values that lie side by side. past has the keys and then the values.
func projectedAttention(n *spec) func(qkv, padding, past, bias ten) []value {
	attend, heads, sizes := paddedAttention(n), n.int("num_heads", 0), n.ints("qkv_hidden_sizes")
	n.only("do_rotary", 0)
	n.only("past_present_share_buffer", 0)
	n.idle("rotary_embedding_dim")
	keeps := n.wants(1)
	return func(qkv, padding, past, bias ten) []value {
		parts := qkv.Chunk(2, 3)
		if len(sizes) > 0 {
			parts = qkv.Split(2, sizes...)
		}
		q, k, v := splitHeads(parts[0], heads), splitHeads(parts[1], heads), splitHeads(parts[2], heads)
		if past != nil {
			k, v = afterPast(past.Index(0), k), afterPast(past.Index(1), v)
		}
		if !keeps {
			return valuesOf(attend(q, k, v, padding, bias))
		}
		return valuesOf(attend(q, k, v, padding, bias), tensor.Stack(0, k, v))
	}
}

func packedAttention(n *spec) kernel {
	attend := projectedAttention(n)
	return func(a *args) []value {
		return attend(plus(a.tensor(0).MatMul(a.tensor(1)), a.optional(2)), a.optional(3), a.optional(4), a.optional(5))
	}
}

func qAttention(n *spec) kernel {
	attend := projectedAttention(n)
	return func(a *args) []value {
		sums := integerProduct(tensor.Float32, a.tensor(0), a.optional(6), a.tensor(1), a.optional(7))
		return attend(sums.Mul(a.tensor(3).Mul(a.tensor(4))).Add(a.tensor(2)), a.optional(5), a.optional(8), nil)
	}
}

func multiHeadAttention(n *spec) kernel {
	attend, heads, isCausal := paddedAttention(n), n.int("num_heads", 0), n.flag("unidirectional")
	if n.without(8, "a shared cache"); n.input(1) == nil || n.input(2) == nil || n.wants(3) {
		refuse("packed inputs, or scores as an output")
	}
	return func(a *args) []value {
		qkv := a.tensors(a.in[:3])
		for i, x := range qkv {
			if x.Rank() == 4 { // keys and values of another sequence, which have their bias and their heads already
				continue
			}
			if start := min(i, 2) * a.value(0).shape()[2]; a.has(3) {
				x = x.Add(a.tensor(3).Narrow(0, start, x.Dim(2)))
			}
			qkv[i] = splitHeads(x, heads)
		}
		if queries, keys := qkv[0].Dim(2), qkv[1].Dim(2); isCausal && queries > 1 && queries != keys { // nothing says how they line up
			refuse("unidirectional attention of %d queries to %d new keys", queries, keys)
		}
		k, v := afterPast(a.optional(6), qkv[1]), afterPast(a.optional(7), qkv[2])
		return valuesOf(attend(qkv[0], k, v, a.optional(4), a.optional(5)), k, v)
	}
}

// groupQueryAttention is causal, with a cache in which each sequence has a length of its own. Input 5 has the last position of each.
func groupQueryAttention(n *spec) kernel {
	s, heads, keyHeads := scoring{n.float("scale", 0), n.float("softcap", 0)}, n.int("num_heads", 0), n.int("kv_num_heads", 0)
	rotary, interleaved, window := n.flag("do_rotary"), n.flag("rotary_interleaved"), n.int("local_window_size", -1)
	n.without(11, "sinks or a quantised cache")
	n.only("qk_output", 0)
	if n.int("smooth_softmax", -1) == 1 {
		refuse("smooth_softmax")
	}
	return func(a *args) []value {
		var q, k, v ten
		if a.has(1) {
			q, k, v = splitHeads(a.tensor(0), heads), splitHeads(a.tensor(1), keyHeads), splitHeads(a.tensor(2), keyHeads)
		} else {
			parts := splitHeads(a.tensor(0), heads+2*keyHeads).Split(1, heads, keyHeads, keyHeads)
			q, k, v = parts[0], parts[1], parts[2]
		}
		count, total, last := q.Dim(2), a.number(6).whole, a.tensor(5).Cast(tensor.Int64).Reshape(-1, 1)
		first := last.Sub(count - 1)
		if count == total { // a prompt, whose padding is at its end
			first = tensor.ZerosLike(last)
		}
		at := first.Add(positions(count, q)) // (batch, count)
		if rotary {
			places := at
			if a.has(9) {
				places = positionsFrom(a.tensor(9), count)
			}
			cos, sin := a.tensor(7).Embedding(places), a.tensor(8).Embedding(places)
			q, k = rotated(q, cos, sin, interleaved), rotated(k, cos, sin, interleaved)
		}
		k, v = cached(a.optional(3), k, first, total), cached(a.optional(4), v, first, total)
		keys, own := positions(total, q), at.Reshape(-1, 1, count, 1)
		seen := keys.Le(own.Minimum(last.Reshape(-1, 1, 1, 1)))
		if window > 0 {
			seen = seen.And(keys.Gt(own.Sub(window)))
		}
		return valuesOf(mergeHeads(s.attend(q, k.Narrow(2, 0, total), v.Narrow(2, 0, total), masked(a.optional(10), seen))), k, v)
	}
}

// cached returns a cache of at least total places, which has x from each sequence's first free one on, and then zeros.
func cached(past, x, first ten, total int) ten {
	if past == nil || past.Size() == 0 {
		past = tensor.ZerosLike(x)
	}
	past = padAxis(past, 2, 0, max(total-past.Dim(2), 0))
	at := positions(past.Dim(2), x).Sub(first).Reshape(-1, 1, past.Dim(2), 1)
	fresh := x
	if x.Dim(2) > 1 {
		fresh = x.Gather(2, at.Clamp(0, x.Dim(2)-1).Expand(past.Shape()...))
	}
	return tensor.Where(at.Lt(0), past, tensor.Where(at.Lt(x.Dim(2)), fresh, 0))
}

// positionsFrom returns positions of (batch, count), which may be given by the first alone.
func positionsFrom(given ten, count int) ten {
	if given.Size() == 1 {
		return given.Reshape(1, 1).Add(positions(count, given))
	}
	return given
}

func rotaryEmbeddingByPositions(n *spec) kernel {
	rotate := rotator(n)
	if n.only("is_packed_batching", 0); !slices.Contains([]float64{0, 1}, n.float("scale", 1)) {
		refuse("a scale")
	}
	return single(func(a *args) ten {
		x := a.tensor(0)
		places := positionsFrom(a.tensor(1), x.Dim(-2))
		return rotate(x, a.tensor(2).Embedding(places), a.tensor(3).Embedding(places))
	})
}
