package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"strings"
	"testing"
	"time"
)

var switches = regexp.MustCompile(`ctxt_switches:\s*\d+`)

// activity returns a text that changes whenever a thread of a process runs.
func activity(pid int) (text string) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*", pid))
	for _, thread := range threads {
		status, _ := os.ReadFile(filepath.Join(thread, "status"))
		stat, _ := os.ReadFile(filepath.Join(thread, "stat"))
		if fields := strings.Fields(string(stat[strings.LastIndex(string(stat), ")")+1:])); len(fields) > 12 {
			text += fmt.Sprintf("%s %s %s\n", fields[0], fields[11:13], switches.FindAll(status, -1)) // its state, and its ticks
		}
	}
	return text
}

// shared is a cell whose kernel is worth sharing among threads.
const shared = "tensor.Arange(1 << 20).Max().Realize()\n"

func TestAnIdleREPLUsesNoProcessor(t *testing.T) {
	c := openConsole(t, "TINY_CACHE="+t.TempDir(), "TINY_THREADS=4")
	c.press(strings.TrimSpace(shared)+"\r", "1048575", `\[2\]> `)
	for start, before := time.Now(), ""; ; time.Sleep(time.Second) {
		now := activity(c.cmd.Process.Pid)
		if now == before && now != "" && !strings.Contains(now, "R") {
			break
		}
		if time.Since(start) > patience {
			t.Fatalf("its threads keep running:\n%s\nand then\n%s", before, now)
		}
		before = now
	}
	c.leave()
}

// Go sets GOMAXPROCS from a container's limit, unless the module turns that off. So kernels need only keep to that number.
func TestAContainersLimitBoundsTheThreads(t *testing.T) {
	if info, ok := debug.ReadBuildInfo(); !ok || strings.Contains(info.String(), "containermaxprocs=0") {
		t.Errorf("Go ignores a container's limit in this build:\n%v", info)
	}
	for _, limit := range []int{1, 3} {
		cmd := tinyrepl(t, "-e", shared+`stacks := make([]byte, 1<<20); strings.Count(string(stacks[:runtime.Stack(stacks, true)]), "created by github.com/tinyrepl/tinyrepl/accel/cpu.")`)
		cmd.Env = append(cmd.Env, fmt.Sprint("GOMAXPROCS=", limit), "TINY_THREADS=")
		if output, err := cmd.Output(); err != nil || strings.TrimSpace(string(output)) != fmt.Sprint(limit-1) {
			t.Errorf("with a limit of %d, the workers are %s: %v", limit, output, err)
		}
	}
}
