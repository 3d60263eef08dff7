package onnx

import (
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// A cell is one direction of a recurrent layer.
type cell struct {
	hidden      int
	recurrence  ten // (gates·hidden, hidden)
	bias        ten // of the recurrence, or nil
	peepholes   ten // (3·hidden), or nil
	activations []func(ten) ten
}

// A cellStep returns the next states, the first of which is the output. x is the input times its weights, with their bias.
type cellStep func(c cell, x ten, states []ten) []ten

func rnn(n *spec) kernel {
	return recurrent(n, 1, []string{"Tanh"}, func(c cell, x ten, states []ten) []ten {
		return []ten{c.activations[0](x.Add(states[0].Linear(c.recurrence, c.bias)))}
	})
}

func gru(n *spec) kernel {
	linearFirst := n.flag("linear_before_reset")
	return recurrent(n, 1, []string{"Sigmoid", "Tanh"}, func(c cell, x ten, states []ten) []ten {
		h, f, g := states[0], c.activations[0], c.activations[1]
		xs, hs := x.Chunk(1, 3), h.Linear(c.recurrence, c.bias).Chunk(1, 3)
		update, reset := f(xs[0].Add(hs[0])), f(xs[1].Add(hs[1]))
		recalled := reset.Mul(hs[2])
		if !linearFirst {
			if recalled = reset.Mul(h).Linear(c.recurrence.Chunk(0, 3)[2], nil); c.bias != nil {
				recalled = recalled.Add(c.bias.Chunk(0, 3)[2])
			}
		}
		return []ten{update.RSub(1).Mul(g(xs[2].Add(recalled))).Add(update.Mul(h))}
	})
}

func lstm(n *spec) kernel { return lstmSeeing(n, func(h ten) ten { return h }) }

// lstmSeeing is an LSTM whose recurrence sees a function of its last output.
func lstmSeeing(n *spec, seen func(h ten) ten) kernel {
	coupled := n.flag("input_forget")
	return recurrent(n, 2, []string{"Sigmoid", "Tanh", "Tanh"}, func(c cell, x ten, states []ten) []ten {
		h, memory := states[0], states[1]
		sums := x.Add(seen(h).Linear(c.recurrence, c.bias)).Chunk(1, 4) // input, output, forget, cell
		gate := func(i int, memory ten) ten {
			if c.peepholes == nil {
				return c.activations[0](sums[i])
			}
			return c.activations[0](sums[i].Add(c.peepholes.Chunk(0, 3)[i].Mul(memory)))
		}
		input, forget := gate(0, memory), gate(2, memory)
		if coupled {
			forget = input.RSub(1)
		}
		memory = forget.Mul(memory).Add(input.Mul(c.activations[1](sums[3])))
		return []ten{gate(1, memory).Mul(c.activations[2](memory)), memory}
	})
}

// recurrent makes the kernel of a layer with so many states.
func recurrent(n *spec, stateCount int, defaults []string, step cellStep) kernel {
	reversed := map[string][]bool{"forward": {false}, "reverse": {true}, "bidirectional": {false, true}}[n.choice("direction", "forward", "reverse", "bidirectional")]
	activations, batchFirst := cellActivations(n, defaults, len(reversed)), n.flag("layout")
	n.idle("hidden_size", "output_sequence") // the weights say the first
	swap := func(x ten) ten {
		if batchFirst {
			return x.Transpose(0, 1)
		}
		return x
	}
	return func(a *args) []value {
		x, d := wide(swap(a.tensor(0))), a.value(0).dtype() // (time, batch, in)
		results := make([][]ten, 1+stateCount)
		for direction, reverse := range reversed {
			own := func(i int) ten {
				if !a.has(i) {
					return nil
				}
				return wide(a.tensor(i)).Index(direction)
			}
			c, biases := cell{own(2).Dim(1), own(2), nil, own(7), activations[direction]}, []ten{nil, nil}
			if a.has(3) {
				biases = own(3).Chunk(0, 2)
			}
			c.bias = biases[1]
			states := mapped(span(5, 5+stateCount), func(i int) ten {
				if a.has(i) {
					return wide(swap(a.tensor(i))).Index(direction)
				}
				return full(x.DType(), a.device, 0, x.Dim(1), c.hidden)
			})
			y, states := c.scan(step, x.Linear(own(1), biases[0]), states, a.optional(4), reverse)
			for i, t := range append([]ten{y}, states...) {
				results[i] = append(results[i], t.Cast(d))
			}
		}
		y := tensor.Stack(1, results[0]...) // (time, directions, batch, hidden)
		if batchFirst {
			y = y.MoveAxis(2, 0)
		}
		return append(valuesOf(y), mapped(results[1:], func(states []ten) value { return of(swap(tensor.Stack(0, states...))) })...)
	}
}

// scan takes all the steps. Past the length of a sequence its states stay, and its output is 0. An empty one ends with states of 0.
func (c cell) scan(step cellStep, x ten, states []ten, lengths ten, reverse bool) (y ten, last []ten) {
	sequences, opts := []ten{x}, []tensor.Option{tensor.Pure()}
	if lengths != nil {
		sequences = append(sequences, lengths.SequenceMask(x.Dim(0)).T().Unsqueeze(2))
	}
	if reverse {
		opts = append(opts, tensor.Reverse())
	}
	last, outputs := tensor.Scan(func(states, elements []ten) (next, outputs []ten) {
		next = step(c, elements[0], states)
		for i := 0; i < len(next) && lengths != nil; i++ {
			next[i] = tensor.Where(elements[1], next[i], states[i])
		}
		return next, next[:1]
	}, states, sequences, opts...)
	if lengths != nil {
		return tensor.Where(sequences[1], outputs[0], 0), mapped(last, func(state ten) ten { return tensor.Where(lengths.Gt(0).Unsqueeze(1), state, 0) })
	}
	return outputs[0], last
}

// cellActivations returns those of each direction. Each takes from the lists of α and β only if it has such a parameter.
func cellActivations(n *spec, defaults []string, directions int) [][]func(ten) ten {
	names, alphas, betas, bound := n.strings("activations"), n.floats("activation_alpha"), n.floats("activation_beta"), n.float("clip", 0)
	if len(names) == 0 {
		names = slices.Repeat(defaults, directions)
	}
	if len(names) < directions*len(defaults) {
		fail("it has %d activations, and needs %d", len(names), directions*len(defaults))
	}
	next := func(list *[]float64) func(fallback float64) float64 {
		return func(x float64) float64 {
			if len(*list) > 0 {
				x, *list = (*list)[0], (*list)[1:]
			}
			return x
		}
	}
	activations := mapped(span(0, len(names)), func(i int) func(ten) ten {
		fn := namedActivation(names[i], next(&alphas), next(&betas))
		if isOfMemory := len(defaults) == 3 && i%3 == 2; bound <= 0 || isOfMemory {
			return fn
		}
		return func(x ten) ten { return fn(x.Clamp(-bound, bound)) }
	})
	return slices.Collect(slices.Chunk(activations, len(defaults)))
}

// namedActivation returns one that an attribute names. alpha and beta give its parameters, or else the default that they are passed.
func namedActivation(name string, alpha, beta func(fallback float64) float64) func(ten) ten {
	lower := strings.ToLower(name)
	plain := map[string]func(ten) ten{"relu": ten.ReLU, "tanh": ten.Tanh, "sigmoid": ten.Sigmoid, "softsign": ten.Softsign, "softplus": ten.Softplus}
	if fn := plain[lower]; fn != nil {
		return fn
	}
	switch lower {
	case "affine":
		a, b := alpha(1), beta(0)
		return func(x ten) ten { return x.Mul(a).Add(b) }
	case "scaledtanh":
		a, b := alpha(1), beta(1)
		return func(x ten) ten { return x.Mul(b).Tanh().Mul(a) }
	case "hardsigmoid":
		a, b := alpha(0.2), beta(0.5)
		return func(x ten) ten { return x.Mul(a).Add(b).Clamp(0, 1) }
	case "clip":
		low, high := alpha(0), beta(0)
		return func(x ten) ten { return x.Clamp(low, high) }
	case "leakyrelu":
		a := alpha(0.01)
		return func(x ten) ten { return x.LeakyReLU(a) }
	case "thresholdedrelu":
		a := alpha(1)
		return func(x ten) ten { return tensor.Where(x.Gt(a), x, 0) }
	case "elu":
		a := alpha(1)
		return func(x ten) ten { return x.ELU(a) }
	}
	refuse("the activation %q", name)
	return nil
}
