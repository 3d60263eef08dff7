package train_test

import (
	"fmt"

	"github.com/tinyrepl/tinyrepl/models/train"
)

func ExampleNewReport() {
	fmt.Println(train.NewReport([]string{"cat", "dog", "fox", "owl"}, []int{0, 0, 0, 1, 1, 2}, []int{0, 0, 1, 1, 0, 1}))
	// Output:
	// class  precision  recall  F1     samples
	// cat    0.667      0.667   0.667  3
	// dog    0.333      0.500   0.400  2
	// fox    0.000      0.000   0.000  1
	// test macro F1: 0.356
	// test accuracy: 50.00%
}
