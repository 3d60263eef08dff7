package serve

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/tensor"
)

type vectors[V any] struct {
	Data  []struct{ Embedding V }
	Usage struct {
		Tokens int `json:"total_tokens"`
	}
}

type ranking struct {
	Results []struct {
		Index    int
		Score    float64 `json:"relevance_score"`
		Document struct{ Text string }
	}
}

func TestEmbeddings(t *testing.T) {
	s, m, long := start(t, Config{}), tinyEmbedder(), strings.Repeat("a cat ", 99)
	want := must(m.Embed(t.Context(), "a cat", long))
	got := as[vectors[[]float64]](t, s.post("embeddings", `{"input": ["a cat", %q], "truncate": true}`, long))
	for i := range want {
		expect.Close(t, "a vector", got.Data[i].Embedding, tensor.New(want[i]).Float64s(), 1e-5)
	}
	if tokens := len(m.Tokenizer.Encode(must(m.Prompt(""))+"a cat")) + m.MaxTokens; got.Usage.Tokens != tokens {
		t.Errorf("got %d tokens, want %d", got.Usage.Tokens, tokens)
	}
	packed, numbers := as[vectors[[]byte]](t, s.post("embeddings", `{"input": "a cat", "encoding_format": "base64"}`)), make([]float32, len(want[0]))
	must(binary.Decode(packed.Data[0].Embedding, binary.LittleEndian, numbers))
	expect.Close(t, "base64", tensor.New(numbers).Float64s(), got.Data[0].Embedding, 1e-5)
	if got := as[vectors[[]float64]](t, s.post("embeddings", `{"input": "a cat", "dimensions": 2}`)); len(got.Data[0].Embedding) != 2 {
		t.Errorf("got %v", got)
	}
	if unit, other := shorten([]float32{0.6, 0, 0.8}, 2), shorten([]float32{3, 0, 4}, 2); unit[0] != 1 || other[0] != 3 {
		t.Errorf("got %v and %v", unit, other)
	}
}

func TestRerank(t *testing.T) {
	texts := []string{"a cat", "the dog", "a"}
	want := must(tinyReranker().Rerank(t.Context(), "cat", texts...))
	got := as[ranking](t, start(t, Config{}).post("rerank", `{"query": "cat", "documents": [{"text": "a cat"}, {"text": "the dog"}, {"text": "a"}], "top_n": 2, "return_documents": true}`)).Results
	sorted := slices.Sorted(slices.Values(want))
	for rank, r := range got {
		if expect.Close(t, "a score", []float64{r.Score, r.Score}, []float64{want[r.Index], sorted[2-rank]}, 1e-5); r.Document.Text != texts[r.Index] {
			t.Errorf("got %+v", r)
		}
	}
	if len(got) != 2 {
		t.Errorf("got %+v", got)
	}
}

func TestAPoolBatchesWhatWaits(t *testing.T) {
	batches, proceed := make(chan []int), make(chan error)
	p := pool[int, int]{run: func(ctx context.Context, inputs ...int) ([]int, error) {
		batches <- inputs
		select {
		case err := <-proceed:
			return inputs, err
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}}
	var group sync.WaitGroup
	defer group.Wait()
	order := func(ctx context.Context, waiting int, want error, inputs ...int) {
		group.Go(func() {
			got, err := p.do(ctx, inputs, slices.Repeat([]int{poolTokens / 4}, len(inputs)))
			if !errors.Is(err, want) || err == nil && !slices.Equal(got, inputs) {
				t.Errorf("%v gives %v and %v", inputs, got, err)
			}
		})
		eventually(t, "the order waits", func() bool {
			p.mu.Lock()
			defer p.mu.Unlock()
			return p.running && len(p.waiting) == waiting
		})
	}
	next := func(want ...int) {
		if got := <-batches; !slices.Equal(got, want) {
			t.Errorf("got the batch %v, want %v", got, want)
		}
	}
	gone, hangUp := context.WithCancel(t.Context())
	failed := errors.New("failed")
	order(gone, 0, context.Canceled, 0)
	next(0)
	order(t.Context(), 1, nil, 1, 2, 3, 4)
	order(gone, 2, context.Canceled, 5)
	order(t.Context(), 3, nil, 6)
	hangUp()
	next(1, 6, 2, 3)
	order(t.Context(), 2, failed, 7, 8, 9, 10, 11)
	proceed <- nil
	next(4, 7, 8, 9)
	proceed <- nil
	next(10, 11)
	proceed <- failed
}
