package blocks

import (
	"math"

	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Patches turns images into the tokens of a vision transformer: Class, then Registers, then one for each patch, row by row.
// It needs Projection and Positions.
type Patches struct {
	Names Names
	Hooks nn.Hooks

	Projection nn.Layer       // a convolution whose stride is its size
	Class      *tensor.Tensor // (..., width)
	Registers  *tensor.Tensor // (1, count, width); they have no positions
	Positions  *tensor.Tensor // (..., tokens, width): that of Class, and those of a square of patches
	Dropout    nn.Layer

	Size      int  // the side in pixels that images must have. With 0 they may have any, and the positions are resized bicubically
	Antialias bool // of that resizing
}

// Forward maps (batch, channels, height, width) to (batch, tokens, width).
func (p *Patches) Forward(x *tensor.Tensor) *tensor.Tensor { return p.Hooks.Call(x, p.forward) }

func (p *Patches) forward(x *tensor.Tensor) *tensor.Tensor {
	if x.Rank() != 4 {
		panic(tensor.Errorf("Patches", "needs a batch of images, not shape %s", tensor.Shape(x.Shape())))
	}
	if p.Size > 0 && (x.Dim(2) != p.Size || x.Dim(3) != p.Size) {
		panic(tensor.Errorf("Patches", "needs a batch of images of %d×%d pixels, not shape %s", p.Size, p.Size, tensor.Shape(x.Shape())))
	}
	x = p.Projection.Forward(loading.Narrowed(x, p, p.Projection))
	width, tokens := x.Dim(1), []*tensor.Tensor(nil)
	positions := p.Positions.Reshape(1, -1, width)
	if p.Class != nil {
		tokens = append(tokens, p.Class.Reshape(1, 1, width).Add(positions.Narrow(1, 0, 1)).Expand(x.Dim(0), 1, width))
		positions = positions.Narrow(1, 1, positions.Dim(1)-1)
	}
	if p.Registers != nil {
		tokens = append(tokens, p.Registers.Expand(x.Dim(0), p.Registers.Dim(1), width))
	}
	tokens = append(tokens, x.Flatten(2).Transpose(1, 2).Add(p.resized(positions, x.Dim(2), x.Dim(3))))
	return apply(p.Dropout, tensor.Cat(1, tokens...))
}

// resized maps the positions of a square of patches, (1, side², width), to (1, rows·columns, width).
func (p *Patches) resized(positions *tensor.Tensor, rows, columns int) *tensor.Tensor {
	side := int(math.Sqrt(float64(positions.Dim(1))))
	if rows == side && columns == side {
		return positions
	}
	var opts []tensor.Option
	if p.Antialias {
		opts = append(opts, tensor.Antialias())
	}
	grid := positions.Transpose(1, 2).Unflatten(2, side, side)
	return grid.Interpolate([]int{rows, columns}, "bicubic", opts...).Flatten(2).Transpose(1, 2)
}

// DropPath is stochastic depth: in training it zeroes a residual branch for a share of the samples, and scales it up for the others.
type DropPath struct {
	Rate float64

	mode  nn.Mode
	hooks nn.Hooks
}

// Forward keeps the shape of x, whose first axis is the samples.
func (l *DropPath) Forward(x *tensor.Tensor) *tensor.Tensor {
	return l.hooks.Call(x, func(x *tensor.Tensor) *tensor.Tensor {
		if l.Rate == 0 || !l.mode.Training() {
			return x
		}
		kept := tensor.Ones(x.Dim(0)).To(x.Device()).Dropout(l.Rate).Cast(x.DType())
		for kept.Rank() < x.Rank() {
			kept = kept.Unsqueeze(1)
		}
		return x.Mul(kept)
	})
}

// HiddenStates runs layers in turn, and returns x and what each gives.
func HiddenStates(x *tensor.Tensor, layers ...nn.Layer) []*tensor.Tensor {
	states := []*tensor.Tensor{x}
	for i, l := range layers {
		states = append(states, l.Forward(states[i]))
	}
	return states
}
