package tokenizer

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func testdata(t testing.TB, name string) string {
	data, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func folderOf(t testing.TB, files map[string]string) string {
	folder := t.TempDir()
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	return folder
}

func TestAVocabularyAloneAsWindowsSavesIt(t *testing.T) {
	const text = "The quick foxes, unbelievable"
	windows := func(name string) string {
		return "\ufeff" + strings.ReplaceAll(testdata(t, "older/"+name), "\n", "\r\n")
	}
	for base, files := range map[string]map[string]string{
		"bert": {"vocab.txt": windows("vocab.txt")},
		"gpt2": {"vocab.json": testdata(t, "older/vocab.json"), "merges.txt": windows("merges.txt")},
	} {
		if got, want := load(t, folderOf(t, files)).Encode(text), load(t, "testdata/"+base).Encode(text); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", base, got, want)
		}
	}
}

func TestBadSources(t *testing.T) {
	const config = "tokenizer_config.json"
	for want, files := range map[string]map[string]string{
		"no tokenizer.json":         {"config.json": "{}"},
		"spiece.model":              {config: `{"tokenizer_class": "T5Tokenizer"}`},
		"not a SentencePiece model": {"tokenizer.model": "IQ== 0\nIg== 1\n"},
		"unexpected EOF":            {"tokenizer.model": testdata(t, "older/bpe.model")[:1001]},
		"sp_model_kwargs":           {config: `{"tokenizer_class": "SiglipTokenizer", "sp_model_kwargs": {"alpha": 1}}`, "spiece.model": testdata(t, "older/bpe.model")},
	} {
		if _, err := Load(folderOf(t, files)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want one with %q", err, want)
		}
	}
}

func TestOffsetsAfterADroppedCharacter(t *testing.T) {
	const text = "\x7f the"
	e, err := load(t, "testdata/unigram").Tokenize(text)
	if err != nil || text[e.Offsets[0].Start:e.Offsets[len(e.Offsets)-1].End] != " the" {
		t.Errorf("got %v, %v", e.Offsets, err)
	}
}

func FuzzSentencePiece(f *testing.F) {
	f.Add([]byte(testdata(f, "older/unigram.model")))
	f.Add([]byte(testdata(f, "older/bpe.model")))
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := parsePieces(data)
		if err != nil {
			return
		}
		if p, err := newProcessor(m); err == nil {
			text := original(" the ﬁne cafe\u0301\t xyzzy🙂", true)
			p.rules.byGrapheme(text)
			for _, piece := range p.cut(text) {
				if piece.Start >= piece.End || piece.End > len(text.text) {
					t.Fatalf("got the piece %v", piece)
				}
			}
		}
	})
}
