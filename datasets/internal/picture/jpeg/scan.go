package jpeg

import (
	"bytes"
	"image"
	"io"
	"slices"
)

// The two classes of coefficients, each with its tables: a block's mean, and the other 63.
const dc, ac = 0, 1

// A scan carries the coefficients from first to last, without their lowest shift bits.
// If it refines, it carries only the next bit of each.
type scan struct {
	parts       []*part
	first, last int
	shift       int
	refines     bool
	scratch     block // of a sequential frame, which keeps none
}

// A part is a component in a scan.
type part struct {
	*component
	tables   [2]byte // for DC and AC
	perMCU   image.Point
	previous int // DC coefficient
	context  int // in which arithmetic coding reads the next one
}

// An entropyCode turns the bits between two restarts into numbers.
type entropyCode interface {
	restart()
	difference(p *part) int // of a DC coefficient from the previous, or of a sample from its prediction
	refineDC() int
	readAC(p *part, b *block)
	refineAC(p *part, b *block)
}

func (d *decoder) parseScan(header []byte) (*scan, error) {
	if len(header) < 6 || len(header) != 4+2*int(header[0]) {
		return nil, damaged("scan header")
	}
	s, unused := &scan{last: coefficientCount - 1}, slices.Clone(d.components)
	for header = header[1:]; len(header) > 3; header = header[2:] {
		i := slices.IndexFunc(unused, func(c *component) bool { return c.id == header[0] })
		if i < 0 {
			return nil, damaged("scan header")
		}
		s.parts = append(s.parts, &part{component: unused[i], tables: [2]byte{header[1] >> 4, header[1] & 15}, perMCU: unused[i].sampling})
		unused = slices.Delete(unused, i, i+1) // ids may repeat
	}
	first, last, above, shift := int(header[0]), int(header[1]), int(header[2]>>4), int(header[2]&15)
	valid := true
	switch {
	case d.lossless:
		s.first, s.shift = first, shift // first is the predictor
		valid = first >= 1 && first <= 7 && shift < 8
	case d.progressive:
		s.first, s.last, s.shift, s.refines = first, last, shift, above != 0
		valid = first <= last && last < coefficientCount && shift <= 13 && (above == 0 || above == shift+1) &&
			(last == 0 || first > 0 && len(s.parts) == 1)
	}
	if !valid {
		return nil, damaged("scan header")
	}
	return s, nil
}

// prepare gives a component its memory and its quantizer, at its first scan.
func (d *decoder) prepare(c *component) error {
	if c.samples != nil {
		return nil
	}
	if c.steps = d.quantizers[c.table]; c.steps == nil && !d.lossless {
		return damaged("quantization table")
	}
	c.samples = bytes.Repeat([]byte{128}, c.stride*c.grid.Y*d.side()) // what a damaged scan leaves out is grey
	if d.progressive {
		c.blocks = make([]block, c.grid.X*c.grid.Y)
	}
	return nil
}

func (d *decoder) readScan(header []byte) error {
	s, err := d.parseScan(header)
	if err != nil {
		return err
	}
	for _, p := range s.parts {
		if err := d.prepare(p.component); err != nil {
			return err
		}
		if d.lossless {
			p.complete = 1<<coefficientCount - 1
		} else if s.shift == 0 {
			p.complete |= 2<<s.last - 1<<s.first
		}
	}
	mcus := d.mcus
	if only := s.parts[0]; len(s.parts) == 1 {
		mcus, only.perMCU = ceilDiv(only.size, image.Pt(d.side(), d.side())), image.Pt(1, 1)
	}
	in := new(bitReader)
	var code entropyCode
	if d.arithmetic {
		code = &arithmeticDecoder{scan: s, in: in, conditions: &d.conditions}
	} else if code, err = d.newHuffmanDecoder(s, in); err != nil {
		return err
	}

	total, interval := mcus.X*mcus.Y, d.interval
	if interval == 0 {
		interval = total
	}
	for start := 0; start < total; start += interval {
		if start == 0 || d.seekRestart(start/interval-1) {
			d.rest = in.load(d.rest)
		} else if !in.overrun() {
			in.load(nil)
		}
		code.restart()
		for _, p := range s.parts {
			p.previous, p.context = 0, 0
		}
		// Arithmetic coding leaves out the zeros at its end, so only a marker shows that none of it is missing.
		for i := start; i < min(start+interval, total) && (d.arithmetic || !in.overrun()); i++ {
			d.readMCU(s, code, image.Pt(i%mcus.X, i/mcus.X), start/mcus.X)
		}
		if (d.arithmetic || in.overrun()) && d.seekMarker() == 0 {
			return io.ErrUnexpectedEOF
		}
	}
	return nil
}

// seekRestart moves past the nth restart marker, and reports whether it is there. Markers count
// modulo 8: one that is a little ahead shows that some were lost, and is kept for its turn.
func (d *decoder) seekRestart(n int) bool {
	for {
		marker := d.seekMarker()
		ahead := (int(marker) - n) & 7
		if marker < firstRestart || marker > lastRestart || ahead == 1 || ahead == 2 {
			return false
		}
		if d.rest = d.rest[2:]; ahead < 6 {
			return true
		}
	}
}

// readMCU reads the blocks of one MCU. The last restart was in the row of MCUs topRow.
func (d *decoder) readMCU(s *scan, code entropyCode, mcu image.Point, topRow int) {
	for _, p := range s.parts {
		for y := mcu.Y * p.perMCU.Y; y < (mcu.Y+1)*p.perMCU.Y; y++ {
			for x := mcu.X * p.perMCU.X; x < (mcu.X+1)*p.perMCU.X; x++ {
				switch {
				case d.lossless:
					predicted := s.predict(p.component, x, y, y == topRow*p.perMCU.Y)
					p.samples[y*p.stride+x] = byte((predicted + code.difference(p)) << s.shift)
				case d.progressive:
					s.readBlock(code, p, &p.blocks[y*p.grid.X+x])
				default:
					s.scratch = block{}
					s.readBlock(code, p, &s.scratch)
					p.render(&s.scratch, x, y)
				}
			}
		}
	}
}

func (s *scan) readBlock(code entropyCode, p *part, b *block) {
	switch {
	case s.refines && s.first == 0:
		b[0] |= int16(code.refineDC() << s.shift)
	case s.refines:
		code.refineAC(p, b)
	default:
		if s.first == 0 {
			p.previous += code.difference(p)
			b[0] = int16(p.previous << s.shift)
		}
		if s.last > 0 {
			code.readAC(p, b)
		}
	}
}

// enlarge sets this scan's bit in the magnitude of a coefficient that is not zero.
func (s *scan) enlarge(coefficient *int16) {
	if *coefficient > 0 {
		*coefficient |= 1 << s.shift
	} else {
		*coefficient = -(-*coefficient | 1<<s.shift)
	}
}

// predict guesses a sample of a lossless scan from its neighbours.
func (s *scan) predict(c *component, x, y int, top bool) int {
	sample := func(x, y int) int { return int(c.samples[y*c.stride+x] >> s.shift) }
	switch {
	case top && x == 0:
		return 128 >> s.shift
	case top:
		return sample(x-1, y)
	case x == 0:
		return sample(x, y-1)
	}
	left, up, corner := sample(x-1, y), sample(x, y-1), sample(x-1, y-1)
	return [...]int{left, up, corner, left + up - corner, left + (up-corner)>>1, up + (left-corner)>>1, (left + up) >> 1}[s.first-1]
}
