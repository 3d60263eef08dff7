package plan

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/fault"
)

// The levels of TINY_DEBUG. Each adds to what the one before prints.
const (
	debugPlans  = iota + 1 // a line for each plan that is compiled, and each search
	debugTimes             // the profile of each launch
	debugCode              // the source of each new kernel
	debugPasses            // a listing after each pass of the compiler
)

var debugLevel = sync.OnceValue(func() int {
	text := os.Getenv("TINY_DEBUG")
	level, err := strconv.Atoi(text)
	if text != "" && err != nil {
		fault.Warn("TINY_DEBUG is %q, which is not a number from 0 to %d", text, debugPasses)
	}
	return level
})

// debugLog returns where to print what belongs to a level, or nil if TINY_DEBUG is below it.
func debugLog(level int) io.Writer {
	if debugLevel() < level {
		return nil
	}
	return os.Stderr
}

// Describe returns the code of the kernels that computing the nodes would run, and runs none.
// It is empty if the nodes are stored already.
func Describe(nodes ...*graph.Node) string {
	g := Extract(nodes, KeepNone)
	p := g.Plan()
	if p == nil {
		return ""
	}
	var text strings.Builder
	list(&text, "step ", p.steps)
	return text.String()
}

func list(text io.Writer, prefix string, steps []step) {
	for i, s := range steps {
		if fmt.Fprintf(text, "// %s%d: %s on %s\n", prefix, i+1, s.name, s.device.Name); s.code != nil {
			fmt.Fprintln(text, s.code)
		} else if s.loop != nil {
			list(text, fmt.Sprint(prefix, i+1, "."), s.loop.body)
		}
	}
}
