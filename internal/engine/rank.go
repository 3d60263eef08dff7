package engine

import (
	"sync/atomic"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/launch"
)

var rank atomic.Uint64

// SetRank says which of several processes that train together this one is.
func SetRank(r int) {
	rank.Store(uint64(r))
	DropCaptures()
}

// OwnRandomKey is RandomKey for numbers that must differ between ranks of the same seed.
func OwnRandomKey(device string) *graph.Node {
	key := RandomKey(device)
	if r := rank.Load(); r != 0 {
		return key.Binary(graph.Xor, graph.NewScalar(graph.Uint64, nil, device, graph.Threefry(r, 0)))
	}
	return key
}

// ownDevice turns the bare name of a GPU back end into that of this process's GPU. The processes
// that a launcher has started on one machine take the GPUs in turn.
func ownDevice(name string) string {
	local := launch.Here().Local
	for _, b := range accel.GPUs() {
		if b.Name != name || local == 0 {
			continue
		}
		if names := b.RealDevices(); len(names) > 0 {
			return names[local%len(names)]
		}
	}
	return name
}
