package main

import (
	"math"
	"os"
	"slices"
	"strings"
	"testing"
)

func TestDigestsAgreeOnlyToRounding(t *testing.T) {
	want := []float64{100, 3, 2, -0.5}
	if !agree(want, []float64{100.001, 3.001, 2, -0.50001}) {
		t.Error("rounding counts as a difference")
	}
	for _, other := range [][]float64{nil, want[:2], {101, 3, 2, -0.5}, {100, 3, 2, -0.501}, {100, math.NaN(), 2, -0.5}} {
		if agree(want, other) {
			t.Errorf("%v agrees with %v", other, want)
		}
	}
}

func TestSpeedIsOverTheFasterPyTorch(t *testing.T) {
	f := field{{kind: "tinyrepl"}, {kind: "plain"}, {kind: "eager"}, {kind: "compiled"}, {kind: "tinygrad"}, {kind: "onnx"}}
	cells, speedup := f.cells([]float64{2, 4, 1234.5, 6, math.NaN(), 1})
	if want := []string{"2 (3.00×)", "4 (1.50×)", "1234", "6", "", "1"}; !slices.Equal(cells, want) || speedup != 3 {
		t.Errorf("got %q and %v", cells, speedup)
	}
}

func TestNoPeerStaysOnTheCPUBesideAGPU(t *testing.T) {
	for _, name := range []string{"TINY_DEVICE", "TINY_TF32", "DEV"} {
		t.Setenv(name, "other")
	}
	usualParts, usualPeers := *parts, *peers
	defer func() { *device, *parts, *peers, *untimed = "cpu", usualParts, usualPeers, false }()
	for _, *device = range []string{"cpu", "cuda:1"} {
		if err := useDevice(); err != nil || os.Getenv("TINY_DEVICE") != *device || torchDevice() != *device || strings.Contains(*peers, "onnx") != (*device == "cpu") {
			t.Errorf("for %s, we are on %s beside %s, with PyTorch on %s: %v", *device, os.Getenv("TINY_DEVICE"), *peers, torchDevice(), err)
		}
	}
	if *peers = "eager,onnx"; useDevice() == nil {
		t.Error("ONNX Runtime's CPU would be timed beside a GPU")
	}
	*untimed = true
	if cells, _ := (field{{kind: "tinyrepl"}, {kind: "eager"}}).cells([]float64{1, 2}); strings.ContainsAny(strings.Join(cells, ""), "12") {
		t.Errorf("with PyTorch on %s, the cells are %q", torchDevice(), cells)
	}
}
