package handle

import (
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/plan"
	"github.com/tinyrepl/tinyrepl/internal/profile"
)

// DetectAnomaly runs fn while the results of all goroutines are checked for NaN and infinities.
func DetectAnomaly(fn func()) {
	if Tracing() {
		panic(graph.Errorf("DetectAnomaly", "cannot begin inside a jitted function; put it around the call"))
	}
	defer plan.Detect()()
	fn()
}

// DetectingAnomalies reports whether results are being checked.
func DetectingAnomalies() bool { return plan.Detecting() }

// locate notes where the node of a new handle is being made.
func locate(n *graph.Node) {
	if n.Locate(profile.Here()); plan.Detecting() {
		n.Set(graph.Watched)
	}
}

// locateEarlier keeps the op that is using n from being blamed for pending work that was written before detection began.
func locateEarlier(n *graph.Node) {
	if plan.Detecting() && n.Site() == 0 {
		n.Locate(plan.Earlier())
	}
}

// checkGradients computes a loss and its gradients at once, if anomalies are being detected, and panics at one.
func checkGradients(loss *graph.Node, grads []*graph.Node) {
	if !plan.Detecting() {
		return
	}
	all := append([]*graph.Node{loss}, grads...)
	realize(all, plan.KeepApart)
	plan.ReportAnomalyOrMask(all...)
}
