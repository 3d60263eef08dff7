package tensor

import (
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
)

// AlignCorners makes [Tensor.Interpolate], [Tensor.GridSample] or [Tensor.AffineGrid] line up the centres of the end elements, not their outer edges.
func AlignCorners() Option {
	return Option{"AlignCorners", func(s *settings) { s.alignCorners = true }}
}

// Antialias makes [Tensor.Interpolate] widen its filter when it shrinks an axis, as Pillow does.
func Antialias() Option { return Option{"Antialias", func(s *settings) { s.antialias = true }} }

// Interpolate resizes the last axes of t to the given sizes. mode is "nearest", "nearest-exact",
// "area", "linear" or "cubic". The last two take [AlignCorners] or [Antialias], and are also named "bilinear"
// and "bicubic" for two sizes and "trilinear" for three. The nearest modes keep the type; the others take integers as Float32.
func (t *Tensor) Interpolate(sizes []int, mode string, opts ...Option) *Tensor {
	const op = "Interpolate"
	s := configure(op, opts, "AlignCorners", "Antialias")
	if s.alignCorners && s.antialias {
		panic(graph.Errorf(op, "AlignCorners and Antialias exclude each other"))
	}
	if want := map[string]int{"bilinear": 2, "bicubic": 2, "trilinear": 3}[mode]; want != 0 && len(sizes) != want {
		panic(graph.Errorf(op, "mode %q needs %d sizes, not %s", mode, want, graph.Tuple(sizes)))
	}
	switch mode {
	case "linear", "bilinear", "trilinear":
		return t.interpolate("linear", s, reals, sizes, s.filtering(1, func(d float64) float64 { return 1 - d }))
	case "cubic", "bicubic":
		return t.interpolate("cubic", s, reals, sizes, s.filtering(2, s.cubic))
	case "nearest", "nearest-exact", "area":
		if len(opts) > 0 {
			panic(graph.Errorf(op, "%s does not apply to mode %q", opts[0].name, mode))
		}
	default:
		panic(graph.Errorf(op, "%q is not nearest, nearest-exact, area, linear or cubic", mode))
	}
	if mode == "area" {
		return t.resample(op, reals, sizes, averaging)
	}
	return t.interpolate(mode, s, anyType, sizes, nearest(mode == "nearest-exact"))
}

// interpolate is resample that tells an export what it has done.
func (t *Tensor) interpolate(mode string, s *settings, in domain, sizes []int, fn resampler) *Tensor {
	const op = "Interpolate"
	y, x := t.resample(op, in, sizes, fn), []*graph.Node{t.node(op)}
	if !handle.Exporting() || x[0].PerSample {
		return y
	}
	handle.Lift(x)
	return wrap(y.node(op).As(&graph.Resampling{
		Of: x[0], Axes: len(sizes), Mode: mode, AlignCorners: s.alignCorners, Antialias: s.antialias,
		Apply: func(x *graph.Node, sizes []int) *graph.Node { return wrap(x).resample(op, in, sizes, fn).node(op) },
	}))
}

// AdaptiveAvgPool resizes the last axes of t to the given sizes. Each result is the mean of the elements that it overlaps.
func (t *Tensor) AdaptiveAvgPool(sizes ...int) *Tensor {
	return t.resample("AdaptiveAvgPool", reals, sizes, averaging)
}

// AdaptiveMaxPool is [Tensor.AdaptiveAvgPool] with the greatest element, the first of which gets the gradient.
func (t *Tensor) AdaptiveMaxPool(sizes ...int) *Tensor {
	const op = "AdaptiveMaxPool"
	return t.resample(op, numbers, sizes, func(x *graph.Node, axis, size int) *graph.Node {
		w := taps(x, axis, size, overlapWidth(x.Shape[axis], size), func(i, tap int) int {
			start, end := overlap(x.Shape[axis], size, i)
			return min(start+tap, end-1)
		})
		return squeeze(w.Gather(axis+1, argExtreme(op, graph.Max, w.Detach(), axis+1)), axis+1)
	})
}

// A resampler gives an axis of x another size.
type resampler func(x *graph.Node, axis, size int) *graph.Node

func (t *Tensor) resample(op string, in domain, sizes []int, fn resampler) *Tensor {
	return t.apply(op, in, func(x *graph.Node) *graph.Node {
		first := len(x.Shape) - len(sizes)
		if len(sizes) == 0 || first < 0 || slices.Min(sizes) < 1 || slices.Min(x.Shape[first:]) < 1 ||
			max(slices.Max(sizes), slices.Max(x.Shape[first:])) > maxSlide {
			panic(graph.Errorf(op, "cannot resize the last axes of shape %s to %s", graph.Tuple(x.Shape), graph.Tuple(sizes)))
		}
		for i, size := range slices.Backward(sizes) {
			if size != x.Shape[first+i] {
				checkShape(op, graph.Resized(x.Shape, first+i, size))
				x = fn(x, first+i, size)
			}
		}
		return x
	})
}

// table returns a matrix of what entry gives, which is computed on the host when it is first needed.
func table(dtype graph.DType, rows, columns int, device string, entry func(row, column int) float64) *graph.Node {
	return graph.NewData(dtype, []int{rows, columns}, device, func(dst []byte) error {
		for i := range rows * columns {
			dtype.Put(dst, i, dtype.FromFloat(entry(i/columns, i%columns)))
		}
		return nil
	})
}

// taps replaces an axis of x by (size, width) elements from the given positions, where -1 gives zero.
func taps(x *graph.Node, axis, size, width int, position func(i, tap int) int) *graph.Node {
	return take("Interpolate", x, axis, table(graph.Int32, size, width, x.Device, func(i, tap int) float64 { return float64(position(i, tap)) }))
}

// weighted sums the taps that follow an axis of x, each times its weight.
func weighted(x *graph.Node, axis int, weight func(i, tap int) float64) *graph.Node {
	w := table(x.DType, x.Shape[axis], x.Shape[axis+1], x.Device, weight)
	return squeeze(sum(x.Mul(w.Reshape(slices.Concat(w.Shape, ones(len(x.Shape)-axis-2))).Expand(x.Shape)), []int{axis + 1}), axis+1)
}

func nearest(centred bool) resampler {
	return func(x *graph.Node, axis, size int) *graph.Node {
		length := x.Shape[axis]
		if size%length == 0 {
			return repeated("Interpolate", x, axis, axis+1, size/length)
		}
		scale, offset := float32(length)/float32(size), float32(0) // in 32 bits, to pick what PyTorch picks
		if centred {
			offset = 0.5
		}
		return squeeze(taps(x, axis, size, 1, func(i, _ int) int { return min(int((float32(i)+offset)*scale), length-1) }), axis+1)
	}
}

// overlap returns the range of the length elements that part i of size equal parts overlaps.
func overlap(length, size, i int) (start, end int) {
	return i * length / size, ceilDiv((i+1)*length, size)
}

// overlapWidth bounds the length of an overlap.
func overlapWidth(length, size int) int { return ceilDiv(length, size) + min(length%size, 1) }

func averaging(x *graph.Node, axis, size int) *graph.Node {
	length := x.Shape[axis]
	if length%size == 0 {
		return squeeze(meanKeep(x.Reshape(spliced(x.Shape, axis, axis+1, size, length/size)), []int{axis + 1}), axis+1)
	}
	w := taps(x, axis, size, overlapWidth(length, size), func(i, tap int) int {
		if start, end := overlap(length, size, i); start+tap < end {
			return start + tap
		}
		return -1
	})
	return weighted(w, axis, func(i, _ int) float64 {
		start, end := overlap(length, size, i)
		return 1 / float64(end-start)
	})
}

// cubic is Keys's filter, with the constant of Pillow when antialiasing and else that of OpenCV.
func (s *settings) cubic(d float64) float64 {
	a := -0.75
	if s.antialias {
		a = -0.5
	}
	if d <= 1 {
		return ((a+2)*d-(a+3))*d*d + 1
	}
	return a * (((d-5)*d+8)*d - 4)
}

// filtering resamples with a filter, which gives the weight at each distance up to its radius.
func (s *settings) filtering(radius int, filter func(distance float64) float64) resampler {
	return func(x *graph.Node, axis, size int) *graph.Node {
		// Places are counted in parts of an element, so that a tap at a zero of the filter is exactly there.
		length := x.Shape[axis]
		parts, step, origin := 2*size, 2*length, length-size
		if s.alignCorners {
			parts, step, origin = max(size-1, 1), length-1, 0
		}
		unit := parts // of the filter's distances
		if s.antialias {
			unit = max(step, parts)
		}
		width := ceilDiv(2*radius*unit, parts)
		source := func(i, tap int) int { return (origin+i*step-radius*unit+width*parts)/parts - width + 1 + tap }
		// Beyond the ends, antialiasing sees nothing, and the plain filters see the end elements again.
		weight := func(i, tap int) float64 {
			at := source(i, tap)
			if s.antialias && (at < 0 || at >= length) {
				return 0
			}
			return filter(min(math.Abs(float64(at*parts-origin-i*step))/float64(unit), float64(radius)))
		}
		position := func(i, tap int) int {
			if weight(i, tap) == 0 {
				return -1 // or it would take a NaN from an element that it does not use
			}
			return min(max(source(i, tap), 0), length-1)
		}
		y := weighted(taps(x, axis, size, width, position), axis, weight)
		if !s.antialias {
			return y
		}
		return y.Div(spread(sum(table(x.DType, size, width, x.Device, weight), []int{1}), y.Shape, axis))
	}
}
