package compiler_test

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	"github.com/tinyrepl/tinyrepl/internal/engine/plan"
	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
	"github.com/tinyrepl/tinyrepl/tensor"
)

var byWinograd = regexp.MustCompile(`winograd_|contract_(4|6|16|24|36)x`)

func codeOf(t *tensor.Tensor) string { return plan.Describe((*handle.Var)(t).Load()) }

// convolveAndDifferentiate returns a convolution with some work after it, and the gradients of its image and taps.
func convolveAndDifferentiate(x, w, g *tensor.Tensor, padding int) []*tensor.Tensor {
	x, w = x.Detach().SetRequiresGrad(true), w.Detach().SetRequiresGrad(true)
	y := x.Conv2d(w, nil, tensor.Padding(padding))
	g = g.Narrow(2, 1, y.Dim(2)).Narrow(3, 1, y.Dim(3)) // so that there is something else just past its edges
	return append(tensor.Gradient(y.Mul(g).Sum(), x, w), y.Add(g), y.Mul(0.1).Tanh().Sin().Reshape(-1, y.Dim(3)), y.Abs().Permute(0, 2, 3, 1))
}

func TestWinogradAgreesWithPlainSums(t *testing.T) {
	for _, c := range []struct {
		device                                         string
		batch, in, out, height, width, kh, kw, padding int
	}{
		{"cpu", 64, 32, 32, 24, 24, 5, 5, 0}, {"cpu", 71, 32, 32, 19, 17, 5, 5, 2}, {"cpu", 7, 64, 64, 21, 20, 3, 3, 1}, {"cpu", 1, 130, 134, 27, 26, 3, 3, 1},
		{"cpu", 3, 96, 80, 14, 15, 3, 5, 1}, {"cpu", 2, 128, 128, 3, 201, 1, 5, 0}, {"narrow", 2, 33, 36, 12, 13, 5, 5, 1},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			if devices.Use(t, c.device); c.device == "cpu" {
				devices.NeedSpeed(t)
			}
			tensor.Seed(1)
			x, w, g := tensor.Randn(c.batch, c.in, c.height, c.width), tensor.Randn(c.out, c.in, c.kh, c.kw), tensor.Randn(c.batch, c.out, c.height+6, c.width+6)
			tensor.Realize(x, w, g)
			want := convolveAndDifferentiate(x.Cast(tensor.Float64), w.Cast(tensor.Float64), g.Cast(tensor.Float64), c.padding)
			for i, got := range convolveAndDifferentiate(x, w, g, c.padding) {
				if !byWinograd.MatchString(codeOf(got)) {
					t.Errorf("result %d is not found by Winograd's method", i)
				}
				if miss, size := got.Realize().Sub(want[i]).Abs().Max().Item(), want[i].Abs().Max().Item(); !(miss <= 2e-5*size) {
					t.Errorf("result %d is off by %v in %v", i, miss, size)
				}
			}
		})
	}
}
