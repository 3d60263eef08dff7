package distributed_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/internal/testenv/mpirun"
	"github.com/tinyrepl/tinyrepl/internal/testenv/standin"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// TestRankOnItsOwnDevice uses few kernels, since a stand-in for a GPU is slow to compile them.
func TestRankOnItsOwnDevice(t *testing.T) {
	if device := tensor.Zeros().Device(); os.Getenv("TINY_DEVICE") == "cuda" && device != []string{"cuda", "cuda:1"}[world.Rank()%2] {
		t.Errorf("rank %d is on %s", world.Rank(), device)
	}
	n := float64(world.Size())
	step := jit.New(func(x *tensor.Tensor) *tensor.Tensor {
		world.Broadcast(x)
		return world.ReduceScatter(world.AllGather(world.AllReduce(x.Mul(own())).Add(own()))).Add(1)
	})
	for call := range 4 {
		first := float64(call) + 1
		expect.Values(t, "the result", step(tensor.New([]float64{float64(call) + own(), 0})), n*(first*triangle()+own())+1, n*own()+1)
	}
}

func TestGPUs(t *testing.T) {
	library := standin.NCCL.Path(t)
	for _, c := range []struct {
		ranks, calls  int // those of NCCL, by all ranks
		nccl, warning string
	}{
		{2, 2 * (1 + 4*4), library, ""},
		{2, 0, "absent", "through the host, which is slow, since on rank 0 TINY_NCCL_LIBRARY names absent"},
		{3, 0, library, ""}, // two share a GPU
	} {
		job, meeting := mpirun.OpenMPI.Command(t, c.ranks, "-test.run=^TestRankOnItsOwnDevice"), t.TempDir()
		job.Env = append(job.Env, "TINY_DEVICE=cuda", "TINY_CUDA_LIBRARY="+library, "TINY_NVRTC_LIBRARY="+library, "TINY_NCCL_LIBRARY="+c.nccl, "TINY_STANDIN_NCCL="+meeting)
		output := passes(t, job, c.ranks)
		calls, _ := filepath.Glob(filepath.Join(meeting, "*"))
		if len(calls) != c.calls || !strings.Contains(output, c.warning) || strings.Contains(output, "warning") != (c.warning != "") {
			t.Errorf("%s: NCCL had %d calls:\n%s", fmt.Sprint(c), len(calls), output)
		}
	}
}
