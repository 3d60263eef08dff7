package tensor_test

import (
	"testing"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func TestTheGradientsOfManyRowsTakeLinearWork(t *testing.T) {
	const rows, width = 60, 16
	for name, c := range map[string]struct {
		take  func(x *tensor.Tensor, i int) *tensor.Tensor
		reads func(i int) []int
	}{
		"rows":    {func(x *tensor.Tensor, i int) *tensor.Tensor { return x.Index(rows - 1 - i) }, func(i int) []int { return []int{rows - 1 - i} }},
		"windows": {func(x *tensor.Tensor, i int) *tensor.Tensor { return x.Narrow(0, i, 3) }, func(i int) []int { return []int{i, i + 1, i + 2} }},
		"lookups": {func(x *tensor.Tensor, i int) *tensor.Tensor { return x.Embedding(tensor.New([]int{i / 2, 7})) }, func(i int) []int { return []int{i / 2, 7} }},
	} {
		x, loss, want := tensor.Ones(rows, width).SetRequiresGrad(true), tensor.Zeros(), make([]float64, rows)
		for i := 1; i < rows-5; i += 1 + i%2 {
			loss = loss.Add(c.take(x, i).Mul(i).Sum())
			for _, row := range c.reads(i) {
				want[row] += float64(i * width)
			}
		}
		grad, whole := tensor.Gradient(loss, x)[0], 0
		for _, n := range graph.Sorted([]*graph.Node{(*handle.Var)(grad).Peek()}) {
			if n.Size() >= rows*width/2 {
				whole++
			}
		}
		if expect.Values(t, name, grad.Sum(1), want...); whole > 12 {
			t.Errorf("%s: %d nodes are about as large as all the rows", name, whole)
		}
	}
}
