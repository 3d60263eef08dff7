package blocks

import (
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Experts is a mixture of gated MLPs, which takes the place of one in a [Layer]. The router chooses some for each token,
// and only those compute it. It needs either Gate and Up, or GateUp, as in an [MLP].
type Experts struct {
	Names Names
	Hooks nn.Hooks

	Router     nn.Layer // gives a logit for each expert
	Gate, Up   *nn.GroupedLinear
	GateUp     *nn.GroupedLinear
	Activation nn.Layer // which sees tokens in the order of their experts, with padding
	Down       *nn.GroupedLinear

	Chosen     int     // for each token
	Normalized bool    // the probabilities of those are scaled to add up to 1
	Jitter     float64 // in training, each feature of the input is scaled by a draw within this of 1

	mode nn.Mode
}

// Forward maps (..., width) to (..., width).
func (e *Experts) Forward(x *tensor.Tensor) *tensor.Tensor { return e.Hooks.Call(x, e.forward) }

func (e *Experts) forward(x *tensor.Tensor) *tensor.Tensor {
	if e.Jitter != 0 && e.mode.Training() {
		x = x.Mul(tensor.Uniform(1-e.Jitter, 1+e.Jitter, x.Shape()...).To(x.Device()).Cast(x.DType()))
	}
	tokens := x.Reshape(-1, x.Dim(-1))
	logits := e.Router.Forward(tokens)
	if e.Chosen < 1 || e.Chosen > logits.Dim(1) || logits.Dim(1) != e.Down.Weight.Dim(0) {
		panic(tensor.Errorf("Experts", "cannot choose %d of %d experts by %d logits", e.Chosen, e.Down.Weight.Dim(0), logits.Dim(1)))
	}
	shares, chosen := loading.Widened(logits).Softmax(1).TopK(e.Chosen, 1) // (tokens, Chosen)
	if e.Normalized {
		shares = shares.Div(shares.SumKeep(1))
	}
	t := newTiles(chosen, logits.Dim(1))
	y := e.Down.Forward(e.widen(tokens.Embedding(t.tokens), t.experts), t.experts) // (tiles, rows, width)
	return y.Flatten(0, 1).Embedding(t.places).Mul(shares.Unsqueeze(2)).Sum(1).Cast(y.DType()).Reshape(x.Shape()...)
}

func (e *Experts) widen(x, experts *tensor.Tensor) *tensor.Tensor {
	if e.GateUp == nil {
		return apply(e.Activation, e.Gate.Forward(x, experts)).Mul(e.Up.Forward(x, experts))
	}
	return gated(e.Activation, e.GateUp.Forward(x, experts))
}

// tiles deals tokens out to their experts in tiles of equal size, each of one expert. There are enough for any choices,
// so that no shape depends on them, and a jitted function can do it.
type tiles struct {
	experts *tensor.Tensor // (tiles)
	tokens  *tensor.Tensor // (tiles, rows): the number of each, and 0 at padding
	places  *tensor.Tensor // (tokens, chosen): the row that has each choice, counting through all tiles
}

func newTiles(chosen *tensor.Tensor, experts int) tiles {
	arange := func(n int) *tensor.Tensor { return tensor.Arange(n).To(chosen.Device()) }
	choices, n := chosen.Flatten(), chosen.Size()
	owners := arange(chosen.Dim(0)).Unsqueeze(1).Expand(chosen.Shape()...).Flatten() // the token of each choice
	if jit.Exporting() {                                                             // each expert takes all tokens, which has one form for any number of them
		tokens := chosen.Dim(0)
		return tiles{arange(experts), arange(tokens).Expand(experts, tokens), chosen.Mul(tokens).Add(arange(tokens).Unsqueeze(1))}
	}
	count, rows := tiling(chosen.Dim(0), n, experts)
	if rows == 1 {
		return tiles{choices, owners.Unsqueeze(1), arange(n).Reshape(chosen.Shape()...)}
	}
	soFar := choices.Unsqueeze(1).Eq(arange(experts)).CumSum(0) // (choices, experts)
	needed := soFar.Index(-1).Add(rows - 1).FloorDiv(rows)      // tiles, by each expert
	ends := needed.CumSum(0)
	places := ends.Sub(needed).Embedding(choices).Mul(rows).Add(soFar.Gather(1, choices.Unsqueeze(1)).Squeeze(1)).Sub(1)
	return tiles{
		experts: ends.Le(arange(count).Unsqueeze(1)).Sum(1).Minimum(experts - 1),
		tokens:  tensor.ZerosLike(arange(count*rows)).Scatter(0, places, owners).Reshape(count, rows),
		places:  places.Reshape(chosen.Shape()...),
	}
}

// tiling returns the cheapest tiles that hold so many choices however they fall. Small ones read weights more often, and large ones have more padding.
func tiling(tokens, choices, experts int) (count, rows int) {
	const reading = 8 // a matrix takes about as long to read as to multiply by so many rows
	count, rows = choices, 1
	for size := 2; size < 2*tokens; size *= 2 {
		used := min(experts, choices)
		most := min((choices+used*(size-1))/size, used*((tokens+size-1)/size))
		if most*(reading+size) < count*(reading+rows) {
			count, rows = most, size
		}
	}
	return count, rows
}

// A Router is a linear map without bias. Unlike an nn.Linear it is neither quantised nor adapted, since a small change to it changes the experts.
type Router struct {
	Weight *tensor.Tensor // (experts, width)
	Hooks  nn.Hooks
}

// Forward maps (tokens, width) to the logits of the experts.
func (r *Router) Forward(x *tensor.Tensor) *tensor.Tensor {
	return r.Hooks.Call(x, func(x *tensor.Tensor) *tensor.Tensor { return x.Linear(r.Weight, nil) })
}
