// Package distributed trains one model in several processes, on one machine or many. A launcher
// starts them, as in `mpirun -n 4 tinyrepl run train.go`, and each is a rank of a [World]:
//
//	world, err := distributed.Init()
//	...
//	defer world.Close()
//	world.Broadcast(model)
//	for x, y := range data.Batches(128, datasets.Shuffle(), datasets.Among(world)) {
//		opt.ZeroGrad()
//		model.Forward(x).CrossEntropy(y).Backward()
//		world.AverageGradients(params, x.Dim(0))
//		opt.Step()
//	}
//
// All ranks must call the same collectives in the same order, with the same shapes and types. Otherwise each
// panics with a *tensor.Error that says how they differ. A collective is not lazy: it runs when it is
// called or, inside a jitted function, once in each call. So one rank may read a result that the others ignore.
package distributed

import (
	"sync"
	"sync/atomic"

	"github.com/tinyrepl/tinyrepl/accel/ranks"
	"github.com/tinyrepl/tinyrepl/internal/display"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	"github.com/tinyrepl/tinyrepl/internal/launch"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A World is the processes of a job, as one of them sees it.
type World struct {
	group  *ranks.Group // nil in a world of one
	closed atomic.Bool
}

// worlds counts those that are open.
var worlds struct {
	sync.Mutex
	open int
}

// Init joins the other processes that the launcher has started. Outside a launcher it returns a world of one, which needs no MPI.
//
// It gives every rank the random state of rank 0, so that the same calls draw the same numbers, but for
// dropout. It keeps the rank to its share of the cores, and hides progress bars on all ranks but 0.
// A further Init, before the first world is closed, returns another view of it.
//
// Open MPI binds one or two ranks to a core each. On Linux Init undoes that, unless TINY_THREADS is 1 or mpirun was asked to
// bind. TINY_MPI_LIBRARY may name any library with the binary interface of Open MPI or MPICH.
func Init() (*World, error) {
	place := launch.Here()
	if place.Size == 1 {
		return &World{}, nil
	}
	worlds.Lock()
	defer worlds.Unlock()
	group, err := ranks.Join(place)
	if err != nil {
		return nil, err
	}
	w := &World{group: group}
	if worlds.open++; worlds.open > 1 {
		return w, nil
	}
	if handle.SetRank(w.Rank()); w.Rank() > 0 {
		display.Mute()
	}
	return w, tensor.Try(func() {
		seed, drawn := handle.RandomState()
		first := w.gather("Init", tensor.New([]int{int(seed), int(drawn)}).To("cpu")).Ints()
		handle.SetRandomState(uint64(first[0]), uint64(first[1]))
	})
}

// Rank returns the number of this process, from 0.
func (w *World) Rank() int {
	if w.group == nil {
		return 0
	}
	return w.group.Rank()
}

// Size returns the number of processes.
func (w *World) Size() int {
	if w.group == nil {
		return 1
	}
	return w.group.Size()
}

// Close waits for all ranks to close, and leaves the job for good. Of several views, the last to be closed does that.
// A collective of a closed world panics.
// If a rank exits without Close, the launcher ends the job; srun --mpi=pmi2 needs --kill-on-bad-exit for that.
func (w *World) Close() error {
	worlds.Lock()
	defer worlds.Unlock()
	if w.closed.Swap(true) || w.group == nil {
		return nil
	}
	if worlds.open--; worlds.open > 0 {
		return nil
	}
	return ranks.Leave()
}
