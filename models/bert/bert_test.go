package bert

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/models/internal/oracle"
	"github.com/tinyrepl/tinyrepl/tensor"
)

type answer struct {
	Texts   []string
	Pooling string
	Vectors map[string][]float64
	IDs     []int
	States  []float64
}

func compare(t *testing.T, answers map[string]answer) {
	for name, want := range answers {
		m, err := Load(name)
		if err != nil {
			t.Fatal(err)
		}
		if m.Pooling != want.Pooling {
			t.Errorf("%s pools by %s, want %s", name, m.Pooling, want.Pooling)
		}
		states := m.Encode(tensor.New([][]int{want.IDs}), nil, tensor.New([][]int{{0, 0, 0, 1, 1, 1}}))
		expect.Close(t, name, states.Float64s(), want.States, 1e-4)
		for pooling, vectors := range want.Vectors {
			m.Pooling = pooling
			expect.Close(t, name+", "+pooling, m.Embed(want.Texts...).Float64s(), vectors, 1e-5)
		}
	}
}

func TestRecorded(t *testing.T) { compare(t, expect.Recorded[answer](t, "answers.json")) }

func TestKeys(t *testing.T) {
	for _, family := range []string{"bert", "roberta", "xlm-roberta", "camembert"} {
		oracle.Covers(t, family, &Config{}, configKeys...)
	}
	oracle.Variants(t, "vector", 1e-5, func(folder string) []float64 {
		m, err := Load(folder)
		if err != nil {
			t.Fatal(err)
		}
		return m.Embed(strings.Repeat("The [SEP] Quick foxes, ", 9)).Float64s()
	})
}

func TestRealModels(t *testing.T) {
	compare(t, oracle.Answers[answer](t, "testdata/record_bert.py", "sentence-transformers/all-MiniLM-L6-v2"))
}

func TestLengthOfTheTokenizerAndDefaultPrompt(t *testing.T) {
	folder := oracle.Edited(t, "testdata/tiny", "sentence_bert_config.json", `"max_seq_length": 20`, "")
	with := func(file, text string) *Model {
		if err := os.WriteFile(filepath.Join(folder, file), []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
		m, err := Load(folder)
		if err != nil {
			t.Fatal(err)
		}
		return m
	}
	if m := with("tokenizer_config.json", `{"model_max_length": 1000000000000000019884624838656}`); m.MaxTokens != m.Config.Context {
		t.Errorf("texts are cut at %d tokens, want %d", m.MaxTokens, m.Config.Context)
	}
	plain := with("tokenizer_config.json", `{"model_max_length": 12}`)
	if plain.MaxTokens != 12 {
		t.Errorf("texts are cut at %d tokens, want 12", plain.MaxTokens)
	}
	prompted := with("config_sentence_transformers.json", `{"prompts": {"query": "a: "}, "default_prompt_name": "query"}`)
	expect.Close(t, "with a prompt", prompted.Embed("b").Float64s(), plain.Embed("a: b").Float64s(), 1e-6)
}

func TestAPlainEncoderLoadsWithoutAWarning(t *testing.T) {
	folder := oracle.Edited(t, "testdata/tiny", "modules.json", "", "")
	err := os.Remove(filepath.Join(folder, "modules.json"))
	if err != nil {
		t.Fatal(err)
	}
	if said := expect.Stderr(t, func() { _, err = Load(folder) }); err != nil || said != "" {
		t.Errorf("got the warning %q and the error %v", said, err)
	}
}

func TestWhatIsNotSupportedIsAnError(t *testing.T) {
	for _, c := range []struct{ file, from, to, want string }{
		{"modules.json", "models.Normalize", "models.CNN", "models.CNN is not supported"},
		{"Pooling/config.json", "{", `{"pooling_mode": "median",`, `"median" is none of`},
		{"modules.json", "sentence_transformers.models.Pooling", "custom.Pooling", "custom.Pooling is not supported"},
		{"modules.json", `"path": ""`, `"path": "0_BERT"`, "0_BERT"},
		{"sentence_bert_config.json", "{", `{"tokenizer_args": {"model_max_length": 8},`, "tokenizer_args"},
		{"sentence_bert_config.json", "{", `{"transformer_task": "fill-mask",`, "transformer_task"},
		{"config.json", `"is_decoder": false`, `"is_causal": true`, "is_causal"},
		{"config.json", `"gelu"`, `"geglu"`, `activation "geglu"`},
		{"config.json", "{", `{"position_embedding_type": "relative_key",`, "relative_key"},
		{"config.json", `"bert"`, `"mpnet"`, `"mpnet" is not supported`},
	} {
		_, err := Load(oracle.Edited(t, "testdata/tiny", c.file, c.from, c.to))
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got the error %v, want one with %q", c.to, err, c.want)
		}
	}
}

func TestNoTextsGiveNoRows(t *testing.T) {
	m, err := Load("testdata/tiny")
	if err != nil {
		t.Fatal(err)
	}
	if got := m.Embed().Shape(); !slices.Equal(got, []int{0, 16}) {
		t.Errorf("got the shape %v", got)
	}
}
