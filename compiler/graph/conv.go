package graph

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/size"
)

// A Convolution relates an input x of (batch, in, lengths...), a weight w of (out, in/groups, kernel...) and an output y.
// Each of the ops Conv, ConvTranspose and ConvWeight finds one of them, or its gradient, from the other two, and is differentiated by the other two ops.
type Convolution struct {
	Groups  int
	Crops   bool // the padding is not zeros around x, but what a transposed convolution cuts from it
	Out, In int  // the first two axes of w
	Slides  []Slide
}

// Forward returns y, which has the given shape.
func (c Convolution) Forward(x, w *Node, shape []int) *Node { return c.node(Conv, x, w, shape) }

// Transposed returns x, which has the given shape, for a y. That is also the gradient of x, given that of y.
func (c Convolution) Transposed(y, w *Node, shape []int) *Node {
	return c.node(ConvTranspose, y, w, shape)
}

func (c Convolution) node(op Op, a, b *Node, shape []int) *Node {
	ints := append(make([]int, 0, 4+5*len(c.Slides)), c.Groups, int(BoolBits(c.Crops)), c.Out, c.In)
	for _, s := range c.Slides {
		ints = append(ints, s.Kernel, s.Stride, s.Dilation, s.Before, s.After)
	}
	return composite(op, a.DType, shape, ints, a, b)
}

func convolutionOf(n *Node) Convolution {
	c := Convolution{Groups: n.Ints[0], Crops: n.Ints[1] == 1, Out: n.Ints[2], In: n.Ints[3]}
	for s := range slices.Chunk(n.Ints[4:], 5) {
		c.Slides = append(c.Slides, Slide{s[0], s[1], s[2], s[3], s[4]})
	}
	return c
}

// Slides returns how the window of a convolution moves along each of its last axes.
func (n *Node) Slides() []Slide { return convolutionOf(n).Slides }

func convRule(n *Node, i int, g *Node) *Node {
	c, a, b, shape := convolutionOf(n), n.Src[0], n.Src[1], n.Src[i].Shape
	switch {
	case n.Op == Conv && i == 0:
		return c.node(ConvTranspose, g, b, shape)
	case n.Op == Conv:
		return c.node(ConvWeight, a, g, shape)
	case n.Op == ConvTranspose && i == 0:
		return c.node(Conv, g, b, shape)
	case n.Op == ConvTranspose:
		return c.node(ConvWeight, g, a, shape)
	case i == 0:
		return c.node(ConvTranspose, b, g, shape)
	}
	return c.node(Conv, a, g, shape)
}

// ConvAxes tells the parts that the axes of a Contract play in a convolution at stride 1, with one group and no dilation:
//
//	y[batch, positions, Out] = the sum of image[batch, positions+taps, In] * other[taps, In, Out]
//
// The image is the first factor. In the gradient of the taps, the result and the other factor change places.
type ConvAxes struct {
	In, Out         int
	Positions, Taps []int // of the axes along which there are several taps
	OfTaps          bool
}

// The contractions run over (batch, group, out, in, positions..., kernel...).
const (
	batchAxis    = 0
	outAxis      = 2
	inAxis       = 3
	positionAxis = 4
)

// notPlain marks the Contract of a convolution that ConvAxes cannot describe.
var notPlain = new(ConvAxes)

// convAxes returns the parts of the axes, or notPlain. Each position takes so many axes.
func (c Convolution) convAxes(in, out, perPosition int, ofTaps bool) *ConvAxes {
	axes := &ConvAxes{In: in, Out: out, OfTaps: ofTaps}
	for i, s := range c.Slides {
		if c.Groups > 1 || s.Kernel > 1 && (s.Stride > 1 || s.Dilation > 1) {
			return notPlain
		} else if s.Kernel > 1 {
			axes.Positions, axes.Taps = append(axes.Positions, positionAxis+perPosition*i), append(axes.Taps, positionAxis+perPosition*len(c.Slides)+i)
		}
	}
	return axes
}

func (c Convolution) decompose(op Op, a, b *Node, shape []size.Size) *Node {
	if op == ConvTranspose {
		return c.transposed(a, b, shape)
	}
	n, patches := len(c.Slides), a.Windows(c.Slides, 0)
	patches = patches.ReshapeTo(slices.Concat(patches.Sizes()[:1], size.List(c.Groups, 1, c.In), patches.Sizes()[2:])...)
	var uncropped []*Node
	if c.Crops && Pads(c.Slides) {
		uncropped = append(uncropped, a.filled(Bool, 1, a.Sizes()[2:]...).Windows(c.Slides, 0))
	}
	other, axes := c.filters, append(AxesFrom(positionAxis+n, n), inAxis)
	positions, kernel := ones(n), b.Sizes()[2:]
	if op == ConvWeight {
		other, axes, positions, kernel = c.responses, append(AxesFrom(positionAxis, n), batchAxis), kernel, positions
	}
	return contractSparse(patches, other(b, positions, kernel), axes, uncropped, c.convAxes(inAxis, outAxis, 1, op == ConvWeight)).ReshapeTo(shape...)
}

// filters reshapes w, which is (out, in, ...), with the given sizes for the positions and the kernel.
func (c Convolution) filters(w *Node, positions, kernel []size.Size) *Node {
	return w.ReshapeTo(slices.Concat(size.List(1, c.Groups, c.Out/c.Groups, c.In), positions, kernel)...)
}

// responses reshapes y, which is (batch, out, ...), with the given sizes for the positions and the kernel.
func (c Convolution) responses(y *Node, positions, kernel []size.Size) *Node {
	return y.ReshapeTo(slices.Concat(y.Sizes()[:1], size.List(c.Groups, c.Out/c.Groups, 1), positions, kernel)...)
}

// transposed decomposes a ConvTranspose into x of a shape.
//
// With a stride s, write a position of the padded input as q*s + phase, and one of the kernel as
// tap*s + phase. Then x[q, phase] is the sum over the taps of y[q-tap] * w[tap, phase]: a
// convolution of stride 1 that has the phases as further outputs, and multiplies no inserted zeros.
// At stride 2, with many channels, each phase has only its own taps. Otherwise those with fewer are padded with zeros.
func (c Convolution) transposed(y, w *Node, shape []size.Size) *Node {
	if i := slices.IndexFunc(c.Slides, Slide.hasUnequalPhases); i >= 0 && c.In*c.Out/c.Groups >= minPhasedChannels && !IsGroup(y.Device) {
		return c.phaseByPhase(i, y, w, shape)
	}
	n, kernel := len(c.Slides), c.byPhase(w)
	taps, present, isPadded := kernel.Sizes()[2+n:], y.filled(Bool, 1, y.Sizes()[2:]...), false
	var reverse []Slide
	var counts, phases []size.Size // these run over (q, phase) for each axis
	for i, s := range c.Slides {
		r := Slide{Kernel: taps[i].Fixed(), Stride: 1, Dilation: s.Dilation}
		if s.Stride > 1 {
			r.Dilation = 1
		}
		first := s.Before / s.Stride // of the q that are not all padding
		count, before := shape[2+i].Plus(s.Before).CeilDiv(s.Stride).Plus(-first), r.Span()-1-first
		length := count.Plus(r.Span() - 1)
		isPadded = isPadded || before > 0 || !length.Plus(-before).AtMost(y.Sizes()[2+i])
		y, present, reverse = y.ResizeTo(2+i, before, length), present.ResizeTo(i, before, length), append(reverse, r)
		counts, phases = append(counts, count, size.Of(1)), append(phases, size.Of(1), kernel.Sizes()[2+i])
	}
	var nonzero []*Node
	if isPadded {
		nonzero = append(nonzero, present.Windows(reverse, 0).ReshapeTo(slices.Concat(counts, taps)...))
	}
	if kernel.Size() > w.Size() {
		nonzero = append(nonzero, c.byPhase(w.filled(Bool, 1, append(ones(2), w.Sizes()[2:]...)...)).ReshapeTo(slices.Concat(phases, taps)...))
	}
	x := contractSparse(c.responses(y.Windows(reverse, 0), counts, taps), c.filters(kernel, phases, taps),
		append(AxesFrom(positionAxis+2*n, n), outAxis), nonzero, c.convAxes(outAxis, inAxis, 2, false))

	x = x.ReshapeTo(slices.Concat(shape[:2], x.Sizes()[positionAxis:][:2*n])...)
	for i, s := range c.Slides {
		axis := 2 + i
		x = x.Pad(axis+1, 0, s.Stride-x.Shape[axis+1], 0)
		x = x.ReshapeTo(slices.Concat(x.Sizes()[:axis], []size.Size{counts[2*i].Times(s.Stride)}, x.Sizes()[axis+2:])...)
		x = x.ResizeTo(axis, -(s.Before % s.Stride), shape[axis])
	}
	return x
}

// minPhasedChannels is the fewest inputs times outputs for which zero taps cost more than interleaving the phases.
const minPhasedChannels = 32 * 32

func (s Slide) hasUnequalPhases() bool {
	return s.Stride == 2 && s.Dilation == 1 && s.Kernel > 1 && s.Kernel%2 == 1 && s.Before >= 0
}

// phaseByPhase is transposed with a convolution of its own for each phase along one axis, which has only that phase's taps.
func (c Convolution) phaseByPhase(i int, y, w *Node, shape []size.Size) *Node {
	axis, s := 2+i, c.Slides[i]
	each := slices.Clone(shape)
	each[axis] = shape[axis].CeilDiv(s.Stride)
	parts := make([]*Node, s.Stride)
	for r := range parts {
		phase, own := (r+s.Before)%s.Stride, c
		taps := (s.Kernel - phase + s.Stride - 1) / s.Stride
		own.Slides = slices.Clone(c.Slides)
		own.Slides[i] = Slide{Kernel: taps, Stride: 1, Dilation: 1, Before: (r + s.Before) / s.Stride}
		parts[r] = own.transposed(y, w.Slice(axis, phase, taps, s.Stride), each).unsqueeze(len(shape) - 1 - axis)
	}
	x := Join(axis+1, parts...).Sized(slices.Insert(slices.Clone(each), axis+1, size.Of(s.Stride)), size.Of(axis+1))
	each[axis] = each[axis].Times(s.Stride)
	return x.ReshapeTo(each...).ResizeTo(axis, 0, shape[axis])
}

// byPhase turns (out, in, kernel...) into (out, in, phases..., taps...), with the taps reversed, and zeros where a phase lacks one.
func (c Convolution) byPhase(w *Node) *Node {
	for i, s := range c.Slides {
		axis := 2 + 2*i // w is (out, in, phases so far..., taps so far..., this axis, ...)
		if s.Stride > 1 {
			w = w.Dilate(axis, s.Dilation)
		}
		length := w.Shape[axis]
		taps, phases := (length+s.Stride-1)/s.Stride, min(length, s.Stride)
		w = w.Pad(axis, 0, taps*phases-length, 0)
		w = w.Reshape(slices.Concat(w.Shape[:axis], []int{taps, phases}, w.Shape[axis+1:])).Flip(axis).MoveAxis(axis+1, 2+i)
	}
	return w
}
