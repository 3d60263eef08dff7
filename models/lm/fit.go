package lm

import (
	"fmt"
	"iter"

	"github.com/tinyrepl/tinyrepl/datasets"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Windows cuts the ids of a text into samples of length tokens, and the tokens that follow them.
// Those for training start at every token. The last tenth is held out, in windows that do not overlap.
func Windows(ids *tensor.Tensor, length int) (train, held datasets.Split, err error) {
	count := ids.Size()
	tail := max(count/10, length+1)
	if length < 1 || count-tail <= length {
		return train, held, fmt.Errorf("a text of %d tokens is too short to train and to test on windows of %d", count, length)
	}
	return datasets.Windows(ids.Narrow(0, 0, count-tail), length, 1), datasets.Windows(ids.Narrow(0, count-tail, tail), length, length), nil
}

// Loss returns the mean cross-entropy, in nats a token, of a network's predictions of next after ids.
func Loss(network Network, ids, next *tensor.Tensor) *tensor.Tensor {
	return network.Forward(ids).Flatten(0, 1).CrossEntropy(next.Flatten())
}

// MeanLoss returns [Loss] over all the tokens of the batches. It runs the network in evaluation mode, and leaves it so.
func MeanLoss(network Network, batches iter.Seq2[*tensor.Tensor, *tensor.Tensor]) float64 {
	nn.Eval(network)
	sum, total := 0.0, 0
	tensor.NoGrad(func() {
		for ids, next := range batches {
			sum += Loss(network, ids, next).Item() * float64(next.Size())
			total += next.Size()
		}
	})
	return sum / float64(total)
}
