package onnx

import (
	"math"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// splitHeads turns (batch, length, heads·size) into (batch, heads, length, size).
func splitHeads(x ten, heads int) ten {
	if heads < 1 || x.Rank() != 3 || x.Dim(2)%heads != 0 {
		fail("shape %v does not split into %d heads", tensor.Shape(x.Shape()), heads)
	}
	return x.Unflatten(2, heads, x.Dim(2)/heads).Transpose(1, 2)
}

func mergeHeads(x ten) ten { return x.Transpose(1, 2).Flatten(2) }

// afterPast appends keys or values to those before them, if there are any.
func afterPast(past, x ten) ten {
	if past == nil || past.Size() == 0 {
		return x
	}
	return tensor.Cat(2, past, x)
}

// masked applies a mask of bools or floats, or nil, to scores or to another mask.
func masked(x, mask ten) ten {
	switch {
	case mask == nil:
		return x
	case x == nil:
		return mask
	case mask.DType() != tensor.Bool && x.DType() == tensor.Bool:
		return masked(mask, x)
	case mask.DType() != tensor.Bool:
		return x.Add(mask)
	case x.DType() == tensor.Bool:
		return x.And(mask)
	}
	return tensor.Where(mask, x, math.Inf(-1))
}

// causal lets each query see the keys up to its own, of which some come before the first query: an int, or a tensor of one for each sequence.
func causal(q, k ten, before any) ten {
	return positions(k.Dim(-2), q).Le(positions(q.Dim(-2), q).Unsqueeze(1).Add(before))
}

// A scoring is the attributes that all kinds of attention have. 0 stands for the default of each.
type scoring struct{ scale, softcap float64 }

func (s scoring) factor(q ten) float64 {
	if s.scale == 0 {
		return 1 / math.Sqrt(float64(q.Dim(-1)))
	}
	return s.scale
}

// grouped repeats each head of keys or values for the queries that share it.
func grouped(x, q ten) ten { return x.RepeatInterleave(1, q.Dim(1)/x.Dim(1)) }

// steps returns the scores as they are made, capped, masked and normalised.
func (s scoring) steps(q, k, mask ten) [4]ten {
	raw := wide(q).MatMul(grouped(k, q).T()).Mul(s.factor(q))
	capped := raw
	if s.softcap > 0 {
		capped = raw.Div(s.softcap).Tanh().Mul(s.softcap)
	}
	biased := masked(capped, mask)
	return [4]ten{raw, capped, biased, tensor.Where(biased.Eq(math.Inf(-1)).AllKeep(-1), 0, biased.Softmax(-1))}
}

// attend takes (batch, heads, length, size). A query that may see nothing gives zeros.
func (s scoring) attend(q, k, v, mask ten) ten {
	if s.softcap > 0 {
		return s.steps(q, k, mask)[3].MatMul(grouped(v, q)).Cast(q.DType())
	}
	return tensor.Attention(q, k, v, tensor.Mask(mask), tensor.Scale(s.factor(q))).Cast(q.DType())
}

func attention(n *spec) kernel {
	s, isCausal := scoring{n.float("scale", 0), n.float("softcap", 0)}, n.flag("is_causal")
	heads, keyHeads, shown, showsScores := n.int("q_num_heads", 0), n.int("kv_num_heads", 0), n.int("qk_matmul_output_mode", 0), n.wants(3)
	n.idle("softmax_precision") // it is Float32 or better
	return func(a *args) []value {
		q, k, v, mask := a.tensor(0), a.tensor(1), a.tensor(2), a.optional(3)
		merged := q.Rank() == 3
		if merged {
			q, k, v = splitHeads(q, heads), splitHeads(k, keyHeads), splitHeads(v, keyHeads)
		}
		fresh := k.Dim(2)
		if k, v = afterPast(a.optional(4), k), afterPast(a.optional(5), v); mask != nil && mask.Rank() > 0 {
			hidden, _ := limits(mask.DType())
			mask = padAxis(mask, mask.Rank()-1, 0, k.Dim(2)-mask.Dim(-1), tensor.Fill(hidden))
		}
		var before any = k.Dim(2) - fresh
		if a.has(6) { // the cache is kept outside, and the queries are the last of the keys in use
			lengths := along(a.tensor(6), 0, 4)
			mask, before = masked(mask, positions(k.Dim(2), q).Lt(lengths)), lengths.Sub(q.Dim(2))
		}
		if isCausal {
			mask = masked(mask, causal(q, k, before))
		}
		y := s.attend(q, k, v, mask)
		if merged {
			y = mergeHeads(y)
		}
		if !showsScores {
			return valuesOf(y, k, v)
		}
		return valuesOf(y, k, v, s.steps(q, k, mask)[shown].Cast(q.DType()))
	}
}

func flexAttention(n *spec) kernel {
	s := scoring{scale: n.float("scale", 0)}
	precision, given := n.dtype("softmax_precision")
	bodies := mapped([]string{"score_mod", "prob_mod"}, func(name string) *graph {
		if !n.has(name) {
			return nil
		}
		return n.body(name)
	})
	return single(func(a *args) ten {
		q, k, v := a.tensor(0), a.tensor(1), a.tensor(2)
		if bodies[0] == nil && bodies[1] == nil {
			return s.attend(q, k, v, nil)
		}
		modified := func(i int, x ten) ten {
			if bodies[i] == nil {
				return x
			}
			return a.call(bodies[i], of(x))[0].on(a.device)
		}
		scores := s.steps(q, k, nil)[0]
		if given {
			scores = scores.Cast(precision)
		}
		return modified(1, modified(0, scores).Softmax(-1)).MatMul(grouped(v, q)).Cast(q.DType())
	})
}

// rotated turns pairs among the first elements of each head, which are neighbours or else half their number apart.
// x is (batch, heads, length, size), and cos and sin are (batch, length, pairs).
func rotated(x, cos, sin ten, interleaved bool) ten {
	pairs := cos.Dim(-1)
	turned, axis := x.Narrow(3, 0, 2*pairs).Unflatten(3, 2, pairs), 3
	if interleaved {
		turned, axis = turned.Flatten(3).Unflatten(3, pairs, 2), 4
	}
	halves := wide(turned).Unbind(axis)
	cos, sin = cos.Unsqueeze(1), sin.Unsqueeze(1)
	y := tensor.Stack(axis, halves[0].Mul(cos).Sub(halves[1].Mul(sin)), halves[0].Mul(sin).Add(halves[1].Mul(cos))).Flatten(3).Cast(x.DType())
	if 2*pairs == x.Dim(3) {
		return y
	}
	return tensor.Cat(3, y, x.Narrow(3, 2*pairs, x.Dim(3)-2*pairs))
}

// rotator returns a function that rotates a tensor of three axes or of four.
func rotator(n *spec) func(x, cos, sin ten) ten {
	interleaved, heads, width := n.flag("interleaved"), n.int("num_heads", 0), n.int("rotary_embedding_dim", 0)
	return func(x, cos, sin ten) ten {
		if width > 0 {
			cos, sin = cos.Narrow(2, 0, width/2), sin.Narrow(2, 0, width/2)
		}
		switch {
		case x.Rank() == 4:
			return rotated(x, cos, sin, interleaved)
		case heads == 0:
			return mergeHeads(rotated(splitHeads(x, x.Dim(2)/(2*cos.Dim(2))), cos, sin, interleaved))
		}
		return mergeHeads(rotated(splitHeads(x, heads), cos, sin, interleaved))
	}
}

func rotaryEmbedding(n *spec) kernel {
	rotate := rotator(n)
	return single(func(a *args) ten {
		if a.has(3) {
			return rotate(a.tensor(0), a.tensor(1).Embedding(a.tensor(3)), a.tensor(2).Embedding(a.tensor(3)))
		}
		return rotate(a.tensor(0), a.tensor(1), a.tensor(2))
	})
}

// linearAttention keeps a matrix for each head of the keys, which each step decays, corrects toward its value, and reads with its queries.
func linearAttention(n *spec) kernel {
	s, heads, keyHeads := scoring{scale: n.float("scale", 0)}, n.int("q_num_heads", 0), n.int("kv_num_heads", 0)
	rule := n.choice("update_rule", "gated_delta", "linear", "gated", "delta")
	gated, delta := rule == "gated" || rule == "gated_delta", rule == "delta" || rule == "gated_delta"
	n.idle("chunk_size")
	return func(a *args) []value {
		byStep := func(i, heads int) ten { return splitHeads(wide(a.tensor(i)), heads).MoveAxis(2, 0) } // (time, batch, heads, size)
		q, k, v := byStep(0, heads), byStep(1, keyHeads), byStep(2, keyHeads)
		sequences := []ten{q.Unflatten(2, keyHeads, -1), k.Unsqueeze(4), v.Unsqueeze(3)}
		if gated {
			sequences = append(sequences, byStep(4, keyHeads).Exp().Unsqueeze(4))
		}
		if delta {
			sequences = append(sequences, byStep(5, a.value(5).shape()[2]).Unsqueeze(4))
		}
		state, d := full(q.DType(), a.device, 0, k.Dim(1), keyHeads, k.Dim(3), v.Dim(3)), a.value(0).dtype()
		stateType := d
		if a.has(3) {
			state, stateType = a.tensor(3).Cast(q.DType()), a.value(3).dtype()
		}
		last, outputs := tensor.Scan(func(states, x []ten) (next, outputs []ten) {
			state, q, k, v := states[0], x[0], x[1], x[2]
			if gated {
				state = state.Mul(x[3])
			}
			if delta {
				v = v.Sub(k.T().MatMul(state)).Mul(x[len(x)-1])
			}
			state = state.Add(k.Mul(v))
			return []ten{state}, []ten{q.MatMul(state)}
		}, []ten{state}, sequences, tensor.Pure())
		return valuesOf(outputs[0].Mul(s.factor(q)).Flatten(2).Transpose(0, 1).Cast(d), last[0].Cast(stateType))
	}
}
