package jit_test

import (
	"slices"
	"testing"
	"time"

	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/tensor"
)

type block struct {
	norm1, norm2 *nn.LayerNorm
	attention    *nn.MultiheadAttention
	feed         nn.Sequential
}

func (b *block) Forward(x *tensor.Tensor) *tensor.Tensor {
	x = x.Add(b.attention.Forward(b.norm1.Forward(x)))
	return x.Add(b.feed.Forward(b.norm2.Forward(x)))
}

func stack(count int, layers func() nn.Layer) (model nn.Sequential) {
	for range count {
		model = append(model, layers())
	}
	return model
}

func transformer(layers, width int) nn.Layer {
	return stack(layers, func() nn.Layer {
		return &block{nn.NewLayerNorm(width), nn.NewLayerNorm(width), nn.NewMultiheadAttention(width, 4, nn.BatchFirst(), nn.Causal()),
			nn.Sequential{nn.NewLinear(width, 4*width), nn.GELU(), nn.NewLinear(4*width, width), nn.NewDropout(0.1)}}
	})
}

// BenchmarkCheck times steps with many small ops, where running the Go code shows most, in turns with their frozen twins.
func BenchmarkCheck(b *testing.B) {
	for _, c := range []struct {
		name   string
		model  nn.Layer
		x      []int
		trains bool
	}{
		{"mlp", nn.Sequential{nn.NewLinear(784, 128), nn.ReLU(), nn.NewLinear(128, 10)}, []int{32, 784}, true},
		{"deep-mlp", stack(8, func() nn.Layer { return nn.Sequential{nn.NewLinear(128, 128), nn.NewBatchNorm(128), nn.ReLU()} }), []int{64, 128}, true},
		{"transformer", transformer(4, 32), []int{4, 16, 32}, true},
		{"lstm", nn.NewLSTM(32, 64), []int{20, 16, 32}, true},
		{"decoder", transformer(12, 192), []int{1, 1, 192}, false},
	} {
		b.Run(c.name, func(b *testing.B) {
			opt, x := optim.NewAdam(nn.Parameters(c.model), 1e-5), tensor.Randn(c.x...).Realize()
			step := func(x *tensor.Tensor) (y *tensor.Tensor) {
				if !c.trains {
					tensor.NoGrad(func() { y = c.model.Forward(x) })
					return y
				}
				opt.ZeroGrad()
				y = c.model.Forward(x).Square().Mean()
				y.Backward()
				opt.Step()
				return y
			}
			steps := []func(*tensor.Tensor) *tensor.Tensor{jit.New(step), jit.New(step, jit.Frozen())}
			var times [2][]time.Duration
			for b.Loop() {
				for i, step := range steps {
					for range 20 {
						start := time.Now()
						step(x)
						times[i] = append(times[i], time.Since(start))
					}
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(1e6*median(times[1]), "frozen-µs")
			b.ReportMetric(1e6*(median(times[0])-median(times[1])), "check-µs")
			b.ReportMetric(100*(median(times[0])/median(times[1])-1), "check-%")
		})
	}
}

// BenchmarkNewSize times the first call at each of many sizes, and the second right after it.
func BenchmarkNewSize(b *testing.B) {
	mlp := func() nn.Layer { return nn.Sequential{nn.NewLinear(256, 512), nn.ReLU(), nn.NewLinear(512, 1)} }
	table := tensor.Randn(20000, 256).Realize()
	for _, c := range []struct {
		name  string
		model nn.Layer
		input func(n int) *tensor.Tensor
	}{
		{"length", transformer(1, 96), func(n int) *tensor.Tensor { return tensor.Randn(8, n, 96) }},
		{"narrow-length", transformer(4, 32), func(n int) *tensor.Tensor { return tensor.Randn(1, n, 32) }},
		{"batch", mlp(), func(n int) *tensor.Tensor { return tensor.Randn(n, 256) }},
		{"offset", mlp(), func(n int) *tensor.Tensor { return table.Narrow(0, 128*n, 128) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			opt := optim.NewAdam(nn.Parameters(c.model), 1e-5)
			step := jit.New(func(n int) *tensor.Tensor {
				opt.ZeroGrad()
				loss := c.model.Forward(c.input(n)).Square().Mean()
				loss.Backward()
				opt.Step()
				return loss
			})
			for _, n := range []int{57, 60, 63, 66} {
				step(n)
			}
			var times [2][]time.Duration
			for n := 0; b.Loop(); n++ {
				for i := range times {
					start := time.Now()
					step(24 + n*37%100)
					times[i] = append(times[i], time.Since(start))
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(1e6*median(times[1]), "known-µs")
			b.ReportMetric(median(times[0])/median(times[1]), "new/known")
		})
	}
}

func median(times []time.Duration) float64 {
	return slices.Sorted(slices.Values(times))[len(times)/2].Seconds()
}
