package picture

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"image"
	"io"
	"slices"

	"github.com/jsummers/gobmp"
)

var bmpFormat = format{
	size: func(start []byte) (image.Point, error) {
		c, err := gobmp.DecodeConfig(bytes.NewReader(tidyBMP(start)))
		return image.Pt(c.Width, c.Height), err
	},
	decode: decodeBMP,
}

func decodeBMP(file []byte) (image.Image, metadata, error) {
	m, err := gobmp.Decode(mustNotEnd{bytes.NewReader(tidyBMP(file))})
	if m, ok := m.(*image.NRGBA); ok && isInvisible(m) { // many programs declare alpha and leave it zero
		setOpaque(m)
	}
	return m, metadata{}, err
}

// tidyBMP returns a file without the liberties that programs take and gobmp does not allow.
func tidyBMP(file []byte) []byte {
	const offsetAt, headerAt, widthAt, depthAt, compressionAt, coloursAt, masksAt = 10, 14, 18, 28, 30, 46, 54
	const plain, masked = 0, 3
	get := func(at int) int { return int(binary.LittleEndian.Uint32(file[at:])) }
	set := func(at, value int) { binary.LittleEndian.PutUint32(file[at:], uint32(value)) }
	if len(file) < masksAt || get(headerAt) < masksAt-headerAt {
		return file
	}
	depth := get(depthAt) & 0xffff
	if compression := get(compressionAt); compression == plain || compression == masked {
		file = slices.Concat(file, make([]byte, -((get(widthAt)*depth+7)/8)&3)) // the last row may lack its padding
	} else {
		file = slices.Clone(file)
	}
	if masks := file[masksAt:]; get(compressionAt) == masked {
		if depth == 24 && bytes.HasPrefix(masks, []byte(usualMasks[:12])) {
			set(compressionAt, plain)
		} else if depth == 32 && bytes.HasPrefix(masks, make([]byte, 12)) {
			copy(masks, usualMasks[:min(max(get(headerAt)-40, 12), 16)]) // a short header has no mask for alpha
		}
	}
	palette, colours := headerAt+get(headerAt), 0
	if depth <= 8 {
		colours = cmp.Or(get(coloursAt), 1<<depth)
	}
	end := palette + 4*colours
	if get(offsetAt) == 0 || get(offsetAt) == palette {
		set(offsetAt, end)
	}
	if depth <= 8 && colours < 1<<depth && end <= len(file) { // an index past the palette is black
		black := make([]byte, 4*(1<<depth-colours))
		set(coloursAt, 0)
		set(offsetAt, get(offsetAt)+len(black))
		file = slices.Insert(file, end, black...)
	}
	return file
}

const usualMasks = "\x00\x00\xff\x00\x00\xff\x00\x00\xff\x00\x00\x00\x00\x00\x00\xff" // of red, green, blue and alpha

// mustNotEnd makes the end of a file an error, which gobmp would take for the end of a run-length image.
type mustNotEnd struct{ *bytes.Reader }

func (r mustNotEnd) Read(p []byte) (int, error) {
	if r.Len() == 0 {
		return 0, io.ErrUnexpectedEOF
	}
	return r.Reader.Read(p)
}

func isInvisible(m *image.NRGBA) bool {
	for i := 3; i < len(m.Pix); i += 4 {
		if m.Pix[i] != 0 {
			return false
		}
	}
	return true
}

func setOpaque(m *image.NRGBA) {
	for i := 3; i < len(m.Pix); i += 4 {
		m.Pix[i] = 255
	}
}
