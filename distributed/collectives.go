package distributed

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tinyrepl/tinyrepl/accel/ranks"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	"github.com/tinyrepl/tinyrepl/internal/walk"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// AllReduce returns the sum of all ranks' t, in its type. Halves are summed in Float32, and a Bool is true if it is on any rank.
// No gradient flows through it, or through any other collective.
func (w *World) AllReduce(t *tensor.Tensor) *tensor.Tensor {
	return w.collect("AllReduce", ranks.AllReduce, t, t.Shape())
}

// ReduceScatter cuts the sum of all ranks' t into equal parts along axis 0, and returns this rank's.
// It panics unless the number of ranks divides that axis.
func (w *World) ReduceScatter(t *tensor.Tensor) *tensor.Tensor {
	if t.Rank() == 0 || t.Dim(0)%w.Size() != 0 {
		panic(graph.Errorf("ReduceScatter", "cannot cut the shape %s into %d equal parts along axis 0", graph.Tuple(t.Shape()), w.Size()))
	}
	return w.collect("ReduceScatter", ranks.ReduceScatter, t, graph.Resized(t.Shape(), 0, t.Dim(0)/w.Size()))
}

// AllGather joins all ranks' t along axis 0, in the order of the ranks. Of 0-d tensors it makes a vector.
func (w *World) AllGather(t *tensor.Tensor) *tensor.Tensor { return w.gather("AllGather", t) }

func (w *World) gather(op string, t *tensor.Tensor) *tensor.Tensor {
	shape := []int{w.Size()}
	if t.Rank() > 0 {
		shape = graph.Resized(t.Shape(), 0, t.Dim(0)*w.Size())
	}
	return w.collect(op, ranks.AllGather, t, shape)
}

// Barrier returns when all ranks have called it.
func (w *World) Barrier() { w.meet("Barrier") }

// Broadcast gives every tensor in a model, an optimizer or any other Go value the value that it has on rank 0.
func (w *World) Broadcast(model any) {
	if w.alone("Broadcast") {
		return
	}
	isResult := func(t *tensor.Tensor) bool { return varOf(t).Peek().Tracked && !varOf(t).IsLeaf() } // kept from a forward pass
	all, names := slices.DeleteFunc(walk.All[tensor.Tensor](model), isResult), map[*tensor.Tensor]string{}
	for _, found := range walk.Find[tensor.Tensor](model) {
		names[found.Value] = cmp.Or(names[found.Value], found.Name)
	}
	text := "Broadcast"
	for _, t := range all {
		text += fmt.Sprintf("\n%s of %s", cmp.Or(names[t], "a tensor"), form(varOf(t).Peek()))
	}
	w.meet(text)
	tensor.Realize(all...)
	for _, t := range all { // one at a time, so that the model need not fit in memory twice
		value := w.collect("Broadcast", ranks.Broadcast, t, t.Shape())
		handle.Commit([]*handle.Var{varOf(t)}, []*graph.Node{varOf(value).Load().Detach().Beside(varOf(t).Peek())})
	}
}

// alone reports whether there is no other rank. It panics if the world is closed.
func (w *World) alone(op string) bool {
	if w.closed.Load() {
		panic(graph.Errorf(op, "the world is closed"))
	}
	return w.group == nil
}

// collect runs one collective, whose result has the given shape.
func (w *World) collect(op string, kind ranks.Kind, t *tensor.Tensor, shape []int) *tensor.Tensor {
	src := varOf(t).Load()
	result, text := src.Detach(), op+" of "+form(src)
	switch {
	case w.alone(op):
		result = result.Reshape(shape)
	case src.Size() == 0:
		w.meet(text)
		result = result.Reshape(shape)
	default:
		if kind == ranks.AllReduce || kind == ranks.ReduceScatter {
			result = result.Cast(summed(src.DType))
		}
		var x handle.Exchange
		result = x.Add(w.op(kind, result, text), result.To(home(src)), shape).Cast(src.DType).To(src.Device)
		x.Run()
	}
	if src.Tracked {
		result = result.Barrier("cannot differentiate through " + op + "; Detach its result")
	}
	return (*tensor.Tensor)(handle.New(result))
}

// meet runs a collective that only shows that all ranks have come with the same text.
func (w *World) meet(text string) {
	if !w.alone(text) {
		var x handle.Exchange
		token := varOf(tensor.FromFunc(tensor.Int32, "cpu", nil)).Load()
		x.Add(w.op(ranks.AllReduce, token, text), token, nil)
		x.Run()
	}
}

var elems = map[graph.DType]ir.Kind{graph.Int32: ir.I32, graph.Int64: ir.I64, graph.Float32: ir.F32, graph.Float64: ir.F64}

func (w *World) op(kind ranks.Kind, src *graph.Node, text string) ranks.Op {
	return ranks.Op{Group: w.group, Kind: kind, Elem: elems[src.DType], Text: text}
}

// summed returns the type in which ranks add up values of a type.
func summed(d graph.DType) graph.DType {
	switch {
	case d.IsFloat():
		return max(d, graph.Float32)
	case d.Size() == 8:
		return graph.Int64
	}
	return graph.Int32
}

// home returns the device from which n travels: its own, or the first of its group.
func home(n *graph.Node) string { return graph.Devices(n.Device)[0] }

func form(n *graph.Node) string { return fmt.Sprint(n.DType, " ", graph.Tuple(n.Shape)) }

func varOf(t *tensor.Tensor) *handle.Var { return (*handle.Var)(t) }
