package nn_test

import (
	"math"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func lengths(n ...int) nn.Option { return nn.Lengths(tensor.New(n)) }

func paddedSubjects() map[string]subject {
	lstm := nn.NewLSTM(3, 2, nn.Layers(2), nn.Bidirectional())
	gru, rnn := nn.NewGRU(3, 2, nn.BatchFirst(), nn.Bidirectional()), nn.NewRNN(3, 2)
	return map[string]subject{
		"LSTM with lengths": {lstm, func(in tensors) tensors { return list(lstm.Run(in[0], in[1], in[2], lengths(2, 4, 1))) }},
		"GRU with lengths":  {gru, func(in tensors) tensors { return list(gru.Run(in[0], nil, lengths(1, 3))) }},
		"RNN with lengths":  {rnn, func(in tensors) tensors { return list(rnn.Run(in[0], in[1], lengths(3, 2))) }},
	}
}

func TestOtherLengthsNeedNoPlanAndPaddingHasNoEffect(t *testing.T) {
	rnn := nn.NewRNN(1, 1, nn.Bidirectional(), nn.BatchFirst(), nn.NoBias(), nn.Nonlinearity("relu"))
	for _, w := range rnn.Weights {
		w.Assign(tensor.New(1.0)).Realize() // so that h is the sum so far
	}
	sums := func(x, lengths *tensor.Tensor) *tensor.Tensor {
		y, h := rnn.Run(x, nil, nn.Lengths(lengths))
		return tensor.Cat(0, y.Flatten(), h.Flatten(), tensor.Gradient(h.Sum(), rnn.Weights["weight_ih_l0"])[0].Flatten()).Detach()
	}
	nan := math.NaN()
	for _, sums := range []func(x, lengths *tensor.Tensor) *tensor.Tensor{sums, jit.New(sums), jit.New(sums, jit.Frozen())} {
		check := func(x []float64, lengths []int, want ...float64) {
			expect.Values(t, "y, h and a gradient", sums(tensor.New(x, 2, 3, 1), tensor.New(lengths)), want...)
		}
		check([]float64{1, 2, 4, 8, nan, nan}, []int{3, 1}, 1, 7, 3, 6, 7, 4, 8, 8, 0, 0, 0, 0, 7, 8, 7, 8, 15)
		if work := expect.Work(func() {
			check([]float64{nan, 2, 4, 8, 1, math.Inf(1)}, []int{0, 2}, 0, 0, 0, 0, 0, 0, 8, 9, 9, 1, 0, 0, 0, 9, 0, 9, 9)
		}); work.Plans != 0 {
			t.Errorf("other lengths took %d plans", work.Plans)
		}
		expect.Error(t, "from 0 to the padded size of 3, not 4", func() { check(make([]float64, 6), []int{1, 4}) })
		expect.Error(t, "from 0 to the padded size of 3, not -1", func() { check(make([]float64, 6), []int{-1, 1}) })
	}
	expect.Error(t, "an integer length for each of 2 sequences, not int64 (3,)", func() { rnn.Run(tensor.Zeros(2, 3, 1), nil, lengths(1, 1, 1)) })
	expect.Error(t, "not float32 (2,)", func() { sums(tensor.Zeros(2, 3, 1), tensor.Ones(2)) })
}
