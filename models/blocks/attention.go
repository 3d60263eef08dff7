package blocks

import (
	"cmp"
	"math"

	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// An Attender lets positions see one another. [Attention] is the usual one; another may embed it, and use its Project and Mix.
type Attender interface {
	Attend(x *tensor.Tensor, p Pass) *tensor.Tensor
}

// Attention has several heads, whose width is what the projections give. It needs Heads, and either QKV or the three before it.
type Attention struct {
	Names Names
	Hooks nn.Hooks
	Inner nn.Hooks `state:"-"` // around all but Output

	Query, Key, Value  nn.Layer
	QKV                nn.Layer // gives all queries, then keys, then values; for self-attention only
	QueryNorm, KeyNorm nn.Layer // of each head, before Rotary
	Rotary             *nn.Rotary
	Output             nn.Layer

	Heads    int
	KeyHeads int     // of keys and values, each of which serves a group of Heads; 0 is Heads
	ByHead   bool    // QKV gives the first head's query, key and value, then the second's, as in GPT-NeoX
	Causal   bool    // a query sees no later key
	Window   int     // a query sees only keys that are fewer than so many positions away; 0 is all
	Scale    float64 // of the scores; 0 is one over the root of a head's width
	SoftCap  float64 // c, which makes a score s into c·tanh(s/c); 0 is none
	Dropout  float64 // of the weights, in training

	// LongRotary takes the place of Rotary in a sequence, or with a cache, of more than ShortContext positions, as in LongRoPE.
	LongRotary   *nn.Rotary `state:"-"`
	ShortContext int

	mode nn.Mode
}

// Forward is Attend with an empty Pass.
func (a *Attention) Forward(x *tensor.Tensor) *tensor.Tensor { return a.Attend(x, Pass{}) }

// Attend maps states (batch, time, width), or with a Packing (tokens, width), to as many.
func (a *Attention) Attend(x *tensor.Tensor, p Pass) *tensor.Tensor {
	return a.Hooks.Call(x, func(x *tensor.Tensor) *tensor.Tensor {
		return apply(a.Output, a.Inner.Call(x, func(x *tensor.Tensor) *tensor.Tensor {
			q, k, v := a.Project(x, p)
			return a.Mix(q, k, v, p)
		}))
	})
}

// Project returns the queries, keys and values, each (batch, heads, time, dim), normalised and turned.
func (a *Attention) Project(x *tensor.Tensor, p Pass) (q, k, v *tensor.Tensor) {
	a.check(p)
	heads := func(l nn.Layer, x *tensor.Tensor, count int) *tensor.Tensor {
		return split(p.Packing.Pad(l.Forward(x)), count)
	}
	placed, shared := plus(x, p.Placement), a.keyHeads()
	switch {
	case p.cross:
		memory := a.Remember(p)
		return normalized(a.QueryNorm, heads(a.Query, placed, a.Heads)), memory.Keys, memory.Values
	case a.QKV == nil:
		q, k, v = heads(a.Query, placed, a.Heads), heads(a.Key, placed, shared), heads(a.Value, x, shared)
	case a.ByHead:
		all := heads(a.QKV, x, a.Heads).Unflatten(3, 3, -1).Unbind(3)
		q, k, v = all[0], all[1], all[2]
	case shared == a.Heads:
		all := heads(a.QKV, x, 3*a.Heads).Unflatten(1, 3, -1).Unbind(1)
		q, k, v = all[0], all[1], all[2]
	default:
		all := heads(a.QKV, x, a.Heads+2*shared)
		q, k, v = all.Narrow(1, 0, a.Heads), all.Narrow(1, a.Heads, shared), all.Narrow(1, a.Heads+shared, shared)
	}
	q, k = normalized(a.QueryNorm, q), normalized(a.KeyNorm, k)
	if a.Rotary == nil {
		return q, k, v
	}
	positions := p.Positions
	if positions == nil {
		positions = p.Indices(q.Dim(2), q.Device())
	}
	if positions.Rank() == 2 {
		positions = positions.Unsqueeze(1)
	}
	rotary, length := a.Rotary, k.Dim(2)
	if cache := p.own(p.Caches); cache != nil {
		length = cache.Keys.Dim(2)
	}
	if a.LongRotary != nil && length > a.ShortContext {
		rotary = a.LongRotary
	}
	return rotary.At(q, positions), rotary.At(k, positions), v
}

// Remember returns the keys and values of a pass's memory.
func (a *Attention) Remember(p Pass) *nn.KVCache {
	if known := p.own(p.Remembered); known != nil {
		return known
	}
	if p.Memory == nil {
		panic(tensor.Errorf("Attention", "cross-attention needs a Memory in its Pass"))
	}
	keys := split(a.Key.Forward(plus(p.Memory, p.MemoryPlacement)), a.keyHeads())
	return &nn.KVCache{Keys: normalized(a.KeyNorm, keys), Values: split(a.Value.Forward(p.Memory), a.keyHeads())}
}

// Mix attends with what Project gave, and joins the heads for Output. It adds k and v to the pass's cache.
func (a *Attention) Mix(q, k, v *tensor.Tensor, p Pass) *tensor.Tensor {
	if p.Caches != nil && p.sequences() > 1 {
		return a.mixEach(q, k, v, p)
	}
	var opts []tensor.Option
	cache := p.own(p.Caches)
	if cache != nil {
		if p.Start == nil {
			panic(tensor.Errorf("Attention", "a Pass with Caches needs a Start"))
		}
		cache.Keys.Assign(cache.Keys.PutAt(2, p.Start, k))
		cache.Values.Assign(cache.Values.PutAt(2, p.Start, v))
		opts = append(opts, tensor.KeyLength(p.Start.Add(k.Dim(2))))
		k, v = cache.Keys, cache.Values
	} else {
		p.Start = nil // the keys begin where the queries do
	}
	if a.Causal || cache != nil {
		opts = append(opts, tensor.Causal())
	}
	if a.Dropout != 0 && a.mode.Training() {
		opts = append(opts, tensor.DropoutRate(a.Dropout))
	}
	mask, bias, scale := a.visible(q, k, p), p.Bias, cmp.Or(a.Scale, 1/math.Sqrt(float64(q.Dim(3))))
	if a.SoftCap != 0 { // the capped scores are a bias on scores of 0
		scores := q.Unflatten(1, k.Dim(1), -1).MatMul(k.Unsqueeze(2).Transpose(3, 4)).Flatten(1, 2)
		bias = plus(scores.Mul(scale/a.SoftCap).Tanh().Mul(a.SoftCap), bias)
		q, k, scale = tensor.ZerosLike(q.Narrow(3, 0, 1)), tensor.ZerosLike(k.Narrow(3, 0, 1)), 1
	}
	if mask != nil && bias != nil {
		bias = tensor.Where(mask, bias, math.Inf(-1))
	}
	y := tensor.Attention(q, k, v, append(opts, tensor.Scale(scale), tensor.Mask(cmp.Or(bias, mask)))...)
	return p.Packing.Unpad(y.Transpose(1, 2).Flatten(2))
}

// mixEach is Mix for sequences that have caches of their own.
func (a *Attention) mixEach(q, k, v *tensor.Tensor, p Pass) *tensor.Tensor {
	if q.Dim(0) != p.sequences() {
		panic(tensor.Errorf("Attention", "there are %d starts for %d sequences", p.sequences(), q.Dim(0)))
	}
	mixed := make([]*tensor.Tensor, q.Dim(0))
	for i := range mixed {
		own := p.sequence(i)
		if a.LongRotary != nil && own.own(own.Caches).Keys.Dim(2) > a.ShortContext != (p.own(p.Caches).Keys.Dim(2) > a.ShortContext) {
			panic(tensor.Errorf("Attention", "the caches of a batch must all be within %d positions, or all beyond", a.ShortContext))
		}
		mixed[i] = a.Mix(q.Narrow(0, i, 1), k.Narrow(0, i, 1), v.Narrow(0, i, 1), own)
	}
	return tensor.Cat(0, mixed...)
}

// visible returns which keys the pass's mask and the window let each query see, or nil for all.
func (a *Attention) visible(q, k *tensor.Tensor, p Pass) *tensor.Tensor {
	mask := p.visible()
	if a.Window <= 0 || a.Window >= k.Dim(2) {
		return mask
	}
	keys, queries := tensor.Arange(k.Dim(2)).To(q.Device()), p.Indices(q.Dim(2), q.Device())
	near := keys.Gt(queries.Sub(a.Window).Unsqueeze(1))
	if !a.Causal {
		near = near.And(keys.Lt(queries.Add(a.Window).Unsqueeze(1)))
	}
	if mask == nil {
		return near
	}
	return near.And(mask)
}

func (a *Attention) keyHeads() int { return cmp.Or(a.KeyHeads, a.Heads) }

func (a *Attention) check(p Pass) {
	switch {
	case a.Heads < 1 || a.KeyHeads < 0 || a.Heads%a.keyHeads() != 0 || a.ByHead && a.keyHeads() != a.Heads:
		panic(tensor.Errorf("Attention", "%d heads cannot share %d heads of keys", a.Heads, a.KeyHeads))
	case (a.QKV == nil) != (a.Query != nil && a.Key != nil && a.Value != nil):
		panic(tensor.Errorf("Attention", "needs either QKV, or Query, Key and Value"))
	case a.QKV != nil && (p.cross || p.Placement != nil):
		panic(tensor.Errorf("Attention", "a memory or a placement needs Query, Key and Value in place of QKV"))
	}
}

// split turns (batch, time, heads·dim) into (batch, heads, time, dim).
func split(x *tensor.Tensor, heads int) *tensor.Tensor {
	if x.Rank() != 3 {
		panic(tensor.Errorf("Attention", "needs states of (batch, time, width), but their projection is %s", tensor.Shape(x.Shape())))
	}
	return x.Unflatten(2, heads, -1).Transpose(1, 2)
}

// normalized applies a norm, if there is one, to heads. It sees them as (batch, time, heads, dim).
func normalized(norm nn.Layer, heads *tensor.Tensor) *tensor.Tensor {
	if norm == nil {
		return heads
	}
	return norm.Forward(heads.Transpose(1, 2)).Transpose(1, 2)
}
