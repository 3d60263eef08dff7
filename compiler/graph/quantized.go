package graph

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/size"
)

// A Quantization is one of GGUF's ways to keep a run of weights in a block of bytes. A matrix of them is Uint8 (rows, blocks, bytes of a block).
type Quantization uint8

// The quantizations. Q40 is GGUF's Q4_0, and Q4K its Q4_K.
const (
	Q40 Quantization = iota
	Q41
	Q50
	Q51
	Q80
	Q2K
	Q3K
	Q4K
	Q5K
	Q6K
)

var quantizations = [...]struct {
	name          string
	values, bytes int // of a block
	unpack        func(blocks) *Node
}{
	Q40: {"Q4_0", 32, 18, q40}, Q41: {"Q4_1", 32, 20, q41}, Q50: {"Q5_0", 32, 22, q50}, Q51: {"Q5_1", 32, 24, q51}, Q80: {"Q8_0", 32, 34, q80},
	Q2K: {"Q2_K", 256, 84, q2K}, Q3K: {"Q3_K", 256, 110, q3K}, Q4K: {"Q4_K", 256, 144, q4K}, Q5K: {"Q5_K", 256, 176, q5K}, Q6K: {"Q6_K", 256, 210, q6K},
}

// Quantizations is how many there are.
const Quantizations = Quantization(len(quantizations))

func (q Quantization) String() string { return quantizations[q].name }

// Values is how many weights a block holds.
func (q Quantization) Values() int { return quantizations[q].values }

// Bytes is the size of a block.
func (q Quantization) Bytes() int { return quantizations[q].bytes }

// Dequantize returns the matrix of blocks n as Float32 (rows, columns).
func (n *Node) Dequantize(q Quantization) *Node {
	return composite(Dequantize, Float32, []int{n.Shape[0], n.Shape[1] * q.Values()}, []int{int(q)}, n)
}

func (q Quantization) decompose(matrix *Node, shape ...size.Size) *Node {
	return quantizations[q].unpack(blocks{matrix}).ReshapeTo(shape...)
}

// Linear returns n, which is (..., in), times the transpose of a weight of (out, in). If that is yet to be dequantized, it is a QuantizedProduct.
func (n *Node) Linear(weight *Node) *Node {
	last := len(n.Shape) - 1
	shape := Resized(n.Shape, last, weight.Shape[0])
	var matrix []*Node
	if weight.Op == Dequantize {
		Hold(func() { matrix = weight.Src })
	}
	if matrix != nil {
		return composite(QuantizedProduct, n.DType, shape, weight.Ints, n, matrix[0])
	}
	return NewContract(n.Reshape(slices.Insert(slices.Clone(n.Shape), last, 1)), weight, []int{last + 1}).Reshape(shape)
}

func decomposeQuantizedProduct(n, x, matrix *Node) *Node {
	return multiplyBlocks(n, x, matrix, func(factor *Node) *Node { return factor })
}

func multiplyBlocks(n, x, matrix *Node, round func(*Node) *Node) *Node {
	last := len(x.Shape) - 1
	weight := Quantization(n.Ints[0]).decompose(matrix, matrix.Sizes()[0], x.Sizes()[last])
	return NewContract(round(x).unsqueeze(1), round(weight), []int{last + 1}).ReshapeTo(n.Sizes()...)
}

// InBFloat16 returns nearly the value of the QuantizedProduct n, with both factors rounded to BFloat16. That loses less than InIntegers does.
func (n *Node) InBFloat16() *Node {
	return multiplyBlocks(n, n.Src[0], n.Src[1], func(factor *Node) *Node { return factor.Cast(BFloat16).Cast(n.DType) })
}

func quantizedProductRule(n, g *Node) *Node {
	return NewContract(g.unsqueeze(0), n.Src[1].Dequantize(Quantization(n.Ints[0])), []int{len(g.Shape) - 1}).Reshape(n.Src[0].Shape)
}
