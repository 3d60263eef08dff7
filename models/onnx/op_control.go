package onnx

import (
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

func ifThenElse(n *spec) kernel {
	then, otherwise := n.body("then_branch"), n.body("else_branch")
	return func(a *args) []value {
		if a.number(0).whole != 0 {
			return a.call(then)
		}
		return a.call(otherwise)
	}
}

// onDevice moves what a loop carries off the host, where each of its values would need a trace of its own.
func (a *args) onDevice(v value) value {
	if v.host != nil && a.jitted {
		return of(v.on(a.device))
	}
	return v
}

// stacker returns a function that stacks what the steps have given for one output of a body. Without a step, it goes by the declaration.
func stacker(n *spec, name string) func(a *args, output int, steps [][]value, axis int) value {
	declared := n.attributes[name].Graph.Outputs
	ports := make([]Port, len(declared))
	for i, port := range declared {
		if attempt(func() { ports[i] = portOf(port, false) }) != nil || ports[i].untyped {
			ports[i] = Port{DType: tensor.Float32}
		}
	}
	return func(a *args, output int, steps [][]value, axis int) value {
		if len(steps) > 0 {
			return of(tensor.Stack(axis, mapped(steps, func(step []value) ten { return step[output].on(a.device) })...))
		}
		shape := mapped(ports[output].Shape, func(size int) int { return max(size, 0) })
		return of(full(ports[output].DType, a.device, 0, slices.Insert(shape, axisOf(axis, len(shape)+1), 0)...))
	}
}

// outputsOnly lets go of the first of a step's results, which it carried.
func outputsOnly(results []value, carried int) []value {
	return append(make([]value, carried), results[carried:]...)
}

func loop(n *spec) kernel {
	body, stack := n.body("body"), stacker(n, "body")
	return func(a *args) []value {
		a.untraced()
		count, condition, carried := math.MaxInt, boolean(true), a.in[2:]
		if a.has(0) {
			count = a.number(0).whole
		}
		if a.has(1) {
			condition = value{host: a.array(1)}
		}
		var steps [][]value
		for i := 0; i < count && condition.host.elements[0].whole != 0; i++ {
			a.checkContext()
			results := a.call(body, append([]value{a.onDevice(integers([]int{i})), condition}, mapped(carried, a.onDevice)...)...)
			if carried = results[1 : 1+len(carried)]; len(results) > 1+len(carried) {
				steps = append(steps, outputsOnly(results, 1+len(carried)))
			}
			if condition = results[0]; condition.host == nil {
				condition = value{host: arrayOf(condition.on(a.device))}
			}
		}
		return slices.Concat(carried, mapped(span(1+len(carried), len(body.outputs)), func(i int) value { return stack(a, i, steps, 0) }))
	}
}

func scan(n *spec) kernel {
	n.need("num_scan_inputs")
	body, stack, scanned := n.body("body"), stacker(n, "body"), n.int("num_scan_inputs", 0)
	padded := func(names ...string) []int {
		return slices.Concat(append(mapped(names, n.ints), make([]int, len(body.inputs)+len(body.outputs)))...)
	}
	inAxes, inReversed := padded("scan_input_axes"), padded("scan_input_directions", "directions")
	outAxes, outReversed := padded("scan_output_axes"), padded("scan_output_directions")
	return func(a *args) []value {
		a.untraced()
		states, sequences := a.in[:len(a.in)-scanned], a.tensors(a.in[len(a.in)-scanned:])
		for i, x := range sequences {
			if sequences[i] = x.MoveAxis(inAxes[i], 0); inReversed[i] != 0 {
				sequences[i] = sequences[i].Flip(0)
			}
			if sequences[i].Dim(0) != sequences[0].Dim(0) {
				fail("the sequences have %d and %d steps", sequences[0].Dim(0), sequences[i].Dim(0))
			}
		}
		var steps [][]value
		for t := range sequences[0].Dim(0) {
			a.checkContext()
			results := a.call(body, append(mapped(states, a.onDevice), mapped(sequences, func(x ten) value { return of(x.Index(t)) })...)...)
			states, steps = results[:len(states)], append(steps, outputsOnly(results, len(states)))
		}
		return slices.Concat(states, mapped(span(0, len(body.outputs)-len(states)), func(i int) value {
			y := stack(a, len(states)+i, steps, outAxes[i])
			if outReversed[i] != 0 {
				return of(y.tensor.Flip(outAxes[i]))
			}
			return y
		}))
	}
}

// batchedScan is Scan in opset 8, where all has a batch axis and the first input is the lengths.
func batchedScan(n *spec) kernel {
	if n.input(0) != nil {
		refuse("sequence_lens")
	}
	each := scan(n)
	return func(a *args) []value {
		a.untraced()
		rows := mapped(span(0, tableSize(a.value(1).shape()[0])), func(i int) []value {
			own := *a
			own.in = mapped(a.in[1:], func(v value) value { return v.pick(0, i) })
			return each(&own)
		})
		return mapped(span(0, len(a.node.out)), func(i int) value {
			return of(tensor.Stack(0, mapped(rows, func(row []value) ten { return row[i].on(a.device) })...))
		})
	}
}
