package serve

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"net/http"
	runtimemetrics "runtime/metrics"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// bounds are the upper ends of a histogram's buckets, in seconds.
var bounds = [...]float64{0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120, math.Inf(1)}

// metrics have labels only from what the server was given, so clients cannot make them grow.
type metrics struct {
	running atomic.Int64

	mu     sync.Mutex
	routes map[string]*routeMetrics
}

type routeMetrics struct {
	statuses map[int]int
	buckets  [len(bounds)]int
	seconds  float64
}

func (m *metrics) record(route string, status int, took time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.routes == nil {
		m.routes = map[string]*routeMetrics{}
	}
	if m.routes[route] == nil {
		m.routes[route] = &routeMetrics{statuses: map[int]int{}}
	}
	r := m.routes[route]
	r.statuses[status]++
	r.seconds += took.Seconds()
	for i, bound := range bounds {
		if took.Seconds() <= bound {
			r.buckets[i]++
		}
	}
}

// An exposition is a page in Prometheus' text format.
type exposition struct {
	bytes.Buffer
	name string
}

func (e *exposition) family(name, kind, help string) {
	e.name = "tinyrepl_" + name
	fmt.Fprintf(e, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", e.name, help, kind)
}

var escapeLabel = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// sample writes a value of the last family. The labels are names and values by turns.
func (e *exposition) sample(suffix string, value any, labels ...any) {
	var pairs []string
	for pair := range slices.Chunk(labels, 2) {
		pairs = append(pairs, fmt.Sprintf(`%s="%s"`, pair[0], escapeLabel.Replace(fmt.Sprint(pair[1]))))
	}
	if pairs != nil {
		suffix += "{" + strings.Join(pairs, ",") + "}"
	}
	fmt.Fprintln(e, e.name+suffix, value)
}

func (m *metrics) expose(e *exposition) {
	m.mu.Lock()
	defer m.mu.Unlock()
	routes := slices.Sorted(maps.Keys(m.routes))
	e.family("requests_total", "counter", "Requests that have ended. The status is 499 if the client hung up.")
	for _, route := range routes {
		for _, status := range slices.Sorted(maps.Keys(m.routes[route].statuses)) {
			e.sample("", m.routes[route].statuses[status], "route", route, "status", status)
		}
	}
	e.family("request_duration_seconds", "histogram", "Time from a request's headers to the end of its answer.")
	for _, route := range routes {
		r := m.routes[route]
		for i, bound := range bounds {
			e.sample("_bucket", r.buckets[i], "route", route, "le", bound)
		}
		e.sample("_sum", r.seconds, "route", route)
		e.sample("_count", r.buckets[len(bounds)-1], "route", route)
	}
	e.family("requests_running", "gauge", "Requests under way, other than this one.")
	e.sample("", m.running.Load()-1)
}

func (s *Server) showMetrics(w *response, _ *http.Request) error {
	var e exposition
	s.metrics.expose(&e)
	perModel := func(name, kind, help string, value func(*model) int64) {
		e.family(name, kind, help)
		for _, m := range s.served() {
			e.sample("", value(m), "model", m.name)
		}
	}
	perModel("prompt_tokens_total", "counter", "Tokens of prompts and of texts.", func(m *model) int64 { return m.prompt.Load() })
	perModel("cached_tokens_total", "counter", "Tokens of prompts that were not computed again.", func(m *model) int64 { return m.cached.Load() })
	perModel("completion_tokens_total", "counter", "Tokens generated.", func(m *model) int64 { return m.completion.Load() })
	perModel("queue_length", "gauge", "Answers, texts or sounds that are waiting or running.", func(m *model) int64 { return m.queued.Load() })

	heap := []runtimemetrics.Sample{{Name: "/gc/heap/live:bytes"}}
	runtimemetrics.Read(heap)
	e.family("heap_bytes", "gauge", "Go's live heap at the last collection.")
	e.sample("", heap[0].Value.Uint64())
	e.family("tensor_bytes", "gauge", "Memory of the default device that tensors use.")
	e.sample("", accel.Memory(tensor.DefaultDevice()).InUse)
	return w.send("text/plain; version=0.0.4; charset=utf-8", e.Bytes())
}
