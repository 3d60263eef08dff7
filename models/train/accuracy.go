package train

import (
	"iter"
	"slices"

	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Accuracy returns the share of the samples whose label gets the model's greatest logit.
// It runs the model in evaluation mode, and leaves it so.
func Accuracy(model nn.Layer, batches iter.Seq2[*tensor.Tensor, *tensor.Tensor]) float64 {
	nn.Eval(model)
	correct, total := 0.0, 0
	tensor.NoGrad(func() {
		for x, y := range batches {
			guesses := model.Forward(x).ArgMax(-1)
			if !slices.Equal(guesses.Shape(), y.Shape()) { // they would broadcast
				panic(tensor.Errorf("Accuracy", "needs labels of shape %s, not %s", tensor.Shape(guesses.Shape()), tensor.Shape(y.Shape())))
			}
			correct += guesses.Eq(y).Sum().Item()
			total += y.Size()
		}
	})
	return correct / float64(total)
}
