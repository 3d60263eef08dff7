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
	return t.convolve(op, spatial, weight, bias, s, func(c graph.Convolution, x, w *graph.Node) *graph.Node {
		t.needChannels(op, w, c.Groups, c.In*c.Groups)
		shape := append([]int{x.Shape[0], c.Out}, windowCounts(op, t.peek().Shape, c.Slides)...)
		checkShape(op, slices.Concat(shape, w.Shape[1:]))
		return c.Forward(x, w, shape)
	})
}

func (t *Tensor) convTranspose(op string, spatial int, weight, bias *Tensor, opts []Option) *Tensor {
	s := configure(op, opts, "Stride", "Padding", "Dilation", "Groups", "OutputPadding")
	extra := perAxis(op, "OutputPadding", s.outputPadding, make([]int, spatial), 0)
	return t.convolve(op, spatial, weight, bias, s, func(c graph.Convolution, y, w *graph.Node) *graph.Node {
		t.needChannels(op, w, c.Groups, c.Out)
		shape := []int{y.Shape[0], c.In * c.Groups}
		for i, s := range c.Slides {
			if extra[i] >= max(s.Stride, s.Dilation) {
				panic(graph.Errorf(op, "OutputPadding %d must be less than the stride or the dilation", extra[i]))
			}
			checkShape(op, []int{y.Shape[2+i], s.Stride})
			length := (y.Shape[2+i]-1)*s.Stride + s.Span() - s.Before - s.After + extra[i]
			if length < 1 || y.Shape[2+i] == 0 {
				panic(graph.Errorf(op, "shape %s leaves no output with a weight of shape %s and this padding",
					graph.Tuple(t.peek().Shape), graph.Tuple(w.Shape)))
			}
			shape = append(shape, length)
			c.Slides[i].After -= extra[i] // so that no further window fits
		}
		checkShape(op, slices.Concat(shape, []int{c.Out / c.Groups}, w.Shape[2:]))
		c.Crops = true
		return c.Transposed(y, w, shape)
	})
}

// convolve does what a convolution and its transpose have in common, around fn, which is given a batch.
func (t *Tensor) convolve(op string, spatial int, weight, bias *Tensor, s *settings, fn func(c graph.Convolution, x, w *graph.Node) *graph.Node) *Tensor {
	x, w, b := t.node(op), weight.node(op), bias.optional(op)
	d := unify(op, numbers, &x, &w, &b)
	needImages(op, x, spatial)
	if len(w.Shape) != spatial+2 {
		panic(graph.Errorf(op, "needs a weight with %d axes, not shape %s", spatial+2, graph.Tuple(w.Shape)))
	}
	if s.groups < 1 || s.groups > maxSlide || w.Shape[0]%s.groups != 0 {
		panic(graph.Errorf(op, "a weight of shape %s does not split into %d groups", graph.Tuple(w.Shape), s.groups))
	}
	c := graph.Convolution{Groups: s.groups, Out: w.Shape[0], In: w.Shape[1], Slides: s.slides(op, w.Shape[2:], ones(spatial))}
	y := addBias(op, fn(c, withRank(x, spatial+2), w), b, 1)
	return wrap(y.Reshape(y.Shape[len(y.Shape)-len(x.Shape):]).Cast(d))
}

func (t *Tensor) needChannels(op string, w *graph.Node, groups, want int) {
	shape := t.peek().Shape
	if have := shape[len(shape)-len(w.Shape)+1]; have != want {
		panic(graph.Errorf(op, "an input of shape %s has %d channels, but a weight of shape %s in %d group(s) needs %d",
			graph.Tuple(shape), have, graph.Tuple(w.Shape), groups, want))
	}
}
