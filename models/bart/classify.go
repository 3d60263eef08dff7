package bart

import (
	"github.com/tinyrepl/tinyrepl/models/blocks"
	"github.com/tinyrepl/tinyrepl/models/encoder"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// States makes a Body an [encoder.Encoder], with which package text classifies. Both halves read the batch, the decoder
// one token late, and the states are the decoder's.
func (b *Body) States(batch encoder.Batch) []*tensor.Tensor {
	p := batch.Pass(b.Config.Context)
	memory := p.Packing.Pad(b.Encoder.Forward(batch.IDs, p))
	late := batch.Rows(batch.IDs).Pad([]int{1, -1}, tensor.Fill(b.Config.Start))
	return b.Decoder.States(p.Packing.Unpad(late.Unsqueeze(2)).Squeeze(-1), blocks.Pass{Packing: p.Packing, Memory: memory, MemoryMask: p.Mask})
}

// NewHead returns the head of BartForSequenceClassification, with random weights. It panics for any task but encoder.Sequences.
func (b *Body) NewHead(task encoder.Task, outputs int) *encoder.Head {
	c := b.Config
	loading.Require(task == encoder.Sequences, "BART has a head for %s here, and none for %s", encoder.Sequences, task)
	return &encoder.Head{
		Names: blocks.Names{"Dense": "classification_head.dense", "Output": "classification_head.out_proj"},
		Pool: func(states *tensor.Tensor, batch encoder.Batch) *tensor.Tensor { // that of the last end token
			ends := batch.Rows(batch.IDs).Eq(c.End).And(batch.Present())
			last := ends.And(ends.CumSum(1).Eq(ends.SumKeep(1)))
			return tensor.Where(last.Unsqueeze(2), states, 0).Sum(1).Assert(ends.Any(1), "BART", "a sequence has no end token to classify it by")
		},
		InputDropout: nn.NewDropout(c.ClassifierDropout), Dense: loading.Linear(c.Width, c.Width, deviation, true), Activation: nn.Tanh(),
		Dropout: nn.NewDropout(c.ClassifierDropout), Output: loading.Linear(c.Width, outputs, deviation, true),
	}
}

// Info describes the body as an encoder.
func (b *Body) Info() encoder.Info {
	return encoder.Info{Name: "model", Width: b.Config.Width, Context: b.Config.Context, Device: b.Decoder.Embedding.Weight.Device()}
}
