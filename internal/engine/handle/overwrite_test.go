package handle_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
	"github.com/tinyrepl/tinyrepl/internal/testenv/enginetest"
	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/tensor"
)

const rows, width = 2048, 8

func TestEveryVersionOfABufferKeepsItsValues(t *testing.T) {
	devices.Each(t, func(t *testing.T) {
		random := rand.New(rand.NewPCG(1, 2))
		buffer, values := tensor.Zeros(rows, width), make([]float32, rows*width)
		sum := jit.New(func(x *tensor.Tensor) *tensor.Tensor { return x.Sum(1) })
		var versions []*tensor.Tensor
		var expected [][]float32
		for step := range 150 {
			at, other, value := random.IntN(rows-1), random.IntN(rows), float32(step+1)
			written := []int{at}
			switch step % 3 {
			case 0:
				buffer.Assign(buffer.Put(value, at))
			case 1:
				buffer.Assign(buffer.Put(value, tensor.New([]int64{int64(at), int64(other), int64(at)})))
				written = append(written, other)
			case 2:
				buffer.Assign(buffer.PutAt(0, at, tensor.Full(value, 2, width)))
				written = append(written, at+1)
			}
			for _, row := range written {
				copy(values[row*width:], slices.Repeat([]float32{value}, width))
			}
			if step%17 == 0 {
				versions, expected = append(versions, buffer.Reshape(-1)), append(expected, slices.Clone(values))
				expect.Values(t, "a jitted read", sum(buffer).Index(at), float64(width*value))
			}
		}
		expect.Error(t, "out of range", func() { buffer.Assign(buffer.Put(1, tensor.New([]int64{0, rows}))) })
		versions, expected = append(versions, buffer), append(expected, values)
		for _, i := range random.Perm(len(versions)) {
			if !slices.Equal(versions[i].Float32s(), expected[i]) {
				t.Errorf("version %d has changed", i)
			}
		}
	})
}

func TestAnEarlierVersionGoesToAGroupWithItsValues(t *testing.T) {
	buffer := tensor.New(make([]float32, rows*width), rows, width).Realize()
	earlier := buffer.Shard(0, "cpu:0,cpu:1")
	buffer.Assign(buffer.Put(1, 3))
	expect.Values(t, "the earlier sum", earlier.Sum(), 0)
	expect.Values(t, "the sum", buffer.Sum(), width)
}

func TestWritingARowCopiesNoBuffer(t *testing.T) {
	m := enginetest.NewMeter(t, 1<<30)
	buffer := tensor.Zeros(1<<16, 16).To(m.Name).Realize()
	accel.SetLimit(m.Name, 5<<20) // which has no room for a second
	for i := range 100 {
		buffer.Assign(buffer.Put(i, i))
	}
	expect.Values(t, "the sum", buffer.Sum(), 16*99*100/2)
}

func TestReadersSeeWholeVersionsWhileRowsAreWritten(t *testing.T) {
	buffer := tensor.Zeros(rows, width).Realize()
	enginetest.Together(4, func(i int) {
		for step := range 200 {
			if i == 0 {
				buffer.Assign(buffer.Put(1, step))
				continue
			}
			version := buffer.Reshape(-1)
			if first, second := version.Sum().Item(), version.Abs().Sum().Item(); first != second || int(first)%width != 0 {
				t.Errorf("one version sums to %v and then %v", first, second)
			}
		}
	})
	expect.Values(t, "the sum", buffer.Sum(), 200*width)
}

func TestReadingOneGradientComputesThePassOnce(t *testing.T) {
	model, x := nn.Sequential{nn.NewLinear(5, 7), nn.Tanh(), nn.NewLinear(7, 3)}, expect.Wave(0, 4, 5).Realize()
	params := nn.Parameters(model)
	opt := optim.NewSGD(params, 0.1)
	loss := model.Forward(x).Square().Mean()
	want := tensor.Gradient(loss, params...)
	loss.Backward()
	params[3].Grad().Norm(2).Item()
	if work := expect.Work(func() {
		for _, p := range params {
			p.Grad().Realize()
		}
		loss.Item()
	}); work.Runs != 0 {
		t.Errorf("the other gradients and the loss took %d more runs", work.Runs)
	}
	for i, p := range params {
		expect.Close(t, "a gradient", p.Grad().Float64s(), want[i].Float64s(), 1e-6)
	}
	opt.Step()
}
