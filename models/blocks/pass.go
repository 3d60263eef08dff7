package blocks

import (
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A Pass is what layers are given in one forward pass besides their states. Any field may be left out.
type Pass struct {
	// Mask is false or 0 where a key is hidden. It is (batch, keys), or has four axes that broadcast to (batch, heads, queries, keys).
	Mask *tensor.Tensor
	// Bias is added to the scores of self-attention, and broadcasts to (batch, heads, queries, keys).
	Bias *tensor.Tensor
	// Positions, (time) or (batch, time), are those by which a Rotary turns. By default they are [Pass.Indices].
	Positions *tensor.Tensor
	// Placement is added to the states from which queries and keys are made, but not values, as in DETR.
	Placement *tensor.Tensor
	// Packing says that the states are (tokens, width), without padding. It is the Mask too, unless there is one.
	Packing *Packing

	// Caches has one for each layer's self-attention, with the keys and values before Start, which is one integer.
	// Attention through a cache is causal, and its keys, for Mask and Bias, are all that the cache has room for.
	//
	// Sequences of different lengths each have caches of their own. Start is then (batch), and Caches has
	// all those of the first sequence, then of the second. There is no Mask or Bias.
	Caches []*nn.KVCache
	Start  *tensor.Tensor

	// Memory, (batch, keys, width), is what cross-attention attends to. The next two are to it as Mask and Placement are to the states.
	Memory, MemoryMask, MemoryPlacement *tensor.Tensor
	// Remembered, from [Stack.Remember], stands for Memory and its placement, so that they are not projected at each step.
	Remembered []*nn.KVCache

	// Layer is the index in Caches and Remembered. A Stack sets it.
	Layer int

	cross bool
}

// Cross returns the pass with which an [Attention] attends to the memory. A [Layer] gives it to its Cross.
func (p Pass) Cross() Pass {
	p.Mask, p.Bias, p.Caches, p.cross = p.MemoryMask, nil, nil, true
	return p
}

// Indices returns so many integers from Start on, in a row for each if there are several.
func (p Pass) Indices(count int, device string) *tensor.Tensor {
	indices := tensor.Arange(count).To(device)
	if p.Start == nil {
		return indices
	}
	if p.sequences() > 1 {
		return indices.Add(p.Start.To(device).Reshape(-1, 1))
	}
	return indices.Add(p.Start.To(device))
}

// sequences returns how many have a start and caches of their own.
func (p Pass) sequences() int {
	if p.Start == nil {
		return 1
	}
	return p.Start.Size()
}

// sequence returns the pass of one of those.
func (p Pass) sequence(i int) Pass {
	if p.Mask != nil || p.Bias != nil || p.Packing != nil || len(p.Caches)%p.sequences() != 0 {
		panic(tensor.Errorf("Attention", "a Pass with %d starts needs as many sets of Caches, and no Mask, Bias or Packing", p.sequences()))
	}
	layers := len(p.Caches) / p.sequences()
	p.Start, p.Caches = p.Start.Flatten().Index(i), p.Caches[i*layers:][:layers]
	return p
}

// own returns this layer's cache of those, or nil if there are none.
func (p Pass) own(caches []*nn.KVCache) *nn.KVCache {
	if caches == nil {
		return nil
	}
	if p.Layer >= len(caches) {
		panic(tensor.Errorf("Attention", "there are %d caches, and so none for layer %d", len(caches), p.Layer))
	}
	return caches[p.Layer]
}

// visible returns the mask as a Bool with four axes, or nil.
func (p Pass) visible() *tensor.Tensor {
	mask := p.Mask
	if mask == nil && p.Packing != nil && !p.cross {
		mask = p.Packing.Mask
	}
	switch {
	case mask == nil:
		return nil
	case mask.Rank() == 2:
		mask = mask.Unsqueeze(1).Unsqueeze(1)
	case mask.Rank() != 4:
		panic(tensor.Errorf("Attention", "a mask is (batch, keys) or has four axes, but this one is %s", tensor.Shape(mask.Shape())))
	}
	return mask.Cast(tensor.Bool)
}
