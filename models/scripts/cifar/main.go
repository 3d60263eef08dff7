// Cifar trains a residual network of nine layers on the photographs of CIFAR-10 or CIFAR-100.
package main

import (
	"flag"
	"fmt"
	"log"

	"github.com/tinyrepl/tinyrepl/datasets"
	"github.com/tinyrepl/tinyrepl/models/cli"
	"github.com/tinyrepl/tinyrepl/models/train"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func conv(in, out int) nn.Sequential {
	return nn.Sequential{nn.NewConv2d(in, out, 3, nn.Padding(1), nn.NoBias()), nn.NewBatchNorm(out), nn.ReLU()}
}

type residual struct{ first, second nn.Sequential }

func newResidual(width int) *residual { return &residual{conv(width, width), conv(width, width)} }

func (r *residual) Forward(x *tensor.Tensor) *tensor.Tensor {
	return x.Add(r.second.Forward(r.first.Forward(x)))
}

// network is David Page's ResNet-9, whose first layer has w channels.
func network(w, classes int) nn.Sequential {
	return nn.Sequential{
		conv(3, w),
		conv(w, 2*w), nn.MaxPool2d(2), newResidual(2 * w), // 16×16
		conv(2*w, 4*w), nn.MaxPool2d(2), // 8×8
		conv(4*w, 8*w), nn.MaxPool2d(2), newResidual(8 * w), // 4×4
		nn.MaxPool2d(4), nn.Flatten(), nn.NewLinear(8*w, classes),
		nn.Func(func(logits *tensor.Tensor) *tensor.Tensor { return logits.Div(8) }),
	}
}

func main() {
	log.SetFlags(0)
	hundred := flag.Bool("hundred", false, "train on CIFAR-100")
	dir := flag.String("data", "", "a `folder` that holds the data set's binary edition; without it that is downloaded")
	width := flag.Int("width", 64, "channels of the first layer; the time goes with its square")
	epochs := flag.Int("epochs", 24, "passes over the training set")
	batch := flag.Int("batch", 250, "images in a step")
	lr := flag.Float64("lr", 0.2, "the peak learning rate")
	seed := flag.Uint64("seed", 1, "the seed of the weights, the shuffling, the crops and the flips")
	run := train.NewRun("cifar")
	asJSON := flag.Bool("json", false, "print the test accuracy as a line of JSON")
	run.MayChange("json")
	flag.Parse()
	if flag.NArg() > 0 || *width < 1 || *epochs < 1 || *batch < 1 || !(*lr > 0) {
		log.Fatal("cifar takes only flags, and -width, -epochs, -batch and -lr must be positive; see -h")
	}

	load := datasets.CIFAR10
	if *hundred {
		load = datasets.CIFAR100
	}
	data, err := load(datasets.Dir(*dir))
	if err != nil {
		log.Fatal(err)
	}
	*batch = min(*batch, data.Train.Len())
	normalize := datasets.Normalize([]float64{0.491, 0.482, 0.447}, []float64{0.247, 0.243, 0.262})

	tensor.Seed(*seed)
	model := network(*width, len(data.Classes))
	opt := optim.NewSGD(nn.Parameters(model), *lr, optim.Momentum(0.9), optim.Nesterov(), optim.WeightDecay(5e-4))
	loss := func(x, y *tensor.Tensor) *tensor.Tensor {
		return model.Forward(x).CrossEntropy(y, tensor.LabelSmoothing(0.1))
	}
	run.Model = model
	if err := run.FitEpochs(opt, data.Train, *batch, *epochs, loss, datasets.RandomCrop(32, 4), datasets.RandomFlip(), normalize); err != nil {
		log.Fatal(err)
	}
	if run.Leads() {
		accuracy := train.Accuracy(model, data.Test.Batches(*batch, normalize))
		if *asJSON {
			cli.PrintJSON(map[string]float64{"accuracy": accuracy})
		} else {
			fmt.Printf("test accuracy: %.2f%%\n", 100*accuracy)
		}
		if err := run.Log("test/accuracy", accuracy); err != nil {
			log.Fatal(err)
		}
	}
}
