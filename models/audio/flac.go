package audio

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	flac "github.com/tphakala/go-flac"
	decoder "github.com/tphakala/go-flac/pcm"
)

// maxFLAC is the most samples that a FLAC file may give, which is 18 hours at 16 kHz. A small file can hold years of silence.
const maxFLAC = 1 << 30

func readFLAC(file []byte, rate int, longest time.Duration) (samples []float32, damage string, err error) {
	d, err := decoder.NewDecoder(bytes.NewReader(file))
	if err != nil {
		return nil, "", fmt.Errorf("the FLAC file is damaged: %w", err)
	}
	info := d.Info()
	if err := checkRate(info.SampleRate); err != nil {
		return nil, "", err
	}
	width, r := (info.BitDepth+7)/8, newResampler(info.SampleRate, rate)
	scale := 1 / (float64(info.Channels) * float64(int64(1)<<(info.BitDepth-1)))
	data, count := make([]byte, 4096*width*info.Channels), uint64(0)
	for err == nil && (count < info.TotalSamples || info.TotalSamples == 0) {
		if max(count, info.TotalSamples)*uint64(rate) > maxFLAC*uint64(info.SampleRate) {
			return nil, "", fmt.Errorf("the sound is longer than the limit of %d samples; split the file", maxFLAC)
		}
		var n int
		n, err = d.Read(data) // which gives all channels of a sample together
		samples = samples[:0]
		for frame := range slices.Chunk(data[:n], width*info.Channels) {
			var sum int64
			for sample := range slices.Chunk(frame, width) {
				value := int64(int8(sample[width-1]))
				for _, b := range slices.Backward(sample[:width-1]) {
					value = value<<8 | int64(b)
				}
				sum += value
			}
			samples = append(samples, float32(float64(sum)*scale))
		}
		r.add(samples)
		count += uint64(len(samples))
		if err := checkLength(int(count), info.SampleRate, longest); err != nil {
			return nil, "", err
		}
	}
	switch {
	case errors.Is(err, flac.ErrTruncatedStream), errors.Is(err, flac.ErrMD5Mismatch) && count < info.TotalSamples:
		damage = "is cut off"
	case err != nil && !errors.Is(err, io.EOF):
		return nil, "", fmt.Errorf("the FLAC file is damaged: %w", err)
	}
	return r.finish(), damage, nil
}
