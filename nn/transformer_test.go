package nn_test

import (
	"slices"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func padding(size int, lengths ...int) *tensor.Tensor {
	return tensor.New(lengths).SequenceMask(size).Not()
}

func small(opts ...nn.Option) []nn.Option {
	return append([]nn.Option{nn.FeedForward(6), nn.DropoutRate(0)}, opts...)
}

func transformerSubjects() map[string]subject {
	encoder := nn.NewTransformerEncoderLayer(4, 2, small(nn.Activation(nn.GELU()), nn.Eps(0.1), nn.BatchFirst(), nn.NormFirst(), nn.NoBias())...)
	decoder := nn.NewTransformerDecoderLayer(4, 2, small(nn.BatchFirst(), nn.NormFirst())...)
	both := struct {
		encoder *nn.TransformerEncoder
		decoder *nn.TransformerDecoder
	}{
		nn.NewTransformerEncoder(nn.NewTransformerEncoderLayer(4, 2, small()...), 1, nn.NewLayerNorm(4)),
		nn.NewTransformerDecoder(nn.NewTransformerDecoderLayer(4, 2, small()...), 1, nn.NewLayerNorm(4)),
	}
	return map[string]subject{
		"encoder layer": {encoder, func(in tensors) tensors {
			return list(encoder.Encode(in[0], nn.AttnMask(expect.Wave(5, 4, 3, 3)), nn.KeyPaddingMask(padding(3, 3, 2))))
		}},
		"causal encoder": plain(nn.NewTransformerEncoder(nn.NewTransformerEncoderLayer(4, 2, small(nn.Causal())...), 2, nil)),
		"decoder layer":  {decoder, func(in tensors) tensors { return list(decoder.Decode(in[0], in[1], nn.Causal(), nn.MemoryMask(nil))) }},
		"transformer": {both, func(in tensors) tensors {
			memory := both.encoder.Encode(in[0], nn.KeyPaddingMask(padding(4, 4, 2)))
			return list(both.decoder.Decode(in[1], memory,
				nn.AttnMask(tensor.Ones(3, 3).Triu(1).Cast(tensor.Bool)), nn.KeyPaddingMask(padding(3, 2, 3)),
				nn.MemoryMask(tensor.Eye(3, 4).Roll(1, 1).Cast(tensor.Bool)), nn.MemoryKeyPaddingMask(padding(4, 4, 2))))
		}},
	}
}

func TestAJittedTransformerFollowsMasksModesAndHooks(t *testing.T) {
	model := nn.NewTransformerEncoder(nn.NewTransformerEncoderLayer(4, 2, nn.FeedForward(6)), 1, nil)
	model.Layers[0].Norm1, model.Layers[0].Norm2 = nn.NewRMSNorm(4), nil
	x := expect.Wave(0, 3, 2, 4)
	encode := func(mask *tensor.Tensor) *tensor.Tensor { return model.Encode(x, nn.KeyPaddingMask(mask)) }
	frozen := jit.New(encode, jit.Frozen())
	if mask := padding(3, 3, 3); slices.Equal(frozen(mask).Float32s(), frozen(mask).Float32s()) {
		t.Error("nothing is dropped in training")
	}
	nn.Eval(model)
	for _, mask := range (tensors{padding(3, 3, 1), padding(3, 2, 3)}) {
		expect.Values(t, "jitted", frozen(mask), encode(mask).Float64s()...)
	}
	defer nn.RegisterForwardHook(model, "layers.0", func(x, _ *tensor.Tensor) *tensor.Tensor { return x }).Remove()
	expect.Values(t, "without its layer", frozen(padding(3, 3, 3)), x.Float64s()...)
}

func TestTransformerMisuse(t *testing.T) {
	x, l := tensor.Zeros(3, 2, 4), nn.NewTransformerDecoderLayer(4, 2, small()...)
	for text, fn := range map[string]func(){
		"KeyPaddingMask is (3, 2), but a batch of 2 with 3 queries and 3 keys needs a shape in [(2, 3)]": func() { l.Decode(x, x, nn.KeyPaddingMask(tensor.Zeros(3, 2))) },

		"needs a shape in [(3, 3) (4, 3, 3)]":       func() { l.Decode(x, x, nn.MemoryMask(tensor.Zeros(2, 3, 3))) },
		"AttnMask needs bools or floats, not int64": func() { l.Decode(x, x, nn.AttnMask(tensor.Zeros(3, 3).Cast(tensor.Int64))) },
		"(3, 1, 4) does not have the batch":         func() { l.Decode(x, tensor.Zeros(3, 1, 4)) },
		"with three axes, not (2, 4)":               func() { l.Decode(x.Index(0), x) },
		`"MemoryMask" does not apply`:               func() { nn.NewTransformerEncoderLayer(4, 2, small()...).Encode(x, nn.MemoryMask(nil)) },
		"NewTransformerDecoder: sizes must be":      func() { nn.NewTransformerDecoder(l, 0, nil) },
	} {
		expect.Error(t, text, fn)
	}
}

func TestCloneIsAModelOfItsOwn(t *testing.T) {
	first := nn.NewLinear(1, 1)
	first.Weight.Assign(tensor.New(2.0))
	nn.Freeze(first.Bias.Assign(tensor.New(1.0)))
	model := nn.Sequential{first, &nn.Linear{Weight: first.Weight}, nn.Func((*tensor.Tensor).Neg)}
	defer nn.RegisterForwardHook(model, "*", func(_, y *tensor.Tensor) *tensor.Tensor { return y.Mul(0) }).Remove()

	clone := nn.Clone(model).(nn.Sequential)
	first.Weight.Assign(tensor.New(5.0))
	expect.Values(t, "the clone's output", clone.Forward(tensor.Ones(1)), -6)
	_, isUnwrapped := clone[2].(nn.Func)
	trainable := len(nn.Parameters(clone))
	if nn.Unfreeze(clone); !isUnwrapped || trainable != 1 || len(nn.Parameters(clone)) != 2 || len(nn.Parameters(model)) != 1 {
		t.Errorf("the clone ends in a %T, had %d parameters, and unfrozen is\n%s", clone[2], trainable, nn.Summary(clone))
	}
}

func TestAClosureInACloneMayNotUseTheOriginal(t *testing.T) {
	const complaint = "uses a layer or a tensor of the original"
	x, layer, dropout, outside := tensor.Ones(1), times(2), nn.NewDropout(0.5), times(3)
	for _, closure := range []nn.Func{layer.Forward, dropout.Forward} {
		model := nn.Sequential{closure, layer, dropout}
		clone := nn.Clone(nn.Clone(model)).(nn.Sequential)
		expect.Error(t, complaint, func() { clone.Forward(x) })
		expect.Error(t, complaint, func() { tensor.NoGrad(func() { clone.Forward(x) }) })
		both := jit.New(func(x *tensor.Tensor) *tensor.Tensor { return model.Forward(x).Add(clone.Forward(x)) })
		expect.Error(t, complaint, func() { both(x) })
	}

	type withField struct {
		layer *nn.Linear
		apply func(*tensor.Tensor) *tensor.Tensor
	}
	nn.Freeze(layer)
	expect.Error(t, complaint, func() { nn.Clone(withField{layer, layer.Forward}).(withField).apply(x) })

	harmless := nn.Clone(nn.Sequential{nn.Func(outside.Forward), layer}).(nn.Sequential)
	expect.Values(t, "a closure over another model, given a weight of the original", harmless.Forward(layer.Weight), 12)
}
