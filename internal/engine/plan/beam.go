package plan

import (
	"cmp"
	"io"
	"os"
	"strconv"

	"github.com/tinyrepl/tinyrepl/compiler"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/engine/tune"
	"github.com/tinyrepl/tinyrepl/internal/fault"
)

const maxBeam = 64

// tuner returns what tunes the pieces of a new plan, or nil unless TINY_BEAM asks for that.
func tuner() func(*compiler.Piece) []int {
	text := os.Getenv("TINY_BEAM")
	if text == "" || text == "0" {
		return nil
	}
	width, err := strconv.Atoi(text)
	if err != nil || width < 0 || width > maxBeam {
		panic(graph.Errorf("Realize", "TINY_BEAM is %q, which is not a number from 0 to %d", text, maxBeam))
	}
	log := cmp.Or(debugLog(debugPlans), io.Discard)
	return func(piece *compiler.Piece) []int {
		d := device.Of(piece.Outputs[0].Device)
		return tune.Tuner{Device: d.Pooled(), Time: d.Time, Identity: d.Identity(), Width: width, Warn: fault.Warn, Log: log}.Tune(piece)
	}
}
