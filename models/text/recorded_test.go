package text

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/models/encoder"
	"github.com/tinyrepl/tinyrepl/models/internal/oracle"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestStatesLogitsAndGradientsAreTransformers(t *testing.T) {
	for _, name := range strings.Fields("bert distilbert roberta xlm-roberta mpnet deberta-v2 deberta-v3 modernbert bart") {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			network := must(Load("testdata/" + name)).Network
			oracle.Agrees(t, "testdata/"+name, network, 1e-4, func(in state.Dict) state.Dict {
				b, present := encoder.Batch{IDs: in["ids"], Mask: in["mask"], Segments: in["segments"]}, in["mask"].Unsqueeze(2)
				logits := network.Run(b)
				if logits.Rank() == 3 {
					logits = logits.Mul(present)
				}
				return state.Dict{"logits": logits, "states": tensor.Stack(0, network.Encoder.States(b)...).Mul(present)}
			})
		})
	}
}

// A job is a case of record_tasks.py.
type job struct {
	Task, Prompt, Query string
	Texts, Labels       []string
	Multi               bool
	Edits               json.RawMessage
	Want                any
}

func (j job) run(ctx context.Context, m *Model) (any, error) {
	switch j.Task {
	case "embed":
		return m.EmbedAs(ctx, j.Prompt, j.Texts...)
	case "rerank":
		return m.Rerank(ctx, j.Query, j.Texts...)
	case "token-classification":
		return m.Entities(ctx, j.Texts...)
	case "zero-shot-classification":
		return m.ZeroShot(ctx, Candidates{Labels: j.Labels, MultiLabel: j.Multi}, j.Texts...)
	case "question-answering":
		return m.Answer(ctx, j.Query, j.Texts...)
	case "fill-mask":
		var all [][][]Filling
		mask, _ := m.Tokenizer.Special("mask_token")
		for _, text := range j.Texts {
			filled, err := m.Fill(ctx, strings.ReplaceAll(text, "_", m.Tokenizer.Token(mask)), 3)
			if all = append(all, filled); err != nil {
				return nil, err
			}
		}
		return all, nil
	}
	if j.Query == "" {
		return m.Classify(ctx, j.Texts...)
	}
	var pairs [][2]string
	for _, text := range j.Texts {
		pairs = append(pairs, [2]string{j.Query, text})
	}
	return m.ClassifyPairs(ctx, pairs...)
}

// check compares what a model makes of a job, as JSON, with what its library did.
func (j job) check(t *testing.T, m *Model, tolerance float64) {
	t.Helper()
	result, err := j.run(t.Context(), m)
	var got any
	if err := cmp.Or(err, json.Unmarshal(must(json.Marshal(result)), &got)); err != nil {
		t.Fatalf("%s with %s: %v", j.Task, j.Edits, err)
	}
	if where := difference(got, j.Want, tolerance); where != "" {
		t.Errorf("%s with %s: at %.400s", j.Task, j.Edits, where)
	}
}

// difference says where two values of JSON first differ, or returns "".
func difference(got, want any, tolerance float64) string {
	switch want := want.(type) {
	case float64:
		if got, ok := got.(float64); ok && math.Abs(got-want) <= tolerance {
			return ""
		}
	case []any:
		if got, ok := got.([]any); ok && len(got) == len(want) {
			for i := range want {
				if where := difference(got[i], want[i], tolerance); where != "" {
					return fmt.Sprintf("[%d]%s", i, where)
				}
			}
			return ""
		}
	case map[string]any:
		if got, ok := got.(map[string]any); ok && len(got) == len(want) {
			for key := range want {
				if where := difference(got[key], want[key], tolerance); where != "" {
					return "." + key + where
				}
			}
			return ""
		}
	default:
		if got == want {
			return ""
		}
	}
	return fmt.Sprintf(" got %#v, want %#v", got, want)
}

func (j job) load(t *testing.T, name string) *Model {
	return must(Load(oracle.With(t, "testdata/"+name, string(j.Edits))))
}

// Each model is also saved, and must give the same from there.
func TestTasksAreThoseOfTheLibraries(t *testing.T) {
	for _, file := range []string{"tasks.json", "questions.json"} {
		for name, jobs := range expect.Recorded[[]job](t, file) {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				for _, j := range jobs {
					m, folder := j.load(t, name), t.TempDir()
					j.check(t, m, 5e-5)
					if err := m.Save(folder); err != nil {
						t.Fatal(err)
					}
					j.check(t, must(Load(folder)), 5e-5)
				}
			})
		}
	}
}

func TestRealModels(t *testing.T) {
	names := []string{"cross-encoder/ms-marco-MiniLM-L6-v2", "distilbert/distilbert-base-uncased-finetuned-sst-2-english"}
	if os.Getenv("TINY_TEST_MODELS") == "all" {
		names = append(names, "dslim/bert-base-NER", "cross-encoder/nli-deberta-v3-xsmall", "facebook/bart-large-mnli",
			"sentence-transformers/all-mpnet-base-v2", "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "intfloat/e5-small-v2",
			"FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base", "answerdotai/ModernBERT-base")
	}
	answers := oracle.Answers[[]job](t, "testdata/record_tasks.py", names...)
	maps.Copy(answers, expect.Recorded[[]job](t, "squad.json"))
	for name, jobs := range answers {
		t.Run(name, func(t *testing.T) {
			m := must(Load(name))
			for _, j := range jobs {
				j.check(t, m, 1e-4)
			}
		})
	}
}
