package nn

import (
	"github.com/tinyrepl/tinyrepl/internal/quant"
	"github.com/tinyrepl/tinyrepl/internal/walk"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Quantize packs the weights of model's Linear and GroupedLinear layers into 8 or 4 bits, and those of its Embedding
// layers into 8, as GGUF's Q8_0 and Q4_0 do. They become Uint8 (rows, blocks, bytes of a block), which
// those layers widen as they compute, and are no longer parameters. Tied weights stay tied.
// A weight that is packed already, or whose rows are not a multiple of 32 long, is left as it is.
func Quantize(model any, bits int) {
	if bits != 8 && bits != 4 {
		panic(tensor.Errorf("Quantize", "needs 8 or 4 bits, not %d", bits))
	}
	checkNotParametrized("Quantize", walk.All[Linear](model))
	pack := func(w *tensor.Tensor, bits int) {
		if w.DType().IsFloat() && w.Dim(-1)%quant.Block == 0 {
			w.SetGrad(nil)
			w.Convert(func(w *tensor.Tensor) *tensor.Tensor { return quant.Pack(w.Detach(), bits).Realize() })
		}
	}
	for _, l := range walk.All[Embedding](model) {
		pack(l.Weight, 8)
	}
	for _, l := range walk.All[Linear](model) {
		pack(l.Weight, bits)
	}
	for _, l := range walk.All[GroupedLinear](model) {
		pack(l.Weight, bits)
	}
	jit.Reset()
}
