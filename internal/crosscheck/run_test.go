package crosscheck

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// results are outputs, gradients and the final leaves, by name.
type results map[string]T

// tensors holds one for each of some values.
type tensors map[*value]T

// A store holds leaves by their keys, and the cotangents of outputs.
type store map[string]T

func (v *value) cotangent() string { return "cotangent of " + v.key }

// A run is one call after another of the same function, on the device that is tested and in the oracle.
type run struct {
	device              string
	data, sizes, places *rand.Rand
	leaves, exact       store
}

// compare calls the programs in turn, with new values in some leaves each time. Nothing is read until the end, as reading keeps memory from being reused.
func compare(calls []*program, device string, seed uint64) error {
	r := &run{device, random(seed), random(0), random(1), store{}, store{}}
	var p *program
	varying := varyingKeys(calls)
	call := func(_ int, arguments store) results { // a frozen function has to be told the shift
		leaves := maps.Clone(r.leaves)
		maps.Copy(leaves, arguments)
		return p.fused(leaves)
	}
	if m := calls[0].manner; m.jitted && m.frozen {
		call = jit.New(call, jit.Frozen())
	} else if m.jitted {
		call = jit.New(call)
	}
	var got, want []results
	for _, p = range calls {
		arguments := store{}
		for _, key := range r.prepare(p) {
			if varying[key] {
				arguments[key] = r.leaves[key]
			}
		}
		watchCall(device, func() { got = append(got, call(p.shift, arguments)) })
		want = append(want, p.alone(r.exact))
	}
	for i, v := range p.values {
		if name := fmt.Sprint("leaf v", i); i > 0 && v.draw != nil {
			got[len(got)-1][name], want[len(got)-1][name] = r.leaves[v.key], r.exact[v.key]
		}
	}
	tolerance := 3e-4
	if p.halves {
		tolerance = 0.1
	}
	for i, p := range calls {
		for _, name := range slices.Sorted(maps.Keys(want[i])) {
			err := fmt.Errorf("the shape is %v, not %v", got[i][name].Shape(), want[i][name].Shape())
			if slices.Equal(got[i][name].Shape(), want[i][name].Shape()) {
				err = differ(got[i][name].Float64s(), want[i][name].Float64s(), tolerance)
			}
			if err != nil {
				return fmt.Errorf("call %d: %s: %w\n%v", i, name, err, p)
			}
		}
	}
	return nil
}

// varyingKeys returns the input, and what only some of the programs have. Those are arguments, and the function captures the rest.
func varyingKeys(calls []*program) map[string]bool {
	counts, varying := map[string]int{}, map[string]bool{}
	for _, p := range calls {
		for _, v := range p.values {
			counts[v.key]++
			if v.output {
				counts[v.cotangent()]++
			}
		}
	}
	for key, count := range counts {
		varying[key] = count < len(calls)
	}
	varying[calls[0].values[0].key] = true
	return varying
}

// prepare draws what a call reads and no earlier one did, draws some of the rest again, and returns the keys of it all.
func (r *run) prepare(p *program) (keys []string) {
	for i, v := range p.values {
		if v.draw != nil {
			keys = append(keys, v.key)
			if i == 0 || r.leaves[v.key] == nil || r.leaves[v.key].RequiresGrad() != p.learns(v) {
				r.leaves[v.key] = r.draw(p, v).SetRequiresGrad(p.learns(v))
			} else if v.next == nil && (v.Size() == 1 || r.sizes.IntN(5) == 0) {
				r.leaves[v.key].Assign(r.draw(p, v))
			}
		}
		if key := v.cotangent(); v.output && p.gradients {
			if keys = append(keys, key); r.leaves[key] == nil {
				r.exact[key] = normal(r.data, 1, v.Shape()...).Realize()
				r.leaves[key] = r.exact[key].To(r.device).Realize()
			}
		}
	}
	return keys
}

// draw gives the oracle a new value for a leaf, and returns it on the device.
func (r *run) draw(p *program, v *value) T {
	x := v.draw(r.data, r.sizes)
	if p.spoilt && x.DType() == tensor.Float32 && x.Size() > 100 && r.places.IntN(3) == 0 {
		x = x.Flatten().Put(math.NaN(), r.places.IntN(x.Size())).Reshape(x.Shape()...)
	}
	if r.exact[v.key] = x.Realize(); x.DType() == tensor.Float32 {
		r.exact[v.key] = x.Cast(tensor.Float64).Realize()
	}
	return x.To(r.device).Realize()
}

func descend(x, gradient T) T { return x.Sub(gradient.Mul(1e-3).Tanh().Mul(0.01)) }

// fused calls the program as a user would.
func (p *program) fused(leaves store) results {
	at, out, loss := tensors{}, results{}, tensor.Zeros()
	var all, learners []T
	for i, v := range p.values {
		if at[v] = leaves[v.key]; v.draw == nil {
			at[v] = v.on(func(in *value) T { return at[in] })
		}
		if v.early {
			at[v].Realize()
		}
		if p.learns(v) {
			learners = append(learners, at[v])
		}
		if v.output {
			out[fmt.Sprint("v", i)] = at[v].Detach()
			if p.gradients {
				loss = loss.Add(at[v].Cast(tensor.Float32).Mul(leaves[v.cotangent()]).Sum())
			}
		}
	}
	var gradients []T
	if p.gradients {
		gradients = tensor.Gradient(loss, learners...)
	}
	for i, v := range p.values {
		if p.learns(v) {
			if out[fmt.Sprint("gradient of v", i)] = gradients[0].Detach(); p.descends && i > 0 {
				all = append(all, at[v].Assign(descend(at[v], gradients[0])))
			}
			gradients = gradients[1:]
		} else if v.next != nil {
			all = append(all, at[v].Assign(at[v.next]))
		}
	}
	for i := range p.values { // in an order that is always the same
		for _, name := range []string{"v", "gradient of v"} {
			if y := out[fmt.Sprint(name, i)]; y != nil {
				all = append(all, y)
			}
		}
	}
	if p.piecemeal {
		for _, y := range slices.Backward(all) {
			y.Realize()
		}
	}
	tensor.Realize(all...)
	return out
}
