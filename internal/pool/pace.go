package pool

import "runtime/metrics"

const (
	minSlack = 16 << 20 // the least growth that is worth a collection
	// A loop that drops a large result each time shares a collection among several, up to so many bytes.
	churnResults, maxChurn       = 4, 64 << 20
	gpuChurnResults, gpuMaxChurn = 16, 512 << 20
)

// isDue reports whether to collect before allocating a block.
func (p *Pool) isDue(size int) bool {
	churn := min(churnResults*int64(size), maxChurn)
	if p.source.IsGPU() {
		churn = min(gpuChurnResults*int64(size), gpuMaxChurn)
	}
	p.mu.Lock()
	slack := max(minSlack, p.settled/4)
	if size == p.churned {
		slack = max(slack, churn)
	}
	growth := max(p.inUse-p.settled, p.fresh) + int64(size)
	// A kept loss lets go of old weights only at the step after a collection, so one must come before the limit does.
	nearLimit := p.inUse+int64(size) <= p.limit && p.inUse-p.settled > max((p.limit-p.settled)/2, p.limit/16)
	p.mu.Unlock()
	return nearLimit || growth > slack && growth > heapSlack()
}

// heapSlack returns how many bytes the program lets Go allocate for the work of one collection: GOGC percent of the heap
// that must be scanned, and no more than GOMEMLIMIT leaves. A pool grows by as much before it calls for one,
// so a dropped tensor costs a program with a large heap what a dropped slice would. Bytes without pointers take no work, and earn nothing.
func heapSlack() int64 {
	samples := []metrics.Sample{{Name: "/gc/scan/heap:bytes"}, {Name: "/gc/heap/live:bytes"}, {Name: "/gc/heap/goal:bytes"}, {Name: "/gc/gogc:percent"}}
	metrics.Read(samples)
	read := func(i int) int64 { return int64(samples[i].Value.Uint64()) }
	scanned, live, goal, percent := read(0), read(1), read(2), read(3)
	if percent < 0 { // GOGC is off, and yet tensors must not pile up for ever
		percent = 100
	}
	slack := min(scanned, live) / 100 * percent
	if goal >= 0 { // or else there is none
		slack = min(slack, goal-live)
	}
	return slack
}
