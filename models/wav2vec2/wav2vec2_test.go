package wav2vec2

import (
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/oracle"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func TestNoKeyIsPassedOver(t *testing.T) {
	oracle.Covers(t, "wav2vec2", &Config{}, configKeys...)
	oracle.Covers(t, "wav2vec2 tokenizer", &alphabetFile{}, alphabetKeys)
}

func TestAnAlphabetSpellsTargets(t *testing.T) {
	r, err := hub.Open("../speech/testdata/large")
	if err != nil {
		t.Fatal(err)
	}
	a, err := ReadAlphabet(r)
	if err != nil {
		t.Fatal(err)
	}
	if got := a.Encode("aCH é?B"); !slices.Equal(got, []int{0, 5, 2, 9, 7, 3}) || a.Blank != 1 {
		t.Errorf("got %v, and the blank %d", got, a.Blank)
	}
}

func TestTrainingHidesSpansWithinTheSound(t *testing.T) {
	tensor.Seed(1)
	s := Masking{Augments: true, TimeShare: 0.01, TimeSpan: 4, TimeFewest: 1, FeatureShare: 0.25, FeatureSpan: 2}
	lengths := []int{20, 9, 4, 3}
	x := s.hide(tensor.Ones(4, 20, 8), tensor.New(lengths), tensor.Full(2.0, 8))
	for row, frames := range slices.Collect(slices.Chunk(x.Max(2).Float32s(), 20)) {
		flags := ""
		for _, value := range frames {
			flags += map[float32]string{1: ".", 2: "x"}[value]
		}
		if want := strings.Repeat("x", 4*min(lengths[row]/4, 1)); strings.Trim(flags, ".") != want || strings.Contains(flags[lengths[row]:], "x") {
			t.Errorf("of %d frames it hid %s", lengths[row], flags)
		}
	}
	if got := x.Max(1).Eq(0).Sum(1).Float32s(); !slices.Equal(got, []float32{2, 2, 2, 2}) {
		t.Errorf("it hid %v features", got)
	}
}
