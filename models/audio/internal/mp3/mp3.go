// Package mp3 decodes Layer III of MPEG 1, 2 and 2.5 to the mean of its channels.
//
// The pure-Go libraries that build with our version of Go lack the rates below 16 kHz, and misread padded frames below 32 kHz.
package mp3

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
)

// A frame is a header, side information and a part of the stream of main data.
type frame struct {
	rate, channels       int
	lowRate              bool // whether it is of MPEG 2 or 2.5
	midSide, intensity   bool
	size                 int
	sideStart, mainStart int
	data                 []byte
}

func (f frame) granules() int {
	if f.lowRate {
		return 1
	}
	return 2
}

// frameAt reads the header with which b starts, if it is one of Layer III.
func frameAt(b []byte) (f frame, ok bool) {
	if len(b) < 4 || b[0] != 0xff || b[1]&0xe6 != 0xe2 {
		return f, false
	}
	version, mode := b[1]>>3&3, b[3]>>6
	f = frame{rate: []int{44100, 48000, 32000, 0}[b[2]>>2&3] / []int{4, 1 << 16, 2, 1}[version], lowRate: version != 3, channels: 2, sideStart: 4}
	bitRate, side := kilobits[0][b[2]>>4], []int{17, 32}
	if f.lowRate {
		bitRate, side = kilobits[1][b[2]>>4], []int{9, 17}
	}
	if f.rate == 0 || bitRate == 0 {
		return f, false
	}
	if mode == 3 {
		f.channels = 1
	}
	if b[1]&1 == 0 { // a checksum follows
		f.sideStart += 2
	}
	f.midSide, f.intensity = mode == 1 && b[3]&0x20 != 0, mode == 1 && b[3]&0x10 != 0
	f.size, f.mainStart = 72_000*f.granules()*bitRate/f.rate+int(b[2]>>1&1), f.sideStart+side[f.channels-1]
	f.data = b[:min(f.size, len(b))]
	return f, f.size >= f.mainStart
}

// SkipID3 drops the tags that music players put before a file. The size of one has seven bits a byte.
func SkipID3(file []byte) []byte {
	for len(file) >= 10 && string(file[:3]) == "ID3" {
		size := 10 + 10*int(file[5]>>4&1) // it may have a footer
		for i, b := range file[6:10] {
			size += int(b&0x7f) << (21 - 7*i)
		}
		file = file[min(size, len(file)):]
	}
	return file
}

// synchronised reports whether b starts with three frames, or with whole ones up to its end. One header may be chance.
func synchronised(b []byte) bool {
	first, _ := frameAt(b)
	for n := range 3 {
		f, ok := frameAt(b)
		if !ok || f.rate != first.rate || f.size > len(b) {
			return n > 0 && (len(b) == 0 || bytes.HasPrefix(b, []byte("TAG")))
		}
		b = b[f.size:]
	}
	return true
}

// A Stream is the frames of a file.
type Stream struct {
	Rate   int
	Damage string // what is wrong with the file, if anything is

	frames     [][]byte
	start, end int // the samples that were encoded; the others are the codec's delay and padding
}

// ErrFormat is the error for a file that does not begin as MP3 does.
var ErrFormat = errors.New("not an MP3 file")

// Parse finds the frames of a file.
func Parse(file []byte) (*Stream, error) {
	const patience = 4096 // a recording of a broadcast begins within a frame
	s, inStep, skipped := &Stream{}, false, 0
	for rest := bytes.TrimLeft(SkipID3(file), "\x00"); len(rest) > 0; rest = SkipID3(rest) {
		f, ok := frameAt(rest)
		if inStep = ok && (inStep && f.rate == s.Rate || synchronised(rest)); !inStep {
			if rest, skipped = rest[1:], skipped+1; s.Rate == 0 && skipped > patience {
				break
			}
			if skipped == 1 && bytes.HasPrefix(file[len(file)-len(rest)-1:], []byte("TAG")) { // ID3v1, as between two joined files
				rest, skipped = rest[min(127, len(rest)):], 0
			}
			continue
		}
		switch {
		case s.Rate != 0 && f.rate != s.Rate:
			return nil, fmt.Errorf("the sampling rate of the MP3 file changes from %d to %d", s.Rate, f.rate)
		case f.size > len(rest):
			s.Damage = "ends within a frame"
		case s.Rate != 0 && skipped > 0:
			s.Damage = "has bytes between its frames that are no sound, and were skipped"
			fallthrough
		default:
			s.frames, s.end = append(s.frames, f.data), s.end+f.granules()*lines
		}
		s.Rate, rest, skipped = f.rate, rest[len(f.data):], 0
	}
	if len(s.frames) == 0 {
		return nil, ErrFormat
	}
	s.readInfo()
	return s, nil
}

// readInfo obeys a first frame that holds Xing's and LAME's tags in place of sound.
func (s *Stream) readInfo() {
	const decoderDelay = 529
	f, _ := frameAt(s.frames[0])
	tag := f.data[f.mainStart-f.sideStart+4:] // where it would be without a checksum
	if len(tag) < 12 || string(tag[:4]) != "Xing" && string(tag[:4]) != "Info" {
		return
	}
	s.frames, s.start, s.end = s.frames[1:], decoderDelay, s.end-f.granules()*lines
	flags, stated, lame := tag[7], int64(binary.BigEndian.Uint32(tag[8:])), tag[8:]
	for bit, size := range []int{4, 4, 100, 4} { // the frames, the bytes, a table for seeking and the quality
		lame = lame[min(size*int(flags>>bit&1), len(lame)):]
	}
	if flags&1 == 0 {
		stated = 0
	}
	if missing := stated - int64(len(s.frames)); missing > 0 {
		s.Damage = fmt.Sprintf("has %d frames fewer than its header says", missing)
	}
	if len(lame) >= 24 && lame[0] != 0 {
		delay, padding := int(lame[21])<<4|int(lame[22]>>4), int(lame[22]&15)<<8|int(lame[23])
		if s.start += delay; stated == int64(len(s.frames)) {
			s.end -= max(padding-decoderDelay, 0)
		}
	}
}

// Samples returns how many [Stream.Decode] gives.
func (s *Stream) Samples() int { return max(s.end-s.start, 0) }

// Decode calls add with the samples, a part at a time. Full scale is ±1. A frame whose main data is lost is silent.
func (s *Stream) Decode(add func(samples []float32)) {
	var (
		reservoir []byte
		filter    filterBank
		spectra   [2]spectrum
		samples   [lines]float32
		at        int
	)
	for _, data := range s.frames {
		f, _ := frameAt(data)
		back, granules := f.sideInformation()
		reservoir = reservoir[:copy(reservoir, reservoir[max(len(reservoir)-512, 0):])]
		begin := len(reservoir) - back
		reservoir = append(reservoir, f.data[f.mainStart:]...)
		main := bitReader{data: reservoir[max(begin, 0):]}
		for _, pair := range granules[:f.granules()] {
			for channel, g := range pair[:f.channels] {
				if spectra[channel].granule = g; begin >= 0 {
					spectra[channel].read(&main, f, channel)
				} else {
					spectra[channel].values = [lines]float64{}
				}
			}
			if begin >= 0 {
				f.separate(&spectra[0], &spectra[1])
			}
			filter.synthesise(&samples, spectra[:f.channels])
			from := min(max(s.start-at, 0), lines)
			add(samples[from:min(max(s.end-at, from), lines)])
			at += lines
		}
	}
}
