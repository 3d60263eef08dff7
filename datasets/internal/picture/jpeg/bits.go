package jpeg

import (
	"bytes"
	"encoding/binary"
)

// A bitReader reads the coded data between two markers, and zeros after it.
type bitReader struct {
	data     []byte // ends in a word of zeros
	position int    // in bits
}

const wordSize = 8

// load takes the data up to the first marker of a file, and returns the file from there on.
// In the file, a zero follows each byte FF that is no marker.
func (r *bitReader) load(file []byte) (rest []byte) {
	r.data, r.position = r.data[:0], 0
	for {
		plain, after, found := bytes.Cut(file, []byte{0xff})
		r.data, rest = append(r.data, plain...), file[len(plain):]
		for len(after) > 0 && after[0] == 0xff { // padding
			after = after[1:]
		}
		if !found || len(after) == 0 || after[0] != 0 {
			r.data = append(r.data, make([]byte, wordSize)...)
			return rest
		}
		r.data, file = append(r.data, 0xff), after[1:]
	}
}

// overrun reports whether more bits were read than there are.
func (r *bitReader) overrun() bool { return r.position > 8*(len(r.data)-wordSize) }

// peek returns at least 57 bits, the next one highest.
func (r *bitReader) peek() uint64 {
	return binary.BigEndian.Uint64(r.data[min(r.position>>3, len(r.data)-wordSize):]) << (r.position & 7)
}

func (r *bitReader) take(count int) int {
	word := r.peek()
	r.position += count
	return int(word >> 1 >> (63 - count&63))
}
