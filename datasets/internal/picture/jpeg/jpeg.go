// Package jpeg decodes JPEG files (ITU-T T.81) into the bytes that Pillow gets from libjpeg-turbo, on which
// pretrained models have learnt. Go's image/jpeg rounds differently, and refuses many files that cameras write.
//
// A file is a list of segments. Some set tables, one describes the frame, and each of the scans that follow
// carries some bits of some coefficients of some components:
//
//	scan → Huffman or arithmetic code → coefficients → inverse DCT → samples → upsampling → colours
//
// Damage inside a scan spoils the picture as it does in libjpeg, and is no error. A file that is cut off is one.
package jpeg

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"io"
)

// The markers that start segments.
const (
	firstFrame       = 0xc0 // the low bits of a frame's marker say how it is coded
	huffmanTables    = 0xc4
	conditioning     = 0xcc
	lastFrame        = 0xcf
	firstRestart     = 0xd0
	lastRestart      = 0xd7
	startOfImage     = 0xd8
	endOfImage       = 0xd9
	startOfScan      = 0xda
	quantization     = 0xdb
	restartInterval  = 0xdd
	jfifSegment      = 0xe0
	metadataSegment  = 0xe1
	adobeSegment     = 0xee
	maxScans         = 100 // each may visit every block, however short it is
	blockSide        = 8
	coefficientCount = blockSide * blockSide
)

func damaged(what string) error { return errors.New("its " + what + " is damaged") }

// A block is the coefficients of 8×8 samples, row by row.
type block [coefficientCount]int16

// A component is one plane of the image, such as its luma.
type component struct {
	id       byte
	sampling image.Point // how many of its blocks are in an MCU, the unit of a scan of several components
	size     image.Point // in samples
	grid     image.Point // in blocks, with those that fill up the last MCUs
	table    byte        // which quantizer it takes
	steps    *quantizer  // that table as it was at the first scan
	complete uint64      // a bit for each coefficient that has come in full
	blocks   []block     // of a progressive frame
	samples  []byte
	stride   int
}

// A quantizer is the step of each coefficient of a block.
type quantizer [coefficientCount]int32

type decoder struct {
	rest []byte

	// The frame.
	size, mcus, maxSampling           image.Point
	components                        []*component
	progressive, lossless, arithmetic bool

	// What the segments so far have set.
	quantizers [4]*quantizer
	codes      [2][4]*huffmanCode // for DC and AC
	conditions [2][16]byte        // likewise, of arithmetic coding
	interval   int                // MCUs between restarts, or 0
	jfif       bool
	adobe      []byte
	metadata   [][]byte
}

// Size returns the width and height of an image, for which the start of its file is enough.
func Size(file []byte) (image.Point, error) {
	d := newDecoder(file)
	for d.components == nil {
		if _, err := d.readSegment(); err != nil {
			return image.Point{}, err
		}
	}
	return d.size, nil
}

// Decode returns the first image of a file, and its APP1 segments, which hold EXIF and XMP.
// It allocates what [Size] says. The error for a file that is cut off is [io.ErrUnexpectedEOF].
func Decode(file []byte) (m *image.RGBA, metadata [][]byte, err error) {
	d := newDecoder(file)
	for scans := 0; !d.complete(); {
		marker, err := d.readSegment()
		if err != nil {
			return nil, nil, err
		}
		if marker == endOfImage {
			break
		}
		if marker == startOfScan {
			if scans++; scans > maxScans {
				return nil, nil, fmt.Errorf("it has more than %d scans", maxScans)
			}
		}
	}
	for _, c := range d.components {
		if c.samples == nil {
			return nil, nil, io.ErrUnexpectedEOF
		}
		for i := range c.blocks {
			c.render(&c.blocks[i], i%c.grid.X, i/c.grid.X)
		}
	}
	return d.colours(), d.metadata, nil
}

func newDecoder(file []byte) *decoder {
	d := &decoder{rest: file}
	for i := range d.conditions[dc] {
		d.conditions[dc][i], d.conditions[ac][i] = 0x10, 5
	}
	return d
}

// complete reports whether no scan could add to the image, so that the rest of the file does not matter.
func (d *decoder) complete() bool {
	for _, c := range d.components {
		if ^c.complete != 0 {
			return false
		}
	}
	return d.components != nil
}

// seekMarker skips to the next marker and returns it, or 0 at the end of the file.
func (d *decoder) seekMarker() byte {
	for {
		at := bytes.IndexByte(d.rest, 0xff)
		if at < 0 || at == len(d.rest)-1 {
			d.rest = nil
			return 0
		}
		if marker := d.rest[at+1]; marker >= firstFrame && marker != 0xff {
			d.rest = d.rest[at:]
			return marker
		}
		d.rest = d.rest[at+1:]
	}
}

// readSegment obeys the next segment, and returns its marker.
func (d *decoder) readSegment() (marker byte, err error) {
	marker = d.seekMarker()
	if marker >= firstRestart && marker <= endOfImage { // these stand alone
		d.rest = d.rest[2:]
		if marker == endOfImage && d.components == nil {
			return 0, errors.New("it holds no image")
		}
		return marker, nil
	}
	if len(d.rest) < 4 {
		return 0, io.ErrUnexpectedEOF
	}
	end := 2 + max(int(binary.BigEndian.Uint16(d.rest[2:])), 2)
	if end > len(d.rest) {
		return 0, io.ErrUnexpectedEOF
	}
	body := d.rest[4:end]
	d.rest = d.rest[end:]

	switch {
	case marker == huffmanTables:
		err = d.setCodes(body)
	case marker == conditioning:
		for ; len(body) >= 2; body = body[2:] {
			d.conditions[body[0]>>4&1][body[0]&15] = body[1]
		}
	case marker <= lastFrame:
		err = d.setFrame(marker, body)
	case marker == quantization:
		err = d.setQuantizers(body)
	case marker == restartInterval && len(body) == 2:
		d.interval = int(binary.BigEndian.Uint16(body))
	case marker == startOfScan:
		err = d.readScan(body)
	case marker == jfifSegment && len(body) >= 14 && string(body[:5]) == "JFIF\x00":
		d.jfif = true
	case marker == adobeSegment && len(body) >= 12 && string(body[:5]) == "Adobe":
		d.adobe = body
	case marker == metadataSegment:
		d.metadata = append(d.metadata, body)
	}
	return marker, err
}

func (d *decoder) setFrame(marker byte, body []byte) error {
	const differential, arithmetic = 4, 8
	d.progressive, d.lossless, d.arithmetic = marker&3 == 2, marker&3 == 3, marker&arithmetic != 0
	switch {
	case d.components != nil || len(body) < 6 || len(body) != 6+3*int(body[5]):
		return damaged("frame header")
	case marker&differential != 0 || d.lossless && d.arithmetic:
		return fmt.Errorf("the JPEG process SOF%d is not supported; save it as an ordinary JPEG or PNG", marker&15)
	case body[0] != 8:
		return fmt.Errorf("it has %d bits a sample, and only JPEG of 8 is supported; save it as PNG", body[0])
	case body[5] != 1 && body[5] != 3 && body[5] != 4:
		return fmt.Errorf("it has %d components, which is neither grey, colour nor CMYK", body[5])
	}
	d.size = image.Pt(int(binary.BigEndian.Uint16(body[3:])), int(binary.BigEndian.Uint16(body[1:])))
	for spec := body[6:]; len(spec) > 0; spec = spec[3:] {
		c := &component{id: spec[0], sampling: image.Pt(int(spec[1]>>4), int(spec[1]&15)), table: spec[2]}
		if !c.sampling.In(image.Rect(1, 1, 5, 5)) || c.table > 3 {
			return damaged("frame header")
		}
		d.components = append(d.components, c)
		d.maxSampling = image.Pt(max(d.maxSampling.X, c.sampling.X), max(d.maxSampling.Y, c.sampling.Y))
	}
	d.mcus = ceilDiv(d.size, d.maxSampling.Mul(d.side()))
	for _, c := range d.components {
		if d.maxSampling.X%c.sampling.X != 0 || d.maxSampling.Y%c.sampling.Y != 0 {
			return errors.New("its sampling factors do not divide each other, which is not supported")
		}
		c.size = ceilDiv(d.size, ceilDiv(d.maxSampling, c.sampling))
		c.grid = image.Pt(d.mcus.X*c.sampling.X, d.mcus.Y*c.sampling.Y)
		c.stride = c.grid.X * d.side()
	}
	return nil
}

// side returns the width and height of a block. A lossless frame codes its samples one by one.
func (d *decoder) side() int {
	if d.lossless {
		return 1
	}
	return blockSide
}

func ceilDiv(a, b image.Point) image.Point { return image.Pt((a.X+b.X-1)/b.X, (a.Y+b.Y-1)/b.Y) }

func (d *decoder) setQuantizers(body []byte) error {
	for len(body) > 0 {
		width, slot := 1+min(int(body[0]>>4), 1), body[0]&15
		if body = body[1:]; slot > 3 || len(body) < coefficientCount*width {
			return damaged("quantization table")
		}
		q := new(quantizer)
		for _, place := range zigzag {
			for _, b := range body[:width] {
				q[place] = q[place]<<8 | int32(b)
			}
			body = body[width:]
		}
		d.quantizers[slot] = q
	}
	return nil
}

// zigzag has the place in a block of each coefficient, in the order of the file.
var zigzag = [coefficientCount]uint8{
	0, 1, 8, 16, 9, 2, 3, 10, 17, 24, 32, 25, 18, 11, 4, 5,
	12, 19, 26, 33, 40, 48, 41, 34, 27, 20, 13, 6, 7, 14, 21, 28,
	35, 42, 49, 56, 57, 50, 43, 36, 29, 22, 15, 23, 30, 37, 44, 51,
	58, 59, 52, 45, 38, 31, 39, 46, 53, 60, 61, 54, 47, 55, 62, 63,
}

// at returns coefficient k in the order of the file. A damaged scan may run past the last.
func (b *block) at(k int) *int16 { return &b[zigzag[min(k, coefficientCount-1)]] }
