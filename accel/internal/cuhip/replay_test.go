package cuhip_test

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/accel/amd"
	"github.com/tinyrepl/tinyrepl/accel/cuda"
	"github.com/tinyrepl/tinyrepl/accel/internal/gpu/gputest"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
	"github.com/tinyrepl/tinyrepl/internal/testenv/standin"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// kinds lists the functions of both drivers, and what the stand-ins count, by what they cost a step.
var kinds = map[string][]string{
	"graphs":      {"cuGraphLaunch", "hipGraphLaunch"},
	"kernels":     {"cuLaunchKernel", "hipModuleLaunchKernel"},
	"patches":     {"cuGraphExecKernelNodeSetParams_v2", "hipGraphExecKernelNodeSetParams", "cuGraphCreate", "hipGraphCreate"},
	"allocations": {"cuMemAlloc_v2", "cuMemHostAlloc", "cuMemFree_v2", "hipMalloc", "hipHostMalloc", "hipFree", "a copy from pageable memory"},
	"waits":       {"cuStreamSynchronize", "cuEventSynchronize", "hipStreamSynchronize", "hipEventSynchronize"},
	"uploads":     {"cuMemcpyHtoDAsync_v2", "hipMemcpyHtoDAsync"},
	"overlapped":  {"a copy beside a graph"},
}

type counts = map[string]int32

// eachVendor runs a test with a new device of each stand-in as the default. count says what the driver is asked for during a call.
func eachVendor(t *testing.T, test func(t *testing.T, count func(func()) counts)) {
	for name, v := range map[string]struct {
		*standin.StandIn
		backEnd func(path string) accel.BackEnd
	}{"cuda": {standin.CUDA, cuda.BackEnd}, "hip": {standin.HIP, amd.BackEnd}} {
		t.Run(name, func(t *testing.T) {
			path, name := v.Path(t), fmt.Sprint(name, rand.Int()) // the engine never forgets a device
			watch := gputest.NewWatch(t, path)
			accel.Register(name, func(int) (accel.Device, error) { return v.backEnd(path).Open(0) })
			devices.Use(t, name)
			defer debug.SetGCPercent(debug.SetGCPercent(-1)) // a batch that gets the memory of the one before it has to wait for that one's step
			test(t, func(fn func()) counts {
				runtime.LockOSThread() // since what earlier tests have left is freed on other threads
				defer runtime.UnlockOSThread()
				made := counts{}
				add := func(sign int32) {
					for kind, functions := range kinds {
						for _, function := range functions {
							made[kind] += sign * watch.OwnCalls(function)
						}
					}
				}
				add(-1)
				fn()
				add(1)
				maps.DeleteFunc(made, func(_ string, n int32) bool { return n == 0 })
				return made
			})
		})
	}
}

// transformer returns a function that makes a new batch and takes a training step on it. Each gives the same losses.
func transformer() (step func() *tensor.Tensor) {
	const words, width, batch, length = 11, 8, 2, 4
	tensor.Seed(1)
	model := nn.Sequential{
		nn.NewEmbedding(words, width), nn.NewTransformerEncoderLayer(width, 2, nn.FeedForward(16), nn.DropoutRate(0.1)), nn.NewLinear(width, words),
	}
	opt := optim.NewAdam(nn.Parameters(model), 0.01)
	schedule, random := optim.NewScheduler(opt, optim.Warmup(3, optim.Cosine(100, 0))), rand.New(rand.NewPCG(1, 1))
	train := jit.New(func(x, y *tensor.Tensor, weight float64) *tensor.Tensor {
		opt.ZeroGrad()
		loss := model.Forward(x).Reshape(-1, words).CrossEntropy(y).Mul(weight)
		loss.Backward()
		opt.Step()
		schedule.Step()
		return loss
	})
	return func() *tensor.Tensor {
		tokens := make([]int64, batch*length)
		for i := range tokens {
			tokens[i] = random.Int64N(words)
		}
		return train(tensor.New(tokens, batch, length), tensor.New(tokens), 3+random.Float64())
	}
}

func TestAReplayedStepIsOneLaunch(t *testing.T) {
	const warmUp, steps = 5, 20
	step := transformer()
	want := make([]float64, warmUp+steps+1)
	for i := range want {
		want[i] = step().Item()
	}
	eachVendor(t, func(t *testing.T, count func(func()) counts) {
		step := transformer()
		var losses []*tensor.Tensor
		take := func() { losses = append(losses, step()) }
		for range warmUp {
			take()
		}
		for i := range steps {
			// The uploads are the tokens, the labels, and the numbers with the random keys.
			got, want := count(take), counts{"graphs": 1, "uploads": 3, "overlapped": 3}
			if i == steps/2+1 { // it may have the memory of the step before
				delete(got, "overlapped")
				delete(want, "overlapped")
			}
			if !maps.Equal(got, want) {
				t.Fatalf("step %d costs %v", warmUp+i, got)
			}
			if i == steps/2 {
				runtime.GC() // so that later batches have the memory of earlier ones
			}
		}
		if got := count(func() { losses[len(losses)-1].Item() }); !maps.Equal(got, counts{"waits": 1}) {
			t.Errorf("reading a loss costs %v", got)
		}
		got := count(func() { take(); losses[len(losses)-1].Item() })
		if delete(got, "overlapped"); !maps.Equal(got, counts{"graphs": 1, "uploads": 3, "waits": 1}) { // the device was idle
			t.Errorf("a step whose loss is read costs %v", got)
		}
		for i, loss := range losses {
			if got := loss.Item(); !(math.Abs(got-want[i]) <= 1e-3*want[i]) {
				t.Errorf("loss %d is %v, and %v on the CPU", i, got, want[i])
			}
		}
	})
}

func TestOpenSizesAndLoopsKeepTheirAddresses(t *testing.T) {
	eachVendor(t, func(t *testing.T, count func(func()) counts) {
		total := tensor.Zeros(1).Realize()
		step := jit.New(func(x *tensor.Tensor) *tensor.Tensor {
			sums := x.CumSum(0)
			states, _ := tensor.Scan(func(states, elements []*tensor.Tensor) (_, _ []*tensor.Tensor) {
				return []*tensor.Tensor{states[0].Add(elements[0])}, nil
			}, []*tensor.Tensor{sums.Sum().Reshape(1)}, []*tensor.Tensor{tensor.Ones(3, 1)})
			total.Assign(total.Add(states[0]))
			return sums
		})
		want := 0
		var last *tensor.Tensor
		take := func(n int) {
			ones := make([]float32, n)
			for i := range ones {
				ones[i] = 1
			}
			last, want = step(tensor.New(ones)), want+n*(n+1)/2+3
		}
		for _, n := range []int{40, 41, 42, 43, 44, 45, 46} {
			take(n)
		}
		for _, n := range []int{47, 39, 50, 44} {
			got := count(func() { take(n) })
			if got["graphs"] != 1 || got["kernels"]+got["patches"]+got["allocations"]+got["waits"] != 0 || got["overlapped"] != got["uploads"] {
				t.Errorf("a step of length %d costs %v", n, got)
			}
		}
		if sums := last.Float32s(); len(sums) != 44 || sums[43] != 44 || total.Item() != float64(want) {
			t.Errorf("the sums are %v and the total is %v, want %d", sums, total.Item(), want)
		}
	})
}

func TestSlabsGoBackToTheDriver(t *testing.T) {
	eachVendor(t, func(t *testing.T, count func(func()) counts) {
		d := device.Of(tensor.DefaultDevice()).Device
		codes, compiling := d.Compile([]*ir.Kernel{gputest.Increment("increment")})
		words, allocating := d.Alloc(8)
		gputest.Must(t, cmp.Or(compiling, allocating))
		step := []accel.Launch{{Code: codes[0], Args: []accel.Span{{Block: words, Size: 4}, {Block: words, Offset: 4, Size: 4}}}}
		recording, err := d.(accel.Recorder).Record(step)
		gputest.Must(t, err)
		defer recording.Free()
		gputest.Must(t, recording.Run(step))
		for _, slabs := range []int32{3, 4} { // Record has taken the first
			spans := make([]accel.Span, 64)
			taking := count(func() {
				for i := range spans {
					block, err := d.Alloc(256 << 10)
					gputest.Must(t, err)
					spans[i] = accel.Span{Block: block, Size: 4}
				}
			})
			for i, s := range spans {
				gputest.Must(t, gputest.Put(d, s, i))
			}
			for i, s := range spans {
				gputest.Must(t, gputest.Expect(d, s, i))
			}
			freeing := count(func() {
				for _, s := range spans {
					d.Free(s.Block)
				}
			})
			if taking["allocations"] != slabs || freeing["allocations"] != 4 {
				t.Errorf("16 MiB cost %v to take, and %v to free", taking, freeing)
			}
		}
	})
}

// Odd sizes make tiles pass the edge, and the threads there must not update a weight twice.
func TestAProductUpdatesAWeightInPlace(t *testing.T) {
	eachVendor(t, func(t *testing.T, _ func(func()) counts) {
		x, y := tensor.Arange(32*131).Mod(3).Reshape(32, 131), tensor.Arange(32*133).Mod(5).Reshape(32, 133)
		x, y = x.Cast(tensor.BFloat16).Realize(), y.Cast(tensor.BFloat16).Realize()
		product := func(x, y *tensor.Tensor) *tensor.Tensor { return x.T().MatMul(y).Cast(tensor.Float32) }
		w := tensor.Zeros(131, 133).Realize()
		step := jit.New(func(x, y *tensor.Tensor) { w.Assign(w.Add(product(x, y))) })
		for range 3 {
			step(x, y)
		}
		if miss := w.To("cpu").Sub(product(x.To("cpu"), y.To("cpu")).Mul(3)).Abs().Max().Item(); miss != 0 {
			t.Errorf("the weight is off by %v", miss)
		}
	})
}
