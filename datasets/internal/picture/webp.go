package picture

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"image"
	"image/draw"
	"io"
	"slices"

	"golang.org/x/image/webp"
)

var webpFormat = format{webpSize, decodeWebP}

func webpSize(start []byte) (image.Point, error) {
	if len(start) >= 30 && string(start[12:16]) == "VP8X" {
		return point24(start[24:]).Add(image.Pt(1, 1)), nil
	}
	c, err := webp.DecodeConfig(bytes.NewReader(start))
	if err != nil && len(start) < 30 {
		err = io.ErrUnexpectedEOF
	}
	return image.Pt(c.Width, c.Height), err
}

const webpAnimated, webpHasAlpha = 0x02, 0x10 // flags of the extended header

// A webpFile is the chunks of a still image, or of the first frame of an animation, which package webp does not read.
type webpFile struct {
	flags         byte
	frame         image.Rectangle
	alpha, pixels []byte // whole chunks
	metadata
}

func point24(b []byte) image.Point {
	return image.Pt(int(b[0])|int(b[1])<<8|int(b[2])<<16, int(b[3])|int(b[4])<<8|int(b[5])<<16)
}

// readChunks reads chunks: a name, a length, and a body that is padded to an even length.
func (w *webpFile) readChunks(rest []byte, inFrame bool) error {
	for len(rest) >= 8 {
		name, end := string(rest[:4]), 8+int64(binary.LittleEndian.Uint32(rest[4:]))
		if end > int64(len(rest)) {
			return io.ErrUnexpectedEOF
		}
		whole, body := rest[:end], rest[8:end]
		switch rest = after(rest, end+end&1); {
		case name == "EXIF":
			w.exif = body
		case name == "XMP ":
			w.xmp = body
		case w.pixels != nil:
		case name == "VP8X" && len(body) >= 10:
			w.flags = body[0]
		case name == "ANMF" && len(body) >= 16 && !inFrame:
			corner := point24(body).Mul(2)
			w.frame = image.Rectangle{corner, corner.Add(point24(body[6:])).Add(image.Pt(1, 1))}
			if err := w.readChunks(body[16:], true); err != nil {
				return err
			}
		case name == "ALPH":
			w.alpha = whole
		case name == "VP8 ", name == "VP8L":
			w.pixels = whole
		}
	}
	return nil
}

// still returns a file of the frame alone.
func (w *webpFile) still() []byte {
	header := []byte("VP8X\x0a\x00\x00\x00\x00\x00\x00\x00")
	for _, last := range []int{w.frame.Dx() - 1, w.frame.Dy() - 1} {
		header = append(header, byte(last), byte(last>>8), byte(last>>16))
	}
	if w.alpha != nil {
		header[8] = webpHasAlpha
	}
	file := slices.Concat([]byte("RIFF....WEBP"), header, w.alpha, make([]byte, len(w.alpha)&1), w.pixels, make([]byte, len(w.pixels)&1))
	binary.LittleEndian.PutUint32(file[4:], uint32(len(file)-8))
	return file
}

func decodeWebP(file []byte) (image.Image, metadata, error) {
	size, err := webpSize(file)
	end := 8 + int64(binary.LittleEndian.Uint32(file[4:]))
	if err != nil || end > int64(len(file)) {
		return nil, metadata{}, cmp.Or(err, io.ErrUnexpectedEOF)
	}
	canvas := image.Rectangle{Max: size}
	w := &webpFile{frame: canvas}
	if err := w.readChunks(after(file[:end], 12), false); err != nil {
		return nil, metadata{}, err
	}
	if len(w.pixels) < 13 || !w.frame.In(canvas) {
		return nil, metadata{}, errors.New("its first frame is missing or lies outside the image")
	}
	if w.flags&webpHasAlpha == 0 {
		w.alpha = nil
	}
	decoded, err := webp.Decode(bytes.NewReader(w.still()))
	if err != nil {
		return nil, metadata{}, err
	}

	var m *image.NRGBA
	hasAlpha := w.flags&webpHasAlpha != 0
	switch frame := decoded.(type) {
	case *image.YCbCr:
		m = fromVP8(frame, nil)
	case *image.NYCbCrA:
		m = fromVP8(&frame.YCbCr, frame.A)
	default:
		if m = frame.(*image.NRGBA); w.flags&webpAnimated == 0 {
			hasAlpha = w.pixels[12]&0x10 != 0 // a lossless image has a flag of its own
		}
	}
	if w.frame != canvas {
		frame := m
		m = image.NewNRGBA(canvas)
		draw.Draw((*image.RGBA)(m), w.frame, (*image.RGBA)(frame), image.Point{}, draw.Src) // which copies the bytes as they are
	}
	if !hasAlpha {
		setOpaque(m)
	}
	return m, w.metadata, nil
}

// fromVP8 returns a lossy frame in libwebp's colours. Luma runs from 16 to 235, as in video, and chroma has
// half the resolution: along each axis, a pixel takes 3/4 of its own sample and 1/4 of the next nearest.
func fromVP8(frame *image.YCbCr, alpha []byte) *image.NRGBA {
	m, size := image.NewNRGBA(frame.Rect), frame.Rect.Size()
	nearest := func(at, length int) (own, other int) { return at / 2, min(max(at/2+at&1*2-1, 0), (length-1)/2) }
	level := func(sum int) uint8 { return uint8(min(max(sum>>6, 0), 255)) }
	for y := range size.Y {
		near, far := nearest(y, size.Y)
		near, far = near*frame.CStride, far*frame.CStride
		for x, luma := range frame.Y[y*frame.YStride:][:size.X] {
			own, other := nearest(x, size.X)
			chroma := func(plane []uint8) int {
				return (9*int(plane[near+own]) + 3*(int(plane[near+other])+int(plane[far+own])) + int(plane[far+other]) + 8) >> 4
			}
			grey, cb, cr := 19077*int(luma)>>8, chroma(frame.Cb), chroma(frame.Cr)
			p := m.Pix[y*m.Stride+4*x:][:4]
			p[0] = level(grey + 26149*cr>>8 - 14234)
			p[1] = level(grey - 6419*cb>>8 - 13320*cr>>8 + 8708)
			p[2] = level(grey + 33050*cb>>8 - 17685)
			if p[3] = 255; alpha != nil {
				p[3] = alpha[y*size.X+x]
			}
		}
	}
	return m
}
