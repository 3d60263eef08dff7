package nn

import (
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/tinyrepl/tinyrepl/internal/fault"
	"github.com/tinyrepl/tinyrepl/internal/walk"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Hooks, as a field of a layer, holds the hooks that are attached to it. The layer does its work through [Hooks.Call].
// A field that is embedded or called Hooks or hooks goes by the name of its layer. Any other has a name of its own, as
// a tensor would, and so marks a point inside the layer. The zero value has no hooks.
type Hooks struct{ attached *[]*hook } // replaced whole and atomically; go vet would not let a model copy an atomic.Pointer

// A hook has one or more of these functions.
type hook struct {
	before   func(x *tensor.Tensor) *tensor.Tensor
	after    func(x, y *tensor.Tensor) *tensor.Tensor
	backward func(grad *tensor.Tensor) *tensor.Tensor

	reached atomic.Bool // one of its layers has been called
}

func (h *Hooks) address() *unsafe.Pointer { return (*unsafe.Pointer)(unsafe.Pointer(&h.attached)) }

func (h *Hooks) list() []*hook {
	if list := (*[]*hook)(atomic.LoadPointer(h.address())); list != nil {
		return *list
	}
	return nil
}

func (h *Hooks) setList(list []*hook) {
	if len(list) == 0 {
		atomic.StorePointer(h.address(), nil)
	} else {
		atomic.StorePointer(h.address(), unsafe.Pointer(&list))
	}
}

// Call returns forward(x), with the hooks run around it. A nil forward returns x.
func (h *Hooks) Call(x *tensor.Tensor, forward func(x *tensor.Tensor) *tensor.Tensor) *tensor.Tensor {
	hooks := h.list()
	for _, k := range hooks {
		if k.reached.Store(true); k.before != nil {
			x = through(k.before, x)
		}
	}
	y := x
	if forward != nil {
		y = forward(x)
	}
	for _, k := range hooks {
		if k.after != nil {
			y = through(func(y *tensor.Tensor) *tensor.Tensor { return k.after(x, y) }, y, x)
		}
	}
	for _, k := range slices.Backward(hooks) { // since a gradient meets the last one first
		if k.backward != nil {
			y = onGradient(y, k.backward)
		}
	}
	return y
}

// through returns what a hook makes of t, which is t itself if it returns nil. The hook may keep t and the others.
func through(hook func(*tensor.Tensor) *tensor.Tensor, t *tensor.Tensor, others ...*tensor.Tensor) *tensor.Tensor {
	var changed *tensor.Tensor
	tensor.Observe(func() { changed = hook(t) }, append(others, t)...)
	if changed == nil {
		return t
	}
	return changed
}

// onGradient returns y such that its gradient passes through a hook. It has one even if all before it is frozen.
func onGradient(y *tensor.Tensor, hook func(*tensor.Tensor) *tensor.Tensor) *tensor.Tensor {
	if !y.DType().IsFloat() {
		panic(tensor.Errorf("RegisterBackwardHook", "the layer's output is %v, which has no gradient", y.DType()))
	}
	if !y.RequiresGrad() {
		y = y.Detach().SetRequiresGrad(true)
		tensor.Register([]*tensor.Tensor{y}, false) // it is no weight that the model has lost
	}
	return y.WithGradient(func(grad, _ *tensor.Tensor, _ []*tensor.Tensor) []*tensor.Tensor {
		return []*tensor.Tensor{through(hook, grad)}
	}, y)
}

// RegisterForwardHook calls hook with the input and the output of the named layer whenever that runs. What it returns takes
// the place of the output, unless it is nil. Hooks run in the order in which they were attached.
//
// The name is one of [LayerNames], in which * may stand for any one part, as in "h.*.mlp". It panics if there is no such layer.
// Of several inputs or outputs, a hook gets the first. A layer that has several names calls it for all its uses.
//
// A hook runs at each call of a jitted function too, even a frozen one. It cannot read elements there,
// but the tensors that it is given or makes have their values once the function has returned.
//
// A layer without [Hooks] that is held as a [Layer] is replaced there by one that wraps it, until its last hook is removed.
func RegisterForwardHook(model any, name string, hook func(x, y *tensor.Tensor) *tensor.Tensor) *Hook {
	return register("RegisterForwardHook", model, name, afterHook(hook))
}

// RegisterForwardPreHook is [RegisterForwardHook] for a hook that runs before the layer, and may replace its input.
func RegisterForwardPreHook(model any, name string, before func(x *tensor.Tensor) *tensor.Tensor) *Hook {
	return register("RegisterForwardPreHook", model, name, &hook{before: before})
}

// RegisterBackwardHook is [RegisterForwardHook] for the gradient of the layer's output, which the hook may replace by one of
// the same shape and type. Attach it before the forward pass. That output then requires gradients, even in a frozen model.
func RegisterBackwardHook(model any, name string, backward func(grad *tensor.Tensor) *tensor.Tensor) *Hook {
	return register("RegisterBackwardHook", model, name, &hook{backward: backward})
}

func afterHook(after func(x, y *tensor.Tensor) *tensor.Tensor) *hook { return &hook{after: after} }

// A Hook stands for a function that has been attached to layers.
type Hook struct{ undo []func() }

var attaching struct {
	sync.Mutex
	count atomic.Int64 // of the hooks on all layers
}

func register(op string, model any, name string, k *hook) *Hook {
	if k.before == nil && k.after == nil && k.backward == nil {
		panic(tensor.Errorf(op, "the hook is nil"))
	}
	h, seen := new(Hook), map[any]bool{}
	for _, p := range pointsNamed(op, model, name) {
		if !seen[p.identity] {
			seen[p.identity] = true
			h.attach(p, k)
		}
	}
	h.undo = append(h.undo, func() {
		if !k.reached.Load() {
			fault.Warn("the hook on %q never ran, since nothing called that layer's Forward through the model; using its weights or its parts is no call", name)
		}
	})
	return h
}

func (h *Hook) attach(p point, k *hook) {
	attaching.Lock()
	defer attaching.Unlock()
	hooks, release := p.open()
	hooks.setList(append(slices.Clip(hooks.list()), k))
	attaching.count.Add(1)
	h.undo = append(h.undo, func() {
		hooks.setList(slices.DeleteFunc(slices.Clone(hooks.list()), func(other *hook) bool { return other == k }))
		if attaching.count.Add(-1); hooks.list() == nil && release != nil {
			release()
		}
	})
	jit.Reset() // or a function that was traced without the hook would skip it
}

// Remove detaches the hook, and warns if none of its layers was ever called. A second call does nothing.
func (h *Hook) Remove() {
	attaching.Lock()
	defer attaching.Unlock()
	for _, undo := range h.undo {
		undo()
	}
	h.undo = nil
}

// HasHooks reports whether a hook is attached to any layer in model. A fast path that would bypass a layer should ask.
func HasHooks(model any) bool {
	return attaching.count.Load() > 0 && slices.ContainsFunc(places(model), func(p *walk.Place) bool {
		switch held := p.Value.Addr().Interface().(type) {
		case *Hooks:
			return held.list() != nil
		case *Sequential:
			return held.hooks() != nil
		}
		return false
	})
}

// Outputs calls run, and returns the outputs of the named layers: for each, one for every time that it ran.
// Names are as for [RegisterForwardHook]. It panics if one of the layers did not run.
func Outputs(model any, run func(), names ...string) map[string][]*tensor.Tensor {
	const op = "Outputs"
	if len(names) == 0 {
		panic(tensor.Errorf(op, "needs the name of a layer; %s", listed(LayerNames(model))))
	}
	var mu sync.Mutex
	outputs, all, wanted := map[string][]*tensor.Tensor{}, new(Hook), []string(nil)
	defer all.Remove()
	for _, name := range names {
		for _, p := range pointsNamed(op, model, name) {
			if slices.Contains(wanted, p.name) {
				continue
			}
			wanted = append(wanted, p.name)
			all.attach(p, afterHook(func(_, y *tensor.Tensor) *tensor.Tensor {
				mu.Lock()
				defer mu.Unlock()
				outputs[p.name] = append(outputs[p.name], y)
				return nil
			}))
		}
	}
	run()
	for _, name := range wanted {
		if outputs[name] == nil {
			panic(tensor.Errorf(op, "the layer %q did not run", name))
		}
	}
	return outputs
}
