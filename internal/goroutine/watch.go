package goroutine

import "runtime/metrics"

// A Watch tells whether labels may have been inherited. Its zero value is ready for use.
type Watch struct {
	sample [1]metrics.Sample
	count  uint64
}

// AnyStarted reports whether the process has started a goroutine or an iter.Pull iterator since the last call.
func (w *Watch) AnyStarted() bool {
	w.sample[0].Name = "/sched/goroutines-created:goroutines"
	metrics.Read(w.sample[:])
	if w.sample[0].Value.Kind() != metrics.KindUint64 {
		return true // this release of Go does not count them
	}
	before := w.count
	w.count = w.sample[0].Value.Uint64()
	return w.count != before
}
