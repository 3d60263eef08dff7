package main

import (
	"bufio"
	"errors"
	"io"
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

func TestAProblemThatDiffersDoesNotHideTheOthers(t *testing.T) {
	defer func(usual int) { *rounds = usual }(*rounds)
	*rounds = 1
	answering := func(lines string) *side {
		closed, requests := io.Pipe()
		closed.Close()
		return &side{names: []string{"a", "b"}, warmUps: map[string]float64{}, requests: requests, answers: bufio.NewReader(strings.NewReader(lines))}
	}
	times, err := inTurns([]*side{answering("a 1 0 5 5\nb 2 0 7 7\n"), answering("a 3 0 6 5\nb 4 0 7 7\n")}, "a", "b")
	if !errors.Is(err, errDiffer) || strings.Contains(err.Error(), "b: ") || !slices.Equal(times["b"], []float64{2, 4}) {
		t.Errorf("got %v and %v", times, err)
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

func TestATargetIsMetOnlyByAKnownSpeed(t *testing.T) {
	for speedup, want := range map[float64]string{0.8: "0.8×, met", 0.79: "0.8×, missed", math.NaN(): "0.8×"} {
		if got := (target{Goal: 0.8}).verdict(speedup); got != want {
			t.Errorf("%v gets %q", speedup, got)
		}
	}
}
