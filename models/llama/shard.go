package llama

import (
	"github.com/tinyrepl/tinyrepl/models/blocks"
	"github.com/tinyrepl/tinyrepl/nn"
)

// Shard splits the model over a group of devices, such as "cuda:0,cuda:1". Each holds and computes some of the
// heads, of the inner width and of the vocabulary, so all that they exchange is two sums of states for each layer.
// Ids go to the model's Device by To. Call it before making a session or an optimizer.
//
// Each device has the whole of Phi-3's layers, and of a mixture's experts.
// Attention uses no more devices than the model has heads of keys. A model that has just been loaded reads only its parts to
// each device, but nn.Quantize before Shard first puts all the packed weights on the default device.
func (m *Model) Shard(devices string) {
	heads := nn.Groups(m.Config.KeyHeads)
	for _, l := range m.Layers {
		if a, ok := l.Attention.(*blocks.Attention); ok && a.QKV == nil {
			nn.Shard([]nn.Layer{a.Query, a.Key, a.Value}, 0, devices, heads)
			nn.Shard(a.Output, 1, devices, heads)
		}
		if mlp, ok := l.MLP.(*blocks.MLP); ok && mlp.GateUp == nil {
			if down, ok := mlp.Down.(*nn.Linear); ok {
				columns := nn.Groups(down.Weight.Dim(1)) // or the blocks of a packed weight
				nn.Shard([]nn.Layer{mlp.Gate, mlp.Up}, 0, devices, columns)
				nn.Shard(down, 1, devices, columns)
			}
		}
	}
	nn.Shard([]any{m.Embedding, m.LMHead}, 0, devices)
	nn.To(m, devices)
}
