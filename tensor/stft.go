package tensor

import (
	"math"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

type frameSettings struct {
	hop, samples          *int
	window                *Tensor
	uncentered, normalize bool
}

// HopLength sets the step between the frames of [Tensor.STFT]. It is a quarter of their length unless given.
func HopLength(n int) Option { return Option{"HopLength", func(s *settings) { s.frames.hop = &n }} }

// Window sets the vector by which [Tensor.STFT] multiplies each frame. One that is shorter is put in its middle, between zeros. nil is all ones.
func Window(w *Tensor) Option { return Option{"Window", func(s *settings) { s.frames.window = w }} }

// NoCenter makes the first frame of [Tensor.STFT] start at the first sample, instead of having that in its middle.
func NoCenter() Option { return Option{"NoCenter", func(s *settings) { s.frames.uncentered = true }} }

// Normalized makes [Tensor.STFT] divide by the square root of the length of a frame.
func Normalized() Option {
	return Option{"Normalized", func(s *settings) { s.frames.normalize = true }}
}

// Samples sets the length of the result of [Tensor.ISTFT], which is cut to that or gets zeros.
func Samples(n int) Option { return Option{"Samples", func(s *settings) { s.frames.samples = &n }} }

// HannWindow returns the periodic Hann window of n samples, in Float32.
func HannWindow(n int) *Tensor {
	shape := newShape("HannWindow", []int{n})
	return wrap(table(graph.Float32, 1, n, DefaultDevice(), func(_, i int) float64 {
		if n == 1 {
			return 1
		}
		return 0.5 - 0.5*math.Cos(2*math.Pi*float64(i)/float64(n))
	}).Reshape(shape))
}

// STFT returns the [Tensor.RFFT] of frames of n samples along the last axis, which becomes (n/2 + 1, frames). It first adds n/2
// samples at each end, by reflection unless it is given [Fill], [Replicate] or [Circular].
// It also takes [HopLength], [Window], [NoCenter] and [Normalized].
func (t *Tensor) STFT(n int, opts ...Option) (re, im *Tensor) {
	const op = "STFT"
	s := configure(op, opts, "HopLength", "Window", "NoCenter", "Normalized", "Reflect", "Fill", "Replicate", "Circular")
	x, window := t.node(op), s.frames.window.optional(op)
	d := unify(op, reals, &x, &window)
	needRank(op, x, 1)
	last, hop := len(x.Shape)-1, s.frames.hopFor(op, n)
	if !s.frames.uncentered {
		x = centerFrames(op, x, n/2, s)
	}
	if x.Shape[last] < n {
		panic(graph.Errorf(op, "a frame of %d samples does not fit in %d", n, x.Shape[last]))
	}
	frames := x.Window(last, n, hop, 1)
	checkShape(op, frames.Shape)
	if frames = windowed(op, frames, window); s.frames.normalize {
		frames = times(frames, 1/math.Sqrt(float64(n)))
	}
	return signal{dtype: d, axis: last}.results(rfft(op, frames))
}

// ISTFT returns the signal whose [Tensor.STFT] with frames of n samples is nearest to t and imaginary. It takes the same
// [HopLength], [Window], [NoCenter] and [Normalized], and [Samples]. Computing it panics if the windows leave a sample out.
func (t *Tensor) ISTFT(imaginary *Tensor, n int, opts ...Option) *Tensor {
	const op = "ISTFT"
	s := configure(op, opts, "HopLength", "Window", "NoCenter", "Normalized", "Samples").frames
	hop, given := s.hopFor(op, n), t.node(op).Shape
	last := len(given) - 2
	if last < 0 || given[last] != n/2+1 || given[last+1] == 0 {
		panic(graph.Errorf(op, "needs %d frequencies by 1 or more frames in the last two axes, not shape %s", n/2+1, graph.Tuple(given)))
	}
	spectrum := newSignal(op, t, imaginary, last)
	re, im, window := spectrum.re, spectrum.imOrZeros(), s.window.optional(op)
	if window != nil {
		sameDevice(op, re, window)
		window = window.Cast(re.DType)
	}
	frames := windowed(op, irfft(op, re, im, n), window)
	if s.normalize {
		frames = times(frames, math.Sqrt(float64(n)))
	}

	count, start := given[last+1], n/2*asParam(!s.uncentered)
	covered := checkShape(op, []int{count - 1, hop})[0]*hop + n
	length := covered - 2*start
	if s.samples != nil {
		needPositive(op, "the count of samples", *s.samples)
		length = *s.samples
	}
	overlaid := func(frames *graph.Node) *graph.Node {
		axis := len(frames.Shape) - 2
		return frames.Fold(axis, covered, hop, 1).Slice(axis, start, min(length, covered-start), 1)
	}
	envelope := overlaid(square(windowed(op, graph.NewConst(re.DType, []int{count, n}, re.Device, re.DType.FromInt(1)), window)))
	envelope = require(envelope, not(below(envelope, 1e-11)), op, "the windows leave some samples out; overlap them more")
	x := overlaid(frames)
	checkShape(op, graph.Resized(x.Shape, last, length))
	return wrap(x.Div(envelope.Expand(x.Shape)).Resize(last, 0, length).Cast(spectrum.dtype))
}

// hopFor returns the step between frames of n samples.
func (s frameSettings) hopFor(op string, n int) int {
	hop := n / 4
	if s.hop != nil {
		hop = *s.hop
	}
	needPositive(op, "the length of a frame", n)
	needPositive(op, "the hop length", hop)
	return hop
}

// windowed multiplies the last axis by a window, unless that is nil.
func windowed(op string, frames, window *graph.Node) *graph.Node {
	if window == nil {
		return frames
	}
	n := frames.Shape[len(frames.Shape)-1]
	if len(window.Shape) != 1 || window.Size() == 0 || window.Size() > n {
		panic(graph.Errorf(op, "needs a window of 1 to %d samples, not one of shape %s", n, graph.Tuple(window.Shape)))
	}
	return frames.Mul(window.Resize(0, (n-window.Size())/2, n).Expand(frames.Shape))
}

// centerFrames pads both ends of the last axis.
func centerFrames(op string, x *graph.Node, amount int, s *settings) *graph.Node {
	last, mode, fill := len(x.Shape)-1, s.padMode, uint64(0)
	if s.fill != nil {
		o := numberOf(op, s.fill)
		fill = o.dtype.Convert(o.bits, x.DType)
	} else if mode == padConstant {
		mode = padReflect
	}
	if length := x.Shape[last]; amount > mode.limit(length, length) {
		panic(graph.Errorf(op, "%d samples are too few to add %d at each end; give more, or Fill(0)", length, amount))
	}
	return mode.pad(x, last, amount, amount, fill)
}
