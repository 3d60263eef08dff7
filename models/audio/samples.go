package audio

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
)

// mono returns the mean of the channels.
func (f *wav) mono() ([]float32, error) {
	switch perChannel := f.block / f.channels; {
	case f.encoding == imaADPCM && f.bits == 4 && perChannel > imaHeader:
		return f.meanOfBlocks(f.data, decodeIMA, 1+2*(perChannel-imaHeader)), nil
	case f.encoding == msADPCM && f.bits == 4 && perChannel > msHeader:
		whole := f.data[:len(f.data)-len(f.data)%f.block]
		return f.meanOfBlocks(whole, decodeMS, 2+2*(f.block-msHeader*f.channels)/f.channels), nil
	case f.encoding == gsm && f.block == gsmBlockBytes && f.channels == 1:
		return f.meanOfBlocks(f.data, (&gsmDecoder{lag: gsmMinLag}).decode, 2*gsmFrameSamples), nil
	}
	return f.meanOfFrames()
}

// meanOfBlocks reads a compressed encoding, whose blocks have length samples of each channel.
// What a block that is cut off lacks is silence.
func (f *wav) meanOfBlocks(data []byte, decode func(dst []int16, block []byte, channel, channels int), length int) []float32 {
	samples := make([]float32, 0, (len(data)+f.block-1)/f.block*length)
	decoded, sums := make([]int16, length), make([]int, length)
	for block := range slices.Chunk(data, f.block) {
		clear(sums)
		for channel := range f.channels {
			clear(decoded)
			decode(decoded, block, channel, f.channels)
			for i, sample := range decoded {
				sums[i] += int(sample)
			}
		}
		for _, sum := range sums {
			samples = append(samples, float32(float64(sum)/float64(f.channels<<15)))
		}
	}
	return samples
}

// meanOfFrames reads an encoding in which each sample stands alone.
func (f *wav) meanOfFrames() ([]float32, error) {
	decode := f.decoder()
	if decode == nil {
		return nil, f.unsupported()
	}
	samples := make([]float32, len(f.data)/(f.channels*f.width))
	for i := range samples {
		sum := 0.0
		for channel := range f.channels {
			sum += decode(f.data[(i*f.channels+channel)*f.width:][:f.width])
		}
		if !(math.Abs(sum) <= math.MaxFloat32) {
			return nil, fmt.Errorf("the WAV file is damaged: sample %d is %v", i, sum)
		}
		samples[i] = float32(sum / float64(f.channels))
	}
	return samples, nil
}

// decoder returns the function that reads one sample, or nil if there is none.
func (f *wav) decoder() func(sample []byte) float64 {
	switch {
	case f.encoding == pcm && f.width == 1:
		return func(b []byte) float64 { return (float64(b[0]) - 128) / 128 }
	case f.encoding == pcm && f.width >= 2 && f.width <= 4:
		at := 0 // where a sample goes to make the high bytes of an int32
		if f.order == binary.LittleEndian {
			at = 4 - f.width
		}
		word := make([]byte, 4)
		return func(b []byte) float64 {
			copy(word[at:], b)
			return float64(int32(f.order.Uint32(word))) / (1 << 31)
		}
	case f.encoding == ieeeFloat && f.width == 4:
		return func(b []byte) float64 { return float64(math.Float32frombits(f.order.Uint32(b))) }
	case f.encoding == ieeeFloat && f.width == 8:
		return func(b []byte) float64 { return math.Float64frombits(f.order.Uint64(b)) }
	case f.encoding == aLaw:
		return func(b []byte) float64 { return fromALaw(b[0]) }
	case f.encoding == muLaw:
		return func(b []byte) float64 { return fromMuLaw(b[0]) }
	}
	return nil
}

// The telephone's codes, of ITU-T G.711, are small floats: a sign, three bits of exponent and four of fraction.

func fromALaw(code byte) float64 {
	code ^= 0x55
	exponent, size := int(code>>4&7), int(code&15)<<4+8
	if exponent > 0 {
		size = (size + 256) << (exponent - 1)
	}
	return float64(size*(int(code>>7)*2-1)) / (1 << 15)
}

func fromMuLaw(code byte) float64 {
	const bias = 132
	size := (int(^code&15)<<3+bias)<<(^code>>4&7) - bias
	return float64(size*(int(code>>7)*2-1)) / (1 << 15)
}
