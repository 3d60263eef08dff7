// Package frozen gives the zoo's own calls the speed of jit.Frozen, without asking anything of their users.
package frozen

import (
	"reflect"
	"slices"
	"strings"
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
// While the network has hooks it returns fn as it is, so that they can read what they are shown. One that is not [Safe] is only jitted.
// parts are whatever else fn depends on, and count as the network's.
func (f *Func[F]) Of(network any, fn F, parts ...any) F {
	if nn.HasHooks(network) || nn.HasHooks(parts) {
		return fn
	}
	tensors, settings, _ := walk.Split[tensor.Tensor]([]reflect.Value{reflect.ValueOf(network), reflect.ValueOf(parts)})
	if held, ok := f.latest.Load(nil); ok {
		if e := held.(*entry[F]); e.network == network && e.settings == settings && slices.Equal(e.tensors, tensors) {
			return e.call
		}
	}
	var opts []jit.Option
	if Safe(network) && Safe(parts) {
		opts = append(opts, jit.Frozen())
	}
	e := &entry[F]{network, tensors, settings, jit.New(fn, opts...)}
	f.latest.Store(nil, e)
	return e.call
}

// Safe reports whether a network has no block of a user's in place of its own. Such a one may depend on any variable.
func Safe(network any) bool {
	isLeaf := func(t reflect.Type) bool { return t == reflect.TypeFor[*tensor.Tensor]() }
	return !slices.ContainsFunc(walk.Places(network, isLeaf), func(p *walk.Place) bool {
		v := p.Value
		return v.Kind() == reflect.Interface && v.NumMethod() > 0 && !v.IsNil() && !IsOurs(v.Interface())
	})
}

// IsOurs reports whether the methods of a layer are those of the zoo or of package nn.
func IsOurs(layer any) bool {
	t := reflect.TypeOf(layer)
	if t == nil || t == reflect.TypeFor[nn.Func]() {
		return false
	}
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	const module = "github.com/tinyrepl/tinyrepl/"
	return t.PkgPath() == module+"nn" || strings.HasPrefix(t.PkgPath(), module+"models/")
}
