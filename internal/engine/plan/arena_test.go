package plan

import (
	"testing"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

func TestIntermediatesShareTheArena(t *testing.T) {
	x := graph.NewData(graph.Float32, []int{256, 4}, "cpu", nil)
	for range 20 {
		x = x.Scan(graph.Max, 0) // which no fusion removes
	}
	p := Extract([]*graph.Node{x}, KeepNone).Plan()
	if len(p.steps) != 20 || p.arenas[0].bytes != 2*x.Bytes() {
		t.Errorf("%d steps take %d bytes, where two of %d would do", len(p.steps), p.arenas[0].bytes, x.Bytes())
	}
}

func TestAnEmptyBufferHidesNoOther(t *testing.T) {
	p := &Plan{slots: []slot{{bytes: 256}, {bytes: 0}, {bytes: 64}}}
	if offset := p.findGap([]int{0, 1}, &p.slots[2], 0); offset != 256 {
		t.Errorf("a buffer goes at %d, where the first 256 bytes are in use", offset)
	}
}
