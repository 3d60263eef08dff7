package lm

import (
	"errors"

	"github.com/tinyrepl/tinyrepl/models/bart"
	"github.com/tinyrepl/tinyrepl/models/blocks"
	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/frozen"
	"github.com/tinyrepl/tinyrepl/models/t5"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// An EncoderDecoder predicts each next token of a target in view of a source, as the models of packages t5 and bart do.
type EncoderDecoder interface {
	// Encode maps ids (batch, time) to states. mask is false at padding, or nil.
	Encode(source, mask *tensor.Tensor) *tensor.Tensor
	// Remember returns what the decoder's layers make of those states, for a pass's Remembered.
	Remember(memory *tensor.Tensor) []*nn.KVCache
	// Decode maps ids (batch, time) to states. A memory of one sequence serves the whole batch.
	Decode(target *tensor.Tensor, p blocks.Pass) *tensor.Tensor
	// Head maps those to logits.
	Head(hidden *tensor.Tensor) *tensor.Tensor
	// Start returns the id with which a target begins.
	Start() int
	// NewCaches returns what Decode needs for one sequence.
	NewCaches(capacity int) []*nn.KVCache
	// Context returns the most tokens of a source or a target.
	Context() int
}

// Seq2Seq is the Network of a model with an encoder. [Model.Generate] gives the prompt to that, and returns what the decoder writes.
// Forward and Hidden panic, since they have no source: call them on what [Seq2Seq.Given] returns.
type Seq2Seq struct {
	EncoderDecoder `state:""`

	remember frozen.Func[func(source *tensor.Tensor) []*nn.KVCache]
}

var encoderDecoders = []string{"bart", "marian", "mt5", "t5"}

func readSeq2Seq(r *hub.Repo, family string) (Network, error) {
	s := &Seq2Seq{}
	var err error
	if family == "t5" || family == "mt5" {
		s.EncoderDecoder, err = t5.Read(r)
	} else {
		s.EncoderDecoder, err = bart.Read(r)
	}
	return s, err
}

// Forward panics.
func (s *Seq2Seq) Forward(*tensor.Tensor) *tensor.Tensor { return s.Hidden(nil, nil, nil) }

// Hidden panics.
func (s *Seq2Seq) Hidden(_, _ *tensor.Tensor, _ []*nn.KVCache) *tensor.Tensor {
	panic(tensor.Errorf("Seq2Seq", "a model with an encoder needs a source as well as a target; call Given, or to train it Loss"))
}

// Given runs the encoder on the ids of a source, and returns the decoder as a network for a [Session], whose prompt is Start.
// No gradient reaches the encoder through it.
func (s *Seq2Seq) Given(source []int) (decoder Network, err error) {
	if len(source) == 0 {
		return nil, errors.New("the prompt is empty")
	}
	if len(source) > s.Context() {
		return nil, tooLong{len(source), s.Context()}
	}
	network := s.EncoderDecoder
	remember := func(source *tensor.Tensor) (remembered []*nn.KVCache) {
		tensor.NoGrad(func() { remembered = network.Remember(network.Encode(source, nil)) })
		return remembered
	}
	err = tensor.Try(func() {
		if frozen.IsOurs(network) {
			remember = s.remember.Of(network, remember)
		}
		decoder = &given{network, remember(tensor.New(source, 1, len(source)).To(s.device()))}
	})
	return decoder, err
}

func (s *Seq2Seq) device() string { return s.NewCaches(1)[0].Keys.Device() }

// given is a decoder whose encoder has run.
type given struct {
	EncoderDecoder `state:""`
	remembered     []*nn.KVCache
}

func (g *given) Forward(ids *tensor.Tensor) *tensor.Tensor { return g.Head(g.Hidden(ids, nil, nil)) }

func (g *given) Hidden(ids, start *tensor.Tensor, caches []*nn.KVCache) *tensor.Tensor {
	return g.Decode(ids, blocks.Pass{Start: start, Caches: caches, Remembered: g.remembered})
}

// Ignored is the label of padding, as in transformers.
const Ignored = -100

// Loss returns the mean cross-entropy, in nats a token, of the labels given the source. Both are ids, (batch, time), and
// mask is false where the source is padding, or nil. Labels of [Ignored] do not count. [Model.Pairs] makes all three of texts.
func (s *Seq2Seq) Loss(source, mask, labels *tensor.Tensor) *tensor.Tensor {
	if labels.Rank() != 2 || source.Rank() != 2 || labels.Dim(0) != source.Dim(0) {
		panic(tensor.Errorf("Loss", "needs a row of labels for each row of the source, not shapes %s and %s", tensor.Shape(labels.Shape()), tensor.Shape(source.Shape())))
	}
	shifted := labels.Pad([]int{1, -1}, tensor.Fill(s.Start()))
	hidden := s.Decode(shifted.MaskedFill(shifted.Eq(Ignored), s.padding()), blocks.Pass{Memory: s.Encode(source, mask), MemoryMask: mask})
	return s.Head(hidden).Flatten(0, 1).CrossEntropy(labels.Flatten(), tensor.IgnoreIndex(Ignored))
}

// padding returns the id that the decoder reads in place of an ignored label. T5 starts with its padding.
func (s *Seq2Seq) padding() int {
	if b, ok := s.EncoderDecoder.(*bart.Model); ok && b.Config.Padding != nil {
		return *b.Config.Padding
	}
	return s.Start()
}
