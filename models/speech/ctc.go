package speech

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/models/audio"
	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/frozen"
	"github.com/tinyrepl/tinyrepl/models/internal/keys"
	"github.com/tinyrepl/tinyrepl/models/internal/saving"
	"github.com/tinyrepl/tinyrepl/models/wav2vec2"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A CTC is a network that gives a letter for each frame, with what comes before and after it.
//
// It hears a sound of up to a minute whole. A longer one goes through in windows of 30 seconds, of which 5 at either end
// are only context, as under chunk_length_s=30 in transformers. So the network's memory does not grow with the sound.
type CTC struct {
	Network  *wav2vec2.Model    `state:""`
	Alphabet *wav2vec2.Alphabet `state:"-"`

	source    *hub.Repo `state:"-"`
	extractor extractorFile
	logits    frozen.Func[func(*tensor.Tensor) *tensor.Tensor]
}

const longestWhole, window, margin = 60, 30, 5 // seconds

// extractorFile is the settings of the feature extractor.
type extractorFile struct {
	Rate       int         `json:"sampling_rate"`
	Normalizes keys.Switch `json:"do_normalize"`
}

var extractorKeys = keys.Table{
	Idle: "processor_class padding_side padding_value return_attention_mask", // nothing is padded
	Only: map[string]string{"feature_extractor_type": `"Wav2Vec2FeatureExtractor"`, "feature_size": "1"},
}

func readCTC(r *hub.Repo) (*CTC, error) {
	c := &CTC{source: r, extractor: extractorFile{16000, true}}
	file, err := keys.Processor(r, "feature_extractor", "audio_processor")
	if err = cmp.Or(err, file.Decode(&c.extractor, extractorKeys)); err != nil {
		return nil, err
	}
	if rate := c.extractor.Rate; rate < audio.MinRate || rate > audio.MaxRate {
		return nil, file.Errorf("sampling_rate is %d, and must be from %d to %d", rate, audio.MinRate, audio.MaxRate)
	}
	if c.Network, err = wav2vec2.Read(r); err == nil {
		c.Alphabet, err = wav2vec2.ReadAlphabet(r)
	}
	return c, err
}

func (c *CTC) save(folder string) error {
	if c.source == nil {
		return errors.New("the model has no files of a tokenizer; only one from Load can be saved")
	}
	return c.saved().Save(folder)
}

func (c *CTC) saved() saving.Model {
	config := saving.Edits{}
	if head, ok := c.Network.Head.(*nn.Linear); ok {
		config["vocab_size"] = nn.WeightOf(head).Dim(0)
	}
	return saving.Model{Source: c.source, Network: c.Network, Config: config}
}

// Wave returns a sound as the network takes it, (samples): for most models, with a mean of 0 and a variance of 1.
func (c *CTC) Wave(samples []float32) *tensor.Tensor {
	if c.extractor.Normalizes {
		var sum, squares float64
		for _, x := range samples {
			sum += float64(x)
		}
		mean := sum / float64(len(samples))
		for _, x := range samples {
			squares += (float64(x) - mean) * (float64(x) - mean)
		}
		scale := 1 / math.Sqrt(squares/float64(len(samples))+1e-7)
		samples = slices.Clone(samples)
		for i, x := range samples {
			samples[i] = float32((float64(x) - mean) * scale)
		}
	}
	weights := state.Of(c.Network.Projection)
	return tensor.New(samples).To(weights[weights.Names()[0]].Device())
}

func (c *CTC) recognise(ctx context.Context, samples []float32, s settings, add func(Transcript)) error {
	if slices.ContainsFunc(samples, func(x float32) bool { return x-x != 0 }) {
		return errors.New("the sound is not finite")
	}
	hop, rate := 1, c.extractor.Rate
	for _, stride := range c.Network.Config.Strides {
		hop *= stride
	}
	rounded := func(x, unit float64) int { return int(math.RoundToEven(x / unit)) }
	length, context := len(samples), 0
	if length > longestWhole*rate {
		context = max(rounded(float64(margin*rate), float64(hop)), 1) * hop
		length = max(rounded(float64(window*rate), float64(hop))*hop, 3*context)
	}
	var frames []int
	for start, last := 0, false; !last; start += length - 2*context {
		if err := cmp.Or(s.refused, ctx.Err()); err != nil {
			return err
		}
		part := samples[start:min(start+length, len(samples))]
		ids, err := c.likeliest(part)
		if err != nil {
			return err
		}
		if last = start+length >= len(samples); !last {
			ids = ids[:min((length-context)/hop, len(ids))]
		}
		if start > 0 {
			ids = ids[min(context/hop, len(ids)):]
		}
		frames = append(frames, ids...)
	}
	text, words := c.Alphabet.Decode(frames)
	heard := Transcript{Text: text}
	for _, w := range words {
		heard.Chunks = append(heard.Chunks, Chunk{w.Text, [2]float64{float64(w.Start*hop) / float64(rate), float64(w.End*hop) / float64(rate)}})
	}
	add(heard)
	return nil
}

// likeliest returns an id for each frame of a sound.
func (c *CTC) likeliest(samples []float32) (ids []int, err error) {
	network := c.Network
	if network.Frames(len(samples)) == 0 {
		return nil, nil
	}
	forward := c.logits.Of(network, func(wave *tensor.Tensor) (logits *tensor.Tensor) {
		tensor.NoGrad(func() { logits = network.Forward(wave.Unsqueeze(0)) })
		return logits
	})
	err = tensor.Try(func() {
		logits := forward(c.Wave(samples))
		for frame := range slices.Chunk(logits.Float32s(), logits.Dim(2)) {
			id := slices.Index(frame, slices.Max(frame)) // of which NaN has none
			if ids = append(ids, id); id < 0 {
				panic(tensor.Errorf("wav2vec2", "the model's weights are not finite"))
			}
		}
	})
	return ids, err
}
