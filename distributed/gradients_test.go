package distributed_test

import (
	"slices"
	"testing"

	"github.com/tinyrepl/tinyrepl/datasets"
	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// learn trains on 23 samples in batches of 11, so that the last batch leaves all ranks but one without any.
func learn(together, jitted, skipsEmpty bool) (weights []float64) {
	tensor.Seed(3)
	model := nn.Sequential{nn.NewLinear(5, 8), nn.ReLU(), nn.NewLinear(8, 3)}
	params := nn.Parameters(model)
	opt := optim.NewSGD(params, 0.3, optim.Momentum(0.9), optim.WeightDecay(0.01))
	step := func(x, y *tensor.Tensor) {
		opt.ZeroGrad()
		if x.Dim(0) > 0 || !skipsEmpty {
			model.Forward(x).CrossEntropy(y).Backward()
		}
		if together {
			world.AverageGradients(params, x.Dim(0))
		}
		opt.Step()
	}
	if jitted {
		step = jit.New(step)
	}
	opts := []datasets.BatchOption{datasets.Shuffle()}
	if together {
		opts = append(opts, datasets.Among(world))
	}
	data := datasets.Split{X: tensor.Randn(23, 5), Y: tensor.RandInt(0, 3, 23)}
	for range 3 {
		for x, y := range data.Batches(11, opts...) {
			step(x, y)
		}
		if together && world.Rank() > 0 {
			tensor.Rand(1) // which must not change its batches
		}
	}
	for _, p := range params {
		weights = append(weights, p.Float64s()...)
	}
	return weights
}

func TestRankTrainsLikeOneDevice(t *testing.T) {
	want := learn(false, false, false)
	for _, jitted := range []bool{false, true} {
		for _, skipsEmpty := range []bool{false, true} {
			expect.Close(t, "the weights", learn(true, jitted, skipsEmpty), want, 1e-5)
		}
	}
}

func TestRankAccumulatesUnevenBatches(t *testing.T) {
	data := datasets.Split{X: expect.Wave(0, 6, 2), Y: expect.Wave(1, 6, 1)}
	weight := tensor.Ones(2, 1).SetRequiresGrad(true)
	for x, y := range data.Batches(5) {
		x.MatMul(weight).MSELoss(y).Backward()
	}
	want := weight.Grad().Float64s()
	weight.SetGrad(nil)
	for x, y := range data.Batches(5, datasets.Among(world)) {
		x.MatMul(weight).MSELoss(y).Backward()
		world.AverageGradients([]*tensor.Tensor{weight}, x.Dim(0))
	}
	expect.Close(t, "the gradient", weight.Grad().Float64s(), want, 1e-5)
}

func TestRankBucketsAndUnusedParameters(t *testing.T) {
	parameter := func(dtype tensor.DType, size int) *tensor.Tensor {
		return tensor.NewAs(dtype, make([]float32, size)).SetRequiresGrad(true)
	}
	small, half, double, large, unused := parameter(tensor.Float32, 2), parameter(tensor.Float16, 1), parameter(tensor.Float64, 1), parameter(tensor.Float32, 1<<18), parameter(tensor.Float32, 1)
	params := []*tensor.Tensor{small, unused, half, tensor.Ones(1), double, small, large}
	step := func() {
		for _, p := range []*tensor.Tensor{small, half, double, large} {
			p.SetGrad(nil)
			p.Narrow(0, p.Size()-1, 1).Mul(own()).Sum().Backward()
		}
		world.AverageGradients(params, 1+world.Rank())
	}
	for _, fn := range []func(){step, jit.New(step)} {
		fn()
		mean := float64(2*world.Size()+1) / 3 // of the numbers from 1 to the size, weighted by themselves
		expect.Values(t, "the small gradient", small.Grad(), 0, mean)
		expect.Values(t, "the double one", double.Grad(), mean)
		expect.Values(t, "the half one", half.Grad(), tensor.NewAs(tensor.Float16, mean).Item())
		if expect.Values(t, "the large one", large.Grad().Narrow(0, 1<<18-2, 2), 0, mean); unused.Grad() != nil {
			t.Errorf("an unused parameter has the gradient %v", unused.Grad())
		}
	}
	if world.Rank() == 0 {
		unused.Sum().Backward()
	}
	world.AverageGradients(params, 1)
	expect.Values(t, "what rank 0 alone reaches", unused.Grad(), 1/float64(world.Size()))
	expect.Error(t, "may not be negative", func() { world.AverageGradients(params, -1) })
}

func TestRankWithoutSamplesKeepsItsStatistics(t *testing.T) {
	norm := nn.NewBatchNorm(2)
	model := nn.Sequential{nn.NewConv2d(1, 2, 2), norm, nn.MaxPool2d(2), nn.Flatten(), nn.NewLinear(2, 2)}
	world.Broadcast(model)
	model.Forward(tensor.Zeros(0, 1, 3, 3)).CrossEntropy(tensor.Zeros(0).Cast(tensor.Int64)).Backward()
	world.AverageGradients(nn.Parameters(model), 0)
	expect.Values(t, "the gradient", norm.Weight.Grad(), 0, 0)
	expect.Values(t, "the variance", norm.RunningVar, 1, 1)
}

func TestRankDrawsAlikeButForDropout(t *testing.T) {
	distinct := func(x *tensor.Tensor) int {
		rows := slices.Collect(slices.Chunk(world.AllGather(x).Float64s(), x.Size()))
		slices.SortFunc(rows, slices.Compare)
		return len(slices.CompactFunc(rows, slices.Equal))
	}
	if distinct(unseeded) != 1 {
		t.Error("the ranks start with different random states")
	}
	tensor.Seed(1)
	drop := func(x *tensor.Tensor) *tensor.Tensor { return x.Dropout(0.5) }
	if n := world.Size(); distinct(drop(tensor.Ones(64))) != n || distinct(jit.New(drop)(tensor.Ones(64))) != n || distinct(tensor.Rand(4)) != 1 {
		t.Error("dropout must differ between ranks, and nothing else")
	}
}
