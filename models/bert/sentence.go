package bert

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/internal/engine"
	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/models/tokenizer"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A Model is a pretrained encoder, and how it makes one vector of a text. Several goroutines may embed with one at once.
type Model struct {
	*Encoder
	Tokenizer *tokenizer.Tokenizer

	MaxTokens int    // of a text; the rest is left out
	Pooling   string // "mean", "max" or "cls"
	Normalize bool   // to a length of 1

	prompt    string // goes before each text
	lowercase bool
}

// Load returns a pretrained model, frozen and in evaluation mode. It is named as for [hub.Open].
// It pools as its files for sentence-transformers say, and without those by the mean.
func Load(name string) (*Model, error) {
	r, err := hub.Open(name)
	if err != nil {
		return nil, err
	}
	if _, err := r.Architecture("bert"); err != nil {
		return nil, err
	}
	m := &Model{Pooling: "mean"}
	if m.Tokenizer, err = tokenizer.Read(r); err != nil { // which may be refused, so it comes before the large download
		return nil, err
	}
	if m.Encoder, err = readEncoder(r); err != nil {
		return nil, err
	}
	if err := m.readModules(r); err != nil {
		return nil, err
	}
	return m, nil
}

func readEncoder(r *hub.Repo) (*Encoder, error) {
	var file struct {
		Config
		Positions string `json:"position_embedding_type"`
		Decoder   bool   `json:"is_decoder"`
	}
	if err := r.JSON("config.json", &file); err != nil {
		return nil, err
	}
	oldNames := strings.NewReplacer(".gamma", ".weight", ".beta", ".bias")
	f, err := r.Weights(state.Rename(func(name string) string { return oldNames.Replace(strings.TrimPrefix(name, "bert.")) }),
		state.Skip("embeddings.position_ids", "pooler", "cls", "classifier", "qa_outputs"))
	if err != nil {
		return nil, err
	}
	return loading.Build(r.String(), func() *Encoder {
		loading.Require(cmp.Or(file.Positions, "absolute") == "absolute", "the position_embedding_type %q is not supported", file.Positions)
		loading.Require(!file.Decoder, "is_decoder is not supported")
		return New(file.Config)
	}, f.Tensors)
}

// readModules reads the files of sentence-transformers, if there are any.
func (m *Model) readModules(r *hub.Repo) error {
	var modules []struct{ Type, Path string }
	var settings struct {
		MaxTokens int  `json:"max_seq_length"`
		Lowercase bool `json:"do_lower_case"`
	}
	var prompts struct {
		Prompts map[string]string
		Default string `json:"default_prompt_name"`
	}
	var words struct {
		MaxTokens float64 `json:"model_max_length"` // 1e30 if there is no limit
	}
	for name, v := range map[string]any{
		"modules.json": &modules, "sentence_bert_config.json": &settings,
		"config_sentence_transformers.json": &prompts, "tokenizer_config.json": &words,
	} {
		if err := r.JSON(name, v); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		} else if err != nil && name == "modules.json" { // offline, it may only be missing from the cache
			engine.Warn("texts are pooled by the mean and not normalised: %v", err)
		}
	}
	m.MaxTokens = cmp.Or(settings.MaxTokens, int(min(words.MaxTokens, float64(m.Config.Context))), m.Config.Context)
	m.prompt, m.lowercase = prompts.Prompts[prompts.Default], settings.Lowercase
	for _, module := range modules {
		switch path.Ext(module.Type) {
		case ".Transformer":
		case ".Normalize":
			m.Normalize = true
		case ".Pooling":
			var config map[string]any
			if err := r.JSON(path.Join(module.Path, "config.json"), &config); err != nil {
				return err
			}
			if m.prompt != "" && config["include_prompt"] == false {
				return fmt.Errorf("%s: a default prompt with include_prompt set to false is not supported", r)
			}
			if m.Pooling = poolingOf(config); poolings[m.Pooling] == nil {
				return fmt.Errorf("%s: the pooling %q is not supported", r, m.Pooling)
			}
		default:
			return fmt.Errorf("%s: the module %s is not supported", r, module.Type)
		}
	}
	return nil
}

func poolingOf(config map[string]any) string {
	if mode, given := config["pooling_mode"]; given {
		return fmt.Sprint(mode)
	}
	var modes []string
	for key, value := range config {
		if mode, isMode := strings.CutPrefix(key, "pooling_mode_"); isMode && value == true {
			modes = append(modes, strings.TrimSuffix(strings.TrimSuffix(mode, "_tokens"), "_token"))
		}
	}
	return strings.Join(modes, " and ")
}

// poolings map states (batch, time, width) and a mask (batch, time, 1) to (batch, width).
var poolings = map[string]func(states, mask *tensor.Tensor) *tensor.Tensor{
	"cls": func(states, _ *tensor.Tensor) *tensor.Tensor { return states.Narrow(1, 0, 1).Squeeze(1) },
	"max": func(states, mask *tensor.Tensor) *tensor.Tensor {
		return tensor.Where(mask, states, math.Inf(-1)).Max(1)
	},
	"mean": func(states, mask *tensor.Tensor) *tensor.Tensor {
		return tensor.Where(mask, states, 0).Sum(1).Div(mask.Sum(1))
	},
}

// Embed returns a vector for each text, (texts, width). It records no gradients.
func (m *Model) Embed(texts ...string) *tensor.Tensor {
	loading.Require(poolings[m.Pooling] != nil, "the pooling %q is not mean, max or cls", m.Pooling)
	// Texts are padded to a power of two and go eight at a time or alone, so few shapes are compiled.
	const batch = 8
	ids, byLength := make([][]int, len(texts)), map[int][]int{}
	for i, text := range texts {
		if text = strings.TrimSpace(m.prompt + text); m.lowercase {
			text = strings.ToLower(text)
		}
		ids[i] = m.Tokenizer.EncodeAtMost(text, min(m.MaxTokens, m.Config.Context))
		length := 16
		for length < len(ids[i]) {
			length *= 2
		}
		byLength[length] = append(byLength[length], i)
	}
	width := m.Config.Width
	vectors := make([]float32, len(texts)*width)
	for length, rows := range byLength {
		whole := len(rows) / batch * batch
		for _, rows := range slices.AppendSeq(slices.Collect(slices.Chunk(rows[:whole], batch)), slices.Chunk(rows[whole:], 1)) {
			pooled := m.pool(ids, rows, min(length, m.Config.Context))
			for i, row := range rows {
				copy(vectors[row*width:][:width], pooled[i*width:])
			}
		}
	}
	return tensor.New(vectors, len(texts), width).To(m.words.Weight.Device())
}

// pool returns the vectors of some of the texts, which it pads to a length.
func (m *Model) pool(ids [][]int, rows []int, length int) (vectors []float32) {
	padded, counts := make([]int, len(rows)*length), make([]int, len(rows))
	for i, row := range rows {
		counts[i] = copy(padded[i*length:], ids[row])
	}
	device := m.words.Weight.Device()
	mask := tensor.Arange(length).Lt(tensor.New(counts, len(rows), 1)).To(device)
	tensor.NoGrad(func() {
		pooled := poolings[m.Pooling](m.Encode(tensor.New(padded, len(rows), length).To(device), mask, nil), mask.Unsqueeze(2))
		if m.Normalize {
			pooled = pooled.Normalize(2, 1)
		}
		vectors = pooled.Float32s()
	})
	return vectors
}
