package ranks

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/mpirun"
)

func TestARankKeepsOnlyABindingThatWasAskedFor(t *testing.T) {
	cores := fmt.Sprintf("[cores %x for %d threads]", coresOf(os.Getpid()), runtime.GOMAXPROCS(0))
	if os.Getenv("OMPI_COMM_WORLD_SIZE") != "" {
		fmt.Println(cores)
		return
	}
	under := func(flags string) string {
		args := strings.Fields("--allow-run-as-root --mca oob_tcp_if_include lo -n 1 " + flags)
		job := mpirun.Limited(t, mpirun.OpenMPI.Path(t), append(args, mpirun.Self(t), "-test.run=^"+t.Name()+"$")...)
		job.Env = append(job.Env, "TINY_THREADS=")
		output, err := job.CombinedOutput()
		if err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		return string(output)
	}
	if got := under(""); !strings.Contains(got, cores) {
		t.Errorf("by default the rank has %s, want %s", got, cores)
	}
	if got := under("--bind-to hwthread"); runtime.NumCPU() > 1 && strings.Contains(got, cores) {
		t.Errorf("bound to one core, the rank has %s", got)
	}
}
