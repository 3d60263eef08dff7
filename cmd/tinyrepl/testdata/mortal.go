// Mortal trains a linear model, and saves at each step. With -signal, its last rank sends itself that signal in its fourth step.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"

	"github.com/tinyrepl/tinyrepl/datasets"
	"github.com/tinyrepl/tinyrepl/distributed"
	"github.com/tinyrepl/tinyrepl/models/train"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func main() {
	log.SetFlags(0)
	signal, run := flag.String("signal", "", ""), train.NewRun("mortal")
	flag.Parse()
	run.MayChange("signal")
	world, err := distributed.Init()
	if err != nil {
		log.Fatal(err)
	}
	defer world.Close()

	tensor.Seed(1)
	data, model := datasets.Split{X: tensor.Randn(14, 2), Y: tensor.Randn(14, 1)}, nn.NewLinear(2, 1)
	run.Model, run.Every = model, 0
	traces := 0 // which come at calls 1, 2, 4 and so on
	loss := func(x, y *tensor.Tensor) *tensor.Tensor {
		if traces++; traces == 3 && *signal != "" && world.Rank() == world.Size()-1 {
			exec.Command("sh", "-c", fmt.Sprintf("kill -%s %d", *signal, os.Getpid())).Run()
		}
		return model.Forward(x).MSELoss(y)
	}
	if err := run.Fit(optim.NewSGD(nn.Parameters(model), 0.1, optim.Momentum(0.9), optim.LossScaling(1024)), data, 3, 20, loss); err != nil {
		log.Fatal(err)
	}
}
