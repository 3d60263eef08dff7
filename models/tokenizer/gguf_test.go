package tokenizer

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
)

// fromGGUF returns the tokenizer of a small SentencePiece vocabulary, with some keys changed.
func fromGGUF(changes metadata) (*Tokenizer, error) {
	m := metadata{
		"tokenizer.ggml.model":      "llama",
		"tokenizer.ggml.tokens":     []string{"<unk>", "<s>", "</s>", "▁", "a", "b", "ab", "ba", "<|im_end|>", "<|end|>", "bb", "<stop>"},
		"tokenizer.ggml.token_type": []int{2, 3, 3, 1, 1, 1, 1, 1, 1, 4, 5, 3},
	}
	maps.Copy(m, changes)
	f, err := m.file()
	if err != nil {
		return nil, err
	}
	return f.build()
}

func TestGGUFKeys(t *testing.T) {
	for _, c := range []struct {
		key   string
		value any
		text  string
		want  []int
	}{
		{"", nil, "aba", []int{1, 3, 6, 4}}, // without scores, the leftmost pair joins first
		{"tokenizer.ggml.scores", []float64{6: -2, 7: -1}, "aba", []int{1, 3, 4, 7}},
		{"tokenizer.ggml.scores", []int{6: -2, 7: -1}, "aba", []int{1, 3, 4, 7}},
		{"tokenizer.ggml.add_space_prefix", false, "a", []int{1, 4}},
		{"tokenizer.ggml.add_bos_token", false, "a", []int{3, 4}},
		{"tokenizer.ggml.add_eos_token", true, "a", []int{1, 3, 4, 2}},
		{"tokenizer.ggml.bos_token_id", 11, "a", []int{11, 3, 4}},
		{"", nil, "abb", []int{1, 3, 6, 5}}, // an unused token is not looked for in the text
		{"", nil, "<|im_end|> a", []int{1, 8, 3, 3, 4}},
		{"general.name", "Phi-3 mini", "<|end|> a", []int{1, 9, 3, 4}},
	} {
		tok, err := fromGGUF(metadata{c.key: c.value})
		if err != nil {
			t.Fatal(err)
		}
		if got := tok.Encode(c.text); !slices.Equal(got, c.want) {
			t.Errorf("with %s = %v, %q is %v, want %v", c.key, c.value, c.text, got, c.want)
		}
	}
	if _, err := fromGGUF(metadata{"tokenizer.ggml.suppress_tokens": []int{4}}); err == nil || !strings.Contains(err.Error(), "suppress_tokens") {
		t.Errorf("suppress_tokens: got %v", err)
	}
}

func TestGGUFEndTokens(t *testing.T) {
	for _, c := range []struct {
		changes metadata
		want    []int
	}{
		{nil, []int{2, 8, 9}},
		{metadata{"tokenizer.ggml.eos_token_id": 9, "tokenizer.ggml.eot_token_id": 11, "tokenizer.ggml.eom_token_id": 99}, []int{9, 2, 8, 11}},
		{metadata{"tokenizer.ggml.tokens": []string{"<unk>", "<s>", "<|return|>", "</s>", "<|end|>", "<|call|>"}}, []int{2, 5}},
	} {
		tok, err := fromGGUF(c.changes)
		if err != nil {
			t.Fatal(err)
		}
		if got := tok.EndTokens(); !slices.Equal(got, c.want) {
			t.Errorf("with %v: got %v, want %v", c.changes, got, c.want)
		}
	}
}

func TestGGUFFamilies(t *testing.T) {
	type family struct {
		Keys    map[string]json.RawMessage
		Answers []answer
	}
	for name, want := range expect.Recorded[family](t, "gguf.json") {
		m := metadata{"general.name": name}
		for key, text := range want.Keys {
			for _, value := range []any{new(0), new(false), new(""), new([]int), new([]float64), new([]string)} {
				if json.Unmarshal(text, value) == nil {
					m["tokenizer.ggml."+key] = reflect.ValueOf(value).Elem().Interface()
					break
				}
			}
		}
		tok, err := fromGGUF(m)
		if err != nil {
			t.Fatal(err)
		}
		for _, a := range want.Answers {
			if got := tok.Encode(a.Text); !slices.Equal(got, a.IDs) {
				t.Errorf("%s: %+q is\n%v, want\n%v", name, a.Text, got, a.IDs)
				break
			}
		}
	}
}
