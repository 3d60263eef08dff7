package ir

import (
	"math"
	"slices"
)

// Merged returns k with one parameter in place of two that are Shared: it loads from the written one what it loaded from the other,
// which it no longer has. So no back end needs to let parameters overlap.
func (k *Kernel) Merged(written, read int) *Kernel {
	merged := k.clone()
	kept, gone := merged.Params[written], merged.Params[read]
	kept.Shared, merged.Params = false, slices.Delete(merged.Params, read, read+1)
	for i, b := range merged.Params {
		b.Index = i
	}
	Walk(merged.Body, func(in *Instr) {
		if in.Buffer == gone {
			in.Buffer = kept
		}
	})
	if k.Threads > 0 && kept.Elem.Size() < 4 {
		return Scalarize(merged) // since narrow elements that are both read and written do not go as words
	}
	return merged
}

// Guarded returns k with one more parameter, an I64. It stores to the given parameters only if that is the least I64.
func (k *Kernel) Guarded(params []int) *Kernel {
	guarded := k.clone()
	b := NewBuilder(k.Name, Target{})
	b.kernel = guarded
	guard := b.Load(Address{Buffer: b.Declare(Buffer{Elem: I64, Size: 1}), Index: b.Int(I32, 0)})
	holds := b.Do(Equal, guard, b.Bits(I64, math.MinInt64&math.MaxUint64))
	var mask func(body []*Instr) []*Instr
	mask = func(body []*Instr) (masked []*Instr) {
		for _, in := range body {
			switch in.Body = mask(in.Body); {
			case in.Op != Store || in.Buffer.Local || !slices.Contains(params, in.Buffer.Index):
			case len(in.Args) == 2:
				in.Args = append(in.Args, holds)
			default:
				own, other := in.Args[2], holds
				if own.Lanes > 1 {
					other = &Instr{Op: Splat, Type: own.Type, Args: []*Instr{holds}}
					masked = append(masked, other)
				}
				in.Args[2] = &Instr{Op: And, Type: own.Type, Args: []*Instr{own, other}}
				masked = append(masked, in.Args[2])
			}
			masked = append(masked, in)
		}
		return masked
	}
	guarded.Body, guarded.NumVals = append(b.open[0].body, mask(guarded.Body)...), 0
	Walk(guarded.Body, func(in *Instr) {
		in.ID = guarded.NumVals
		guarded.NumVals++
	})
	return guarded
}

// clone returns a copy of k that shares only its local buffers.
func (k *Kernel) clone() *Kernel {
	c := *k
	c.Params, c.hash = make([]*Buffer, len(k.Params)), Hash{}
	for i, b := range k.Params {
		c.Params[i] = new(*b)
	}
	copies := make([]*Instr, k.NumVals)
	var clone func(body []*Instr) []*Instr
	clone = func(body []*Instr) (cloned []*Instr) {
		for _, old := range body {
			in := new(*old)
			copies[old.ID], in.Args = in, make([]*Instr, len(old.Args))
			for i, arg := range old.Args {
				in.Args[i] = copies[arg.ID]
			}
			if in.Buffer != nil && !in.Buffer.Local {
				in.Buffer = c.Params[in.Buffer.Index]
			}
			in.Body, cloned = clone(old.Body), append(cloned, in)
		}
		return cloned
	}
	c.Body = clone(k.Body)
	return &c
}
