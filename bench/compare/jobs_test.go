package main

import (
	"math"
	"slices"
	"testing"
)

func TestAJobIsSetBesideItsFastestPeer(t *testing.T) {
	ours := result{"tinyrepl", 200, 150}
	cells, speedup := besideFastest(ours, []result{{"smallest", 900, 100}, {"fastest", 300, 700}, {"last", 400, 500}})
	if want := []string{"200", "fastest", "300", "1.50×", "150", "700"}; !slices.Equal(cells, want) || speedup != 1.5 {
		t.Errorf("got %q and %v", cells, speedup)
	}
	if alone, speedup := besideFastest(ours, nil); len(alone) != len(cells) || !math.IsNaN(speedup) {
		t.Errorf("with no peer, got %q and %v", alone, speedup)
	}
}
