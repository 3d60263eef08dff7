// Package onnx runs and fine-tunes models in the ONNX format.
//
//	model, err := onnx.Load("Xenova/all-MiniLM-L6-v2/onnx/model.onnx")
//	...
//	outputs, err := model.Run(state.Dict{"input_ids": ids, "attention_mask": mask, "token_type_ids": types})
//
// Each operator is written in tensor's ops, so a graph is compiled as any other model is, and runs on any device.
// [Operators] lists them. Arithmetic on shapes happens on the host, and constants are folded at load.
//
// # Limits
//
//   - The file: under 2 GiB, with 2²² nodes, attributes and other objects, and 2²⁷ listed numbers and strings at most. External data may be of any size.
//   - With functions written out: 2²⁰ nodes, nested 64 deep.
//   - Complex numbers, sparse tensors, floats of 4 bits and the "fnuz" and e8m0 floats are not supported.
//     Integers of 4 and 2 bits are, inside a graph.
package onnx

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/tinyrepl/tinyrepl/internal/vfs"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/models/onnx/internal/format"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A Model is a graph with its weights. It is safe for concurrent use, and runs on the device of its weights,
// or if it has none on that of its inputs.
type Model struct {
	// Weights holds the parameters, under the file's names: its initializers of floats, other than lone numbers and
	// settings such as a batch norm's statistics or the scales of a quantisation.
	Weights state.Dict

	Inputs, Outputs []Port
	Metadata        map[string]string

	program func() *program // behind a function, where the searches for a model's tensors do not look
}

var errNotLoaded = errors.New("the model is not one that onnx.Load has returned")

type program struct {
	graph           *graph
	inputs, outputs []Port
	texts           *texts
	origin          *origin
	latest          atomic.Pointer[placement]
}

// Load reads a model: a file, or one on Hugging Face, as in "owner/repository/onnx/model.onnx", perhaps with "@revision".
// External data must lie in the model's folder or below it. If we lack anything that the model uses, the error lists all of that,
// after "not supported".
func Load(name string) (*Model, error) {
	s, err := locate(name)
	if err != nil {
		return nil, err
	}
	defer s.close()
	m, err := load(s)
	if err = cmp.Or(s.changed(), err); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return m, nil
}

func load(s *source) (m *Model, err error) {
	from := &origin{source: *s, weights: map[int]string{}}
	if from.info, err = vfs.Stat(s.path); err != nil {
		return nil, err
	}
	if from.source.path, err = vfs.Abs(s.path); err != nil {
		return nil, err
	}
	file, err := s.read()
	if err != nil {
		return nil, err
	}
	err = attempt(func() { m = modelOf(file, s.external, from) })
	return m, err
}

func modelOf(file *format.Model, open format.Opener, from *origin) *Model {
	b := newBuilder(open)
	defer func() { *b = builder{} }() // in case a kernel has kept its spec
	g := b.build(file)
	b.readAll()
	weights := b.takeWeights(g, tensorsOf(file), from.weights)
	b.simplify(g)
	p := &program{graph: g, inputs: b.inputs, outputs: b.outputs, texts: b.texts, origin: from}
	p.latest.Store(place(g, weights, tensor.DefaultDevice()))
	m := &Model{weights, slices.Clone(b.inputs), slices.Clone(b.outputs), map[string]string{}, func() *program { return p }}
	for _, e := range file.Metadata {
		m.Metadata[e.Key] = e.Value
	}
	return m
}

// Run computes the outputs. Both they and the inputs are keyed by the graph's names; see [Port] for what is not one tensor of numbers.
// Random operators follow tensor.Seed.
func (m *Model) Run(inputs state.Dict) (state.Dict, error) {
	return m.RunContext(context.Background(), inputs)
}

// RunContext is [Model.Run], but stops once ctx is done: before each compiled part of the graph, and each step of a loop.
func (m *Model) RunContext(ctx context.Context, inputs state.Dict) (outputs state.Dict, err error) {
	err = attempt(func() {
		tensor.NoGrad(func() {
			if outputs = m.forward(ctx, inputs, !jit.Tracing()); !jit.Tracing() {
				tensor.Realize(mapped(outputs.Names(), func(name string) ten { return outputs[name] })...)
			}
		})
	})
	if err != nil {
		return nil, err
	}
	return outputs, nil
}

// Forward is [Model.Run] as a layer: its results are lazy and have gradients, and it panics with a *tensor.Error.
// It works in a jitted function, unless the graph's sizes or branches depend on the elements of a tensor.
func (m *Model) Forward(inputs state.Dict) (outputs state.Dict) {
	if err := attempt(func() { outputs = m.forward(context.Background(), inputs, false) }); err != nil {
		panic(tensor.Errorf("onnx", "%w", err))
	}
	return outputs
}

func (m *Model) forward(ctx context.Context, inputs state.Dict, jitted bool) state.Dict {
	if m.program == nil {
		panic(failure{errNotLoaded})
	}
	p := m.program()
	placed := p.placed(m.Weights, inputs)
	r, known, rest := &run{ctx: ctx, device: placed.on, placement: placed, jitted: jitted}, &texts{outer: p.texts}, maps.Clone(inputs)
	r.checkContext()
	values := mapped(p.inputs, func(port Port) value { return port.take(rest, r.device, known) })
	if len(rest) > 0 {
		fail("the model has no input %q; it takes %s", rest.Names()[0], strings.Join(mapped(p.inputs, Port.String), ", "))
	}
	outputs := state.Dict{}
	for i, v := range r.graph(p.graph, values, nil) {
		p.outputs[i].put(outputs, v, r.device, known)
	}
	return outputs
}

// placed returns the latest placement, or a new one if the weights are other tensors or have moved.
func (p *program) placed(weights, inputs state.Dict) *placement {
	latest := p.latest.Load()
	device := latest.on
	for _, name := range inputs.Names() {
		if inputs[name] != nil {
			device = inputs[name].Device()
		}
	}
	for _, w := range weights {
		device = w.Device() // a model that is on several fails at its first op on two of them
		break
	}
	if device != latest.on || !maps.Equal(weights, latest.weights) {
		if latest = place(p.graph, weights, device); !jit.Tracing() { // what a trace makes cannot outlive it
			p.latest.Store(latest)
		}
	}
	return latest
}
