package distributed

import (
	"fmt"
	"slices"

	"github.com/tinyrepl/tinyrepl/accel/ranks"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A bucket is sent when it has so many bytes. The first is small, so that the network starts early.
const (
	firstBucketBytes = 1 << 20
	bucketBytes      = 25 << 20
)

// AverageGradients replaces the gradients of params by their mean over the ranks, each weighted by its
// samples: the number that its loss is the mean of. That is the gradient of one batch of all those samples.
// Call it between Backward and Step. The gradients of the last parameters travel while the others are computed.
// It panics if a sample of the weights shows that the ranks no longer have the same, beyond rounding.
//
// To accumulate gradients, call it after each Backward. One call after the last is as good only if
// all those batches were divided alike, or if each loss was weighted by its part of samples.
//
// A rank without samples may leave out Backward, unless the loss is scaled. A parameter that has a gradient on no rank gets none.
// Inside a jitted function, the ranks that call Backward must all reach the same parameters, and every parameter if any rank leaves it out.
//
// A loss with class weights or ignored labels needs [World.Reweight] first.
// With loss scaling all ranks skip the same steps, though perhaps not those that one device would.
//
// The weights may differ between ranks by a thousandth of their size, or 3% in half precision. Gradients travel in buckets of
// 25 MiB, the first of 1 MiB.
func (w *World) AverageGradients(params []*tensor.Tensor, samples int) {
	const op = "AverageGradients"
	if samples < 0 {
		panic(graph.Errorf(op, "the number of samples is %d, but may not be negative", samples))
	}
	if w.alone(op) {
		return
	}
	buckets := fill(params)
	if len(buckets) == 0 {
		panic(graph.Errorf(op, "none of the %d parameters requires gradients", len(params)))
	}
	var x handle.Exchange
	var all []*handle.Var
	checked := w.compareWeights(&x, buckets)
	for i, b := range buckets {
		packed := b.pack(samples)
		b.sum = x.Add(w.op(ranks.AllReduce, packed, fmt.Sprintf("%s%s\nbucket %d of %d", op, b.text, i+1, len(buckets))), packed, packed.Shape)
		all = append(all, b.params...)
	}
	losses, _ := handle.Passes(all)
	x.Run(append(losses, checked)...)
	idle := !slices.ContainsFunc(all, func(p *handle.Var) bool { return p.Grad() != nil })
	for _, b := range buckets {
		b.unpack(idle)
	}
}

// A bucket is parameters whose gradients are summed as one vector. That ends with a tally: for each
// parameter 1 if it has a gradient, and then the number of samples.
type bucket struct {
	params []*handle.Var
	dtype  graph.DType
	device string
	size   int // without the tally
	text   string
	sum    *graph.Node
}

// fill puts the parameters in buckets from last to first, which is about the order in which their gradients come.
func fill(params []*tensor.Tensor) (buckets []*bucket) {
	seen := map[*tensor.Tensor]bool{}
	for i, p := range slices.Backward(params) {
		n := varOf(p).Peek()
		if seen[p] || !n.Tracked {
			continue
		}
		limit := firstBucketBytes
		at := slices.IndexFunc(buckets, func(b *bucket) bool {
			fits := b.dtype == summed(n.DType) && b.device == home(n) && b.size*b.dtype.Size() < limit
			limit = bucketBytes
			return fits
		})
		if at < 0 {
			at, buckets = len(buckets), append(buckets, &bucket{dtype: summed(n.DType), device: home(n)})
		}
		b := buckets[at]
		b.params, b.size, seen[p] = append(b.params, varOf(p)), b.size+n.Size(), true
		b.text += fmt.Sprintf("\nparameter %d of %s", i, form(n))
	}
	return buckets
}

func (b *bucket) pack(samples int) *graph.Node {
	var parts []*graph.Node
	tally := make([]float64, len(b.params)+1)
	for i, p := range b.params {
		shape, grad := []int{p.Peek().Size()}, p.Grad()
		part := graph.NewConst(b.dtype, shape, b.device, 0)
		if grad != nil {
			if tally[i] = 1; samples > 0 { // the mean of no samples may be NaN
				part = grad.To(b.device).Cast(b.dtype).Mul(graph.NewScalar(b.dtype, grad.Shape, b.device, b.dtype.FromInt(int64(samples)))).Reshape(shape)
			}
		}
		parts = append(parts, part)
	}
	tally[len(b.params)] = float64(samples)
	return graph.Join(0, append(parts, varOf(tensor.NewAs(tensor.DType(b.dtype), tally).To(b.device)).Load())...)
}

// unpack gives the parameters their gradients. An idle rank has none of its own.
func (b *bucket) unpack(idle bool) {
	tally := func(i int) *graph.Node { return b.sum.Slice(0, b.size+i, 1, 1) }
	samples, start := tally(len(b.params)), 0
	samples = samples.Binary(graph.Max, samples.Like(1))
	var holders []float64 // read only if need be, since that waits for the device
	for i, p := range b.params {
		n := p.Peek()
		mean := b.sum.Slice(0, start, n.Size(), 1).Div(samples.Expand([]int{n.Size()})).Reshape(n.Shape).Cast(n.DType)
		start += n.Size()
		reached := true
		if p.Grad() == nil && handle.Tracing() {
			reached = idle
			expectReached(tally(i), reached, n)
		} else if p.Grad() == nil {
			if holders == nil {
				holders = (*tensor.Tensor)(handle.New(b.sum.Slice(0, b.size, len(b.params), 1))).Float64s()
			}
			reached = holders[i] > 0
		}
		if reached {
			p.SetGrad(mean.Beside(n))
		}
	}
}

// expectReached has each call of a jitted function check what its trace took for granted: whether any rank has a gradient for a parameter.
func expectReached(holders *graph.Node, reached bool, param *graph.Node) {
	wrong, shape := holders.Like(0).Less(holders), graph.Tuple(param.Shape)
	if reached {
		wrong = holders.Equal(holders.Like(0))
	}
	handle.Realize(holders.Assert(wrong, holders, func(count int64) *graph.Error {
		return graph.Errorf("AverageGradients", "a parameter of shape %s has a gradient on %d ranks, which a jitted function that does not reach it cannot foresee; "+
			"call Backward on every rank, and reach the same parameters", shape, count)
	}))
}
