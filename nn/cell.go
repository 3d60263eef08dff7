package nn

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// An LSTMCell is one step of a long short-term memory. The weights are (4·hidden, in) and
// (4·hidden, hidden), for the input, forget, cell and output gates in that order. The biases may be nil.
type LSTMCell struct {
	WeightIH, WeightHH, BiasIH, BiasHH *tensor.Tensor

	hooks Hooks
}

// A GRUCell is one step of a gated recurrent unit. The weights are (3·hidden, in) and
// (3·hidden, hidden), for the reset, update and new gates in that order. The biases may be nil.
type GRUCell struct {
	WeightIH, WeightHH, BiasIH, BiasHH *tensor.Tensor

	hooks Hooks
}

// An RNNCell is one step of an Elman network: h becomes tanh(x·WeightIHᵀ + BiasIH + h·WeightHHᵀ + BiasHH).
// The weights are (hidden, in) and (hidden, hidden). The biases may be nil.
type RNNCell struct {
	WeightIH, WeightHH, BiasIH, BiasHH *tensor.Tensor

	opts  options
	hooks Hooks
}

type cell struct {
	WeightIH, WeightHH, BiasIH, BiasHH *tensor.Tensor

	hooks Hooks
}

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

// elman returns the kind of an RNN that has the options.
func elman(opts options) cellKind {
	name, activation := "RNN", (*tensor.Tensor).Tanh
	if setting(opts, "Nonlinearity", "tanh") == "relu" {
		name, activation = "RNN with ReLU", (*tensor.Tensor).ReLU
	}
	return cellKind{name, 1, func(fromX, fromH *tensor.Tensor, _ []*tensor.Tensor) []*tensor.Tensor {
		return []*tensor.Tensor{activation(fromX.Add(fromH))}
	}}
}

// NewRNNCell returns an RNNCell. It takes NoBias and Nonlinearity.
func NewRNNCell(in, hidden int, opts ...Option) *RNNCell {
	own := accept("NewRNNCell", opts, "NoBias", "Nonlinearity")
	c := elman(own).newCell("NewRNNCell", in, hidden, own)
	return &RNNCell{WeightIH: c.WeightIH, WeightHH: c.WeightHH, BiasIH: c.BiasIH, BiasHH: c.BiasHH, opts: own}
}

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

// Step is as [GRUCell.Step].
func (l *RNNCell) Step(x, h *tensor.Tensor) *tensor.Tensor {
	return (&cell{l.WeightIH, l.WeightHH, l.BiasIH, l.BiasHH, l.hooks}).step(elman(l.opts), x, h)[0]
}

func (c *cell) step(k cellKind, x *tensor.Tensor, state ...*tensor.Tensor) (next []*tensor.Tensor) {
	h := c.hooks.Call(x, func(x *tensor.Tensor) *tensor.Tensor {
		next = c.forward(k, x, state)
		return next[0]
	})
	next[0] = h
	return next
}

func (c *cell) forward(k cellKind, x *tensor.Tensor, state []*tensor.Tensor) []*tensor.Tensor {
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
