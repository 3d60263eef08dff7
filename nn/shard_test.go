package nn_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/datasets"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

const pair = "interp,interp:1"

// A run trains a small network on the devices to which place moves it, with each batch split over them or not.
type run struct {
	Model nn.Sequential
	Opt   *optim.Optimizer
	step  func(x, y *tensor.Tensor) *tensor.Tensor
}

func convNet() nn.Sequential {
	return nn.Sequential{nn.NewConv2d(1, 3, 3, nn.Padding(1)), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.NewDropout(0.2), nn.NewLinear(12, 3)}
}

func mlp() nn.Sequential {
	return nn.Sequential{nn.Flatten(), nn.NewLinear(16, 7), nn.ReLU(), nn.NewLinear(7, 3)}
}

func sgd(params []*tensor.Tensor) *optim.Optimizer {
	return optim.NewSGD(params, 0.1, optim.Momentum(0.9))
}

// dataParallel copies the model to each device, and splits the batches.
func dataParallel(group string, build func() nn.Sequential, optimizer func([]*tensor.Tensor) *optim.Optimizer) *run {
	tensor.Seed(1)
	model := build()
	nn.To(model, group)
	return newRun(model, optimizer, func(batch *tensor.Tensor) *tensor.Tensor { return batch.Shard(0, group) })
}

// tensorParallel splits the hidden layer of mlp.
func tensorParallel(group string, optimizer func([]*tensor.Tensor) *optim.Optimizer) *run {
	tensor.Seed(1)
	model := mlp()
	nn.Shard(model[1], 0, group)
	nn.Shard(model[3], 1, group)
	return newRun(model, optimizer, func(batch *tensor.Tensor) *tensor.Tensor { return batch.To(group) })
}

func newRun(model nn.Sequential, optimizer func([]*tensor.Tensor) *optim.Optimizer, place func(*tensor.Tensor) *tensor.Tensor) *run {
	r := &run{Model: model, Opt: optimizer(nn.Parameters(model))}
	step := jit.New(r.update)
	r.step = func(x, y *tensor.Tensor) *tensor.Tensor { return step(place(x), place(y)) }
	return r
}

func (r *run) update(x, y *tensor.Tensor) *tensor.Tensor {
	r.Opt.ZeroGrad()
	loss := r.Model.Forward(x).CrossEntropy(y)
	loss.Backward()
	r.Opt.Step()
	return loss
}

func samples(count int) datasets.Split {
	return datasets.Split{X: expect.Wave(0, count, 1, 4, 4), Y: tensor.Arange(count).Mod(3).Realize()}
}

// train takes two epochs in batches of 5, and returns the state that they leave, and the losses.
func (r *run) train(data datasets.Split) state.Dict {
	var losses []*tensor.Tensor
	for range 2 {
		for x, y := range data.Batches(5, datasets.Shuffle()) {
			losses = append(losses, r.step(x, y))
		}
	}
	d := state.Of(r)
	d["losses"] = tensor.Stack(0, losses...)
	return d
}

func sameState(t *testing.T, what string, got, want state.Dict) {
	t.Helper()
	for name := range want {
		expect.Close(t, what+": "+name, got[name].Float64s(), want[name].Float64s(), 1e-5)
	}
}

// The last batches, of 1 and of 2, leave devices with nothing of their own.
func TestDataParallelTrainingMatchesOneDevice(t *testing.T) {
	devices.Use(t, "interp")
	for group, count := range map[string]int{pair: 11, pair + ",interp:2,interp:3": 12} {
		sameState(t, group, dataParallel(group, convNet, sgd).train(samples(count)), dataParallel("interp", convNet, sgd).train(samples(count)))
	}
}

func TestTrainingWithoutTheJIT(t *testing.T) {
	devices.Use(t, "interp")
	plain := dataParallel(pair, mlp, sgd)
	plain.step = func(x, y *tensor.Tensor) *tensor.Tensor { return plain.update(x.Shard(0, pair), y.Shard(0, pair)) }
	sameState(t, pair, plain.train(samples(13)), dataParallel("interp", mlp, sgd).train(samples(13)))
	if work := expect.Work(func() { plain.train(samples(13)) }); work.Plans != 0 {
		t.Errorf("later steps took %+v", work)
	}
}

func TestRunningStatisticsAreOfTheWholeBatch(t *testing.T) {
	devices.Use(t, "interp")
	build := func() nn.Sequential {
		return nn.Sequential{nn.NewBatchNorm(1), nn.Flatten(), nn.NewLinear(16, 3)}
	}
	sameState(t, pair, dataParallel(pair, build, sgd).train(samples(10)), dataParallel("interp", build, sgd).train(samples(10)))
}

func TestTrainingOnTwoKindsOfDevice(t *testing.T) {
	devices.Use(t, "interp")
	want := dataParallel("interp", mlp, sgd).train(samples(5))
	for _, name := range []string{"c", "cuda-standin"} {
		t.Run(name, func(t *testing.T) {
			devices.Use(t, name)
			devices.Use(t, "interp")
			sameState(t, name, dataParallel(name+",interp", mlp, sgd).train(samples(5)), want)
		})
	}
}

func TestACheckpointResumesOnOtherDevices(t *testing.T) {
	devices.Use(t, "interp")
	adam := func(params []*tensor.Tensor) *optim.Optimizer {
		return optim.NewAdam(params, 0.01, optim.MaxGradNorm(0.5))
	}
	data, path := samples(10), filepath.Join(t.TempDir(), "run.safetensors")
	alone := tensorParallel("interp", adam)
	alone.train(data)
	want := alone.train(data)

	first := tensorParallel(pair, adam)
	first.train(data)
	if err := (&state.Checkpoint{Model: first.Model, Optimizer: first.Opt}).Save(path); err != nil {
		t.Fatal(err)
	}
	second := tensorParallel(pair+",interp:2", adam)
	if err := (&state.Checkpoint{Model: second.Model, Optimizer: second.Opt}).Restore(path); err != nil {
		t.Fatal(err)
	}
	got := second.train(data)
	sameState(t, "resumed", got, want)
	for name, value := range got {
		if n := (*handle.Var)(value).Peek(); n.Layout.IsSplit() != (n.Size()%7 == 0) { // the hidden layer has 7 units
			t.Errorf("%s is %v", name, value)
		}
	}
}

func TestDevicesExchangeOnlySums(t *testing.T) {
	devices.Use(t, "interp")
	const batch, parameters = 40, 3*9 + 3 + 12*3 + 3
	for what, c := range map[string]struct {
		*run
		bytes int // that each device sends
	}{
		"data":   {dataParallel(pair, convNet, sgd), 4*parameters + 4 + 4 + 8/2}, // and the loss, its count, and from one a check of the labels
		"tensor": {tensorParallel(pair, sgd), 4 * batch * 3},                     // the logits
	} {
		step := func() {
			for x, y := range samples(batch).Batches(batch) {
				c.step(x, y)
			}
		}
		step()
		if work := expect.Work(step); work.Copied != int64(2*c.bytes) {
			t.Errorf("a step of %s parallelism copied %d bytes, want %d", what, work.Copied, 2*c.bytes)
		}
	}
}

func TestTheJITTellsLayoutsApartAndOverwritesNothingInUse(t *testing.T) {
	devices.Use(t, "interp")
	whole := tensor.Zeros(3, 4)
	cache := whole.Shard(0, pair)
	put := jit.New(func(column, at *tensor.Tensor) { cache.Assign(cache.PutAt(1, at, column)) })
	var got, want []*tensor.Tensor
	for i := range 12 {
		column, at := expect.Wave(i, 3, 1), tensor.New(i%4)
		if i == 8 {
			nn.Shard(cache, 1, pair)
		}
		put(column.Shard(i%2, pair), at.To(pair))
		if whole = whole.PutAt(1, at, column); i%3 == 2 {
			got, want = append(got, cache.Detach()), append(want, whole)
		}
	}
	for i := range got {
		expect.Close(t, "a snapshot", got[i].Float64s(), want[i].Float64s(), 0)
	}
}

func TestSummaryTellsWhatIsSplit(t *testing.T) {
	l := nn.NewLinear(4, 2)
	nn.Shard(l, 1, pair)
	got := strings.Join(strings.Fields(nn.Summary(l)), " ")
	if want := "weight (2, 4) float32 " + pair + " by axis 1 8 trainable bias (2,) float32 " + pair + " 2 trainable"; !strings.Contains(got, want) {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestShardErrors(t *testing.T) {
	l := nn.NewLinear(2, 2)
	expect.Error(t, "Shard: no tensor in the *nn.Linear has an axis 2", func() { nn.Shard(l, 2, pair) })
	expect.Error(t, "has an axis -1", func() { nn.Shard(l, -1, pair) })
	expect.Error(t, "needs 1 group or more", func() { nn.Shard(l, 0, pair, nn.Groups(0)) })
	expect.Error(t, "Shard: the device cpu:1 is twice", func() { nn.Shard(l, 0, "cpu:1,cpu:1") })
	opt := optim.NewSGD(nn.Parameters(l), 0.1)
	nn.Shard(l, 0, pair)
	expect.Error(t, "move and cast the model first", opt.Step)
}
