package bert

import (
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/internal/frozen"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/models/tokenizer"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A Model is a pretrained encoder, and how it makes one vector of a text. Several goroutines may embed with one at once.
type Model struct {
	*Encoder
	Tokenizer *tokenizer.Tokenizer

	MaxTokens  int    // of a text; the rest is left out
	Pooling    string // "mean", "max" or "cls"
	Normalize  bool   // to a length of 1
	Dimensions int    // how many of the first numbers of a vector are kept after that; 0 is all

	prompt    string // goes before each text
	lowercase bool
	embed     frozen.Func[func(b batch, pooling string, normalize bool) *tensor.Tensor]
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
// Hooks on its layers see padded batches of up to 32 texts, in the order given.
func (m *Model) Embed(texts ...string) *tensor.Tensor {
	loading.Require(poolings[m.Pooling] != nil, "the pooling %q is not mean, max or cls", m.Pooling)
	ids, rows := make([][]int, len(texts)), make([]int, len(texts))
	for i, text := range texts {
		if text = m.prompt + text; m.lowercase {
			text = m.lower(text)
		}
		ids[i], rows[i] = m.Tokenizer.EncodeAtMost(text, min(m.MaxTokens, m.Config.Context)), i
	}
	hooked := nn.HasHooks(m.Encoder)
	if !hooked {
		slices.SortStableFunc(rows, func(a, b int) int { return len(ids[b]) - len(ids[a]) })
	}
	width := m.Config.Width
	if m.Dimensions > 0 {
		width = min(width, m.Dimensions)
	}
	vectors := make([]float32, len(texts)*width)
	for len(rows) > 0 {
		texts, tokens := [][]int{ids[rows[0]]}, len(ids[rows[0]])
		for _, row := range rows[1:] {
			tokens += len(ids[row])
			full := tokens > 1024 || 2*len(ids[row]) <= len(texts[0]) // about a thousand tokens, and no text under half of the longest
			if hooked {
				full = len(texts) == 32 || len(ids[row]) == 0 || len(texts[0]) == 0
			}
			if full {
				break
			}
			texts = append(texts, ids[row])
		}
		count := len(texts)
		pooled := m.embed.Of(m.Encoder, m.Encoder.pooled)(newBatch(texts, m.words.Weight.Device()), m.Pooling, m.Normalize).Float32s()
		for i, row := range rows[:count] {
			copy(vectors[row*width:][:width], pooled[i*m.Config.Width:])
		}
		rows = rows[count:]
	}
	return tensor.New(vectors, len(texts), width).To(m.words.Weight.Device())
}

var bracketed = regexp.MustCompile(`\[[A-Z]+\]|[^[]+`)

// lower returns a text in lower case, but for special tokens such as [SEP].
func (m *Model) lower(text string) string {
	return bracketed.ReplaceAllStringFunc(text, func(part string) string {
		if _, known := m.Tokenizer.ID(part); known && part[0] == '[' {
			return part
		}
		return strings.ToLower(strings.ReplaceAll(part, "İ", "i\u0307")) // the one letter that becomes two
	})
}
