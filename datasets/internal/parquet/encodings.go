package parquet

import (
	"encoding/binary"
	"slices"

	"github.com/parquet-go/parquet-go/format"
)

// The decoders give one value a call, so a count that a file claims takes no memory.

// A cursor is the bytes of a page that are left.
type cursor []byte

func (c *cursor) take(n int) []byte {
	need(n >= 0 && n <= len(*c), "a page ends before its values do")
	taken := (*c)[:n:n]
	*c = (*c)[n:]
	return taken
}

// prefixed takes bytes that follow their length.
func (c *cursor) prefixed() []byte { return c.take(int(int32(binary.LittleEndian.Uint32(c.take(4))))) }

func (c *cursor) uvarint() uint64 {
	x, n := binary.Uvarint(*c)
	need(n > 0, "a page ends before its values do")
	c.take(n)
	return x
}

func (c *cursor) varint() int64 {
	x := c.uvarint()
	return int64(x>>1) ^ -int64(x&1)
}

// unpack returns number i of those that data holds in so many bits each, lowest first.
func unpack(data []byte, width, i int) (x uint64) {
	need((i+1)*width <= 8*len(data), "a page ends before its values do")
	for got, at := 0, i*width; got < width; {
		x |= uint64(data[at/8]>>(at%8)) << got
		got, at = got+8-at%8, at+8-at%8
	}
	return x & (1<<width - 1)
}

func (c *column) decoder(encoding format.Encoding, data cursor) func() any {
	switch leaf, kind := c.leaf, c.leaf.Type.V; {
	case encoding == format.Plain:
		return leaf.plain(&data)
	case encoding == format.PlainDictionary || encoding == format.RLEDictionary: //nolint:staticcheck // older files have the first
		width := int(data.take(1)[0])
		indices := hybrid(data, width)
		return func() any {
			i := indices()
			need(i >= 0 && i < len(c.dictionary), "a value is not in its dictionary")
			return c.dictionary[i]
		}
	case encoding == format.RLE && kind == format.Boolean:
		next := hybrid(data.prefixed(), 1)
		return func() any { return next() != 0 }
	case encoding == format.DeltaBinaryPacked && (kind == format.Int32 || kind == format.Int64):
		next, convert := newDeltas(data), leaf.fromInteger()
		return func() any { return convert(next.next()) }
	case encoding == format.DeltaLengthByteArray && kind == format.ByteArray:
		next, convert := deltaLengths(data), leaf.fromBytes()
		return func() any { return convert(next()) }
	case encoding == format.DeltaByteArray && (kind == format.ByteArray || kind == format.FixedLenByteArray):
		next, convert := deltaPrefixes(data), leaf.fromBytes()
		return func() any { return convert(next()) }
	case encoding == format.ByteStreamSplit && leaf.width() > 0 && len(data)%leaf.width() == 0:
		joined, width := make(cursor, len(data)), leaf.width()
		for i := range joined {
			joined[i] = data[i%width*(len(data)/width)+i/width]
		}
		return leaf.plain(&joined)
	}
	fail("it has %v in the encoding %v, which is not supported", c.leaf.Type.V, encoding)
	return nil
}

// plain decodes values that lie side by side.
func (n *node) plain(data *cursor) func() any {
	if n.Type.V == format.Boolean {
		i := -1
		return func() any { i++; return unpack(*data, 1, i) != 0 }
	}
	convert, width := n.fromBytes(), n.width()
	if n.Type.V == format.ByteArray {
		return func() any { return convert(data.prefixed()) }
	}
	return func() any { return convert(data.take(width)) }
}

// hybrid decodes runs, each of which repeats one number or packs a multiple of eight.
func hybrid(data cursor, width int) func() int {
	need(width <= 32, "a page has numbers of over 32 bits")
	var run []byte
	var i, length, step int
	return func() int {
		for length == 0 {
			header := data.uvarint()
			need(header < 1<<32, "a run is too long")
			if i, length, step = 0, int(header>>1), int(header&1); step == 0 {
				run = data.take((width + 7) / 8)
			} else {
				run, length = data.take(min(length*width, len(data))), 8*length // some writers do not pad the last
			}
		}
		x := unpack(run, width, i)
		i, length = i+step, length-1
		return int(x)
	}
}

// deltas decodes integers from their differences. Those come in blocks, which share their least, of miniblocks, which share a width.
type deltas struct {
	data             cursor
	miniblocks, size int // in a block, and of a miniblock
	left             int
	started          bool
	last, least      int64
	widths, packed   []byte // of the miniblocks to come, and of this one
	width, i         int
}

func newDeltas(data cursor) *deltas {
	block, miniblocks, count, first := data.uvarint(), data.uvarint(), data.uvarint(), data.varint()
	need(miniblocks > 0 && block >= miniblocks && block <= 1<<24 && block%(8*miniblocks) == 0 && count < 1<<31, "a page of differences has a wrong header")
	size := int(block / miniblocks)
	return &deltas{data: data, miniblocks: int(miniblocks), size: size, left: int(count), last: first, i: size}
}

func (d *deltas) next() int64 {
	need(d.left > 0, "a page ends before its values do")
	if d.left--; !d.started {
		d.started = true
		return d.last
	}
	if d.i == d.size {
		d.nextMiniblock()
	}
	d.last, d.i = d.last+d.least+int64(unpack(d.packed, d.width, d.i)), d.i+1
	return d.last
}

func (d *deltas) nextMiniblock() {
	if len(d.widths) == 0 {
		d.least = d.data.varint()
		d.widths = d.data.take(d.miniblocks)
	}
	d.width, d.widths, d.i = int(d.widths[0]), d.widths[1:], 0
	need(d.width <= 64, "a page has numbers of over 64 bits")
	d.packed = d.data.take(min(d.size/8*d.width, len(d.data)))
}

// after returns what follows all the numbers of d, which has given none.
func (d deltas) after() cursor {
	for left := d.left - 1; left > 0; left -= d.size {
		d.nextMiniblock()
	}
	return d.data
}

// deltaLengths decodes strings that follow all their lengths.
func deltaLengths(data cursor) func() []byte {
	lengths := newDeltas(data)
	data = lengths.after()
	return func() []byte { return data.take(int(int32(lengths.next()))) }
}

// deltaPrefixes decodes strings that each share a prefix with the one before.
func deltaPrefixes(data cursor) func() []byte {
	prefixes := newDeltas(data)
	suffixes, last := deltaLengths(prefixes.after()), cursor(nil)
	return func() []byte {
		last = slices.Concat(last.take(int(int32(prefixes.next()))), suffixes())
		return last
	}
}
