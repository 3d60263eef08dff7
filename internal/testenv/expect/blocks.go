package expect

import (
	"math/rand/v2"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Blocks returns a packed matrix of any bytes, but that its halves are between 2^exponent and four times that in magnitude.
func Blocks(r *rand.Rand, q graph.Quantization, rows, blocks, exponent int) *tensor.Tensor {
	halves := map[graph.Quantization][]int{
		graph.Q40: {0}, graph.Q41: {0, 2}, graph.Q50: {0}, graph.Q51: {0, 2}, graph.Q80: {0},
		graph.Q2K: {80, 82}, graph.Q3K: {108}, graph.Q4K: {0, 2}, graph.Q5K: {0, 2}, graph.Q6K: {208},
	}[q]
	data := make([]byte, rows*blocks*q.Bytes())
	for i := range data {
		data[i] = byte(r.Uint32())
	}
	for start := 0; start < len(data); start += q.Bytes() {
		for _, at := range halves {
			data[start+at+1] = data[start+at+1]&0x87 + byte(exponent+15)<<2
		}
	}
	return tensor.FromBytes(tensor.Uint8, data, rows, blocks, q.Bytes()).Realize()
}
