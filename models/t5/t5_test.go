package t5

import (
	"slices"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/models/internal/oracle"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func TestNoKeyIsPassedOver(t *testing.T) {
	oracle.Covers(t, "t5", &file{}, configKeys...)
	oracle.Covers(t, "mt5", &file{}, configKeys...)
}

// models/lm/testdata/record_seq2seq.py records these, for the sizes that published models have.
func TestBucketsAreTransformers(t *testing.T) {
	for stack, want := range expect.Recorded[[]int](t, "buckets.json") {
		b := RelativeBias{tensor.Arange(32).Reshape(32, 1), 128, stack == "decoder"}
		if got := b.Between(1, len(want), tensor.New(len(want)/2)).Ints(); !slices.Equal(got, want) {
			t.Errorf("the %s's buckets are %v, want %v", stack, got, want)
		}
	}
}
