package tensor

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
)

// Reverse makes [Scan] go from the last elements to the first. Its outputs stay in the order of the sequences.
func Reverse() Option { return Option{"Reverse", func(s *settings) { s.reverse = true }} }

// Pure is your promise to [Scan] that its step does the same at each call. It is then called twice, not once for each element.
func Pure() Option { return Option{"Pure", func(s *settings) { s.pure = true }} }

// A Step is what [Scan] does for each element. It returns the next states, with the shapes and types of those that it is given, and any outputs.
type Step = func(states, elements []*Tensor) (next, outputs []*Tensor)

// Scan takes a step for each element along the first axis of one or more sequences, and carries states from step to step.
// It returns the last states, and each output of all the steps, stacked. It takes [Reverse] and [Pure].
//
// The steps run as one compiled loop, whatever their number, and so does the gradient. To write that loop, Scan calls step on stand-ins.
// So step may use other tensors, such as weights, but it is an error to read a value, to change a tensor, or to differ from call to call:
// pass the position as a sequence. The steps are written out instead if they draw random numbers, make a tensor of Go values or look up indices.
func Scan(step Step, states, sequences []*Tensor, opts ...Option) (last, stacked []*Tensor) {
	const op = "Scan"
	s := scan{step, nodes(op, states), nodes(op, sequences), configure(op, opts, "Reverse", "Pure")}
	for _, x := range s.sequences {
		if len(x.Shape) == 0 || x.Shape[0] == 0 || x.Shape[0] != s.sequences[0].Shape[0] {
			panic(graph.Errorf(op, "the sequences must have one length, of at least 1, along their first axis, but have shapes %s and %s",
				graph.Tuple(s.sequences[0].Shape), graph.Tuple(x.Shape)))
		}
	}
	if len(sequences) == 0 {
		panic(graph.Errorf(op, "needs at least one sequence"))
	}
	if !s.pure { // the step can count its calls
		handle.NoteSizes(s.sequences[0], 0, s.sequences[0].Shape[0])
	}
	finals, outputs, ok := s.asLoop()
	if !ok {
		finals, outputs = s.unrolled()
	}
	return wrapAll(finals), wrapAll(outputs)
}

type scan struct {
	step              Step
	states, sequences []*graph.Node
	*settings
}

// take calls the step, and returns the next states followed by the outputs.
func (s scan) take(states, elements []*graph.Node) []*graph.Node {
	const op = "Scan"
	var next, outputs []*Tensor
	handle.InStep(func() { next, outputs = s.step(wrapAll(states), wrapAll(elements)) })
	if len(next) != len(states) {
		panic(graph.Errorf(op, "the step is given %d states, but returns %d", len(states), len(next)))
	}
	results := nodes(op, slices.Concat(next, outputs))
	for i, before := range states {
		if after := results[i]; after.DType != before.DType || after.Device != before.Device || !slices.Equal(after.Shape, before.Shape) {
			panic(graph.Errorf(op, "state %d is %v %s on %s before a step, but %v %s on %s after it",
				i, before.DType, graph.Tuple(before.Shape), before.Device, after.DType, graph.Tuple(after.Shape), after.Device))
		}
	}
	return results
}

// asLoop makes a Loop of the scan, if its step can be the body of one.
func (s scan) asLoop() (finals, outputs []*graph.Node, ok bool) {
	count, all := s.sequences[0].Shape[0], slices.Concat(s.states, s.sequences)
	if count == 1 || slices.ContainsFunc(all, func(n *graph.Node) bool { return n.InLoop || graph.IsGroup(n.Device) }) {
		return nil, nil, false
	}
	handle.Lift(all)
	states, sequences := all[:len(s.states)], all[len(s.states):]
	var step graph.Step
	for _, state := range states {
		step.States = append(step.States, state.Param(state.Shape))
	}
	for _, sequence := range sequences {
		step.Elements = append(step.Elements, sequence.Param(sequence.Shape[1:]))
	}
	results := s.take(step.States, step.Elements)
	if !s.isAlike(step, results, count) {
		return nil, nil, false
	}
	step.Results = slices.Clip(results[:len(states)])
	for _, output := range results[len(states):] {
		if !slices.Contains(step.Results, output) {
			step.Results = append(step.Results, output)
		}
	}
	loop := graph.NewLoop(step, count, states, sequences, s.reverse)
	if loop == nil {
		return nil, nil, false
	}
	finals = loop.KeepFinals()
	for _, output := range results[len(states):] {
		outputs = append(outputs, loop.Stacked(slices.Index(step.Results, output)))
	}
	return finals, outputs, true
}

// isAlike takes the other steps on the stand-ins too, and reports whether they have no data or random numbers of their own.
func (s scan) isAlike(step graph.Step, first []*graph.Node, count int) bool {
	if s.pure {
		count = 2
	}
	alike := true
	for range count - 1 {
		difference, data := graph.Compare(first, s.take(step.States, step.Elements))
		if difference == graph.OtherOps || slices.ContainsFunc(data, differ) {
			panic(graph.Errorf("Scan", "the step does not do the same each time; pass what changes as a state or a sequence"))
		}
		alike = alike && difference == graph.Alike
	}
	return alike
}

// differ reports whether two nodes have other bytes.
func differ(pair [2]*graph.Node) (other bool) {
	var first []byte
	read("Scan", pair[0], func(data []byte) { first = slices.Clone(data) })
	read("Scan", pair[1], func(data []byte) { other = !slices.Equal(first, data) })
	return other
}

func (s scan) unrolled() (finals, outputs []*graph.Node) {
	const op = "Scan"
	steps, states := make([][]*graph.Node, s.sequences[0].Shape[0]), s.states
	for t := range steps {
		if s.reverse {
			t = len(steps) - 1 - t
		}
		elements := make([]*graph.Node, len(s.sequences))
		for i, x := range s.sequences {
			elements[i] = x.Slice(0, t, 1, 1).Reshape(x.Shape[1:])
		}
		results := s.take(states, elements)
		states, steps[t] = results[:len(states)], results[len(states):]
	}
	for _, final := range states {
		final.Set(graph.KeepAlong) // or whatever goes on from it would take all the steps again
	}
	for i, first := range steps[0] {
		rows := make([]*graph.Node, len(steps))
		for t, own := range steps {
			if len(own) != len(steps[0]) || own[i].DType != first.DType || own[i].Device != first.Device || !slices.Equal(own[i].Shape, first.Shape) {
				panic(graph.Errorf(op, "the outputs of steps 0 and %d differ in number, type, shape or device", t))
			}
			rows[t] = unsqueeze(own[i], 0)
		}
		outputs = append(outputs, graph.Join(0, rows...))
	}
	return states, outputs
}
