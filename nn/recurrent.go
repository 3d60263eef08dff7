package nn

import (
	"fmt"
	"maps"
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// An LSTM runs LSTM cells along a sequence.
type LSTM struct {
	// Weights holds weight_ih_l0, weight_hh_l0, bias_ih_l0 and bias_hh_l0, and so on for each layer.
	// Those of the backward direction end in _reverse.
	Weights map[string]*tensor.Tensor `state:""`

	dropout Dropout
	opts    options
	hooks   Hooks
}

// A GRU runs GRU cells along a sequence.
type GRU struct {
	Weights map[string]*tensor.Tensor `state:""` // named as those of an LSTM are

	dropout Dropout
	opts    options
	hooks   Hooks
}

// An RNN runs RNN cells along a sequence.
type RNN struct {
	Weights map[string]*tensor.Tensor `state:""` // named as those of an LSTM are

	dropout Dropout
	opts    options
	hooks   Hooks
}

// NewLSTM returns an LSTM. It takes Layers, Bidirectional, BatchFirst, DropoutRate and NoBias.
func NewLSTM(in, hidden int, opts ...Option) *LSTM { return lstm.newStack(in, hidden, opts) }

// NewGRU returns a GRU. It takes the options of NewLSTM.
func NewGRU(in, hidden int, opts ...Option) *GRU { return (*GRU)(gru.newStack(in, hidden, opts)) }

// NewRNN returns an RNN. It takes the options of NewLSTM, and Nonlinearity.
func NewRNN(in, hidden int, opts ...Option) *RNN {
	return (*RNN)(elman(nil).newStack(in, hidden, opts, "Nonlinearity"))
}

func (k cellKind) newStack(in, hidden int, opts []Option, allowed ...string) *LSTM {
	op := "New" + k.name
	allowed = append(allowed, "Layers", "Bidirectional", "BatchFirst", "DropoutRate", "NoBias")
	l := &LSTM{Weights: map[string]*tensor.Tensor{}, opts: accept(op, opts, allowed...)}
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

// Forward returns the output of Run from a state of zeros.
func (l *RNN) Forward(x *tensor.Tensor) *tensor.Tensor {
	y, _ := l.Run(x, nil)
	return y
}

// Run reads x, which is (time, batch, in). It returns the last layer's h at every step, which is
// (time, batch, directions·hidden), and the final state. h and c are (layers·directions, batch, hidden), or nil for zeros.
//
// It takes [Lengths]. Each sequence is then read only as far as its length, backwards too, and y is zero past that.
// What the padding holds has no effect, and other lengths need no other plan.
func (l *LSTM) Run(x, h, c *tensor.Tensor, opts ...Option) (y, lastH, lastC *tensor.Tensor) {
	y, state := l.run(lstm, opts, x, h, c)
	return y, state[0], state[1]
}

// Run is as [LSTM.Run], with no c.
func (l *GRU) Run(x, h *tensor.Tensor, opts ...Option) (y, lastH *tensor.Tensor) {
	y, state := (*LSTM)(l).run(gru, opts, x, h)
	return y, state[0]
}

// Run is as [LSTM.Run], with no c.
func (l *RNN) Run(x, h *tensor.Tensor, opts ...Option) (y, lastH *tensor.Tensor) {
	y, state := (*LSTM)(l).run(elman(l.opts), opts, x, h)
	return y, state[0]
}

func (l *LSTM) run(k cellKind, opts []Option, x *tensor.Tensor, state ...*tensor.Tensor) (y *tensor.Tensor, last []*tensor.Tensor) {
	lengths := setting[*tensor.Tensor](accept(k.name, opts, "Lengths"), "Lengths", nil)
	y = l.hooks.Call(x, func(x *tensor.Tensor) (y *tensor.Tensor) {
		y, last = l.forward(k, x, lengths, state)
		return y
	})
	return y, last
}

func (l *LSTM) forward(k cellKind, x, lengths *tensor.Tensor, state []*tensor.Tensor) (y *tensor.Tensor, last []*tensor.Tensor) {
	inputs := append(slices.Clone(state), x, lengths)
	for _, name := range slices.Sorted(maps.Keys(l.Weights)) {
		inputs = append(inputs, l.Weights[name])
	}
	key := recurrentKey{cell: k.name, layers: setting(l.opts, "Layers", 1), batchFirst: l.opts.has("BatchFirst")}
	if l.dropout.mode.Training() {
		key.dropout = l.dropout.p
	}
	all := tensor.Memoize(key, func() []*tensor.Tensor {
		y, last := l.through(k, x, lengths, state, key.dropout)
		return append(last, y)
	}, inputs...)
	return all[len(state)], all[:len(state)]
}

func (l *LSTM) through(k cellKind, x, lengths *tensor.Tensor, state []*tensor.Tensor, dropout float64) (y *tensor.Tensor, last []*tensor.Tensor) {
	if x.Rank() != 3 || l.opts.timeFirst(x).Dim(0) == 0 {
		panic(tensor.Errorf(k.name, "needs a batch of sequences, with three axes and at least one step, not %s", shapeOf(x)))
	}
	x = l.opts.timeFirst(x)
	inUse := stepsInUse(k.name, x, lengths)
	if inUse != nil {
		x = tensor.Where(inUse, x, 0) // or a NaN in the padding would reach the gradients
	}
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
			outputs[direction], own = l.cell(layer, direction).scan(k, x, inUse, own, direction == 1)
			for i, s := range own {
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

// stepsInUse returns which steps of x, which is (time, batch, in), are not padding, as (time, batch, 1). Without lengths it returns nil.
func stepsInUse(op string, x, lengths *tensor.Tensor) *tensor.Tensor {
	if lengths == nil {
		return nil
	}
	if lengths.DType().IsFloat() || lengths.Rank() != 1 || lengths.Dim(0) != x.Dim(1) {
		panic(tensor.Errorf(op, "needs an integer length for each of %d sequences, not %v %s", x.Dim(1), lengths.DType(), shapeOf(lengths)))
	}
	return lengths.To(x.Device()).SequenceMask(x.Dim(0)).T().Unsqueeze(2)
}

// scan steps through x, and returns each h and the final state. The state passes unchanged over a step that is not in use.
func (c *cell) scan(k cellKind, x, inUse *tensor.Tensor, state []*tensor.Tensor, backward bool) (y *tensor.Tensor, last []*tensor.Tensor) {
	fromX := x.Linear(c.WeightIH, c.BiasIH) // of all the steps in one product
	opts := []tensor.Option{tensor.Pure()}
	if backward {
		opts = append(opts, tensor.Reverse())
	}
	step := func(state, elements []*tensor.Tensor) (next, h []*tensor.Tensor) {
		next = c.advance(k, elements[0], state)
		if inUse != nil {
			for i := range next {
				next[i] = tensor.Where(elements[1], next[i], state[i])
			}
		}
		return next, next[:1]
	}
	if slices.ContainsFunc(state, func(s *tensor.Tensor) bool { return s.DType() != fromX.DType() }) {
		for i, next := range c.advance(k, fromX.Index(0), state) { // which is never computed
			state[i] = state[i].Cast(next.DType())
		}
	}
	if inUse == nil {
		last, hs := tensor.Scan(step, state, []*tensor.Tensor{fromX}, opts...)
		return hs[0], last
	}
	last, hs := tensor.Scan(step, state, []*tensor.Tensor{fromX, inUse}, opts...)
	return tensor.Where(inUse, hs[0], 0), last
}

// timeFirst changes between the caller's order of axes and (time, batch, features).
func (o options) timeFirst(x *tensor.Tensor) *tensor.Tensor {
	if o.has("BatchFirst") {
		return x.Transpose(0, 1)
	}
	return x
}
