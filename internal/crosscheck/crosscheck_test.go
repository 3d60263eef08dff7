// Package crosscheck runs random programs shaped like models, large enough for the compiler's fast paths.
// The oracle is the same program in float64, with each op and each op's gradient computed alone.
package crosscheck

import (
	"flag"
	"fmt"
	"math"
	"slices"
	"strconv"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/tensor"
)

var (
	programs = flag.Uint64("programs", 20, "how many random programs to try")
	first    = flag.Uint64("first", 0, "the seed of the first program")
)

func TestProgramsAgreeWithTheirOpsAlone(t *testing.T) {
	devices.Use(t, "native") // so that it skips without machine code: a C compiler would take minutes
	for seed := *first; seed < *first+*programs; seed++ {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			if seed%8 != 7 { // the rest run between guard pages, on copies, which hides buffers that overlap
				devices.Use(t, "cpu")
			}
			r := random(^seed)
			layers := make([]uint64, 2+r.IntN(8))
			for i := range layers {
				layers[i] = r.Uint64()
			}
			if newProgram(seed, layers).fault() == nil {
				return
			}
			for i := len(layers) - 1; i >= 0; i-- {
				if fewer := slices.Delete(slices.Clone(layers), i, i+1); newProgram(seed, fewer).fault() != nil {
					layers = fewer
				}
			}
			p := newProgram(seed, layers)
			t.Errorf("%v\n%v", p.fault(), p)
		})
	}
}

// fault returns a mismatch that shows on all data tried. On some, rounding puts an element on the other side of a kink.
func (p *program) fault() (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("panic: %.600v", fmt.Sprint(r))
		}
	}()
	for data := range uint64(3) {
		if err = p.compare(data); err == nil {
			break
		}
	}
	return err
}

// results are outputs, gradients and the final leaves, by name.
type results map[string]T

// tensors holds one for each of some values.
type tensors map[*value]T

// compare calls the program, with new values in some leaves each time. Nothing is read until the end, as reading keeps memory from being reused.
func (p *program) compare(seed uint64) error {
	data, sizes, places := random(seed), random(0), random(1)
	leaves, exact, cotangents := tensors{}, tensors{}, tensors{}
	draw := func(v *value) T {
		x := v.draw(data, sizes)
		if p.spoilt && x.DType() == tensor.Float32 && x.Size() > 100 && places.IntN(3) == 0 {
			x = x.Flatten().Put(math.NaN(), places.IntN(x.Size())).Reshape(x.Shape()...)
		}
		x.Realize()
		if exact[v] = x.Detach(); x.DType() == tensor.Float32 {
			exact[v] = x.Cast(tensor.Float64).Realize()
		}
		return x
	}
	for _, v := range p.values {
		if v.draw != nil {
			leaves[v] = draw(v).SetRequiresGrad(p.learns(v))
		}
		if v.output && p.gradients {
			cotangents[v] = normal(data, 1, v.Shape()...).Realize()
		}
	}
	input, calls := p.values[0], 1
	call := func(x T) results { return p.fused(x, leaves, cotangents) }
	if p.jitted {
		call, calls = jit.New(call), 4
	}
	var got, want []results
	for i := range calls {
		for _, v := range p.values[1:] {
			if i > 0 && v.draw != nil && v.next == nil && (v.Size() == 1 || sizes.IntN(5) == 0) {
				leaves[v].Assign(draw(v))
			}
		}
		got, want = append(got, call(draw(input).SetRequiresGrad(p.gradients))), append(want, p.alone(exact, cotangents))
	}
	for i, v := range p.values {
		if i > 0 && v.draw != nil {
			got[calls-1][fmt.Sprint("leaf v", i)], want[calls-1][fmt.Sprint("leaf v", i)] = leaves[v], exact[v]
		}
	}
	tolerance := 3e-4
	if p.halves {
		tolerance = 0.1
	}
	for i := range calls {
		for name, x := range want[i] {
			if err := differ(got[i][name].Float64s(), x.Float64s(), tolerance); err != nil {
				return fmt.Errorf("call %d: %s: %w", i, name, err)
			}
		}
	}
	return nil
}

func (p *program) learns(v *value) bool {
	return p.gradients && v.draw != nil && v.next == nil && v.DType() == tensor.Float32
}

func descend(x, gradient T) T { return x.Sub(gradient.Mul(1e-3).Tanh().Mul(0.01)) }

// fused calls the program as a user would.
func (p *program) fused(x T, leaves, cotangents tensors) results {
	at, out, loss := tensors{}, results{}, tensor.Zeros()
	var all, learners []T
	for i, v := range p.values {
		switch {
		case i == 0:
			at[v] = x
		case v.draw != nil:
			at[v] = leaves[v]
		default:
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
				loss = loss.Add(at[v].Cast(tensor.Float32).Mul(cotangents[v]).Sum())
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

// alone does what fused does, an op at a time.
func (p *program) alone(leaves, cotangents tensors) results {
	at, inputs, gradients, out := tensors{}, map[*value][]T{}, tensors{}, results{}
	for i, v := range p.values {
		if at[v] = leaves[v]; v.draw == nil {
			at[v] = v.on(func(in *value) T {
				x := at[in].Detach()
				inputs[v] = append(inputs[v], x.SetRequiresGrad(p.gradients && x.DType() == tensor.Float64))
				return x
			}).Realize()
		}
		if v.output {
			out[fmt.Sprint("v", i)] = at[v]
		}
		if cotangents[v] != nil {
			gradients[v] = cotangents[v].Cast(tensor.Float64).Realize()
		}
	}
	for i, v := range slices.Backward(p.values) {
		for j, x := range inputs[v] {
			if gradients[v] != nil && x.RequiresGrad() && at[v].RequiresGrad() {
				part := tensor.VJP(at[v], gradients[v], x)[0].Detach().Realize()
				if sum := gradients[v.in[j]]; sum != nil {
					part = part.Add(sum).Realize()
				}
				gradients[v.in[j]] = part
			}
		}
		if p.learns(v) && gradients[v] != nil {
			if out[fmt.Sprint("gradient of v", i)] = gradients[v]; p.descends {
				leaves[v] = descend(at[v], gradients[v]).Realize()
			}
		} else if v.next != nil {
			leaves[v] = at[v.next].Detach()
		}
	}
	return out
}

// differ measures each error against the element and against the usual size of all.
func differ(got, want []float64, tolerance float64) error {
	squares, wrong, worst := 0.0, 0, 0
	for _, x := range want {
		if !math.IsNaN(x) {
			squares += x * x
		}
	}
	usual := math.Sqrt(squares/float64(len(want))) + 1
	if squares < 1e-12 {
		usual = 30 // of the terms that cancel, as in the gradient of a bias before a norm
	}
	for i, x := range want {
		if miss := math.Abs(got[i] - x); !(miss <= tolerance*(usual+math.Abs(x)) || math.IsNaN(x) && math.IsNaN(got[i])) {
			if wrong++; wrong == 1 || miss > math.Abs(got[worst]-want[worst]) {
				worst = i
			}
		}
	}
	if wrong > 0 {
		return fmt.Errorf("%d of %d elements are wrong; element %d is %g, not %g", wrong, len(want), worst, got[worst], want[worst])
	}
	return nil
}
