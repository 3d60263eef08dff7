package nn

import (
	"fmt"
	"maps"
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// An LSTMCell is one step of a long short-term memory. The weights are (4·hidden, in) and
// (4·hidden, hidden), for the input, forget, cell and output gates in that order. The biases may be nil.
type LSTMCell struct{ WeightIH, WeightHH, BiasIH, BiasHH *tensor.Tensor }

// A GRUCell is one step of a gated recurrent unit. The weights are (3·hidden, in) and
// (3·hidden, hidden), for the reset, update and new gates in that order. The biases may be nil.
type GRUCell struct{ WeightIH, WeightHH, BiasIH, BiasHH *tensor.Tensor }

type cell struct{ WeightIH, WeightHH, BiasIH, BiasHH *tensor.Tensor }

// A cellKind says how the state, whose first tensor is h, follows from the projections of the input and of h.
type cellKind struct {
	name  string
	gates int
	next  func(fromX, fromH *tensor.Tensor, state []*tensor.Tensor) []*tensor.Tensor
}

var lstm = cellKind{"LSTM", 4, func(fromX, fromH *tensor.Tensor, state []*tensor.Tensor) []*tensor.Tensor {
	gates := fromX.Add(fromH).Chunk(-1, 4)
	input, forget, candidate, output := gates[0].Sigmoid(), gates[1].Sigmoid(), gates[2].Tanh(), gates[3].Sigmoid()
	c := forget.Mul(state[1]).Add(input.Mul(candidate))
	return []*tensor.Tensor{output.Mul(c.Tanh()), c}
}}

var gru = cellKind{"GRU", 3, func(fromX, fromH *tensor.Tensor, state []*tensor.Tensor) []*tensor.Tensor {
	x, h := fromX.Chunk(-1, 3), fromH.Chunk(-1, 3)
	reset, update := x[0].Add(h[0]).Sigmoid(), x[1].Add(h[1]).Sigmoid()
	candidate := x[2].Add(reset.Mul(h[2])).Tanh()
	return []*tensor.Tensor{candidate.Add(update.Mul(state[0].Sub(candidate)))}
}}

// NewLSTMCell returns an LSTMCell. It takes NoBias.
func NewLSTMCell(in, hidden int, opts ...Option) *LSTMCell {
	return (*LSTMCell)(lstm.newCell("NewLSTMCell", in, hidden, accept("NewLSTMCell", opts, "NoBias")))
}

// NewGRUCell returns a GRUCell. It takes NoBias.
func NewGRUCell(in, hidden int, opts ...Option) *GRUCell {
	return (*GRUCell)(gru.newCell("NewGRUCell", in, hidden, accept("NewGRUCell", opts, "NoBias")))
}

func (k cellKind) newCell(op string, in, hidden int, opts options) *cell {
	checkSizes(op, in, hidden)
	rows := k.gates * hidden
	c := &cell{WeightIH: uniform(hidden, rows, in), WeightHH: uniform(hidden, rows, hidden)}
	if !opts.has("NoBias") {
		c.BiasIH, c.BiasHH = uniform(hidden, rows), uniform(hidden, rows)
	}
	return c
}

// Step returns the next h and c. x is (batch, in), and h and c are (batch, hidden) or nil for zeros.
func (l *LSTMCell) Step(x, h, c *tensor.Tensor) (nextH, nextC *tensor.Tensor) {
	state := (*cell)(l).step(lstm, x, h, c)
	return state[0], state[1]
}

// Step returns the next h. x is (batch, in), and h is (batch, hidden) or nil for zeros.
func (l *GRUCell) Step(x, h *tensor.Tensor) *tensor.Tensor { return (*cell)(l).step(gru, x, h)[0] }

// A recurrentKey is all that a cell, or so many layers of it, depend on besides tensors.
type recurrentKey struct {
	cell       string
	layers     int
	batchFirst bool
	dropout    float64
}

func (c *cell) step(k cellKind, x *tensor.Tensor, state ...*tensor.Tensor) []*tensor.Tensor {
	return tensor.Memoize(recurrentKey{cell: k.name}, func() []*tensor.Tensor {
		fromX := x.Linear(c.WeightIH, c.BiasIH)
		return c.advance(k, fromX, c.initial(k.name+"Cell", state, x.Shape()[:x.Rank()-1]))
	}, append(state, x, c.WeightIH, c.WeightHH, c.BiasIH, c.BiasHH)...)
}

func (c *cell) advance(k cellKind, fromX *tensor.Tensor, state []*tensor.Tensor) []*tensor.Tensor {
	return k.next(fromX, state[0].Linear(c.WeightHH, c.BiasHH), state)
}

// initial checks that each tensor of the state is (leading..., hidden), and puts zeros in place of nil.
func (c *cell) initial(op string, state []*tensor.Tensor, leading []int) []*tensor.Tensor {
	shape := append(leading, c.WeightHH.Dim(1))
	for i, s := range state {
		if s == nil {
			state[i] = tensor.Zeros(shape...).Cast(c.WeightHH.DType()).To(c.WeightHH.Device())
		} else if !slices.Equal(s.Shape(), shape) {
			panic(tensor.Errorf(op, "the state is %s, but this input needs %s", shapeOf(s), tensor.Shape(shape)))
		}
	}
	return state
}

// An LSTM runs LSTM cells along a sequence.
type LSTM struct {
	// Weights holds weight_ih_l0, weight_hh_l0, bias_ih_l0 and bias_hh_l0, and so on for each layer.
	// Those of the backward direction end in _reverse.
	Weights map[string]*tensor.Tensor `state:""`

	dropout Dropout
	opts    options
}

// A GRU runs GRU cells along a sequence.
type GRU struct {
	Weights map[string]*tensor.Tensor `state:""` // named as those of an LSTM are

	dropout Dropout
	opts    options
}

// NewLSTM returns an LSTM. It takes Layers, Bidirectional, BatchFirst, DropoutRate and NoBias.
func NewLSTM(in, hidden int, opts ...Option) *LSTM { return lstm.newStack(in, hidden, opts) }

// NewGRU returns a GRU. It takes the options of NewLSTM.
func NewGRU(in, hidden int, opts ...Option) *GRU { return (*GRU)(gru.newStack(in, hidden, opts)) }

func (k cellKind) newStack(in, hidden int, opts []Option) *LSTM {
	op := "New" + k.name
	l := &LSTM{Weights: map[string]*tensor.Tensor{}, opts: accept(op, opts, "Layers", "Bidirectional", "BatchFirst", "DropoutRate", "NoBias")}
	l.dropout.p = setting(l.opts, "DropoutRate", 0.0)
	layers, directions := l.layout()
	checkSizes(op, in, hidden, layers)
	for layer := range layers {
		for direction := range directions {
			for name, weight := range k.newCell(op, in, hidden, l.opts).fields(layer, direction) {
				if *weight != nil {
					l.Weights[name] = *weight
				}
			}
		}
		in = directions * hidden
	}
	return l
}

func (l *LSTM) layout() (layers, directions int) {
	if l.opts.has("Bidirectional") {
		return setting(l.opts, "Layers", 1), 2
	}
	return setting(l.opts, "Layers", 1), 1
}

// fields returns the fields of c by the names that they have in a stack.
func (c *cell) fields(layer, direction int) map[string]**tensor.Tensor {
	suffix := fmt.Sprint("_l", layer, []string{"", "_reverse"}[direction])
	return map[string]**tensor.Tensor{
		"weight_ih" + suffix: &c.WeightIH, "weight_hh" + suffix: &c.WeightHH, "bias_ih" + suffix: &c.BiasIH, "bias_hh" + suffix: &c.BiasHH,
	}
}

func (l *LSTM) cell(layer, direction int) *cell {
	c := &cell{}
	for name, weight := range c.fields(layer, direction) {
		*weight = l.Weights[name]
	}
	return c
}

// Forward returns the output of Run from a state of zeros.
func (l *LSTM) Forward(x *tensor.Tensor) *tensor.Tensor {
	y, _, _ := l.Run(x, nil, nil)
	return y
}

// Forward returns the output of Run from a state of zeros.
func (l *GRU) Forward(x *tensor.Tensor) *tensor.Tensor {
	y, _ := l.Run(x, nil)
	return y
}

// Run reads x, which is (time, batch, in). It returns the last layer's h at every step, which is
// (time, batch, directions·hidden), and the final state. h and c are (layers·directions, batch, hidden), or nil for zeros.
func (l *LSTM) Run(x, h, c *tensor.Tensor) (y, lastH, lastC *tensor.Tensor) {
	y, state := l.run(lstm, x, h, c)
	return y, state[0], state[1]
}

// Run is as [LSTM.Run], with no c.
func (l *GRU) Run(x, h *tensor.Tensor) (y, lastH *tensor.Tensor) {
	y, state := (*LSTM)(l).run(gru, x, h)
	return y, state[0]
}

func (l *LSTM) run(k cellKind, x *tensor.Tensor, state ...*tensor.Tensor) (y *tensor.Tensor, last []*tensor.Tensor) {
	inputs := append(slices.Clone(state), x)
	for _, name := range slices.Sorted(maps.Keys(l.Weights)) {
		inputs = append(inputs, l.Weights[name])
	}
	key := recurrentKey{cell: k.name, layers: setting(l.opts, "Layers", 1), batchFirst: l.opts.has("BatchFirst")}
	if l.dropout.mode.Training() {
		key.dropout = l.dropout.p
	}
	all := tensor.Memoize(key, func() []*tensor.Tensor {
		y, last := l.unroll(k, x, state, key.dropout)
		return append(last, y)
	}, inputs...)
	return all[len(state)], all[:len(state)]
}

func (l *LSTM) unroll(k cellKind, x *tensor.Tensor, state []*tensor.Tensor, dropout float64) (y *tensor.Tensor, last []*tensor.Tensor) {
	if x.Rank() != 3 || l.opts.timeFirst(x).Dim(0) == 0 {
		panic(tensor.Errorf(k.name, "needs a batch of sequences, with three axes and at least one step, not %s", shapeOf(x)))
	}
	x = l.opts.timeFirst(x)
	layers, directions := l.layout()
	state = l.cell(0, 0).initial(k.name, state, []int{layers * directions, x.Dim(1)})
	finals := make([][]*tensor.Tensor, len(state))
	for layer := range layers {
		if layer > 0 && dropout > 0 {
			x = x.Dropout(dropout)
		}
		outputs := make([]*tensor.Tensor, directions)
		for direction := range directions {
			own := make([]*tensor.Tensor, len(state))
			for i, s := range state {
				own[i] = s.Index(layer*directions + direction)
			}
			outputs[direction], own = l.cell(layer, direction).scan(k, x, own, direction == 1)
			for i, s := range own {
				s.Retain() // or the next batch would run this one again to get it
				finals[i] = append(finals[i], s)
			}
		}
		x = tensor.Cat(-1, outputs...)
	}
	for _, each := range finals {
		last = append(last, tensor.Stack(0, each...))
	}
	return l.opts.timeFirst(x), last
}

// scan steps through x, and returns each h and the final state.
func (c *cell) scan(k cellKind, x *tensor.Tensor, state []*tensor.Tensor, backward bool) (y *tensor.Tensor, last []*tensor.Tensor) {
	fromX := x.Linear(c.WeightIH, c.BiasIH) // of all the steps in one product
	hs := make([]*tensor.Tensor, x.Dim(0))
	for t := range hs {
		if backward {
			t = len(hs) - 1 - t
		}
		state = c.advance(k, fromX.Index(t), state)
		hs[t] = state[0]
	}
	return tensor.Stack(0, hs...), state
}

// timeFirst changes between the caller's order of axes and (time, batch, features).
func (o options) timeFirst(x *tensor.Tensor) *tensor.Tensor {
	if o.has("BatchFirst") {
		return x.Transpose(0, 1)
	}
	return x
}
