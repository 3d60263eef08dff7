package text

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/models/encoder"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func TestAnAdapterKeepsItsHeadAndLabels(t *testing.T) {
	labels, folder := []string{"a", "b", "c", "d", "e"}, t.TempDir()
	m := must(LoadWithHead("testdata/bert", encoder.Sequences, labels...))
	nn.AddLoRA(m, 2, 4, "query", "classifier")
	for i, w := range nn.Parameters(m) {
		w.Assign(expect.Wave(i, w.Shape()...).Mul(0.2))
	}
	if err := m.SaveLoRA(folder); err != nil {
		t.Fatal(err)
	}
	if names := must(state.Load(folder)).Names(); !slices.Contains(names, "base_model.model.classifier.weight") || len(names) != 6 {
		t.Errorf("the tensors are %q", names)
	}
	loaded, attached := must(Load(folder)), must(LoadWithHead("testdata/bert", encoder.Sequences, labels...))
	if err := attached.LoadLoRA(folder); err != nil || !slices.Equal(loaded.Labels, labels) {
		t.Fatalf("the labels are %q, and the error %v", loaded.Labels, err)
	}
	expect.Close(t, "the loaded logits", logits(loaded), logits(m), 1e-4)
	expect.Close(t, "the logits on the base", logits(attached), logits(m), 1e-4)
}

func TestAnAdapterKeepsTheModulesAfterItsEncoder(t *testing.T) {
	m, folder := must(Load("testdata/modules")), t.TempDir()
	nn.AddLoRA(m, 2, 4, "query", "linear")
	for i, w := range nn.Parameters(m) {
		w.Assign(expect.Wave(i, w.Shape()...).Mul(0.2))
	}
	m.Normalize, m.Prompts[m.DefaultPrompt] = false, "on: "
	if err := m.SaveLoRA(folder); err != nil {
		t.Fatal(err)
	}
	vectors := func(m *Model) []float64 { return tensor.New(must(m.Embed(t.Context(), texts...))).Float64s() }
	expect.Close(t, "the vectors", vectors(must(Load(folder))), vectors(m), 1e-4)
	attached := must(Load("testdata/modules"))
	if err := attached.LoadLoRA(folder); err != nil {
		t.Fatal(err)
	}
	expect.Close(t, "the vectors on the base", vectors(attached), vectors(m), 1e-4)
	if _, err := os.Stat(filepath.Join(folder, "tokenizer.json")); err != nil {
		t.Errorf("sentence-transformers would find no vocabulary: %v", err)
	}
}

func TestAnAdapterWithAHeadTakesNoModulesFromItsBase(t *testing.T) {
	m, folder := must(LoadWithHead("testdata/scorer", encoder.Sequences, "fit")), t.TempDir()
	nn.AddLoRA(m, 2, 4, "query")
	if err := m.SaveLoRA(folder); err != nil {
		t.Fatal(err)
	}
	expect.Close(t, "the scores", must(must(Load(folder)).Rerank(t.Context(), "who?", texts...)), must(m.Rerank(t.Context(), "who?", texts...)), 1e-4)
}
