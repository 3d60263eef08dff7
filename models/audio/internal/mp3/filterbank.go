package mp3

import (
	"math"
	"sync"

	"gonum.org/v1/gonum/floats"
)

const subbands, steps = 32, 18 // a granule has so many samples in each subband

// A filterBank turns spectra into samples. It is linear, so one serves for the sum of the channels.
type filterBank struct {
	blocks  [subbands][2 * steps]float64 // each overlaps half of the next granule's
	vectors [16][2 * subbands]float64    // the last ones, in a ring
	newest  int
}

type bases struct {
	blocks  [4][steps][2 * steps]float64 // by block type, what each line of a subband adds: the inverse MDCT and its window
	vectors [subbands][2 * subbands]float64
	window  [512]float64
}

var basis = sync.OnceValue(func() *bases {
	b := &bases{}
	sine := func(i, n int) float64 { return math.Sin(math.Pi * (float64(i) + 0.5) / float64(n)) }
	cosine := func(i, k, n int) float64 { return math.Cos(math.Pi * float64((2*i+1+n/2)*(2*k+1)) / float64(2*n)) }
	opening := func(i int) float64 {
		switch {
		case i < 18:
			return sine(i, 36)
		case i < 24:
			return 1
		case i < 30:
			return sine(i-18, 12)
		}
		return 0
	}
	for k := range steps {
		for i := range 2 * steps {
			c := cosine(i, k, 36)
			b.blocks[0][k][i], b.blocks[1][k][i], b.blocks[3][k][i] = c*sine(i, 36), c*opening(i), c*opening(35-i)
		}
		for i := range 12 { // the lines of the three short windows alternate
			b.blocks[shortBlock][k][6+6*(k%3)+i] = cosine(i, k/3, 12) * sine(i, 12)
		}
	}
	for k := range b.vectors {
		for i := range b.vectors[k] {
			b.vectors[k][i] = math.Cos(math.Pi * float64((16+i)*(2*k+1)) / 64)
		}
	}
	for i := range b.window {
		if b.window[i] = float64(halfWindow[min(i, 512-i)]) / 65536; i > 256 && i%64 != 0 {
			b.window[i] = -b.window[i]
		}
	}
	return b
})

// synthesise writes the mean of the channels.
func (f *filterBank) synthesise(samples *[lines]float32, channels []spectrum) {
	b, scale := basis(), 1/float64(len(channels))
	if l, r := &channels[0], &channels[len(channels)-1]; l != r && l.blockType == r.blockType && l.mixed == r.mixed {
		floats.Add(l.values[:], r.values[:])
		channels = channels[:1]
	}
	for i := range channels {
		f.transform(&channels[i], b)
	}
	for step := range steps {
		f.newest = (f.newest + 1) % 16
		vector := f.vectors[f.newest][:]
		clear(vector)
		for k := range subbands {
			if x := f.blocks[k][step]; x != 0 {
				floats.AddScaled(vector, x*float64(1-2*(k&step&1)), b.vectors[k][:]) // odd subbands are upside down
			}
		}
		var sums [subbands]float64
		for age := range 16 {
			half, window := f.vectors[(f.newest+16-age)%16][age%2*subbands:][:subbands], b.window[age*subbands:][:subbands]
			for j := range sums {
				sums[j] += half[j] * window[j]
			}
		}
		for j, sum := range sums {
			samples[step*subbands+j] = float32(scale * sum)
		}
	}
	for k := range f.blocks {
		clear(f.blocks[k][copy(f.blocks[k][:], f.blocks[k][steps:]):])
	}
}

// transform adds a spectrum's blocks to those of each subband.
func (f *filterBank) transform(s *spectrum, b *bases) {
	x, longSubbands := s.values, subbands
	if s.blockType == shortBlock {
		if longSubbands = 0; s.mixed {
			longSubbands = 2
		}
		for _, band := range s.bands {
			for j, width := 0, band.end-band.start; band.window != long && j < width; j++ {
				x[band.start-band.window*width+3*j+band.window] = s.values[band.start+j]
			}
		}
	}
	for i, c := range aliasing {
		cos := 1 / math.Hypot(1, c)
		for edge := steps; edge < longSubbands*steps; edge += steps {
			low, high := x[edge-1-i], x[edge+i]
			x[edge-1-i], x[edge+i] = cos*(low-c*high), cos*(high+c*low)
		}
	}
	for line, value := range x {
		blockType := s.blockType
		if s.mixed && line < 2*steps {
			blockType = 0
		}
		if value != 0 {
			floats.AddScaled(f.blocks[line/steps][:], value, b.blocks[blockType][line%steps][:])
		}
	}
}
