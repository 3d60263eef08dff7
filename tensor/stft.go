package tensor

import (
	"math"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

type frameSettings struct {
	hop                   *int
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
	x, window, hop := t.node(op), s.frames.window.optional(op), n/4
	d := unify(op, reals, &x, &window)
	if needRank(op, x, 1); s.frames.hop != nil {
		hop = *s.frames.hop
	}
	needPositive(op, "the length of a frame", n)
	needPositive(op, "the hop length", hop)
	last := len(x.Shape) - 1
	if !s.frames.uncentered {
		x = centerFrames(op, x, n/2, s)
	}
	if x.Shape[last] < n {
		panic(graph.Errorf(op, "a frame of %d samples does not fit in %d", n, x.Shape[last]))
	}
	frames := x.Window(last, n, hop, 1)
	if checkShape(op, frames.Shape); window != nil {
		if len(window.Shape) != 1 || window.Size() == 0 || window.Size() > n {
			panic(graph.Errorf(op, "needs a window of 1 to %d samples, not one of shape %s", n, graph.Tuple(window.Shape)))
		}
		frames = frames.Mul(window.Resize(0, (n-window.Size())/2, n).Expand(frames.Shape))
	}
	if s.frames.normalize {
		frames = times(frames, 1/math.Sqrt(float64(n)))
	}
	return signal{dtype: d, axis: last}.results(rfft(op, frames))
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
