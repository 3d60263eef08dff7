package ranks

import (
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/tinyrepl/tinyrepl/internal/launch"
)

// Open MPI takes a job of one or two ranks to have no threads, and binds each to one core. That is undone
// before any kernel can have run, since the first one fixes the number of threads.
func init() {
	place := launch.Here()
	if place.Launcher == launch.OpenMPI && place.Size <= 2 && os.Getenv("TINY_THREADS") != "1" && !slices.ContainsFunc(os.Environ(), asksForCores) {
		unbind()
	}
}

// asksForCores reports whether a variable is how mpirun passes on an option such as --bind-to or --cpu-set.
func asksForCores(variable string) bool {
	name, value, _ := strings.Cut(variable, "=")
	_, option, _ := strings.Cut(name, "_MCA_")
	return slices.Contains([]string{
		"hwloc_base_binding_policy", "hwloc_default_binding_policy", "hwloc_base_cpu_set", "hwloc_base_cpu_list",
		"hwloc_default_cpu_list", "orte_rankfile", "rmaps_rank_file_path", "rmaps_base_cpus_per_rank",
	}, option) || strings.HasSuffix(option, "mapping_policy") && strings.Contains(strings.ToLower(value), ":pe")
}

// unbind gives every thread the cores of the launcher: the nearest ancestor that has more than this process.
func unbind() {
	var own, wider unix.CPUSet
	if unix.SchedGetaffinity(0, &own) != nil {
		return
	}
	for pid := os.Getppid(); wider.Count() <= own.Count(); pid = parentOf(pid) {
		if pid <= 1 || unix.SchedGetaffinity(pid, &wider) != nil {
			return
		}
	}
	for range 2 { // a thread may start meanwhile, from one that is still bound
		threads, _ := os.ReadDir("/proc/self/task")
		for _, thread := range threads {
			id, _ := strconv.Atoi(thread.Name())
			_ = unix.SchedSetaffinity(id, &wider) // it may have ended
		}
	}
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.SetDefaultGOMAXPROCS()
	}
}

// parentOf returns 0 if the parent cannot be known.
func parentOf(pid int) int {
	status, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status")
	_, rest, _ := strings.Cut(string(status), "\nPPid:\t")
	number, _, _ := strings.Cut(rest, "\n")
	parent, _ := strconv.Atoi(number)
	return parent
}
