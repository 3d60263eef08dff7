package parquet

import (
	"errors"
	"hash/crc32"
	"io"
	"math/bits"

	"github.com/parquet-go/parquet-go/format"
)

// A column reads the values of one leaf in one row group, a page at a time.
type column struct {
	file        *File
	leaf        *node
	codec       format.CompressionCodec
	offset, end int64 // of the pages that are left
	unread      int64 // the entries in them
	dictionary  []any

	// Of the page under way.
	left                     int
	definitions, repetitions func() int
	values                   func() any

	// Of the next entry, if peeked is set.
	peeked                 bool
	definition, repetition int
}

func (f *File) openColumn(leaf *node, chunk *format.ColumnChunk) *column {
	if chunk.FilePath != "" || chunk.CryptoMetadata.Value != nil {
		fail("it is encrypted, or lies in another file")
	}
	meta := &chunk.MetaData
	start := meta.DataPageOffset
	if meta.DictionaryPageOffset > 0 {
		start = min(start, meta.DictionaryPageOffset)
	}
	need(meta.Type == leaf.Type.V, "a column is not of its schema's type")
	need(start >= 0 && meta.TotalCompressedSize >= 0 && meta.TotalCompressedSize <= f.size-start, "it points outside itself")
	return &column{file: f, leaf: leaf, codec: meta.Codec, offset: start, end: start + meta.TotalCompressedSize, unread: meta.NumValues}
}

// more reports whether there is another entry, and reads its levels.
func (c *column) more() bool {
	for !c.peeked && c.left == 0 && c.unread > 0 {
		c.nextPage()
	}
	if !c.peeked && c.left > 0 {
		c.peeked, c.left, c.definition, c.repetition = true, c.left-1, c.definitions(), c.repetitions()
		need(c.definition <= c.leaf.definition && c.repetition <= c.leaf.repetition, "a value is nested more deeply than its schema")
	}
	return c.peeked
}

func (c *column) nextPage() {
	header := c.pageHeader()
	stored, size := int64(header.CompressedPageSize), int(header.UncompressedPageSize)
	need(stored <= c.end-c.offset && size >= 0, "a page is cut off")
	if size > maxPage {
		fail("a page is over the limit of 1 GiB")
	}
	data := c.file.read(c.offset, stored)
	c.offset += stored
	need(header.CRC == 0 || uint32(header.CRC) == crc32.ChecksumIEEE(data), "a page does not match its checksum")

	switch header.Type {
	case format.DictionaryPage:
		page, count := cursor(c.file.codecs.unpack(c.codec, data, size)), int(header.DictionaryPageHeader.V.NumValues)
		need(count >= 0 && count <= min(max(size, 2), maxRowValues), "a dictionary has more values than bytes")
		c.dictionary = nil
		for next := c.leaf.plain(&page); len(c.dictionary) < count; {
			c.dictionary = append(c.dictionary, next())
		}
	case format.DataPage:
		h, page := header.DataPageHeader.V, cursor(c.file.codecs.unpack(c.codec, data, size))
		prefixed := func(highest int, encoding format.Encoding) []byte {
			if highest == 0 {
				return nil
			} else if encoding != format.RLE {
				fail("its levels have the encoding %v, which is not supported", encoding)
			}
			return page.prefixed()
		}
		repetitions := prefixed(c.leaf.repetition, h.RepetitionLevelEncoding)
		definitions := prefixed(c.leaf.definition, h.DefinitionLevelEncoding)
		c.start(h.NumValues, repetitions, definitions, h.Encoding, page)
	case format.DataPageV2:
		h, page := header.DataPageHeaderV2.V, cursor(data)
		repetitions := page.take(int(h.RepetitionLevelsByteLength))
		definitions := page.take(int(h.DefinitionLevelsByteLength))
		if (h.IsCompressed.V || !h.IsCompressed.Valid) && len(page) > 0 {
			page = c.file.codecs.unpack(c.codec, page, size-len(repetitions)-len(definitions))
		}
		c.start(h.NumValues, repetitions, definitions, h.Encoding, page)
	}
}

// pageHeader reads a header, whose length is known only afterwards.
func (c *column) pageHeader() format.PageHeader {
	for length := int64(1 << 10); ; length *= 16 {
		var header format.PageHeader
		n, err := decodeThrift(c.file.read(c.offset, min(length, c.end-c.offset)), &header)
		if err == nil {
			c.offset += int64(n)
			return header
		}
		short := errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF)
		need(short && length < min(c.end-c.offset, 16<<20), "the header of a page cannot be read")
	}
}

func (c *column) start(entries int32, repetitions, definitions cursor, encoding format.Encoding, values cursor) {
	need(entries >= 0 && int64(entries) <= c.unread, "a page has more values than its column")
	levels := func(data cursor, highest int) func() int {
		if highest == 0 {
			return func() int { return 0 }
		}
		return hybrid(data, bits.Len(uint(highest)))
	}
	c.left, c.unread = int(entries), c.unread-int64(entries)
	c.repetitions, c.definitions = levels(repetitions, c.leaf.repetition), levels(definitions, c.leaf.definition)
	c.values = func() any { // a page of nulls may have no data to start a decoder on
		c.values = c.decoder(encoding, values)
		return c.values()
	}
}
