package serve

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"math"
	"net/http"
	"regexp"
	"slices"

	"github.com/tinyrepl/tinyrepl/models/encoder"
	"github.com/tinyrepl/tinyrepl/models/text"
	"github.com/tinyrepl/tinyrepl/models/tokenizer"
)

type (
	embedder struct {
		*text.Model
		pool pool[string, []float32]
	}
	reranker struct {
		*text.Model
		pool pool[[2]string, float64]
	}
)

func newEncoder(m *text.Model) any {
	if _, cross := m.CrossEncoder(); cross || m.Task == encoder.Sequences && len(m.Labels) == 1 {
		return &reranker{m, pool[[2]string, float64]{run: m.RerankPairs}}
	}
	return &embedder{m, pool[string, []float32]{run: m.Embed}}
}

// countTokens returns how many the model reads of each text, with any query before it. Unless it may cut a text, it refuses one that is too long.
func countTokens(m *text.Model, param string, query, texts []string, cut bool) (counts []int, total int, err error) {
	prompt, err := m.Prompt("")
	if err != nil {
		return nil, 0, err
	}
	most := min(m.MaxTokens, m.Network.Encoder.Info().Context)
	for i, t := range texts {
		parts := append(slices.Clone(query), t)
		var second []string
		if query != nil {
			second = parts[1:]
		}
		read, err := m.Tokenize(m.Network.Encoder, prompt, parts[:1], second)
		if err != nil {
			return nil, 0, err
		}
		n := len(read[0].IDs)
		if n == most && !cut {
			more, err := m.Tokenizer.TokenizeBatch([]string{prompt + parts[0]}, second, tokenizer.Truncate(most+1))
			if err != nil {
				return nil, 0, err
			}
			if len(more[0].IDs) > most {
				return nil, 0, badParam("context_length_exceeded", param, `%s[%d] is longer than the model's maximum context length of %d tokens; split it, or send "truncate": true`, param, i, most)
			}
		}
		if n == 0 {
			return nil, 0, invalid(param, "item %d has no tokens", i)
		}
		counts, total = append(counts, n), total+n
	}
	return counts, total, nil
}

func (s *Server) embed(w *response, p *params) (handler, error) {
	m, err := choose[*embedder](s, w, p, "embed")
	if err != nil {
		return nil, err
	}
	p.require("input")
	p.check(!hasIDs.Match(p.members["input"]), "input", "token ids are not supported, since a client's are seldom those of the model; send text")
	texts := p.texts("input", s.config.Texts)
	p.check(len(texts) > 0 && !slices.Contains(texts, ""), "input", "it may not be empty, nor have an empty text")
	format, dimensions, cut := p.oneOf("encoding_format", "float", "base64"), within(p, "dimensions", 0, 1, math.MaxInt32), take(p, "truncate", false)
	p.ignore("user")
	if err := p.done(); err != nil {
		return nil, err
	}
	counts, total, err := countTokens(m.Model, "input", nil, texts, cut)
	return w.model.queueing(len(texts), func(w *response, r *http.Request) error {
		vectors, err := m.pool.do(r.Context(), texts, counts)
		if err != nil {
			return err
		}
		if dimensions > len(vectors[0]) {
			return invalid("dimensions", "%d is more than the model's %d", dimensions, len(vectors[0]))
		}
		data := make([]object, len(vectors))
		for i, vector := range vectors {
			if math.IsNaN(length(vector) * 0) {
				return errors.New("the model gives a vector that is not finite")
			}
			vector = shorten(vector, cmp.Or(dimensions, len(vector)))
			data[i] = object{"object": "embedding", "index": i, "embedding": vector}
			if format == "base64" { // which is how JSON has bytes
				if data[i]["embedding"], err = binary.Append(nil, binary.LittleEndian, vector); err != nil {
					return err
				}
			}
		}
		w.usage.prompt = total
		return w.json(object{"object": "list", "model": w.model.name, "data": data, "usage": object{"prompt_tokens": total, "total_tokens": total}})
	}), err
}

// hasIDs matches the JSON of an array of numbers, or of arrays of them.
var hasIDs = regexp.MustCompile(`^\[[\s[]*[-\d]`)

func length(vector []float32) (sum float64) {
	for _, x := range vector {
		sum += float64(x) * float64(x)
	}
	return math.Sqrt(sum)
}

// shorten returns the first numbers of a vector. If it had a length of 1, so do they.
func shorten(vector []float32, n int) []float32 {
	short := vector[:n]
	if left := length(short); n < len(vector) && left > 0 && math.Abs(length(vector)-1) < 1e-3 {
		for i := range short {
			short[i] /= float32(left)
		}
	}
	return short
}

// documents reads the texts to rerank, which are strings or objects with a text.
func documents(p *params, most int) (texts []string) {
	if json.Unmarshal(p.members["documents"], new([]string)) == nil {
		return list[string](p, "documents", most)
	}
	for _, document := range p.objects("documents", most) {
		document.require("text")
		texts = append(texts, take(document, "text", ""))
		document.end()
	}
	return texts
}

func (s *Server) rerank(w *response, p *params) (handler, error) {
	m, err := choose[*reranker](s, w, p, "rerank")
	if err != nil {
		return nil, err
	}
	p.require("query", "documents")
	query, texts := take(p, "query", ""), documents(p, s.config.Texts)
	p.check(len(texts) > 0, "documents", "it may not be empty")
	p.check(int64(len(query))*int64(len(texts)) <= s.config.Body, "query", "it is read with each document, and so many copies are more than %d bytes", s.config.Body)
	top, echo, cut := within(p, "top_n", len(texts), 1, math.MaxInt32), take(p, "return_documents", false), take(p, "truncate", false)
	p.ignore("user")
	if err := p.done(); err != nil {
		return nil, err
	}
	counts, total, err := countTokens(m.Model, "documents", []string{query}, texts, cut)
	return w.model.queueing(len(texts), func(w *response, r *http.Request) error {
		pairs, ranks := make([][2]string, len(texts)), make([]int, len(texts))
		for i, t := range texts {
			pairs[i], ranks[i] = [2]string{query, t}, i
		}
		scores, err := m.pool.do(r.Context(), pairs, counts)
		if err != nil {
			return err
		}
		slices.SortStableFunc(ranks, func(a, b int) int { return cmp.Compare(scores[b], scores[a]) })
		results := make([]object, min(top, len(ranks)))
		for rank := range results {
			i := ranks[rank]
			if results[rank] = (object{"index": i, "relevance_score": scores[i]}); echo {
				results[rank]["document"] = object{"text": texts[i]}
			}
		}
		w.usage.prompt = total
		return w.json(object{"object": "list", "model": w.model.name, "results": results, "usage": object{"prompt_tokens": total, "total_tokens": total}})
	}), err
}
