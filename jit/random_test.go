package jit_test

import (
	"flag"
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A world is what a random program acts on. Every tensor in it is a square, large enough to be a constant weight.
type world struct {
	state tensors // weights, then buffers
	norm  *nn.BatchNorm
	opt   *optim.Optimizer
	knob  int // a Go variable that the functions capture
}

const weights, buffers, side = 2, 2, 32

func newWorld() *world {
	w := &world{norm: nn.NewBatchNorm(side, nn.Eps(0.5))}
	for i := range weights + buffers {
		w.state = append(w.state, expect.Wave(i, side, side).SetRequiresGrad(i < weights))
	}
	w.opt = optim.NewSGD(nn.Parameters(w), 0.1, optim.Momentum(0.5))
	return w
}

// An instruction acts on two operands, and may return a value for later ones.
type instruction struct {
	Op   int
	A, B int
}

type action func(w *world, a, b *tensor.Tensor) *tensor.Tensor

func effect(do func(w *world, a, b *tensor.Tensor)) action {
	return func(w *world, a, b *tensor.Tensor) *tensor.Tensor {
		do(w, a, b)
		return a
	}
}

var actions = []action{
	func(_ *world, a, b *tensor.Tensor) *tensor.Tensor { return a.Sub(b).Mul(0.5) },
	func(_ *world, a, b *tensor.Tensor) *tensor.Tensor { return a.MatMul(b).Div(2 * side) },
	func(w *world, a, _ *tensor.Tensor) *tensor.Tensor { return a.MatMul(w.state[weights].Tanh()).Div(side) },
	func(_ *world, a, b *tensor.Tensor) *tensor.Tensor {
		return a.Assign(a.PutAt(0, 1, b.Narrow(0, 2, 3)).Detach())
	},
	effect(func(w *world, a, _ *tensor.Tensor) {
		cache := w.state[weights]
		cache.Assign(cache.PutAt(1, 3, a.Narrow(1, 0, 2).Add(0.5)).Detach())
	}),
	func(_ *world, a, _ *tensor.Tensor) *tensor.Tensor { return a.T() },
	func(_ *world, a, _ *tensor.Tensor) *tensor.Tensor { return a.Detach() },
	func(_ *world, a, _ *tensor.Tensor) *tensor.Tensor { return a.Realize() },
	func(_ *world, a, _ *tensor.Tensor) *tensor.Tensor { return a.Mul(tensor.Rand(side, side)) },
	func(_ *world, _, _ *tensor.Tensor) *tensor.Tensor { return tensor.Ones(side, side) },
	func(w *world, a, _ *tensor.Tensor) *tensor.Tensor { return w.norm.Forward(a).Realize() },
	func(_ *world, a, b *tensor.Tensor) *tensor.Tensor { return a.Assign(b.Detach()) },
	func(w *world, _, b *tensor.Tensor) *tensor.Tensor { return w.state[weights].Assign(b.Detach()) },
	func(_ *world, a, b *tensor.Tensor) (y *tensor.Tensor) {
		tensor.NoGrad(func() { y = a.Mul(b) })
		return y
	},
	func(w *world, a, _ *tensor.Tensor) *tensor.Tensor {
		if grad := w.state[0].Grad(); grad != nil {
			return grad
		}
		return a
	},
	effect(func(w *world, a, _ *tensor.Tensor) { a.Mul(w.state[0]).Mean().Backward() }),
	effect(func(w *world, a, _ *tensor.Tensor) { a.Mul(w.state[1]).Mean().Backward(); w.opt.Step() }),
	effect(func(w *world, _, _ *tensor.Tensor) { w.opt.Step() }),
	effect(func(w *world, _, _ *tensor.Tensor) { w.opt.ZeroGrad() }),
	effect(func(w *world, _, _ *tensor.Tensor) { w.opt.SetLR(0.05) }),
	effect(func(w *world, _, _ *tensor.Tensor) { nn.Eval(w) }),
	effect(func(w *world, _, _ *tensor.Tensor) { nn.Train(w) }),
	func(w *world, a, _ *tensor.Tensor) *tensor.Tensor { return a.Mul(1 / float64(1+w.knob)) },
	func(w *world, a, _ *tensor.Tensor) *tensor.Tensor { return a.Mul(tensor.New(float64(w.knob)).Cos()) },
	func(w *world, a, _ *tensor.Tensor) *tensor.Tensor { return a.Sub(w.state[w.knob]).Mul(0.5) },
	func(w *world, a, b *tensor.Tensor) *tensor.Tensor {
		if w.knob%2 == 0 {
			return b
		}
		return a.Tanh()
	},
	func(w *world, a, _ *tensor.Tensor) *tensor.Tensor {
		return a.WithGradient(func(g, _ *tensor.Tensor, _ tensors) tensors { return tensors{g.Mul(w.knob - 1)} }, a)
	},
}

// run follows a program, and returns its last value.
func (w *world) run(program []instruction, args ...*tensor.Tensor) *tensor.Tensor {
	values := append(args, w.state...)
	for _, in := range program {
		a, b := values[in.A%len(values)], values[in.B%len(values)]
		_ = tensor.Try(func() { a = actions[in.Op](w, a, b) }) // a stale gradient must fail alike in all modes
		values = append(values, a)
	}
	return values[len(values)-1]
}

// A call picks a body and its arguments, and says what the caller does afterwards.
type call struct {
	Body  int
	Knob  int
	A, B  int
	After []instruction
}

// play makes the calls, and returns all that can be seen at the end.
func play(bodies [][]instruction, calls []call, turnsKnob bool, mode ...jit.Option) (seen [][]float64) {
	tensor.Seed(1)
	w := newWorld()
	var fns []func(a, b *tensor.Tensor) *tensor.Tensor
	for i, body := range bodies {
		if fns = append(fns, func(a, b *tensor.Tensor) *tensor.Tensor { return w.run(body, a, b) }); mode != nil {
			fns[i] = jit.New(fns[i], mode...)
		}
	}
	known := append(tensors{expect.Wave(7, side, side), expect.Wave(8, side, side)}, w.state...)
	for _, c := range calls {
		if turnsKnob {
			w.knob = c.Knob % len(w.state)
		}
		known = append(known, fns[c.Body%len(fns)](known[c.A%len(known)], known[c.B%len(known)]).Detach())
		if c.After != nil {
			known = append(known, w.run(c.After).Detach())
		}
	}
	for _, p := range w.state[:weights] {
		_ = tensor.Try(func() { p = p.Grad() })
		known = append(known, p)
	}
	for _, x := range append(known, w.norm.RunningVar, w.norm.NumBatchesTracked, w.norm.Weight) {
		if seen = append(seen, nil); x != nil {
			seen[len(seen)-1] = x.Float64s()
		}
	}
	return seen
}

// preset gives a flag of rapid's a value, unless the command line has.
func preset(t *testing.T, name, value string) {
	if f := flag.Lookup(name); f.Value.String() == f.DefValue {
		if err := f.Value.Set(value); err != nil {
			t.Fatal(err)
		}
	}
}

func TestRandomProgramsAgreePlainAndJitted(t *testing.T) {
	preset(t, "rapid.seed", "1")
	preset(t, "rapid.checks", "20")
	place := rapid.IntRange(0, 15)
	instructions := rapid.Custom(func(t *rapid.T) instruction {
		return instruction{rapid.IntRange(0, 999).Draw(t, "op") % len(actions), place.Draw(t, "a"), place.Draw(t, "b")}
	})
	rapid.Check(t, func(t *rapid.T) {
		bodies := rapid.SliceOfN(rapid.SliceOfN(instructions, 2, 8), 1, 2).Draw(t, "bodies")
		calls := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) call {
			return call{place.Draw(t, "body"), place.Draw(t, "knob"), place.Draw(t, "a"), place.Draw(t, "b"), rapid.SliceOfN(instructions, 0, 1).Draw(t, "after")}
		}), 4, 12).Draw(t, "calls")
		for _, mode := range []jit.Option{{}, jit.Frozen()} {
			want := play(bodies, calls, mode != jit.Frozen())
			for i, got := range play(bodies, calls, mode != jit.Frozen(), mode) {
				expect.Close(t, fmt.Sprint("value ", i, " under ", mode), got, want[i], 1e-4)
			}
		}
	})
}
