package engine

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/compiler"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/tune"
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
	log := io.Discard
	if debugLevel() >= debugPlans {
		log = os.Stderr
	}
	return func(piece *compiler.Piece) []int {
		d := deviceOf(piece.Outputs[0].Device)
		return tune.Tuner{Device: pooled{d, map[accel.Block]int{}}, Time: d.time, Identity: d.identity(), Width: width, Warn: Warn, Log: log}.Tune(piece)
	}
}

// identity describes the hardware behind a device, and the settings that change its speed.
func (d *device) identity() string {
	kind, _, _ := strings.Cut(d.name, ":")
	for _, b := range accel.GPUs() {
		if kind == b.Name {
			found, _ := b.List() // it is open, so it was listed
			for i, info := range found {
				if b.DeviceName(i) == d.name {
					return fmt.Sprintf("%s %q", kind, info.Model)
				}
			}
		}
	}
	return fmt.Sprintf("%s %s %q %d %q", kind, runtime.GOARCH, processorModel(), runtime.GOMAXPROCS(0),
		[]string{os.Getenv("TINY_THREADS"), os.Getenv("TINY_CODEGEN"), os.Getenv("CC")})
}

// processorModel tells apart Linux machines that share a home folder.
var processorModel = sync.OnceValue(func() [][]byte {
	info, _ := os.ReadFile("/proc/cpuinfo")
	return regexp.MustCompile(`(?m)^(model|model name|CPU part)\s*:.*`).FindAll(info, 2)
})
