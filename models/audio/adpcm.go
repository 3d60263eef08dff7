package audio

import (
	"encoding/binary"
	"math"
)

// ADPCM keeps four bits a sample: how far it is from a prediction, in steps whose size adapts.
// Each block starts afresh, with a header for each channel.

const imaHeader, msHeader = 4, 7 // bytes

func saturate(value int) int { return min(max(value, math.MinInt16), math.MaxInt16) }

func int16At(b []byte, at int) int { return int(int16(binary.LittleEndian.Uint16(b[at:]))) }

// decodeIMA fills dst with one channel of a block, as far as the block goes.
// After the headers, the channels take turns with four bytes each.
func decodeIMA(dst []int16, block []byte, channel, channels int) {
	if len(block) < imaHeader*channels {
		return
	}
	sample, index := int16At(block, imaHeader*channel), int(block[imaHeader*channel+2])
	dst[0] = int16(sample)
	for i := range dst[1:] {
		at := 4*((1+i/8)*channels+channel) + i%8/2
		if at >= len(block) {
			return
		}
		index = min(max(index, 0), len(imaSteps)-1)
		code, step := int(block[at]>>(i%2*4)&15), int(imaSteps[index])
		change := step>>3 + (code&1)*(step>>2) + (code>>1&1)*(step>>1) + (code>>2&1)*step
		if code >= 8 {
			change = -change
		}
		sample, index = saturate(sample+change), index+[8]int{-1, -1, -1, -1, 2, 4, 6, 8}[code&7]
		dst[1+i] = int16(sample)
	}
}

var imaSteps = [...]int16{
	7, 8, 9, 10, 11, 12, 13, 14, 16, 17, 19, 21, 23, 25, 28, 31, 34, 37, 41, 45, 50, 55, 60, 66, 73, 80, 88, 97, 107, 118,
	130, 143, 157, 173, 190, 209, 230, 253, 279, 307, 337, 371, 408, 449, 494, 544, 598, 658, 724, 796, 876, 963, 1060,
	1166, 1282, 1411, 1552, 1707, 1878, 2066, 2272, 2499, 2749, 3024, 3327, 3660, 4026, 4428, 4871, 5358, 5894, 6484,
	7132, 7845, 8630, 9493, 10442, 11487, 12635, 13899, 15289, 16818, 18500, 20350, 22385, 24623, 27086, 29794, 32767,
}

// decodeMS fills dst with one channel of a whole block of Microsoft's ADPCM.
// The channels take turns with each field of the header, and then with each code.
func decodeMS(dst []int16, block []byte, channel, channels int) {
	field := func(n int) int { return int16At(block, channels+2*(n*channels+channel)) }
	weights, step := msWeights[int(block[channel])%len(msWeights)], field(0)
	dst[0], dst[1] = int16(field(2)), int16(field(1))
	for i := 2; i < len(dst); i++ {
		at := (i-2)*channels + channel
		code := int(int8(block[msHeader*channels+at/2]<<(at%2*4)) >> 4)
		predicted := (weights[0]*int(dst[i-1]) + weights[1]*int(dst[i-2])) >> 8
		dst[i] = int16(saturate(predicted + code*step))
		step = max(int(int16(step*msGrowth[max(code, -code)]>>8)), 16)
	}
}

// In 256ths: the weights of the last two samples in each predictor, and how the step grows after a code of each size.
var (
	msWeights = [...][2]int{{256, 0}, {512, -256}, {0, 0}, {192, 64}, {240, 0}, {460, -208}, {392, -232}}
	msGrowth  = [...]int{230, 230, 230, 230, 307, 409, 512, 614, 768}
)
