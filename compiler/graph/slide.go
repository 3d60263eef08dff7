package graph

import "slices"

// A Slide says how a window moves along one axis.
type Slide struct {
	Kernel, Stride, Dilation int
	Before, After            int // the padding
}

// Span is the distance that a window covers.
func (s Slide) Span() int { return (s.Kernel-1)*s.Dilation + 1 }

// Count is how many windows fit along an axis of the given length.
func (s Slide) Count(length int) int { return (s.Before+length+s.After-s.Span())/s.Stride + 1 }

// Pads reports whether windows reach beyond an end of some axis.
func Pads(slides []Slide) bool {
	return slices.ContainsFunc(slides, func(s Slide) bool { return s.Before > 0 || s.After > 0 })
}

// Windows turns (..., lengths...) into (..., counts..., kernel...), padding with the given bits.
func (n *Node) Windows(slides []Slide, fill uint64) *Node {
	first := len(n.Shape) - len(slides)
	for i, s := range slides {
		n = n.Pad(first+i, s.Before, s.After, fill)
	}
	for i, s := range slides {
		n = n.Window(first+i, s.Kernel, s.Stride, s.Dilation)
	}
	return n
}
