package sentence

import (
	"testing"

	"github.com/tinyrepl/tinyrepl/models/internal/oracle"
	"github.com/tinyrepl/tinyrepl/models/tokenizer"
)

func TestKeys(t *testing.T) {
	oracle.Covers(t, "Transformer", &transformerFile{}, transformerKeys(false))
	oracle.Covers(t, "Pooling", &poolingFile{}, poolingKeys)
	oracle.Covers(t, "Dense", &denseFile{}, denseKeys)
	oracle.Covers(t, "Normalize", &struct{}{}, normalizeKeys)
}

func TestLowerCaseKeepsSpecialTokens(t *testing.T) {
	tok, err := tokenizer.Load("../bert/testdata/tiny")
	if err != nil {
		t.Fatal(err)
	}
	if got, want := (&Modules{Tokenizer: tok}).lower("İ [SEP] [A]"), "i\u0307 [SEP] [a]"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
