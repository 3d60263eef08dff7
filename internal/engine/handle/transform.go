package handle

import (
	"sync/atomic"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/goroutine"
)

// A transform is one call of Autocast, Vmap, JVP or Checkpoint, as its goroutine and those that it starts see it.
type transform struct {
	outer *transform
	ended atomic.Bool

	mode  graph.Mode                  // with that of the calls around it
	batch atomic.Pointer[graph.Batch] // of a Vmap, until it ends
}

var (
	transforms   goroutine.Key[transform]
	anyTransform atomic.Bool // which spares other programs the search
)

const outlivedAutocast = "this goroutine or iter.Pull iterator was started inside Autocast and went on after it, so the precision is in doubt; " +
	"start it outside Autocast, or call Autocast in it"

// currentTransform returns the innermost call that the caller is in, or nil, and whether it has outlived one that set another precision.
func currentTransform() (t *transform, outlived bool) {
	if !anyTransform.Load() {
		return nil, false
	}
	latest := transforms.Get()
	for t = latest; t != nil && t.ended.Load(); {
		t = t.outer
	}
	return t, latest.modeOrZero().Autocast != t.modeOrZero().Autocast
}

func (t *transform) modeOrZero() graph.Mode {
	if t == nil {
		return graph.Mode{}
	}
	return t.mode
}

// CurrentMode returns how the transforms around the caller change what ops build.
func CurrentMode() graph.Mode {
	t, _ := currentTransform()
	return t.modeOrZero()
}

// transformed runs fn in the current mode as changed by change, and in a batch unless that is nil.
func transformed(change func(*graph.Mode), batch *graph.Batch, fn func()) {
	anyTransform.Store(true)
	outer, _ := currentTransform()
	t, labels := &transform{outer: outer, mode: outer.modeOrZero()}, goroutine.Current()
	change(&t.mode)
	t.batch.Store(batch)
	defer func() {
		t.ended.Store(true)
		t.batch.Store(nil)
		labels.Install()
	}()
	transforms.Bind(t).Install()
	fn()
}

// Autocast runs fn with a small float as its lower precision. Float32 stands for none.
func Autocast(dtype graph.DType, fn func()) {
	transformed(func(m *graph.Mode) {
		if m.Autocast = graph.Bool; dtype.IsSmallFloat() {
			m.Autocast = dtype
		}
	}, nil, fn)
}

// AutocastType returns the caller's lower precision, if it has one or has outlived one.
func AutocastType() (dtype graph.DType, on, outlived bool) {
	t, outlived := currentTransform()
	dtype = t.modeOrZero().Autocast
	return dtype, dtype.IsSmallFloat(), outlived
}

// OutlivedAutocast returns the error of an op whose precision is in doubt.
func OutlivedAutocast(op string) *graph.Error { return graph.Errorf(op, outlivedAutocast) }

// Vmap returns what fn makes of each element along the first axis of some nodes, stacked.
func Vmap(fn func(samples []*graph.Node) *graph.Node, xs []*graph.Node) *graph.Node {
	Lift(xs)
	batch, samples := graph.NewBatch(xs[0].Shape[0]), make([]*graph.Node, len(xs))
	for i, x := range xs {
		samples[i] = batch.Sample(x)
	}
	var y *graph.Node
	transformed(func(m *graph.Mode) { m.Inline, m.Vmap = true, true }, batch, func() { y = fn(samples) })
	return batch.Stack(y)
}

// perSample returns a random key with which each sample of each Vmap around the caller draws numbers of its own.
func perSample(key *graph.Node) *graph.Node {
	t, _ := currentTransform()
	if !t.modeOrZero().Vmap {
		return key
	}
	SideEffect() // since a batch must know its stand-ins
	return t.sample(key)
}

func (t *transform) sample(key *graph.Node) *graph.Node {
	if t == nil {
		return key
	}
	key = t.outer.sample(key)
	if batch := t.batch.Load(); batch != nil {
		return batch.Sample(key.Expand([]int{batch.Size()}))
	}
	return key
}

// checkNotPerSample panics if an op would keep a value of one sample of Vmap, where there is only one place for all.
func checkNotPerSample(op string, n *graph.Node, instead string) {
	if n != nil && n.PerSample {
		panic(graph.Errorf(op, "a tensor from inside Vmap has a value for each sample, and there is only one place to keep it; %s", instead))
	}
}

// Checkpoint returns what fn makes of the handle x, such that its gradient computes that again.
func Checkpoint(fn func() *graph.Node, x *Var) *graph.Node {
	var tape *graph.Tape
	ends := []*graph.Node{x.Load(), nil}
	if t := currentTrace(); t != nil {
		tape, ends[0] = &t.Tape, t.Lift(ends[0])
	}
	since := tape.Now()
	transformed(func(m *graph.Mode) { m.Inline = true }, nil, func() { ends[1] = fn() })
	if y := ends[1]; !y.Tracked || y.InLoop {
		return y
	}
	return memoized(graph.KeyOf("Checkpoint", float64(since)), ends, func() *graph.Node { return ends[1].Checkpoint(ends[0], since) })
}

// memoized returns what build makes of some nodes, which it first puts on the tape if there is one.
func memoized(key graph.Key, inputs []*graph.Node, build func() *graph.Node) *graph.Node {
	if t := currentTrace(); t != nil {
		return t.Memoize(key, inputs, false, func() []*graph.Node { return []*graph.Node{build()} })[0]
	}
	return build()
}

// JVP returns what fn makes of x, and its derivative in the direction v.
func JVP(fn func(x *Var) *graph.Node, x, v *graph.Node) (y, dy *graph.Node) {
	var own []*graph.Node
	leaf := func(value *graph.Node) *Var {
		l := New(value)
		l.Set(Registered, true) // so it is no weight that a model has lost
		l.store(currentTrace(), value, true)
		own = append(own, l.Peek())
		return l
	}
	withGradients(func() {
		var input *Var
		if x.Tracked {
			input = New(x.Alias()) // since fn may also capture x, as a constant
		} else {
			input = leaf(x)
		}
		x = input.Peek()
		transformed(func(m *graph.Mode) { m.Inline, m.Dual = true, true }, nil, func() { y = fn(input) })
		nodes := []*graph.Node{y, x, v, leaf(y.Like(0)).Peek()}
		transformed(func(m *graph.Mode) { m.Tangent = true }, nil, func() {
			dy = memoized(graph.KeyOf("JVP"), nodes, func() *graph.Node { return graph.Tangent(nodes[0], nodes[1], nodes[2], nodes[3]) })
		})
	})
	outside := func(n *graph.Node) *graph.Node {
		return memoized(graph.KeyOf("JVP's result", float64(graph.BoolBits(GradientsOff()))), append([]*graph.Node{n}, own...), func() *graph.Node {
			if GradientsOff() || !n.HasHistoryBeside(own...) {
				return n.Detach()
			}
			return n
		})
	}
	return outside(y), outside(dy)
}

// onlyTangent returns n such that it passes a derivative in forward mode, and no gradient. Nor does that derivative pass one.
func onlyTangent(n *graph.Node) *graph.Node {
	return n.Custom(func(grad, _ *graph.Node) []*graph.Node {
		if !CurrentMode().Tangent {
			return []*graph.Node{nil}
		}
		return []*graph.Node{onlyTangent(grad)}
	}, n)
}

// withGradients runs fn as if it were not inside NoGrad.
func withGradients(fn func()) {
	if !GradientsOff() {
		fn()
		return
	}
	defer goroutine.Current().Install()
	noGradCalls.Bind(nil).Install()
	within(func(s *scope) { s.noGrad, s.call = false, nil }, fn)
}
