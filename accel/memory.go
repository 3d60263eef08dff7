package accel

import (
	"strings"

	"github.com/tinyrepl/tinyrepl/internal/fault"
	"github.com/tinyrepl/tinyrepl/internal/pool"
)

// Usage is the memory that the library holds on a device, in bytes. It counts whole blocks, which are up to an eighth
// larger than what they hold. Compiled code, a driver's own memory and Go's heap are not counted.
type Usage struct {
	InUse  int64 // by tensors, running plans and jitted functions; a dropped tensor counts until Go has collected it
	Pooled int64 // free, and kept for reuse
	Peak   int64 // the most that InUse and Pooled have been together
}

// Memory returns what the library holds on a device, such as "cpu" or "cuda:1". For a group, such as "cuda:0,cuda:1",
// it adds up the members' figures. It panics with a *tensor.Error if there is no such device, as do [Trim] and [SetLimit].
func Memory(device string) (total Usage) {
	for _, p := range poolsOf("Memory", device) {
		inUse, pooled, peak := p.Usage()
		total = Usage{total.InUse + inUse, total.Pooled + pooled, total.Peak + peak}
	}
	return total
}

// Trim returns to a device all the memory that is pooled or belongs to dropped tensors.
// It runs Go's collector to find those, so it takes as long as [runtime.GC].
func Trim(device string) {
	for _, p := range poolsOf("Trim", device) {
		p.Trim()
	}
}

// SetLimit caps InUse plus Pooled on a device, or on each member of a group. 0 means no limit, which is the default.
//
// An op that would pass the limit first gives up what [Trim] would. If that is not enough, it panics with a *tensor.Error
// and changes no tensor. A limit below what tensors hold takes nothing from them: ops fail until enough are dropped.
func SetLimit(device string, bytes int64) {
	if bytes < 0 {
		panic(fault.Errorf("SetLimit", "a limit of %d bytes is negative; 0 means no limit", bytes))
	}
	for _, p := range poolsOf("SetLimit", device) {
		p.SetLimit(bytes)
	}
}

// poolsOf returns the pool of each device in a name. It opens none.
func poolsOf(op, device string) (pools []*pool.Pool) {
	seen := map[string]bool{}
	for name := range strings.SplitSeq(device, ",") {
		name = UsualName(strings.TrimSpace(name))
		if seen[name] {
			panic(fault.Errorf(op, "the device %s is twice in %q", name, device))
		}
		if seen[name] = true; !pool.Exists(name) {
			if _, err := find(name); err != nil {
				panic(fault.Errorf(op, "%w", err))
			}
		}
		pools = append(pools, pool.Of(name))
	}
	return pools
}
