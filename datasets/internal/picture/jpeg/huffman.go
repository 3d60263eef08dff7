package jpeg

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"image"
	"image/jpeg"
	"sync"
)

const (
	maxCodeLength = 16
	quickBits     = 10
)

// A huffmanCode gives each symbol a string of bits. Those of one length are consecutive numbers.
type huffmanCode struct {
	quick   [1 << quickBits]struct{ symbol, length uint8 } // by the next bits, for the short codes
	ends    [maxCodeLength + 1]int                         // the number after the last code of each length
	symbols [maxCodeLength + 1][]byte                      // of each length
}

func (d *decoder) setCodes(body []byte) error {
	for len(body) > 0 {
		if len(body) <= maxCodeLength || body[0]&^0x13 != 0 {
			return damaged("Huffman table")
		}
		h, counts, next := new(huffmanCode), body[:1+maxCodeLength], 0
		d.codes[body[0]>>4][body[0]&3], body = h, body[len(counts):]
		for length := 1; length <= maxCodeLength; length++ {
			count := int(counts[length])
			if next *= 2; count > len(body) || next+count > 1<<length {
				return damaged("Huffman table")
			}
			for i := 0; length <= quickBits && i < count<<(quickBits-length); i++ {
				entry := &h.quick[next<<(quickBits-length)+i]
				entry.symbol, entry.length = body[i>>(quickBits-length)], uint8(length)
			}
			next += count
			h.ends[length], h.symbols[length], body = next, body[:count], body[count:]
		}
	}
	return nil
}

// standardCodes are those of the standard's Annex K, which the frames of a webcam take for granted.
// Go's encoder writes them into every file.
var standardCodes = sync.OnceValue(func() [2][4]*huffmanCode {
	var file bytes.Buffer
	_ = jpeg.Encode(&file, image.NewRGBA(image.Rect(0, 0, 1, 1)), nil) // a Buffer takes any write
	_, segment, _ := bytes.Cut(file.Bytes(), []byte{0xff, huffmanTables})
	d := new(decoder)
	if err := d.setCodes(segment[2:binary.BigEndian.Uint16(segment)]); err != nil {
		panic(err)
	}
	return d.codes
})

// lookUp returns the symbol at the top of a word, and the length of its code.
func (h *huffmanCode) lookUp(word uint64) (symbol, length int) {
	if entry := h.quick[word>>(64-quickBits)]; entry.length > 0 {
		return int(entry.symbol), int(entry.length)
	}
	for length = quickBits + 1; length <= maxCodeLength; length++ {
		if fromEnd := h.ends[length] - int(word>>(64-length)); fromEnd > 0 {
			return int(h.symbols[length][len(h.symbols[length])-fromEnd]), length
		}
	}
	return 0, length
}

type huffmanDecoder struct {
	*scan
	in          *bitReader
	codes       [2][16]*huffmanCode
	progressive bool
	emptyBlocks int // how many blocks, from this one on, have no new coefficient left
}

func (d *decoder) newHuffmanDecoder(s *scan, in *bitReader) (entropyCode, error) {
	h := &huffmanDecoder{scan: s, in: in, progressive: d.progressive}
	needed := [2]bool{dc: d.lossless || s.first == 0 && !s.refines, ac: !d.lossless && s.last > 0}
	for _, p := range s.parts {
		for class, slot := range p.tables {
			if !needed[class] {
				continue
			}
			if slot < 4 {
				h.codes[class][slot] = cmp.Or(d.codes[class][slot], standardCodes()[class][slot])
			}
			if h.codes[class][slot] == nil {
				return nil, damaged("Huffman table")
			}
		}
	}
	return h, nil
}

func (h *huffmanDecoder) restart() { h.emptyBlocks = 0 }

// next reads a symbol, and then a number of as many bits as the symbol's low half says.
// A number whose first bit is 0 is negative.
func (h *huffmanDecoder) next(code *huffmanCode) (high, number int) {
	word := h.in.peek()
	symbol, length := code.lookUp(word)
	size := symbol & 15
	h.in.position += length + size
	word <<= length & 63
	return symbol >> 4, int(word>>1>>(63-size)) - (1<<size-1)&int(^int64(word)>>63)
}

func (h *huffmanDecoder) difference(p *part) int {
	_, number := h.next(h.codes[dc][p.tables[dc]])
	return number
}

func (h *huffmanDecoder) refineDC() int { return h.in.take(1) }

// An AC symbol is a run of zeros and a coefficient. Without a coefficient, it is 16 zeros if the run is
// the longest, or else it ends the block, and in a progressive scan about 2^run blocks.
const longestRun = 15

func (h *huffmanDecoder) readAC(p *part, b *block) {
	if h.emptyBlocks > 0 {
		h.emptyBlocks--
		return
	}
	code := h.codes[ac][p.tables[ac]]
	for k := max(h.first, 1); k <= h.last; k++ {
		run, number := h.next(code)
		if k += run; number != 0 {
			*b.at(k) = int16(number << (h.shift & 15))
		} else if run != longestRun {
			if h.progressive {
				h.emptyBlocks = 1<<run + h.in.take(run) - 1
			}
			return
		}
	}
}

func (h *huffmanDecoder) refineAC(p *part, b *block) {
	code, k := h.codes[ac][p.tables[ac]], h.first
	for ; h.emptyBlocks == 0 && k <= h.last; k++ {
		run, sign := h.next(code)
		if sign == 0 && run != longestRun {
			h.emptyBlocks = 1<<run + h.in.take(run)
			break
		}
		if k = h.passZeros(b, k, run); sign != 0 {
			*b.at(k) = int16(sign << h.shift)
		}
	}
	if h.emptyBlocks > 0 {
		h.passZeros(b, k, coefficientCount)
		h.emptyBlocks--
	}
}

// passZeros goes from coefficient k past a run of zeros, and returns where the next zero is.
// Each coefficient on the way that is not zero has a bit in the data.
func (h *huffmanDecoder) passZeros(b *block, k, run int) int {
	for ; k <= h.last; k++ {
		if coefficient := b.at(k); *coefficient == 0 {
			if run--; run < 0 {
				break
			}
		} else if h.in.take(1) == 1 {
			h.enlarge(coefficient)
		}
	}
	return k
}
