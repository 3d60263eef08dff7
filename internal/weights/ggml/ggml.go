// Package ggml decodes the quantised blocks of GGUF files.
//
// The results have the same bits as ggml's own. That fixes the order of the multiplications, and
// is why a product is wrapped in float32 before a sum: the conversion rules out a fused multiply-add.
package ggml

import (
	"encoding/binary"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// A Quant is a layout of blocks.
type Quant struct {
	Name          string
	Values, Bytes int // in one block

	// Decode fills y with the values of block b. It is nil for a layout that is known only by name.
	Decode func(y []float32, b []byte)
}

// Quants holds the layouts by their number in a GGUF file.
var Quants = map[uint64]Quant{
	2: {"Q4_0", 32, 18, q40}, 3: {"Q4_1", 32, 20, q41}, 6: {"Q5_0", 32, 22, q50}, 7: {"Q5_1", 32, 24, q51},
	8: {"Q8_0", 32, 34, q80}, 10: {"Q2_K", 256, 84, q2K}, 11: {"Q3_K", 256, 110, q3K},
	12: {"Q4_K", 256, 144, q4K}, 13: {"Q5_K", 256, 176, q5K}, 14: {"Q6_K", 256, 210, q6K},

	9: {Name: "Q8_1"}, 15: {Name: "Q8_K"}, 16: {Name: "IQ2_XXS"}, 17: {Name: "IQ2_XS"}, 18: {Name: "IQ3_XXS"},
	19: {Name: "IQ1_S"}, 20: {Name: "IQ4_NL"}, 21: {Name: "IQ3_S"}, 22: {Name: "IQ2_S"}, 23: {Name: "IQ4_XS"},
	29: {Name: "IQ1_M"}, 34: {Name: "TQ1_0"}, 35: {Name: "TQ2_0"}, 39: {Name: "MXFP4"}, 40: {Name: "NVFP4"},
}

func half(b []byte) float32 {
	return float32(graph.Float16.Float(uint64(binary.LittleEndian.Uint16(b))))
}

// field returns value i of a bit plane: runs of the given number of bytes, each of which is gone
// through once for its lowest width bits, then again for the next width bits, and so on.
func field(plane []byte, i, run, width int) int {
	perRun := run * 8 / width
	return int(plane[i/perRun*run+i%run]) >> (i % perRun / run * width) & (1<<width - 1)
}

func q40(y []float32, b []byte) {
	d := half(b)
	for i := range y {
		y[i] = d * float32(field(b[2:], i, 16, 4)-8)
	}
}

func q41(y []float32, b []byte) {
	d, m := half(b), half(b[2:])
	for i := range y {
		y[i] = float32(d*float32(field(b[4:], i, 16, 4))) + m
	}
}

// fiveBits returns value i of 32 high bits that are followed by 32 low nibbles.
func fiveBits(b []byte, i int) int { return field(b, i, 1, 1)<<4 | field(b[4:], i, 16, 4) }

func q50(y []float32, b []byte) {
	d := half(b)
	for i := range y {
		y[i] = d * float32(fiveBits(b[2:], i)-16)
	}
}

func q51(y []float32, b []byte) {
	d, m := half(b), half(b[2:])
	for i := range y {
		y[i] = float32(d*float32(fiveBits(b[4:], i))) + m
	}
}

func q80(y []float32, b []byte) {
	d := half(b)
	for i := range y {
		y[i] = d * float32(int8(b[2+i]))
	}
}

// A K-quant block is 16 groups of 16 values, or 8 of 32, each with a small integer scale of its own.

func q2K(y []float32, b []byte) {
	scales, low, d, dmin := b[:16], b[16:80], half(b[80:]), half(b[82:])
	for g, packed := range scales {
		scale, offset := d*float32(packed&15), float32(dmin*float32(packed>>4))
		for i := 16 * g; i < 16*(g+1); i++ {
			y[i] = float32(scale*float32(field(low, i, 32, 2))) - offset
		}
	}
}

func q3K(y []float32, b []byte) {
	high, low, scales, d := b[:32], b[32:96], b[96:108], half(b[108:])
	for g := range 16 {
		scale := d * float32(field(scales[8:], g, 4, 2)<<4+field(scales, g, 8, 4)-32)
		for i := 16 * g; i < 16*(g+1); i++ {
			y[i] = scale * float32(field(high, i, 32, 1)<<2+field(low, i, 32, 2)-4)
		}
	}
}

// groupOf32 returns the scale and the offset of group g of a Q4_K or Q5_K block. Each has six bits:
// the first four groups have a byte each, and the others a nibble and those bytes' top two bits.
func groupOf32(b []byte, g int) (scale, offset float32) {
	packed := b[4:16]
	s, m := packed[g]&63, packed[g+4]&63
	if g >= 4 {
		s, m = packed[g-4]>>6<<4|packed[g+4]&15, packed[g]>>6<<4|packed[g+4]>>4
	}
	return half(b) * float32(s), float32(half(b[2:]) * float32(m))
}

func q4K(y []float32, b []byte) {
	low := b[16:]
	for g := range 8 {
		scale, offset := groupOf32(b, g)
		for i := 32 * g; i < 32*(g+1); i++ {
			y[i] = float32(scale*float32(field(low, i, 32, 4))) - offset
		}
	}
}

func q5K(y []float32, b []byte) {
	high, low := b[16:48], b[48:]
	for g := range 8 {
		scale, offset := groupOf32(b, g)
		for i := 32 * g; i < 32*(g+1); i++ {
			y[i] = float32(scale*float32(field(high, i, 32, 1)<<4+field(low, i, 32, 4))) - offset
		}
	}
}

func q6K(y []float32, b []byte) {
	low, high, scales, d := b[:128], b[128:192], b[192:208], half(b[208:])
	for g, packed := range scales {
		scale := d * float32(int8(packed))
		for i := 16 * g; i < 16*(g+1); i++ {
			y[i] = scale * float32(field(high, i, 32, 2)<<4+field(low, i, 64, 4)-32)
		}
	}
}
