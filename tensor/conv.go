package tensor

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// Conv1d is [Tensor.Conv2d] over one axis.
func (t *Tensor) Conv1d(weight, bias *Tensor, opts ...Option) *Tensor {
	return t.conv("Conv1d", 1, weight, bias, opts)
}

// Conv2d slides weight, (out, in/groups, kh, kw), over t, (batch, in, h, w), and adds bias, (out),
// which may be nil. The batch axis is optional. It takes [Stride], [Padding], [Dilation] and [Groups].
func (t *Tensor) Conv2d(weight, bias *Tensor, opts ...Option) *Tensor {
	return t.conv("Conv2d", 2, weight, bias, opts)
}

// Conv3d is [Tensor.Conv2d] over three axes.
func (t *Tensor) Conv3d(weight, bias *Tensor, opts ...Option) *Tensor {
	return t.conv("Conv3d", 3, weight, bias, opts)
}

// ConvTranspose1d is [Tensor.ConvTranspose2d] over one axis.
func (t *Tensor) ConvTranspose1d(weight, bias *Tensor, opts ...Option) *Tensor {
	return t.convTranspose("ConvTranspose1d", 1, weight, bias, opts)
}

// ConvTranspose2d is the transpose of [Tensor.Conv2d]: weight is (in, out/groups, kh, kw), and
// padding shortens the result. It also takes [OutputPadding].
func (t *Tensor) ConvTranspose2d(weight, bias *Tensor, opts ...Option) *Tensor {
	return t.convTranspose("ConvTranspose2d", 2, weight, bias, opts)
}

// ConvTranspose3d is [Tensor.ConvTranspose2d] over three axes.
func (t *Tensor) ConvTranspose3d(weight, bias *Tensor, opts ...Option) *Tensor {
	return t.convTranspose("ConvTranspose3d", 3, weight, bias, opts)
}

func (t *Tensor) conv(op string, spatial int, weight, bias *Tensor, opts []Option) *Tensor {
	s := configure(op, opts, "Stride", "Padding", "Dilation", "Groups")
	return t.convolve(op, spatial, weight, bias, s, func(c *convolution, x, w *graph.Node) *graph.Node {
		c.needChannels(t, w.Shape[1]*c.groups)
		c.input = x.Shape
		c.output = append([]int{x.Shape[0], w.Shape[0]}, windowCounts(op, t.peek().Shape, c.slides)...)
		return c.forward(x, w)
	})
}

func (t *Tensor) convTranspose(op string, spatial int, weight, bias *Tensor, opts []Option) *Tensor {
	s := configure(op, opts, "Stride", "Padding", "Dilation", "Groups", "OutputPadding")
	extra := perAxis(op, "OutputPadding", s.outputPadding, make([]int, spatial), 0)
	return t.convolve(op, spatial, weight, bias, s, func(c *convolution, y, w *graph.Node) *graph.Node {
		c.needChannels(t, w.Shape[0])
		c.crops, c.output, c.input = true, y.Shape, []int{y.Shape[0], w.Shape[1] * c.groups}
		for i, s := range c.slides {
			if extra[i] >= max(s.stride, s.dilation) {
				panic(graph.Errorf(op, "OutputPadding %d must be less than the stride or the dilation", extra[i]))
			}
			checkShape(op, []int{y.Shape[2+i], s.stride})
			length := (y.Shape[2+i]-1)*s.stride + s.span() - s.before - s.after + extra[i]
			if length < 1 || y.Shape[2+i] == 0 {
				panic(graph.Errorf(op, "shape %s leaves no output with a weight of shape %s and this padding",
					graph.Tuple(t.peek().Shape), graph.Tuple(w.Shape)))
			}
			c.input = append(c.input, length)
			c.slides[i].after -= extra[i] // so that no further window fits
		}
		return c.backward(y, w)
	})
}

// convolve does what a convolution and its transpose have in common, around fn, which is given a batch.
func (t *Tensor) convolve(op string, spatial int, weight, bias *Tensor, s *settings, fn func(c *convolution, x, w *graph.Node) *graph.Node) *Tensor {
	x, w, b := t.node(op), weight.node(op), bias.optional(op)
	d := unify(op, numbers, &x, &w, &b)
	needImages(op, x, spatial)
	if len(w.Shape) != spatial+2 {
		panic(graph.Errorf(op, "needs a weight with %d axes, not shape %s", spatial+2, graph.Tuple(w.Shape)))
	}
	if s.groups < 1 || s.groups > maxSlide || w.Shape[0]%s.groups != 0 {
		panic(graph.Errorf(op, "a weight of shape %s does not split into %d groups", graph.Tuple(w.Shape), s.groups))
	}
	c := &convolution{op: op, groups: s.groups, weight: w.Shape, slides: s.slides(op, w.Shape[2:], ones(spatial))}
	y := addBias(op, fn(c, withRank(x, spatial+2), w), b, 1)
	return wrap(y.Reshape(y.Shape[len(y.Shape)-len(x.Shape):]).Cast(d))
}

// A convolution relates an input x, a weight w and an output y. Each of its three methods finds one
// of them, or its gradient, by a contraction of the other two, and is differentiated by the other two methods.
type convolution struct {
	op                    string
	groups                int
	slides                []slide
	input, weight, output []int
	crops                 bool // the padding is not zeros around x, but what a transposed convolution cuts from it
}

func (c *convolution) needChannels(t *Tensor, want int) {
	shape := t.peek().Shape
	if have := shape[len(shape)-len(c.slides)-1]; have != want {
		panic(graph.Errorf(c.op, "an input of shape %s has %d channels, but a weight of shape %s in %d group(s) needs %d",
			graph.Tuple(shape), have, graph.Tuple(c.weight), c.groups, want))
	}
}

// The contractions run over (batch, group, out, in, positions..., kernel...).
const (
	batchAxis    = 0
	outAxis      = 2
	inAxis       = 3
	positionAxis = 4
)

func (c *convolution) patches(x *graph.Node) *graph.Node {
	p := windows(x, c.slides, 0)
	return p.Reshape(spliced(p.Shape, 1, 2, c.groups, 1, c.weight[1]))
}

// uncropped returns the masks for a contraction with the patches of x.
func (c *convolution) uncropped(x *graph.Node) []*graph.Node {
	if !c.crops || !pads(c.slides) {
		return nil
	}
	return []*graph.Node{windows(present(x.Shape[2:], x.Device), c.slides, 0)}
}

// filters reshapes w, which is (out, in, ...), with the given sizes for the positions and the kernel.
func (c *convolution) filters(w *graph.Node, positions, kernel []int) *graph.Node {
	return w.Reshape(slices.Concat([]int{1, c.groups, c.weight[0] / c.groups, c.weight[1]}, positions, kernel))
}

// responses reshapes y, which is (batch, out, ...), with the given sizes for the positions and the kernel.
func (c *convolution) responses(y *graph.Node, positions, kernel []int) *graph.Node {
	return y.Reshape(slices.Concat([]int{c.output[0], c.groups, c.weight[0] / c.groups, 1}, positions, kernel))
}

func (c *convolution) forward(x, w *graph.Node) *graph.Node {
	n := len(c.slides)
	y := contractWhere(c.op, c.patches(x), c.filters(w, ones(n), c.weight[2:]), append(axisRange(positionAxis+n, n), inAxis), c.uncropped(x)...)
	return bivariate(y.Reshape(c.output), x, w,
		func(g *graph.Node) *graph.Node { return c.backward(g, w) },
		func(g *graph.Node) *graph.Node { return c.correlate(x, g) })
}

// correlate returns the gradient of the weight, given that of the output.
func (c *convolution) correlate(x, y *graph.Node) *graph.Node {
	n := len(c.slides)
	w := contractWhere(c.op, c.patches(x), c.responses(y, c.output[2:], ones(n)), append(axisRange(positionAxis, n), batchAxis), c.uncropped(x)...)
	return bivariate(w.Reshape(c.weight), x, y,
		func(g *graph.Node) *graph.Node { return c.backward(y, g) },
		func(g *graph.Node) *graph.Node { return c.forward(x, g) })
}

// backward returns the gradient of the input, given that of the output.
//
// With a stride s, write a position of the padded input as q*s + phase, and one of the kernel as
// tap*s + phase. Then x[q, phase] is the sum over the taps of y[q-tap] * w[tap, phase]: a
// convolution of stride 1 that has the phases as further outputs, and multiplies no inserted zeros.
func (c *convolution) backward(y, w *graph.Node) *graph.Node {
	n := len(c.slides)
	kernel, reverse := c.byPhase(w), make([]slide, n)
	taps := kernel.Shape[2+n:]
	var counts, phases []int // these run over (q, phase) for each axis
	for i, s := range c.slides {
		if s.stride > 1 {
			s.dilation = 1
		}
		first, end := s.before/s.stride, ceilDiv(s.before+c.input[2+i], s.stride) // the q that are not all padding
		reverse[i] = slide{taps[i], 1, s.dilation, (taps[i]-1)*s.dilation - first, end - c.output[2+i]}
		counts, phases = append(counts, end-first, 1), append(phases, 1, kernel.Shape[2+i])
	}
	var masks []*graph.Node
	if pads(reverse) {
		masks = append(masks, windows(present(y.Shape[2:], y.Device), reverse, 0).Reshape(slices.Concat(counts, taps)))
	}
	if kernel.Size() > w.Size() {
		masks = append(masks, c.byPhase(present(spliced(w.Shape, 0, 2, 1, 1), w.Device)).Reshape(slices.Concat(phases, taps)))
	}
	x := contractWhere(c.op, c.responses(windows(y, reverse, 0), counts, taps), c.filters(kernel, phases, taps),
		append(axisRange(positionAxis+2*n, n), outAxis), masks...)

	x = x.Reshape(slices.Concat(c.input[:2], x.Shape[positionAxis:][:2*n]))
	for i, s := range c.slides {
		axis, skip := 2+i, s.before%s.stride
		x = x.Pad(axis+1, 0, s.stride-x.Shape[axis+1], 0)
		if x = x.Reshape(spliced(x.Shape, axis, axis+2, x.Shape[axis]*s.stride)); s.stride > 1 {
			x = x.Resize(axis, -skip, c.input[axis])
		}
	}
	return bivariate(x, y, w,
		func(g *graph.Node) *graph.Node { return c.forward(g, w) },
		func(g *graph.Node) *graph.Node { return c.correlate(g, y) })
}

// byPhase turns (out, in, kernel...) into (out, in, phases..., taps...), with the taps reversed, and zeros where a phase lacks one.
func (c *convolution) byPhase(w *graph.Node) *graph.Node {
	for i, s := range c.slides {
		axis := 2 + 2*i // w is (out, in, phases so far..., taps so far..., this axis, ...)
		if s.stride > 1 {
			w = w.Dilate(axis, s.dilation)
		}
		size := w.Shape[axis]
		taps, phases := ceilDiv(size, s.stride), min(size, s.stride)
		w = w.Pad(axis, 0, taps*phases-size, 0)
		w = w.Reshape(spliced(w.Shape, axis, axis+1, taps, phases)).Flip(axis).MoveAxis(axis+1, 2+i)
	}
	return w
}
