package handle

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// Each random op draws one key when it is written: Threefry of how many were drawn before, under the seed.
var generator = struct {
	sync.Mutex
	seed, drawn uint64
}{seed: rand.Uint64()}

// RandomState returns the seed, and how many keys have been drawn from it.
func RandomState() (seed, drawn uint64) {
	generator.Lock()
	defer generator.Unlock()
	return generator.seed, generator.drawn
}

// SetRandomState sets what RandomState returns.
func SetRandomState(seed, drawn uint64) {
	if currentTrace() != nil {
		panic(graph.Errorf("Seed", "cannot seed inside a jitted function, which draws its numbers when it returns; seed before the call"))
	}
	NoteUse(&generator, true)
	generator.Lock()
	defer generator.Unlock()
	generator.seed, generator.drawn = seed, drawn
}

// RandomKey draws the key for one graph.Random node.
func RandomKey(device string) *graph.Node {
	if t := currentTrace(); t != nil {
		return perSample(t.tracer.RandomKey(device))
	}
	return perSample(graph.NewScalar(graph.Uint64, nil, device, DrawKeys(1)[0]))
}

// DrawKeys draws so many keys, outside any trace.
func DrawKeys(count int) []uint64 {
	if count == 0 {
		return nil
	}
	NoteUse(&generator, true)
	generator.Lock()
	defer generator.Unlock()
	keys := make([]uint64, count)
	for i := range keys {
		keys[i] = graph.Threefry(generator.seed, generator.drawn)
		generator.drawn++
	}
	return keys
}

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
