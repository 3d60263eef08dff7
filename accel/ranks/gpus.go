package ranks

import (
	"fmt"
	"os"
	"slices"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/accel/internal/cuhip"
	"github.com/tinyrepl/tinyrepl/accel/internal/nccl"
	"github.com/tinyrepl/tinyrepl/internal/fault"
)

// A gpuLink joins one CUDA device of each rank: those of the first op that all ranks do on such a device.
type gpuLink struct {
	side *cuhip.Side // nil until that op
	comm *nccl.Comm  // nil if NCCL cannot be used
}

func (l *gpuLink) suits(side *cuhip.Side) bool { return l.side == nil || l.side == side }

func (l *gpuLink) leave() error {
	if l.comm == nil {
		return nil
	}
	return l.side.Do(l.comm.Leave)
}

// fork starts a detour on a CUDA device, and returns nil for any other.
func (g *Group) fork(d accel.Device) (*cuhip.Detour, error) {
	side, known := g.sides.Load(d)
	if !known {
		made, err := cuhip.NewSide(d)
		if err != nil {
			return nil, err
		}
		side, _ = g.sides.LoadOrStore(d, made)
	}
	if side := side.(*cuhip.Side); side != nil {
		return side.Fork()
	}
	return nil, nil
}

// linkGPUs starts NCCL. If any rank cannot, all do without it.
func (g *Group) linkGPUs(side *cuhip.Side) error {
	g.gpus.side = side
	if shared, err := g.shareAGPU(side); shared || err != nil {
		return err
	}
	var id nccl.ID
	comm, failure := nccl.Load()
	if failure == nil && g.Rank() == 0 {
		id, failure = comm.NewID()
	}
	if ok, err := g.allSucceed(failure); !ok {
		return err
	}
	if err := g.mpi.Broadcast(id.Bytes[:], id.Bytes[:]); err != nil {
		return err
	}
	ok, err := g.allSucceed(side.Do(func() error { return comm.Join(id, g.Rank(), g.Size()) }))
	if ok {
		g.gpus.comm = comm
	}
	return err
}

// shareAGPU reports whether any two ranks are known to be on one GPU, which NCCL does not allow.
func (g *Group) shareAGPU(side *cuhip.Side) (bool, error) {
	host, _ := os.Hostname()
	cgroup, _ := os.ReadFile("/proc/self/cgroup") // Slurm or a container may show each rank its own GPU as the first
	texts, err := g.gather(fmt.Sprintln(host, string(cgroup), os.Getenv("CUDA_VISIBLE_DEVICES"), side.Index()))
	slices.Sort(texts)
	return len(slices.Compact(texts)) < g.Size(), err
}

// allSucceed reports whether no rank has a failure. Otherwise rank 0 warns of the first.
func (g *Group) allSucceed(failure error) (bool, error) {
	own := ""
	if failure != nil {
		own = failure.Error()
	}
	texts, err := g.gather(own)
	for rank, text := range texts {
		if text == "" {
			continue
		}
		if g.Rank() == 0 {
			fault.Warn("the GPUs exchange through the host, which is slow, since on rank %d %s", rank, text)
		}
		return false, err
	}
	return err == nil, err
}
