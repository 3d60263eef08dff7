package mpi

import (
	"os"
	"os/exec"
	"strconv"
)

// lastRites waits for a line. If its input ends first, it says so and asks the launcher, by PMI, to fail the job.
// The launcher drops output that it has not passed on when that request comes, hence the pause.
const lastRites = `read -r _ && exit
echo "tinyrepl: rank $0 has ended without closing its world: it has failed, been killed, or not called Close" >&2
sleep 1
echo cmd=abort exitcode=1 >&3`

// watch makes up for MPICH's launcher, which answers a rank that exits with status 0 before MPI_Finalize by
// killing the others and reporting success. Go runs no code at exit, so a shell outlives this process instead.
// It is a safety net: the job runs the same if it cannot be had.
func watch(rank int) (dismiss func()) {
	shell := exec.Command("/bin/sh", "-c", lastRites, strconv.Itoa(rank))
	shell.Stderr, shell.ExtraFiles = os.Stderr, []*os.File{launcherSocket()}
	defer shell.ExtraFiles[0].Close()
	input, err := shell.StdinPipe()
	if err != nil || shell.Start() != nil {
		return func() {}
	}
	return func() {
		_, _ = input.Write([]byte("\n"))
		_ = shell.Wait()
	}
}
