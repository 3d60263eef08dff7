package distributed_test

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tinyrepl/tinyrepl/datasets"
	"github.com/tinyrepl/tinyrepl/distributed"
	"github.com/tinyrepl/tinyrepl/internal/testenv"
	"github.com/tinyrepl/tinyrepl/internal/testenv/mpirun"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

var (
	world    *distributed.World
	unseeded *tensor.Tensor
)

func TestMain(m *testing.M) {
	os.Setenv("TINY_CODEGEN", "interp") // the tensors are tiny
	var err error
	if world, err = distributed.Init(); err != nil {
		log.Fatal(err)
	}
	defer world.Close()
	if name := os.Getenv("TINY_TEST_FAULT"); name != "" {
		faults[name].run(world.Rank())
		world.Barrier()
		return
	}
	unseeded = tensor.Rand(4)
	m.Run()
}

// passes runs a job of the tests named TestRank, and returns its output.
func passes(t *testing.T, job *exec.Cmd, ranks int) string {
	t.Helper()
	output, err := job.CombinedOutput()
	if err != nil || strings.Count(string(output), "PASS") != ranks {
		t.Fatalf("%v: %v\n%s", job, err, output)
	}
	return string(output)
}

func TestTwoAndFourRanks(t *testing.T) {
	mpirun.Each(t, func(t *testing.T, l mpirun.Launcher) {
		for _, ranks := range []int{2, 4} {
			job := l.Command(t, ranks, "-test.run=^TestRank")
			job.Env = append(job.Env, fmt.Sprint("TINY_TEST_RANKS=", ranks))
			passes(t, job, ranks)
		}
	})
}

func TestRankCount(t *testing.T) {
	if want := os.Getenv("TINY_TEST_RANKS"); want != "" && want != fmt.Sprint(world.Size()) || want == "" && world.Size() != 1 {
		t.Errorf("the world has %d ranks, want %q", world.Size(), want)
	}
}

func TestTwoNetworkNamespaces(t *testing.T) {
	if output, err := exec.Command("unshare", "--map-root-user", "--net", "ip", "link", "add", "type", "veth").CombinedOutput(); err != nil {
		testenv.Missing(t, fmt.Sprintf("cannot make a network namespace with a veth pair: %v: %s", err, output))
	}
	mpirun.Each(t, func(t *testing.T, l mpirun.Launcher) {
		job := mpirun.Limited(t, "unshare", "--map-root-user", "--net", "--uts", "--pid", "--mount-proc", "--kill-child",
			"sh", "testdata/namespaces.sh", l.Path(t), mpirun.Self(t), "-test.run=^TestRank")
		job.Env = append(job.Env, "TINY_TEST_RANKS=2", "TMPDIR="+t.TempDir())
		output, sent := passes(t, job, 2), 0
		if _, err := fmt.Sscanf(output[strings.LastIndex(output, "sent"):], "sent %d", &sent); err != nil || sent < 32<<20 {
			t.Errorf("the large buffers did not cross the link: %v\n%s", err, output)
		}
	})
}

// faults holds what two ranks may do wrong, and a pattern for what the job must then say.
var faults = map[string]struct {
	run  func(rank int)
	says string
}{
	"shapes": {func(rank int) { world.AllReduce(tensor.Zeros(2+rank, 3-rank)) },
		`the ranks disagree: rank 0 is at AllReduce of float32 \(2, 3\), but rank 1 is at AllReduce of float32 \(3, 2\)`},
	"models": {func(rank int) { world.Broadcast(nn.NewLinear(2+rank, 1)) },
		`disagree at Broadcast: rank 0 has weight of float32 \(1, 2\), but rank 1 has weight of float32 \(1, 3\)`},
	"order": {func(rank int) {
		jit.New(func(x *tensor.Tensor) {
			calls := []func(*tensor.Tensor) *tensor.Tensor{world.AllReduce, world.AllGather}
			calls[rank](x)
			calls[1-rank](x)
		})(tensor.Zeros(2))
	}, `rank 0 is at AllReduce of .*, but rank 1 is at AllGather of`},
	"branches": {func(rank int) {
		params := nn.Parameters(nn.NewLinear(1, 1))
		jit.New(func() {
			params[rank].Sum().Backward()
			world.AverageGradients(params, 1)
		})()
	}, `has a gradient on 1 ranks, which a jitted function`},
	"drift": {func(rank int) {
		weight := tensor.Ones(3, 50).SetRequiresGrad(true)
		step := jit.New(func() {
			weight.Sum().Backward()
			world.AverageGradients([]*tensor.Tensor{weight}, 1)
		})
		for _, gap := range []float64{0, 1e-5, 1e-2} {
			weight.Assign(weight.Add(gap * float64(rank)))
			fmt.Fprintln(os.Stderr, "rank", rank, "is off by", gap)
			step()
		}
	}, `(?s)rank 1 is off by 0.01.*the weights of rank 1 are no longer those of rank 0`},
	"no broadcast": {func(rank int) {
		tensor.Seed(uint64(rank))
		world.AverageGradients(nn.Parameters(nn.NewLinear(4, 4)), 0)
	}, `call Broadcast on the model`},
	"data": {func(rank int) {
		for range (datasets.Split{X: tensor.Zeros(4 + rank), Y: tensor.Zeros(4 + rank)}).Batches(2, datasets.Among(world)) {
		}
	}, `rank 0 has 4 samples .* rank 1 has 5`},
	"close": {onRank1(func() {
		world.Close()
		os.Exit(0)
	}), "rank 1 has ended, but rank 0 still waits for it at Barrier"},
	"panic": {onRank1(func() { panic("out of luck") }), "panic: out of luck"},
	"exit":  {onRank1(func() { os.Exit(0) }), "exiting improperly|rank 1 has ended without closing"},
	"kill": {onRank1(func() {
		self, _ := os.FindProcess(os.Getpid())
		_ = self.Kill()
	}), "signal 9|rank 1 has ended without closing"},
	"stuck": {onRank1(func() { time.Sleep(time.Hour) }), "has waited 2s for the others"},
}

func onRank1(fn func()) func(int) {
	return func(rank int) {
		if rank == 1 {
			fn()
		}
	}
}

func fails(t *testing.T, job *exec.Cmd, pattern string, env ...string) {
	t.Helper()
	job.Env = append(job.Env, env...)
	if output, err := job.CombinedOutput(); err == nil || !regexp.MustCompile(pattern).Match(output) {
		t.Errorf("the job ends with %v, and should fail with %q:\n%s", err, pattern, output)
	}
}

func TestFaultsEndTheJob(t *testing.T) {
	mpirun.Each(t, func(t *testing.T, l mpirun.Launcher) {
		for name, fault := range faults {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				env := []string{"TINY_TEST_FAULT=" + name}
				if name == "stuck" {
					env = append(env, "TINY_RANK_TIMEOUT=2s")
				}
				fails(t, l.Command(t, 2), fault.says, env...)
			})
		}
	})
}

func TestALauncherNeverGivesWorldsOfOne(t *testing.T) {
	const noTests = "-test.run=^$"
	for _, launcher := range []string{"OMPI_COMM_WORLD_SIZE=2", "MPI_LOCALNRANKS=1 PMI_SIZE=2", "SLURM_STEP_NUM_TASKS=2", "PMIX_RANK=0"} {
		fails(t, mpirun.Limited(t, mpirun.Self(t), noTests), "started this process as rank 0, but TINY_MPI_LIBRARY names absent, which cannot be loaded",
			append(strings.Fields(launcher), "TINY_MPI_LIBRARY=absent")...)
	}
	mpirun.MPICH.Path(t)
	fails(t, mpirun.OpenMPI.Command(t, 2, noTests), "libmpich.so.12 takes it for rank 0 of 1", "TINY_MPI_LIBRARY=libmpich.so.12", "UCX_TLS=self,sm")
}
