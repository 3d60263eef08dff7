package jit_test

import (
	"fmt"

	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func ExampleNew() {
	w := tensor.Zeros().SetRequiresGrad(true)
	opt := optim.NewSGD([]*tensor.Tensor{w}, 0.25)
	step := jit.New(func(target *tensor.Tensor) *tensor.Tensor {
		opt.ZeroGrad()
		loss := w.Sub(target).Square()
		loss.Backward()
		opt.Step()
		return loss
	})
	for range 3 {
		fmt.Println(step(tensor.New(8.0)).Item(), w.Item())
	}
	// Output:
	// 64 4
	// 16 6
	// 4 7
}

func ExampleNew_assign() {
	total := tensor.Zeros(2)
	add := jit.New(func(x *tensor.Tensor) *tensor.Tensor {
		total.Assign(total.Add(x)) // takes effect at each call
		return total.Sum()
	})
	for range 3 {
		fmt.Println(add(tensor.New([]float64{1, 2})).Item(), total.Float32s())
	}
	// Output:
	// 3 [1 2]
	// 6 [2 4]
	// 9 [3 6]
}

// A Go variable that the function captures is read at each call, and one plan serves all its values.
func ExampleNew_capturedVariable() {
	factor := 0
	scale := jit.New(func(x *tensor.Tensor) *tensor.Tensor { return x.Mul(factor) })
	for factor = range 3 {
		fmt.Println(scale(tensor.Arange(3)).Ints())
	}
	// Output:
	// [0 0 0]
	// [0 1 2]
	// [0 2 4]
}

// A frozen function does not run again, so a number that varies goes in a tensor.
func ExampleFrozen() {
	scale := jit.New(func(x, factor *tensor.Tensor) *tensor.Tensor { return x.Mul(factor) }, jit.Frozen())
	for factor := range 3 {
		fmt.Println(scale(tensor.Arange(3), tensor.New(factor)).Ints())
	}
	// Output:
	// [0 0 0]
	// [0 1 2]
	// [0 2 4]
}
