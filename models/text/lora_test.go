package text

import (
	"slices"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/models/encoder"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/state"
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
