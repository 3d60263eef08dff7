package whisper

import (
	"cmp"
	"errors"

	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/keys"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/models/internal/saving"
	"github.com/tinyrepl/tinyrepl/models/tokenizer"
)

type configFile struct {
	Config
	Tied         bool    `json:"tie_word_embeddings"`
	Masked       bool    `json:"apply_spec_augment"`
	EncoderSkips float64 `json:"encoder_layerdrop"`
	DecoderSkips float64 `json:"decoder_layerdrop"`
	Smoothing    int     `json:"median_filter_width"`
}

var configKeys = []keys.Table{keys.Transformers, {
	// generation_config.json has the tokens that count. transformers stores scale_embedding, but does not apply it.
	Idle: `bos_token_id eos_token_id decoder_start_token_id suppress_tokens begin_suppress_tokens scale_embedding
		init_std id2label num_labels problem_type use_weighted_layer_sum classifier_proj_size
		mask_time_prob mask_time_length mask_time_min_masks mask_feature_prob mask_feature_length mask_feature_min_masks`,
	Only: map[string]string{"activation_function": `"gelu"`, "is_causal": "", "is_encoder_decoder": "true"},
	Aliases: map[string]string{
		"hidden_size": "d_model", "num_hidden_layers": "encoder_layers",
		"num_attention_heads": "encoder_attention_heads", "num_key_value_heads": "encoder_attention_heads",
	},
}}

// extractorFile is the settings of the feature extractor.
type extractorFile struct {
	Mels    int     `json:"feature_size"`
	Seconds float64 `json:"chunk_length"`
}

var extractorKeys = keys.Table{
	Idle: "processor_class return_attention_mask n_samples nb_max_frames mel_filters", // the last three are computed anew
	Only: map[string]string{
		"feature_extractor_type": `"WhisperFeatureExtractor"`, "sampling_rate": "16000", "n_fft": "400", "hop_length": "160",
		"dither": "0", "padding_value": "0", "padding_side": `"right"`,
	},
}

// Load returns a pretrained model of transformers, frozen and in evaluation mode, named as for [hub.Open].
// Its weights keep their type, and it computes in Float32, or on a GPU in their type if they are halves.
func Load(name string) (*Model, error) {
	r, err := hub.Open(name)
	if err != nil {
		return nil, err
	}
	return Read(r)
}

// Read is [Load] for a model that is open already.
func Read(r *hub.Repo) (*Model, error) {
	_, config, err := keys.Config(r, "whisper")
	c := configFile{Tied: true, Smoothing: 7, Config: Config{
		Mels: 80, Vocabulary: 51865, Width: 384, AudioPositions: 1500, TextPositions: 448,
		EncoderLayers: 4, EncoderHeads: 6, EncoderInner: 1536, DecoderLayers: 4, DecoderHeads: 6, DecoderInner: 1536, Padding: new(50256),
	}}
	if err := cmp.Or(err, config.Decode(&c, configKeys...)); err != nil {
		return nil, err
	}
	if err := checkExtractor(r, c.Config); err != nil {
		return nil, err
	}
	rules, err := readRules(r, config, c.Vocabulary)
	if err != nil {
		return nil, err
	}
	words, err := tokenizer.Read(r)
	if err != nil {
		return nil, err
	}
	f, err := r.Weights()
	if err != nil {
		return nil, err
	}
	m, err := loading.BuildTied(r.String(), c.Tied, func(tied bool) *Model {
		c.Untied = !tied
		return New(c.Config)
	}, f.Tensors)
	if err != nil {
		return nil, err
	}
	rules.smoothing = c.Smoothing
	m.Beams, m.Tokenizer, m.source, m.rules = rules.Beams, words, r, rules
	if c.Masked || c.EncoderSkips != 0 || c.DecoderSkips != 0 {
		m.untrainable = config.Errorf("apply_spec_augment, encoder_layerdrop and decoder_layerdrop are not supported in training mode")
	}
	return m, nil
}

// Save writes a model from [Load] as a folder that transformers loads.
func (m *Model) Save(folder string) error {
	if m.source == nil {
		return errors.New("the model has no tokenizer or generation_config.json; only one from Load can be saved")
	}
	return m.saved().Save(folder)
}

// SaveLoRA writes the adapters of nn.AddLoRA as a folder that peft and [Load] read.
func (m *Model) SaveLoRA(folder string) error { return m.saved().SaveLoRA(folder) }

func (m *Model) saved() saving.Model {
	return saving.Model{Source: m.source, Network: m, Config: saving.Edits{"tie_word_embeddings": !m.Config.Untied}}
}

func checkExtractor(r *hub.Repo, c Config) error {
	file, err := keys.Processor(r, "feature_extractor", "audio_processor")
	e := extractorFile{Mels: 80, Seconds: 30}
	if err := cmp.Or(err, file.Decode(&e, extractorKeys)); err != nil {
		return err
	}
	if fit := (extractorFile{c.Mels, float64(2*c.AudioPositions*hop) / SampleRate}); e != fit {
		return file.Errorf("feature_size is %d and chunk_length %v, but the network takes %d and %v", e.Mels, e.Seconds, fit.Mels, fit.Seconds)
	}
	return nil
}
