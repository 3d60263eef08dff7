package export

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A function is what is being exported, with what its traces have in common.
type function struct {
	fn      func(state.Dict) state.Dict
	inputs  []input // by name
	values  map[*handle.Var]*graph.Node
	weights map[*graph.Node]int // numbers those values
	samples map[string]*sample  // by the shapes of the inputs
	example *sample
	Sizes
}

type input struct {
	name    string
	example *graph.Node
	tracked bool
}

// newFunction fails if no file could do what the function does with the example.
func newFunction(fn func(state.Dict) state.Dict, example state.Dict, sizes Sizes) (*function, error) {
	if fn == nil {
		return nil, errors.New("the function is nil")
	}
	f := &function{fn: fn, Sizes: sizes, values: map[*handle.Var]*graph.Node{}, weights: map[*graph.Node]int{}, samples: map[string]*sample{}}
	for _, name := range example.Names() {
		v := (*handle.Var)(example[name])
		if name == "" || v == nil {
			return nil, fmt.Errorf("the input %q needs a name and a tensor", name)
		}
		if err := tensor.Try(func() { f.inputs = append(f.inputs, input{name, v.Load().Detach(), v.IsLeaf()}) }); err != nil {
			return nil, fmt.Errorf("the input %q: %w", name, err)
		}
	}
	shapes := f.shapes(nil, nil)
	if _, err := f.trace(shapes); err != nil { // the first call may also fill a cache
		return nil, err
	}
	f.example = f.sample(shapes)
	clear(f.samples)
	if again := f.sample(shapes); again.class != f.example.class || !slices.Equal(again.numbers, f.example.numbers) {
		return nil, errors.New("the function does not do the same each time that it is given the example")
	}
	return f, nil
}

// trace runs the function on placeholders of some shapes.
func (f *function) trace(shapes [][]int) (*trace, error) { return f.watch(shapes, &watcher{}) }

func (f *function) watch(shapes [][]int, w *watcher) (result *trace, err error) {
	t := &tracer{function: f, read: map[*handle.Var]*graph.Node{}, switches: map[*handle.Switch]bool{}, leaves: map[*graph.Node]*node{}}
	defer func() {
		if r := recover(); r != nil { // at another size than the example's, a function may panic with anything
			cause, ok := r.(error)
			if !ok {
				cause = fmt.Errorf("%v", r)
			}
			result, err = nil, cmp.Or(t.fault, fmt.Errorf("the function, which is run as a jitted one is, panics: %w", cause))
		}
	}()
	var outputs map[string]*graph.Node
	t.Portable = true
	defer t.Watch(w)()
	t.Enter(t, func() { outputs = t.run(shapes) })
	if t.fault != nil {
		return nil, t.fault
	}
	err = attempt(func() { result = t.capture(outputs, w.reading) })
	return result, err
}

// A tracer is the handle.Tracer of one run. It lets no change reach a handle or a mode outside the function.
type tracer struct {
	handle.Context
	*function
	read     map[*handle.Var]*graph.Node
	switches map[*handle.Switch]bool
	leaves   map[*graph.Node]*node // by their placeholders
	shadow   handle.Shadow
	fault    error // the first thing that no file can do; as a panic, the function might recover from it
}

func (t *tracer) run(shapes [][]int) map[string]*graph.Node {
	inputs := state.Dict{}
	for i, in := range t.inputs {
		p := t.Placeholder(&graph.Node{DType: in.example.DType, Shape: shapes[i], Device: in.example.Device}, t.nextNumber(), nil)
		t.leaves[p] = &node{op: graph.Input, bits: uint64(i)}
		v := handle.New(p)
		if in.tracked {
			v.Replace(p, true)
		}
		inputs[in.name] = (*tensor.Tensor)(v)
	}
	outputs := map[string]*graph.Node{}
	for name, y := range t.fn(inputs) {
		switch {
		case name == "" || y == nil:
			t.refuse(fmt.Errorf("the output %q needs a name and a tensor", name))
		case slices.ContainsFunc(t.inputs, func(in input) bool { return in.name == name }):
			t.refuse(fmt.Errorf("%q is the name of an input and of an output, which ONNX does not allow", name))
		default:
			outputs[name] = t.Lift((*handle.Var)(y).Load())
		}
	}
	if len(outputs) == 0 {
		t.refuse(errors.New("the function returns no tensor"))
	}
	t.CheckUses(func(used any, changed bool) {
		if _, isTensor := used.(*handle.Var); changed && isTensor {
			t.refuse(errAssigns)
		}
	})
	return outputs
}

var (
	errAssigns = errors.New("the function changes a tensor that outlives the call, as Assign, Backward and a batch norm in training do, " +
		"and an ONNX graph keeps no state; call nn.Eval on the model, or make that tensor an input and an output")
	errDraws = errors.New("the function draws random numbers, as dropout in training and a new layer do; " +
		"call nn.Eval on the model, or make those numbers an input")
)

func (t *tracer) refuse(fault error) { t.fault = cmp.Or(t.fault, fault) }

// nextNumber is that of the next placeholder. Those of data that the function makes are 0.
func (t *tracer) nextNumber() uint64 { return uint64(len(t.leaves) + 1) }

func (t *tracer) Read(v *handle.Var) *graph.Node {
	standIn, known := t.read[v]
	if known {
		return standIn
	}
	if n := v.Latest(); n != nil {
		if t.values[v] == nil {
			t.values[v] = n.Detach()
		}
		value := t.values[v]
		if _, known := t.weights[value]; !known {
			t.weights[value] = len(t.weights)
		}
		var placeholder *graph.Node
		standIn, placeholder, _ = t.StandIn(v, n, t.nextNumber())
		t.leaves[placeholder] = &node{op: graph.Data, data: value, isWeight: true, bits: uint64(t.weights[value])}
	}
	t.read[v] = standIn
	return standIn
}

func (t *tracer) Write(v *handle.Var, n *graph.Node) {
	t.refuse(errAssigns)
	t.read[v] = t.Lift(n)
}

func (t *tracer) RandomKey(device string) *graph.Node {
	t.refuse(errDraws)
	return t.Lift(graph.NewScalar(graph.Uint64, nil, device, 0))
}

func (t *tracer) ReadSwitch(s *handle.Switch) bool {
	if on, set := t.switches[s]; set {
		return on
	}
	return s.Glance()
}

func (t *tracer) WriteSwitch(s *handle.Switch, on bool) { t.switches[s] = on }
func (t *tracer) Shadow(*handle.Var) *handle.Shadow     { return &t.shadow }
func (t *tracer) Updates(*handle.Var) uint32            { return 0 }
func (t *tracer) Force([]*graph.Node)                   {}
