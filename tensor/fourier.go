package tensor

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/host/fourier"
	"github.com/tinyrepl/tinyrepl/internal/host/simd"
)

// FFT returns the discrete Fourier transform along an axis, of any length but 0, of the complex numbers whose real parts
// are t. Their imaginary parts have the same shape, or are nil for zeros. For several axes, transform each in turn.
func (t *Tensor) FFT(imaginary *Tensor, axis int) (re, im *Tensor) {
	s := newSignal("FFT", t, imaginary, axis)
	return s.results(fft(s.op, s.re, s.imOrZeros()))
}

// IFFT is the inverse of [Tensor.FFT], and so divides by the length.
func (t *Tensor) IFFT(imaginary *Tensor, axis int) (re, im *Tensor) {
	s := newSignal("IFFT", t, imaginary, axis)
	b, a := fft(s.op, s.imOrZeros(), s.re)
	n := a.Like(float64(a.Shape[len(a.Shape)-1]))
	return s.results(a.Div(n), b.Div(n))
}

// RFFT returns the first n/2 + 1 frequencies of the [Tensor.FFT] of n real numbers along an axis. The rest are their conjugates.
func (t *Tensor) RFFT(axis int) (re, im *Tensor) {
	s := newSignal("RFFT", t, nil, axis)
	return s.results(rfft(s.op, s.re))
}

// IRFFT returns the n real numbers along an axis of which t and imaginary are the [Tensor.RFFT].
// It cuts those to n/2 + 1 frequencies, or adds zeros, and ignores the imaginary parts that no real signal has.
func (t *Tensor) IRFFT(imaginary *Tensor, axis, n int) *Tensor {
	s := newSignal("IRFFT", t, imaginary, axis)
	needPositive(s.op, "the length", n)
	checkShape(s.op, graph.Resized(s.re.Shape, len(s.re.Shape)-1, n))
	return s.result(irfft(s.op, s.re, s.imOrZeros(), n))
}

// A signal is the checked arguments of a transform, in the working type and with their axis last.
type signal struct {
	op     string
	re, im *graph.Node // the second may be nil
	dtype  graph.DType
	axis   int
}

func newSignal(op string, t, imaginary *Tensor, axis int) signal {
	re, im := t.node(op), imaginary.optional(op)
	d := unify(op, reals, &re, &im)
	needRank(op, re, 1)
	if axis = axisOf(op, re.Shape, axis); re.Shape[axis] == 0 {
		panic(graph.Errorf(op, "axis %d of shape %s has nothing to transform", axis, graph.Tuple(re.Shape)))
	}
	if im != nil {
		if !slices.Equal(re.Shape, im.Shape) {
			panic(graph.Errorf(op, "the real parts have shape %s, but the imaginary ones %s", graph.Tuple(re.Shape), graph.Tuple(im.Shape)))
		}
		im = im.MoveAxis(axis, len(im.Shape)-1)
	}
	return signal{op, re.MoveAxis(axis, len(re.Shape)-1), im, d, axis}
}

func (s signal) imOrZeros() *graph.Node {
	if s.im == nil {
		return s.re.Like(0)
	}
	return s.im
}

func (s signal) result(x *graph.Node) *Tensor {
	return wrap(x.MoveAxis(len(x.Shape)-1, s.axis).Cast(s.dtype))
}

func (s signal) results(re, im *graph.Node) (*Tensor, *Tensor) { return s.result(re), s.result(im) }

// fft transforms the last axis. With the parts changing places before and after, it is its own adjoint, and n times its inverse.
func fft(op string, re, im *graph.Node) (*graph.Node, *graph.Node) {
	last := len(re.Shape) - 1
	y := onHost(op, fourierRoutine, []int{2, re.Shape[last]}, last, nil, re, im).Custom(func(g, _ *graph.Node) []*graph.Node {
		ofIm, ofRe := fft(op, itemAt(g, last, 1), itemAt(g, last, 0))
		return []*graph.Node{ofRe, ofIm}
	}, re, im)
	return itemAt(y, last, 0), itemAt(y, last, 1)
}

func rfft(op string, x *graph.Node) (re, im *graph.Node) {
	last := len(x.Shape) - 1
	n := x.Shape[last]
	y := withGradient(onHost(op, fourierRoutine, []int{2, n/2 + 1}, last, nil, x), x, func(g, _ *graph.Node) *graph.Node {
		return sumOfWaves(op, itemAt(g, last, 0), itemAt(g, last, 1), n)
	})
	return itemAt(y, last, 0), itemAt(y, last, 1)
}

func irfft(op string, re, im *graph.Node, n int) *graph.Node {
	last := len(re.Shape) - 1
	re, im = re.Resize(last, 0, n/2+1), im.Resize(last, 0, n/2+1)
	weight := hasConjugate(re, n).Where(re.Like(2/float64(n)), re.Like(1/float64(n)))
	return sumOfWaves(op, re.Mul(weight), im.Mul(weight), n)
}

// sumOfWaves is the adjoint of rfft: n samples of a sum of cosines and sines with the given amplitudes.
func sumOfWaves(op string, re, im *graph.Node, n int) *graph.Node {
	last := len(re.Shape) - 1
	_, x := fft(op, masked(hasConjugate(im, n), im, 0).Resize(last, 0, n), re.Resize(last, 0, n))
	return x
}

// hasConjugate reports which frequencies of n real numbers stand for two: all but the first, and the last if n is even.
func hasConjugate(half *graph.Node, n int) *graph.Node {
	k := positions(half, len(half.Shape)-1, graph.IndexType(n))
	return and(above(k, 0), k.Less(integer(k, (n+1)/2)))
}

var fourierRoutine = &graph.Routine{Run: inEachType(false, runFourier[float32], runFourier[float64]).Run, Cheap: true}

func runFourier[T simd.Float](spectrum graph.Array, parts []graph.Array, _ []int) error {
	var im []T
	if len(parts) == 2 {
		im = graph.Elements[T](parts[1])
	}
	fourier.Transform(graph.Elements[T](spectrum), graph.Elements[T](parts[0]), im)
	return nil
}
