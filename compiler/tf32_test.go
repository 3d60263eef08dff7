package compiler_test

import (
	"math"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/accel/cpu"
	"github.com/tinyrepl/tinyrepl/accel/cuda"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
	"github.com/tinyrepl/tinyrepl/internal/testenv/standin"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func init() {
	accel.Register("tf32-convolutions", func(int) (accel.Device, error) {
		d, err := cpu.Open("interp")
		target := targets["warps"]
		target.ConvolutionUnits = []*ir.MatrixUnit{unit("tf32", ir.TF32)}
		return retargeted{d, target}, err
	})
}

func TestConvolutionsAloneRoundToTF32(t *testing.T) {
	devices.Use(t, "tf32-convolutions")
	const fine, rounded = 1 + 0x3p-12, 1 + 0x1p-10 // cutting would give 1
	for name, c := range map[string]struct {
		product func(x, w *tensor.Tensor) *tensor.Tensor
		factor  float64
	}{
		"a convolution":    {func(x, w *tensor.Tensor) *tensor.Tensor { return x.Conv2d(w, nil) }, rounded},
		"a strided one":    {func(x, w *tensor.Tensor) *tensor.Tensor { return x.Conv2d(w, nil, tensor.Stride(2)) }, rounded},
		"a transposed one": {func(x, w *tensor.Tensor) *tensor.Tensor { return x.ConvTranspose2d(w, nil) }, rounded},
		"a gradient of the weights": {func(x, w *tensor.Tensor) *tensor.Tensor {
			x.Conv2d(w.SetRequiresGrad(true), nil).Mul(tensor.Ones(1, 8, 5, 5).Realize()).Sum().Backward()
			return w.Grad()
		}, rounded},
		"a matrix product": {func(x, w *tensor.Tensor) *tensor.Tensor { return x.Reshape(9, 32).Linear(w.Flatten(1), nil) }, fine},
	} {
		of := func(x float64) *tensor.Tensor {
			return c.product(tensor.Full(x, 1, 8, 6, 6).Realize(), tensor.Ones(8, 8, 2, 2).Realize())
		}
		if miss := of(-fine).Add(of(1).Mul(c.factor)).Abs().Max().Item(); miss != 0 {
			t.Errorf("%s is off by %v", name, miss)
		}
	}
	for _, x := range []float32{math.Float32frombits(1<<31 - 1), math.Float32frombits(0xff800001), float32(math.Inf(-1))} {
		images := tensor.New([]float32{x}).Expand(1, 8, 6, 6).Realize()
		if y := images.Conv2d(tensor.Ones(8, 8, 2, 2).Realize(), nil).Float32s()[0]; y != x && !(math.IsNaN(float64(x)) && math.IsNaN(float64(y))) {
			t.Errorf("%v becomes %v", x, y)
		}
	}
}

func TestCUDAConvolvesInTF32ByDefault(t *testing.T) {
	const fine, rounded = 1 + 0x3p-12, 1 + 0x1p-10
	devices.NeedCompiler(t)
	for setting, want := range map[string][2]float64{"": {rounded, fine}, "0": {fine, fine}, "1": {rounded, rounded}} {
		t.Setenv("TINY_TF32", setting)
		accel.Register("cuda-tf32-"+setting, cuda.BackEnd(standin.CUDA.Path(t)).Open)
		devices.Use(t, "cuda-tf32-"+setting)
		x, w := tensor.Full(fine, 1, 8, 6, 6).Realize(), tensor.Full(1.0/32, 8, 8, 2, 2).Realize()
		convolution, product := x.Conv2d(w, nil), x.Reshape(9, 32).Linear(w.Flatten(1), nil)
		tensor.Realize(convolution, product)
		if got := [2]float64{convolution.Float64s()[0], product.Float64s()[0]}; got != want {
			t.Errorf("with TINY_TF32=%s, a convolution and a matrix product give %v, not %v", setting, got, want)
		}
	}
}
