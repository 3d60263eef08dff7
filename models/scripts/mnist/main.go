// Mnist trains a convolutional network on handwritten digits, or on pictures of clothes.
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

func network(classes int) nn.Sequential {
	return nn.Sequential{
		nn.Func(func(x *tensor.Tensor) *tensor.Tensor { return x.Div(255) }), // 1×28×28
		nn.NewConv2d(1, 32, 5), nn.ReLU(), nn.NewConv2d(32, 32, 5), nn.ReLU(),
		nn.NewBatchNorm(32), nn.MaxPool2d(2), // 32×10×10
		nn.NewConv2d(32, 64, 3), nn.ReLU(), nn.NewConv2d(64, 64, 3), nn.ReLU(),
		nn.NewBatchNorm(64), nn.MaxPool2d(2), // 64×3×3
		nn.Flatten(), nn.NewLinear(64*3*3, classes),
	}
}

func main() {
	log.SetFlags(0)
	fashion := flag.Bool("fashion", false, "train on Fashion-MNIST")
	dir := flag.String("data", "", "a `folder` that holds the data set's four files; without it they are downloaded")
	epochs := flag.Int("epochs", 3, "passes over the training set")
	batch := flag.Int("batch", 125, "images in a step")
	lr := flag.Float64("lr", 3e-3, "the peak learning rate")
	seed := flag.Uint64("seed", 1, "the seed of the weights and the shuffling")
	run := train.NewRun("mnist")
	asJSON := flag.Bool("json", false, "print the test accuracy as a line of JSON")
	run.MayChange("json")
	flag.Parse()
	if flag.NArg() > 0 || *epochs < 1 || *batch < 1 || !(*lr > 0) {
		log.Fatal("mnist takes only flags, and -epochs, -batch and -lr must be positive; see -h")
	}

	name, load := "MNIST", datasets.MNIST
	if *fashion {
		name, load = "Fashion-MNIST", datasets.FashionMNIST
	}
	data, err := load(datasets.Dir(*dir))
	if err != nil {
		log.Fatal(err)
	}
	*batch = min(*batch, data.Train.Len())

	tensor.Seed(*seed)
	model := network(len(data.Classes))
	opt := optim.NewAdam(nn.Parameters(model), *lr)
	loss := func(x, y *tensor.Tensor) *tensor.Tensor { return model.Forward(x).CrossEntropy(y) }
	run.Model, run.Notes = model, map[string]string{"data": name}
	if err := run.FitEpochs(opt, data.Train, *batch, *epochs, loss); err != nil {
		log.Fatal(err)
	}
	if run.Leads() {
		accuracy := train.Accuracy(model, data.Test.Batches(*batch))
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
