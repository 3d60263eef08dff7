package audio

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
)

// The encodings of a WAV file.
const (
	pcm        = 1
	msADPCM    = 2
	ieeeFloat  = 3
	aLaw       = 6
	muLaw      = 7
	imaADPCM   = 0x11
	gsm        = 0x31
	layer3     = 0x55
	extensible = 0xfffe // the true one comes later in the chunk
)

const advice = "convert it, as with: ffmpeg -i FILE sound.wav"

// A wav is a parsed file. A frame of its data is a sample for each channel.
type wav struct {
	order                    binary.ByteOrder
	encoding, channels, rate int
	bits, width              int // of a sample, and its bytes
	block                    int // the bytes of a frame, or of as many as are compressed together
	data                     []byte
	missing                  int // bytes of data that were cut off
}

func isWAV(file []byte) bool {
	return len(file) >= 12 && slices.Contains([]string{"RIFF", "RIFX", "RF64", "BW64"}, string(file[:4])) && string(file[8:12]) == "WAVE"
}

// parseWAV reads a file for which isWAV holds.
func parseWAV(file []byte) (*wav, error) {
	f := &wav{order: binary.LittleEndian}
	if string(file[:4]) == "RIFX" {
		f.order = binary.BigEndian
	}
	var format []byte
	var longSize uint64 // of the data of RF64
	for rest := file[12:]; len(rest) >= 8 && (format == nil || f.data == nil); {
		id, size, body := string(rest[:4]), uint64(f.order.Uint32(rest[4:])), rest[8:]
		if id == "data" {
			size = f.dataSize(size, longSize, body)
		}
		chunk := body[:min(size, uint64(len(body)))]
		switch {
		case id == "ds64" && len(chunk) >= 16:
			longSize = f.order.Uint64(chunk[8:])
		case id == "fmt ":
			format = chunk
		case id == "data":
			f.data = chunk
		}
		if rest = body[len(chunk):]; size%2 == 1 && !startsChunk(rest) { // some writers leave the padding out
			rest = rest[min(1, len(rest)):]
		}
	}
	if len(format) < 16 || f.data == nil {
		return nil, errors.New("the WAV file is damaged: it is cut off, or lacks its format or its data")
	}
	return f, f.setFormat(format)
}

// dataSize returns the length of the data at the start of body. A program that writes to a pipe, or
// is killed, cannot go back to fill that in: it leaves zero or a huge number, and the data runs to the end.
func (f *wav) dataSize(stated, long uint64, body []byte) uint64 {
	room := uint64(len(body))
	switch {
	case stated == math.MaxUint32 && long > 0:
		stated = long
	case stated == 0 && !startsChunk(body), stated > room && stated >= 0x7fff0000:
		return room
	}
	f.missing = int(min(stated-min(stated, room), math.MaxInt))
	return stated
}

// startsChunk reports whether b begins with a chunk's printable name, and a size that fits.
func startsChunk(b []byte) bool {
	return len(b) >= 8 && !slices.ContainsFunc(b[:4], func(c byte) bool { return c < ' ' || c > '~' }) &&
		(string(b[:4]) == "data" || int(min(binary.LittleEndian.Uint32(b[4:]), binary.BigEndian.Uint32(b[4:]))) <= len(b)-8)
}

func (f *wav) setFormat(format []byte) error {
	short := func(at int) int { return int(f.order.Uint16(format[at:])) }
	f.encoding, f.channels, f.rate = short(0), short(2), int(f.order.Uint32(format[4:]))
	if f.encoding == extensible && len(format) >= 26 {
		f.encoding = short(24)
	}
	f.block, f.bits = short(12), short(14)
	f.width = (f.bits + 7) / 8 // and not from the block's size, which programs get wrong
	switch {
	case f.channels == 0:
		return errors.New("the WAV file is damaged: it has 0 channels")
	case checkRate(f.rate) != nil:
		return checkRate(f.rate)
	case f.encoding == aLaw || f.encoding == muLaw:
		f.width = 1
	case f.encoding == pcm && f.width == 3 && f.block == 4*f.channels:
		f.width = 4
		for word := range slices.Chunk(f.data, 4) {
			if len(word) == 4 && f.order.Uint32(word)&0xff != 0 { // programs also put floats here, or the spare byte on top
				return errors.New("the WAV file does not say how its 24 bits lie in 4 bytes; " + advice)
			}
		}
	}
	return nil
}

func (f *wav) unsupported() error {
	names := map[int]string{
		pcm: "PCM", msADPCM: "Microsoft ADPCM", ieeeFloat: "float", imaADPCM: "IMA ADPCM", gsm: "GSM",
		0x38: "NMS ADPCM", 0x40: "G.721",
	}
	name := cmp.Or(names[f.encoding], fmt.Sprintf("%#x", f.encoding))
	return fmt.Errorf("the encoding %s of %d bits, in blocks of %d bytes, is not supported; %s", name, f.bits, f.block, advice)
}
