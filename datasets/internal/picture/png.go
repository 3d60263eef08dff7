package picture

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"image"
	"image/png"
	"io"
	"slices"
	"strings"
)

const pngMagic = "\x89PNG\r\n\x1a\n"

// The fields of a PNG's header, and its types of colour.
const (
	pngDepth, pngColour, pngInterlace, pngHeaderSize = 8, 9, 12, 13
	pngGray, pngRGB, pngIndexed                      = 0, 2, 3
)

var pngFormat = format{
	size: func(start []byte) (image.Point, error) {
		p, err := parsePNG(start, true)
		return p.size(), err
	},
	decode: decodePNG,
}

// A pngFile is the chunks that bear on the image. The other frames of an animation do not.
type pngFile struct {
	header, palette, transparency, data []byte
	metadata
	inflated int // bytes of text
}

func (p *pngFile) size() image.Point {
	if p.header == nil {
		return image.Point{}
	}
	return image.Pt(int(binary.BigEndian.Uint32(p.header)), int(binary.BigEndian.Uint32(p.header[4:])))
}

// parsePNG reads chunks: a length, a name, a body and a checksum. Once the data has begun, which has
// a checksum of its own, a damaged chunk does no harm unless pixels turn out to be missing.
func parsePNG(file []byte, onlyHeader bool) (*pngFile, error) {
	p := new(pngFile)
	for rest := file[len(pngMagic):]; len(rest) >= 8 && string(rest[4:8]) != "IEND"; {
		name, end := string(rest[4:8]), 8+int64(binary.BigEndian.Uint32(rest))
		body, sum := rest[8:min(end, int64(len(rest)))], after(rest, end)
		if p.data == nil && name != "IDAT" {
			if len(sum) < 4 {
				break
			}
			if binary.BigEndian.Uint32(sum) != crc32.ChecksumIEEE(rest[4:end]) {
				return p, fmt.Errorf("its chunk %q is damaged", name)
			}
		}
		rest = after(sum, 4)
		switch name {
		case "IHDR":
			if p.header == nil && len(body) >= pngHeaderSize {
				if p.header = body[:pngHeaderSize]; onlyHeader {
					return p, nil
				}
			}
		case "PLTE":
			p.palette = body
		case "tRNS":
			p.transparency = body
		case "IDAT":
			p.data = append(p.data, body...)
		case "eXIf":
			p.exif = body
		case "tEXt", "zTXt", "iTXt":
			p.readText(name, body)
		case "CgBI":
			return p, errors.New("it is in the variant of PNG that only iOS reads; save it as an ordinary PNG")
		}
	}
	if p.header == nil || p.data == nil {
		return p, io.ErrUnexpectedEOF
	}
	return p, nil
}

// readText keeps XMP, and EXIF as ImageMagick writes it: three lines of heading, and then hexadecimal.
func (p *pngFile) readText(kind string, body []byte) {
	const xmpKey, exifKey, maxText = "XML:com.adobe.xmp", "Raw profile type exif", 1 << 20
	key, text, _ := bytes.Cut(body, []byte{0})
	if string(key) != xmpKey && string(key) != exifKey || len(text) < 2 {
		return
	}
	packed := kind == "zTXt" || kind == "iTXt" && text[0] == 1
	switch kind {
	case "zTXt":
		text = text[1:]
	case "iTXt":
		fields := bytes.SplitN(text[2:], []byte{0}, 3) // a language, a translated key, the text
		text = fields[len(fields)-1]
	}
	if packed {
		r, err := zlib.NewReader(bytes.NewReader(text))
		if err != nil {
			return
		}
		text, _ = io.ReadAll(io.LimitReader(r, int64(maxText-p.inflated))) // the orientation is near the start
		p.inflated += len(text)
	}
	if string(key) == xmpKey {
		p.xmp = text
	} else if lines := bytes.SplitN(text, []byte("\n"), 4); p.exif == nil && len(lines) == 4 {
		p.exif, _ = hex.AppendDecode(nil, bytes.ReplaceAll(lines[3], []byte("\n"), nil))
	}
}

func decodePNG(file []byte) (image.Image, metadata, error) {
	p, err := parsePNG(file, false)
	if err != nil {
		return nil, metadata{}, err
	}
	m, err := png.Decode(p.tidy())
	if err != nil && strings.HasSuffix(err.Error(), " pixel data") { // too much or not enough, which may be only its checksum
		if err = p.keepRows(); err == nil {
			m, err = png.Decode(p.tidy())
		}
	}
	return m, p.metadata, err
}

// tidy returns a file of the chunks that this type of colour has, in their order and no longer than they may be.
func (p *pngFile) tidy() io.Reader {
	parts := []io.Reader{bytes.NewReader([]byte(pngMagic))}
	add := func(name string, body []byte) {
		start := append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), name...)
		sum := crc32.Update(crc32.ChecksumIEEE(start[4:]), crc32.IEEETable, body)
		parts = append(parts, bytes.NewReader(start), bytes.NewReader(body), bytes.NewReader(binary.BigEndian.AppendUint32(nil, sum)))
	}
	add("IHDR", p.header)
	switch colour, alpha := p.header[pngColour], p.transparency; {
	case colour == pngIndexed && p.palette != nil:
		count := 1 << min(p.header[pngDepth], 8)
		add("PLTE", slices.Concat(p.palette, make([]byte, 3*count))[:3*count])
		add("tRNS", alpha[:min(len(alpha), count)])
	case colour == pngGray && len(alpha) >= 2:
		add("tRNS", alpha[:2])
	case colour == pngRGB && len(alpha) >= 6:
		add("tRNS", alpha[:6])
	}
	add("IDAT", p.data)
	add("IEND", nil)
	return io.MultiReader(parts...)
}

// keepRows packs the data again, with all the rows and nothing else.
func (p *pngFile) keepRows() error {
	passes := []struct{ x, y, across, down int }{{0, 0, 1, 1}}
	if p.header[pngInterlace] != 0 {
		passes = []struct{ x, y, across, down int }{{0, 0, 8, 8}, {4, 0, 8, 8}, {0, 4, 4, 8}, {2, 0, 4, 4}, {0, 2, 2, 4}, {1, 0, 2, 2}, {0, 1, 1, 2}}
	}
	channels := [...]int{1, 0, 3, 1, 2, 0, 4}[p.header[pngColour]]
	size, length := p.size(), 0
	for _, pass := range passes {
		if width := (size.X - pass.x + pass.across - 1) / pass.across; width > 0 {
			length += (1 + (width*channels*int(p.header[pngDepth])+7)/8) * ((size.Y - pass.y + pass.down - 1) / pass.down)
		}
	}
	rows, err := zlib.NewReader(bytes.NewReader(p.data))
	if err != nil {
		return err
	}
	var data bytes.Buffer
	w, _ := zlib.NewWriterLevel(&data, zlib.BestSpeed) // which is a valid level
	_, err = io.CopyN(w, rows, int64(length))
	err = errors.Join(err, w.Close())
	p.data = data.Bytes()
	return err
}
