package lm

import (
	"testing"

	"github.com/tinyrepl/tinyrepl/datasets"
	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/models/gpt2"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func TestWindowsHoldOutTheEnd(t *testing.T) {
	train, held, err := Windows(tensor.Arange(100), 4)
	if err != nil || train.Len() != 86 {
		t.Fatalf("got %v, %v", train, err)
	}
	expect.Values(t, "the last to train on", train.Y.Index(-1), 86, 87, 88, 89)
	expect.Values(t, "held out", held.X, 90, 91, 92, 93, 94, 95, 96, 97)
	_, _, err = Windows(tensor.Arange(9), 4)
	wantError(t, err, "too short")
}

func TestMeanLossHasNoDropoutAndWeighsAShortBatch(t *testing.T) {
	network := func(dropout float64) Network {
		tensor.Seed(1)
		return gpt2.New(gpt2.Config{Vocabulary: 8, Context: 2, Width: 8, Layers: 1, Heads: 2, Dropout: dropout})
	}
	samples := datasets.Windows(tensor.Arange(7), 2, 2)
	got, want := MeanLoss(network(0.5), samples.Batches(2)), Loss(network(0), samples.X, samples.Y)
	expect.Close(t, "the loss", []float64{got}, want.Float64s(), 1e-6)
}
