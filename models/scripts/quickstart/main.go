// Quickstart trains a small convolutional network on the built-in sample of Fashion-MNIST.
package main

import (
	"flag"
	"fmt"
	"log"

	"github.com/tinyrepl/tinyrepl/datasets"
	"github.com/tinyrepl/tinyrepl/distributed"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/models/cli"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/show"
	"github.com/tinyrepl/tinyrepl/tensor"
)

const batchSize = 125

func main() {
	log.SetFlags(0)
	epochs := flag.Int("epochs", 3, "passes over the training set")
	asJSON := flag.Bool("json", false, "print the test accuracy as a line of JSON")
	flag.Parse()
	if flag.NArg() > 0 || *epochs < 1 {
		log.Fatal("quickstart takes only -epochs, which must be positive")
	}
	world, err := distributed.Init() // of one process, unless mpirun starts more
	if err != nil {
		log.Fatal(err)
	}
	defer world.Close()

	data := datasets.FashionSample()
	tensor.Seed(1)
	model := nn.Sequential{
		nn.Func(func(x *tensor.Tensor) *tensor.Tensor { return x.Div(255) }),
		nn.NewConv2d(1, 32, 5), nn.ReLU(), nn.NewConv2d(32, 32, 5), nn.ReLU(), nn.NewBatchNorm(32), nn.MaxPool2d(2),
		nn.NewConv2d(32, 64, 3), nn.ReLU(), nn.NewConv2d(64, 64, 3), nn.ReLU(), nn.NewBatchNorm(64), nn.MaxPool2d(2),
		nn.Flatten(), nn.NewLinear(576, 10),
	}
	params := nn.Parameters(model)
	opt := optim.NewAdam(params, 1e-3)
	step := jit.New(func(x, y *tensor.Tensor) *tensor.Tensor {
		opt.ZeroGrad()
		loss := model.Forward(x).CrossEntropy(y)
		loss.Backward()
		world.AverageGradients(params, x.Dim(0))
		opt.Step()
		return loss
	})

	for epoch := range *epochs {
		bar := show.NewBar(fmt.Sprintf("epoch %d/%d", epoch+1, *epochs), data.Train.Len())
		for x, y := range data.Train.Batches(batchSize, datasets.Shuffle(), datasets.Among(world)) {
			bar.Add(batchSize, "loss", step(x, y))
		}
	}
	if world.Rank() > 0 {
		return
	}

	nn.Eval(model)
	correct := 0.0
	for x, y := range data.Test.Batches(batchSize) {
		correct += model.Forward(x).ArgMax(-1).Eq(y).Sum().Item()
	}
	if accuracy := correct / float64(data.Test.Len()); *asJSON {
		cli.PrintJSON(map[string]float64{"accuracy": accuracy})
	} else {
		fmt.Printf("test accuracy: %.1f%%\n", 100*accuracy)
	}
}
