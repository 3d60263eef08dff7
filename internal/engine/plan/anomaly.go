package plan

import (
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/profile"
)

// A value that is not finite may yet be discarded, so anomalies are found in two steps. A plan that stores such a value notes
// its cause, while it still has the graph (blame.go). The cause is reported only if that buffer becomes a result for the user.
// If it becomes the input of another plan, that inherits the cause.

var detectors atomic.Int32

func init() {
	if on := os.Getenv("TINY_DETECT_ANOMALY"); on != "" && on != "0" {
		Detect()
	}
}

// Detect has plans note anomalies until stop is called.
func Detect() (stop func()) {
	stopLocating := profile.Locate()
	detectors.Add(1)
	return func() {
		detectors.Add(-1)
		stopLocating()
	}
}

// Detecting reports whether all plans note anomalies. Otherwise only those do that compute a node which is graph.Watched.
func Detecting() bool { return detectors.Load() > 0 }

func (g *Subgraph) isWatched() bool {
	return Detecting() || slices.ContainsFunc(g.Targets, func(t Target) bool { return t.nodes[0].Has(graph.Watched) })
}

// An anomaly is why a buffer is not finite.
type anomaly struct {
	cause
	reported atomic.Bool
}

var (
	anomalies    sync.Map // the *anomaly of each buffer's Serial
	anomalyCount atomic.Int64
)

func anomalyOf(b *device.Buffer) *anomaly {
	held, _ := anomalies.Load(b.Serial)
	a, _ := held.(*anomaly)
	return a
}

// noteAnomalies looks at the outputs of a run of g.
func (g *Subgraph) noteAnomalies(inputs []Binding, outputs []*device.Buffer) {
	var again *rerun
	for i, b := range outputs {
		if n := g.entries[g.outputs[i]].node; n.DType.IsFloat() && anywhere(notFinite(n.Stored(b))) {
			if again == nil {
				again = g.rerun(inputs, outputs)
			}
			if c, found := again.blame(g.outputs[i]); found {
				anomalies.Store(b.Serial, &anomaly{cause: c})
				anomalyCount.Add(1)
				runtime.AddCleanup(b, func(serial uint64) {
					anomalies.Delete(serial)
					anomalyCount.Add(-1)
				}, b.Serial)
			}
		}
	}
}

// ReportAnomaly panics with the cause of an anomaly in one of some stored nodes, unless that has been reported. A mask's infinity is none.
func ReportAnomaly(nodes ...*graph.Node) { report(nodes, false) }

// ReportAnomalyOrMask is ReportAnomaly for nodes in which no infinity is meant.
func ReportAnomalyOrMask(nodes ...*graph.Node) { report(nodes, true) }

func report(nodes []*graph.Node, masksToo bool) {
	if anomalyCount.Load() == 0 {
		return
	}
	var first *anomaly
	for _, n := range nodes {
		a := anomalyOf(device.BufferOf(n))
		if a != nil && (masksToo || !a.meant) && !a.reported.Swap(true) && (first == nil || a.precedes(first.cause)) {
			first = a
		}
	}
	if first != nil {
		panic(graph.Errorf("DetectAnomaly", "%s", first.describe()))
	}
}
