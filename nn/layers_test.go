package nn_test

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/internal/walk"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

type tensors = []*tensor.Tensor

// A subject is a layer and the way to call it.
type subject struct {
	model any
	call  func(in tensors) tensors
}

func plain(l nn.Layer) subject {
	return subject{l, func(in tensors) tensors { return tensors{l.Forward(in[0])} }}
}

func list(ts ...*tensor.Tensor) tensors { return ts }

func subjects() map[string]subject {
	embedding := nn.NewEmbedding(5, 3, nn.PaddingIndex(2))
	lstmCell, gruCell := nn.NewLSTMCell(3, 2), nn.NewGRUCell(3, 2, nn.NoBias())
	lstm, gru := nn.NewLSTM(3, 2, nn.Layers(2), nn.Bidirectional()), nn.NewGRU(3, 2, nn.BatchFirst())
	rnn, rnnCell := nn.NewRNN(3, 2, nn.Layers(2), nn.Nonlinearity("relu"), nn.Bidirectional()), nn.NewRNNCell(3, 2)
	cross := nn.NewMultiheadAttention(4, 2, nn.NoBias())
	keys := tensor.New([]bool{true, true, true, false, true, false, true, true}, 2, 1, 1, 4)
	all := map[string]subject{
		"Linear":                    plain(nn.NewLinear(5, 3)),
		"Linear of a vector":        plain(nn.NewLinear(5, 3, nn.NoBias())),
		"Conv1d":                    plain(nn.NewConv1d(4, 2, 3, nn.Stride(2), nn.Padding(1), nn.Groups(2))),
		"Conv2d":                    plain(nn.NewConv2d(2, 3, 0, nn.Kernel(2, 3), nn.Stride(2, 1), nn.Padding(1, 0), nn.Dilation(1, 2))),
		"ConvTranspose1d":           plain(nn.NewConvTranspose1d(4, 6, 3, nn.Stride(2), nn.OutputPadding(1), nn.Groups(2))),
		"ConvTranspose2d":           plain(nn.NewConvTranspose2d(2, 3, 3, nn.Stride(2), nn.Padding(1), nn.NoBias())),
		"BatchNorm":                 plain(nn.NewBatchNorm(3)),
		"BatchNorm without weights": plain(nn.NewBatchNorm(3, nn.Eps(0.1), nn.Momentum(0.3), nn.NoAffine())),
		"LayerNorm":                 plain(nn.NewLayerNorm(5)),
		"LayerNorm without bias":    plain(nn.NewLayerNorm(5, nn.Eps(0.1), nn.NoBias())),
		"RMSNorm":                   plain(nn.NewRMSNorm(5)),
		"GroupNorm":                 plain(nn.NewGroupNorm(2, 6)),
		"InstanceNorm":              plain(nn.NewInstanceNorm(3)),
		"InstanceNorm with weights": plain(nn.NewInstanceNorm(2, nn.Affine())),
		"causal attention":          plain(nn.NewMultiheadAttention(4, 2, nn.BatchFirst(), nn.Causal())),
		"activations":               plain(nn.Sequential{nn.GELU(), nn.SiLU(), nn.Tanh(), nn.ReLU(), nn.Sigmoid(), nn.Flatten()}),
		"pools": plain(nn.Sequential{
			nn.MaxPool2d(2, nn.Stride(1), nn.Padding(1)), nn.AvgPool2d(3, nn.Kernel(3, 2), nn.CeilMode()), nn.AdaptiveAvgPool2d(2, 2),
		}),
		"Embedding":       {embedding, func(tensors) tensors { return list(embedding.Forward(tensor.New([][]int{{1, 4, 1}, {0, 2, 2}}))) }},
		"LSTMCell":        {lstmCell, func(in tensors) tensors { return list(lstmCell.Step(in[0], in[1], in[2])) }},
		"GRUCell":         {gruCell, func(in tensors) tensors { return list(gruCell.Step(in[0], in[1])) }},
		"LSTM":            {lstm, func(in tensors) tensors { return list(lstm.Run(in[0], in[1], in[2])) }},
		"GRU":             {gru, func(in tensors) tensors { return list(gru.Run(in[0], nil)) }},
		"RNN":             {rnn, func(in tensors) tensors { return list(rnn.Run(in[0], in[1])) }},
		"RNNCell":         {rnnCell, func(in tensors) tensors { return list(rnnCell.Step(in[0], in[1])) }},
		"cross attention": {cross, func(in tensors) tensors { return list(cross.Attend(in[0], in[1], in[2], tensor.Mask(keys))) }},
	}
	maps.Copy(all, paddedSubjects())
	maps.Copy(all, transformerSubjects())
	return all
}

func named(model any) map[string]*tensor.Tensor {
	state := map[string]*tensor.Tensor{}
	for _, found := range walk.Find[tensor.Tensor](model) {
		state[found.Name] = found.Value
	}
	return state
}

type recording struct {
	Inputs  [][]int
	State   map[string][]int
	Answers map[string]struct {
		Shape []int
		Data  []float64
	}
}

func TestLayersAgreeWithPyTorch(t *testing.T) {
	recorded, subjects := expect.Recorded[recording](t, "layers.json"), subjects()
	if len(recorded) != len(subjects) {
		t.Errorf("%d layers are recorded, and %d are tested", len(recorded), len(subjects))
	}
	for name, s := range subjects {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			want, state := recorded[name], named(s.model)
			if !maps.EqualFunc(state, want.State, func(x *tensor.Tensor, shape []int) bool { return slices.Equal(x.Shape(), shape) }) {
				t.Fatalf("the state is\n%swant %v", nn.Summary(s.model), want.State)
			}
			got := s.answers(want.Inputs)
			for name, answer := range want.Answers {
				if got[name] == nil || !slices.Equal(got[name].Shape(), answer.Shape) {
					t.Fatalf("%s is %v, want shape %v", name, got[name], answer.Shape)
				}
				expect.Close(t, name, got[name].Float64s(), answer.Data, 2e-5)
			}
		})
	}
}

// answers does what record does in testdata/record_layers.py.
func (s subject) answers(shapes [][]int) map[string]*tensor.Tensor {
	answers, leaves := named(s.model), map[string]*tensor.Tensor{}
	for _, name := range slices.Sorted(maps.Keys(answers)) {
		if p := answers[name]; p.RequiresGrad() {
			leaves[name] = p.Assign(expect.Wave(len(leaves), p.Shape()...))
		}
	}
	var inputs tensors
	for i, shape := range shapes {
		inputs = append(inputs, expect.Wave(10+i, shape...).SetRequiresGrad(true))
		leaves[fmt.Sprint("input ", i)] = inputs[i]
	}
	results, loss := s.call(inputs), tensor.Zeros()
	for i, y := range results {
		answers[fmt.Sprint("output ", i)], loss = y, loss.Add(y.Mul(expect.Wave(20+i, y.Shape()...)).Sum())
	}
	loss.Backward()
	for _, name := range slices.Sorted(maps.Keys(leaves)) {
		answers["gradient of "+name] = leaves[name].Grad()
		results = append(results, answers["gradient of "+name])
	}
	tensor.Realize(results...)
	nn.Eval(s.model)
	answers["evaluated"] = s.call(inputs)[0]
	return answers
}

func TestInitialisersAgreeWithPyTorch(t *testing.T) {
	tensor.Seed(1)
	state := named(map[string]any{
		"linear":     nn.NewLinear(8, 2048),
		"conv":       nn.NewConv2d(4, 2048, 2, nn.Groups(2)),
		"transposed": nn.NewConvTranspose1d(4, 2048, 3, nn.Groups(2)),
		"embedding":  nn.NewEmbedding(2048, 8),
		"cell":       nn.NewLSTMCell(8, 512),
		"attention":  nn.NewMultiheadAttention(64, 2),
		"norm":       nn.NewBatchNorm(8),
	})
	for name, want := range expect.Recorded[[3]float64](t, "initial.json") {
		values := state[name].Float64s()
		moment := func(center, power float64) (sum float64) {
			for _, x := range values {
				sum += math.Pow(x-center, power) / float64(len(values))
			}
			return sum
		}
		mean := moment(0, 1)
		std := math.Sqrt(moment(mean, 2))
		kurtosis := moment(mean, 4) / max(math.Pow(std, 4), 1e-30)
		if math.Abs(mean-want[0]) > 0.1*want[1] || math.Abs(std-want[1]) > 0.05*want[1] || math.Abs(kurtosis-want[2]) > 0.2 {
			t.Errorf("%s: the mean, deviation and kurtosis are %.4f, want %v", name, []float64{mean, std, kurtosis}, want)
		}
	}
	row := nn.NewEmbedding(3, 2, nn.PaddingIndex(1)).Weight.Float64s()
	if row[0] == 0 || row[2] != 0 || row[3] != 0 || row[5] == 0 {
		t.Errorf("only the padding row should be zero in %v", row)
	}
}

func TestDropoutFollowsTheMode(t *testing.T) {
	tensor.Seed(1)
	dropout := nn.NewDropout(0.25)
	counts := map[float32]int{}
	for _, x := range dropout.Forward(tensor.Ones(1000).Mul(3)).Float32s() {
		counts[x]++
	}
	if len(counts) != 2 || counts[4] < 700 || counts[0] < 200 {
		t.Errorf("a quarter should be 0 and the rest 4, but the counts are %v", counts)
	}
	x := expect.Wave(0, 2, 1, 4)
	for _, l := range []nn.Layer{dropout, nn.NewGRU(4, 4, nn.Layers(2), nn.DropoutRate(0.5)), nn.NewMultiheadAttention(4, 4, nn.DropoutRate(0.5))} {
		repeats := func() bool { return slices.Equal(l.Forward(x).Float32s(), l.Forward(x).Float32s()) }
		if repeats() {
			t.Errorf("%T drops nothing in training", l)
		}
		if nn.Eval(l); !repeats() {
			t.Errorf("%T drops in evaluation", l)
		}
	}
}

func TestRotaryTurnsPairs(t *testing.T) {
	x := expect.Wave(0, 3, 5)
	for _, c := range []struct {
		got       *tensor.Tensor
		pairs     [2][2]int
		positions []float64
	}{
		{nn.NewRotary(4, 100).Forward(x), [2][2]int{{0, 2}, {1, 3}}, []float64{0, 1, 2}},
		{nn.NewRotary(4, 100, nn.Interleaved()).At(x, tensor.New([]int{7, 3, 20})), [2][2]int{{0, 1}, {2, 3}}, []float64{7, 3, 20}},
	} {
		want := x.Float64s()
		for time, position := range c.positions {
			for i, pair := range c.pairs {
				a, b := &want[5*time+pair[0]], &want[5*time+pair[1]]
				sin, cos := math.Sincos(position * []float64{1, 0.1}[i])
				*a, *b = *a*cos-*b*sin, *b*cos+*a*sin
			}
		}
		expect.Values(t, "turned", c.got, want...)
	}
}

func TestRotaryMayBeAnArgumentOfAJittedFunction(t *testing.T) {
	x, rotary, forward := expect.Wave(0, 3, 4), nn.NewRotary(4, 100), jit.New((*nn.Rotary).Forward)
	for _, dtype := range []tensor.DType{tensor.Float32, tensor.Float64, tensor.Float32} {
		expect.Values(t, "turned", forward(rotary, x.Cast(dtype)), nn.NewRotary(4, 100).Forward(x).Float64s()...)
	}
	clear(rotary.Frequencies)
	expect.Values(t, "with other frequencies", forward(rotary, x), x.Float64s()...)
}

func TestKernelTakesThePlaceOfThePoolsSize(t *testing.T) {
	x := tensor.Arange(6.0).Reshape(1, 2, 3)
	expect.Values(t, "the maxima", nn.MaxPool2d(0, nn.Kernel(1, 3)).Forward(x), 2, 5)
	expect.Values(t, "the means", nn.AvgPool2d(0, nn.Kernel(1, 3)).Forward(x), 1, 4)
	expect.Error(t, "MaxPool2d: sizes must be positive", func() { nn.MaxPool2d(2, nn.Kernel(1, 0)) })
}

func TestHalfPrecisionNormsComputeInFloat32(t *testing.T) {
	x := tensor.NewAs(tensor.Float16, [][]float32{{3000, -3000}, {-3000, 3000}}) // whose squares overflow
	for _, l := range []nn.Layer{nn.NewBatchNorm(2), nn.NewLayerNorm(2), nn.NewRMSNorm(2), nn.NewGroupNorm(1, 2)} {
		nn.Cast(l, tensor.Float16)
		y := l.Forward(x)
		expect.Values(t, fmt.Sprintf("%T", l), y, 1, -1, -1, 1)
		if y.DType() != tensor.Float16 {
			t.Errorf("%T gives %v", l, y.DType())
		}
		for name, state := range named(l) {
			if state.DType().IsFloat() && state.DType() != tensor.Float16 {
				t.Errorf("%s of %T became %v", name, l, state.DType())
			}
		}
	}
}

func TestMisuse(t *testing.T) {
	x := tensor.Zeros(2, 3)
	for text, fn := range map[string]func(){
		`NewLinear: the option "Stride" does not apply`: func() { nn.NewLinear(1, 1, nn.Stride(2)) },
		"NewLinear: sizes must be positive":             func() { nn.NewLinear(0, 1) },
		"(2, 3) does not fit a weight of shape (1, 4)":  func() { nn.NewLinear(4, 1).Forward(x) },
		"2 groups do not divide":                        func() { nn.NewConv2d(3, 4, 1, nn.Groups(2)) },
		"Kernel needs 2 sizes":                          func() { nn.NewConv2d(3, 4, 1, nn.Kernel(1, 2, 3)) },
		"(2, 3) does not have 1 channels":               func() { nn.NewBatchNorm(1).Forward(x) },
		"more than one value a channel":                 func() { nn.NewBatchNorm(3).Forward(tensor.Zeros(1, 3)) },
		"BatchNorm: needs floats, not int64":            func() { nn.NewBatchNorm(3).Forward(x.Cast(tensor.Int64)) },
		"does not have 2 features":                      func() { nn.NewRMSNorm(2, nn.NoAffine()).Forward(x) },
		"a channel, not (2, 3, 1)":                      func() { nn.NewInstanceNorm(3).Forward(x.Unsqueeze(2)) },
		"Rotary: needs floats, not int64":               func() { nn.NewRotary(2, 1e4).Forward(x.Cast(tensor.Int64)) },
		"does not have 1 features":                      func() { nn.NewLayerNorm(1).Forward(x) },
		"InstanceNorm: needs (batch, channels) and":     func() { nn.NewInstanceNorm(3).Forward(x) },
		"Embedding: needs integers":                     func() { nn.NewEmbedding(3, 2).Forward(x) },
		"index 3 is out of range for 3 rows":            func() { nn.NewEmbedding(3, 2).Forward(tensor.New([]int{0, 3})).Realize() },
		"index -1 is out of range for 3 rows":           func() { nn.NewEmbedding(3, 2).Forward(tensor.New([]int{0, -1})).Realize() },
		"the state is (1, 4), but this input needs":     func() { nn.NewGRUCell(3, 4).Step(x, tensor.Zeros(1, 4)) },
		"LSTM: needs a batch of sequences":              func() { nn.NewLSTM(3, 4).Forward(x) },
		"3 heads do not divide 4 features":              func() { nn.NewMultiheadAttention(4, 3) },
		"1.5 is not between 0 and 1":                    func() { nn.NewDropout(1.5) },
		"has fewer than 4 features":                     func() { nn.NewRotary(4, 1e4).Forward(x) },
		"Sequential: layer 1 is nil":                    func() { nn.Sequential{nn.ReLU(), nil}.Forward(x) },
		"floating-point type, not int32":                func() { nn.Cast(nn.NewLinear(1, 1), tensor.Int32) },
		`no Linear layer is named "v"`:                  func() { nn.AddLoRA(map[string]any{"kv": nn.NewLinear(1, 1)}, 1, 1, "v") },
	} {
		expect.Error(t, text, fn)
	}
}
