package llama

import "github.com/tinyrepl/tinyrepl/nn"

// Shard splits the model over a group of devices, such as "cuda:0,cuda:1". Each holds and computes some of the
// heads, of the inner width and of the vocabulary, so all that they exchange is two sums of states for each layer.
// Ids go to the model's Device by To. Call it before making a session or an optimizer.
//
// Attention uses no more devices than the model has heads of keys. A model that has just been loaded reads only its parts to
// each device, but nn.Quantize before Shard first puts all the packed weights on the default device.
func (m *Model) Shard(devices string) {
	heads := nn.Groups(m.Config.KeyHeads)
	for _, l := range m.layers {
		a, mlp := &l.SelfAttn, &l.MLP
		nn.Shard([]*nn.Linear{a.QProj, a.KProj, a.VProj}, 0, devices, heads)
		nn.Shard(a.OProj, 1, devices, heads)
		blocks := nn.Groups(mlp.DownProj.Weight.Dim(1)) // of a packed weight, or else its columns
		nn.Shard([]*nn.Linear{mlp.GateProj, mlp.UpProj}, 0, devices, blocks)
		nn.Shard(mlp.DownProj, 1, devices, blocks)
	}
	nn.Shard([]any{m.Embedding, m.LMHead}, 0, devices)
	nn.To(m, devices)
}
