package tokenizer

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/models/internal/oracle"
)

type answer struct {
	Text, Decoded string
	IDs           []int
}

func load(t testing.TB, name string) *Tokenizer {
	t.Helper()
	tok, err := Load(name)
	if err != nil {
		t.Fatal(err)
	}
	return tok
}

func compare(t *testing.T, all map[string][]answer) {
	for name, answers := range all {
		tok := load(t, name)
		for _, want := range answers {
			if got := tok.Encode(want.Text); !slices.Equal(got, want.IDs) {
				t.Fatalf("%s: %q is\n%v, want\n%v", name, want.Text, got, want.IDs)
			}
			if got := tok.Decode(want.IDs); got != want.Decoded {
				t.Fatalf("%s: %v is\n%q, want\n%q", name, want.IDs, got, want.Decoded)
			}
		}
	}
}

func TestRecorded(t *testing.T) { compare(t, expect.Recorded[[]answer](t, "answers.json")) }

func TestRealModels(t *testing.T) {
	compare(t, oracle.Answers[[]answer](t, "testdata/record_tokenizer.py", "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct",
		"sentence-transformers/all-MiniLM-L6-v2", "google-bert/bert-base-cased", "FacebookAI/roberta-base", "openai/whisper-tiny",
		"testdata/llama2", "testdata/mistral", "testdata/llama3", "testdata/other"))
}

func TestStreamNeverSplitsACharacter(t *testing.T) {
	const text = "🦉 é 鷗"
	for _, name := range []string{"testdata/gpt2", "testdata/llama2"} {
		tok := load(t, name)
		s, whole, held := tok.NewStream(), "", 0
		for _, id := range tok.EncodeBare(text) {
			part := s.Next(id)
			if whole += part; part == "" {
				held++
			}
			if !utf8.ValidString(part) {
				t.Errorf("%s: got the part %q", name, part)
			}
		}
		if whole+s.Flush() != text || held < 3 {
			t.Errorf("%s: got %q, with %d ids held back", name, whole, held)
		}
	}
}

func TestBrokenCharacters(t *testing.T) {
	tok := load(t, "testdata/gpt2")
	for bytes, want := range map[string]string{"\xe4\xbd": "\ufffd", "\xe4\xbda": "\ufffda", "\xff\x80a": "\ufffd\ufffda", "\ufffd\xe4": "\ufffd\ufffd"} {
		var ids []int
		for _, b := range []byte(bytes) {
			ids = append(ids, tok.ids[string(letterOf(b))])
		}
		if got := tok.Decode(append(ids, -1, 1<<30)); got != want {
			t.Errorf("%q: got %q, want %q", bytes, got, want)
		}
	}
}

func TestBrokenRunsOfByteTokens(t *testing.T) {
	tok := load(t, "testdata/llama2")
	for bytes, want := range map[string]string{"\xe4\xbd": "??", "\xe4\xbd\xa0": "你", "\xe4\xbd\xa0\xe4": "????", "\xff\n": "??"} {
		var ids []int
		for _, b := range []byte(bytes) {
			ids = append(ids, tok.ids[fmt.Sprintf("<0x%02X>", b)])
		}
		want = strings.ReplaceAll(want, "?", "\ufffd")
		if got := tok.Decode(slices.Concat(ids, []int{tok.ids["a"]}, ids)); got != want+"a"+want {
			t.Errorf("%q: got %q, want %q on either side of a", bytes, got, want)
		}
	}
	if got := tok.NewStream().Next(tok.ids["<0x0A>"]); got != "\n" {
		t.Errorf("a stream gave %q for a newline", got)
	}
}

func TestALongWord(t *testing.T) {
	text := strings.Repeat(" ", 120_000) + strings.Repeat("the", 20_000)
	for _, name := range []string{"testdata/llama3", "testdata/llama2"} {
		if tok := load(t, name); tok.Decode(tok.Encode(text)) != text {
			t.Errorf("%s changes it", name)
		}
	}
}

func TestBadFiles(t *testing.T) {
	const model = `"model": {"type": "BPE", "vocab": {"a": 0}}`
	for text, want := range map[string]string{
		`{`:  "unexpected end",
		`{}`: "no vocabulary",
		`{"model": {"type": "Unigram", "vocab": [["a", 0]]}}`:                           "unk_id",
		`{"model": {"vocab": {"a": 0}, "merges": ["a b"]}}`:                             `merge of "a" and "b"`,
		`{"model": {"type": "WordPiece", "vocab": {"a": 0}}}`:                           "lacks the unknown token",
		`{"model": {"type": "BPE", "vocab": {"a": 0}, "dropout": 0.1}}`:                 "dropout",
		`{"normalizer": {"type": "Nmt"}, ` + model + `}`:                                `normalizer "Nmt"`,
		`{"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "("}},` + model + `}`: "regexp",
	} {
		folder := t.TempDir()
		if err := os.WriteFile(filepath.Join(folder, "tokenizer.json"), []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
		if _, err := Load(folder); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got the error %v, want one with %q", text, err, want)
		}
	}
}
