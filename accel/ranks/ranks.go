// Package ranks moves devices' buffers between the processes of a job: by NCCL among CUDA devices, and
// otherwise by MPI through the host's memory.
//
// NCCL works on a stream of its own. If it is missing, or two ranks share a GPU, data goes through the host with little
// overlap.
//
// # An estimate of scaling
//
// This is a model, not a measurement. A ring takes E = 2(N − 1)(B / NW + kL) to sum B bytes in k buckets among N devices, over
// links of bandwidth W and latency L. A step that computes for C takes C + max(E − ⅔C, E / k) if the exchange overlaps the
// backward pass, and otherwise C + E. With 400 MB in 16 buckets, C = 150 ms and L = 10 µs, a step takes:
//
//	devices  W         with NCCL  through the host, at 3 GB/s
//	8        150 GB/s  150 ms     386 ms
//	32       25 GB/s   153 ms     418 ms
//	128      25 GB/s   155 ms     455 ms
//	512      25 GB/s   245 ms     580 ms
//
// It leaves out slow ranks, the small exchange that checks each collective, and NCCL's trees.
package ranks

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"time"

	"github.com/tinyrepl/tinyrepl/accel/internal/mpi"
	"github.com/tinyrepl/tinyrepl/internal/fault"
	"github.com/tinyrepl/tinyrepl/internal/launch"
)

// A Group is this process's part in a job. One thread of its own makes all calls of the libraries, in the order asked.
type Group struct {
	tasks chan func()
	sides sync.Map // a *cuhip.Side, perhaps nil, for each accel.Device

	// These belong to that thread.
	mpi     *mpi.World
	gpus    gpuLink
	timeout time.Duration // of the next task
	ended   error         // why no more can be done
}

var (
	joining sync.Mutex
	joined  *Group // a process joins once, since MPI cannot start again
)

const (
	joinNotice  = 20 * time.Second
	joinTimeout = 5 * time.Minute
	opTimeout   = 30 * time.Minute
)

var errLeft = errors.New("this process has left the job, and MPI cannot start twice")

// Join meets the other processes that the launcher has started, unless it has already.
func Join(place launch.Place) (*Group, error) {
	joining.Lock()
	defer joining.Unlock()
	if joined != nil {
		return joined, joined.status()
	}
	var asked time.Duration
	if text := os.Getenv("TINY_RANK_TIMEOUT"); text != "" {
		if asked, _ = time.ParseDuration(text); asked <= 0 {
			return nil, fmt.Errorf("TINY_RANK_TIMEOUT is %q, which is not a time such as 90s or 2h", text)
		}
	}
	if place.Rank < 2 { // a launcher may overlook a rank that ends before it joins, and that may be rank 0
		defer time.AfterFunc(joinNotice, func() {
			fault.Warn("rank %d is still waiting for all the others to call Init", place.Rank)
		}).Stop()
	}
	g := &Group{tasks: make(chan func(), 256), timeout: cmp.Or(asked, joinTimeout)}
	go func() {
		runtime.LockOSThread()
		for task := range g.tasks {
			task()
		}
	}()
	joined = g
	return g, g.do("Init", func() (err error) {
		g.timeout = cmp.Or(asked, opTimeout)
		if g.mpi, err = mpi.Join(place); err == nil {
			err = g.shareCores()
		}
		if err != nil {
			err = fmt.Errorf("%s started this process as rank %d, but %w", place.Launcher, place.Rank, err)
		}
		return err
	})()
}

// Rank returns this process's number, from 0.
func (g *Group) Rank() int { return g.mpi.Rank }

// Size returns the number of processes.
func (g *Group) Size() int { return g.mpi.Size }

// do hands a task to the group's thread. An error ends the group. If the task has a name, so does
// taking too long; and that ends the process too, since a call of MPI cannot be taken back.
func (g *Group) do(name string, task func() error) (wait func() error) {
	done := make(chan error, 1)
	g.tasks <- func() {
		if g.ended != nil {
			done <- g.ended
			return
		}
		if name != "" {
			limit := g.timeout
			defer time.AfterFunc(limit, func() {
				fault.Fatal("rank %d has waited %v for the others at %s, so one has died or is stuck; TINY_RANK_TIMEOUT sets the limit",
					launch.Here().Rank, limit, name)
			}).Stop()
		}
		err := task()
		g.ended = cmp.Or(g.ended, err)
		done <- err
	}
	return func() error { return <-done }
}

// status returns why the group has ended, if it has.
func (g *Group) status() error { return g.do("", func() error { return nil })() }

// Leave waits for every rank to leave too, however long that takes. If this process is in no job, or no longer, it does nothing.
func Leave() error {
	joining.Lock()
	defer joining.Unlock()
	g := joined
	if g == nil || g.status() != nil {
		return nil
	}
	if err := g.do("", func() error {
		g.timeout = min(g.timeout, joinTimeout)
		_, err := g.agree(leaving, false)
		return err
	})(); err != nil {
		return err
	}
	return g.do("the end of MPI", func() error {
		g.ended = errLeft
		return g.finish()
	})()
}

// finish lets go of the libraries, which all ranks must do together.
func (g *Group) finish() error { return cmp.Or(g.gpus.leave(), g.mpi.Leave()) }
