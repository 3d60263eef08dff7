// Package frozen gives the zoo's own calls the speed of jit.Frozen, without asking anything of their users.
package frozen

import (
	"reflect"
	"slices"
	"sync"

	"github.com/tinyrepl/tinyrepl/internal/walk"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A Func holds a frozen function of a network of the zoo, which depends on nothing but what that network holds. Its zero value is ready.
type Func[F any] struct {
	latest sync.Map // has at most one entry; a model's walkers do not look inside
}

type entry[F any] struct {
	network  any
	tensors  []*tensor.Tensor
	settings string
	call     F
}

// Of returns fn, frozen. It freezes it anew if the network is another, or has been given other tensors, layers or settings.
// While the network has hooks it returns fn as it is, so that they can read what they are shown.
func (f *Func[F]) Of(network any, fn F) F {
	if nn.HasHooks(network) {
		return fn
	}
	tensors, settings, _ := walk.Split[tensor.Tensor]([]reflect.Value{reflect.ValueOf(network)})
	if held, ok := f.latest.Load(nil); ok {
		if e := held.(*entry[F]); e.network == network && e.settings == settings && slices.Equal(e.tensors, tensors) {
			return e.call
		}
	}
	e := &entry[F]{network, tensors, settings, jit.New(fn, jit.Frozen())}
	f.latest.Store(nil, e)
	return e.call
}
