package audio

import (
	"math"

	"gonum.org/v1/gonum/blas/gonum"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// Resample returns the same sound at another sampling rate, or samples itself if the rates are equal.
// It keeps what is below 90% of the lower rate's Nyquist frequency, and removes what is above that frequency.
// It panics unless both rates are from 1,000 to 768,000.
func Resample(samples []float32, from, to int) []float32 {
	r := newResampler(from, to)
	if from == to {
		return samples
	}
	r.held, r.result = samples, make([]float32, 0, (len(samples)*to+from-1)/from)
	return r.finish()
}

// A resampler takes a sound in parts, so that it is never all in memory at its own rate.
type resampler struct {
	from, to, reach int
	cutoff          float64
	filters         map[int][]float32 // by how far a result lies past a sample, in 1/to of a step

	held, result []float32
	dropped      int // the samples before those that are held
}

func newResampler(from, to int) *resampler {
	if min(from, to) < MinRate || max(from, to) > MaxRate {
		panic(tensor.Errorf("Resample", "the rates %d and %d must be from %d to %d", from, to, MinRate, MaxRate))
	}
	cutoff := 0.95 * min(float64(to)/float64(from), 1)
	return &resampler{from: from, to: to, cutoff: cutoff, reach: int(math.Ceil(zeroCrossings / cutoff)), filters: map[int][]float32{}}
}

func (r *resampler) add(samples []float32) {
	if r.from == r.to {
		r.result = append(r.result, samples...)
		return
	}
	r.held = append(r.held, samples...)
	r.filter(len(r.held) - r.reach)
	if done := len(r.result)*r.from/r.to - r.reach - r.dropped; done > 0 {
		r.held, r.dropped = r.held[:copy(r.held, r.held[done:])], r.dropped+done
	}
}

func (r *resampler) finish() []float32 {
	r.filter(len(r.held))
	return r.result
}

// filter appends the results that lie before one of the samples that are held.
func (r *resampler) filter(end int) {
	for {
		before, phase := len(r.result)*r.from/r.to-r.dropped, len(r.result)*r.from%r.to
		if before >= end {
			return
		}
		if r.filters[phase] == nil {
			r.filters[phase] = lowPass(r.cutoff, r.reach, float64(phase)/float64(r.to))
		}
		first := before - r.reach + 1
		near := r.held[max(first, 0):min(first+2*r.reach, len(r.held))]
		r.result = append(r.result, gonum.Implementation{}.Sdot(len(near), near, 1, r.filters[phase][max(-first, 0):], 1))
	}
}

const zeroCrossings = 56 // on each side of the filter, which sets how steep it is

// lowPass returns a sinc under Blackman's window, at the 2·reach samples around a point that
// lies offset past one of them. The cutoff is a share of the Nyquist frequency.
func lowPass(cutoff float64, reach int, offset float64) []float32 {
	filter := make([]float32, 2*reach)
	for j := range filter {
		angle := math.Pi * (float64(j-reach+1) - offset)
		sinc := cutoff
		if angle != 0 {
			sinc = math.Sin(cutoff*angle) / angle
		}
		window := 0.42 + 0.5*math.Cos(angle/float64(reach)) + 0.08*math.Cos(2*angle/float64(reach))
		filter[j] = float32(sinc * window)
	}
	return filter
}
