package lm

import (
	"math"
	"reflect"
	"slices"

	"github.com/tinyrepl/tinyrepl/internal/walk"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/models/blocks"
	"github.com/tinyrepl/tinyrepl/models/internal/frozen"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A runner is a network as it was at some time, and its jitted step. Sessions that share one may share what they have computed.
type runner struct {
	network  Network
	weights  []tensor.Version
	modes    []bool
	settings string // all else that a network of the zoo held
	hooked   bool   // the network had hooks, which may do something else each time
	ours     bool   // it is all the zoo's, without hooks, and so depends on nothing but the above
	short    int    // the length beyond which the network encodes all positions otherwise, as it does with a larger cache

	// step returns the logits after place last of each row of ids. Only a network of ours takes several rows, as a blocks.Pass does.
	step func(ids, start, last *tensor.Tensor, caches []*nn.KVCache) *tensor.Tensor
}

// current returns r, or a new runner if a weight has been given another value, added or removed, or a mode or a setting has changed,
// or if the network has or had hooks.
func (r *runner) current() *runner {
	network, zoo := r.network, ofZoo(r.network)
	now := &runner{network: network, hooked: nn.HasHooks(network), short: math.MaxInt}
	for _, t := range walk.All[tensor.Tensor](network) {
		now.weights = append(now.weights, t.Version())
	}
	for _, mode := range walk.All[tensor.Switch](network) {
		now.modes = append(now.modes, mode.On())
	}
	_, now.settings, _ = walk.Split[tensor.Tensor]([]reflect.Value{reflect.ValueOf(&zoo).Elem()})
	if r.step != nil && !r.hooked && !now.hooked && slices.Equal(r.weights, now.weights) && slices.Equal(r.modes, now.modes) && r.settings == now.settings {
		return r
	}
	for _, a := range walk.All[blocks.Attention](network) {
		if a.LongRotary != nil {
			now.short = min(now.short, a.ShortContext)
		}
	}
	now.ours = !now.hooked && zoo != nil && frozen.Safe(zoo)
	now.step = jitted(now, func(ids, start, last *tensor.Tensor, caches []*nn.KVCache) (logits *tensor.Tensor) {
		tensor.NoGrad(func() { logits = network.Head(network.Hidden(ids, start, caches).NarrowAt(1, last, 1)) })
		return logits
	})
	return now
}

// longest returns the greatest capacity that the caches of a sequence of some length may have.
func (r *runner) longest(length int) int {
	if length <= r.short {
		return min(r.network.Context(), r.short)
	}
	return r.network.Context()
}

// jitted returns a function of a runner's network, as fast as it may be made.
func jitted[F any](r *runner, fn F) F {
	switch {
	case r.hooked:
		return fn
	case r.ours:
		return jit.New(fn, jit.Frozen())
	}
	return jit.New(fn)
}

// ofZoo returns the zoo's own network that a Network is or holds, or nil.
func ofZoo(network Network) Network {
	if m, ok := network.(*Model); ok {
		return ofZoo(m.Network)
	}
	if frozen.IsOurs(network) {
		return network
	}
	return nil
}
