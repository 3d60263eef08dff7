package figure

import (
	"fmt"
	"image/color"
	"math"
	"slices"
	"testing"
)

func TestTicks(t *testing.T) {
	for want, a := range map[string]axis{
		"[0 0.2 0.4 0.6 0.8 1.0]":       {0, 1, false},
		"[-50 0 50 100 150]":            {-70, 160, false},
		"[1000001 1000002]":             {1000000.5, 1000002.5, false}, // at 2 ticks
		"[0.001 0.01 0.1 1]":            {-3.2, 0.5, true},
		"[1e-20 1e-10 1 1e+10 1e+20]":   {-21, 21, true},
		"[0.3 0.4 0.5 0.6 0.7 0.8 0.9]": {math.Log10(0.29), math.Log10(0.91), true},
	} {
		count := 5
		if a.low > 1e6 {
			count = 2
		}
		var labels []string
		for _, tick := range a.ticks(count) {
			labels = append(labels, tick.label)
		}
		if fmt.Sprint(labels) != want {
			t.Errorf("%v: got %v, want %s", a, labels, want)
		}
	}
}

func TestHistogram(t *testing.T) {
	for _, c := range []struct {
		values []float64
		bins   int
		want   string
	}{
		{[]float64{0, 0.5, 1, 2, 4, math.NaN()}, 4, "[0 1 2 3 4] [2 1 1 1 0] 1"},
		{[]float64{1, 3, 3}, 0, "[0.5 1.5 2.5 3.5] [1 0 2 0] 0"},
	} {
		h := Histogram(c.values, c.bins)
		if got := fmt.Sprint(h.Series[0].X, h.Series[0].Y, h.omitted); got != c.want {
			t.Errorf("%v: got %s, want %s", c.values, got, c.want)
		}
	}
}

func TestThinningKeepsSpikes(t *testing.T) {
	line := make([]point, 10_000)
	for i := range line {
		line[i] = point{float64(i) / 10_000, 0.5}
	}
	line[1234].y, line[1235].y = 1, 0
	if kept := thin(line, 10); len(kept) > 40 || !slices.Contains(kept, line[1234]) || !slices.Contains(kept, line[1235]) {
		t.Errorf("kept %v", kept)
	}
}

func TestTerminalColor(t *testing.T) {
	for c, want := range map[color.RGBA]int{{}: 16, {R: 255}: 196, {R: 95, G: 135, B: 175}: 67, {R: 128, G: 128, B: 128}: 244, {255, 255, 255, 255}: 231} {
		if got := terminalColor(c); got != want {
			t.Errorf("%v: got %d, want %d", c, got, want)
		}
	}
}
