package repl

import (
	"fmt"
	"go/token"
	"go/types"
	"strings"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	"github.com/tinyrepl/tinyrepl/internal/repl/cell"
	"github.com/tinyrepl/tinyrepl/internal/walk"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// assignable returns the function through which `x += v` and `x[i] = v` call checkAssignment.
func (s *Session) assignable() *types.Func {
	if s.guard == nil {
		pkg, _ := s.importer.Import(cell.TensorPath) // a tensor has been seen, so it is loaded
		t := types.NewParam(token.NoPos, nil, "", types.NewPointer(pkg.Scope().Lookup("Tensor").Type()))
		signature := types.NewSignatureType(nil, nil, nil, types.NewTuple(t, t), types.NewTuple(t), false)
		s.guard = types.NewFunc(token.NoPos, newPackage(), cell.Assignable, signature)
		s.guard.Pkg().Scope().Insert(s.guard)
		s.linker.Provide(s.guard, checkAssignment)
	}
	return s.guard
}

// checkAssignment objects to what Assign would lose: the history of a result, or the fractions of the value.
func checkAssignment(target, value *tensor.Tensor) *tensor.Tensor {
	switch x, v := peek(target), peek(value); {
	case x.Tracked && x.Op != graph.Leaf && x.Op != graph.Barrier:
		panic(graph.Errorf("Assign", "this form drops the history that gradients need; write x = x + v, or x = x.Put(v, i)"))
	case v.DType.IsFloat() && !x.DType.IsFloat(), v.DType.IsInt() && x.DType == graph.Bool:
		panic(graph.Errorf("Assign", "the result is %s, which a tensor of %s cannot hold; write it out, as in x = x / v", v.DType, x.DType))
	}
	return value
}

func peek(t *tensor.Tensor) *graph.Node { return (*handle.Var)(t).Peek() }

// nodesIn returns the values of the tensors that x holds.
func nodesIn(x any) (nodes []*graph.Node) {
	for _, t := range walk.All[tensor.Tensor](x) {
		nodes = append(nodes, (*handle.Var)(t).Load())
	}
	return nodes
}

// describeTensors returns the shape or the number of the tensors in x, and their size in memory.
func describeTensors(x any) (what, size string) {
	tensors := walk.All[tensor.Tensor](x)
	if len(tensors) == 0 {
		return "", ""
	}
	elements, bytes := 0, 0
	for _, t := range tensors {
		elements += peek(t).Size()
		bytes += peek(t).Size() * peek(t).DType.Size()
	}
	what = fmt.Sprintf("%d tensors, %d elements", len(tensors), elements)
	if t, ok := x.(*tensor.Tensor); ok {
		shape := strings.ReplaceAll(strings.Trim(fmt.Sprint(peek(t).Shape), "[]"), " ", ", ")
		what = fmt.Sprintf("(%s) %s on %s", shape, peek(t).DType, peek(t).Device)
	}
	return what, byteSize(bytes)
}

func byteSize(bytes int) string {
	size, units := float64(bytes), []string{"B", "kB", "MB", "GB", "TB"}
	for size >= 999.5 && len(units) > 1 {
		size, units = size/1000, units[1:]
	}
	return fmt.Sprintf("%.3g %s", size, units[0])
}
