// Package sentence makes one vector of a text's states, with the modules of sentence-transformers. Package text uses it to embed.
package sentence

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/encoder"
	"github.com/tinyrepl/tinyrepl/models/internal/encoders"
	"github.com/tinyrepl/tinyrepl/models/internal/frozen"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/models/tokenizer"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Modules are what a model's files for sentence-transformers put before and after its encoder. They come from [Read] or [Plain].
type Modules struct {
	Tokenizer *tokenizer.Tokenizer
	MaxTokens int // of a text or a pair; the rest is left out

	Prompts       map[string]string // by name, such as "query"; one goes before each text
	DefaultPrompt string            // the name of the one that is used unless another is asked for; "" is none

	// Pooling is "mean", "max", "cls", "lasttoken", "weightedmean" or "mean_sqrt_len_tokens".
	// Several, with spaces between them, give their vectors one after another.
	Pooling    string
	SkipPrompt bool       // whether pooling leaves out the prompt's tokens
	Layers     []nn.Layer `state:"modules"` // after pooling, such as a [Dense]
	Normalize  bool       // to a length of 1, after those
	Dimensions int        // how many of the first numbers of a vector are kept after that; 0 is all

	listed, crossEncoder, pools bool // whether there is a modules.json, of that model_type, with a Pooling
	lowercase                   bool
	activation                  string // of a cross-encoder's scores
	similarity                  string // which is only kept, to be saved
	pool                        *frozen.Func[func(b encoder.Batch, p pooling) *tensor.Tensor]
}

// IsPlain reports whether the modules came from no files, and still do what those of [Plain] do.
func (m *Modules) IsPlain() bool {
	return !m.listed && len(m.Prompts) == 0 && m.Pooling == "mean" && len(m.Layers) == 0 && !m.Normalize && m.Dimensions == 0
}

// CrossEncoder reports whether the files are those of a CrossEncoder, and which class of torch.nn they put on its scores, if any.
func (m *Modules) CrossEncoder() (activation string, ok bool) { return m.activation, m.crossEncoder }

// Prompt returns the prompt of a name, or for "" the default one.
func (m *Modules) Prompt(name string) (string, error) {
	name = cmp.Or(name, m.DefaultPrompt)
	prompt, known := m.Prompts[name]
	if !known && name != "" && name != "query" && name != "document" { // which every model has, if only as empty ones
		return "", fmt.Errorf("there is no prompt named %q; there are %q", name, slices.Sorted(maps.Keys(m.Prompts)))
	}
	return prompt, nil
}

// Tokenize encodes texts after a prompt, cut to MaxTokens or the encoder's context. Unless seconds is nil, it has the second text of each pair.
func (m *Modules) Tokenize(e encoder.Encoder, prompt string, texts, seconds []string) ([]tokenizer.Encoding, error) {
	prepare := func(prompt string, texts []string) []string {
		texts = slices.Clone(texts)
		for i := range texts {
			if texts[i] = prompt + texts[i]; m.lowercase {
				texts[i] = m.lower(texts[i])
			}
		}
		return texts
	}
	return m.Tokenizer.TokenizeBatch(prepare(prompt, texts), prepare("", seconds), tokenizer.Truncate(min(m.MaxTokens, e.Info().Context)))
}

var bracketed = regexp.MustCompile(`\[[A-Z]+\]|[^[]+`)

// lower returns a text in lower case, but for special tokens such as [SEP].
func (m *Modules) lower(text string) string {
	return bracketed.ReplaceAllStringFunc(text, func(part string) string {
		if _, known := m.Tokenizer.ID(part); known && part[0] == '[' {
			return part
		}
		return strings.ToLower(strings.ReplaceAll(part, "İ", "i\u0307")) // the one letter that becomes two
	})
}

// Embed returns a vector for each text. prompt is the name of one of the Prompts, or "" for the default.
func (m *Modules) Embed(ctx context.Context, e encoder.Encoder, prompt string, texts []string) ([][]float32, error) {
	prompt, err := m.Prompt(prompt)
	if err != nil {
		return nil, err
	}
	return encoders.InChunks(ctx, texts, func(texts []string) ([][]float32, error) { return m.Vectors(ctx, e, prompt, texts, nil) })
}

// Vectors returns one for each text, or for each pair as in [Modules.Tokenize]. It records no gradients.
func (m *Modules) Vectors(ctx context.Context, e encoder.Encoder, prompt string, texts, seconds []string) ([][]float32, error) {
	encodings, err := m.Tokenize(e, prompt, texts, seconds)
	if err != nil {
		return nil, err
	}
	p := pooling{modes: m.Pooling, normalize: m.Normalize, dimensions: m.Dimensions}
	if m.SkipPrompt && prompt != "" {
		alone, err := m.Tokenize(e, prompt, []string{""}, nil)
		if err != nil {
			return nil, err
		}
		if p.skipped = len(alone[0].IDs); p.skipped > 0 && alone[0].Special[p.skipped-1] {
			p.skipped--
		}
	}
	n := network{e, m.Layers}
	vectors := m.pool.Of(e, n.vectors, m.Layers)
	return encoders.Run(ctx, n, e.Info().Device, m.Tokenizer, encodings, func(b encoder.Batch) *tensor.Tensor { return vectors(b, p) })
}

// Forward returns the vectors of a batch, (texts, dimensions), with gradients. It pools all of their tokens.
func (m *Modules) Forward(e encoder.Encoder, b encoder.Batch) *tensor.Tensor {
	return network{e, m.Layers}.vectors(b, pooling{modes: m.Pooling, normalize: m.Normalize, dimensions: m.Dimensions})
}

// A network has the tensors on which a vector depends, and a pooling the rest.
type (
	network struct {
		encoder encoder.Encoder
		layers  []nn.Layer
	}
	pooling struct {
		modes               string
		skipped, dimensions int
		normalize           bool
	}
)

func (n network) vectors(b encoder.Batch, p pooling) *tensor.Tensor {
	x := pool(p.modes, loading.Widened(b.Packing.Pad(encoder.Last(n.encoder, b))), b.Present(), p.skipped)
	for _, l := range n.layers {
		x = l.Forward(x)
	}
	if p.normalize {
		x = x.Normalize(2, 1)
	}
	if 0 < p.dimensions && p.dimensions < x.Dim(1) {
		x = x.Narrow(1, 0, p.dimensions)
	}
	return x
}
