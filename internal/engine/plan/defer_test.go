package plan_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A distant device is a CPU that records launches, so that the engine treats it as asynchronous. It counts the calls that would wait.
type distant struct {
	accel.Device
	waits atomic.Int32
}

func (d *distant) Record(launches []accel.Launch) (accel.Recording, error) {
	return recording{d, launches}, nil
}

type recording struct {
	*distant
	launches []accel.Launch
}

func (r recording) Run(launches []accel.Launch) error {
	if !slices.EqualFunc(r.launches, launches, func(a, b accel.Launch) bool { return a.Code == b.Code }) {
		return errors.New("a recording is given other kernels than its own")
	}
	return r.Device.Run(launches)
}

func (recording) Free() {}

func (d *distant) Read(src accel.Span, use func([]byte) error) error {
	d.waits.Add(1)
	return d.Device.Read(src, use)
}

func (d *distant) Wait() error {
	d.waits.Add(1)
	return d.Device.Wait()
}

func useDistant(t *testing.T) *distant {
	cpu, err := accel.Open("cpu")
	if err != nil {
		t.Fatal(err)
	}
	d, name := &distant{Device: cpu}, fmt.Sprint("distant", rand.Int()) // the engine never forgets a device
	accel.Register(name, func(int) (accel.Device, error) { return d, nil })
	devices.Use(t, name)
	return d
}

const badLabel = "CrossEntropy: label 7 is out of range"

// classifier returns the weights of a small model, the same each time, and its training step.
func classifier() (weights []*tensor.Tensor, step func(x, labels *tensor.Tensor) *tensor.Tensor) {
	tensor.Seed(1)
	model := nn.NewLinear(2, 3)
	opt := optim.NewAdam(nn.Parameters(model), 0.1)
	return nn.Parameters(model), func(x, labels *tensor.Tensor) *tensor.Tensor {
		opt.ZeroGrad()
		loss := model.Forward(x).CrossEntropy(labels)
		loss.Backward()
		opt.Step()
		return loss
	}
}

func batchOf(label int64) (x, labels *tensor.Tensor) {
	return tensor.New([]float32{1, 2, -3, 4}, 2, 2), tensor.New([]int64{1, label})
}

func valuesOf(ts []*tensor.Tensor) (values []float32) {
	for _, t := range ts {
		values = append(values, t.Float32s()...)
	}
	return values
}

// expectTrainedOn checks that weights are those of a classifier that has seen only the batches with some labels.
func expectTrainedOn(t *testing.T, weights []*tensor.Tensor, labels ...int64) {
	t.Helper()
	want, step := classifier()
	step = jit.New(step)
	for _, label := range labels {
		step(batchOf(label))
	}
	if got, want := valuesOf(weights), valuesOf(want); !slices.Equal(got, want) {
		t.Errorf("the weights are %v, want %v", got, want)
	}
}

func aStepWithABadLabelChangesNoWeight(t *testing.T) {
	for _, labels := range [][]int64{{0, 2, 1, 7, 2}, {7, 0}} { // the weights are not yet the first step's to overwrite
		weights, step := classifier()
		step = jit.New(step)
		var losses []*tensor.Tensor
		for _, label := range labels {
			losses = append(losses, step(batchOf(label)))
		}
		bad, last := losses[slices.Index(labels, 7)], losses[len(losses)-1]
		expect.Error(t, badLabel, func() { last.Item() })
		if loss := last.Item(); !(loss > 0) {
			t.Errorf("the loss of the next step is %v", loss)
		}
		for range 2 {
			expect.Error(t, badLabel, func() { bad.Item() })
			expect.Error(t, badLabel, func() { bad.Add(last).Realize() })
			expect.Error(t, badLabel, func() { bad.To("cpu").Item() })
		}
		expectTrainedOn(t, weights, slices.DeleteFunc(labels, func(label int64) bool { return label == 7 })...)
	}
}

func TestAStepWithABadLabelChangesNoWeight(t *testing.T) {
	useDistant(t)
	aStepWithABadLabelChangesNoWeight(t)
}

func TestABadLabelOnAGPU(t *testing.T) {
	devices.Use(t, "cuda-standin")
	aStepWithABadLabelChangesNoWeight(t)
}

func TestStepsWaitOnlyWhenALossIsRead(t *testing.T) {
	d := useDistant(t)
	_, step := classifier()
	step = jit.New(step)
	x, labels := batchOf(0)
	take := func() *tensor.Tensor {
		rows := tensor.New([]int64{1, 0})
		return step(x.IndexSelect(0, rows), labels.IndexSelect(0, rows))
	}
	take().Item()
	take().Item()
	d.waits.Store(0)
	for range 10 {
		take()
	}
	take().Item()
	if tensor.Realize(take(), take()); d.waits.Load() != 2 {
		t.Errorf("13 steps, a read and a Realize waited %d times", d.waits.Load())
	}
}

func TestABadBatchFromAnotherPlanChangesNoWeight(t *testing.T) {
	useDistant(t)
	weights, step := classifier()
	step = jit.New(step)
	x, labels := batchOf(2)
	var spoiled *tensor.Tensor
	for _, row := range []int64{1, 1, 5, 1} {
		batch := x.IndexSelect(0, tensor.New([]int64{0, row}))
		if step(batch, labels); row == 5 {
			spoiled = batch
		}
	}
	const want = "IndexSelect: index 5 is out of range"
	expect.Error(t, want, func() { weights[0].Float32s() })
	expect.Error(t, want, func() { step(spoiled, labels) })
	expectTrainedOn(t, weights, 2, 2, 2)
}

func TestASpoiledGradientStaysSoWhenMoreIsAddedToIt(t *testing.T) {
	useDistant(t)
	model := nn.NewLinear(2, 3)
	accumulate := jit.New(func(x, labels *tensor.Tensor) { model.Forward(x).CrossEntropy(labels).Backward() })
	for _, label := range []int64{7, 0, 0} {
		accumulate(batchOf(label))
	}
	for range 2 {
		expect.Error(t, badLabel, func() { model.Weight.Grad().Float32s() })
	}
}

func TestWhoIsToldOfAFaultWhoseResultIsDropped(t *testing.T) {
	useDistant(t)
	weights, step := classifier()
	step = jit.New(step)
	other := tensor.New([]float32{3}).Realize()
	step(batchOf(7))
	expect.Error(t, badLabel, func() { other.Item() }) // the goroutine that called
	expect.Values(t, "the next read", other, 3)

	step(batchOf(7))
	step(batchOf(7))
	done := make(chan bool)
	go func() {
		defer close(done)
		expect.Values(t, "what another goroutine has", other.Add(1), 4)
		expect.Error(t, "it is one of 2 faults", func() { weights[0].Sum().Item() }) // and whoever uses the weights
	}()
	<-done
	expectTrainedOn(t, weights)
}

func TestALoopThatNeverReadsHearsOfAFault(t *testing.T) {
	useDistant(t)
	_, step := classifier()
	step = jit.New(step)
	expect.Error(t, badLabel, func() {
		for range 1100 {
			step(batchOf(7))
		}
	})
}

func TestAFaultThatTheEngineHasRecoveredFromIsToldAgain(t *testing.T) {
	useDistant(t)
	weights, step := classifier()
	jit.New(step)(batchOf(7))
	var failure *tensor.Error
	if err := tensor.Try(func() { weights[0].Realize() }); !errors.As(err, &failure) {
		t.Fatalf("the error is %v", err)
	}
	device.Of(device.Default()).Retract(failure)
	expect.Error(t, badLabel, func() { weights[0].Realize() })
	expectTrainedOn(t, weights)
}

func TestAPlainStepWithABadLabelPanicsAtOnce(t *testing.T) {
	useDistant(t)
	weights, step := classifier()
	expect.Error(t, badLabel, func() { step(batchOf(7)) })
	expectTrainedOn(t, weights)
}

func TestAFaultSpoilsNothingThatWasOnlyComputedBesideIt(t *testing.T) {
	useDistant(t)
	x := tensor.New([]float32{1, 2})
	good, bad := x.Mul(2), x.IndexSelect(0, tensor.New([]int64{2}))
	expect.Error(t, "IndexSelect: index 2", func() { tensor.Realize(good, bad) })
	expect.Values(t, "the other", good, 2, 4)

	checked := x.Assert(x.Gt(1), "Op", "is too small")
	for range 2 {
		expect.Error(t, "is too small", func() { checked.Float32s() })
	}
	expect.Values(t, "what was checked", x, 1, 2)
}

func everyKindOfUpdateIsGuarded(t *testing.T) {
	rows, square := tensor.Zeros(3, 2).Realize(), tensor.New([]float32{1, 2, 3, 4}, 2, 2).Realize()
	narrow := tensor.New([]float32{1, 2, 3}).Cast(tensor.BFloat16).Realize()
	flags := tensor.New([]bool{true, false, false}).Realize()
	step := jit.New(func(at *tensor.Tensor) {
		rows.Assign(rows.Scatter(0, at, tensor.Ones(1, 2)))
		square.Assign(square.Add(square.T()))
		narrow.Assign(narrow.Mul(2))
		flags.Assign(flags.Flip(0))
	})
	for _, at := range [][]int64{{0, 0}, {1, 3}, {2, 2}, {2, 2}, {1, -9}} {
		step(tensor.New(at, 1, 2))
	}
	expect.Error(t, "Scatter: index 3 is out of range", func() { rows.Realize() })
	expect.Values(t, "a scatter", rows, 1, 1, 0, 0, 1, 1)
	expect.Values(t, "what cannot be done in place", square, 8, 20, 20, 32)
	expect.Values(t, "narrow elements", narrow, 8, 16, 24)
	expect.Values(t, "bytes", flags, 0, 0, 1)
}

func TestEveryKindOfUpdateIsGuarded(t *testing.T) {
	useDistant(t)
	everyKindOfUpdateIsGuarded(t)
}

func TestEveryKindOfUpdateOnGPUs(t *testing.T) { devices.EachGPU(t, everyKindOfUpdateIsGuarded) }
