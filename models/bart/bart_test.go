package bart

import (
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/models/internal/oracle"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func TestNoKeyIsPassedOver(t *testing.T) {
	oracle.Covers(t, "bart", &file{}, configKeys...)
	oracle.Covers(t, "marian", &file{}, configKeys...)
}

func TestOnlyTrainingDropsLayers(t *testing.T) {
	m := New(Config{
		Vocabulary: 8, Context: 4, Width: 4, EncoderLayerDrop: 1,
		EncoderLayers: 1, EncoderHeads: 1, EncoderInner: 4, DecoderLayers: 1, DecoderHeads: 1, DecoderInner: 4,
	})
	ids := tensor.New([][]int{{3, 1, 4}})
	dropped := m.Encode(ids, nil)
	if nn.Eval(m); m.Encode(ids, nil).AllClose(dropped, 0, 1e-5) {
		t.Error("a layer was dropped in evaluation")
	}
	m.Encoder.Layers = nil
	expect.Close(t, "the states", dropped.Float64s(), m.Encode(ids, nil).Float64s(), 1e-6)
}
