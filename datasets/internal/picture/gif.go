package picture

import (
	"bytes"
	"compress/lzw"
	"encoding/binary"
	"errors"
	"image"
	"image/color"
	"io"
)

var gifFormat = format{
	size: func(start []byte) (image.Point, error) {
		g, err := parseGIF(start)
		return g.canvas.Size(), err
	},
	decode: decodeGIF,
}

// A gifFile is read up to the data of its first frame. Package image/gif refuses a frame that is larger
// than the screen, a pixel that is not in the palette, and a stray byte.
type gifFile struct {
	rest          []byte
	cutOff        bool
	canvas, frame image.Rectangle
	palette       []byte
	transparent   int // an index, or -1
	interlaced    bool
}

// take returns the next bytes, which are zeros past the end of the file.
func (g *gifFile) take(count int) (taken []byte) {
	if count > len(g.rest) {
		g.rest, g.cutOff = nil, true
		return make([]byte, count)
	}
	taken, g.rest = g.rest[:count], g.rest[count:]
	return taken
}

// takeBlocks joins blocks that each begin with their length, up to an empty one.
func (g *gifFile) takeBlocks() (joined []byte) {
	for length := g.take(1)[0]; length > 0; length = g.take(1)[0] {
		joined = append(joined, g.take(min(int(length), len(g.rest)))...)
	}
	return joined
}

func (g *gifFile) takePoint() image.Point {
	b := g.take(4)
	return image.Pt(int(binary.LittleEndian.Uint16(b)), int(binary.LittleEndian.Uint16(b[2:])))
}

func (g *gifFile) takePalette(flags byte) {
	if flags&0x80 != 0 {
		g.palette = g.take(6 << (flags & 7))
	}
}

func parseGIF(file []byte) (*gifFile, error) {
	const extension, graphicControl, frame, trailer = '!', 0xf9, ',', ';'
	g := &gifFile{rest: file[len("GIF89a"):], transparent: -1}
	screen := g.takePoint()
	g.takePalette(g.take(3)[0])
	for !g.cutOff {
		switch g.take(1)[0] {
		case extension:
			if kind, body := g.take(1)[0], g.takeBlocks(); kind == graphicControl && len(body) >= 4 && body[0]&1 != 0 {
				g.transparent = int(body[3])
			}
		case frame:
			corner, size, flags := g.takePoint(), g.takePoint(), g.take(1)[0]
			g.frame, g.interlaced = image.Rectangle{corner, corner.Add(size)}, flags&0x40 != 0
			g.canvas = image.Rect(0, 0, max(screen.X, g.frame.Max.X), max(screen.Y, g.frame.Max.Y))
			if g.takePalette(flags); !g.cutOff {
				return g, nil
			}
		case trailer:
			return g, errors.New("it holds no image")
		}
	}
	return g, io.ErrUnexpectedEOF
}

func decodeGIF(file []byte) (image.Image, metadata, error) {
	g, err := parseGIF(file)
	if err != nil {
		return nil, metadata{}, err
	}
	m := image.NewPaletted(g.canvas, make(color.Palette, 256))
	for i := range m.Palette {
		switch {
		case i == g.transparent:
			m.Palette[i] = color.Transparent
		case g.palette == nil:
			m.Palette[i] = color.Gray{uint8(i)}
		case 3*i < len(g.palette):
			m.Palette[i] = color.RGBA{g.palette[3*i], g.palette[3*i+1], g.palette[3*i+2], 255}
		default:
			m.Palette[i] = color.Black
		}
	}
	for i := range m.Pix { // around the frame
		m.Pix[i] = uint8(max(g.transparent, 0))
	}

	bits, data := g.take(1)[0], g.takeBlocks()
	if len(data) == 0 {
		return nil, metadata{}, io.ErrUnexpectedEOF
	}
	indices := lzw.NewReader(bytes.NewReader(data), lzw.LSB, int(bits))
	defer indices.Close()
	passes := []struct{ first, step int }{{0, 1}}
	if g.interlaced {
		passes = []struct{ first, step int }{{0, 8}, {4, 8}, {2, 4}, {1, 2}}
	}
	for _, pass := range passes {
		for y := g.frame.Min.Y + pass.first; y < g.frame.Max.Y; y += pass.step {
			if _, err := io.ReadFull(indices, m.Pix[m.PixOffset(g.frame.Min.X, y):][:g.frame.Dx()]); err != nil {
				return nil, metadata{}, err
			}
		}
	}
	return m, metadata{}, nil
}
