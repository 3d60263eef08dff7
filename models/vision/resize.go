package vision

import (
	"math"
	"runtime"
	"slices"
	"sync"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// resize scales and crops Uint8 images to the very bytes that Pillow or PyTorch gives, which work in fixed point
// and round after each axis. Tensor.Interpolate is a byte off here and there, enough to move a logit by
// 0.01, and would compile a kernel for each size of photograph.
func (p Preprocessor) resize(x *tensor.Tensor, height, width side) *tensor.Tensor {
	shape := x.Shape()
	rows, columns := &shape[len(shape)-2], &shape[len(shape)-1]
	if height == (side{*rows, 0, *rows}) && width == (side{*columns, 0, *columns}) {
		return x
	}
	across, down := p.resampler(*columns, width), p.resampler(*rows, height)
	planes, last := x.Size()/(*rows**columns), height.kept-1
	top, bottom := down.first[0], down.first[last]+len(down.weights[last]) // the rows that the crop needs
	pixels := make([]uint8, planes*height.kept*width.kept)
	x.ViewBytes(func(source []byte) {
		share(planes, func(plane int) {
			narrow := make([]uint8, bottom*width.kept)
			across.alongRows(narrow[top*width.kept:], source[(plane**rows+top)**columns:(plane**rows+bottom)**columns])
			down.alongColumns(pixels[plane*height.kept*width.kept:], narrow, width.kept)
		})
	})
	*rows, *columns = height.kept, width.kept
	return tensor.New(pixels, shape...).To(x.Device())
}

// A resampler gives an axis another length. Result i is the sum of weights[i] times the pixels from first[i] on.
type resampler struct {
	length  int
	first   []int
	weights [][]int32
	bits    int // after the binary point
}

func (p Preprocessor) resampler(length int, to side) resampler {
	if p.Filter == "nearest" {
		return nearest(length, to)
	}
	radius, filter := 1.0, func(d float64) float64 { return max(1-d, 0) }
	if p.Filter == "bicubic" {
		radius, filter = 2, cubic
	}
	step := float64(length) / float64(to.length)
	stretch := max(step, 1) // a wider filter is what keeps a smaller image free of aliasing

	r, exact, peak := resampler{length: length, bits: 22}, make([][]float64, to.length), 0.0
	for i := range exact {
		centre := (float64(i) + 0.5) * step
		first, end := max(int(centre-radius*stretch+0.5), 0), min(int(centre+radius*stretch+0.5), length)
		total := 0.0
		for j := first; j < end; j++ {
			weight := filter(math.Abs(float64(j)+0.5-centre) / stretch)
			exact[i], total = append(exact[i], weight), total+weight
		}
		for j := range exact[i] {
			exact[i][j] /= total
		}
		r.first, peak = append(r.first, first), max(peak, slices.Max(exact[i]))
	}
	for !p.Pillow && math.Round(math.Ldexp(peak, r.bits)) > math.MaxInt16 {
		r.bits--
	}
	r.first = r.first[to.start:][:to.kept] // only now, since the weights of the rest count towards the peak
	for _, row := range exact[to.start:][:to.kept] {
		weights := make([]int32, len(row))
		for j, weight := range row {
			weights[j] = int32(math.Round(math.Ldexp(weight, r.bits)))
		}
		r.weights = append(r.weights, weights)
	}
	return r
}

// cubic is Keys's filter, with a slope of -1/2 at a distance of 1.
func cubic(d float64) float64 {
	switch {
	case d < 1:
		return (1.5*d-2.5)*d*d + 1
	case d < 2:
		return ((-0.5*d+2.5)*d-4)*d + 2
	}
	return 0
}

// nearest takes the pixel under the centre of each result, as PyTorch's "nearest-exact" does.
func nearest(length int, to side) resampler {
	r, step := resampler{length: length, bits: 1}, float32(length)/float32(to.length)
	for i := range to.kept {
		r.first = append(r.first, min(int(step*(float32(to.start+i)+0.5)), length-1))
		r.weights = append(r.weights, []int32{1 << r.bits})
	}
	return r
}

func (r resampler) half() int32 { return 1 << (r.bits - 1) }

func toByte(sum int32, bits int) uint8 { return uint8(min(max(sum>>(bits&31), 0), 255)) }

// alongRows resamples each row of source. It takes four at a time, which share the loading of the weights.
func (r resampler) alongRows(result, source []uint8) {
	rows, width, half := len(source)/r.length, len(r.first), r.half()
	for row := 0; row < rows; row += 4 {
		var in, out [4][]uint8
		for k := range in {
			at := min(row+k, rows-1)
			in[k], out[k] = source[at*r.length:], result[at*width:]
		}
		for i, weights := range r.weights {
			first, n := r.first[i], len(weights)
			a, b, c, d := dot4(weights, in[0][first:][:n], in[1][first:][:n], in[2][first:][:n], in[3][first:][:n])
			out[0][i], out[1][i], out[2][i], out[3][i] = toByte(a+half, r.bits), toByte(b+half, r.bits), toByte(c+half, r.bits), toByte(d+half, r.bits)
		}
	}
}

func dot4(weights []int32, p, q, r, s []uint8) (a, b, c, d int32) {
	for j, w := range weights {
		a, b, c, d = a+w*int32(p[j]), b+w*int32(q[j]), c+w*int32(r[j]), d+w*int32(s[j])
	}
	return a, b, c, d
}

// alongColumns resamples each column of source, whose rows have a width. It adds two rows at a time.
func (r resampler) alongColumns(result, source []uint8, width int) {
	sums, half := make([]int32, width), r.half()
	for i, weights := range r.weights {
		clear(sums)
		for j := 0; j < len(weights); j += 2 {
			upper := source[(r.first[i]+j)*width:][:len(sums)]
			lower, v, w := upper, weights[j], int32(0)
			if j+1 < len(weights) {
				lower, w = source[(r.first[i]+j+1)*width:], weights[j+1]
			}
			lower = lower[:len(sums)]
			for k := range sums {
				sums[k] += v*int32(upper[k]) + w*int32(lower[k])
			}
		}
		row := result[i*width:][:len(sums)]
		for k, sum := range sums {
			row[k] = toByte(sum+half, r.bits)
		}
	}
}

// share does so many jobs, on as many goroutines as can run at once.
func share(jobs int, do func(job int)) {
	var wait sync.WaitGroup
	workers := min(jobs, runtime.GOMAXPROCS(0))
	for worker := range workers {
		wait.Go(func() {
			for job := worker; job < jobs; job += workers {
				do(job)
			}
		})
	}
	wait.Wait()
}
