package text

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/models/bert"
	"github.com/tinyrepl/tinyrepl/models/encoder"
	"github.com/tinyrepl/tinyrepl/models/internal/oracle"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

var texts = []string{"the cat sat on the mat.", "who?", "the café is in the box"}

func logits(m *Model) []float64 { return m.Network.Run(must(m.Batch(texts, nil))).Float64s() }

func TestANewHeadLearnsAndIsSaved(t *testing.T) {
	tensor.Seed(1)
	m, pretrained := must(LoadWithHead("testdata/bert", encoder.Sequences, "a", "b", "c")), state.Of(must(Load("testdata/bert")))
	for name, kept := range map[string]bool{"bert.pooler.dense.weight": true, "classifier.weight": false} {
		if got := slices.Equal(state.Of(m)[name].Float64s(), pretrained[name].Float64s()); got != kept {
			t.Errorf("%s is that of the checkpoint: %v, want %v", name, got, kept)
		}
	}
	if m.Network.Encoder.(*bert.Encoder).Embeddings.Words.Weight.RequiresGrad() {
		t.Error("the encoder is not frozen")
	}
	nn.Cast(m, tensor.Float32)
	nn.Unfreeze(m)
	optimizer, b := optim.NewAdam(nn.Parameters(m), 0.02), must(m.Batch(texts, nil))
	step := jit.New(func(b encoder.Batch) {
		optimizer.ZeroGrad()
		m.Network.Run(b).CrossEntropy(tensor.New([]int{2, 0, 1})).Backward()
		optimizer.Step()
	})
	must(m.Classify(t.Context(), texts...)) // whose plan must not keep the old weights
	for range 30 {
		step(b)
	}
	folder := t.TempDir()
	if err := m.Save(folder); err != nil {
		t.Fatal(err)
	}
	saved := must(Load(folder))
	expect.Close(t, "the saved logits", logits(saved), logits(m), 1e-5)
	for _, m := range []*Model{m, saved} {
		if got := must(m.Classify(t.Context(), texts...)); got[0][0].Label+got[1][0].Label+got[2][0].Label != "cab" {
			t.Errorf("the classes are %v", got)
		}
	}
}

func TestEveryHeadGoesOnAModelWithoutOne(t *testing.T) {
	for task, labels := range map[encoder.Task][]string{encoder.Sequences: {"score"}, encoder.Tokens: {"O", "X"}, encoder.Questions: nil, encoder.Masks: nil} {
		m, folder := must(LoadWithHead("testdata/old", task, labels...)), t.TempDir()
		if err := m.Save(folder); err != nil {
			t.Fatal(err)
		}
		saved := must(Load(folder))
		if saved.Task != task || !slices.Equal(saved.Labels, labels) {
			t.Errorf("%s with %q is saved as %s with %q", task, labels, saved.Task, saved.Labels)
		}
		expect.Close(t, string(task), logits(saved), logits(m), 1e-5)
	}
}

func TestAModelForMasksKeepsAnUntiedHeadAndItsPooling(t *testing.T) {
	m, folder := must(Load("testdata/roberta")), t.TempDir()
	decoder := m.Network.Head.Output.(*nn.Linear)
	decoder.Weight, m.Pooling = decoder.Weight.Neg(), "max"
	if err := m.Save(folder); err != nil {
		t.Fatal(err)
	}
	saved := must(Load(folder))
	expect.Close(t, "the logits", logits(saved), logits(m), 1e-5)
	if saved.Pooling != "max" {
		t.Errorf("the saved model pools by %s", saved.Pooling)
	}
}

func TestChangedModulesAreUsedAndSaved(t *testing.T) {
	m, folder := must(Load("testdata/modules")), t.TempDir()
	before := must(m.Embed(t.Context(), texts...))
	m.Layers, m.Pooling, m.Normalize, m.MaxTokens, m.Prompts["document"] = nil, "max cls", false, 9, "on: "
	after := must(m.Embed(t.Context(), texts...))
	if len(before[0]) != 6 || len(after[0]) != 16 {
		t.Errorf("the vectors have %d numbers, and then %d", len(before[0]), len(after[0]))
	}
	if err := m.Save(folder); err != nil {
		t.Fatal(err)
	}
	if saved := must(must(Load(folder)).Embed(t.Context(), texts...)); !reflect.DeepEqual(saved, after) {
		t.Errorf("the saved model gives %v, want %v", saved, after)
	}
}

func TestSpansAreInBytes(t *testing.T) {
	const passage = "é🙂 café é🙂 cat é"
	a := must(must(Load("testdata/distilbert")).Answer(t.Context(), "who?", passage, " "))
	if got := a[0]; got.Text == "" || passage[got.Start:got.End] != got.Text || string([]rune(passage)[got.StartRune:got.EndRune]) != got.Text {
		t.Errorf("got %+v", got)
	}
	if a[1] != (Answer{}) {
		t.Errorf("a passage without words has the answer %+v", a[1])
	}
}

func TestGoroutinesAndHooksGetWhatATextDoesAlone(t *testing.T) {
	m := must(Load("testdata/deberta-v3"))
	score := func(texts ...string) (scores []float64) {
		for _, classes := range must(m.Classify(t.Context(), texts...)) {
			scores = append(scores, classes[0].Score)
		}
		return scores
	}
	var many []string // of lengths on both sides of that from which distances share buckets
	for i := range 12 {
		many = append(many, strings.Repeat("cat ", i)+"sat")
	}
	var group sync.WaitGroup
	alone := make([]float64, len(many))
	for i, text := range many {
		group.Go(func() { alone[i] = score(text)[0] })
	}
	group.Wait()
	expect.Close(t, "together", score(many...), alone, 1e-5)
	states := nn.Outputs(m, func() { expect.Close(t, "with a hook", score(many...), alone, 1e-5) }, "deberta.encoder.layer.1")
	if got := states["deberta.encoder.layer.1"][0].Shape(); got[0] != len(many) || len(got) != 3 {
		t.Errorf("the hook saw the shape %v", got)
	}
}

func TestACancelledTaskStops(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	m, batches := must(Load("testdata/bert")), 0
	hook := nn.RegisterForwardHook(m, "classifier", func(_, _ *tensor.Tensor) *tensor.Tensor { batches++; cancel(); return nil })
	_, err := m.Classify(ctx, slices.Repeat(texts, 100)...)
	if hook.Remove(); !errors.Is(err, context.Canceled) || batches != 1 {
		t.Errorf("got %v after %d batches", err, batches)
	}
	for _, j := range slices.Concat(expect.Recorded[[]job](t, "tasks.json")["bert"], expect.Recorded[[]job](t, "questions.json")["bert"]) {
		if _, err := j.run(ctx, j.load(t, "bert")); !errors.Is(err, context.Canceled) {
			t.Errorf("%s: got %v", j.Task, err)
		}
	}
}

func TestBadFilesAreNamed(t *testing.T) {
	for _, c := range []struct{ model, edits, want string }{
		{"bert", `{"config.json": {"model_type": "albert"}}`, `"albert" is not supported here; these are: `},
		{"bert", `{"config.json": {"id2label": {"0": "a", "1": "b", "7": "c"}}}`, "none for the class 2"},
		{"bert", `{"config.json": {"id2label": {"0": "a"}}}`, "classifier.weight"},
		{"bert", `{"config.json": {"num_hidden_layers": 1}}`, "encoder.layer.1"},
		{"bert", `{"config.json": {"num_attention_heads": 0}}`, "0 heads"},
		{"roberta", `{"config.json": {"pad_token_id": null}}`, "pad_token_id"},
		{"roberta", `{"config.json": {"tie_word_embeddings": false}}`, "lm_head.decoder.weight"},
		{"mpnet", `{"config.json": {"relative_attention_num_buckets": 64}}`, "relative_attention_num_buckets"},
		{"deberta-v3", `{"config.json": {"attention_head_size": 4}}`, "attention_head_size"},
		{"deberta-v3", `{"config.json": {"position_buckets": 64}}`, "position_buckets"},
		{"modernbert", `{"config.json": {"rope_parameters": {"full_attention": {"rope_type": "yarn"}}}}`, "yarn"},
		{"modernbert", `{"config.json": {"layer_types": ["full_attention"]}}`, "layer_types"},
		{"modernbert", `{"config.json": {"classifier_pooling": "max"}}`, "classifier_pooling"},
		{"modules", `{"2_Dense/config.json": {"activation_function": "mine.Tanh"}}`, "mine.Tanh"},
		{"modules", `{"2_Dense/config.json": {"module_input_name": "token_embeddings"}}`, "module_input_name"},
		{"modules", `{"2_Dense/model.safetensors": null}`, "2_Dense"},
		{"modules", `{"config_sentence_transformers.json": {"model_type": "SparseEncoder"}}`, "SparseEncoder"},
		{"modules", `{"config_sentence_transformers.json": {"default_prompt_name": "other"}}`, `no prompt named "other"`},
	} {
		if _, err := Load(oracle.With(t, "testdata/"+c.model, c.edits)); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got the error %v, want one with %q", c.edits, err, c.want)
		}
	}
	for to, want := range map[string]string{`"../2_Dense"`: "not a folder inside", `"2_Dense", "type": "sentence_transformers.x"}, {"path": "2_Dense"`: "sentence_transformers.x is not supported"} {
		if _, err := Load(oracle.Edited(t, "testdata/old", "modules.json", `"2_Dense"`, to)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got the error %v, want one with %q", to, err, want)
		}
	}
}

func TestBadRequestsAreNamed(t *testing.T) {
	long := strings.Repeat("cat ", 80)
	for _, c := range []struct {
		model string
		job   job
		want  string
	}{
		{"old", job{}, "has no head, and it takes a head for sequences"},
		{"bert", job{Task: "question-answering", Query: "who?"}, "has a head for sequences, and it takes a head for questions"},
		{"bert", job{Task: "rerank"}, "3 classes"},
		{"bert", job{Task: "zero-shot-classification", Labels: []string{"a"}}, "entailment"},
		{"modules", job{Task: "embed", Prompt: "passage"}, `there are ["document" "query"]`},
		{"scorer", job{Task: "embed"}, "cross-encoder"},
		{"distilbert", job{Task: "question-answering"}, "the question is empty"},
		{"distilbert", job{Task: "question-answering", Query: long}, "the question is too long"},
		{"roberta", job{Task: "fill-mask"}, "has no <mask>"},
		{"roberta", job{Task: "fill-mask", Texts: []string{long + "_"}}, "the model takes 64"},
	} {
		c.job.Texts = append(c.job.Texts, "the cat")
		if _, err := c.job.run(t.Context(), must(Load("testdata/"+c.model))); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s of %s: got the error %v, want one with %q", c.job.Task, c.model, err, c.want)
		}
	}
	if _, err := LoadWithHead("testdata/bert", encoder.Sequences, "a", "a"); !strings.Contains(fmt.Sprint(err), "not all different") {
		t.Errorf("got %v for two labels that are one", err)
	}
}
