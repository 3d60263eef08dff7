package main

import (
	"encoding/binary"
	"math"
	"os"
	"path/filepath"
	"testing"
)

func TestDivergenceIsAMeanOverRowsWeightedByTheReference(t *testing.T) {
	write := func(logits ...float32) string {
		path := filepath.Join(t.TempDir(), "logits")
		raw, _ := binary.Append(nil, binary.LittleEndian, logits)
		if err := os.WriteFile(path, raw, 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	// The first rows are (1/2, 1/2) and (1/4, 3/4). The second differ by a shift that would overflow Exp.
	reference, other := write(0, 0, 1, 2), write(0, float32(math.Log(3)), 1001, 1002)
	if got, err := meanDivergence(reference, other, 2); err != nil || !(math.Abs(got-math.Log(4.0/3)/4) < 1e-7) {
		t.Errorf("got %v and %v", got, err)
	}
	if _, err := meanDivergence(reference, write(0, 0), 2); err == nil {
		t.Error("a file that is cut short has a divergence")
	}
	if _, err := meanDivergence(reference, other, 3); err == nil {
		t.Error("four logits make three rows")
	}
}
