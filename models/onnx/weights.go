package onnx

import (
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/onnx/internal/format"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A file does not say which of its initializers were trained. We go by how they are used.
type role uint8

const (
	setting   role = 1 << iota // such as a scale of quantisation, or a running mean
	parameter                  // even if it has one element
)

// settings lists the inputs of floats that are not trained, as those from one on.
var settings = map[string]int{
	"BatchNormalization": 3, "Resize": 1, "Upsample": 1, "Pow": 1, "Clip": 1, "Pad": 1, "Dropout": 1, "Range": 0, "OneHot": 1, "STFT": 1,
	"NonMaxSuppression": 2, "RotaryEmbedding": 1, "QuantizeLinear": 1, "DequantizeLinear": 1, "QLinearMatMul": 0, "QLinearConv": 0,
	"com.microsoft.RotaryEmbedding": 1, "com.microsoft.GroupQueryAttention": 5, "com.microsoft.QuantizeLinear": 1, "com.microsoft.DequantizeLinear": 1,
	"com.microsoft.MatMulNBits": 1, "com.microsoft.GatherBlockQuantized": 0, "com.microsoft.QGemm": 0, "com.microsoft.QAttention": 3,
	"com.microsoft.DynamicQuantizeMatMul": 1, "com.microsoft.MatMulIntegerToFloat": 0, "com.microsoft.DynamicQuantizeLSTM": 8,
}

var layers = []string{"Gemm", "MatMul", "Conv", "ConvTranspose", "PRelu", "BatchNormalization", "InstanceNormalization"}

func (b *builder) noteRoles(n *node) {
	first, hasSettings := settings[n.op]
	hasSettings = hasSettings || strings.HasPrefix(n.op, "com.microsoft.QLinear")
	for i, e := range n.in {
		switch {
		case hasSettings && i >= first:
			b.roles[e] |= setting
		case slices.Contains(layers, n.op), n.op == "Add" && len(n.in) == 2 && n.in[1-i].madeBy("MatMul") != nil:
			b.roles[e] |= parameter
		}
	}
}

// takeWeights makes parameters of the initializers of floats that g uses, other than settings and lone numbers.
// It notes the name of each under its place among the file's tensors.
func (b *builder) takeWeights(g *graph, stored []*format.Tensor, names map[int]string) state.Dict {
	weights, used := state.Dict{}, map[*edge]bool{}
	g.eachEdge(func(e *edge) { used[e] = true })
	for i, t := range stored {
		e := b.initializers[t]
		if !used[e] {
			continue
		}
		v, role := e.constant, b.roles[e]
		if !v.dtype().IsFloat() || v.dtype().Size() == 1 || role&setting != 0 || v.size() <= 1 && role != parameter {
			continue
		}
		for e.weight = e.name; e.weight == "" || weights[e.weight] != nil; { // two bodies may use one name
			e.weight += "'"
		}
		weights[e.weight], names[i], e.constant = v.on(tensor.DefaultDevice()).Realize().SetRequiresGrad(true), e.weight, value{}
	}
	return weights
}
