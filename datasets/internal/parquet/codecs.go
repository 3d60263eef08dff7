package parquet

import (
	"bytes"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go/format"
	"github.com/pierrec/lz4/v4"
)

// codecs holds the decompressors that are slow to make.
type codecs struct {
	gzip gzip.Reader
	zstd *zstd.Decoder
}

// unpack returns the size bytes of a page. It allocates no more than data can really unpack to.
func (c *codecs) unpack(codec format.CompressionCodec, data []byte, size int) (page []byte) {
	const damaged = "a page cannot be unpacked"
	need(size >= 0, damaged)
	var err error
	switch codec {
	case format.Uncompressed:
		page = data
	case format.Snappy:
		n, _ := s2.DecodedLen(data)
		need(n == size && size <= 32*len(data), damaged)
		page, err = s2.Decode(nil, data)
	case format.Lz4Raw:
		need(size <= 256*len(data), damaged)
		page = make([]byte, size)
		var n int
		n, err = lz4.UncompressBlock(data, page)
		page = page[:max(n, 0)]
	case format.Gzip:
		if err = c.gzip.Reset(bytes.NewReader(data)); err == nil {
			page, err = readUpTo(&c.gzip, size, len(data))
		}
	case format.Zstd:
		if c.zstd == nil { // without concurrency it starts no goroutine, and needs no closing
			c.zstd, _ = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128<<20))
		}
		if err = c.zstd.Reset(bytes.NewReader(data)); err == nil {
			page, err = readUpTo(c.zstd, size, len(data))
		}
	default:
		fail("it is compressed by %v; write it with snappy, zstd, gzip or lz4", codec)
	}
	need(err == nil && len(page) == size, damaged)
	return page
}

// readUpTo reads a byte more than size, if there is one, and so also comes to a checksum.
func readUpTo(r io.Reader, size, packed int) ([]byte, error) {
	page := bytes.NewBuffer(make([]byte, 0, min(size, 32*packed)+bytes.MinRead))
	_, err := page.ReadFrom(io.LimitReader(r, int64(size)+1))
	return page.Bytes(), err
}
