// Ranks times a training step of the convnet workload on one rank and on several, each of one thread.
// They divide the same batch of 128 images. It starts itself under mpirun, in turns, and prints the medians and their ratio.
// It also times the ranks without their exchange, which shows what the machine itself allows.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tinyrepl/tinyrepl/distributed"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/tensor"
)

var (
	launcher = flag.String("mpirun", "mpirun", "the launcher, with any flags of its own")
	ranks    = flag.Int("n", 2, "the ranks to compare with one")
	turns    = flag.Int("turns", 5, "jobs of each size")
	steps    = flag.Int("steps", 30, "timed in each job")
	isRank   = flag.Bool("rank", false, "be a rank of a job")
	isApart  = flag.Bool("apart", false, "as a rank, keep the gradients")
)

const batch = 128

func median(times []float64) float64 { return slices.Sorted(slices.Values(times))[len(times)/2] }

func main() {
	log.SetFlags(0)
	if flag.Parse(); flag.NArg() > 0 || *ranks < 1 || *ranks > batch || *turns < 1 || *steps < 1 || strings.TrimSpace(*launcher) == "" {
		log.Fatal("ranks takes only flags, whose numbers must be positive, and no more ranks than images; see -h")
	}
	if *isRank {
		work()
		return
	}
	var one, several, apart []float64
	for range *turns {
		one, several, apart = append(one, job(1)), append(several, job(*ranks)), append(apart, job(*ranks, "-apart"))
	}
	fmt.Printf("1 rank: %.2f ms a step\n", median(one))
	fmt.Printf("%d ranks: %.2f ms, %.2f times as fast\n", *ranks, median(several), median(one)/median(several))
	fmt.Printf("%d ranks that exchange nothing: %.2f ms, %.2f times\n", *ranks, median(apart), median(one)/median(apart))
}

// job returns the milliseconds that a step takes on some ranks.
func job(ranks int, flags ...string) float64 {
	self, err := os.Executable()
	if err != nil {
		log.Fatal(err)
	}
	words := append(strings.Fields(*launcher), "-n", strconv.Itoa(ranks), self, "-rank", "-steps", strconv.Itoa(*steps))
	cmd := exec.Command(words[0], append(words[1:], flags...)...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "TINY_THREADS=1", "TINY_DEVICE=cpu"), os.Stderr
	output, err := cmd.Output()
	var milliseconds float64
	if err == nil {
		_, err = fmt.Sscan(string(output), &milliseconds)
	}
	if err != nil {
		log.Fatalf("%v: %v", cmd, err)
	}
	return milliseconds
}

func work() {
	world, err := distributed.Init()
	if err != nil {
		log.Fatal(err)
	}
	defer world.Close()
	model := nn.Sequential{ // that of bench/workloads, which keeps to one file so that `tinyrepl run` takes it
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
		if !*isApart {
			world.AverageGradients(params, x.Dim(0))
		}
		opt.Step()
		return loss
	})
	start, end := batch*world.Rank()/world.Size(), batch*(world.Rank()+1)/world.Size()
	x, y := tensor.Randn(batch, 1, 28, 28).Narrow(0, start, end-start), tensor.RandInt(0, 10, batch).Narrow(0, start, end-start)
	const warmUp = 3
	var times []float64
	for range warmUp + *steps {
		before := time.Now()
		step(x, y).Realize()
		times = append(times, 1e3*time.Since(before).Seconds())
	}
	if slowest := world.AllGather(tensor.New(median(times[warmUp:]))).Max().Item(); world.Rank() == 0 {
		fmt.Println(slowest)
	}
}
