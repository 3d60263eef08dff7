package mp3

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
)

const lines = 576 // of frequency in a granule, which gives as many samples

// A bitReader gives zeros after its end.
type bitReader struct {
	data []byte
	at   int
}

func (r *bitReader) bits(n int) (value int) {
	for range n {
		if value <<= 1; r.at>>3 < len(r.data) {
			value |= int(r.data[r.at>>3]>>(7-r.at&7)) & 1
		}
		r.at++
	}
	return value
}

func (r *bitReader) flag() bool { return r.bits(1) == 1 }

// A tree has the two children of each node: the index of another node, or the complement of a value.
type tree [][2]int16

// trees has the Huffman tables by their numbers. Those of zeros are nil.
var trees = sync.OnceValue(func() (all [33]tree) {
	for number, text := range codes {
		var t tree
		var grow func(depth int64) int16
		words := strings.Fields(text)
		grow = func(depth int64) int16 {
			if length, _ := strconv.ParseInt(words[0][:1], 36, 0); length == depth {
				value, _ := strconv.ParseInt(words[0][1:], 16, 16)
				words = words[1:]
				return ^int16(value)
			}
			node := len(t)
			t = append(t, [2]int16{})
			children := [2]int16{grow(depth + 1), grow(depth + 1)}
			t[node] = children
			return int16(node)
		}
		grow(0)
		all[number] = t
	}
	for number := 16; number < 32; number++ {
		all[number] = all[number&^7]
	}
	return all
})

func (r *bitReader) code(t tree) int {
	if t == nil {
		return 0
	}
	node := t[0][r.bits(1)]
	for node >= 0 {
		node = t[node][r.bits(1)]
	}
	return int(^node)
}

const shortBlock = 2 // the other types are long: the usual one, and those before and after short ones

// A granule is the side information of one channel, for 576 samples.
type granule struct {
	bits, pairs, gain, compression int
	blockType                      int
	mixed                          bool // whether the lowest two subbands are usual long blocks
	tables, windowGains            [3]int
	regions                        [2]int // the lines at which the second and third tables take over
	emphasised, coarse, plainQuads bool
	kept                           int // four bits: the partitions whose scale factors are the last granule's
}

// sideInformation returns how many bytes before the frame its main data begins, and its granules by time and channel.
func (f frame) sideInformation() (back int, granules [2][2]granule) {
	r, e, compressionBits := bitReader{data: f.data[f.sideStart:]}, edgesAt[f.rate], 9
	if f.lowRate {
		back = r.bits(8)
		r.bits(f.channels)
	} else {
		back, compressionBits = r.bits(9), 4
		r.bits(7 - 2*f.channels)
		for channel := range f.channels {
			granules[1][channel].kept = r.bits(4)
		}
	}
	for i := range f.granules() * f.channels {
		g := &granules[i/f.channels][i%f.channels]
		g.bits, g.pairs, g.gain, g.compression = r.bits(12), min(r.bits(9), lines/2), r.bits(8), r.bits(compressionBits)
		if r.flag() {
			g.blockType, g.mixed = r.bits(2), r.flag()
			g.tables, g.windowGains = [3]int{r.bits(5), r.bits(5)}, [3]int{r.bits(3), r.bits(3), r.bits(3)}
			if g.regions = [2]int{e.long[8], lines}; g.blockType == shortBlock {
				g.regions[0], g.kept = 3*e.short[3], 0
			}
		} else {
			g.tables = [3]int{r.bits(5), r.bits(5), r.bits(5)}
			first := r.bits(4) + 1
			g.regions = [2]int{e.long[first], e.long[min(first+r.bits(3)+1, 22)]}
		}
		g.emphasised, g.coarse, g.plainQuads = !f.lowRate && r.flag(), r.flag(), r.flag()
	}
	return back, granules
}

// A band is lines that share a scale factor.
type band struct {
	start, end int
	window     int // of three short ones, or long
}

const long = 3

// A spectrum is what a granule holds. Short blocks lie band by band, and within that window by window.
type spectrum struct {
	granule
	bands    []band
	factors  [39]int
	greatest [39]bool // whether a factor is the greatest that its bits can be
	values   [lines]float64
}

func (s *spectrum) layOut(f frame) {
	e, shortFrom := edgesAt[f.rate], lines
	if s.blockType == shortBlock {
		if shortFrom = 0; s.mixed {
			shortFrom = 3 * e.short[3]
		}
	}
	s.bands = s.bands[:0]
	for i := 0; e.long[i] < shortFrom; i++ {
		s.bands = append(s.bands, band{e.long[i], e.long[i+1], long})
	}
	for i, edge := range e.short[:13] {
		for window, width := 0, e.short[i+1]-edge; window < 3 && 3*edge >= shortFrom; window++ {
			s.bands = append(s.bands, band{3*edge + window*width, 3*edge + (window+1)*width, window})
		}
	}
}

// read takes the scale factors and the values from the main data.
func (s *spectrum) read(r *bitReader, f frame, channel int) {
	end := r.at + s.bits
	s.layOut(f)
	s.readFactors(r, f, channel)
	s.readValues(r, end)
	r.at = end
	for i, b := range s.bands {
		quarters, factor := s.gain-210, s.factors[i]
		if b.window != long {
			quarters -= 8 * s.windowGains[b.window]
		} else if s.emphasised {
			factor += emphasis[i]
		}
		if s.coarse {
			factor *= 2
		}
		scale := math.Exp2(float64(quarters-2*factor) / 4)
		for j := b.start; j < b.end; j++ {
			s.values[j] *= scale
		}
	}
}

func (s *spectrum) readFactors(r *bitReader, f frame, channel int) {
	var sizes [4]int
	row, kind, isPositions := 0, 0, f.intensity && channel == 1
	switch c, half := s.compression, s.compression/2; {
	case !f.lowRate:
		sizes = [4]int{factorBits[c][0], factorBits[c][0], factorBits[c][1], factorBits[c][1]}
	case isPositions && half < 180:
		row, sizes = 4, [4]int{half / 36, half / 6 % 6, half % 6}
	case isPositions && half < 244:
		row, sizes = 5, [4]int{(half - 180) / 16, (half - 180) / 4 % 4, (half - 180) % 4}
	case isPositions:
		row, sizes = 6, [4]int{(half - 244) / 3, (half - 244) % 3}
	case c < 400:
		row, sizes = 1, [4]int{c / 80, c / 16 % 5, c / 4 % 4, c % 4}
	case c < 500:
		row, sizes = 2, [4]int{(c - 400) / 20, (c - 400) / 4 % 5, c % 4}
	default:
		row, sizes, s.emphasised = 3, [4]int{(c - 500) / 3, (c - 500) % 3}, true
	}
	if s.blockType == shortBlock {
		if kind = 1; s.mixed {
			kind = 2
		}
	}
	i := 0
	for part, count := range partitions[row][kind] {
		for range count {
			if s.kept&(8>>part) == 0 {
				s.factors[i] = r.bits(sizes[part])
				s.greatest[i] = sizes[part] > 0 && s.factors[i] == 1<<sizes[part]-1
			}
			i++
		}
	}
	clear(s.factors[i:])
}

// powers has each quantised value to the power of 4/3.
var powers = sync.OnceValue(func() []float64 {
	all := make([]float64, 15+1<<13)
	for i := range all {
		all[i] = float64(i) * math.Cbrt(float64(i))
	}
	return all
})

// readValues reads pairs of large values, and then small ones in fours until the granule's bits end.
func (s *spectrum) readValues(r *bitReader, end int) {
	tables, power, i := trees(), powers(), 0
	put := func(value, escape int) {
		if value == 15 {
			value += r.bits(escape)
		}
		if s.values[i] = power[value]; value != 0 && r.flag() {
			s.values[i] = -power[value]
		}
		i++
	}
	for region, last := range []int{s.regions[0], s.regions[1], lines} {
		for table := s.tables[region]; i < min(last, 2*s.pairs); {
			both := r.code(tables[table])
			put(both>>4, linearBits[table])
			put(both&15, linearBits[table])
		}
	}
	for i+4 <= lines && r.at < end {
		var four int
		if s.plainQuads {
			four = 15 - r.bits(4)
		} else {
			four = r.code(tables[32])
		}
		for bit := 3; bit >= 0; bit-- {
			put(four>>bit&1, 0)
		}
		if r.at > end { // they were only filling
			i -= 4
		}
	}
	clear(s.values[i:])
}

// separate turns the two spectra of joint stereo into those of the left and right channels.
func (f frame) separate(left, right *spectrum) {
	if !f.midSide && !f.intensity {
		return
	}
	var heard [4]bool // by window, whether the right channel has values in this band or a higher one
	for i, b := range slices.Backward(right.bands) {
		l, r := left.values[b.start:b.end], right.values[b.start:b.end]
		heard[b.window] = heard[b.window] || slices.ContainsFunc(r, func(x float64) bool { return x != 0 })
		heard[long] = heard[long] || heard[b.window]
		toLeft, toRight, placed := 0.0, 0.0, false
		if f.intensity && !heard[b.window] {
			toLeft, toRight, placed = right.position(i, f)
		}
		for j := range l {
			if placed {
				l[j], r[j] = toLeft*l[j], toRight*l[j]
			} else if f.midSide {
				l[j], r[j] = (l[j]+r[j])/math.Sqrt2, (l[j]-r[j])/math.Sqrt2
			}
		}
	}
}

// position returns how intensity stereo shares out a band, which the right channel's scale factor says. The highest has the one below's.
func (s *spectrum) position(band int, f frame) (left, right float64, ok bool) {
	windows := 1
	if s.blockType == shortBlock {
		windows = 3
	}
	if band >= len(s.bands)-windows {
		band -= windows
	}
	p := s.factors[band]
	if !f.lowRate {
		sin, cos := math.Sincos(float64(p) * math.Pi / 12)
		return sin / (sin + cos), cos / (sin + cos), p < 7
	}
	softer := math.Exp2(-float64((p+1)/2*(1+s.compression%2)) / 4)
	if p%2 == 1 {
		return softer, 1, !s.greatest[band]
	}
	return 1, softer, !s.greatest[band]
}
